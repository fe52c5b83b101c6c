"""Results, which wait for their rendering and move between the device and the host on demand."""

import io
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from exabragg._simulation.borrowers import SyclBorrowers

if TYPE_CHECKING:
    from PIL.Image import Image

    from exabragg._native._render import Values

_DLPACK_HOST = (1, 0)
_DLPACK_SYCL = 14

Watcher: TypeAlias = Callable[[str, float], None]
"""It is told now and then which terms are being summed, and what share of them has been begun."""
Drawing: TypeAlias = Callable[["Result"], "Image"]


def _let_signals_in(terms: str, share: float) -> None:
    """Python runs its signal handlers on entering any function, and they may raise."""


def usual_watcher() -> Watcher | None:
    return _let_signals_in if threading.get_ident() == threading.main_thread().ident else None


class Result:
    """A rendered image or list of pixel values. It stays valid as long as anything refers to it.

    `numpy.asarray(result)` gives the values on the host, and `torch.from_dlpack(result)` where they
    were rendered. Both wait for the rendering, and raise if it failed. Neither copies values that
    are already there. In a notebook, a result shows itself as a picture.

    On a GPU, a change to the tensor shows in the next array, but a change to an array does not
    reach the device. A tensor may be dropped while kernels that use it are queued, on any stream.
    Later shots then take other memory, and wait only once 32 results or 1 GB are set aside, or the
    card is nearly full. With HIP, SYCL or a driver older than CUDA 12.5, the device is waited for
    instead.

    Attributes:
        shape: That of the detector, or the whitelist's length. A batch has its shots before that.
    """

    def __init__(
        self, values: "Values", shape: tuple[int, ...], drawing: Drawing | None = None
    ) -> None:
        self._values = values
        self._drawing = drawing
        self._borrowers: SyclBorrowers | None = None
        self.shape = shape

    @property
    def render_seconds(self) -> float:
        """The time of the set-up and kernels. Asking for it waits for them."""
        return self._values.wait(usual_watcher())

    def _ready(self) -> "Values":
        self._values.wait(usual_watcher())
        return self._values

    def _settled(self) -> "Values":
        """The values, with what a borrower has written to them."""
        if self._borrowers is not None:
            self._borrowers.wait()
        return self._ready()

    def _rows(self) -> list["Result"]:
        """The shots of a batch."""
        count, shape = self.shape[0], self.shape[1:]
        return [Result(self._values.rows(row, 1), shape, self._drawing) for row in range(count)]

    def _repr_png_(self) -> bytes | None:
        if self._drawing is None:
            return None
        content = io.BytesIO()
        self._drawing(self).save(content, "PNG")
        return content.getvalue()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        values = self._settled().on_host().reshape(self.shape)
        return np.array(values, dtype) if copy else np.asarray(values, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._values.dlpack_device()

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        # The host waits for the rendering, so no stream needs to.
        here = self.__dlpack_device__()
        wanted = here if dl_device is None else tuple(dl_device)
        if wanted == _DLPACK_HOST and (here == _DLPACK_HOST or copy is not False):
            return self.__array__(copy=copy).__dlpack__(max_version=max_version)
        if wanted != here:
            raise BufferError(f"the result is on DLPack device {here}: take it there, then copy it")
        if copy:
            return Result(self._settled().copy(), self.shape).__dlpack__(stream=stream)
        if here[0] != _DLPACK_SYCL:
            return self._ready().dlpack(self.shape, None)
        self._borrowers = self._borrowers or SyclBorrowers(here[1])
        self._borrowers.add(stream)
        return self._ready().dlpack(self.shape, self._borrowers.wait)
