"""The shots of all ranks, as functions of one dictionary of parameters."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.checks import choice
from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, numbers
from exabragg._fit.kinds import KINDS, Given, Parameters, require_mapping
from exabragg._fit.local import RankShots
from exabragg._native._model import InputError
from exabragg._simulation.result import Result


class AllShots:
    """Every rank makes the same calls, with parameters from `checked`.

    Attributes:
        local: This rank's shots, which `load` makes.
        start: The starting value of every parameter but the planes.
        shapes: The shape of every parameter.
    """

    def __init__(
        self, load: Callable[[], RankShots], shared: Parameters, ranks: Ranks, *, planes: bool
    ) -> None:
        def loaded_start() -> Parameters:
            self.local = load()
            return self.local.start

        self.ranks = ranks
        starts = ranks.gather(loaded_start)
        self.start = shared | {
            name: np.concatenate([each[name] for each in starts]) for name in starts[0]
        }
        self.box_count = len(self.start["log_spot_scale"])
        self.shapes = {name: values.shape for name, values in self.start.items()}
        if planes:
            self.shapes["planes"] = (self.box_count, 3)
        self._mine = {"energy": slice(None), "reflection": slice(None)}
        for owner, name in (("shot", "log_scale"), ("box", "log_spot_scale")):
            first = sum(len(each[name]) for each in starts[: ranks.rank])
            self._mine[owner] = slice(first, first + len(self.local.start[name]))

    def checked(self, given: Given | None) -> Parameters:
        if given is None:
            return {}
        require_mapping("parameters", given)
        checked = {}
        for name, value in given.items():
            shape = self.shapes[choice("the name of a parameter", name, self.shapes)]
            checked[name] = values = numbers(name, value, *shape)
            limit = KINDS[name].limit
            if not (within := np.abs(values) <= limit).all():
                raise InputError(f"{name} = {values[~within][0]}: give values within ±{limit:g}")
        return checked

    def own(self, checked: Parameters) -> Parameters:
        """Every parameter of this rank's shots."""
        every = self.start | checked
        return {name: values[self._mine[KINDS[name].owner]] for name, values in every.items()}

    def images(self, checked: Parameters) -> Result:
        return self.local.images(self.own(checked))

    def scores(self, checked: Parameters) -> NDArray[Any]:
        return np.concatenate(self.ranks.gather(lambda: self.local.scores(self.own(checked))))

    def best_planes(self, checked: Parameters) -> Floats:
        if "planes" not in self.shapes:
            raise InputError("this fit has no planes: make it with planes = True")
        return self.scores({name: x for name, x in checked.items() if name != "planes"})["plane"]

    def mask_boxes(self, flags: NDArray[np.bool_]) -> None:
        self.local.native.mask_boxes(flags[self._mine["box"]])

    def differentiate(
        self,
        checked: Parameters,
        wanted: Collection[str],
        *,
        reference: Result | None = None,
        by_pixel: NDArray[Any] | None = None,
    ) -> tuple[float, Parameters]:
        """Gives a loss and gradients: the likelihood's, unless `reference` or `by_pixel` is set."""
        ends = np.cumsum([1, *(np.prod(self.shapes[name]) for name in wanted)])

        def split(flat: Floats) -> Parameters:
            pieces = zip(wanted, np.split(flat, ends)[1:], strict=False)
            return {name: piece.reshape(self.shapes[name]) for name, piece in pieces}

        def fill(flat: Floats) -> None:
            values = None if reference is None else reference._settled()
            flat[0], mine = self.local.differentiate(self.own(checked), wanted, values, by_pixel)
            for name, gradient in split(flat).items():
                gradient[self._mine[KINDS[name].owner]] = mine[name]

        total = self.ranks.sum(ends[-1], fill)
        if by_pixel is None and not np.isfinite(total).all():
            raise InputError(
                "at these parameters the model has more photons than float32 can hold: "
                "give lower scales, or a higher b_factor_A2"
            )
        return float(total[0]), split(total)
