"""nanoBragg's report on single pixels, which scripts use to find a pixel's reflection."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from exabragg._base.rotations import about
from exabragg._base.values import Floats, Integers, integers, warn
from exabragg.exascale._composition import Part
from exabragg.exascale._crystalline import Crystalline
from exabragg.exascale._illumination import Illumination, mean_of
from exabragg.exascale._image import Image
from exabragg.exascale._library import AmplitudeTable
from exabragg.exascale._panels import region_pixels
from exabragg.exascale._placement import Placement
from exabragg.exascale._settings import Setting, flag


@dataclass(eq=False)
class Printout(Part):
    """It describes a pixel's centre, for the mean source and the crystal without its mosaic."""

    _beam: Illumination
    _panel: Placement
    _crystal: Crystalline
    _image: Image

    printout = Setting(False, flag)
    _pixel = (-1, -1)

    @property
    def printout_pixel_fastslow(self) -> tuple[int, int]:
        """The pixel to describe, which switches `printout` on. A negative one means all."""
        return self._pixel

    @printout_pixel_fastslow.setter
    def printout_pixel_fastslow(self, value: Any) -> None:
        fast, slow = integers("printout_pixel_fastslow", value, 2, bits=32).tolist()
        self._pixel = fast, slow
        self.printout |= fast >= 0

    def _pixels(self) -> Iterator[tuple[int, int, Floats]]:
        """Gives the fast and slow index and the scattering vector of each pixel to describe."""
        if not self.printout:
            return
        height, width = self._image.shape
        region = region_pixels((1, height, width), self._panel.region)
        listed: Integers = region.listed if region else np.arange(height * width)
        if self._pixel[0] >= 0:
            listed = listed[
                (listed % width == self._pixel[0]) & (listed // width == self._pixel[1])
            ]
        vectors = self._panel.face.scattering_vectors(listed, *mean_of(self._beam.sources()))
        for flat, vector in zip(listed.tolist(), vectors, strict=True):
            yield flat % width, flat // width, vector

    def _reflection(self, vector: Floats, table: AmplitudeTable) -> tuple[Floats, str, float]:
        """Gives the fractional indices, the nearest whole ones as text, and their amplitude."""
        axis, angle = np.array([self._panel.spindle_axis]), np.radians([self._crystal.phi_deg])
        hkl = self._crystal.edges_A @ about(axis, angle)[0].T @ vector
        nearest = np.rint(hkl).astype(int)
        amplitude = table.amplitudes[(table.indices == nearest).all(axis=1)].max(initial=0)
        return hkl, " ".join(map(str, nearest)), float(amplitude)

    def describe(self, table: AmplitudeTable | None = None) -> None:
        """Prints the pixel's resolution and value and, given amplitudes, its reflection."""
        values = None
        for fast, slow, vector in self._pixels():
            values = self._image.values() if values is None else values
            print(f"{fast:4d} {slow:4d} : stol = {np.linalg.norm(vector) / 2:g}")
            if table is not None:
                hkl, nearest, amplitude = self._reflection(vector, table)
                print("hkl=", *(f"{each:f}" for each in hkl), f" hkl0= {nearest}")
                print(f" F_cell={amplitude:g}")
            print(f"pixel   {values[slow, fast]:.10g}")

    def name_reflection(self, table: AmplitudeTable, output: Any) -> None:
        """Writes the line that scripts split to get the pixel's Miller index and its F²."""
        file: Any = sys.stdout if output is None else getattr(output, "python_file", output)
        if self.printout and not hasattr(file, "write"):
            warn(
                "printout cannot write to this streambuf, and prints instead: give the file, "
                "or run the script with python -m exabragg.exascale"
            )
            file = sys.stdout
        for _, _, vector in self._pixels():
            _, nearest, amplitude = self._reflection(vector, table)
            line = f"NanoBragg Structure factor of {nearest} intensity is {amplitude**2:.17f}\n"
            try:
                file.write(line)
            except TypeError:  # The file is binary.
                file.write(line.encode())
