"""Keeps the pickles of release 2c41a8b loadable.

They name each class by the private module that defined it then. Later pickles name the public
classes, so a module can move without a new row here. That release lacked some of today's arguments,
whose defaults would give its objects another meaning.
"""

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from exabragg._base.layout import Layout
from exabragg._experiment.amplitudes.dispersion import SiteGroup

_PRIVATE = {"Group": SiteGroup, "Layout": Layout}
_IMPLIED: dict[str, dict[str, object]] = {
    "Crystal": {"illuminated_fwhm_um": None},
    "Series": {"method": "discrete"},
}
_OLD_MODULES = {
    "_amplitudes.dispersion": ("Group", "Sites"),
    "_background": ("Background",),
    "_beam": ("Beam",),
    "_beamstop": ("Beamstop",),
    "_crystal": ("Crystal", "Diffuse"),
    "_detector": ("Detector", "Panel"),
    "_layout": ("Layout",),
    "_measured.shoeboxes": ("Shoeboxes",),
    "_noise": ("Noise",),
    "_readers.sparse_frames": ("SparseFrames",),
    "_scan": ("Scan",),
    "_series.images": ("Series",),
    "_simulator": ("Result", "Simulator"),
    "_spectrum": ("Spectrum",),
    "_structure_factors": ("StructureFactors",),
    "_truth.tables": ("Truth",),
    "_values": ("InputWarning",),
    "_view": ("view",),
    "_whitelist": ("Whitelist",),
}


class _Completed:
    """Stands for a class in every way, but calls it with the arguments that were `implied`."""

    def __init__(self, kind: type, implied: Mapping[str, object]) -> None:
        self._kind, self._implied = kind, implied

    def __call__(self, *positional: object, **named: object) -> object:
        return self._kind(*positional, **{**self._implied, **named})

    def __getattr__(self, name: str) -> object:
        return getattr(self._kind, name)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._kind)

    def __eq__(self, other: object) -> bool:
        return self._kind == other

    def __hash__(self) -> int:
        return hash(self._kind)


def register_old_modules(public: Mapping[str, Any]) -> None:
    """Puts a stand-in for each old module where `pickle` looks for it."""
    known = {**public, **_PRIVATE}
    known |= {name: _Completed(known[name], implied) for name, implied in _IMPLIED.items()}
    for old, names in _OLD_MODULES.items():
        # Python imports a module's package first, so that needs a stand-in too.
        for name in (f"exabragg.{old.partition('.')[0]}", f"exabragg.{old}"):
            module = sys.modules.setdefault(name, ModuleType(name))
        vars(module).update({name: known[name] for name in names})
