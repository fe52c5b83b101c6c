"""Reflection files: MTZ, SF-mmCIF and text. A file's content shows its format."""

import re
from collections.abc import Sequence

from numpy.typing import ArrayLike

from exabragg._base.symmetry import Symmetry
from exabragg._base.values import PathLike
from exabragg._formats.cif import CIF_BLOCK, reading
from exabragg._formats.compressed import as_text, content_of
from exabragg._formats.reflection_cif import cif_columns
from exabragg._formats.reflection_columns import ModelGivenError, choose, reflections
from exabragg._formats.reflection_lists import AmplitudeList
from exabragg._formats.reflection_mtz import mtz_columns
from exabragg._formats.reflection_text import text_reflections
from exabragg._formats.tables import existing_file
from exabragg._native._model import InputError

_KEY = "structure_factors.files"


def read_reflections(
    path: PathLike,
    column: str | Sequence[str] | None,
    unit_cell: ArrayLike | None,
    space_group: str | int | None,
) -> AmplitudeList:
    source, file = f"{_KEY}: {path}", existing_file(_KEY, path)
    with reading(source, "a reflection file"):
        content = content_of(source, file)
        head = as_text(content[: 1 << 16])
        if head.startswith("MTZ ") and "\0" in head:
            columns = mtz_columns(source, file, content, overridden=space_group is not None)
        elif CIF_BLOCK.search(head):
            columns = cif_columns(source, as_text(content), overridden=space_group is not None)
        elif re.search(r"^(CRYST1|ATOM  |HETATM|HEADER    )", head, re.M):
            raise ModelGivenError(f"{source} is a model: give it as structure_factors.model")
        else:
            symmetry = Symmetry().overridden(unit_cell, space_group)
            return text_reflections(source, as_text(content), column, symmetry)
    choice = choose(source, columns, column)
    symmetry = choice[0].symmetry.overridden(unit_cell, space_group)
    if symmetry.operations is None:
        raise InputError(f"{source} names no space group: give structure_factors.space_group")
    return reflections(source, choice, symmetry)
