"""The files of a series' folder, whose names alone say which frames are finished."""

import re
from pathlib import Path

from exabragg._base import files


class NumberedFiles:
    """Files whose names hold their frames' numbers. Making this object touches no file.

    Args:
        finished: A pattern whose groups are a file's first and last number, or its only one.
        staged: That of the files which are still being written, with their first number.
    """

    def __init__(self, folder: Path, finished: str, staged: str) -> None:
        self._folder = folder
        self._finished, self._staged = re.compile(finished), re.compile(staged)

    def finished(self) -> list[tuple[range, Path]]:
        """Lists the finished files, by their first numbers and then with the longest first."""
        found = self._matching(self._finished)
        return sorted(found, key=lambda each: (each[0].start, -each[0].stop))

    def remove_leftovers(self, within: range) -> None:
        """Removes the staged files whose first number is `within`."""
        for numbers, path in self._matching(self._staged):
            if numbers.start in within:
                path.unlink(missing_ok=True)

    def remove_all(self) -> None:
        for _, path in self._matching(self._finished) + self._matching(self._staged):
            path.unlink(missing_ok=True)

    def _matching(self, pattern: re.Pattern[str]) -> list[tuple[range, Path]]:
        return [
            (range(int(name[1]), int(name[pattern.groups]) + 1), path)
            for path in self._folder.glob("*")
            if (name := pattern.fullmatch(path.name))
        ]


class PartFiles(NumberedFiles):
    """Files of consecutive frames, such as frames_000000-000007.h5."""

    def __init__(self, folder: Path, stem: str, ending: str) -> None:
        finished = rf"{stem}_(\d+)-(\d+){re.escape(ending)}"
        super().__init__(folder, finished, rf"\.{stem}_(\d+)\.\w+\.partial")
        self._stem, self._ending = stem, ending

    def staging_path(self, first: int) -> Path:
        return files.staging_path(self._folder / f"{self._stem}_{first:06d}")

    def publish(self, staged: Path, first: int, last: int) -> None:
        files.publish(staged, self._folder / f"{self._stem}_{first:06d}-{last:06d}{self._ending}")
