"""Times the benchmark's `beamline-frame` with an ideal crystal, and with a real sample.

Usage: python benchmark_sample.py [STEP]. The sweep has 3,600 frames. Without STEP a loop takes them
all, and with it every STEPth is rendered by itself, which suits a CPU.
"""

import sys
import time

import exabragg
from exabragg._cli.benchmark.experiments import EXPERIMENTS

FRAMES = 3600
workload = EXPERIMENTS["beamline-frame"]
detector, amplitudes = workload.detector(), workload.amplitudes(None)
shot = workload.shot(0, amplitudes.unit_cell)
(crystal,), (_, air) = shot.lattices, shot.backgrounds
ideal = {"beam": shot.beam, "crystal": crystal, "background": shot.backgrounds, "noise": shot.noise}
sample = ideal | {
    "beam": shot.beam.replace(profile="gaussian", photons=1e10),
    "crystal": crystal.replace(size_um=(80, 60, 50), film_um=10, illuminated_fwhm_um="auto"),
    "background": air,
}
errors = {"noise": exabragg.Noise(seed=1, errors="beamline")}


def milliseconds(keys, step):
    series = exabragg.Series(detector, amplitudes, scan=shot.scan, count=FRAMES, **keys)
    assert series[0][0].render_seconds > 0
    frames = (series[i] for i in range(step // 2, FRAMES, step)) if step else series
    start = time.perf_counter()
    count = sum(image.render_seconds > 0 for image, _ in frames)
    return 1e3 * (time.perf_counter() - start) / count


cases = {"ideal": ideal, "errors": ideal | errors, "sample": sample, "both": sample | errors}
for name, keys in cases.items():
    print(f"{name}: {milliseconds(keys, int(sys.argv[1]) if sys.argv[1:] else 0):.3f} ms")
