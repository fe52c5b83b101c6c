"""The tensor that PyTorch's `DataLoader` gets on a GPU. Only collation imports this."""

from multiprocessing.reduction import ForkingPickler
from typing import Any, Self

import torch


class GpuBatch(torch.Tensor):  # type: ignore[misc]
    """A tensor that a loader's `pin_memory=True` leaves on its GPU, where PyTorch's own raises.

    Whatever is computed, copied or saved from it is a plain tensor.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Self:
        batch: Self = tensor.as_subclass(cls)
        return batch

    def pin_memory(self, device: object = None) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, object]) -> Any:
        return self.detach().clone().requires_grad_(self.requires_grad)

    def __reduce_ex__(self, protocol: object) -> Any:
        return self.detach().requires_grad_(self.requires_grad).__reduce_ex__(protocol)


# A worker sends its batch to the loader's own process, which then pins it.
ForkingPickler.register(GpuBatch, lambda batch: (GpuBatch.of, (batch.detach(),)))
