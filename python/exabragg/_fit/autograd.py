"""A fit's loss and images as PyTorch functions. Only `Fit`'s torch methods import this."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from exabragg._fit.all_shots import AllShots
from exabragg._fit.kinds import Parameters, require_mapping


def applied(function: Any, shots: AllShots, parameters: Mapping[str, torch.Tensor]) -> torch.Tensor:
    require_mapping("parameters", parameters)
    tensors = {
        name: torch.as_tensor(value, dtype=torch.float64) for name, value in parameters.items()
    }
    wanted = [name for name, x in tensors.items() if x.requires_grad and torch.is_grad_enabled()]
    checked = shots.checked({name: x.numpy(force=True) for name, x in tensors.items()})
    return function.apply(shots, checked, wanted, *(tensors[name] for name in wanted))


def _as_tensors(gradients: Parameters, devices: list[torch.device]) -> list[torch.Tensor]:
    pairs = zip(gradients.values(), devices, strict=True)
    return [torch.as_tensor(gradient, device=device) for gradient, device in pairs]


class LossFunction(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    @staticmethod
    def forward(
        context: Any,
        shots: AllShots,
        checked: Parameters,
        wanted: list[str],
        *tensors: torch.Tensor,
    ) -> torch.Tensor:
        loss, gradients = shots.differentiate(checked, wanted)
        devices = [tensor.device for tensor in tensors]
        context.gradients = _as_tensors(gradients, devices)
        return torch.tensor(loss, dtype=torch.float64, device=devices[0] if devices else None)

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator,unused-ignore]
    def backward(context: Any, by_loss: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return None, None, None, *(by_loss.to(each.device) * each for each in context.gradients)


class ImagesFunction(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    @staticmethod
    def forward(
        context: Any,
        shots: AllShots,
        checked: Parameters,
        wanted: list[str],
        *tensors: torch.Tensor,
    ) -> torch.Tensor:
        context.call = shots, checked, wanted, [tensor.device for tensor in tensors]
        return torch.from_dlpack(shots.images(checked))

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator,unused-ignore]
    def backward(context: Any, by_pixel: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        shots, checked, wanted, devices = context.call
        _, gradients = shots.differentiate(
            checked, wanted, by_pixel=by_pixel.float().numpy(force=True)
        )
        return None, None, None, *_as_tensors(gradients, devices)
