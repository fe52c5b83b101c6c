"""Gives a table the keys that C++ declares, so that no parameter is listed again for the job."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, create_model

from exabragg._experiment.described import forms_of
from exabragg._job.base import TableT
from exabragg._native._model import Form

_ELEMENTS = {"real": float, "whole": int, "flag": bool, "text": str}


def with_keys(
    *kinds: str, required_by: Callable[..., object] | None = None, **types: Any
) -> Callable[[type[TableT]], type[TableT]]:
    """A decorator. A key that the class itself has stays as it is there.

    Args:
        kinds: The structs of parameters, such as "Beam". Those that are parts are left out.
        required_by: The job must give the arguments of this that have no default.
        types: Further optional keys.
    """
    forms = [form for kind in kinds for form in forms_of(kind).values() if form.element != "part"]
    types = {form.name: _type_of(form) for form in forms} | types
    arguments = inspect.signature(required_by).parameters if required_by else {}
    required = {name for name, each in arguments.items() if each.default is each.empty}

    def extend(table: type[TableT]) -> type[TableT]:
        fields: dict[str, Any] = {
            name: (kind, ... if name in required else None)
            for name, kind in types.items()
            if name not in table.model_fields
        }
        return create_model(table.__name__, __base__=table, __module__=table.__module__, **fields)

    return extend


def _type_of(form: Form) -> Any:
    if form.word and form.choices:
        return Literal[(form.word, *form.choices)]
    element = _ELEMENTS[form.element]
    kind: Any = element
    for length in reversed(form.shape):
        bounds = Field() if length < 0 else Field(min_length=length, max_length=length)
        kind = Annotated[list[kind], bounds]
    if form.one_for_all:
        kind = element | kind
    return kind | Literal[form.word] if form.word else kind
