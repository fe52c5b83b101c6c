"""The pixels to render, where the whole detector is not wanted."""

from numpy.typing import ArrayLike

from exabragg._values import Integers, integers


class Whitelist:
    """Flat pixel indices. They may be unsorted, repeat or be none; values come in their order."""

    def __init__(self, pixels: ArrayLike) -> None:
        self.pixels = integers("pixels", pixels, -1)
        self.boxes: Integers | None = None

    def __len__(self) -> int:
        return len(self.pixels)
