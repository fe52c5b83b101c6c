"""A long rendering reports its progress, and can be called off. These would each take hours."""

import io
import signal
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest

from commands import run
from exabragg import Background, Beam, Crystal, Detector, Noise, Scan, Simulator
from exabragg._base import progress
from exabragg._native import _render
from exabragg._simulation.shot import Shot
from small_jobs import equal_amplitudes, write_job

pytestmark = pytest.mark.filterwarnings("ignore::exabragg.InputWarning")

DETECTOR = Detector.named("square", distance_mm=60, size=1000, pixel_size_mm=0.05)
SMALL = Detector.named("square", distance_mm=60, size=32, pixel_size_mm=1)
BEAM = Beam(wavelength_A=1.3, fluence_per_m2=1e24, spot_size_um=1)
PINK = BEAM.replace(wavelength_A=None, wavelengths_A=np.linspace(1.2, 1.4, 2000))
CRYSTAL = Crystal(unit_cell=(20, 22, 24, 90, 90, 90), orientation="random", cells=(3, 3, 3))
MOSAIC = CRYSTAL.replace(mosaic_spread_deg=0.1, mosaic_domains=10_000)
WATER = Background.from_material("water", thickness_mm=0.1, beam=BEAM)
AMPLITUDES = equal_amplitudes(8)


class CalledOffError(Exception):
    pass


def call_off(terms, share):
    if terms:
        raise CalledOffError(terms, share)


def test_ctrl_c_raises_in_python_and_leaves_the_simulator_as_it_was(request):
    # A shell's background job starts with this signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    simulator = Simulator(SMALL, AMPLITUDES)
    before = np.array(simulator.render(BEAM, CRYSTAL))
    assert before.any()
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        np.asarray(simulator.render(BEAM, MOSAIC, oversample=1000))
    np.testing.assert_array_equal(simulator.render(BEAM, CRYSTAL), before)


@pytest.mark.parametrize(
    ("terms", "changes"),
    [
        ("spots", {"noise": Noise(seed=1)}),
        ("spots", {"beam": PINK, "oversample": 1}),
        ("every term", {}),
        ("background", {"backgrounds": (WATER,)}),
        (
            "integrated spots",
            {
                "method": "continuous",
                "lattices": (CRYSTAL.replace(mosaic_rotations=MOSAIC.mosaic_rotations[:20]),),
                "scan": Scan(axis=(1, 0, 0), start_deg=0, width_deg=180),
                "oversample": 1,
            },
        ),
    ],
)
def test_each_kind_of_term_reports_and_stops(terms, changes):
    simulator = Simulator(DETECTOR, AMPLITUDES, exact=terms == "every term")
    with pytest.raises(CalledOffError) as raised:
        simulator._render(replace(Shot(BEAM, (MOSAIC,), oversample=1000), **changes), call_off)
    named, share = raised.value.args
    assert named == terms
    assert 0 < share <= 1
    assert not np.any(simulator.render(BEAM, background=WATER.replace(molecules=0)))


@pytest.mark.skipif(_render.is_gpu(), reason="a GPU's caller waits without a turn on the device")
def test_other_threads_go_on_and_a_handler_cannot_render():
    simulator = Simulator(SMALL, AMPLITUDES)
    spare = [Simulator(SMALL, AMPLITUDES) for _ in range(2)]

    def watcher(terms, share):
        # To free memory takes a turn on the device, which neither thread can have now.
        other = threading.Thread(target=spare.pop)
        other.start()
        other.join()
        spare.pop()
        simulator.render(BEAM, CRYSTAL)

    with pytest.raises(RuntimeError, match="once the rendering has returned"):
        simulator._render(Shot(BEAM, (MOSAIC,), oversample=1000), watcher)
    assert not spare
    assert np.any(simulator.render(BEAM, CRYSTAL))


@pytest.mark.skipif(not _render.is_gpu(), reason="a CPU has rendered a shot when render returns")
def test_a_gpu_renders_while_the_caller_goes_on_and_an_interruption_is_raised_on_reading():
    simulator, spare = Simulator(SMALL, AMPLITUDES), [Simulator(SMALL, AMPLITUDES)]
    before = simulator.render(BEAM, CRYSTAL)
    endless = simulator.render(BEAM, MOSAIC, oversample=1000)
    after = simulator.render(BEAM, CRYSTAL, oversample=1)  # The continuous method would wait here.
    spare.pop()
    assert np.any(before)
    with pytest.raises(CalledOffError):
        endless._values.wait(call_off)
    for result in (endless, after):
        with pytest.raises(RuntimeError, match="interrupted"):
            np.asarray(result)
    np.testing.assert_array_equal(simulator.render(BEAM, CRYSTAL), before)


@pytest.mark.parametrize(("terminal", "shown"), [(False, "spots: "), (True, "%|")])
def test_the_command_shows_progress(terminal, shown, tmp_path, monkeypatch):
    class Screen(io.StringIO):
        def isatty(self):
            return terminal

        def write(self, text):
            if shown in text and shown not in self.getvalue():
                super().write(text)
                raise RuntimeError("seen")
            return super().write(text)

    monkeypatch.setattr(sys, "stderr", Screen())
    monkeypatch.setattr(progress, "_LINE_SECONDS", 0)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.01)
    monkeypatch.setattr("exabragg._cli.simulate.warn_if_slow", lambda *_: None)
    job = write_job(tmp_path, add="[sampling]\noversample = 1000", replace={"48, 40": "480, 400"})
    assert run("simulate", job, "-o", tmp_path / "out.h5") == 1
    assert "error: seen" in sys.stderr.getvalue()
    assert not (tmp_path / "out.h5").exists()
