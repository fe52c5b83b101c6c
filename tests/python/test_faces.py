"""What the Python classes keep of their arguments, beside the C++ values that they stand for."""

import warnings

import numpy as np
import pytest

import exabragg
from exabragg import Beam, Crystal, Detector, InputError, InputWarning, Spectrum


def test_parts_are_the_objects_that_were_given():
    spectrum = Spectrum.gaussian(energy_eV=9000, bandwidth_eV=10)
    beam = Beam(spectrum=spectrum, fluence_per_m2=1e20)
    assert beam.spectrum is spectrum
    assert beam.replace(kahn_factor=0).spectrum is spectrum
    (panel,) = Detector.named("Pilatus 1M", distance_mm=100).panels
    assert Detector([panel]).panels.index(panel) == 0


def test_a_named_detector_cannot_lose_its_gaps():
    with pytest.raises(InputError, match=r"detector\.masked.*detector\.replace"):
        Detector.named("Pilatus 1M", distance_mm=100, masked=[[0, 0, 1, 0, 1]])


def test_warnings_name_the_callers_lines():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", InputWarning)
        Crystal(a_A=[50, 0, 0], b_A=[0, 50, 0], c_A=[0, 0, -50], cells=[5, 5, 5])
        Crystal(a_A=[50, 0, 0], b_A=[0, 50, 0], c_A=[0, 0, -50], cells=[5, 5, 5])
    assert [each.filename for each in caught] == [__file__] * 2


def test_a_series_refuses_none_as_its_seed():
    detector = Detector.named("square", size=4, pixel_size_mm=0.1, distance_mm=100)
    beam = Beam(energy_eV=9000, photons=1e9, spot_size_um=5)
    water = exabragg.Background.from_material("water", thickness_mm=0.1, beam=beam)
    with pytest.raises(InputError, match=r"shots\.seed = None"):
        exabragg.Series(detector, beam=beam, background=water, count=2, seed=None)


def test_a_generator_of_32_bits_seeds_a_pulse_with_63():
    def pulse(seed):
        return Spectrum.sase(energy_eV=9000, bandwidth_eV=20, seed=seed).weights

    given, same = (np.random.Generator(np.random.MT19937(1)) for _ in range(2))
    np.testing.assert_array_equal(pulse(given), pulse(int(same.integers(2**63))))
