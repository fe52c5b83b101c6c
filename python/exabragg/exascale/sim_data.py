"""A detector, an `NBbeam` and an `NBcrystal`, made into a simulation. It needs cctbx and dxtbx."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from exabragg._base.rotations import about
from exabragg._base.values import Floats, warn
from exabragg._native._model import EV_TIMES_A, InputError
from exabragg.exascale._cctbx import as_numpy, flex, module, records
from exabragg.exascale._curves import AIR, WATER
from exabragg.exascale._diffbragg import diffBragg
from exabragg.exascale._nanobragg import nanoBragg
from exabragg.exascale._panels import panels_of
from exabragg.exascale._rays import Ray
from exabragg.exascale._settings import (
    Setting,
    Settings,
    flag,
    one_of,
    positive,
    real,
    shapetype,
    whole,
)
from exabragg.exascale._structures import ensure_p1, is_centred
from exabragg.exascale.anisotropic_mosaicity import AnisoUmats
from exabragg.exascale.nanoBragg_beam import NBbeam
from exabragg.exascale.nanoBragg_crystal import NBcrystal

__all__ = ["Amatrix_dials2nanoBragg", "SimData", "determine_spot_scale"]

_EVERY_PIXEL = ((-1, -1), (-1, -1))
_READOUT_NOISE_ADU = 3.0


def Amatrix_dials2nanoBragg(crystal: Any) -> Any:
    """A dxtbx crystal's matrix, as `nanoBragg.Amatrix` takes it."""
    if is_centred(crystal):
        symbol = crystal.get_space_group().type().lookup_symbol()
        raise InputError(f"the crystal is in {symbol}: change it to its primitive setting")
    return module("scitbx.matrix").sqr(crystal.get_A()).transpose()


def determine_spot_scale(
    beam_size_mm: float, crystal_thick_mm: float, mosaic_vol_mm3: float
) -> float:
    """The number of domains that a square beam lights in a cubic crystal."""
    return crystal_thick_mm * min(beam_size_mm, crystal_thick_mm) ** 2 / mosaic_vol_mm3


class SimData(Settings):
    """Set `detector`, `beam` and `crystal`, and then instantiate `D`, which holds the image.

    It keeps these conventions of simtbx:

    - `default_F` is 1000, where `diffBragg_forward` has 0. diffBragg's spots are always Gaussian.
    - An `NBbeam` is 1 µm wide by default. nanoBragg's image has the sum of its fluxes, and
      diffBragg's has their mean.
    - For `n_mos_domains` = n, nanoBragg gets 2n domains and diffBragg gets n. With n = 1 there is
      no spread, except that the default `Umats_method` still draws one turn and its inverse.
    - The automatic `spot_scale` is the lit volume over a domain's. That volume is the thickness
      times the square of the beam's width, or the thickness cubed if the beam is wider.
    - In `generate_simulated_image`, air has water's molar mass, and `readout_noise` and `psf_fwhm`
      have no effect.

    Attributes:
        Umats_method: How nanoBragg's domains are drawn: 0 at random from `mosaic_seeds`, or 2 on a
            spiral, for which 5 is an old name. Three spreads and diffBragg always use the spiral.
        exascale_mos_blocks: The rotations of those domains.
        rois: The regions of the panel that get spots, or None for all of it.
        background_raw_pixels: An image that takes the water's place.
        using_cuda: Makes the spots replace the image, rather than add to it.
    """

    detector: Any = None
    beam: NBbeam = NBbeam()
    crystal: Any = None
    D: Any = None
    exascale_mos_blocks: Any = None
    rois: Any = None
    background_raw_pixels: Any = None
    mosaic_seeds: Sequence[int] = (777, 777)
    Umats_method = Setting(0, one_of(0, 2, 3, 5))
    seed = Setting(1, whole)
    add_water = Setting(True, flag)
    water_path_mm = Setting(0.005, real)
    add_air = Setting(False, flag)
    air_path_mm = Setting(0.0, real)
    include_noise = Setting(True, flag)
    gain = Setting(1.0, positive)
    readout_noise = Setting(_READOUT_NOISE_ADU, real)
    psf_fwhm = Setting(0.0, real)
    using_cuda = Setting(False, flag)
    using_omp = Setting(False, flag)
    using_diffBragg_spots: Any = property(lambda self: isinstance(self.D, diffBragg))

    _panel_id = 0

    def __init__(self, use_default_crystal: bool = False) -> None:
        self.detector = self.simple_detector(180, 0.1, (512, 512))
        self.beam, self.crystal = NBbeam(), NBcrystal(use_default_crystal)
        self.beam.unit_s0 = 0, 0, -1

    @staticmethod
    def simple_detector(
        detector_distance_mm: float,
        pixelsize_mm: float,
        image_shape: Sequence[int],
        fast: Sequence[float] = (1, 0, 0),
        slow: Sequence[float] = (0, -1, 0),
    ) -> Any:
        """A dxtbx detector of one panel, which the beam meets one pixel past the middle.

        As in simtbx, `image_shape` is (fast, slow) for the size, but (slow, fast) for the middle.
        """
        centre_mm = (np.divide(image_shape, 2) + 1) * pixelsize_mm
        origin = np.cross(fast, slow) * detector_distance_mm - centre_mm @ [slow, fast]
        return module("dxtbx.model").DetectorFactory.make_detector(
            "", fast, slow, origin.tolist(), (pixelsize_mm,) * 2, tuple(image_shape), (0, 2e14)
        )

    @staticmethod
    def Umats(
        mos_spread_deg: float,
        n_mos_doms: int,
        isotropic: bool = True,
        seed: int = 777,
        norm_dist_seed: int = 777,
    ) -> Any:
        """Turns by normal angles, drawn as in simtbx. If `isotropic`, each has its inverse too."""
        random, twister = module("scitbx.random"), flex().mersenne_twister(seed=seed)
        random.set_random_seed(norm_dist_seed)
        normal = random.variate(random.normal_distribution(0, math.radians(mos_spread_deg)))
        axes = [twister.random_double_point_on_sphere() for _ in range(n_mos_doms)]
        signs = (1, -1) if isotropic and mos_spread_deg > 0 else (1,)
        angles = np.outer(as_numpy(normal(n_mos_doms)), signs).ravel()
        return records("mat3_double", about(np.repeat(axes, len(signs), axis=0), angles))

    @property
    def panel_id(self) -> int:
        """The panel that `D` renders."""
        return self._panel_id

    @panel_id.setter
    def panel_id(self, value: int) -> None:
        panels = panels_of(self.detector)
        self._panel_id = whole("panel_id", value, 0, len(panels) - 1)
        if self.D is not None:
            self.D.set_dxtbx_detector_panel(panels[self._panel_id], self.beam.unit_s0)

    def instantiate_nanoBragg(
        self,
        verbose: int = 0,
        oversample: int = 0,
        device_Id: int = 0,
        adc_offset: float = 0,
        default_F: float = 1e3,
        interpolate: int = 0,
    ) -> None:
        """Makes `D` a nanoBragg."""
        self.instantiate_diffBragg(
            verbose, oversample, device_Id, adc_offset, default_F, interpolate, use_diffBragg=False
        )

    def instantiate_diffBragg(
        self,
        verbose: int = 0,
        oversample: int = 0,
        device_Id: int = 0,
        adc_offset: float = 0,
        default_F: float = 1e3,
        interpolate: int = 0,
        use_diffBragg: bool = True,
        auto_set_spotscale: bool = False,
    ) -> None:
        """Makes `D` a diffBragg, which can render but not refine."""
        mean_beam = self.beam.nanoBragg_constructor_beam
        kind = diffBragg if use_diffBragg else nanoBragg
        self.D = sim = kind(self.detector, mean_beam, verbose, self._panel_id)
        sim.seed = sim.calib_seed = sim.mosaic_seed = self.seed
        sim.interpolate, sim.device_Id = interpolate, device_Id
        sim.adc_offset_adu, sim.default_F = adc_offset, default_F
        if self.crystal is not None:
            self._set_lattice()
            self._set_mosaic()
            self.update_Fhkl_tuple()
        sim.xray_beams, sim.beamsize_mm = self.beam.xray_beams, self.beam.size_mm
        if auto_set_spotscale:
            sim.spot_scale = self.determine_spot_scale()
        if oversample > 0:
            sim.oversample = oversample

    def update_nanoBragg_instance(self, parameter: str, value: Any) -> None:
        setattr(self.D, parameter, value)

    def update_Fhkl_tuple(self) -> None:
        """Gives `D` the crystal's amplitudes. A diffBragg gets none past the detector's corner."""
        if (listed := self.crystal.miller_array) is None:
            return
        if not as_numpy(listed.data()).any():
            raise InputError("crystal.miller_array holds only zeros: give amplitudes")
        if self.using_diffBragg_spots:
            listed = listed.resolution_filter(d_min=self.get_detector_corner_res())
        self.D.Fhkl_tuple = listed.indices(), np.abs(as_numpy(listed.data()))

    def get_detector_corner_res(self) -> float:
        """The least d in Å at any panel's corner, for the mean wavelength."""
        s0 = self.beam.nanoBragg_constructor_beam.get_s0()
        return float(min(panel.get_max_resolution_at_corners(s0) for panel in self.detector))

    def determine_spot_scale(self) -> float:
        """The number of domains in the beam."""
        if self.crystal is None:
            return 1
        thick_mm = positive("crystal.thick_mm", self.crystal.thick_mm)
        return determine_spot_scale(self.beam.size_mm, thick_mm, math.prod(self.D.xtal_size_mm))

    def _set_lattice(self) -> None:
        crystal, sim = self.crystal, self.D
        for name in "dxtbx_crystal", "Ncells_abc":
            if getattr(crystal, name) is None:
                raise InputError(f"crystal.{name} is None: set it before instantiating")
        model, cells = crystal.dxtbx_crystal, crystal.Ncells_abc
        if self.using_diffBragg_spots:
            if is_centred(model):
                info = model.get_space_group().info()
                model = model.change_basis(info.change_of_basis_op_to_primitive_setting())
            cells = cells[:1] * 3 if crystal.isotropic_ncells else cells
            sim.Ncells_def = crystal.Ncells_def or (0, 0, 0)
            if crystal._shape not in (None, shapetype.Gauss, shapetype.Gauss_argchk):
                warn(f"the shape {crystal._shape.name} has no effect: diffBragg's is Gaussian")
        else:
            sim.xtal_shape = crystal.xtal_shape
            if any(crystal.Ncells_def or ()):
                warn("crystal.Ncells_def has no effect on nanoBragg: use instantiate_diffBragg")
        sim.Amatrix, sim.Ncells_abc = Amatrix_dials2nanoBragg(model), cells

    def _set_mosaic(self) -> None:
        crystal, for_diffBragg = self.crystal, self.using_diffBragg_spots
        count, three = crystal.n_mos_domains, crystal.anisotropic_mos_spread_deg
        spreads = three or (crystal.mos_spread_deg,) * 3
        if not (for_diffBragg or three or self.Umats_method):
            blocks = self.Umats(spreads[0], count, True, *self.mosaic_seeds)
        elif count > 1 and any(spreads):
            maker = AnisoUmats(count if for_diffBragg else 2 * count)
            along_cell = for_diffBragg and len(set(spreads)) > 1
            blocks, _, _ = maker.generate_Umats(
                spreads, crystal.dxtbx_crystal, along_cell, compute_derivs=False
            )
        else:
            if any(spreads):
                warn(f"a spread of {max(spreads)}° has no effect on one domain: give more domains")
            blocks, spreads = [np.eye(3)], (0, 0, 0)
        self.D.mosaic_spread_deg = np.mean(spreads)
        self.D.set_mosaic_blocks(blocks)
        self.exascale_mos_blocks = self.D.get_mosaic_blocks()

    def generate_simulated_image(
        self, instantiate: bool = False, use_diffBragg: bool = True
    ) -> Floats:
        """Adds spots, background and noise to `D`'s image, and gives it as [slow, fast]."""
        if instantiate:
            self.instantiate_diffBragg(use_diffBragg=use_diffBragg)
        if self.D is None:
            raise InputError("SimData has no D: call instantiate_nanoBragg, or give instantiate")
        self._add_nanoBragg_spots()
        self._add_background()
        if self.include_noise:
            self._add_noise()
        return as_numpy(self.D.raw_pixels)

    def _add_nanoBragg_spots(self) -> None:
        sim = self.D
        if self.using_diffBragg_spots:
            if self.rois is not None:
                warn("rois has no effect on diffBragg: set D.region_of_interest")
            sim.add_diffBragg_spots()
            return
        if self.using_cuda:
            sim._image.clear()
        for region in [_EVERY_PIXEL] if self.rois is None else self.rois:
            sim.region_of_interest = np.reshape(region, (2, 2))
            sim.add_nanoBragg_spots()
        sim.region_of_interest = _EVERY_PIXEL

    def _add_background(self) -> None:
        """Adds water or else the given image, and air. As in simtbx, air has water's molar mass."""
        water_mm, air_mm = self.add_water * self.water_path_mm, self.add_air * self.air_path_mm
        if self.background_raw_pixels is not None:
            image, water_mm = self.D._image, 0
            given = as_numpy(self.background_raw_pixels).reshape(image.shape)
            image.overwrite(image.values() + given)
        for curve, thickness_mm, density_gcm3 in (WATER, water_mm, 1), (AIR, air_mm, 1.2e-3):
            if thickness_mm:
                set_slab(self.D, curve, thickness_mm, density_gcm3, 18)
                self.D.add_background(oversample=1, override_source=0)

    def _add_noise(self) -> None:
        if self.readout_noise != _READOUT_NOISE_ADU:
            warn("readout_noise has no effect, here or in simtbx: set D.readout_noise_adu")
        if self.psf_fwhm:
            warn("psf_fwhm has no effect, here or in simtbx: call D.add_noise with its settings")
        self.D.detector_psf_type, self.D.quantum_gain = shapetype.Unknown, self.gain
        self.D.add_noise()


def set_slab(
    simulation: nanoBragg, curve: Any, thickness_mm: float, density_gcm3: float, weight_Da: float
) -> None:
    simulation.Fbg_vs_stol = curve
    simulation.amorphous_sample_thick_mm = thickness_mm
    simulation.amorphous_density_gcm3 = density_gcm3
    simulation.amorphous_molecular_weight_Da = weight_Da


def sim_data_of(
    crystal: Any, detector: Any, beam: Any, amplitudes: Any, energies_eV: Any, fluxes: Any
) -> SimData:
    """Takes the arguments with which simtbx's functions for a whole image begin."""
    data = SimData()
    data.detector, data.beam.unit_s0 = detector, Ray.of(beam).unit_s0
    data.beam.spectrum = zip(EV_TIMES_A / as_numpy(energies_eV), fluxes, strict=True)
    data.crystal.dxtbx_crystal, data.crystal.miller_array = ensure_p1(crystal, amplitudes)
    return data
