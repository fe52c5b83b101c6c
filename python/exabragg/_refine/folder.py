"""A refinement's folder: one live run writes each result, and replaces only what exabragg wrote."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from exabragg._base.claim import Claim, TakenError, claiming
from exabragg._base.files import making_way, naming, publish, remove_staged, staging_path
from exabragg._base.ranks import Ranks
from exabragg._native._model import InputError

PIXELS_FILE = "pixels.h5"
_CHECKSUMS = "exabragg-checksums.txt"
_STAGES = "integrate", "merge-apart", "merge-together"
"""These may run side by side, but not beside a refinement."""


@contextmanager
def claimed(path: Path, ranks: Ranks, stage: str | None = None) -> Iterator[Claim]:
    """Keeps other runs off a file of pixels and the refinement beside it, or off one stage."""
    first = 0 if stage is None else _STAGES.index(stage)
    stages = range(len(_STAGES) if stage is None else first + 1)[first:]

    def take() -> Claim:
        try:
            return held.enter_context(claiming(path, stages))
        except TakenError as error:
            raise InputError(
                f"another run is working in {path.parent} ({error.process}): "
                "wait for it or stop it, or use another folder"
            ) from None

    with ExitStack() as held:
        yield ranks.on_first(take)


class Results:
    """The files that are made from a refinement, in its folder or elsewhere.

    The folder keeps a checksum of each. A file that has none of them is another program's or was
    edited, so it is moved aside and not replaced.
    """

    def __init__(self, folder: Path, claim: Claim) -> None:
        self._list, self._claim = folder / _CHECKSUMS, claim

    @contextmanager
    def writing(self, path: Path, *, overwrite: bool = False) -> Iterator[Path]:
        """Gives a file to write, which takes the place of `path` if the block succeeds."""
        remove_staged(path)
        staged = staging_path(path)
        try:
            with naming(path):
                yield staged
                self._claim.require_held()
                own, checksum = self._checksums(), _checksum(staged)
                if checksum not in own:
                    with self._list.open("a", errors="backslashreplace") as file:
                        file.write(f"{checksum}  {path.name}\n")
                with making_way([] if overwrite else _others([path], own | {checksum})):
                    publish(staged, path)
        finally:
            staged.unlink(missing_ok=True)

    def write(self, path: Path, content: bytes | str, *, overwrite: bool = False) -> None:
        with self.writing(path, overwrite=overwrite) as staged:
            if isinstance(content, str):
                content = content.encode(errors="backslashreplace")
            staged.write_bytes(content)

    def clearing(self, paths: list[Path]) -> AbstractContextManager[None]:
        """Takes these files away, but puts them back if the block fails."""
        self._claim.require_held()
        return making_way(_others(paths, self._checksums()), paths)

    def _checksums(self) -> set[str]:
        text = self._list.read_text(errors="replace") if self._list.exists() else ""
        return {line.partition(" ")[0] for line in text.splitlines()}


def _others(paths: Iterable[Path], own: set[str]) -> list[Path]:
    return [path for path in paths if path.exists() and _checksum(path) not in own]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
