"""A file of several models, which together stand for one crystal's disorder."""

import gemmi
import numpy as np

from exabragg._base.values import note
from exabragg._native._model import InputError

_ROUNDING = 0.00501
"""A PDB file has two decimals for an occupancy."""
_NEARLY_WHOLE = 0.025
_FARTHEST_A = 5
"""The centres of an ensemble's models lie closer together than this."""


def ensemble_share(source: str, structure: gemmi.Structure) -> float:
    """The factor on every occupancy, with which the models add up to one crystal."""
    count = len(structure)
    if count == 1:
        return 1
    fullest = np.array([max((p.atom.occ for p in each.all()), default=0) for each in structure])
    is_rounded = (
        np.ptp(fullest) == 0 and fullest[0] > 0 and abs(fullest[0] - 1 / count) <= _ROUNDING
    )
    if is_rounded and abs(fullest.sum() - 1) > _NEARLY_WHOLE:
        note("%s: its %d models add, with %.3g taken as 1/%d", source, count, fullest[0], count)
        return float(1 / fullest.sum())
    if fullest.sum() <= 1 + count * _ROUNDING:
        note("%s: its %d models add, each with its own occupancies", source, count)
        return 1
    centres = np.array([each.calculate_center_of_mass().tolist() for each in structure])
    apart_A = np.linalg.norm(centres - centres[0], axis=1).max()
    if (fullest == 1).all() and apart_A < _FARTHEST_A:
        note("%s: its %d models are averaged", source, count)
        return 1 / count
    raise InputError(
        f"{source} holds {count} models, up to {apart_A:.3g} Å apart, whose occupancies add up to "
        f"{fullest.sum():.3g}: give one model, or an ensemble whose occupancies add up to 1"
    )


def joined(structure: gemmi.Structure, share: float) -> gemmi.Model:
    """One model with the atoms of all, whose occupancies are multiplied by `share`."""
    if len(structure) == 1:
        return structure[0]
    model = gemmi.Model(1)
    for each in structure:
        for chain in each:
            model.add_chain(chain)
    for place in model.all():
        place.atom.occ *= share
    return model
