"""Reflection tables that are no one file: several that are joined, and one that is in memory."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exabragg._base.values import Integers
from exabragg._formats.refl import ReflectionTable
from exabragg._native._model import InputError


def ids_of(table: ReflectionTable, identifiers: Sequence[str], greatest: int) -> Sequence[int]:
    """Each experiment's id or -1: by identifiers if both files have them, and else by position."""
    if table.identifiers and all(identifiers):
        named = {identifier: id_ for id_, identifier in table.identifiers.items()}
        return [named.get(each, -1) for each in identifiers]
    if greatest >= len(identifiers):
        raise InputError(
            f"{table.source} has the id {greatest}, but there are {len(identifiers)} "
            "experiments: give two files of one run of DIALS"
        )
    return range(len(identifiers))


class HeldColumns:
    def __init__(self, columns: Mapping[str, NDArray[Any]]) -> None:
        self._columns, self.names, self.rows = columns, set(columns), len(columns["id"])
        self.identifiers: dict[int, str] = {}

    def column(self, name: str, rows: range) -> NDArray[Any]:
        return self._columns[name][rows.start : rows.stop]

    def shoeboxes(self) -> Iterator[list[NDArray[Any]]]:
        return ([] for _ in range(self.rows))


class JoinedColumns:
    """Its ids are the positions of the experiments, through all files.

    Args:
        identifiers: Those of each table's experiments.
    """

    def __init__(self, tables: list[ReflectionTable], identifiers: list[list[str]]) -> None:
        self._tables, self._firsts = tables, np.cumsum([0, *map(len, tables)])
        self.names = set.intersection(*(table.names for table in tables))
        self.rows = int(self._firsts[-1])
        self.identifiers: dict[int, str] = {}
        self._positions: list[dict[int, int]] = []
        first = 0
        for table, own in zip(tables, identifiers, strict=True):
            ids = ids_of(table, own, int(table.ids.max(initial=0)))
            if max(ids) < 0:
                raise InputError(
                    f"{table.source} does not belong to the experiments that it is paired with: "
                    "give both files of each run of DIALS"
                )
            self._positions.append({id_: n for n, id_ in enumerate(ids, first) if id_ >= 0})
            first += len(own)

    def column(self, name: str, rows: range) -> NDArray[Any]:
        last = len(self._tables) - 1
        begin, end = (self._firsts.searchsorted([rows.start, rows.stop], "right") - 1).clip(0, last)
        found = []
        for number in range(begin, end + 1):
            first = self._firsts[number]
            window = self._tables[number].window(max(rows.start - first, 0), rows.stop - first)
            found.append(self._ids(number, window.ids) if name == "id" else window.column(name))
        return np.concatenate(found)

    def _ids(self, number: int, own: Integers) -> NDArray[np.int32]:
        ids, inverse = np.unique(own, return_inverse=True)
        return np.array([self._positions[number].get(n, -1) for n in ids], np.int32)[inverse]

    def shoeboxes(self) -> Iterator[list[NDArray[Any]]]:
        return ([*(each or ())] for table in self._tables for each in table.shoeboxes())
