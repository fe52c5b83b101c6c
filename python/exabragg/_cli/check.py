"""Validate a job, and print what was understood, its memory, its time and its photons."""

import argparse
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from exabragg._base.checks import Method
from exabragg._base.layout import unit
from exabragg._base.ranks import Ranks
from exabragg._cli.forecast import forecast
from exabragg._cli.job_options import add_job_arguments
from exabragg._cli.messages import print_facts
from exabragg._datasets.batch.pipeline import frames_ahead
from exabragg._experiment.background import Background
from exabragg._experiment.beam import Beam
from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.noise import Noise
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._job.loader import Job
from exabragg._native import _model
from exabragg._simulation.sampling import halo_counts
from exabragg._simulation.shot import Shot

_MOST_DOSES = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)


def run(call: argparse.Namespace) -> None:
    job = Job(call.job, pixels=call.pixels)
    job.require_memory(exact=call.exact)
    job.validate()
    print_facts(_facts(job, call.exact))
    print_facts(forecast(job, call.exact))


def _facts(job: Job, exact: bool) -> Iterator[tuple[str, str]]:
    shot = job.shot(0)
    yield "job", f"{job.path} is valid"
    yield "shots", f"{job.shots.count:,}; the first is shown" if job.shots.count > 1 else "1"
    yield "beam", _beam(shot.beam, shot.method)
    yield "detector", _detector(job.detector, shot.beam)
    yield "sensor", _sensor(job.detector, shot)
    if per_mm := job.detector._air_attenuation_for(shot.beam):
        yield "air", f"absorbs, with an attenuation length of {1 / per_mm:.4g} mm"
    yield "pixels", "all" if job.whitelist is None else f"{len(job.whitelist):,} listed"
    structures = job.shots.plan.structures
    if (amplitudes := structures[shot.structure]) is not None:
        which = f"structure {shot.structure} of 0 to {len(structures) - 1}: "
        yield "amplitudes", (which if len(structures) > 1 else "") + _amplitudes(amplitudes)
    yield from _scatterers(shot)
    yield from _doses(job)
    if shot.noise is not None and (errors := _errors(shot.noise.in_full())):
        yield "errors", errors
    limit = "" if shot.d_min_A is None else f", crystals to {shot.d_min_A:g} Å"
    grid = f"{shot.oversample} x {shot.oversample} sub-pixels"
    yield "sampling", ("continuous" if shot.method == "continuous" else grid) + limit
    if amplitudes is not None and shot.method == "continuous":
        for oversample, *counts in halo_counts(shot, job.detector, amplitudes):
            others = map(_some, counts, ("layer", "orientation", "ray", "channel"))
            yield "halos", f"{oversample} x {oversample} sub-pixels, {', '.join(others)}"
    yield "memory", _memory(job, exact)


def _scatterers(shot: Shot) -> Iterator[tuple[str, str]]:
    for crystal in shot.lattices:
        yield "crystal", _crystal(crystal, shot)
        if crystal.size_um is not None:
            yield "sample", _sample(crystal, shot.beam)
        if (halos := crystal.diffuse) is not None:
            yield "diffuse", f"γ {_list(halos.gamma_A)} Å, σ {_list(halos.sigma_A)} Å"
    for background in shot.backgrounds:
        yield "background", _background(background)
    if (scan := shot.scan) is not None:
        turn = f"{scan.width_deg:g}° from {scan.start_deg:g}° about {_list(scan.axis)}"
        steps = "" if shot.method == "continuous" else f", in {_some(int(scan.steps), 'step')}"
        yield "scan", turn + steps
    if (stop := shot.beamstop) is not None:
        yield "beamstop", f"radius {stop.radius_mm:g} mm at {_list(stop.position_mm)} mm"


def _doses(job: Job) -> Iterator[tuple[str, str]]:
    """At the end of the last shot, for its first few crystals."""
    for crystal in job.shot(job.shots.count - 1).lattices[:_MOST_DOSES]:
        if (sample := crystal._described.sample()) is None:
            continue
        dose = sample.dose()
        survivors = "the spots do not fade"
        if dose.half_resolution_A > 0:
            survivors = f"spots at {dose.half_resolution_A:.3g} Å keep half of their intensity"
        yield (
            "dose",
            f"{dose.mean_MGy:.3g} MGy on average at the end, {dose.weighted_MGy:.3g} where the "
            f"beam then is, and up to {dose.greatest_MGy:.3g}; {survivors}",
        )


def _sample(crystal: Crystal, beam: Beam) -> str:
    liquid, around = crystal.drop_material or "water", ""
    if crystal.drop_um is not None:
        around = f" in a drop of {_list(crystal.drop_um)} µm of {liquid}"
    elif crystal.film_um is not None:
        around = f" in a film of {crystal.film_um:g} µm of {liquid}"
    profile = f"a {beam.profile} beam" if isinstance(beam.profile, str) else "the pictured beam"
    sample = crystal._described.sample()
    assert sample is not None
    return (
        f"{crystal.body} of {_list(crystal.size_um)} µm{around}, "
        f"μ = {sample.attenuation_per_mm():.3g}/mm; {profile} lights "
        f"{sample.lit_volume_um3():.4g} µm³, and {100 * sample.transmission():.3g} % gets through"
    )


def _background(background: Background) -> str:
    if background.image is not None:
        return f"an image of {background.scale * background.image.mean():.4g} photons a pixel"
    molecules = f"{background.molecules:.4g} molecules"
    if background.formula is None:
        return molecules
    kinds = {"Compton scattering": background.compton, "fluorescence": background.fluorescence}
    added = " and ".join(kind for kind, is_on in kinds.items() if is_on)
    return f"{molecules} of {background.formula}" + (f", with {added}" if added else "")


def _errors(noise: Noise) -> str:
    names = (
        "exposure_s",
        "beam_flicker",
        "shutter_jitter_s",
        "dead_time_s",
        "correlated_calibration",
        "hot_pixel_fraction",
    )
    return ", ".join(f"{name} {value:g}" for name in names if (value := getattr(noise, name)))


def _beam(beam: Beam, method: Method) -> str:
    energies = _model.EV_TIMES_A / beam.wavelengths_A
    span = f" from {energies.min():.6g} to {energies.max():.6g} eV" if np.ptp(energies) else ""
    sampled = method == "discrete"
    sources = len(beam._sources()[0] if sampled else energies)
    noun = "source" if sampled else "channel" if beam.spectrum and span else "line"
    if beam.divergence_mrad is not None:
        fan = _some(sources // len(energies), "direction") if sampled else "diverging"
        span += f" ({fan} over {_list(beam.divergence_mrad)} mrad)"
    return (
        f"{beam.mean_energy_eV:.6g} eV ({beam._mean_wavelength_A:.5g} Å), "
        f"{_some(sources, noun)}{span}, {beam.fluence_per_m2:.4g} photons/m², "
        f"Kahn factor {beam.kahn_factor:.3g}"
    )


def _detector(detector: Detector, beam: Beam) -> str:
    sizes = {" x ".join(map(str, panel.size)) for panel in detector.panels}
    layout = detector._layout
    widest = np.linalg.norm(unit(layout.grid_mm(3)) - unit(beam.direction), axis=-1).max()
    return (
        f"{_some(len(detector.panels), 'panel')} of "
        f"{sizes.pop() if len(sizes) == 1 else 'unequal size'}, {detector.pixel_count:,} pixels, "
        f"at {np.median(layout.distances_mm):.5g} mm, "
        f"to {beam._mean_wavelength_A / widest:.3g} Å in the corners"
    )


def _sensor(detector: Detector, shot: Shot) -> str:
    if detector.thickness_mm == 0:
        return "thin; counts every photon"
    layers = "" if shot.method == "continuous" else f" in {_some(detector.layers, 'layer')}"
    return (
        f"{detector.thickness_mm:g} mm{layers}, "
        f"attenuation length {detector._attenuation_length_for(shot.beam):.4g} mm"
    )


def _amplitudes(amplitudes: StructureFactors) -> str:
    group = "" if amplitudes.space_group is None else f", {amplitudes.space_group}"
    cell = "" if amplitudes.unit_cell is None else f", cell {_list(amplitudes.unit_cell)}"
    return f"{_some(len(amplitudes.indices), 'reflection')}{group}{cell}"


def _crystal(crystal: Crystal, shot: Shot) -> str:
    if shot.method == "continuous" and crystal.mosaic_spread_deg is not None:
        spread = _list(crystal.mosaic_spread_deg)
        domains = f"a {crystal.mosaic_method} mosaic of {spread}° in domains"
    else:
        domains = _some(len(crystal.mosaic_rotations), "mosaic domain")
    fwhm_um = crystal._fwhm_um(shot.beam, shot.method)
    lit = "" if fwhm_um is None else f", lit over {_list(fwhm_um)} µm"
    return (
        f"cell {_list(crystal.unit_cell)}, {crystal.shape} spots, "
        f"{domains} of {crystal._native.cell_count():.4g} cells, "
        f"scale {crystal._total_scale:.4g}{lit}"
    )


def _memory(job: Job, exact: bool) -> str:
    frame = job.frame_bytes(exact=exact)
    frames = frames_ahead(frame, Ranks().cores) if job.shots.is_series else 1
    needs = {_some(frames, "result"): frames * frame}
    if buffers := job.noise_bytes(exact=exact):
        needs["noise"] = buffers
    margin = ""
    if job.whitelist is not None:
        if (noise := job.shots.template.noise) and noise.point_spread:
            margin = "; and the point spread's margin round the listed pixels"
        needs["the pixel list"] = job.whitelist.pixels.nbytes
    if sizes := [
        each._native.size_bytes() for each in job.shots.plan.structures if each is not None
    ]:
        needs["amplitudes"] = min(
            sum(sizes), max(int(job.shots.variation.structures_bytes), *sizes)
        )
    parts = (f"{size / 1e6:,.1f} MB for {what}" for what, size in needs.items())
    return f"about {sum(needs.values()) / 1e6:,.1f} MB: {', '.join(parts)}{margin}"


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _list(values: ArrayLike | None) -> str:
    return f"[{', '.join(f'{value:.5g}' for value in np.asarray(values).flat)}]"
