"""The public face of refinement. Its stages are slow to import, so each is imported on use."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import NDArray

from exabragg._base.checks import integer_within, number_within
from exabragg._base.values import PathLike, integers, rewording
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._fit.observation import Observation
from exabragg._native._model import InputError

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

MOST_CYCLES = 50


def save_pixels(
    expt: PathLike,
    refl: PathLike,
    output: PathLike,
    *,
    images: PathLike | None = None,
    mask: PathLike | None = None,
    gain_map: PathLike | None = None,
    pedestal_map: PathLike | None = None,
    distortion: Sequence[PathLike] | None = None,
    settings: PathLike | Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: bool = False,
    communicator: "Intracomm | None" = None,
) -> None:
    """Saves all that `refine` needs of DIALS's files and the images in the one file `output`.

    It needs no GPU. Of the settings, it takes those of `[pixels]`.
    """
    from exabragg._base.ranks import Ranks
    from exabragg._fit.measured.maps import MapFiles
    from exabragg._refine.preparing.reader import Sources
    from exabragg._refine.preparing.saving import save_alone
    from exabragg._refine.settings import OWN_WORDS

    ranks = Ranks(communicator, progress)
    given = Sources(expt, refl, images, MapFiles(mask, gain_map, pedestal_map, distortion))
    with rewording(OWN_WORDS):
        save_alone(given, settings, Path(output), ranks, overwrite=overwrite)


def refine(
    expt: PathLike,
    refl: PathLike | None = None,
    *,
    output: PathLike,
    amplitudes: PathLike | StructureFactors | None = None,
    gain: float | None = None,
    settings: PathLike | Mapping[str, Any] | None = None,
    images: PathLike | None = None,
    mask: PathLike | None = None,
    gain_map: PathLike | None = None,
    pedestal_map: PathLike | None = None,
    distortion: Sequence[PathLike] | None = None,
    overwrite: bool = False,
    progress: bool = False,
    communicator: "Intracomm | None" = None,
) -> "Refinement":
    """Refines DIALS's stills against their pixels. A call that was interrupted resumes.

    Args:
        expt, refl: The experiments and their indexed spots, or the one file of `save_pixels`.
        output: The folder for the results.
        amplitudes: A reflection file or a model. Without it, each spot has a free intensity.
        gain: Counts for a photon; by default, as `expt` has it. It scales a map of gains.
        settings: A TOML file, or a dictionary with its keys.
        images: The folder that holds the images, where `expt` names other paths.
        mask: A mask of DIALS's, which counts beside any that `expt` names.
        gain_map, pedestal_map: Maps of DIALS's, in place of any that `expt` names.
        distortion: Likewise, the two maps dx and dy.
        overwrite: Replaces the results of other inputs, and reads the images again.
        progress: Shows a bar on a terminal.
        communicator: From mpi4py. Every rank makes the same call.
    """
    from exabragg._base.ranks import Ranks
    from exabragg._fit.measured.maps import MapFiles
    from exabragg._refine.commands import Inputs, refine_into
    from exabragg._refine.settings import OWN_WORDS

    checked_gain = None if gain is None else number_within("gain", gain, 1e-6, 1e9)
    maps = MapFiles(mask, gain_map, pedestal_map, distortion)
    inputs = Inputs(expt, refl, images, maps, amplitudes, checked_gain, settings)
    with rewording(OWN_WORDS):
        refine_into(Path(output), inputs, Ranks(communicator, progress), overwrite=overwrite)
    return Refinement(output, progress=progress, communicator=communicator)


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
        anomalous: bool = True,
        cycles: int = MOST_CYCLES,
        energy_eV: float | Literal["all"] | None = None,
        space_group: str | None = None,
        overwrite: bool = False,
    ) -> dict[str, NDArray[Any]]:
        """Refines the amplitudes against the pixels of all shots, and writes them.

        Args:
            output: An MTZ file, or mmCIF if its name ends in `.cif`.
            anomalous: Keeps Friedel mates apart.
            cycles: The lattices are refined against the amplitudes at most so many times.
            energy_eV: Chooses among runs at several energies, or merges "all" as one.
            space_group: Another group of the stills' Laue class to merge in.
            overwrite: Replaces `output` even if it is not an earlier merge.

        Returns:
            Columns of statistics, with a row for each shell and a last one for all.

        Raises:
            RuntimeError: The cycles did not converge, and nothing is written.
        """
        from exabragg._refine.commands import MergeOptions, later_stage, merge_to

        cycles = integer_within("cycles", cycles, 0, 1000)
        if energy_eV is not None and energy_eV != "all":
            energy_eV = number_within("energy_eV", energy_eV, 1, 1e7)
        group = None if space_group is None else str(space_group)
        options = MergeOptions(anomalous, cycles, energy_eV, group, overwrite)
        stage = "merge-apart" if anomalous else "merge-together"
        with later_stage(stage, self._folder, self._state, self._ranks) as files:
            return merge_to(Path(output), self._folder, self._state, self._ranks, files, options)

    def __repr__(self) -> str:
        converged = self._state.converged
        return f"<Refinement in {self._folder}: {converged.sum()} of {len(converged)} converged>"
