"""Draw an image as a PNG, with the panels in place and resolution rings."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from exabragg._base.files import destination
from exabragg._base.values import note
from exabragg._datasets.replacing import save_picture
from exabragg._datasets.saved import SavedFrame, is_saved, read_frame
from exabragg._experiment.detector import Detector
from exabragg._job.arrays import read_array
from exabragg._job.loader import Job
from exabragg._native._model import InputError
from exabragg._simulation.view import view
from exabragg._simulation.whitelist import Whitelist

if TYPE_CHECKING:
    from exabragg._refine.viewing import MeasuredFrame


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        type=Path,
        metavar="FILE",
        help="an image, DIALS's .expt file, or a .npy file from simulate",
    )
    add("-o", "--output", type=Path, metavar="PNG", help="default: FILE with the ending .png")
    add("--frame", type=int, default=0, metavar="N", help="the frame or experiment, from 0")
    add("--size", type=int, default=1200, metavar="PIXELS", help="the longer side; default: 1200")
    add(
        "--shoeboxes",
        type=Path,
        metavar="BOXES",
        help="outline a .refl file's boxes, or a .toml job's whitelist or predicted spots",
    )
    add("--experiment", type=int, metavar="ID", help="outline only the .refl's rows with this id")
    add("--images", type=Path, metavar="FOLDER", help="where an .expt's images are, if moved")
    arrays = parser.add_argument_group("for a .npy file, which holds no geometry")
    arrays.add_argument("--job", type=Path, metavar="JOB.toml", help="the job that made it")
    arrays.add_argument("--pixels", type=Path, metavar="LIST.npy", help="as given to simulate")


def run(call: argparse.Namespace) -> None:
    output = call.output or call.file.parent / f"{call.file.stem}.png"
    if output.suffix.lower() != ".png":
        raise InputError(f"-o {output}: give a name that ends in .png")
    frame = _frame(call)
    path = destination("-o", output, [call.file])
    picture = view(
        frame.detector,
        frame.values,
        policy=frame.policy,
        beam=frame.beam,
        shoeboxes=_shoeboxes(call, frame.detector),
        size=call.size,
    )
    save_picture(picture, path)
    note("wrote %s", output)


def _frame(call: argparse.Namespace) -> "SavedFrame | MeasuredFrame":
    suffix = call.file.suffix.lower()
    if call.images and suffix != ".expt":
        raise InputError(f"--images is for .expt files: {call.file} does not need it")
    if suffix != ".npy":
        if call.job or call.pixels:
            raise InputError(f"--job and --pixels are for .npy files: {call.file} needs neither")
        if is_saved(call.file):
            return read_frame(call.file, call.frame)
        # The reader of experiments needs pydantic, which is slow to import.
        from exabragg._refine.viewing import frame_of_experiment, frame_of_file

        if suffix == ".expt":
            return frame_of_experiment(call.file, call.frame, call.images)
        return frame_of_file(call.file, call.frame)
    if call.job is None:
        raise InputError(f"{call.file} holds no geometry: give --job JOB.toml")
    if call.frame != 0:
        raise InputError(f"--frame {call.frame}: {call.file} holds one image")
    job = Job(call.job, pixels=call.pixels)
    return SavedFrame(job.detector, job.shot(0).beam, job.whitelist, read_array("FILE", call.file))


def _shoeboxes(call: argparse.Namespace, detector: Detector) -> Whitelist | None:
    if call.shoeboxes is not None and call.shoeboxes.suffix.lower() != ".toml":
        return Whitelist.from_reflections(call.shoeboxes, detector, experiment=call.experiment)
    if call.experiment is not None:
        raise InputError("--experiment selects from a .refl file: give --shoeboxes FILE.refl")
    if call.shoeboxes is None:
        return None
    job = Job(call.shoeboxes)
    if job.whitelist is not None:
        return job.whitelist
    if call.frame >= job.shots.count:
        raise InputError(f"--shoeboxes {job.path} has no frame {call.frame}: give the file's job")
    shot = job.shot(call.frame)
    return Whitelist.from_spots(
        job.detector,
        shot.beam,
        shot.lattices,
        scan=shot.scan,
        method=shot.method,
        d_min_A=shot.d_min_A,
    )
