"""How a run responds to Ctrl-C and SIGTERM."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    """A signal ended the run. `status` is the exit status that a shell would give."""

    def __init__(self, number: int, outcome: str = "") -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}{outcome}")
        self.status = 128 + number


@contextmanager
def _handled_by(
    handler: Callable[[int, FrameType | None], None] | signal.Handlers,
) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def ending_at_once() -> Iterator[None]:
    """Lets a signal kill work that leaves nothing behind, whichever library it is in."""
    with _handled_by(signal.SIG_DFL):
        yield


@contextmanager
def deferred() -> Iterator[list[int]]:
    """Lists the signals that come, in place of acting on them. A second Ctrl-C acts at once."""
    received: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        received.append(number)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with _handled_by(note):
        yield received


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Lets short work end before a signal raises Stopped, so that it leaves no file behind."""
    with deferred() as received:
        yield
    if received:
        raise Stopped(received[0])


def leave_if_busy(status: int) -> None:
    """Ends the process now if a thread still works, since Python's own exit would wait for it."""
    for thread in threading.enumerate():
        if thread.name.startswith("exabragg"):
            thread.join(0.5)
            if thread.is_alive():
                os._exit(status)
