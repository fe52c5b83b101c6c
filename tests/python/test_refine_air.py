"""A refinement of stills whose photons the air has weakened."""

import h5py
import numpy as np
import pytest

import exabragg
from exabragg._formats.refl import ReflectionTable
from stills import FEW, QUICK, Stills

IN_AIR = FEW | {
    "detector": FEW["detector"] + ", air_absorption = true",
    "beam": "energy_eV = 5000",
    "d_min_A": 4.5,
}
LEFT = np.exp(-0.00485 * 75)
"""What NIST's μ leaves of the photons along the beam."""


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    return Stills(tmp_path_factory.mktemp("air"), 2, **IN_AIR)


def refined(stills, name, **settings):
    output = stills.folder / name
    found = exabragg.refine(
        *stills.files, output=output, amplitudes=stills.mtz, settings=QUICK | settings
    )
    return found, found.shots["scale_um3"] / stills.truth["volume_um3"]


def test_a_simulated_file_says_that_air_absorbs(stills):
    found, scales = refined(stills, "told")
    np.testing.assert_allclose(scales, 1, atol=0.03)
    assert exabragg.Refinement(stills.folder / "told").detector.air_absorption
    found.integrate()
    table = ReflectionTable("refl", stills.folder / "told" / "integrated.refl")
    rays = table.column("s1")
    secants = np.linalg.norm(rays, axis=1) / -rays[:, 2]
    np.testing.assert_allclose(table.column("qe"), LEFT**secants, rtol=0.005)


def test_the_setting_decides_where_it_is_given(stills, tmp_path):
    np.testing.assert_allclose(refined(stills, "vacuum", air_absorption=False)[1], LEFT, atol=0.03)
    measured = stills.copied(tmp_path / "copy")
    with h5py.File(measured.images, "r+") as file:
        del file["entry/exabragg"]
    np.testing.assert_allclose(refined(measured, "set", air_absorption=True)[1], 1, atol=0.03)
