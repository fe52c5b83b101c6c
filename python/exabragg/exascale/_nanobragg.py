"""The class that holds a simtbx script's settings and its image."""

from typing import Any

import numpy as np

from exabragg._experiment.beam import Beam
from exabragg.exascale._files import Files
from exabragg.exascale._library import Library
from exabragg.exascale._rays import Ray
from exabragg.exascale._settings import Setting, flag, only, vector, whole

_DOMAINS_WITH_A_SPREAD = 10


class nanoBragg(Files):
    """One panel, a beam and a sample, with simtbx's attributes, units and defaults.

    Either `nanoBragg(detector, beam, verbose=0, panel_id=0)`, with dxtbx's or exabragg's models, or
    `nanoBragg(detpixels_slowfast=(1024, 1024), Ncells_abc=(1, 1, 1),
    unit_cell_Adeg=(78, 78, 38, 90, 90, 90), misset_deg=(0, 0, 0), beam_center_mm=None,
    distance_mm=100, pixel_size_mm=0.1, wavelength_A=1, divergence_mrad=0, dispersion_pct=0,
    mosaic_spread_deg=0, oversample=0, verbose=0)`, with the beam along x.
    """

    verbose = Setting(0, whole)
    progress_meter = Setting(False, flag)
    printout = only(False)
    device_Id = Setting(0, whole)

    _ARRAYS = (
        *("raw_pixels", "Fhkl", "Fhkl_tuple", "indices", "amplitudes", "Fbg_vs_stol"),
        *("xray_beams", "xray_source_wavelengths_A", "xray_source_intensity_fraction"),
        *("beam", "detector", "crystal", "imageset", "unit_cell_Adeg"),
    )

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()
        self.seed = int(np.random.default_rng().integers(1, 2**31 - 1))
        second = arguments[1] if len(arguments) > 1 else None
        from_models = isinstance(second, Beam) or hasattr(second, "get_unit_s0")
        if from_models or keywords.keys() & {"detector", "beam"}:
            self._from_models(*arguments, **keywords)
        else:
            self._from_numbers(*arguments, **keywords)

    def _from_models(self, detector: Any, beam: Any, verbose: int = 0, panel_id: int = 0) -> None:
        self.verbose = verbose
        self._take_beam(Ray.of(beam))
        if isinstance(beam, Beam):
            self._take_sources(beam)
        self._take_panel(detector, panel_id)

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
        self.verbose, self.wavelength_A, self.dispersion_pct = verbose, wavelength_A, dispersion_pct
        self.divergence_hv_mrad = divergence_mrad, divergence_mrad
        size = vector("detpixels_slowfast", detpixels_slowfast, 2, 1)[::-1]
        self._take_plain_panel(size, pixel_size_mm, distance_mm)
        if beam_center_mm is not None and not np.isnan(beam_center_mm).any():
            self.beam_center_mm = beam_center_mm
        self.unit_cell_Adeg, self.missets_deg = unit_cell_Adeg, misset_deg
        self.Ncells_abc, self.oversample = Ncells_abc, oversample
        self.mosaic_spread_deg = mosaic_spread_deg
        if self.mosaic_spread_deg > 0:
            self.mosaic_domains = _DOMAINS_WITH_A_SPREAD

    def show_params(self) -> None:
        self._show()

    def show_sources(self) -> None:
        for wavelength_A, weight, direction in self._sources():
            print(f"{wavelength_A:.8g} A, weight {weight:.6g}, along {direction}")

    def show_mosaic_blocks(self) -> None:
        print(self._mosaic().rotations())

    def free_all(self) -> None:
        """Lets go of the device's memory. The settings and the image stay."""
        self._library, self._completed_for = Library(), None
