"""Spectra from tables beside the images, against those that NXmx itself records."""

import json

import h5py
import numpy as np
import pytest

import exabragg
import streams
from commands import run
from exabragg._refine.pixel_file import PixelFile
from stills import FEW, Stills

SASE = 'spectrum = {shape = "sase", energy_eV = 9500, bandwidth_eV = 25, channels = 9}'


def saved_spectra(path):
    file = PixelFile(path)
    return file.read(file.parts).spectra.reshape(len(file.lattices), -1, 2)


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    """Their images have lost the spectra that are in `recorded`, as [shot, channel, either]."""
    made = Stills(tmp_path_factory.mktemp("spectra"), 3, beam=SASE, **FEW)
    exabragg.save_pixels(*made.files, made.folder / "recorded.h5")
    made.recorded = saved_spectra(made.folder / "recorded.h5")
    with h5py.File(made.images, "r+") as file:
        beam = file["entry/instrument/beam"]
        beam.clear()
        beam["incident_wavelength"] = 1.3051
        beam["incident_wavelength"].attrs["units"] = "angstrom"
    return made


def write(path, spectra, shift_eV=0):
    np.savetxt(path, np.column_stack([spectra[0, :, 0] + shift_eV, *spectra[..., 1]]))
    return path


@pytest.mark.parametrize("pattern", ["all.txt", "{image}.txt", "{image}-{frame}.txt"])
def test_each_shot_gets_its_own_spectrum_on_the_calibrated_axis(stills, tmp_path, pattern):
    dark = stills.recorded[:1] * [1, 0]  # A frame that was not indexed.
    for name in ("all.txt", "stills.txt"):
        write(tmp_path / name, np.concatenate([stills.recorded, dark]), 4)
    for frame in range(3):
        write(tmp_path / f"stills-{frame}.txt", stills.recorded[[frame]], 4)
    options = "--spectra", tmp_path / pattern, "--pixels-only", "-o", tmp_path
    assert run("refine", *stills.files, *options) == 0
    np.testing.assert_allclose(saved_spectra(tmp_path / "pixels.h5"), stills.recorded, rtol=2e-6)


def test_one_spectrum_serves_all_shots_of_a_fit(stills):
    write(stills.folder / "one.txt", stills.recorded[1:2])
    given = {"images": True, "crystal": {"domain_size_A": 1000}, "shift_spectra": False}
    for shot in exabragg.Shoeboxes(*stills.files, spectra="{folder}/one.txt", **given):
        np.testing.assert_allclose(shot.beam.spectrum.weights, stills.recorded[1, :, 1])
    with pytest.raises(exabragg.InputError, match="spectra has no use without images"):
        exabragg.Shoeboxes(*stills.files, spectra="{folder}/one.txt")


def test_a_stream_takes_the_columns_of_its_events(stills, tmp_path):
    stream = stills.folder / "run.stream"
    stream.write_text(streams.head(streams.geometry_of(stills)) + streams.chunks_of(stills)[2])
    given = {"spectra": write(tmp_path / "all.txt", stills.recorded)}
    settings = {"pixels": {"shift_spectra": False}}
    exabragg.save_pixels(stream, None, tmp_path / "pixels.h5", settings=settings, **given)
    np.testing.assert_allclose(saved_spectra(tmp_path / "pixels.h5"), stills.recorded[2:])


def test_saved_pixels_are_not_taken_for_those_of_other_spectra(stills, tmp_path):
    table, path = write(tmp_path / "all.txt", stills.recorded), tmp_path / "pixels.h5"
    for _ in range(2):
        exabragg.save_pixels(*stills.files, path, spectra=table)
    write(table, stills.recorded[::-1])
    for spectra in (table, None):
        with pytest.raises(exabragg.InputError, match="exists, and has the pixels of other"):
            exabragg.save_pixels(*stills.files, path, spectra=spectra)
    with pytest.raises(exabragg.InputError, match="spectra has no use with a file of pixels"):
        exabragg.refine(path, output=tmp_path / "out", spectra=table)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("{image}.dat", lambda s: s, r"no file .*stills\.dat"),
        ("0.txt", lambda s: s[:2], "has 2 spectra, and is for frame 2"),
        ("0.txt", lambda s: s * [[[1, 1]], [[1, 0]], [[1, 1]]], r"0\.txt, frame 1"),
        ("0.txt", lambda s: s / 1000, "spectra: .* has no energy in eV"),
        ("0.txt", lambda s: s * 2, "correct the one that is wrong"),
    ],
)
def test_tables_that_do_not_fit_are_refused(stills, tmp_path, name, change, message):
    write(tmp_path / "0.txt", change(stills.recorded))
    with pytest.raises(exabragg.InputError, match=message):
        exabragg.save_pixels(*stills.files, tmp_path / "pixels.h5", spectra=tmp_path / name)


def test_the_frames_of_two_files_do_not_share_a_table(stills, tmp_path):
    own = stills.copied(tmp_path / "copy")
    (own.folder / "other.h5").write_bytes(own.images.read_bytes())
    own.document["imageset"][-1] = json.loads(
        json.dumps(own.document["imageset"][-1]).replace("stills.h5", "other.h5")
    )
    own.save()
    table = write(tmp_path / "all.txt", stills.recorded)
    with pytest.raises(exabragg.InputError, match="would both take their spectra from"):
        exabragg.save_pixels(*own.files, tmp_path / "pixels.h5", spectra=table)
