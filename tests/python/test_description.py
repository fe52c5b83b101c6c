"""The description of an experiment that C++ and Python share: its declarations and its draws."""

import gc
import inspect
import json
import subprocess
import weakref
from pathlib import Path

import numpy as np
import pytest
import xraylib
from scipy import stats

import exabragg
import small_series
from commands import contents, run
from conftest import ROOT, require
from exabragg import (
    Background,
    Beam,
    Crystal,
    Detector,
    Series,
    Simulator,
    Spectrum,
    Whitelist,
)
from exabragg._experiment.described import forms_of
from exabragg._native._model import DECLARATIONS
from small_jobs import equal_amplitudes, write_job

DETECTOR = Detector.named("square", size=48, pixel_size_mm=0.5, distance_mm=60)
AMPLITUDES = equal_amplitudes(8)
BEAM = Beam(energy_eV=9500, fluence_per_m2=1e24)
CRYSTAL = Crystal(unit_cell=(40, 45, 50, 90, 90, 90), orientation="random", domain_size_A=250)
FACES = {
    "Gaussian": Spectrum.gaussian,
    "Sase": Spectrum.sase,
    "Rebinning": Spectrum.rebinned,
    "Slab": Background.from_material,
    "NamedDetector": Detector.named,
} | {kind: getattr(exabragg, kind) for kind in DECLARATIONS if kind in exabragg.__all__}
EXAMPLE_AS_A_JOB = """
beam = {energy_eV = 9500, photons = 1e12, spot_size_um = 2}
detector = {name = "Pilatus 300K", distance_mm = 150}
structure_factors = {files = "f.hkl"}
background = {material = "water", thickness_mm = 0.005}
noise = {seed = 7}
shots = {count = 3, seed = 1, orientation = "random", intensity = {gamma = [1, 0.3]}}

[crystal]
unit_cell = [40, 50, 60, 90, 100, 90]
domain_size_A = 2000
illuminated_volume_um3 = 8
mosaic_spread_deg = 0.1
"""


def series(**keys):
    return Series(DETECTOR, AMPLITUDES, **{"beam": BEAM, "crystal": CRYSTAL, "count": 4} | keys)


def test_the_cpp_example_has_the_bits_of_the_same_job(tmp_path):
    assert len((ROOT / "examples/cpp/series.cpp").read_text().splitlines()) < 60
    example = require(ROOT / "build/release/tests/cpp/series", "the C++ example: run scripts/setup")
    printed = subprocess.check_output([example], cwd=tmp_path, text=True)
    indices = np.mgrid[-20:21, -20:21, -20:21].reshape(3, -1).T
    indices = indices[indices.any(axis=1)]
    np.savetxt(tmp_path / "f.hkl", np.column_stack([indices, np.full(len(indices), 100)]), "%d")
    (tmp_path / "job.toml").write_text(EXAMPLE_AS_A_JOB)
    images, labels = Series.from_job(tmp_path / "job.toml", parts="spot_mask").batch(range(3))
    assert np.sum(labels["spot_mask"], axis=(1, 2, 3)).min() > 100
    counts, pixels = np.reshape(images, (3, -1)), np.arange(120_000, 140_000)
    assert (tmp_path / "FullDetector.int32").read_bytes() == counts.tobytes()
    assert (tmp_path / "Whitelist.int32").read_bytes() == counts[:, pixels].tobytes()
    assert printed == f"FullDetector: {487 * 619 * 4} bytes\nWhitelist: {20_000 * 10} bytes\n"


@pytest.mark.parametrize("kind", FACES)
def test_a_face_has_the_declared_parameters_and_their_defaults(kind):
    arguments = dict(inspect.signature(FACES[kind]).parameters)
    assert arguments.keys() - {"self", "beam", "sensor"} == forms_of(kind).keys()
    for name in forms_of(kind):
        if (default := arguments[name].default) is not inspect.Parameter.empty:
            declared = DECLARATIONS[kind].default_of(name)
            assert np.ravel(default).tolist() == np.ravel(declared).tolist(), name


@pytest.mark.parametrize(
    ("compound", "g_per_cm3"),
    [("Si", 2.33), ("CdTe", 6.2), ("GaAs", 5.32), ("Air, Dry (near sea level)", 1.205e-3)],
)
def test_absorption_is_xraylibs(compound, g_per_cm3):
    edges = [xraylib.EdgeEnergy(z, 0) * 1000 for z in (7, 8, 14, 18, 31, 33, 48, 52)]
    spread = np.exp(np.random.default_rng(0).uniform(np.log(200), np.log(800_000), 3000))
    energies_eV = [200, 800_000, *spread, *np.add.outer(edges, [-0.5, 0.5]).flat]
    if compound.startswith("Air"):
        air = DETECTOR.replace(air_absorption=True)._described
        per_mm = [air.air_attenuation_at(each) for each in energies_eV]
    else:
        sensor = DETECTOR.replace(thickness_mm=1, material=compound)
        per_mm = [1 / sensor._attenuation_length_at(each) for each in energies_eV]
    expected = [xraylib.CS_Total_CP(compound, each / 1000) * g_per_cm3 / 10 for each in energies_eV]
    np.testing.assert_allclose(per_mm, expected, rtol=1e-5)


def philox(counter, key):
    """Salmon et al.'s Philox4x32-10, in Python's own integers."""
    a, b, c, d = counter
    for turn in range(10):
        low, high = (key + turn * 0x9E3779B9) % 2**32, ((key >> 32) + turn * 0xBB67AE85) % 2**32
        first, second = divmod(0xD2511F53 * a, 2**32), divmod(0xCD9E8D57 * c, 2**32)
        a, b, c, d = second[0] ^ b ^ low, second[1], first[0] ^ d ^ high, first[1]
    return a, b, c, d


def test_a_draw_is_philox_of_the_seed_the_key_and_the_number():
    seed, number, name = 2**40 + 5, 3, 0x811C9DC5
    for letter in b"scale":
        name = (name ^ letter) * 0x01000193 % 2**32
    low, high, *_ = philox((0, name, number, 0), seed)
    drawn = series(seed=seed, scale={"uniform": [0, 1]}).labels(number)["scale"]
    assert drawn == ((high << 32 | low) >> 11) / 2**53


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ({"gamma": [1, 2]}, stats.gamma(0.25, scale=4)),
        ({"gamma": [5, 0.01]}, stats.gamma(250_000, scale=2e-5)),
        ({"normal": [50, 2]}, stats.norm(50, 2)),
        (lambda random: random.exponential(3), stats.expon(scale=3)),
        (lambda random: random.spawn(2)[1].random(dtype=np.float32), stats.uniform()),
    ],
)
def test_distributions(form, expected):
    made = series(count=4000, scale=form)
    drawn = made._plan.labels(made._plan.draw(range(4000)))["scale"][:, 0]
    assert stats.kstest(drawn, expected.cdf).pvalue > 0.01
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 0.05


@pytest.mark.parametrize("spike_width_eV", [0.3, 4, 11])
def test_sase_spikes_have_their_width_also_where_it_is_many_channels(spike_width_eV):
    shape = {"energy_eV": 9000, "bandwidth_eV": 500, "channels": 400, "channel_width_eV": 0.05}
    pulses = [Spectrum.sase(**shape, spike_width_eV=spike_width_eV, seed=n) for n in range(3000)]
    spikes = np.array([each.weights for each in pulses]) / Spectrum.gaussian(**shape).weights
    assert spikes.mean(axis=0) == pytest.approx(1, abs=0.08)
    apart = round(spike_width_eV / 2 / 0.05)
    correlation = np.corrcoef(spikes[:, apart:].ravel(), spikes[:, :-apart].ravel())[0, 1]
    assert correlation == pytest.approx(0.5, abs=0.03)


def test_a_function_of_pulses_gives_those_of_a_job(tmp_path):
    keys = 'spectrum = {shape = "sase", energy_eV = 9000, bandwidth_eV = 20}'
    job = write_job(tmp_path, replace={"wavelengths_A = [1.3]": keys}, add="[shots]\ncount = 4")
    made = series(
        spectrum=lambda random: Spectrum.sase(energy_eV=9e3, bandwidth_eV=20, seed=random)
    )
    assert np.array_equal(made.labels(3)["weights"], Series.from_job(job).labels(3)["weights"])


def test_a_series_whose_function_refers_to_its_owner_is_freed():
    class Owner:
        def __init__(self):
            self.series = series(scale=self.scale)

        def scale(self, random):
            return random.uniform(1, 2)

    owner = Owner()
    gc.collect()
    assert 1 < owner.series.labels(0)["scale"] < 2
    owner = weakref.ref(owner)
    gc.collect()
    assert owner() is None


def test_random_crystals_of_one_seed_do_not_coincide_in_one_image():
    render, both = Simulator(DETECTOR, AMPLITUDES).render, [CRYSTAL, CRYSTAL]
    one, two = np.asarray(render(BEAM, CRYSTAL)), np.asarray(render(BEAM, both))
    other = two - one
    assert other.min() > -1e-6 * one.max()
    assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.5
    np.testing.assert_array_equal(series(crystal=both)[0][0], two)
    pixels = Whitelist.from_spots(DETECTOR, BEAM, both).pixels
    assert two.flat[pixels].sum() > 0.999 * two.sum()


def test_a_series_that_was_begun_with_other_draws_is_not_continued(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    small_series.write_series(4)
    assert run(*small_series.SIMULATE, "--shard", "0/2") == 0
    manifest = json.loads((path := Path("set_data/manifest.json")).read_text())
    manifest["depends_on"] = {k: v for k, v in manifest["depends_on"].items() if "random" not in k}
    path.write_text(json.dumps(manifest))
    before = contents(Path())
    for options in (["--resume"], ["--shard", "1/2"]):
        assert run(*small_series.SIMULATE, *options) == 2
        assert "a seed gives other shots" in capsys.readouterr().err
    assert contents(Path()) == before
