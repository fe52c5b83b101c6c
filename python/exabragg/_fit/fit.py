"""The public face of a fit."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.checks import Count, Method, choice, integer_within, number_within
from exabragg._base.ranks import Ranks
from exabragg._base.symmetry import Indices
from exabragg._base.values import Floats, instance, one_or_many, optional_number
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._fit.all_shots import AllShots
from exabragg._fit.kinds import KINDS, Given, Parameters
from exabragg._fit.local import FitSettings, RankShots
from exabragg._fit.objective import Objective, Restraint
from exabragg._fit.observation import Observation, flags_of
from exabragg._fit.pictures import draw_pairs
from exabragg._fit.scales import log_mismatch
from exabragg._fit.shared import SharedParameters
from exabragg._native._model import InputError
from exabragg._simulation.result import Result

if TYPE_CHECKING:
    import torch
    from mpi4py.MPI import Intracomm
    from PIL import Image


class Fit:
    """The shoeboxes of many images, kept on the device, with a likelihood and its gradients.

    Parameters are a dictionary of arrays like `start`; any that is left out has its starting
    value. There may also be `planes`, three numbers a box. If not, a loss solves for them.

    With several ranks, a failure on one is raised on all. Ctrl-C is seen between evaluations. A
    loss is refused where the model passes float32's range.

    Args:
        detector: The panels.
        amplitudes: Those of every shot.
        observations: The shots; with a communicator, this rank's.
        read_noise_photons: Its square adds to each pixel's variance, which is otherwise Poisson's.
        planes: Whether each box has a background plane.
        sites: The selections of the `Sites` whose f' and f" are parameters.
        energies_eV: The grid of those parameters.
        method, oversample, d_min_A, exact: As for a `Simulator`.
        communicator: From mpi4py. Every rank makes the same calls, with the parameters of all.

    Attributes:
        reflections: The Miller indices that `log_amplitude` refers to.
    """

    def __init__(
        self,
        detector: Detector,
        amplitudes: StructureFactors,
        observations: Iterable[Observation],
        *,
        read_noise_photons: float | None = None,
        planes: bool = True,
        sites: Sequence[str] = (),
        energies_eV: ArrayLike | None = None,
        method: Method = "auto",
        oversample: Count = "auto",
        d_min_A: float | None = None,
        exact: bool = False,
        communicator: "Intracomm | None" = None,
    ) -> None:
        self._layout = instance("detector", detector, Detector)._layout
        shared = SharedParameters(
            instance("amplitudes", amplitudes, StructureFactors), sites, energies_eV
        )
        noise = optional_number("read_noise_photons", read_noise_photons)
        settings = FitSettings(noise, bool(planes), method, oversample, d_min_A, bool(exact))

        def load() -> RankShots:
            self._observations = _listed(observations)
            return RankShots(detector, amplitudes, self._observations, shared, settings)

        self._shots = AllShots(load, shared.start, Ranks(communicator), planes=settings.planes)
        self.reflections: Indices = shared.reflections
        self._masked = np.zeros(self._shots.box_count, bool)

    @property
    def start(self) -> Parameters:
        """A new dictionary of the starting values."""
        return {name: self._shots.start[name].copy() for name in KINDS if name in self._shots.start}

    def images(self, parameters: Given | None = None) -> Result:
        """The model of this rank's shots in turn. It holds planes only if they are given."""
        return self._shots.images(self._shots.checked(parameters))

    def loss(self, parameters: Given | None = None) -> float:
        """The negative log-likelihood, less its value for a model that equals the observations."""
        return self._shots.differentiate(self._shots.checked(parameters), ())[0]

    def loss_and_gradient(self, parameters: Given) -> tuple[float, Parameters]:
        """The loss, and its gradient by each of the parameters that are given."""
        checked = self._shots.checked(parameters)
        return self._shots.differentiate(checked, checked)

    def best_planes(self, parameters: Given | None = None) -> Floats:
        """For each box, the plane of least loss: its level, and slopes along fast and slow."""
        return self._shots.best_planes(self._shots.checked(parameters))

    def rough_scales(self, parameters: Given | None = None) -> Floats:
        """A `log_scale` to start from, at which each shot's spots are about as bright as seen."""
        checked = self._shots.checked(parameters)
        checked.pop("planes", None)

        def mismatches() -> list[float]:
            pairs = zip(self._observations, self._shot_images(checked), strict=True)
            return [log_mismatch(*pair, "planes" in self._shots.shapes) for pair in pairs]

        present = (self._shots.start | checked)["log_scale"]
        return np.asarray(present + np.concatenate(self._shots.ranks.gather(mismatches)))

    def view(
        self, parameters: Given | None = None, *, shot: int = 0, spots: int = 50
    ) -> "Image.Image":
        """A picture of a shot's brightest `spots`, each observed and then modelled.

        With several ranks, each calls it, and gets a picture of its own shot of that number.
        """
        checked = self._shots.checked(parameters)
        if "planes" in self._shots.shapes and "planes" not in checked:
            checked["planes"] = self.best_planes(checked)
        shot = integer_within("shot", shot, 0, len(self._observations) - 1)
        most = integer_within("spots", spots, 1, 1000)
        modelled = self._shot_images(checked)[shot]
        return draw_pairs(self._layout, self._observations[shot], modelled, most)

    def crystals(self, parameters: Given | None = None) -> list[Crystal]:
        """The crystal of each of this rank's shots."""
        return self._shots.local.crystals(self._shots.own(self._shots.checked(parameters)))

    def outliers(self, parameters: Given | None = None, *, sigmas: float = 6) -> NDArray[np.bool_]:
        """True for each box that is masked, or whose loss is `sigmas` above the typical box's."""
        limit = number_within("sigmas", sigmas, 0, 1e9)
        scores = self._shots.scores(self._shots.checked(parameters))
        losses, pixels = scores["loss"], scores["pixels"]
        found = self._masked.copy()
        if (used := pixels > 0).any():
            # Twice a box's loss is about χ², whose cube root is about normal, of variance 2 / 9n.
            roots = np.cbrt(2 * losses[used] / pixels[used])
            excess = (roots - np.median(roots)) * np.sqrt(4.5 * pixels[used])
            found[used] = excess > limit * max(1, 1.4826 * np.median(np.abs(excess)))
        return found

    def mask_boxes(self, flags: ArrayLike) -> None:
        """Leaves the boxes that are True out of the loss, in place of those left out before."""
        self._masked = flags_of("flags", flags, self._shots.box_count)
        self._shots.mask_boxes(self._masked)

    def objective(
        self,
        free: Iterable[str],
        parameters: Given | None = None,
        *,
        restraint: Restraint | None = None,
    ) -> Objective:
        """A function for `scipy.optimize.minimize(objective, objective.x0, jac=True)`.

        A trial step beyond a parameter's limits gets a high loss, so that the optimiser backs away.

        Args:
            free: The names of the parameters that vary.
            parameters: Where these start, and the values of the others.
            restraint: Takes parameters, and gives a term of the loss and its gradients by name.
        """
        listed = one_or_many(free)
        names = list(dict.fromkeys(choice("free", name, self._shots.shapes) for name in listed))
        if not names:
            raise InputError(f"free is empty: give some of {', '.join(self._shots.shapes)}")
        origin = self.start | self._shots.checked(parameters)
        if "planes" in names and "planes" not in origin:
            origin["planes"] = self.best_planes(origin)
        return Objective(self._shots, names, origin, restraint)

    def torch_loss(self, parameters: "Mapping[str, torch.Tensor]") -> "torch.Tensor":
        """The loss, as a tensor that PyTorch can differentiate."""
        from exabragg._fit.autograd import LossFunction, applied

        return applied(LossFunction, self._shots, parameters)

    def torch_images(self, parameters: "Mapping[str, torch.Tensor]") -> "torch.Tensor":
        """The images, on the device, as a tensor that PyTorch can differentiate."""
        from exabragg._fit.autograd import ImagesFunction, applied

        return applied(ImagesFunction, self._shots, parameters)

    def _shot_images(self, checked: Parameters) -> list[Floats]:
        ends = np.cumsum([len(each.pixels) for each in self._observations])
        return np.split(np.asarray(self.images(checked)), ends[:-1])


def _listed(observations: Iterable[Observation]) -> list[Observation]:
    listed = list(observations) if isinstance(observations, Iterable) else []
    if not listed:
        raise InputError(
            f"observations = {reprlib.repr(observations)}: give a list of one or more, on each rank"
        )
    return [instance("observations", each, Observation) for each in listed]
