"""TOML files as users save them."""

import tomllib
from pathlib import Path
from typing import Any

from exabragg._native._model import InputError

_MOST_BYTES = 64 << 20


def read_toml(path: Path, noun: str) -> tuple[str, dict[str, Any]]:
    """Gives the text and its content. Messages call the file a `noun`, and do not name it."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise InputError(f"a {noun} has at most {_MOST_BYTES >> 20} MB: give a TOML file")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the {noun} ({error.strerror})") from None
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text: give a TOML file, saved as UTF-8") from None
    try:
        return text, tomllib.loads(text, parse_float=_number)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid TOML: {error}") from None


def _number(text: str) -> float:
    """Reads a number, so that a whole one may also be written as 2.0 or 1e5."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
