"""The record of what a series was started from, which keeps two jobs' frames apart."""

import hashlib
import json
import tomllib
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from exabragg._base.files import atomically
from exabragg._datasets.output.writer import Request, SeriesWriter
from exabragg._datasets.truth.writer import SeriesTruth
from exabragg._native._model import InputError

_FORMAT_VERSION = 1
_VERSION = "the version of exabragg"
_DRAWS = "the generator of the shots' random numbers"


def manifest_path(request: Request) -> Path:
    return request.folder / "manifest.json"


def owner(request: Request) -> Path | None:
    """Finds the output that owns the request's folder, which set.h5 and set.cbf would share."""
    try:
        return request.path.with_suffix(json.loads(manifest_path(request).read_bytes())["ending"])
    except (OSError, ValueError, KeyError, TypeError):
        return request.path if manifest_path(request).exists() else None


class Manifest:
    """Everything that the frames depend on, by a name that the user knows.

    Comments in the job, and the folder that it lies in, are not part of it.
    """

    def __init__(self, writer: SeriesWriter[Any], truth: SeriesTruth) -> None:
        request = writer.request
        job = request.job
        self.path = manifest_path(request)
        self._ending = request.path.suffix
        self._facts: dict[str, object] = {
            _VERSION: version("exabragg"),
            _DRAWS: "Philox4x32-10",
            "--exact": request.exact,
            **writer.settings,
            **truth.settings,
            **dict(_flattened(tomllib.loads(job.text))),
            **{f"the file {name}": _digest(path) for name, path in job.input_files.items()},
        }

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self._facts, sort_keys=True).encode()).hexdigest()

    def write(self) -> None:
        content = {
            "format_version": _FORMAT_VERSION,
            "ending": self._ending,
            "depends_on": self._facts,
        }
        with atomically(self.path) as staged:
            staged.write_text(json.dumps(content, indent=1) + "\n")

    def require_unchanged(self) -> None:
        try:
            stored = dict(json.loads(self.path.read_bytes())["depends_on"])
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.path} is missing or damaged, so what is there cannot be resumed: "
                "give --overwrite, or another -o"
            ) from None
        if (begun_by := stored.get(_VERSION)) != self._facts[_VERSION]:
            raise InputError(
                f"{self.path.parent} was started by exabragg {begun_by}, whose frames may differ "
                "from this version's: finish it with that one, or give --overwrite or another -o"
            )
        if stored.get(_DRAWS) != self._facts[_DRAWS]:
            raise InputError(
                f"{self.path.parent} was started by a release in which a seed gives other shots: "
                "finish it with that one, or give --overwrite or another -o"
            )
        changed = [key for key in stored | self._facts if stored.get(key) != self._facts.get(key)]
        if changed:
            raise InputError(
                f"{self.path.parent} was started with another value of {', '.join(changed[:5])}: "
                "put that back, or give --overwrite or another -o"
            )


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
