import re
import warnings
from functools import partial

import numpy as np
import pytest

from exabragg import (
    Beam,
    Crystal,
    Detector,
    InputError,
    InputWarning,
    Panel,
    Scan,
    Simulator,
    Spectrum,
    StructureFactors,
)
from exabragg._job.loader import Job
from norms import error
from small_jobs import write_job

BEAM = Beam(wavelength_A=1.3, fluence_per_m2=1e24)
CRYSTAL = Crystal(unit_cell=(60, 70, 80, 90, 100, 90), orientation="random", domain_size_A=800)
SCAN = Scan(axis=(1, 0, 0), start_deg=0, width_deg=1, steps="auto")


def simulator(pixel_mm):
    indices = np.mgrid[-25:26, -25:26, -25:26].reshape(3, -1).T
    panel = Panel(
        origin_mm=(5, 25, -100),
        fast_axis=(1, 0, 0),
        slow_axis=(0, -1, 0),
        pixel_size_mm=pixel_mm,
        size=[round(20 / pixel_mm)] * 2,
    )
    return Simulator(Detector([panel]), StructureFactors(indices, np.full(len(indices), 100)))


def coarse(render, key):
    with pytest.warns(InputWarning, match=f"too coarse.*{key}"):
        return render()


@pytest.fixture(autouse=True)
def _fail_on_any_other_warning():
    with warnings.catch_warnings(action="error"):
        yield


@pytest.mark.parametrize("pixel_mm", [0.2, 0.5])
def test_sub_pixels(pixel_mm):
    render = simulator(pixel_mm).render
    converged = render(BEAM, CRYSTAL, oversample=40)
    assert error(render(BEAM, CRYSTAL, method="discrete"), converged) < 0.02
    assert error(coarse(lambda: render(BEAM, CRYSTAL, oversample=1), "oversample"), converged) > 0.2


def test_scan_steps():
    render = simulator(0.1).render
    converged = render(BEAM, CRYSTAL, scan=SCAN.replace(steps=500))
    assert error(render(BEAM, CRYSTAL, scan=SCAN, method="discrete"), converged) < 0.01
    few = coarse(lambda: render(BEAM, CRYSTAL, scan=SCAN.replace(steps=1)), "steps")
    assert error(few, converged) > 0.2


@pytest.mark.parametrize("method", ["spiral", "gaussian", "nanobragg"])
def test_domains(method):
    render = simulator(0.1).render
    crystal = CRYSTAL.replace(mosaic_spread_deg=0.5, mosaic_method=method)
    converged = render(BEAM, crystal.replace(mosaic_domains=30_000, seed=1))
    assert error(render(BEAM, crystal, method="discrete"), converged) < 0.1
    few = coarse(lambda: render(BEAM, crystal.replace(mosaic_domains=6)), "mosaic_domains")
    assert error(few, converged) > 0.2


def pink(channels=9):
    spectrum = Spectrum.gaussian(energy_eV=9500, bandwidth_eV=475, channels=channels)
    return BEAM.replace(spectrum=spectrum)


def diverging(steps=5):
    return BEAM.replace(divergence_mrad=[0, 10], divergence_steps=steps)


@pytest.mark.parametrize(("beam", "key"), [(pink, "channels"), (diverging, "divergence_steps")])
def test_advice_on_too_few_sources_gives_the_right_spots(beam, key):
    render = partial(simulator(0.1).render, oversample=1)
    crystal = CRYSTAL.replace(domain_size_A=900)
    render(BEAM, crystal)
    with pytest.warns(InputWarning, match=f"too coarse.*{key}") as caught:
        few = render(beam(), crystal)
    least = int(re.search(r"give at least (\d+)", str(caught[0].message))[1])
    advised = simulator(0.1).render(beam(least), crystal, oversample=1)
    converged = render(beam(4 * least), crystal)
    assert error(few, converged) > 0.2
    assert error(advised, converged) < 0.05


@pytest.mark.parametrize("beam", [pink(None), pink(9), diverging(None)])
def test_sources_that_are_not_counted_are_picked(beam):
    render, crystal = simulator(0.1).render, CRYSTAL.replace(domain_size_A=1500)
    assert error(render(beam, crystal, method="discrete"), render(beam, crystal)) < 0.05


def test_separate_lines_get_no_warning_of_channels():
    lines = BEAM.replace(wavelengths_A=[1.5406, 1.5444, 1.3922], weights=[2, 1, 0.4])
    assert np.sum(simulator(0.1).render(lines, CRYSTAL, oversample=1)) > 0


def test_listed_domains_warn_by_their_own_spread():
    rotations = CRYSTAL.replace(mosaic_spread_deg=1, mosaic_domains=10).mosaic_rotations
    crystal = CRYSTAL.replace(mosaic_rotations=rotations)
    coarse(lambda: simulator(0.1).render(BEAM, crystal, oversample=1), "mosaic_rotations")


def test_a_simulator_warns_once_and_also_when_settings_change_later():
    render = partial(simulator(0.1).render, oversample=1)
    render(BEAM, CRYSTAL)
    with pytest.warns(InputWarning) as caught:
        [render(BEAM, CRYSTAL.replace(domain_size_A=size)) for size in (5000, 6000)]
    assert len(caught) == 1


def test_auto_in_a_job(tmp_path):
    scan = '[scan]\naxis = [1, 0, 0]\nstart_deg = 0\nwidth_deg = 5\nsteps = "auto"\n'
    shot = Job(write_job(tmp_path, add=f'{scan}[sampling]\nmethod = "discrete"')).shot(0)
    assert shot.oversample > 1
    assert shot.scan.steps > 1


@pytest.mark.parametrize("oversample", ["fine", 0, 1.5, None])
def test_wrong_oversample(oversample):
    with pytest.raises(InputError, match=r"sampling\.oversample"):
        simulator(0.1).render(BEAM, CRYSTAL, oversample=oversample)
