"""What every table of the job file shares: strict keys, paths, and the wording of errors."""

import difflib
import reprlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

import pydantic
from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo
from pydantic_core import ErrorDetails, PydanticCustomError

from exabragg._native._model import InputError

T = TypeVar("T")
TableT = TypeVar("TableT", bound="Table")


@dataclass
class _Reading:
    folder: Path
    files: dict[str, Path] = field(default_factory=dict)


def _input_file(name: object, info: ValidationInfo) -> Path:
    assert isinstance(info.context, _Reading)
    if not isinstance(name, str):
        raise ValueError("give a file's name, in quotes")
    path = info.context.folder / name
    try:
        path.open("rb").close()
    except OSError as error:
        raise ValueError(
            f"cannot read {path} ({error.strerror}); give a path relative to the job file"
        ) from None
    info.context.files[name] = path
    return path


InputFile: TypeAlias = Annotated[Path, BeforeValidator(_input_file)]
"""A readable file, named relative to the job. Its content is part of the job's fingerprint."""
Box: TypeAlias = Annotated[list[int], Field(min_length=5, max_length=5)]
OneOrMore: TypeAlias = Annotated[
    list[T],
    Field(min_length=1),
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
]
"""A list, where one entry may stand without brackets: `[table]` as well as `[[table]]`."""


class Table(pydantic.BaseModel):
    """A table of the job file. A validator refuses a value by raising ValueError with a remedy."""

    model_config = ConfigDict(
        strict=True, frozen=True, allow_inf_nan=False, protected_namespaces=(), defer_build=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: object) -> object:
        known = [spec.alias or name for name, spec in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                context = {"key": key, "remedy": _nearest(key, known)}
                raise PydanticCustomError("unknown_key", "{remedy}", context)
        return given

    def get(self, key: str) -> Any:
        """Any key, also one that `with_keys` added. It is None if the job does not set it."""
        return getattr(self, key)

    def given(self, *, but: tuple[str, ...] = ()) -> dict[str, Any]:
        """The keys that the job sets, as arguments for a class that has the defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set - set(but)}


def parse(
    kind: type[TableT], content: dict[str, Any], folder: Path
) -> tuple[TableT, dict[str, Path]]:
    """Checks `content` as a table, and also gives its files by the names that it has for them."""
    reading = _Reading(folder)
    try:
        table = kind.model_validate(content, context=reading)
    except pydantic.ValidationError as error:
        raise InputError(_explain(error.errors(), content)) from None
    return table, reading.files


def _nearest(key: str, known: list[str]) -> str:
    by_lower_case = {name.lower(): name for name in known}
    completions = [name for name in by_lower_case if name.startswith(f"{key.lower()}_")]
    close = completions or difflib.get_close_matches(key.lower(), by_lower_case, n=1)
    if close:
        return f"did you mean {' or '.join(by_lower_case[name] for name in close)}?"
    return f"the keys here are {', '.join(known)}"


def _steps(error: ErrorDetails, content: object) -> list[str]:
    """The way to an error through the job, without the steps that name members of a union."""
    steps = []
    for step in error["loc"]:
        if isinstance(content, dict) and step in content:
            steps.append(f".{step}")
            content = content[step]
        elif isinstance(content, list) and isinstance(step, int) and step < len(content):
            steps.append(f"[{step}]")
            content = content[step]
    if error["type"] == "missing":
        steps.append(f".{error['loc'][-1]}")
    elif error["type"] == "unknown_key":
        steps.append(f".{error['ctx']['key']}")
    return steps


def _remedy(error: ErrorDetails) -> str:
    context = error.get("ctx", {})
    match error["type"]:
        case "value_error":
            return str(context["error"])
        case "model_type" | "dict_type":
            return "give a table"
        case "int_type":
            return "give a whole number"
        case "too_short":
            return f"give a list of at least {context['min_length']}"
        case "too_long":
            return f"give a list of at most {context['max_length']}"
    return error["msg"].replace("Input should be", "give").replace("a valid ", "a ")


def _explain(errors: list[ErrorDetails], content: dict[str, Any]) -> str:
    """Words the first fault. For a key with several forms, it is that of the closest form."""
    located = [(_steps(error, content), error) for error in errors]
    first = located[0][0]
    steps, error = max(
        (each for each in located if each[0][: len(first)] == first), key=lambda each: len(each[0])
    )
    key = "".join(steps).removeprefix(".")
    if error["type"] == "missing":
        return f"{key} is missing: add it"
    if error["type"] == "unknown_key":
        return f"{key} is not a known key: {error['msg']}"
    remedies = dict.fromkeys(_remedy(other) for at, other in located if at == steps)
    remedy = ", or ".join(remedies).replace(", or give ", ", or ")
    if isinstance(error["input"], dict) and error["type"] == "value_error":
        return f"{key}: {remedy}" if key else remedy
    return f"{key} = {_SHORT.repr(error['input'])}: {remedy}"


_SHORT = reprlib.Repr()
_SHORT.maxstring = 200
