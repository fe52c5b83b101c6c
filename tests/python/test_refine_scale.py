"""Neither a rank's memory nor any message grows with the boxes of the other ranks."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest

import exabragg
from exabragg._refine import pixel_file
from exabragg._refine.pixel_file import PixelFile, write_pixels
from stills import FEW, QUICK, Stills

COPIES = 12


class Recorder:
    """A communicator of one rank that keeps the size of each message."""

    rank, size = 0, 1

    def __init__(self):
        self.sizes = []

    def allgather(self, mine):
        self.sizes.append(len(pickle.dumps(mine)))
        return [mine]

    def Allreduce(self, mine, total):
        self.sizes.append(mine.nbytes)
        total[:] = mine


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two stills in P4, and a file that repeats them."""
    symmetry = 'unit_cell = [50, 50, 60, 90, 90, 90]\nspace_group = "P 4"'
    stills = Stills(tmp_path_factory.mktemp("stills"), 2, symmetry=symmetry, **FEW)
    exabragg.save_pixels(*stills.files, stills.folder / "1.h5")
    one = PixelFile(stills.folder / "1.h5")
    document = json.loads(json.dumps(one.document))
    document["experiment"] = [e | {"identifier": ""} for e in document["experiment"]] * COPIES
    parts = [one.read(one.parts) for _ in range(COPIES)]
    for number, part in enumerate(parts):
        for name in ("experiment", "image"):
            part.lattices[name] += 2 * number
    table = one.table(np.arange(len(stills.columns["id"])))
    origin = {"inputs": "copies", "images": ""}
    write_pixels(
        stills.folder / f"{COPIES}.h5", origin, one.d_min_A, one.gains, document, table, parts
    )
    return stills


def test_messages_and_memory_do_not_grow_with_the_boxes(files, tmp_path, monkeypatch):
    monkeypatch.setattr(pixel_file, "IMAGES_IN_A_PART", 2)
    largest, peaks, boxes = {}, {}, {}
    for copies in (1, COPIES):
        recorder, pixels = Recorder(), files.folder / f"{copies}.h5"
        options = {"amplitudes": files.mtz, "settings": QUICK | {"shared_shots": 1}}
        found = exabragg.refine(
            pixels, output=tmp_path / str(copies), communicator=recorder, **options
        )
        others = len(recorder.sizes)
        found.merge(tmp_path / f"{copies}.mtz", cycles=0)
        by_reflection, recorder.sizes = max(recorder.sizes[others:]), recorder.sizes[:others]
        tracemalloc.start()
        found = exabragg.Refinement(tmp_path / str(copies), communicator=recorder)
        assert len(found.shots["status"]) == 2 * copies
        found.integrate()
        peaks[copies] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        largest[copies] = max(recorder.sizes), by_reflection
        boxes[copies] = PixelFile(pixels).lattices["boxes"].sum()
    print(largest, peaks, boxes)
    np.testing.assert_allclose(largest[COPIES], largest[1], rtol=0.01)
    assert peaks[COPIES] < 1.1 * peaks[1]
