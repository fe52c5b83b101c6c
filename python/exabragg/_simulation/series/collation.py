"""Lets PyTorch's default `DataLoader` stack results and tables of reflections."""

import sys
from collections.abc import Sequence
from typing import Any

from exabragg._simulation.reflections import Reflections
from exabragg._simulation.result import Result


def teach_pytorch() -> None:
    """It adds to the table that PyTorch documents for this, if the program has imported that."""
    if (collation := sys.modules.get("torch.utils.data._utils.collate")) is not None:
        collation.default_collate_fn_map.setdefault(Result, _stacked)
        collation.default_collate_fn_map.setdefault(Reflections, _padded)


def _padded(tables: Sequence[Reflections], *, collate_fn_map: object = None) -> dict[str, Any]:
    import torch

    return {name: torch.from_numpy(each) for name, each in Reflections.stacked(tables).items()}


def _stacked(results: Sequence[Result], *, collate_fn_map: object = None) -> Any:
    import torch

    from exabragg._simulation.series.gpu_batch import GpuBatch

    batch = torch.utils.data.default_collate([torch.from_dlpack(each) for each in results])
    return batch if batch.is_cpu else GpuBatch.of(batch)
