"""A fit's loss and images as PyTorch functions. Only `Fit`'s torch methods import this."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch.autograd.function import once_differentiable

from exabragg._fit.kinds import Parameters, require_mapping

if TYPE_CHECKING:
    from exabragg._fit.fit import Fit


def applied(function: Any, fit: "Fit", parameters: Mapping[str, torch.Tensor]) -> torch.Tensor:
    require_mapping("parameters", parameters)
    tensors = {
        name: torch.as_tensor(value, dtype=torch.float64) for name, value in parameters.items()
    }
    wanted = [name for name, x in tensors.items() if x.requires_grad and torch.is_grad_enabled()]
    checked = fit._checked({name: x.numpy(force=True) for name, x in tensors.items()})
    return function.apply(fit, checked, wanted, *(tensors[name] for name in wanted))


def _as_tensors(gradients: Parameters, devices: list[torch.device]) -> list[torch.Tensor]:
    pairs = zip(gradients.values(), devices, strict=True)
    return [torch.as_tensor(gradient, device=device) for gradient, device in pairs]


class LossFunction(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    @staticmethod
    def forward(
        context: Any, fit: "Fit", checked: Parameters, wanted: list[str], *tensors: torch.Tensor
    ) -> torch.Tensor:
        loss, gradients = fit._differentiate(checked, wanted)
        devices = [tensor.device for tensor in tensors]
        context.gradients = _as_tensors(gradients, devices)
        return torch.tensor(loss, dtype=torch.float64, device=devices[0] if devices else None)

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator,unused-ignore]
    def backward(context: Any, slope: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return None, None, None, *(slope.to(each.device) * each for each in context.gradients)


class ImagesFunction(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    @staticmethod
    def forward(
        context: Any, fit: "Fit", checked: Parameters, wanted: list[str], *tensors: torch.Tensor
    ) -> torch.Tensor:
        context.call = fit, checked, wanted, [tensor.device for tensor in tensors]
        return torch.from_dlpack(fit.images(checked))

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator,unused-ignore]
    def backward(context: Any, slopes: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        fit, checked, wanted, devices = context.call
        _, gradients = fit._differentiate(checked, wanted, slopes=slopes.float().numpy(force=True))
        return None, None, None, *_as_tensors(gradients, devices)
