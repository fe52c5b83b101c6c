"""From dials.stills_process to amplitudes, against the truth and against two ways of averaging.

There are 300 stills with --full, and otherwise a few. With -s, the figures are printed.
"""

from pathlib import Path

import gemmi
import numpy as np

import exabragg
from commands import run
from exabragg._formats.refl import ReflectionTable
from merged import TrueIntensities

JOB = """
background = {{material = "water", thickness_mm = 0.005, compton = false}}
noise = {{seed = 1}}
structure_factors = {{model = "{model}", d_min_A = {d_min_A}}}
sampling = {{method = "continuous"}}

[beam]
spectrum = {{shape = "gaussian", energy_eV = 9034, bandwidth_eV = 18}}
photons = 1e12
spot_size_um = 2
kahn_factor = 1

[detector]
name = "square"
size = {size}
pixel_size_mm = 0.11
distance_mm = 75

[crystal]
domain_size_A = 1500
illuminated_volume_um3 = 4
mosaic_spread_deg = 0.03
mosaic_method = "normal"

[shots]
count = {count}
seed = {seed}
orientation = "random"
illuminated_volume_um3 = {{lognormal = [4, 0.5]}}
domain_size_A = {{lognormal = [1500, 0.2]}}
mosaic_spread_deg = {{lognormal = [0.03, 0.2]}}
"""
FULL = {"count": 300, "d_min_A": 2.2, "size": 1024}
SMALL = {"count": 16, "d_min_A": 3.2, "size": 640}
SYMMETRY = "known_symmetry.space_group=P43212", "known_symmetry.unit_cell=79.1,79.1,38.4,90,90,90"


def simulate(name, model, sizes, seed, *options):
    Path("job.toml").write_text(JOB.format(model=model, seed=seed, **sizes))
    assert run("simulate", "job.toml", "-o", name, *options) == 0


def scaled_by_dials(dials, stem):
    options = "anomalous=True", "output.html=None", "merged_mtz=dials.mtz"
    dials("dials.scale", f"{stem}.expt", f"{stem}.refl", *options)
    return gemmi.read_mtz_file("dials.mtz")


def averaged_by_image(path, truth):
    """Averages DIALS's intensities, over the mean of each image."""
    table = ReflectionTable("refl", path)
    images, values = table.column("id"), table.column("intensity.sum.value")
    means = np.bincount(images, values) / np.bincount(images)
    return truth.averaged(table.miller_indices, values / means[images])


def plain_average(path, truth):
    """This has advantages over any real one: no noise, and each shot's true scale."""
    with exabragg.Truth(path) as shots:
        labels, spots = shots[:], shots.reflections()
    volumes = labels["scale"][:, 0] * labels["domain_size_A"][:, 0].prod(axis=1)
    seen = spots["partiality"] > 0.05 * np.quantile(spots["partiality"], 0.99)
    return truth.averaged(
        spots["miller_index"][seen], (spots["photons"] / volumes[spots["shot"]])[seen]
    )


def test_three_commands_beat_averaging(request, inputs, tmp_path, monkeypatch, dials):
    monkeypatch.chdir(tmp_path)
    sizes = FULL if request.config.option.full else SMALL
    simulate("stills.h5", inputs / "4bs7.pdb", sizes, 1)
    dials("dials.stills_process", "stills.h5", *SYMMETRY)
    assert run("refine", "idx-0000_refined.expt", "idx-0000_indexed.refl", "-o", "out") == 0
    assert run("integrate", "out") == 0
    assert run("merge", "out", "-o", "merged.mtz") == 0
    simulate(
        "more.h5", inputs / "4bs7.pdb", sizes | {"count": 5 * sizes["count"]}, 2, "--reflections"
    )

    truth, merged = TrueIntensities("stills_data/truth.mtz"), gemmi.read_mtz_file("merged.mtz")
    found = {
        "merge": truth.columns(merged, "I"),
        "integrate": truth.columns(scaled_by_dials(dials, "out/integrated"), "I"),
        "DIALS averaged": averaged_by_image("idx-0000_integrated.refl", truth),
        "average": plain_average("more.h5", truth),
    }
    if request.config.option.full:  # With a few stills, its scales collapse.
        found["DIALS scaled"] = truth.columns(scaled_by_dials(dials, "idx-0000_integrated"), "I")
    # The others may have any smooth factor in resolution, which takes in the Lorentz factor.
    degrees = dict.fromkeys(found, 4) | {"merge": 1}
    r = {name: truth.r_factor(found[name], degrees[name]) for name in found}
    anomalous = {name: truth.anomalous_correlation(found[name], degrees[name]) for name in found}
    print(
        f"R {r}\nanomalous correlation {anomalous}\nerrors over σ {truth.errors_over_sigma(merged)}"
    )
    assert max(r["merge"], r["integrate"]) < min(r[name] for name in r if "DIALS" in name) / 2
    assert anomalous["merge"] > max(anomalous["average"], 0.5)
    assert 0.8 < truth.errors_over_sigma(merged) < 1.3
