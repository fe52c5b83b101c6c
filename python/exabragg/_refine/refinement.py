"""The public face of refinement. Its stages are slow to import, so each is imported on use."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import NDArray

from exabragg._base.checks import integer_within, number_within
from exabragg._base.values import PathLike, integers, one_or_many, rewording
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._fit.observation import Observation
from exabragg._native._model import InputError

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

MOST_CYCLES = 50


def _text(given: object) -> str | None:
    return None if given is None else str(given)


def save_pixels(
    expt: PathLike | Sequence[PathLike],
    refl: PathLike | Sequence[PathLike] | None,
    output: PathLike,
    *,
    space_group: str | None = None,
    images: PathLike | None = None,
    mask: PathLike | None = None,
    gain_map: PathLike | None = None,
    pedestal_map: PathLike | None = None,
    distortion: Sequence[PathLike] | None = None,
    spectra: PathLike | None = None,
    settings: PathLike | Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: bool = False,
    communicator: "Intracomm | None" = None,
) -> None:
    """Saves all that `refine` needs of indexed stills and their images in the one file `output`.

    `refl` is None for streams. It needs no GPU. Of the settings, it takes those of `[pixels]`.
    """
    from exabragg._base.ranks import Ranks
    from exabragg._fit.measured.inputs import indexed_files
    from exabragg._fit.measured.maps import MapFiles
    from exabragg._refine.preparing.reader import Sources
    from exabragg._refine.preparing.saving import save_alone
    from exabragg._refine.settings import OWN_WORDS

    ranks = Ranks(communicator, progress)
    maps = MapFiles(mask, gain_map, pedestal_map, distortion)
    given = Sources(indexed_files(expt, refl), _text(space_group), images, maps, spectra)
    with rewording(OWN_WORDS):
        save_alone(given, settings, Path(output), ranks, overwrite=overwrite)


def refine(
    expt: PathLike | Sequence[PathLike],
    refl: PathLike | Sequence[PathLike] | None = None,
    *,
    output: PathLike,
    space_group: str | None = None,
    amplitudes: PathLike | StructureFactors | None = None,
    gain: float | None = None,
    settings: PathLike | Mapping[str, Any] | None = None,
    images: PathLike | None = None,
    mask: PathLike | None = None,
    gain_map: PathLike | None = None,
    pedestal_map: PathLike | None = None,
    distortion: Sequence[PathLike] | None = None,
    spectra: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
    communicator: "Intracomm | None" = None,
) -> "Refinement":
    """Refines indexed stills against their pixels. A call that was interrupted resumes.

    Args:
        expt, refl: DIALS's experiments and their indexed spots, or CrystFEL's streams. Each is a
            file, a pattern or a folder, or a list of them. Or the one file of `save_pixels`.
        output: The folder for the results.
        space_group: That of a stream's crystals; by default, the lowest of their lattice.
        amplitudes: A reflection file or a model. Without it, each spot has a free intensity.
        gain: Counts for a photon; by default, as `expt` has it. It scales a map of gains.
        settings: A TOML file, or a dictionary with its keys.
        images: The folder that holds the images, where `expt` names other paths.
        mask: A mask of DIALS's, which counts beside any that `expt` names.
        gain_map, pedestal_map: Maps of DIALS's, in place of any that `expt` names.
        distortion: Likewise, the two maps dx and dy.
        spectra: Text tables of the shots' spectra, in place of any that the images have. In the
            path, `{folder}`, `{image}` and `{frame}` stand for each shot's.
        overwrite: Replaces the results of other inputs, and reads the images again.
        progress: Shows a bar on a terminal.
        communicator: From mpi4py. Every rank makes the same call.
    """
    from exabragg._base.ranks import Ranks
    from exabragg._fit.measured.inputs import indexed_files
    from exabragg._fit.measured.maps import MapFiles
    from exabragg._refine.commands import Inputs, refine_into
    from exabragg._refine.settings import OWN_WORDS

    checked_gain = None if gain is None else number_within("gain", gain, 1e-6, 1e9)
    maps = MapFiles(mask, gain_map, pedestal_map, distortion)
    files = indexed_files(expt, refl)
    inputs = Inputs(
        files, _text(space_group), images, maps, spectra, amplitudes, checked_gain, settings
    )
    with rewording(OWN_WORDS):
        shots = refine_into(
            Path(output), inputs, Ranks(communicator, progress), overwrite=overwrite
        )
    found = Refinement(output, progress=progress, communicator=communicator)
    if shots:
        found.shots = shots
    return found


class Refinement:
    """The folder of a finished `refine`. `progress` and `communicator` are as they are there."""

    def __init__(
        self, folder: PathLike, *, progress: bool = False, communicator: "Intracomm | None" = None
    ) -> None:
        from exabragg._base.ranks import Ranks
        from exabragg._refine.state import load_state

        self._folder, self._ranks = Path(folder), Ranks(communicator, progress)
        self._state = load_state(self._folder)

    @cached_property
    def shots(self) -> dict[str, NDArray[Any]]:
        """The columns of `shots.csv`, with a row for each experiment."""
        from exabragg._refine.writing.shots import shot_columns

        return shot_columns(self._state)

    @property
    def detector(self) -> Detector:
        """The refined panels. Each observation has its own shift of them."""
        return self._state.setup.detector

    @property
    def read_noise_photons(self) -> float | None:
        """The read noise for a `Fit`, which is None for a detector that counts."""
        return self._state.setup.readout.read_noise_photons

    def observations(self, experiments: slice | Sequence[int] = slice(None)) -> list[Observation]:
        """The pixels and refined models, for a `Fit`, of these experiments that converged."""
        from exabragg._refine.observations import observations_of

        lattices = self._state.setup.file.by_experiment
        if not isinstance(experiments, slice):
            listed = integers("experiments", experiments, -1)
            if ((listed < 0) | (listed >= len(lattices))).any():
                raise InputError(f"experiments: give numbers from 0 to {len(lattices) - 1}")
        chosen = lattices[experiments if isinstance(experiments, slice) else listed]
        return list(observations_of(self._state, chosen[self._state.converged[chosen]]))

    def integrate(self) -> int:
        """Writes `integrated.expt` and `integrated.refl`, and gives the number of spots."""
        from exabragg._refine.commands import integrate_in, later_stage

        with later_stage("integrate", self._folder, self._state, self._ranks) as files:
            return integrate_in(self._folder, self._state, self._ranks, files)

    def merge(
        self,
        output: PathLike,
        *,
        others: Sequence[PathLike] = (),
        anomalous: bool = True,
        cycles: int = MOST_CYCLES,
        energy_eV: float | Literal["all"] | None = None,
        space_group: str | None = None,
        d_min_A: float | Literal["auto", "all"] = "auto",
        free_r: PathLike | None = None,
        groups: PathLike | None = None,
        halves: bool = False,
        unmerged: bool = False,
        overwrite: bool = False,
    ) -> dict[str, NDArray[Any]]:
        """Refines the amplitudes against the pixels of all shots, and writes them.

        Args:
            output: An MTZ file, or mmCIF if its name ends in `.cif`.
            others: The folders of further runs, which get this one's indexing and scale.
            anomalous: Keeps Friedel mates apart.
            cycles: The lattices are refined against the amplitudes at most so many times.
            energy_eV: Chooses among runs at several energies, or merges "all" as one.
            space_group: Another group of the stills' Laue class to merge in.
            d_min_A: The resolution of the files: "auto" ends where the signal does.
            free_r: An MTZ or mmCIF file whose free-R flags are copied.
            groups: A list of images, each with a group. Each group gets a file of its own too.
            halves, unmerged: Also write the two half sets, or every spot, beside each file.
            overwrite: Replaces `output` even if it is not an earlier merge.

        Returns:
            Columns of statistics, with a row for each shell and a last one for all. With
            groups, each one's rows come first, and the column `group` names them.

        Raises:
            RuntimeError: The cycles did not converge, and nothing is written.
        """
        from exabragg._refine.commands import MergeOptions, merge_to
        from exabragg._refine.merging.output import OutputOptions
        from exabragg._refine.state import load_state

        cycles = integer_within("cycles", cycles, 0, 1000)
        if energy_eV is not None and energy_eV != "all":
            energy_eV = number_within("energy_eV", energy_eV, 1, 1e7)
        if d_min_A != "auto" and d_min_A != "all":
            d_min_A = number_within("d_min_A", d_min_A, 0.1, 1000)
        states = {self._folder: self._state}
        for folder in map(Path, one_or_many(others)):
            if folder.resolve() in map(Path.resolve, states):
                raise InputError(f"{folder} is given twice: give each run once")
            states[folder] = load_state(folder)
        wanted = OutputOptions(Path(output), d_min_A, free_r, groups, halves, unmerged, overwrite)
        options = MergeOptions(anomalous, cycles, energy_eV, _text(space_group), wanted)
        return merge_to(states, self._ranks, options)

    def __repr__(self) -> str:
        converged = self._state.converged
        return f"<Refinement in {self._folder}: {converged.sum()} of {len(converged)} converged>"
