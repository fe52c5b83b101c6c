"""A shot whose sources choose among the tables of amplitudes."""

import numpy as np
import pytest

from exabragg import Beam, Crystal, Detector, InputError, Simulator, StructureFactors
from exabragg._simulation.shot import Shot


def test_each_source_may_name_its_table():
    detector = Detector.named("square", distance_mm=50, size=24, pixel_size_mm=1)
    crystal = Crystal(unit_cell=(20, 21, 22, 90, 90, 90), cells=(3, 3, 3), orientation="random")
    beam = Beam(wavelengths_A=[1.1, 0.9, 1.0], weights=[1, 2, 3], fluence_per_m2=1e24)
    indices = np.indices((13, 13, 13)).reshape(3, -1).T - 6
    tables = np.random.default_rng(0).uniform(1, 100, (len(indices), 2))
    simulator = Simulator(detector, StructureFactors(indices, tables))
    in_order = Simulator(detector, StructureFactors(indices, tables[:, [1, 1, 0]]))
    mapped = np.asarray(simulator._render(Shot(beam, (crystal,), tables=[1, 1, 0])))
    assert mapped.any()
    np.testing.assert_array_equal(mapped, in_order.render(beam, crystal))
    with pytest.raises(InputError, match=r"beam\.tables"):
        simulator._render(Shot(beam, (crystal,), tables=[1, 2, 0]))
