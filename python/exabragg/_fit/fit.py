"""The public face of a fit."""

import reprlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exabragg._base.checks import Count, Method, choice, integer_within, number_within
from exabragg._base.ranks import Ranks
from exabragg._base.symmetry import Indices
from exabragg._base.values import Floats, instance, numbers, one_or_many, optional_number
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._fit.kinds import KINDS, Given, Parameters, require_mapping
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

    Args:
        detector: The panels.
        amplitudes: Those of every shot.
        observations: The shots; with a communicator, this rank's.
        read_noise_photons: Makes the likelihood Gaussian, in place of Poisson's.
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

        def load() -> Parameters:
            self._observations = _listed(observations)
            self._local = RankShots(detector, amplitudes, self._observations, shared, settings)
            return self._local.start

        self._ranks = Ranks(communicator)
        starts = self._ranks.gather(load)
        self.reflections: Indices = shared.reflections
        self._start = shared.start | {
            name: np.concatenate([each[name] for each in starts]) for name in starts[0]
        }
        self._box_count = len(self._start["log_spot_scale"])
        self._masked = np.zeros(self._box_count, bool)
        self._shapes = {name: values.shape for name, values in self._start.items()}
        if planes:
            self._shapes["planes"] = (self._box_count, 3)
        self._mine = {"energy": slice(None), "reflection": slice(None)}
        for owner, name in (("shot", "log_scale"), ("box", "log_spot_scale")):
            first = sum(len(each[name]) for each in starts[: self._ranks.rank])
            self._mine[owner] = slice(first, first + len(self._local.start[name]))

    @property
    def start(self) -> Parameters:
        """A new dictionary of the starting values."""
        return {name: self._start[name].copy() for name in KINDS if name in self._start}

    def images(self, parameters: Given | None = None) -> Result:
        """The model of this rank's shots in turn. It holds planes only if they are given."""
        return self._local.images(self._own(self._checked(parameters)))

    def loss(self, parameters: Given | None = None) -> float:
        """The negative log-likelihood, less its value for a model that equals the observations."""
        return self._differentiate(self._checked(parameters), ())[0]

    def loss_and_gradient(self, parameters: Given) -> tuple[float, Parameters]:
        """The loss, and its gradient by each of the parameters that are given."""
        checked = self._checked(parameters)
        return self._differentiate(checked, checked)

    def best_planes(self, parameters: Given | None = None) -> Floats:
        """For each box, the plane of least loss: its level, and slopes along fast and slow."""
        if "planes" not in self._shapes:
            raise InputError("this fit has no planes: make it with planes = True")
        checked = self._checked(parameters)
        checked.pop("planes", None)
        return self._scores(checked)["plane"]

    def rough_scales(self, parameters: Given | None = None) -> Floats:
        """A `log_scale` to start from, at which each shot's spots are about as bright as seen."""
        checked = self._checked(parameters)
        checked.pop("planes", None)

        def mismatches() -> list[float]:
            pairs = zip(self._observations, self._shot_images(checked), strict=True)
            return [log_mismatch(*pair, "planes" in self._shapes) for pair in pairs]

        present = (self._start | checked)["log_scale"]
        return np.asarray(present + np.concatenate(self._ranks.gather(mismatches)))

    def view(
        self, parameters: Given | None = None, *, shot: int = 0, spots: int = 50
    ) -> "Image.Image":
        """A picture of a shot's brightest `spots`, each observed and then modelled.

        With several ranks, each calls it, and gets a picture of its own shot of that number.
        """
        checked = self._checked(parameters)
        if "planes" in self._shapes and "planes" not in checked:
            checked["planes"] = self.best_planes(checked)
        shot = integer_within("shot", shot, 0, len(self._observations) - 1)
        most = integer_within("spots", spots, 1, 1000)
        modelled = self._shot_images(checked)[shot]
        return draw_pairs(self._layout, self._observations[shot], modelled, most)

    def crystals(self, parameters: Given | None = None) -> list[Crystal]:
        """The crystal of each of this rank's shots."""
        return self._local.crystals(self._own(self._checked(parameters)))

    def outliers(self, parameters: Given | None = None, *, sigmas: float = 6) -> NDArray[np.bool_]:
        """True for each box that is masked, or whose loss is `sigmas` above the typical box's."""
        limit = number_within("sigmas", sigmas, 0, 1e9)
        scores = self._scores(self._checked(parameters))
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
        self._masked = flags_of("flags", flags, self._box_count)
        self._local.native.mask_boxes(self._masked[self._mine["box"]])

    def objective(
        self,
        free: Iterable[str],
        parameters: Given | None = None,
        *,
        restraint: Restraint | None = None,
    ) -> Objective:
        """A function for `scipy.optimize.minimize(objective, objective.x0, jac=True)`.

        Args:
            free: The names of the parameters that vary.
            parameters: Where these start, and the values of the others.
            restraint: Takes parameters, and gives a term of the loss and its gradients by name.
        """
        listed = one_or_many(free)
        names = list(dict.fromkeys(choice("free", name, self._shapes) for name in listed))
        if not names:
            raise InputError(f"free is empty: give some of {', '.join(self._shapes)}")
        origin = self.start | self._checked(parameters)
        if "planes" in names and "planes" not in origin:
            origin["planes"] = self.best_planes(origin)
        return Objective(self, names, origin, restraint)

    def torch_loss(self, parameters: "Mapping[str, torch.Tensor]") -> "torch.Tensor":
        """The loss, as a tensor that PyTorch can differentiate."""
        from exabragg._fit.autograd import LossFunction, applied

        return applied(LossFunction, self, parameters)

    def torch_images(self, parameters: "Mapping[str, torch.Tensor]") -> "torch.Tensor":
        """The images, on the device, as a tensor that PyTorch can differentiate."""
        from exabragg._fit.autograd import ImagesFunction, applied

        return applied(ImagesFunction, self, parameters)

    def _checked(self, given: Given | None) -> Parameters:
        if given is None:
            return {}
        require_mapping("parameters", given)
        checked = {}
        for name, value in given.items():
            shape = self._shapes[choice("the name of a parameter", name, self._shapes)]
            checked[name] = values = numbers(name, value, *shape)
            limit = KINDS[name].limit
            if not (within := np.abs(values) <= limit).all():
                raise InputError(f"{name} = {values[~within][0]}: give values within ±{limit:g}")
        return checked

    def _own(self, checked: Parameters) -> Parameters:
        every = self._start | checked
        return {name: values[self._mine[KINDS[name].owner]] for name, values in every.items()}

    def _shot_images(self, checked: Parameters) -> list[Floats]:
        ends = np.cumsum([len(each.pixels) for each in self._observations])
        return np.split(np.asarray(self.images(checked)), ends[:-1])

    def _scores(self, checked: Parameters) -> NDArray[Any]:
        return np.concatenate(self._ranks.gather(lambda: self._local.scores(self._own(checked))))

    def _differentiate(
        self,
        checked: Parameters,
        wanted: Collection[str],
        *,
        reference: Result | None = None,
        slopes: NDArray[Any] | None = None,
    ) -> tuple[float, Parameters]:
        """Gives a loss and gradients: the likelihood's, unless `reference` or `slopes` is set."""
        ends = np.cumsum([1, *(np.prod(self._shapes[name]) for name in wanted)])

        def split(flat: Floats) -> Parameters:
            pieces = zip(wanted, np.split(flat, ends)[1:], strict=False)
            return {name: piece.reshape(self._shapes[name]) for name, piece in pieces}

        def fill(flat: Floats) -> None:
            values = None if reference is None else reference._settled()
            flat[0], mine = self._local.differentiate(self._own(checked), wanted, values, slopes)
            for name, gradient in split(flat).items():
                gradient[self._mine[KINDS[name].owner]] = mine[name]

        total = self._ranks.sum(ends[-1], fill)
        if slopes is None and not np.isfinite(total).all():
            raise InputError(
                "at these parameters the model has more photons than float32 can hold: "
                "give lower scales, or a higher b_factor_A2"
            )
        return float(total[0]), split(total)


def _listed(observations: Iterable[Observation]) -> list[Observation]:
    listed = list(observations) if isinstance(observations, Iterable) else []
    if not listed:
        raise InputError(
            f"observations = {reprlib.repr(observations)}: give a list of one or more, on each rank"
        )
    return [instance("observations", each, Observation) for each in listed]
