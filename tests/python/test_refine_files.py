"""A refinement's folder: nothing in it is stale, damaged in silence, or lost."""

import csv
import io
import resource
import shutil
import subprocess
from pathlib import Path

import gemmi
import h5py
import numpy as np
import pytest

import exabragg
from commands import COMMAND, contents, run
from exabragg._base.ranks import Ranks
from exabragg._refine.checkpoints import Checkpoints
from exabragg._refine.folder import claimed
from exabragg._refine.pixel_file import PixelFile
from exabragg._refine.preparing import reader, saving
from exabragg._refine.state import load_state
from exabragg._refine.writing.shots import csv_text
from stills import FEW, QUICK, Stills


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    stills = Stills(tmp_path_factory.mktemp("made"), 2, **FEW)
    refined = exabragg.refine(
        *stills.files, output=stills.folder / "out", amplitudes=stills.mtz, settings=QUICK
    )
    refined.integrate()
    refined.merge(stills.folder / "out/merged.mtz")
    return stills


@pytest.fixture
def stills(made, tmp_path):
    """A copy of the images and of their refinement."""
    return made.copied(tmp_path / "copy")


def refine(stills, **options):
    common = {"output": stills.folder / "out", "amplitudes": stills.mtz, "settings": QUICK}
    return exabragg.refine(*stills.files, **common | options)


def counts_in(path):
    file = PixelFile(path)
    return file.read(file.parts).counts


def test_images_that_changed_are_refused_and_take_the_old_results_with_them(stills, caplog):
    out = stills.folder / "out"
    opened = refine(stills)  # These are copies of the images, so they agree.
    assert (out / "integrated.refl").exists()
    with caplog.at_level("INFO", "exabragg"):
        refine(stills)
    assert "no image is read" in caplog.text

    stills.change_frame(1, lambda counts: np.random.default_rng(0).binomial(counts, 0.5))
    before, scales = contents(out), opened.shots["scale_um3"]
    with pytest.raises(exabragg.InputError, match="pixels of other images"):
        refine(stills)
    assert contents(out) == before
    ratios = refine(stills, overwrite=True).shots["scale_um3"] / scales
    np.testing.assert_allclose(ratios, [1, 0.5], rtol=0.05)
    assert not [*out.glob("integrated*"), *out.glob("*.old-*"), *out.glob(".*")]
    with pytest.raises(exabragg.InputError, match="refined anew"):
        opened.integrate()


def test_a_refinement_needs_its_images_no_more(stills):
    stills.images.unlink()
    assert set(refine(stills).shots["status"]) == {"converged"}


def test_a_failed_read_resumes_only_with_images_that_are_unchanged(tmp_path, monkeypatch):
    for module in (reader, saving):
        monkeypatch.setattr(module, "IMAGES_IN_A_PART", 1)
    stills = Stills(tmp_path, 3, name="stills.cbf", **FEW)
    frames = sorted(stills.files[0].parent.glob("*.cbf"))
    exabragg.save_pixels(*stills.files, tmp_path / "right.h5")
    right = [frame.read_bytes() for frame in frames]
    frames[0].write_bytes(right[1])
    frames[2].write_text("no image")
    with pytest.raises(exabragg.InputError, match=frames[2].name):
        exabragg.save_pixels(*stills.files, tmp_path / "again.h5")
    for number in (0, 2):
        frames[number].write_bytes(right[number])
    read, part = [], reader.Reader.part
    monkeypatch.setattr(reader.Reader, "part", lambda *a: read.append(a[1]) or part(*a))
    exabragg.save_pixels(*stills.files, tmp_path / "again.h5")
    assert read == [0, 2]
    np.testing.assert_array_equal(*(counts_in(tmp_path / n) for n in ("right.h5", "again.h5")))


def test_a_live_run_keeps_others_out(stills, capsys):
    out = stills.folder / "out"
    merge = "merge", out, "-o", out / "merged.mtz"
    save = "refine", *stills.files, "-o", out, "--overwrite"
    with claimed(out / "pixels.h5", Ranks(None, False)):
        for command in (save, (*save, "--pixels-only"), ("integrate", out), merge):
            assert run(*command) == 2
            assert "another run is working in" in capsys.readouterr().err
    with claimed(out / "pixels.h5", Ranks(None, False), "integrate"):
        assert [run(*each) for each in (save, ("integrate", out), merge)] == [2, 2, 0]


def test_only_unedited_results_are_replaced(stills):
    out = stills.folder / "out"
    refined = refine(stills)
    refined.merge(out / "merged.mtz", anomalous=False)
    assert not list(out.glob("*.old-*"))

    mtz = gemmi.read_mtz_file(str(out / "merged.mtz"))
    mtz.set_data(np.array(mtz)[1:])
    mtz.write_to_file(str(out / "merged.mtz"))
    for name in ("integrated.refl", "shots.csv"):
        (out / name).write_text(f"the user's {name}")
    mine = {n: (out / n).read_bytes() for n in ("merged.mtz", "integrated.refl", "shots.csv")}
    for step in (
        refined.integrate,
        lambda: refine(stills),
        lambda: refined.merge(out / "merged.mtz"),
    ):
        with pytest.warns(exabragg.InputWarning, match="moved aside"):
            step()
    assert {path.stem: path.read_bytes() for path in out.glob("*.old-1")} == mine
    with pytest.raises(exabragg.InputError, match="has images"):
        exabragg.save_pixels(*stills.files, stills.images, overwrite=True)


def everything_in(folder):
    """All that a later stage may read."""
    load_state(folder)
    found = {}
    for name in ("pixels.h5", "refinement.h5"):
        with h5py.File(folder / name) as file:
            found[name] = repr(dict(file.attrs))
            names = []
            file.visit(names.append)
            for each in names:
                if isinstance(file[each], h5py.Dataset):
                    found[name, each] = np.asarray(file[each][()]).tobytes()
    return found


@pytest.mark.parametrize("name", ["pixels.h5", "refinement.h5"])
def test_no_damage_goes_unseen(stills, name):
    out, random = stills.folder / "out", np.random.default_rng(0)
    whole, content, seen = everything_in(out), (out / name).read_bytes(), 0
    for number, at in enumerate(np.linspace(0, len(content) - 512, 80).astype(int)):
        damaged = bytearray(content)
        if number % 2:
            damaged[at : at + 512] = bytes(512)
        else:
            damaged[at] ^= 1 << random.integers(8)
        (out / name).write_bytes(damaged)
        try:
            assert everything_in(out) == whole, at
        except (exabragg.InputError, OSError, KeyError, RuntimeError):
            seen += 1
    assert seen > 40


def test_damaged_pixels_are_named(stills, capsys):
    path = stills.folder / "out/pixels.h5"
    with h5py.File(path) as file:
        chunk = file["counts"].id.get_chunk_info(0)
    with path.open("r+b") as file:
        file.seek(chunk.byte_offset)
        file.write(bytes(chunk.size))
    assert run("integrate", path.parent) == 2
    assert "pixels.h5 is damaged" in capsys.readouterr().err


def test_a_damaged_checkpoint_is_made_again(tmp_path):
    saved = Checkpoints(tmp_path, "stage", "0")
    saved.save("part", {"values": np.arange(100.0)})
    (path,) = tmp_path.rglob("*.npz")
    path.write_bytes(path.read_bytes().replace(np.float64(50).tobytes(), bytes(8)))
    with pytest.raises(RuntimeError, match="give the command again"):
        saved["part"]
    assert "part" not in saved


@pytest.mark.parametrize("resumed", [False, True])
def test_a_full_disk_is_not_blamed_on_the_images(stills, monkeypatch, resumed):
    command = "refine", *stills.files, "--pixels-only", "-o", stills.folder / "new"
    if resumed:  # The parts are saved, so it is the file of pixels that cannot be written.
        monkeypatch.setattr(Checkpoints, "clear", lambda _: None)
        assert run(*command) == 0
        (stills.folder / "new/pixels.h5").unlink()
    done = subprocess.run(
        [*COMMAND, *command],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert done.stderr.endswith(("pixels.h5" if resumed else ".npz") + ": File too large\n")


def test_any_text_stays_in_its_cell():
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("\r\n\t \"',;=+-@a"), 4)) for _ in range(500)]
    text = csv_text({"identifier": np.array(texts), "number": -np.arange(500)})
    _, *rows = csv.reader(io.StringIO(text, newline=""))
    assert [row[1] for row in rows] == [str(-n) for n in range(500)]
    for given, (cell, *_) in zip(texts, rows, strict=True):
        assert cell in (given, f"'{given}")
        assert not cell.lstrip().startswith(tuple("=+-@"))


def test_the_refinement_of_a_release_integrates_and_merges(released, tmp_path):
    folder = Path(shutil.copytree(released / "b7a8de7/refined", tmp_path / "refined"))
    refined = exabragg.Refinement(folder)
    assert refined.integrate() > 200
    assert refined.merge(tmp_path / "merged.mtz")["reflections"][-1] > 100
