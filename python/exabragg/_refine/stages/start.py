"""What a refinement starts from."""

import numpy as np

from exabragg._base.symmetry import Symmetry
from exabragg._base.unit_cell import standard_vectors
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native._model import InputError
from exabragg._refine.amplitudes import median_cell
from exabragg._refine.pixel_file import PixelFile
from exabragg._refine.readout import read_noise_of
from exabragg._refine.settings import Settings
from exabragg._refine.solving.batch import Readout
from exabragg._refine.solving.instrument import usual_level
from exabragg._refine.solving.reindexing import reindexings
from exabragg._refine.state import Setup, instrument_of

_IMAGES_FOR_THE_GAIN = 20
_LATTICES_FOR_A_CELL = 10
_SPOTS_FOR_THE_BEAM, _SPOTS_FOR_A_PANEL, _SHARED_SHOTS = 8000, 500, (20, 1000)


def sample_of(file: PixelFile, most: int) -> list[range]:
    """The lattices of at most so many images, from all over the file."""
    images = np.unique(file.lattices["image"][file.lattices["boxes"] > 0])
    if not len(images):
        raise InputError(f"{file.path} has no spots: give stills that DIALS has indexed")
    chosen = np.unique(np.linspace(0, len(images) - 1, min(most, len(images))).round())
    return [file.lattices_of(image) for image in images[chosen.astype(int)]]


def shared_shots(file: PixelFile, settings: Settings) -> int:
    """How many images refine the instrument. By default they have enough spots for every panel."""
    wanted = _SPOTS_FOR_THE_BEAM + _SPOTS_FOR_A_PANEL * len(file.detector.panels)
    in_an_image = np.count_nonzero(file.boxes["row"] >= 0) / (file.lattices["image"][-1] + 1)
    return settings.shared_shots or int(np.clip(wanted / max(in_an_image, 1), *_SHARED_SHOTS))


def first_setup(
    file: PixelFile, settings: Settings, amplitudes: StructureFactors | None, gain: float | None
) -> Setup:
    first, boxes = file.experiments[0], file.boxes
    gains = first.readout()[:, 2]
    gains = np.where(gains > 0, gains, 1) if gain is None else np.full(len(gains), gain)
    pixels = file.read(sample_of(file, _IMAGES_FOR_THE_GAIN))
    readout = Readout(gains, read_noise_of(pixels, gains, settings.read_noise_photons))

    groups, level = first.panel_groups(), settings.panel_level
    if level is None:
        spots = np.bincount(boxes["box"][boxes["row"] >= 0, 0], minlength=groups.shape[1])
        sampled = min(shared_shots(file, settings) / (file.lattices["image"][-1] + 1), 1)
        level = usual_level(groups, sampled * spots) if settings.frees("panels") else 0
    elif level >= len(groups):
        raise InputError(
            f"settings: panel_level = {level}: give 0 for the whole detector, or up to "
            f"{len(groups) - 1} for each panel"
        )

    cells_A, metric = file.lattices["cell_A"][file.lattices["boxes"] > 0], None
    if settings.restraints.unit_cell or len(cells_A) >= _LATTICES_FOR_A_CELL:
        vectors = standard_vectors(
            "unit_cell", settings.restraints.unit_cell or median_cell(cells_A)
        )
        metric = vectors @ vectors.T

    symmetry, choices = Symmetry(operations=first.space_group()), None
    ways = np.eye(3, dtype=np.int64)[np.newaxis]
    if amplitudes is not None:
        symmetry = symmetry.overridden(None, amplitudes.space_group)
        ways = reindexings(symmetry, median_cell(cells_A))
        listed = np.append(amplitudes._amplitudes_at(file.energy_eV) ** 2, np.nan)
        choices = np.array([listed[amplitudes._rows_of(boxes["index"] @ way)] for way in ways])
        if not (choices[0, boxes["row"] >= 0] > 0).any():
            raise InputError("amplitudes has none of the indexed reflections: give this crystal's")
    shared = instrument_of(file, level).start(settings)
    method = "spiral" if settings.mosaic_method == "spiral" else "normal"
    return Setup(
        file, settings, readout, level, ways, choices, symmetry, metric, shared, None, method
    )
