"""The helpers of simtbx.diffBragg.utils that prepare a simulation."""

import resource
import socket
from typing import Any

from exabragg.exascale._cctbx import module
from exabragg.exascale._settings import real
from exabragg.exascale._spectra import load_spectra_file
from exabragg.exascale._structures import get_complex_fcalc_from_pdb
from exabragg.exascale.utils import ENERGY_CONV

__all__ = [
    "ENERGY_CONV",
    "get_complex_fcalc_from_pdb",
    "load_spectra_file",
    "memory_report",
    "set_detector_thickness",
]


def memory_report(prefix: str = "Memory usage") -> str:
    """A line for a log, with the most memory that this process has had on the host."""
    peak_kB = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{prefix}: {peak_kB / 2**20:f} GB on node {socket.gethostname()}"


def set_detector_thickness(detector: Any, thick: float = 0, mu: float = 0) -> Any:
    """Copies a dxtbx detector, without its hierarchy, with a sensor of `thick` mm and μ in 1/mm."""
    model, thick, mu = module("dxtbx.model"), real("thick", thick), real("mu", mu)
    strategy = "ParallaxCorrectedPxMmStrategy" if thick else "SimplePxMmStrategy"
    sensor = {"thickness": thick, "mu": mu, "px_mm_strategy": {"type": strategy}}
    made = model.Detector()
    for panel in detector:
        added = made.add_panel(model.Panel.from_dict(panel.to_dict() | sensor))
        added.set_frame(panel.get_fast_axis(), panel.get_slow_axis(), panel.get_origin())
    return made
