"""Results, threads, forks and exits. What could end the interpreter runs in a child process."""

import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import exabragg
from exabragg._simulation.shot import Shot

pytestmark = pytest.mark.filterwarnings("ignore::exabragg.InputWarning")

SETUP = """
import numpy as np, exabragg, warnings
warnings.simplefilter("ignore")
panel = exabragg.Panel(origin_mm=[-50, 40, -100], fast_axis=[1, 0, 0], slow_axis=[0, -1, 0],
                       pixel_size_mm=0.25, size=[400, 320])
detector = exabragg.Detector([panel])
indices = np.mgrid[-15:16, -15:16, -15:16].reshape(3, -1).T
amplitudes = exabragg.StructureFactors(indices, np.full(len(indices), 100.0))
beam = exabragg.Beam(wavelengths_A=np.linspace(1, 1.01, 8), fluence_per_m2=1e24)
crystal = exabragg.Crystal(a_A=[30, 4, 2], b_A=[-3, 35, 5], c_A=[1, -6, 40], cells=[9, 8, 7])
"""


def run(script, **environment):
    return subprocess.run(
        [sys.executable, "-c", SETUP + script],
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | environment,
        check=False,
    )


@pytest.fixture
def scene():
    names = {}
    exec(SETUP, names)
    return names["detector"], names["amplitudes"], names["beam"], names["crystal"]


@pytest.mark.parametrize("ending", ["", "raise KeyError('mine')"])
def test_a_simulator_in_a_global_exits_cleanly(ending):
    done = run(
        "simulator = exabragg.Simulator(detector, amplitudes)\n"
        "result = simulator.render(beam, crystal)\n"
        "image = np.asarray(result)\n"
        "cycle = [simulator]; cycle.append(cycle)\n" + ending
    )
    assert done.returncode == (1 if ending else 0)
    assert done.stderr.splitlines()[-1:] == (["KeyError: 'mine'"] if ending else [])


def test_exit_while_a_daemon_thread_renders():
    done = run("""
import threading
started = threading.Event()
def forever():
    simulator = exabragg.Simulator(detector, amplitudes)
    while True:
        np.asarray(simulator.render(beam, crystal))
        started.set()
threading.Thread(target=forever, daemon=True).start()
started.wait()
""")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_call_after_a_fork_raises_and_names_spawn():
    done = run("""
import os, sys
simulator = exabragg.Simulator(detector, amplitudes)
before = np.array(simulator.render(beam, crystal))
if os.fork() == 0:
    for call in (lambda: simulator.render(beam, crystal), lambda: exabragg.Simulator(detector)):
        try:
            call()
        except RuntimeError as error:
            print(error, flush=True)
    del simulator
    os._exit(0)
assert os.wait()[1] == 0
assert (np.asarray(simulator.render(beam, crystal)) == before).all()
""")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count('"spawn" method') == 2


def test_memory_is_flat_over_200_simulators():
    done = run("""
import resource
def peak_after(count):
    for _ in range(count):
        np.asarray(exabragg.Simulator(detector, amplitudes).render(beam, crystal))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(-peak_after(20) + peak_after(200))
""")
    # Each holds an image of 500 kB.
    assert int(done.stdout) < 3000


def test_the_bits_do_not_depend_on_the_thread_count():
    script = """
import hashlib
water = exabragg.Background(stol_per_A=[0, 0.1, 0.3], amplitudes=[2, 8, 4], molecules=1e8)
result = exabragg.Simulator(detector, amplitudes).render(beam, crystal, background=water)
print(hashlib.sha256(np.asarray(result)).hexdigest())
"""
    digests = {run(script, OMP_NUM_THREADS=threads).stdout for threads in "125"}
    assert [len(digest) for digest in digests] == [65]


def test_threads_share_a_simulator_and_make_their_own(scene):
    detector, amplitudes, beam, crystal = scene
    shared = exabragg.Simulator(detector, amplitudes)
    expected = np.asarray(shared.render(beam, crystal))

    def render(number):
        simulator = shared if number % 2 else exabragg.Simulator(detector, amplitudes)
        return np.asarray(simulator.render(beam, crystal.replace(scale=2**number)))

    with ThreadPoolExecutor(4) as pool:
        for number, image in enumerate(pool.map(render, range(12))):
            np.testing.assert_array_equal(image, 2**number * expected)


def test_rendering_releases_the_gil(scene):
    detector, amplitudes, beam, crystal = scene
    simulator = exabragg.Simulator(detector, amplitudes, exact=True)
    native, shot = (
        simulator._native,
        Shot(beam, (crystal,), oversample=1, method="discrete").native(detector),
    )
    rendering, seen, go = False, [], threading.Event()
    watcher = threading.Thread(target=lambda: (go.wait(), seen.append(rendering)))
    watcher.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The watcher now runs only when this thread lets go.
    try:
        rendering = True
        go.set()
        for _ in range(100):
            if not seen:
                native.queue([shot], (), None).wait(None)
        rendering = False
    finally:
        sys.setswitchinterval(interval)
    watcher.join()
    assert seen == [True]


def test_an_array_outlives_its_simulator_and_later_shots(scene):
    detector, amplitudes, beam, crystal = scene
    simulator = exabragg.Simulator(detector, amplitudes)
    image = np.asarray(simulator.render(beam, crystal))[0, 100:]
    expected = image.copy()
    assert expected.max() > 0
    for _ in range(3):
        simulator.render(beam, crystal.replace(scale=5))
    del simulator
    gc.collect()
    np.testing.assert_array_equal(image, expected)


def test_numpy_shares_the_host_copy(scene):
    detector, amplitudes, beam, crystal = scene
    result = exabragg.Simulator(detector, amplitudes).render(beam, crystal)
    image = np.asarray(result)
    assert image.shape == result.shape == (1, 320, 400)
    assert np.shares_memory(image, np.asarray(result))
    assert np.shares_memory(image, np.from_dlpack(result, device="cpu"))
    assert not np.shares_memory(image, np.array(result))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.torch
def test_torch_takes_a_result_where_it_lies(scene, exact):
    import torch

    detector, amplitudes, beam, crystal = scene
    simulator = exabragg.Simulator(detector, amplitudes, exact=exact)
    result = simulator.render(beam, crystal)
    expected = np.array(result)
    tensor = torch.from_dlpack(result)
    assert tensor.is_cuda == (simulator.backend in ("Cuda", "HIP"))
    assert tensor.data_ptr() == torch.from_dlpack(result).data_ptr()
    tensor *= 2
    np.testing.assert_array_equal(np.asarray(result), 2 * expected)
    del result
    simulator.render(beam, crystal.replace(scale=5))
    del simulator
    np.testing.assert_array_equal(tensor.cpu().numpy(), 2 * expected)
