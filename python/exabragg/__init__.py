"""A fast simulator of X-ray diffraction images, for CPUs and GPUs."""

from exabragg._base.public import publish as _publish
from exabragg._base.values import InputWarning
from exabragg._datasets.sparse_frames import SparseFrames
from exabragg._datasets.truth.tables import Truth
from exabragg._experiment.amplitudes.dispersion import Sites
from exabragg._experiment.background import Background
from exabragg._experiment.beam import Beam
from exabragg._experiment.beamstop import Beamstop
from exabragg._experiment.crystal import Crystal, Diffuse
from exabragg._experiment.detector import Detector, Panel
from exabragg._experiment.noise import Noise
from exabragg._experiment.scan import Scan
from exabragg._experiment.spectrum import Spectrum
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._fit.fit import Fit
from exabragg._fit.measured.shoeboxes import Shoeboxes
from exabragg._fit.observation import Observation
from exabragg._job.series import Series
from exabragg._native._model import InputError
from exabragg._old_pickles import register_old_modules as _register_old_modules
from exabragg._refine.refinement import Refinement, refine, save_pixels
from exabragg._simulation.result import Result
from exabragg._simulation.simulator import Simulator
from exabragg._simulation.view import view
from exabragg._simulation.whitelist import Whitelist
from exabragg._twin.twin import Twin, twin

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
    "Refinement",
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
    "Twin",
    "Whitelist",
    "refine",
    "save_pixels",
    "twin",
    "view",
]

_publish(globals())
_register_old_modules(globals())
