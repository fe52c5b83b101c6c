"""nanoBragg's image as files, and as dxtbx's models."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from exabragg._base.values import Floats, PathLike, warn
from exabragg._datasets.output.cbf import MOST_COUNTS as MOST_CBF_COUNTS
from exabragg._datasets.output.cbf import cbf_header, write_cbf
from exabragg._datasets.output.smv import MOST_COUNTS, smv_header, write_smv
from exabragg._experiment.beam import Beam
from exabragg._experiment.detector import Detector
from exabragg._experiment.scan import Scan
from exabragg._native._model import InputError
from exabragg.exascale._composition import Part
from exabragg.exascale._crystalline import Crystalline
from exabragg.exascale._illumination import Illumination
from exabragg.exascale._image import Image
from exabragg.exascale._panels import Face, Sensor, detector_of
from exabragg.exascale._placement import Placement
from exabragg.exascale._rays import Ray
from exabragg.exascale._response import Response
from exabragg.exascale._settings import Setting, Vector, flag, one_of, signed

_BRIGHTEST = 55000


def nexus_factory(nxmx_filename: PathLike) -> Any:
    """dxtbx's NXmx writer, for frames of int32."""
    from exabragg.exascale import _dxtbx

    return _dxtbx.nexus_writer(nxmx_filename, "int32")


@dataclass(eq=False)
class Files(Part):
    """Files and dxtbx's models are in DIALS's frame, whatever `beamcenter_convention` is."""

    _beam: Illumination
    _panel: Placement
    _crystal: Crystalline
    _image: Image
    _response: Response

    cbf_int = Setting(False, flag)

    def get_intfile_scale(self, intfile_scale: float = 0) -> float:
        """Gives `intfile_scale` if above 0, or else what takes the brightest pixel to 55000."""
        if (scale := signed("intfile_scale", intfile_scale)) > 0:
            return scale
        brightest = float(self._image.values().max())
        return _BRIGHTEST / brightest if brightest > 0 else 1.0

    def _scaled(self, intfile_scale: float) -> Floats:
        return self._image.values() * self.get_intfile_scale(intfile_scale)

    def to_smv_format(
        self, fileout: PathLike, intfile_scale: float = 0, debug_x: int = -1, debug_y: int = -1
    ) -> None:
        """Writes an SMV file. Values are scaled, rounded down and held within 0 to 65534."""
        self.to_smv_format_py(fileout, intfile_scale, debug_x, debug_y)

    def to_smv_format_py(
        self,
        fileout: PathLike,
        intfile_scale: float = 0,
        debug_x: int = -1,
        debug_y: int = -1,
        rotmat: bool = False,
        extra: str | None = None,
        verbose: bool = False,
        gz: bool = False,
    ) -> None:
        """Writes an SMV file. `rotmat` and `extra` add to its header, and `gz` .gz to its name."""
        one_of((-1, -1))("debug_x, debug_y", (debug_x, debug_y))
        edges_A = self._crystal.edges_A.ravel().tolist()
        cell = f"DIRECT_SPACE_ABC={','.join(map(repr, edges_A))};\n"
        write_smv(
            Path(os.fspath(fileout) + (".gz" if gz else "")),
            np.floor(self._scaled(intfile_scale)).clip(max=MOST_COUNTS - 1),
            *self._plain_models(smv_header),
            exposure_s=self._beam.exposure_s,
            gain=self._panel.quantum_gain,
            pedestal=self._response.adc_offset_adu,
            extra=(cell if rotmat else "") + (extra or ""),
        )

    def to_cbf(
        self,
        cbf_filename: PathLike,
        toggle_conventions: bool = False,
        intfile_scale: float = 1.0,
        cbf_int: bool = False,
    ) -> None:
        """Writes a miniCBF of int32. Values are scaled and rounded, with `cbf_int` towards 0."""
        values = self._scaled(intfile_scale)
        if 0 < (brightest := values.max()) < 1 or brightest > MOST_CBF_COUNTS:
            warn(
                f"to_cbf writes whole numbers up to {MOST_CBF_COUNTS}, and the brightest pixel is "
                f"{brightest:.3g}: give intfile_scale, or 0 to have it picked"
            )
        counts = np.trunc(values) if cbf_int or self.cbf_int else values
        models = self._plain_models(cbf_header)
        write_cbf(
            Path(cbf_filename),
            counts,
            *models,
            exposure_s=self._beam.exposure_s,
            flux_per_s=self._beam.flux,
        )

    def to_nexus_nxmx(
        self, nxmx_filename: PathLike, toggle_conventions: bool = False, intfile_scale: float = 1.0
    ) -> None:
        """Writes an NXmx file, which needs dxtbx."""
        from exabragg.exascale import _dxtbx

        images = _dxtbx.imageset(self._scaled(intfile_scale), self.detector, self.beam)
        writer = _dxtbx.nexus_writer(nxmx_filename)
        writer(imageset=images)
        writer.handle.close()

    def _plain_models(
        self, header: Callable[[Detector, Beam, Scan], object]
    ) -> tuple[Detector, Beam, Scan]:
        """The geometry, or the nearest that the `header` of a format can state."""
        face, forward, axis = self._panel.face, self._beam.forward, self._panel.spindle_axis
        start_deg, width_deg = self._crystal.phi_deg, self._crystal.osc_deg

        def models(face: Face, forward: Vector, axis: Vector) -> tuple[Detector, Beam, Scan]:
            return (
                detector_of((face,), Sensor()),
                Beam(wavelength_A=self._beam.wavelength_A, fluence_per_m2=0, direction=forward),
                Scan(axis=axis, start_deg=start_deg, width_deg=width_deg),
            )

        given = models(face, forward, axis if start_deg or width_deg else face.fast_axis)
        try:
            header(*given)
        except InputError as error:
            x, y = self._panel.centre_mm
            origin = (-x, y, -self._panel.close_distance_mm)
            square = face._replace(origin_mm=origin, fast_axis=(1, 0, 0), slow_axis=(0, -1, 0))
            given = models(square, (0, 0, -1), (-1 if width_deg < 0 else 1, 0, 0))
            header(*given)
            warn(f"the header has the beam centre and distance, but not this geometry: {error}")
        return given

    def _in_imgcif(self, vector: Vector) -> Vector:
        return tuple((self._panel.to_imgcif @ vector).tolist())

    @property
    def beam(self) -> Any:
        forward, normal = (
            self._in_imgcif(self._beam.forward),
            self._in_imgcif(self._beam.polar_Bvector),
        )
        return Ray(
            forward, self._beam.wavelength_A, self._beam.flux, self._beam.polarization, normal
        ).as_dxtbx()

    @property
    def detector(self) -> Any:
        from exabragg.exascale import _dxtbx

        face = self._panel.face
        origin, fast, slow = map(self._in_imgcif, face[:3])
        return _dxtbx.detector(Face(origin, fast, slow, face.pixel_size_mm, face.size))

    @property
    def crystal(self) -> Any:
        from exabragg.exascale import _dxtbx

        return (
            _dxtbx.crystal(self._crystal.edges_A @ self._panel.to_imgcif.T)
            if self._crystal.cell_A
            else None
        )

    @property
    def imageset(self) -> Any:
        from exabragg.exascale import _dxtbx

        return _dxtbx.imageset(self._image.values(), self.detector, self.beam)

    def as_explist(self, fname: PathLike | None = None, toggle_conventions: bool = False) -> Any:
        """An ExperimentList, which is also saved if there is an `fname`."""
        from exabragg.exascale import _dxtbx

        experiments = _dxtbx.experiments(self.imageset, self.crystal)
        if fname is not None:
            experiments.as_file(os.fspath(fname))
        return experiments
