"""Neither a rank's memory nor any message grows with the boxes of the other ranks."""

import copy
import pickle
import tracemalloc

import numpy as np

import exabragg
from exabragg._fit.measured import spots
from exabragg._refine import pixel_file, state
from exabragg._refine.pixel_file import PixelFile
from exabragg._refine.preparing import reader, saving
from stills import FEW, QUICK, Stills

FEWER, MORE = 3, 12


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


def repeated(stills, copies, folder):
    """Each copy of the stills has images of its own, by a link."""
    other, count = copy.deepcopy(stills), len(stills.document["experiment"])
    entries, imagesets = other.document["experiment"], other.document["imageset"]
    other.document["experiment"], other.document["imageset"] = [], []
    for number in range(copies):
        (link := stills.folder / f"{copies}-{number}.h5").symlink_to(stills.images)
        first = len(other.document["imageset"])
        other.document["imageset"] += [each | {"images": [str(link)]} for each in imagesets]
        other.document["experiment"] += [
            e | {"identifier": f"{number}-{i}", "imageset": first + e["imageset"]}
            for i, e in enumerate(entries)
        ]
    other.columns = {name: np.concatenate([each] * copies) for name, each in stills.columns.items()}
    other.columns["id"] += count * np.repeat(np.arange(copies), len(stills.columns["id"]))
    other.files = folder / f"{copies}.expt", folder / f"{copies}.refl"
    other.save()
    return other.files


def peak_of(work, *arguments, **keywords):
    tracemalloc.start()
    try:
        work(*arguments, **keywords)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_messages_and_memory_do_not_grow_with_the_boxes(tmp_path, monkeypatch):
    for module in (pixel_file, reader, saving):
        monkeypatch.setattr(module, "IMAGES_IN_A_PART", 1)
    monkeypatch.setattr(state, "room_for_pixels", lambda: 0)  # A GPU takes many parts at once.
    monkeypatch.setattr(state, "_BATCHES_AT_ONCE", 1)
    monkeypatch.setattr(spots, "ROWS_AT_ONCE", 500)
    monkeypatch.setattr(spots, "_SAMPLE", 2)
    symmetry = 'unit_cell = [60, 60, 80, 90, 90, 90]\nspace_group = "P 4"'
    stills, found = Stills(tmp_path / "stills", 1, symmetry=symmetry, **FEW), {}
    for copies in (FEWER, MORE):
        recorder, folder = Recorder(), tmp_path / str(copies)
        files, settings = repeated(stills, copies, tmp_path), QUICK | {"shared_shots": 1}
        options = {"amplitudes": stills.mtz, "settings": settings, "communicator": recorder}
        refinement = exabragg.refine(*files, output=folder, **options)
        peaks = [
            peak_of(exabragg.save_pixels, *files, tmp_path / f"{copies}.h5"),
            peak_of(lambda f=folder: exabragg.Refinement(f).shots),
            peak_of(refinement.integrate),
        ]
        others = len(recorder.sizes)
        refinement.merge(folder / "merged.mtz", cycles=0)
        messages = max(recorder.sizes[:others]), max(recorder.sizes[others:])
        found[copies] = PixelFile(folder / "pixels.h5").lattices["boxes"].sum(), *messages, *peaks
    boxes, *growth = np.subtract(found[MORE], found[FEWER])
    assert boxes > 3000
    assert growth[:2] == [0, 0]
    # The models of the lattices grow. A box's record alone would have more bytes than this.
    assert max(growth[2:]) / boxes < 0.5 * pixel_file.BOX.itemsize
