"""The example that tells two iron sites apart. With -s, its figures are printed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

EXAMPLE = Path(__file__).parents[2] / "python" / "examples" / "fit_anomalous.py"


@pytest.fixture
def example(tmp_path, mpi_anywhere):

    def example(*options, launcher=(), status=0):
        command = [*launcher, sys.executable, EXAMPLE, "--quick", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        print(done.stdout)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return example


def recovered_difference(output):
    """The fitted f″ of FE1 - FE2 at the edge, once both errors are seen to be small."""
    errors = re.findall(r"= ([\d.]+) of the tables' difference", output)
    assert len(errors) == 2
    assert max(map(float, errors)) < 0.25
    return float(re.search(r"At 7120 eV.* fitted (\S+)", output)[1])


def test_the_oxidised_site_has_the_later_edge(example, tmp_path):
    assert recovered_difference(example()) < -1
    with Image.open(tmp_path / "fit_anomalous.png") as plot:
        assert plot.width > 500


def test_swapped_tables_swap_the_answer_on_two_ranks(example):
    output = example("--truth", "swapped", launcher=["mpiexec", "-n", "2"])
    assert recovered_difference(output) > 1


def test_equal_tables_give_no_difference(example):
    assert abs(recovered_difference(example("--truth", "equal"))) < 0.2


def test_ferredoxin_with_measured_tables_on_a_jungfrau(example, inputs):
    tables = [inputs / f"pf-rd-{state}_fftkk.out" for state in ("ox", "red")]
    files = ["--model", inputs / "1m2a.pdb", "--detector", inputs / "jungfrau16m_stills.expt"]
    output = example(*files, "--tables", *tables, "--photons", "2e14")
    assert recovered_difference(output) < -0.4


def test_too_few_photons_are_a_failure(example):
    output = example("--lattices", "2", "--pixels", "1000", "--photons", "1e10", status=1)
    assert "Did not recover" in output


def test_a_model_without_the_irons_is_refused(example):
    model = EXAMPLE.parents[2] / "data" / "1hpv.pdb"
    assert "FE1" in example("--model", model, status=2)
