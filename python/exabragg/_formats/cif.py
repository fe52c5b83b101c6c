"""What the readers of models and reflections share: gemmi's errors, and CIF documents."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import gemmi

from exabragg._base.values import warn
from exabragg._native._model import InputError

CIF_BLOCK = re.compile(r"^[ \t]*data_\S*\s+(#.*\s+)*(_|loop_)", re.I | re.M)


@contextmanager
def reading(source: str, expected: str) -> Iterator[None]:
    """Turns what gemmi raises for a damaged file into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (RuntimeError, ValueError, IndexError, OSError) as error:
        cause = re.sub(r"^string:(\d+)\S*", r"line \1:", str(error))
        raise InputError(f"{source} is cut short, damaged or not {expected} ({cause})") from None


def cif_document(source: str, text: str) -> gemmi.cif.Document:
    document = gemmi.cif.read_string(text)
    *before, last = text[-4000:].split("\n")[-11:]
    if last.strip() and not last.lstrip().startswith("#"):
        # The archive ends every row with a space.
        if len(before) == 10 and all(line.endswith(" ") for line in before) and last[-1] != " ":
            raise ValueError("its last row is not whole; if it is, add a line break")
        warn(f"{source} ends without a line break, and may be cut short")
    return document


def texts(block: gemmi.cif.Block, *tags: str) -> list[str]:
    """The values of the first of `tags` that has any, with "" for an unknown one.

    A tag is written as in mmCIF. Small-molecule CIF has an underscore in place of its dot.
    """
    for tag in tags:
        for spelling in (tag, tag.replace(".", "_")):
            found = [gemmi.cif.as_string(value) for value in block.find_values(spelling)]
            if any(found):
                return found
    return []
