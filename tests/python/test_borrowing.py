"""Results that other libraries borrow, and a card that is shared with them."""

import copy
import ctypes
import io
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.reduction import ForkingPickler
from types import SimpleNamespace

import numpy as np
import pytest

from exabragg import Beam, Crystal, Detector, Noise, Series, Simulator
from exabragg._native import _render
from exabragg._simulation.result import Result
from small_jobs import equal_amplitudes

pytestmark = pytest.mark.filterwarnings("ignore::exabragg.InputWarning")
on_cuda = pytest.mark.skipif(_render.backend() != "Cuda", reason="needs an NVIDIA card")
on_cpu = pytest.mark.skipif(_render.is_gpu(), reason="NumPy stands in for the borrower")

DETECTOR = Detector.named("square", size=200, pixel_size_mm=0.2, distance_mm=60)
AMPLITUDES = equal_amplitudes(8)
BEAM = Beam(energy_eV=9500, fluence_per_m2=1e24)
CRYSTAL = Crystal(unit_cell=(20, 22, 24, 90, 100, 90), domain_size_A=100, scale=1e5)
BRIGHTER = CRYSTAL.replace(scale=5e5)


@pytest.fixture
def simulator():
    return Simulator(DETECTOR, AMPLITUDES)


def series():
    return Series(DETECTOR, AMPLITUDES, beam=BEAM, crystal=CRYSTAL, count=4, orientation="random")


@contextmanager
def held_up(stream):
    """Stops a stream of PyTorch's until the block ends, and fails if the block waited for it."""
    import torch

    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(2 * 10**9)  # So many cycles outlast the block many times over.
    yield
    assert not stream.query()
    stream.synchronize()


def test_a_copy_has_the_same_values_in_other_memory():
    row = series().batch(range(3))[0]._rows()[1]
    copied = Result(row._values.copy(), row.shape)
    expected = np.array(row)
    assert expected.max() > 0
    np.asarray(row)[...] = 0
    np.testing.assert_array_equal(copied, expected)


@pytest.mark.torch
def test_torch_takes_a_copy_where_the_result_lies(simulator):
    import torch

    result = simulator.render(BEAM, CRYSTAL)
    shared = torch.from_dlpack(result)
    shared += 1
    first, second = (torch.from_dlpack(result.__dlpack__(copy=True)) for _ in range(2))
    assert first.device == shared.device
    assert torch.equal(first, shared)
    first.zero_()
    assert torch.equal(second, shared)
    assert np.asarray(result).min() >= 1


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:.*no accelerator is found")
@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=on_cuda)])
def test_a_loader_that_pins_memory_gives_the_images_where_they_lie(workers):
    import torch

    context = "spawn" if workers else None
    loader = torch.utils.data.DataLoader(
        series(), 2, pin_memory=True, num_workers=workers, multiprocessing_context=context
    )
    for images, labels in loader:
        assert torch.equal(images, torch.from_dlpack(series().batch(labels["number"].tolist())[0]))
        del images  # It may be the worker's memory.


@pytest.mark.torch
def test_a_batch_on_a_gpu_is_not_pinned_and_is_otherwise_a_tensor():
    import torch
    from torch.utils.data._utils.pin_memory import pin_memory

    from exabragg._simulation.series.gpu_batch import GpuBatch

    batch = GpuBatch.of(torch.arange(4.0))
    assert pin_memory([batch])[0] is batch
    assert type(ForkingPickler.loads(ForkingPickler.dumps(batch))) is GpuBatch
    torch.save(batch, file := io.BytesIO())
    saved = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    for made in (batch + 0, copy.deepcopy(batch), saved):
        assert type(made) is torch.Tensor
        assert made.tolist() == [0, 1, 2, 3]


class OnSycl:
    """A CPU's values, which say that they lie on SYCL's device 2."""

    def __init__(self, values):
        self.wait, self.on_host, self.dlpack = values.wait, values.on_host, values.dlpack

    def dlpack_device(self):
        return 14, 2


@on_cpu
@pytest.mark.parametrize("borrower", ["named", "torch", "dpctl"])
def test_on_sycl_a_borrower_is_waited_for(simulator, monkeypatch, borrower):
    waits = []
    queue = SimpleNamespace(wait=lambda *_: waits.append(borrower))
    xpu = SimpleNamespace(is_initialized=lambda: True, device_count=lambda: 1)
    xpu.synchronize = queue.wait
    libraries = {
        "torch": SimpleNamespace(xpu=xpu),
        "dpctl": SimpleNamespace(SyclDevice=str, get_device_cached_queue={"2": queue}.get),
    }
    for name, library in libraries.items():
        monkeypatch.setitem(sys.modules, name, library if name == borrower else None)
    rendered = simulator.render(BEAM, CRYSTAL)
    result = Result(OnSycl(rendered._values), rendered.shape)
    capsule = result.__dlpack__(stream=queue if borrower == "named" else None)
    array = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    assert not waits
    np.asarray(result)
    assert len(waits) == 1
    del array  # Its memory may be reused from now on.
    assert len(waits) == 2


@on_cuda
@pytest.mark.torch
def test_rendering_waits_neither_for_the_default_stream_nor_for_a_borrower(simulator):
    import torch

    def work():
        counts = [np.array(simulator.render(BEAM, CRYSTAL, noise=Noise(seed=1), shot=0))]
        for _ in range(10):
            torch.from_dlpack(simulator.render(BEAM, CRYSTAL)).sum()
        return counts

    expected = work()
    with held_up(torch.cuda.default_stream()):
        np.testing.assert_array_equal(work(), expected)


@on_cuda
@pytest.mark.torch
@pytest.mark.parametrize("shots", [1, 50])  # The second is more than a simulator keeps memory for.
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_dropped_tensor_is_not_overwritten_before_its_kernels_run(simulator, own_stream, shots):
    import torch

    tensor = torch.from_dlpack(simulator.render(BEAM, CRYSTAL))
    expected, late = tensor.clone(), torch.empty_like(tensor)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        torch.cuda._sleep(5 * 10**8)
        late.copy_(tensor)
    del tensor
    for _ in range(shots):
        torch.from_dlpack(simulator.render(BEAM, BRIGHTER))
    torch.cuda.synchronize()
    assert torch.equal(late, expected)


@on_cuda
@pytest.mark.torch
def test_the_host_sees_what_a_borrower_has_only_queued(simulator):
    import torch

    result = simulator.render(BEAM, CRYSTAL)
    expected, tensor = 2 * np.array(result), torch.from_dlpack(result)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.ones_like(tensor).mul_(2)  # To load a kernel waits for the device.
        torch.cuda._sleep(5 * 10**8)
        tensor.mul_(2)
    np.testing.assert_array_equal(result, expected)


@on_cuda
@pytest.mark.torch
def test_borrowing_in_a_loop_takes_no_more_and_more_memory(simulator):
    import torch

    before = _render.allocated_bytes()
    for _ in range(100):
        torch.from_dlpack(simulator.render(BEAM, CRYSTAL)).sum().item()
    assert _render.allocated_bytes() - before < 8 * simulator.policy_bytes + 10**6


@on_cuda
@pytest.mark.parametrize("has_context", [False, True])
def test_the_callers_current_device_stays_as_it_was(has_context):
    """A context of the caller's own stands in for another card."""
    driver = ctypes.CDLL("libcuda.so.1")

    def current():
        context = ctypes.c_void_p()
        assert driver.cuCtxGetCurrent(ctypes.byref(context)) == 0
        return context.value

    def work():
        own = ctypes.c_void_p()
        assert driver.cuInit(0) == 0
        assert not has_context or driver.cuCtxCreate_v2(ctypes.byref(own), 0, 0) == 0
        result = Simulator(DETECTOR, AMPLITUDES).render(BEAM, CRYSTAL)
        assert current() == own.value
        assert np.asarray(result).max() > 0
        del result
        assert current() == own.value
        assert not has_context or driver.cuCtxDestroy_v2(own) == 0

    with ThreadPoolExecutor(1) as new_thread:
        new_thread.submit(work).result()
