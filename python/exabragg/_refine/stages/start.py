"""What a refinement starts from."""

import numpy as np

from exabragg._base.symmetry import Symmetry
from exabragg._base.values import Floats
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native._model import InputError
from exabragg._refine.form import form_of, metric_of, run_energies_eV
from exabragg._refine.pixel_file import PixelFile
from exabragg._refine.readout import read_noise_of
from exabragg._refine.settings import Settings
from exabragg._refine.solving.batch import Readout
from exabragg._refine.solving.instrument import usual_level
from exabragg._refine.solving.reindexing import Guide
from exabragg._refine.state import Setup, instrument_of, lattices_in

_IMAGES_FOR_THE_GAIN, _IMAGES_FOR_A_COUNT = 20, 100
_LATTICES_FOR_A_CELL = 10
_SPOTS_FOR_THE_BEAM, _SPOTS_FOR_A_PANEL, _SHARED_SHOTS = 8000, 500, (20, 1000)


def sample_of(file: PixelFile, most: int) -> list[range]:
    """The lattices of at most so many images, from all over the file."""
    images = np.unique(file.lattices["image"][file.lattices["boxes"] > 0])
    if not len(images):
        raise InputError(f"{file.path} has no spots: give stills that DIALS has indexed")
    chosen = np.unique(np.linspace(0, len(images) - 1, min(most, len(images))).round())
    return [file.lattices_of(image) for image in images[chosen.astype(int)]]


def _indexed_in_an_image(file: PixelFile) -> Floats:
    """The usual number of indexed spots on each panel."""
    sample = sample_of(file, _IMAGES_FOR_A_COUNT)
    boxes = file.boxes_of(sample)
    spots = np.bincount(boxes["box"][boxes["row"] >= 0, 0], minlength=len(file.detector.panels))
    return np.asarray(spots / len(sample))


def shared_shots(file: PixelFile, settings: Settings) -> int:
    """How many images refine the instrument. By default they have enough spots for every panel."""
    wanted = _SPOTS_FOR_THE_BEAM + _SPOTS_FOR_A_PANEL * len(file.detector.panels)
    in_an_image = _indexed_in_an_image(file).sum()
    return settings.shared_shots or int(np.clip(wanted / max(in_an_image, 1), *_SHARED_SHOTS))


def first_setup(
    file: PixelFile, settings: Settings, amplitudes: StructureFactors | None, gain: float | None
) -> Setup:
    first, sample = file.experiments[0], sample_of(file, _IMAGES_FOR_THE_GAIN)
    gains = file.gains if gain is None else np.full(len(file.gains), gain)
    pixels = file.read(sample)
    readout = Readout(gains, read_noise_of(pixels, gains, settings.read_noise_photons))

    groups, level = first.panel_groups(), settings.panel_level
    if level is None:
        shots = min(shared_shots(file, settings), file.lattices["image"][-1] + 1)
        spots = shots * _indexed_in_an_image(file)
        level = usual_level(groups, spots) if settings.frees("panels") else 0
    elif level >= len(groups):
        raise InputError(
            f"settings: panel_level = {level}: give 0 for the whole detector, or up to "
            f"{len(groups) - 1} for each panel"
        )

    cell, sound = settings.restraints.unit_cell, file.lattices["boxes"] > 0
    given = Symmetry()
    if amplitudes is not None:
        given = Symmetry(amplitudes.unit_cell).overridden(None, amplitudes.space_group)
    wanted = Symmetry(given.unit_cell if cell is None else tuple(cell), given.operations)
    form = form_of(file, file.cells_A, sound, wanted)
    metric = None if cell is None else metric_of(cell)
    if cell is None and np.count_nonzero(sound & (form.reasons == b"")) >= _LATTICES_FOR_A_CELL:
        metric = form.metric

    guide = None
    if amplitudes is not None:
        theirs = form.metric if given.unit_cell is None else metric_of(given.unit_cell)
        guide = Guide(amplitudes, form.ways, theirs, run_energies_eV(file.lattices))
        lattices = np.repeat(lattices_in(sample), pixels.lattices["boxes"])
        if not (
            guide.choices(pixels.boxes["index"], lattices)[0, pixels.boxes["row"] >= 0] > 0
        ).any():
            raise InputError("amplitudes has none of the indexed reflections: give this crystal's")
    return Setup(
        file=file,
        settings=settings,
        readout=readout,
        level=level,
        reindexings=form.ways,
        symmetry=form.symmetry,
        metric=metric,
        shared=instrument_of(file, settings, level).start(settings),
        b_factor_A2=None,
        mosaic_method="spiral" if settings.mosaic_method == "spiral" else "normal",
        guide=guide,
        exclusions=form.reasons,
    )
