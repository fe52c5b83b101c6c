"""What the command prints. Notes, warnings and errors take a line each, on standard error."""

import io
import logging
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from exabragg._base.values import InputWarning
from exabragg._datasets.batch.signals import Stopped
from exabragg._native._model import InputError

_log = logging.getLogger("exabragg")
_MOST_WARNINGS = 50


@contextmanager
def showing_messages() -> Iterator[None]:
    shown: set[str] = set()

    def show_warning(message: Warning | str, *_: object, **__: object) -> None:
        """Shows each warning once, and only so many, since a series may warn of every shot."""
        if str(message) not in shown and len(shown) < _MOST_WARNINGS:
            shown.add(str(message))
            _log.warning("warning: %s", message)
            if len(shown) == _MOST_WARNINGS:
                _log.warning("further warnings are not shown")

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A file's name may be in any encoding.
            stream.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("exabragg: %(message)s"))
    level = _log.level
    _log.setLevel(logging.INFO)
    _log.addHandler(handler)
    try:
        with warnings.catch_warnings(action="always", category=InputWarning):
            warnings.showwarning = show_warning
            yield
    finally:
        _log.removeHandler(handler)
        _log.setLevel(level)


def show_only_errors() -> None:
    _log.setLevel(logging.ERROR)


def exit_status(error: BaseException, who: str = "exabragg") -> int:
    """Prints `error`. Only a fault of exabragg's own gets a traceback."""
    status = 1
    match error:
        case InputError():
            status, message = 2, f"error: {error}"
        case Stopped():
            status, message = error.status, str(error)
        case OSError(filename=str()):
            message = f"error: {error.filename}: {error.strerror}"
        case MemoryError():
            message = f"error: out of memory: {error}"
        case OSError() | RuntimeError() | ImportError():
            message = f"error: {error}"
        case _:
            message = "error: " + "".join(traceback.format_exception(error))
    notes = getattr(error, "__notes__", ())
    sys.stderr.write("\n".join([f"{who}: {message}", *notes, ""]))
    return status


def print_facts(facts: Iterable[tuple[str, object]]) -> None:
    for name, value in facts:
        print(f"{name:<11} {value}", flush=True)
