"""Importing the compiled renderer into a process that has cctbx.

A cctbx that was built without OpenMP puts serial stand-ins for omp_get_thread_num and its like in
the process's global scope. Bound to those, every thread of Kokkos would take itself for the first.
"""

import ctypes
import os
import sys
from importlib import import_module
from types import ModuleType


def on_demand(name: str) -> ModuleType:
    """The `__getattr__` that `from exabragg._native import _render` goes through."""
    if name != "_render":
        raise AttributeError(f"module 'exabragg._native' has no attribute {name!r}")
    flags = sys.getdlopenflags()
    if _has_stand_ins():
        sys.setdlopenflags(flags | os.RTLD_DEEPBIND)  # Its own libraries come first.
    try:
        return import_module("exabragg._native._render")
    finally:
        sys.setdlopenflags(flags)


def _has_stand_ins() -> bool:
    try:
        ctypes.CDLL("libomptbx.so", os.RTLD_NOLOAD)
    except OSError:
        return False
    return True
