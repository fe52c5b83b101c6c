"""The modules that are compiled from python/bindings, with a stub that describes each one."""

import sys
import typing

# CMake installs the compiled modules at the top of the package.
__path__ += sys.modules["exabragg"].__path__

if not typing.TYPE_CHECKING:
    from exabragg._native.loading import on_demand as __getattr__  # noqa: F401
