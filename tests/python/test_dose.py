"""The dose of a crystal that has a size, and how its spots fade."""

import numpy as np
import pytest

from exabragg import Beam, InputError, Scan, Series, Spectrum
from one_spot import AMPLITUDES, crystal_for, detector_for, image_of, ray_of

RAY = ray_of(2 * np.degrees(np.arcsin(0.25)), 90)  # At 1 Å, that of a spacing of 2 Å.
AT_REST = Scan(axis=(1, 0, 0), start_deg=0, width_deg=0)


def series_of(beam, crystal, scan, count, **keys):
    detector = detector_for(RAY)
    return Series(detector, AMPLITUDES, beam=beam, crystal=crystal, scan=scan, count=count, **keys)


def dose_of(series, number):
    (crystal,) = series._plan.shot(number).lattices
    return crystal._described.sample().dose()


def assert_doses(series, expected, tolerance):
    """RADDOSE-3D takes the weighted dose at the middle of each step, and then its mean."""
    ends = [0, *(dose_of(series, number).weighted_MGy for number in range(len(series)))]
    weighted = np.convolve(ends, [0.5, 0.5], "valid")
    last = dose_of(series, len(series) - 1)
    found = [
        weighted.mean(),
        last.weighted_MGy,
        series.labels(-1)["dose_MGy"][0],
        last.greatest_MGy,
    ]
    assert found == pytest.approx(expected, rel=tolerance)


# The answers are RADDOSE-3D 5.0's (Zeldin, Gerstel and Garman, J. Appl. Cryst. 46, 1225, 2013).
def test_an_average_crystal_at_rest_has_the_dose_of_raddose():
    beam = Beam(energy_eV=12400, photons=1e12, spot_size_um=100)
    series = series_of(beam, crystal_for(RAY, size_um=50), AT_REST, 10)
    assert_doses(series, [0.1948, 0.3876, 0.3895, 0.3922], 0.05)


def test_insulin_that_turns_in_a_gaussian_beam_has_the_dose_of_raddose():
    beam = Beam(
        energy_eV=12100, photons=1e13, spot_size_um=(70, 20), profile="gaussian", aperture_um=100
    )
    insulin = {"attenuation_per_mm": 0.3479, "absorption_per_mm": 0.3104, "density_g_per_cm3": 1.09}
    scan = Scan(axis=(1, 0, 0), start_deg=0, width_deg=9)
    series = series_of(beam, crystal_for(RAY, size_um=100, **insulin), scan, 10)
    assert_doses(series, [6.282, 10.565, 5.976, 37.52], 0.04)


THIN = {"attenuation_per_mm": 0.01, "absorption_per_mm": 0.01, "density_g_per_cm3": 1}


def beam_of(dose_MGy, **keys):
    """It gives a crystal of THIN so much in a frame."""
    joules_per_kg = 12398.42 * 1.602177e-19 * 10 / 1000
    return Beam(**{"wavelength_A": 1} | keys, fluence_per_m2=1e6 * dose_MGy / joules_per_kg)


def left_of(beam, scan, count, number=-1, *, crystal=None, **keys):
    """The share of the spot's photons that damage leaves in one frame."""
    crystal = {"size_um": 10, **THIN} | (crystal or {})
    burnt, fresh = (
        np.sum(series_of(beam, crystal_for(RAY, **crystal | more), scan, count, **keys)[number][0])
        for more in ({}, {"fading_A2_per_MGy": 0})
    )
    return burnt / fresh


@pytest.mark.parametrize("dose_MGy", [0.1, 4, 60])
def test_a_bathed_crystal_fades_as_the_closed_form_has_it(dose_MGy):
    x = dose_MGy / 8
    for number in (0, 2):
        expected = np.exp(-number * x) * -np.expm1(-x) / x
        assert left_of(beam_of(dose_MGy), AT_REST, 3, number) == pytest.approx(expected, rel=0.003)


def test_each_still_has_a_fresh_crystal():
    assert left_of(beam_of(8), None, 5) == pytest.approx(1 - np.exp(-1), rel=0.001)
    series = series_of(beam_of(8), crystal_for(RAY, size_um=10, **THIN), None, 5)
    assert series.labels(4)["dose_MGy"] == pytest.approx([8], rel=0.001)


def test_a_pulse_outruns_its_own_damage_alone():
    sase = Spectrum.sase(energy_eV=12398.42, bandwidth_eV=10, channels=10)
    for beam in (beam_of(8, pulsed=True), beam_of(8, wavelength_A=None, spectrum=sase)):
        assert left_of(beam, None, 1) == pytest.approx(1, rel=1e-4)
        assert left_of(beam, AT_REST, 3) == pytest.approx(np.exp(-2), rel=0.005)
    assert left_of(beam.replace(pulsed=False), None, 1) < 0.65


def test_the_dose_follows_each_frames_intensity():
    keys = {"intensity": {"list": [3, 0, 1, 2]}}
    assert left_of(beam_of(2, pulsed=True), AT_REST, 4, **keys) == pytest.approx(np.exp(-1), 0.001)
    series = series_of(beam_of(2), crystal_for(RAY, size_um=10, **THIN), AT_REST, 4, **keys)
    assert series.batch(range(4))[1]["dose_MGy"][:, 0] == pytest.approx([6, 6, 8, 12], rel=0.001)


def test_a_gaussian_beam_burns_its_middle_first():
    """For the peak's exponent x, the mean of exp(-x p) weighted by p is (1 - exp(-x)) / x."""
    beam = beam_of(30, spot_size_um=(20, 10), profile="gaussian", pulsed=True)
    x = 30 / 8 * 4 * np.log(2) / np.pi
    left = left_of(beam, AT_REST, 2, crystal={"size_um": (200, 200, 10)})
    assert left == pytest.approx(-np.expm1(-x) / x, rel=0.005)


def test_travel_brings_fresh_crystal():
    """A point that has crossed the share s of the beam has had s times 10 frames' dose."""
    scan = AT_REST.replace(travel_um=(2, 0, 0))
    beam, rod = beam_of(1.6, spot_size_um=20), {"size_um": (400, 10, 10)}
    assert left_of(beam, scan, 50, crystal=rod) == pytest.approx(-np.expm1(-2) / 2, rel=0.005)


def test_later_turns_add_their_dose():
    scan, crystal = AT_REST.replace(width_deg=0.7), crystal_for(RAY, size_um=10, **THIN)
    labels = series_of(beam_of(0.001), crystal, scan, 10**6).labels
    for number in (0, 513, 514, 515, 999_999):
        assert labels(number)["dose_MGy"] == pytest.approx([0.001 * (number + 1)], rel=0.001)
    turned = {"at_deg": 0.7 * 3999.5}
    assert left_of(beam_of(0.002), scan, 4000, crystal=turned) == pytest.approx(np.exp(-1), 0.002)


def test_an_ideal_crystal_has_only_the_dose_that_it_is_given():
    ideal = crystal_for(RAY, illuminated_volume_um3=1000)
    assert series_of(beam_of(8), ideal, AT_REST, 3).labels(2)["dose_MGy"] == [0]
    assert series_of(beam_of(8), ideal, AT_REST, 3, dose_MGy=2).labels(2)["dose_MGy"] == [6]
    with pytest.raises(InputError, match=r"shots\.dose_MGy has no use for a crystal with a size"):
        series_of(beam_of(8), ideal.replace(size_um=10), AT_REST, 3, dose_MGy=2)


def test_the_discrete_method_refuses_a_crystal_that_fades():
    with pytest.raises(InputError, match="fades, which the discrete method cannot render"):
        image_of(detector_for(RAY), beam_of(1), crystal_for(RAY, size_um=1), method="discrete")


def test_the_surviving_resolution_is_where_half_is_left():
    series = series_of(beam_of(2), crystal_for(RAY, size_um=10, **THIN), AT_REST, 5)
    assert dose_of(series, 4).half_resolution_A == pytest.approx(np.sqrt(5 / np.log(2)), 0.001)
