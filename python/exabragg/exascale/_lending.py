"""Lends simtbx's module names to the layer, so that a script's imports can stay as they are."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from exabragg._base.values import PathLike
from exabragg._native._model import InputError
from exabragg.exascale._api import cuda_api
from exabragg.exascale._cctbx import installed, module
from exabragg.exascale._diffbragg import NO_REFINERS

_LAYER = "exabragg.exascale"
_DEVICE = "gpu_instance", "gpu_energy_channels", "gpu_detector"
_WHITELIST = "gpu_detector_small_whitelist", "exascale_api_small_whitelist"
_GATHERED = {
    "": ("get_exascale",),
    ".nanoBragg": ("nanoBragg", "shapetype", "convention", "pivot", "testuple", "nexus_factory"),
    ".gpu": _DEVICE,
    ".kokkos": (*_DEVICE, *_WHITELIST, "exascale_api", "diffuse_api"),
    ".modeling": (),
    ".diffBragg": ("diffBragg",),
    ".diffBragg.device": ("DeviceWrapper",),
}
"""simtbx's modules whose names are at the top of the layer. Each comes after its parent."""
_MIRRORED = {
    ".nanoBragg.anisotropic_mosaicity": "anisotropic_mosaicity",
    ".nanoBragg.nanoBragg_beam": "nanoBragg_beam",
    ".nanoBragg.nanoBragg_crystal": "nanoBragg_crystal",
    ".nanoBragg.sim_data": "sim_data",
    ".nanoBragg.utils": "utils",
    ".modeling.forward_models": "forward_models",
    ".diffBragg.utils": "diffBragg_utils",
}
"""simtbx's modules that have a counterpart in the layer."""


class _RefinerRefusal:
    """Says where to go, when a script imports a part of diffBragg that has not been lent."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> None:
        if name.startswith(("simtbx.diffBragg.", "simtbx.command_line")):
            raise ImportError(f"{name} cannot be imported. {NO_REFINERS}", name=name)


def lend_simtbx_names(sources: PathLike | None = None) -> None:
    """Makes `import simtbx` and its like give this layer, for the rest of the process.

    Args:
        sources: simtbx's own folder, from which scripts import its tests' helpers. By default it is
            the installed one, if there is any.
    """
    if "simtbx" in sys.modules:
        if getattr(sys.modules["simtbx"].__spec__, "origin", None) == _LAYER:
            return
        raise InputError("simtbx has been imported already: call lend_simtbx_names before that")
    found = PathFinder.find_spec("simtbx")
    folders = [sources] if sources else (found and found.submodule_search_locations) or []
    layer = import_module(_LAYER)
    for suffix, names in _GATHERED.items():
        spec = ModuleSpec(f"simtbx{suffix}", None, origin=_LAYER)
        spec.submodule_search_locations = [str(Path(each, *suffix.split("."))) for each in folders]
        made = module_from_spec(spec)
        vars(made).update({name: getattr(layer, name) for name in names})
        _lend(spec.name, made)
    for suffix, name in _MIRRORED.items():
        _lend(f"simtbx{suffix}", getattr(layer, name))
    vars(sys.modules["simtbx.gpu"])["exascale_api"] = cuda_api
    sys.meta_path.insert(0, _RefinerRefusal())
    if installed("boost_adaptbx"):
        _open_streambuf(module("boost_adaptbx.boost.python"))


def _lend(name: str, lent: Any) -> None:
    sys.modules[name] = lent
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, lent)


def _open_streambuf(boost: Any) -> None:
    """Makes a `streambuf` keep its file, since `printout` must write there and only C++ can."""

    class streambuf(boost.streambuf):  # type: ignore[misc]
        def __init__(self, python_file_obj: Any, buffer_size: int = 0) -> None:
            super().__init__(python_file_obj, buffer_size)
            self.python_file = python_file_obj

    boost.streambuf = streambuf
