"""Each spot's scaled intensity, as an unmerged MTZ file with a batch for each lattice."""

from collections.abc import Iterable

import gemmi
import numpy as np
from numpy.typing import NDArray

from exabragg._base.ranks import Ranks
from exabragg._base.symmetry import from_keys, keys
from exabragg._base.values import Integers
from exabragg._native._model import EV_TIMES_A, InputError
from exabragg._refine import bases
from exabragg._refine.merging.data_set import DataSet
from exabragg._refine.merging.reflections import Reflections
from exabragg._refine.merging.results import empty_mtz

_COLUMNS = {"M/ISYM": "Y", "BATCH": "B", "XDET": "R", "YDET": "R", "I": "J", "SIGI": "Q"}
_MOST_BATCHES = 999_999
"""The header has six digits for a batch's number."""


def batch_numbers(data: DataSet) -> Integers:
    """For each lattice, its row of shots.csv from 1, counted on through the folders."""
    if len(data.merged) > _MOST_BATCHES:
        raise InputError(f"an unmerged MTZ file holds {_MOST_BATCHES:,} lattices: merge fewer")
    counts = [len(run.merged) for run in data.runs]
    return np.asarray(data.lattices["experiment"] + np.repeat(np.cumsum([1, *counts[:-1]]), counts))


def spot_rows(
    data: DataSet, reflections: Reflections, boxes: Integers, ranks: Ranks
) -> NDArray[np.float32]:
    """The columns before I, for these of the rank's boxes. The indices are as they were seen."""
    found, numbers = [np.zeros((0, 7), np.float32)], batch_numbers(data)
    for portion in data.portions(ranks):
        part = portion.run.state.part(portion.ranges)
        batches = np.repeat(numbers[portion.lattices], data.lattices["boxes"][portion.lattices])
        indices = bases.reindexed(part.indices, reflections.setting)
        middles_px = (part.boxes["box"][:, 1::2] + part.boxes["box"][:, 2::2]) / 2
        places_px = np.where(np.isnan(own := part.spots["centroid_px"]), middles_px, own)
        found.append(np.column_stack([indices, np.ones(len(own)), batches, places_px]).astype("f4"))
    return np.concatenate(found)[boxes]


def unmerged_mtz(
    data: DataSet,
    reflections: Reflections,
    rows: Iterable[NDArray[np.float32]],
    wavelength_A: float,
) -> gemmi.Mtz:
    mtz, table = empty_mtz(reflections, "unmerged", wavelength_A), np.concatenate([*rows])
    for label, kind in _COLUMNS.items():
        mtz.add_column(label, kind)
    numbers = batch_numbers(data)
    lattices = np.argsort(numbers)[np.unique(table[:, 4]).astype(np.int64) - 1]
    for lattice in lattices:
        batch = gemmi.Mtz.Batch()
        batch.number, batch.dataset_id = int(numbers[lattice]), mtz.datasets[-1].id
        batch.cell, batch.wavelength = mtz.cell, EV_TIMES_A / data.lattices["energy_eV"][lattice]
        mtz.batches.append(batch)
    seen, places = np.unique(keys(table[:, :3].astype(np.int64)), return_inverse=True)
    asu = gemmi.ReciprocalAsu(reflections.group)
    mapped = (asu.to_asu(index, reflections.operations) for index in from_keys(seen).tolist())
    table[:, :4] = np.array([(*index, symmetry) for index, symmetry in mapped])[places]
    mtz.set_data(table)
    mtz.sort(use_first=5)
    return mtz
