"""Keeping two live runs off the same output, with no help from the file system's locks.

A run puts a hidden file beside its output and then reads those of the others, so of any two runs
at least one sees the other. A killed run's file stays. On the same machine the process table tells
that its run is dead. Elsewhere the file does, because a live run touches it every second.
"""

import glob
import json
import os
import random
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from exabragg._base.files import naming
from exabragg._base.values import note
from exabragg._native._model import InputError

_BEAT_SECONDS = 1.0
_SILENCE_SECONDS = 20.0
_PAUSE_SECONDS = 0.1


class TakenError(InputError):
    """Another run is alive, and writes to the same place."""

    def __init__(self, message: str, process: str = "") -> None:
        super().__init__(message)
        self.process = process


@dataclass(frozen=True)
class _Run:
    """What a run's file says. A single image has no `job`."""

    output: str
    job: str | None
    start: int
    stop: int
    host: str
    pid: int
    process_table: str
    born: str | None

    def clashes_with(self, other: "_Run") -> bool:
        if self.output != other.output:  # The series set.h5 and set.cbf would share a folder.
            return self.job is not None and other.job is not None
        overlap = range(max(self.start, other.start), min(self.stop, other.stop))
        return self.job != other.job or bool(overlap)


@dataclass(frozen=True)
class Claim:
    """A run's right to write. It can be sent to the other ranks."""

    path: Path

    def require_held(self) -> None:
        """A run that was suspended may have been taken for dead, and must then write no more."""
        if not self.path.exists():
            raise RuntimeError(
                f"{self.path} is not there, so another run may have taken over this output, or "
                "the ranks do not all see one folder; once that is put right, the run can resume"
            )


@contextmanager
def claiming(output: Path, frames: range = range(1), job: str | None = None) -> Iterator[Claim]:
    """Claims `frames`. It raises TakenError if a live run has any of them, or makes another job.

    Args:
        job: A digest of all that the frames of a series depend on.
    """
    pid = os.getpid()
    host = socket.gethostname()
    run = _Run(output.name, job, frames.start, frames.stop, host, pid, _process_table(), _born(pid))
    seen: set[Path] = set()
    while True:
        with _announced(output, run) as path:
            rivals = dict(_live_rivals(output, path, run))
            if not rivals:
                yield Claim(path)
                return
        for lasting in rivals.keys() & seen:
            rival = rivals[lasting]
            process = f"process {rival.pid} on {rival.host}"
            raise TakenError(
                f"-o {output}: another run is writing {rival.output} ({process}); "
                "wait for it or stop it, or give another -o",
                process,
            )
        # Runs that start together see each other. Each steps back, and one returns first.
        seen.update(rivals)
        time.sleep(random.SystemRandom().uniform(_PAUSE_SECONDS, 2 * _PAUSE_SECONDS))


@contextmanager
def _announced(output: Path, run: _Run) -> Iterator[Path]:
    path = output.with_name(f".{output.stem}.{secrets.token_hex(6)}.run")
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_BEAT_SECONDS):
            with suppress(OSError):  # The run learns of a lost file before it saves.
                os.utime(path)

    try:
        with naming(output):
            path.write_text(json.dumps(asdict(run)))
        threading.Thread(target=beat, daemon=True).start()
        yield path
    finally:
        ended.set()
        path.unlink(missing_ok=True)


def _live_rivals(output: Path, mine: Path, run: _Run) -> Iterator[tuple[Path, _Run]]:
    """Finds the other runs that are alive, and removes the files of the dead ones."""
    for path in output.parent.glob(f".{glob.escape(output.stem)}.{'[0-9a-f]' * 12}.run"):
        try:
            other = _Run(**json.loads(path.read_bytes()))
            if path == mine or not run.clashes_with(other):
                continue
            if _is_alive(other, path, mine):
                yield path, other
            else:
                path.unlink()
        # Its run has ended, or has not finished the file, and so will yet see this run's.
        except (FileNotFoundError, ValueError):
            continue


def _is_alive(run: _Run, path: Path, mine: Path) -> bool:
    if run.process_table == _process_table():
        return _born(run.pid) == run.born
    last = _touched(path)
    # Both times are the file system's, so the clocks of the two machines need not agree.
    patience = _SILENCE_SECONDS - max(_touched(mine) - last, 0)
    if 0 < patience < _SILENCE_SECONDS - 2 * _BEAT_SECONDS:
        note("waiting %.0f s to be sure that the run on %s has ended", patience, run.host)
    end = time.monotonic() + patience
    while time.monotonic() < end:
        time.sleep(_BEAT_SECONDS / 4)
        if _touched(path) != last:
            return True
    return False


def _touched(path: Path) -> float:
    with path.open("rb") as file:  # NFS gives a cached time unless the file is opened.
        return os.fstat(file.fileno()).st_mtime


def _process_table() -> str:
    """It is equal for processes that can see each other: one boot, container and user."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"
    except FileNotFoundError:  # With no /proc, as in a bare chroot, it can see no other process.
        return secrets.token_hex()


def _born(pid: int) -> str | None:
    """When a process started, which tells it from a later one of its number; None if it is dead."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state in (b"Z", b"X") else fields[18].decode()
