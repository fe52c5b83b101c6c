"""A fast simulator of X-ray diffraction images, for CPUs and GPUs."""

import typing as _typing

from exabragg._amplitudes.dispersion import Sites
from exabragg._background import Background
from exabragg._beam import Beam
from exabragg._beamstop import Beamstop
from exabragg._crystal import Crystal, Diffuse
from exabragg._detector import Detector, Panel
from exabragg._fit.fit import Fit
from exabragg._fit.observation import Observation
from exabragg._measured.shoeboxes import Shoeboxes
from exabragg._model import InputError
from exabragg._noise import Noise
from exabragg._readers.sparse_frames import SparseFrames
from exabragg._scan import Scan
from exabragg._series.images import Series
from exabragg._simulator import Result, Simulator
from exabragg._spectrum import Spectrum
from exabragg._structure_factors import StructureFactors
from exabragg._truth.tables import Truth
from exabragg._values import InputWarning
from exabragg._view import view
from exabragg._whitelist import Whitelist

if not _typing.TYPE_CHECKING:
    from exabragg._loading import on_demand as __getattr__  # noqa: F401

__all__ = [
    "Background",
    "Beam",
    "Beamstop",
    "Crystal",
    "Detector",
    "Diffuse",
    "Fit",
    "InputError",
    "InputWarning",
    "Noise",
    "Observation",
    "Panel",
    "Result",
    "Scan",
    "Series",
    "Shoeboxes",
    "Simulator",
    "Sites",
    "SparseFrames",
    "Spectrum",
    "StructureFactors",
    "Truth",
    "Whitelist",
    "view",
]
