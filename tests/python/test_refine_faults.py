"""Stills with faults that the fit is not told of. --full has 48 of lysozyme; -s prints figures."""

import gemmi
import numpy as np
import pytest

import exabragg
from exabragg._refine.solving.instrument import WINGS
from faulty_stills import faulty_stills
from merged import TrueIntensities
from stills import NORMAL


@pytest.mark.parametrize("spread", ["gauss", "fiber"])
def test_a_merge_has_small_errors_and_knows_them(tmp_path, request, spread):
    parts = {"noise": f'point_spread = "{spread}", point_spread_fwhm_px = 1.2', "d_min_A": 3.2}
    if request.config.option.full:
        lysozyme = {"model": request.getfixturevalue("inputs") / "4bs7.pdb", "symmetry": ""}
        stills, settings = faulty_stills(tmp_path, 48, 640, 80, **parts, **lysozyme), None
    else:
        small = 'unit_cell = [40, 40, 50, 90, 90, 90]\nspace_group = "P 43 21 2"'
        stills = faulty_stills(tmp_path, 36, 640, 8, **parts, symmetry=small)
        settings = NORMAL | {"shared_shots": 2}
    found = exabragg.refine(*stills.files, output=tmp_path / "out", settings=settings)
    found.merge(tmp_path / "merged.mtz")
    truth, mtz = TrueIntensities(stills.mtz), gemmi.read_mtz_file(str(tmp_path / "merged.mtz"))
    r, errors = truth.r_factor(truth.columns(mtz, "F") ** 2), truth.errors_over_sigma(mtz)
    print(f"\nR on F {r:.3f}, errors over σ {errors:.2f}")
    assert not any(found.shots["flags"])
    assert not found._state.setup.file.lattices["spectra"].any()
    assert np.isfinite(truth.columns(mtz, "F")).sum() > 0.5 * np.isfinite(truth.values).sum()
    wings = found._state.setup.shared[WINGS].sum()
    assert wings > 0.3 if spread == "fiber" else wings < 0.2
    assert r < 0.09
    assert 0.8 < errors < 1.3
