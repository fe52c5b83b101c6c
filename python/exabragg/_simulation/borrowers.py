"""Waits for the libraries that have borrowed a result on a SYCL device."""

import sys
from typing import Any


class SyclBorrowers:
    """SYCL has no wait for a whole device, as CUDA and HIP have, so each borrower is asked."""

    def __init__(self, device: int) -> None:
        self._device = device
        self._queues: list[Any] = []

    def add(self, queue: Any) -> None:
        """`queue` is DLPack's `stream`: a `dpctl.SyclQueue`, or None if the borrower names none."""
        if queue is not None and queue not in self._queues:
            self._queues.append(queue)

    def wait(self) -> None:
        for queue in self._queues:
            queue.wait()
        # These two libraries name no queue when they take a result.
        if (torch := sys.modules.get("torch")) is not None and torch.xpu.is_initialized():
            for device in range(torch.xpu.device_count()):
                torch.xpu.synchronize(device)
        if (dpctl := sys.modules.get("dpctl")) is not None:
            dpctl.get_device_cached_queue(dpctl.SyclDevice(str(self._device))).wait()
