"""The public face of a twin. Its stages are slow to import, so they are imported on use."""

from dataclasses import dataclass
from pathlib import Path

from exabragg._base.checks import integer_within
from exabragg._base.values import Floats, PathLike
from exabragg._refine.refinement import Refinement

_MOST_SHOTS = 10**9


@dataclass(frozen=True)
class Twin:
    """The files of a twin, and how its refined stills compare with up to six measured ones.

    Attributes:
        job: For `Series.from_job` or `exabragg simulate`.
        picture: The still of the median correlation, beside the measured one.
        background_errors: For each, the greatest relative error of the background in 20 rings.
        correlations: For each, that of the pixels which stand out by 5 σ in either image.
    """

    job: Path
    picture: Path
    background_errors: Floats
    correlations: Floats


def twin(
    refinement: Refinement | PathLike,
    output: PathLike,
    *,
    count: int | None = None,
    images: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Twin:
    """Writes a job whose images are like the measured ones, with all the files that it reads.

    Args:
        refinement: A finished one, or its folder. Some of its images are read again.
        output: The folder for the job.
        count: Draws so many new shots from the stills' distributions. By default the shots are
            the refined stills themselves.
        images: The folder that holds the images, and any masks and maps, if they have moved.
        overwrite: Replaces an earlier twin. A file that was edited is moved aside.
        progress: Shows a bar on a terminal.
    """
    from exabragg._twin.making import JOB, PICTURE, make_twin

    if count is not None:
        count = integer_within("count", count, 1, _MOST_SHOTS)
    if not isinstance(refinement, Refinement):
        refinement = Refinement(refinement)
    folder = Path(output)
    found = make_twin(
        refinement._state, folder, count, images, overwrite=overwrite, progress=progress
    )
    return Twin(folder / JOB, folder / PICTURE, *found)
