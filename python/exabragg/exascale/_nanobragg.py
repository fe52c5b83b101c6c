"""The class that holds a simtbx script's settings and its image.

It lists simtbx's names, each with the part that implements it, and it connects those parts.
"""

import math
from typing import Any, TypeVar

import numpy as np

from exabragg._base.values import warn
from exabragg._experiment.beam import Beam
from exabragg.exascale._amplitudes import Amplitudes
from exabragg.exascale._composition import Composite, Forwarded, forwarded
from exabragg.exascale._crystalline import Crystalline
from exabragg.exascale._exposure import Exposure
from exabragg.exascale._files import Files
from exabragg.exascale._illumination import Illumination, is_in_metres
from exabragg.exascale._image import Image
from exabragg.exascale._placement import Placement
from exabragg.exascale._printout import Printout
from exabragg.exascale._rays import Ray
from exabragg.exascale._response import Response
from exabragg.exascale._settings import (
    Setting,
    Slip,
    Vector,
    convention,
    flag,
    pivot,
    positive,
    shapetype,
    signed,
    vector,
    whole,
)
from exabragg.exascale._slab import Slab

T = TypeVar("T")
_DOMAINS_WITH_A_SPREAD = 10


def testuple() -> tuple[bool, int, int, int]:
    """simtbx's check that its extension loads and can tell a NaN, which gives (True, 2, 3, 4)."""
    return math.isnan(math.nan), 2, 3, 4


class _Moving(Forwarded[T]):
    """A setting that moves the panel."""

    def __set__(self, instance: "nanoBragg", value: Any) -> None:
        super().__set__(instance, value)
        instance._follow_panel()


class nanoBragg(Composite):
    """One panel, a beam and a sample, with simtbx's attributes, units and defaults.

    Either `nanoBragg(detector, beam, verbose=0, panel_id=0)`, with dxtbx's or exabragg's models, or
    `nanoBragg(detpixels_slowfast=(1024, 1024), Ncells_abc=(1, 1, 1),
    unit_cell_Adeg=(78, 78, 38, 90, 90, 90), misset_deg=(0, 0, 0), beam_center_mm=None,
    distance_mm=100, pixel_size_mm=0.1, wavelength_A=1, divergence_mrad=0, dispersion_pct=0,
    mosaic_spread_deg=0, oversample=0, verbose=0)`, with the beam along x.

    The order of these settings matters, as it does in simtbx:

    - Set `Amatrix` after `Fhkl` or a unit cell, since either undoes it.
    - Set `Ncells_abc` after the cell. A new cell keeps `xtal_size_mm`, and the next change to
      `oversample`, the distance or the beam centre counts how many cells fit in that.
    - An automatic `oversample` is picked when the crystal's size or the panel's place is set.
    - Set a width, such as `detector_thick_mm` or `dispersion_pct`, before its number of steps.
    - Set `beamsize_mm` before the amorphous sample, whose molecules are counted when it is set.
    - `wavelength_A` has no effect once the sources' wavelengths are listed.

    Unlike in simtbx, the distance and the beam centre reset neither the orientation, the spindle
    nor the flux, and `misset_deg` is in degrees. `printout` describes a pixel's centre for the mean
    source, without the mosaic. `Fbg_vs_stol` may be out of order, but its first and last rows must
    be its ends, and no value may come twice.
    """

    verbose = Setting(0, lambda name, value: int(signed(name, value)))
    progress_meter = Setting(False, flag)
    printout = Forwarded[bool](Printout)
    printout_pixel_fastslow = Forwarded[tuple[int, int]](Printout)
    device_Id = Setting(0, whole)

    wavelength_A = Forwarded[float](Illumination)
    energy_eV = Forwarded[float](Illumination)
    fluence = Forwarded[float](Illumination)
    flux = Forwarded[float](Illumination)
    exposure_s = Forwarded[float](Illumination)
    beamsize_mm = Forwarded[float](Illumination)
    polarization = Forwarded[float](Illumination)
    dispersion_pct = Forwarded[float](Illumination)
    beam_vector = Forwarded[Vector](Illumination)
    polar_vector = Forwarded[Vector](Illumination)
    polar_Bvector = Forwarded[Vector](Illumination)
    divergence_hv_mrad = Forwarded[Vector](Illumination)
    divstep_hv_mrad = Forwarded[Vector](Illumination)
    dispsteps = Forwarded[int](Illumination)
    divsteps_hv = Forwarded[tuple[int, int]](Illumination)
    round_div = Forwarded[bool](Illumination)
    nopolar = Forwarded[bool](Illumination)
    xray_beams = Forwarded[Any](Illumination)
    xray_source_wavelengths_A = Forwarded[Any](Illumination)
    xray_source_intensity_fraction = Forwarded[Any](Illumination)
    xray_source_XYZ = Forwarded[Any](Illumination)

    distance_mm = _Moving[float](Placement)
    close_distance_mm = _Moving[float](Placement)
    beam_center_mm = _Moving[Vector](Placement)
    denzo_beam_center_mm = Forwarded[Vector](Placement)
    mosflm_beam_center_mm = Forwarded[Vector](Placement)
    adxv_beam_center_mm = Forwarded[Vector](Placement)
    XDS_ORGXY = Forwarded[Vector](Placement)
    dials_origin_mm = Forwarded[Vector](Placement)
    fdet_vector = Forwarded[Vector](Placement)
    sdet_vector = Forwarded[Vector](Placement)
    odet_vector = Forwarded[Vector](Placement)
    pix0_vector_mm = Forwarded[Vector](Placement)
    spindle_axis = Forwarded[Vector](Placement)
    twotheta_axis = Forwarded[Vector](Placement)
    detsize_fastslow_mm = Forwarded[Vector](Placement)
    detector_rotation_deg = Forwarded[Vector](Placement)
    distance_meters = Forwarded[float](Placement)
    pixel_size_mm = Forwarded[float](Placement)
    quantum_gain = Forwarded[float](Placement)
    detector_twotheta_deg = Forwarded[float](Placement)
    detector_thick_mm = Forwarded[float](Placement)
    detector_thickstep_mm = Forwarded[float](Placement)
    detector_attenuation_length_mm = Forwarded[float](Placement)
    detector_thicksteps = Forwarded[int](Placement)
    detpixels_fastslow = Forwarded[tuple[int, ...]](Placement)
    region_of_interest = Forwarded[tuple[tuple[int, ...], ...]](Placement)
    detector_pivot = Forwarded[pivot](Placement)
    curved_detector = Forwarded[bool](Placement)
    point_pixel = Forwarded[bool](Placement)
    set_dxtbx_detector_panel = forwarded(Placement, Placement.set_dxtbx_detector_panel)

    Amatrix = Forwarded[Vector](Crystalline)
    Amatrix_RUB = Forwarded[Vector](Crystalline)
    unit_cell_tuple = Forwarded[Vector](Crystalline)
    missets_deg = Forwarded[Vector](Crystalline)
    Ncells_abc = Forwarded[Vector](Crystalline)
    xtal_size_mm = Forwarded[Vector](Crystalline)
    unit_cell_Adeg = Forwarded[Any](Crystalline)
    xtal_shape = Forwarded[shapetype](Crystalline)
    spot_scale = Forwarded[float](Crystalline)
    mosaic_spread_deg = Forwarded[float](Crystalline)
    phi_deg = Forwarded[float](Crystalline)
    osc_deg = Forwarded[float](Crystalline)
    phistep_deg = Forwarded[float](Crystalline)
    oversample = Forwarded[int](Crystalline)
    mosaic_domains = Forwarded[int](Crystalline)
    mosaic_seed = Forwarded[int](Crystalline)
    phisteps = Forwarded[int](Crystalline)
    interpolate = Forwarded[int](Crystalline)
    integral_form = Forwarded[bool](Crystalline)
    set_mosaic_blocks = forwarded(Crystalline, Crystalline.set_mosaic_blocks)
    set_mosaic_blocks_sym = forwarded(Crystalline, Crystalline.set_mosaic_blocks_sym)
    get_mosaic_blocks = forwarded(Crystalline, Crystalline.get_mosaic_blocks)
    get_mosaic_domains_abc_phi_0 = forwarded(Crystalline, Crystalline.get_mosaic_domains_abc_phi_0)

    Fhkl = Forwarded[Any](Amplitudes)
    indices = Forwarded[Any](Amplitudes)
    amplitudes = Forwarded[Any](Amplitudes)
    Fhkl_tuple = Forwarded[tuple[Any, Any]](Amplitudes)
    default_F = Forwarded[float](Amplitudes)
    F000 = Forwarded[float](Amplitudes)

    Fbg_vs_stol = Forwarded[Any](Slab)
    amorphous_sample_size_mm = Forwarded[Vector](Slab)
    amorphous_sample_thick_mm = Forwarded[float](Slab)
    amorphous_density_gcm3 = Forwarded[float](Slab)
    amorphous_molecular_weight_Da = Forwarded[float](Slab)
    default_Fbg = Forwarded[float](Slab)

    raw_pixels = Forwarded[Any](Image)
    add_nanoBragg_spots = forwarded(Exposure, Exposure.add_nanoBragg_spots)
    add_nanoBragg_spots_nks = forwarded(Exposure, Exposure.add_nanoBragg_spots_nks)
    add_background = forwarded(Exposure, Exposure.add_background)

    seed = Forwarded[int](Response)
    calib_seed = Forwarded[int](Response)
    detector_psf_kernel_radius_pixels = Forwarded[int](Response)
    flicker_noise_pct = Forwarded[float](Response)
    detector_calibration_noise_pct = Forwarded[float](Response)
    detector_psf_fwhm_mm = Forwarded[float](Response)
    adc_offset_adu = Forwarded[float](Response)
    readout_noise_adu = Forwarded[float](Response)
    detector_psf_type = Forwarded[shapetype](Response)
    add_noise = forwarded(Response, Response.add_noise)
    apply_psf = forwarded(Response, Response.apply_psf)

    cbf_int = Forwarded[bool](Files)
    beam = Forwarded[Any](Files)
    detector = Forwarded[Any](Files)
    crystal = Forwarded[Any](Files)
    imageset = Forwarded[Any](Files)
    get_intfile_scale = forwarded(Files, Files.get_intfile_scale)
    to_smv_format = forwarded(Files, Files.to_smv_format)
    to_smv_format_py = forwarded(Files, Files.to_smv_format_py)
    to_cbf = forwarded(Files, Files.to_cbf)
    to_nexus_nxmx = forwarded(Files, Files.to_nexus_nxmx)
    as_explist = forwarded(Files, Files.as_explist)

    amorphous_sample_molecular_weight_Da = Slip("amorphous_molecular_weight_Da")
    detector_calibration_noice_pct = Slip("detector_calibration_noise_pct")
    detector_rot_deg = Slip("detector_rotation_deg")
    readout_noise = Slip("readout_noise_adu")

    _ARRAYS = (
        *("raw_pixels", "Fhkl", "Fhkl_tuple", "indices", "amplitudes", "Fbg_vs_stol"),
        *("xray_beams", "xray_source_wavelengths_A", "xray_source_intensity_fraction"),
        *("xray_source_XYZ", "beam", "detector", "crystal", "imageset", "unit_cell_Adeg"),
    )

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._illumination = beam = Illumination()
        self._placement = panel = Placement(beam)
        self._crystalline = crystal = Crystalline(beam, panel)
        self._amplitudes = Amplitudes(beam, crystal)
        self._slab = Slab(beam)
        self._image = image = Image(panel)
        self._printout = printout = Printout(beam, panel, crystal, image)
        self._exposure = Exposure(
            beam, panel, crystal, self._amplitudes, self._slab, image, printout
        )
        self._response = Response(panel, image)
        self._files = Files(beam, panel, crystal, image, self._response)
        second = arguments[1] if len(arguments) > 1 else None
        from_models = isinstance(second, Beam) or hasattr(second, "get_unit_s0")
        if from_models or keywords.keys() & {"detector", "beam"}:
            self._from_models(*arguments, **keywords)
        else:
            self._from_numbers(*arguments, **keywords)

    def _from_models(self, detector: Any, beam: Any, verbose: int = 0, panel_id: int = 0) -> None:
        self.verbose = verbose
        self._illumination.take_beam(Ray.of(beam))
        if isinstance(beam, Beam):
            self._illumination.take_sources(beam)
        self._placement.take_panel(detector, panel_id)

    def _from_numbers(
        self,
        detpixels_slowfast: Any = (1024, 1024),
        Ncells_abc: Any = (1, 1, 1),
        unit_cell_Adeg: Any = (78, 78, 38, 90, 90, 90),
        misset_deg: Any = (0, 0, 0),
        beam_center_mm: Any = None,
        distance_mm: float = 100,
        pixel_size_mm: float = 0.1,
        wavelength_A: float = 1,
        divergence_mrad: float = 0,
        dispersion_pct: float = 0,
        mosaic_spread_deg: float = 0,
        oversample: int = 0,
        verbose: int = 0,
    ) -> None:
        if is_in_metres(positive("wavelength_A", wavelength_A)):
            warn(f"wavelength_A = {wavelength_A:g} is taken to be in metres: give Å")
            wavelength_A *= 1e10
        self.verbose, self.wavelength_A, self.dispersion_pct = verbose, wavelength_A, dispersion_pct
        self.divergence_hv_mrad = divergence_mrad, divergence_mrad
        size = vector("detpixels_slowfast", detpixels_slowfast, 2, 1)[::-1]
        self._placement.take_plain_panel(size, pixel_size_mm)
        self.distance_mm = distance_mm
        if beam_center_mm is not None and not np.isnan(beam_center_mm).any():
            self.beam_center_mm = beam_center_mm
        self.unit_cell_Adeg, self.missets_deg = unit_cell_Adeg, misset_deg
        self.Ncells_abc, self.oversample = Ncells_abc, oversample
        self.mosaic_spread_deg = mosaic_spread_deg
        if self.mosaic_spread_deg > 0:
            self.mosaic_domains = _DOMAINS_WITH_A_SPREAD

    def _follow_panel(self) -> None:
        """Once the panel has moved, simtbx works out again all that follows from its settings."""
        self._crystalline.pick_oversample()
        self._slab.count_molecules()

    @property
    def beamcenter_convention(self) -> convention:
        return self._placement.beamcenter_convention

    @beamcenter_convention.setter
    def beamcenter_convention(self, value: convention) -> None:
        self._placement.beamcenter_convention = value
        if self.beamcenter_convention != convention.Custom:  # That one leaves the panel in place.
            self._follow_panel()

    def randomize_orientation(self) -> None:
        """Draws `missets_deg` from `seed`, which moves on."""
        self.seed = self._crystalline.draw_missets(self.seed)

    def add_nanoBragg_spots_cuda(self) -> None:
        """As in simtbx, this replaces `raw_pixels`."""
        self._image.clear()
        self.add_nanoBragg_spots()

    def show_params(self) -> None:
        self._show()

    def show_sources(self) -> None:
        for wavelength_A, weight, direction in self._illumination.sources():
            print(f"{wavelength_A:.8g} A, weight {weight:.6g}, along {direction}")

    def show_mosaic_blocks(self) -> None:
        print(self._crystalline.mosaic().rotations())

    def free_all(self) -> None:
        """Lets go of the device's memory. The settings and the image stay."""
        self._amplitudes.free_device_memory()
