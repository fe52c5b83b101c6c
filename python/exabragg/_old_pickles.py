"""Keeps the pickles of release 2c41a8b loadable.

They name each class by the private module that defined it then. Later pickles name the public
classes, so a module can move without a new row here.
"""

import sys
from collections.abc import Mapping
from types import ModuleType

from exabragg._base.layout import Layout
from exabragg._experiment.amplitudes.dispersion import SiteGroup

_PRIVATE = {"Group": SiteGroup, "Layout": Layout}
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


def register_old_modules(public: Mapping[str, object]) -> None:
    """Puts a stand-in for each old module where `pickle` looks for it."""
    known = {**public, **_PRIVATE}
    for old, names in _OLD_MODULES.items():
        # Python imports a module's package first, so that needs a stand-in too.
        for name in (f"exabragg.{old.partition('.')[0]}", f"exabragg.{old}"):
            module = sys.modules.setdefault(name, ModuleType(name))
        vars(module).update({name: known[name] for name in names})
