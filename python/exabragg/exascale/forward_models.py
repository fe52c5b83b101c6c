"""The image that simtbx.modeling.forward_models makes with diffBragg. It needs cctbx and dxtbx."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from exabragg._base.values import warn
from exabragg._native._model import InputError
from exabragg.exascale._diffbragg import diffBragg
from exabragg.exascale._settings import one_of
from exabragg.exascale.sim_data import SimData, sim_data_of

__all__ = ["diffBragg_forward"]

_DIFFUSE_SETTINGS = {
    "gamma": "diffuse_gamma",
    "sigma": "diffuse_sigma",
    "gamma_miller_units": "gamma_miller_units",
}


def diffBragg_forward(
    CRYSTAL: Any,
    DETECTOR: Any,
    BEAM: Any,
    Famp: Any,
    energies: Any,
    fluxes: Any,
    oversample: int = 0,
    Ncells_abc: Sequence[float] = (50, 50, 50),
    mos_dom: int = 1,
    mos_spread: float = 0,
    beamsize_mm: float = 0.001,
    device_Id: int = 0,
    show_params: bool = True,
    crystal_size_mm: float | None = None,
    printout_pix: Sequence[int] | None = None,
    verbose: int = 0,
    default_F: float = 0,
    interpolate: int = 0,
    profile: str = "gauss",
    spot_scale_override: float | None = None,
    mosaicity_random_seeds: Sequence[int] | None = None,
    nopolar: bool = False,
    diffuse_params: Mapping[str, Any] | None = None,
    cuda: bool = False,
    show_timings: bool = False,
    perpixel_wavelen: bool = False,
    det_thicksteps: int | None = None,
    eta_abc: Sequence[float] | None = None,
    Ncells_def: Sequence[float] | None = None,
    num_phi_steps: int = 1,
    delta_phi: float | None = None,
    div_mrad: float = 0,
    divsteps: int = 0,
    spread_data: None = None,
) -> Any:
    """Renders the spots of dxtbx's models and a Miller array, as [panel, slow, fast].

    `energies` are in eV, and the image has the mean of their `fluxes`. With `delta_phi`, the
    crystal turns by so many degrees about the first panel's fast axis. `printout_pix` is a panel,
    a fast and a slow index. `cuda` makes no difference.

    `spread_data` takes only None: for atoms with their own f' and f", use `exabragg.Sites`. The
    means of `perpixel_wavelen` take four more renders, and are over whole Miller indices, where
    simtbx's are over fractional ones.

    Returns:
        The image. With `perpixel_wavelen`, four more follow it: the mean wavelength in Å and the
        mean h, k and l of each pixel's photons, which are NaN where it has none.
    """
    if spread_data is not None:
        raise InputError(
            "spread_data is not supported: give None, or give exabragg.StructureFactors.from_model "
            "the atoms' f′ and f″ as exabragg.Sites"
        )
    if mosaicity_random_seeds is not None:
        warn("mosaicity_random_seeds has no effect on diffBragg, here or in simtbx")
    data = sim_data_of(CRYSTAL, DETECTOR, BEAM, Famp, energies, fluxes)
    beam, crystal = data.beam, data.crystal
    beam.size_mm, beam.divergence_mrad, beam.divsteps = beamsize_mm, div_mrad, divsteps
    crystal.Ncells_abc, crystal.Ncells_def = Ncells_abc, Ncells_def
    crystal.xtal_shape, crystal.thick_mm = profile, crystal_size_mm
    crystal.n_mos_domains, crystal.mos_spread_deg = mos_dom, mos_spread
    crystal.anisotropic_mos_spread_deg = eta_abc
    by_size = crystal_size_mm is not None and spot_scale_override is None
    data.instantiate_diffBragg(
        verbose, oversample, device_Id, 0, default_F, interpolate, auto_set_spotscale=by_size
    )
    sim: diffBragg = data.D
    sim.nopolar, sim.use_diffuse = nopolar, diffuse_params is not None
    settings = {"spot_scale": spot_scale_override, "detector_thicksteps": det_thicksteps}
    if delta_phi is not None:
        settings |= {"osc_deg": delta_phi, "phisteps": num_phi_steps}
    for key, value in (diffuse_params or {}).items():
        settings[_DIFFUSE_SETTINGS[one_of(*_DIFFUSE_SETTINGS)("diffuse_params", key)]] = value
    for name, value in settings.items():
        if value is not None:
            setattr(sim, name, value)
    if show_params:
        sim.show_params()
    start = time.perf_counter()
    image = sim._weighted()
    images = (image, *sim._means(image)) if perpixel_wavelen else image
    if show_timings:
        print(f"diffBragg_forward: {time.perf_counter() - start:.4f} s")
    if printout_pix is not None:
        _describe(data, *printout_pix)
    return images


def _describe(data: SimData, panel: int, fast: int, slow: int) -> None:
    data.panel_id, data.D.printout_pixel_fastslow = panel, (fast, slow)
    data.D.region_of_interest = (fast, fast), (slow, slow)
    data.D.add_diffBragg_spots()
