"""Merged intensities as an MTZ file, and their statistics by shell."""

from pathlib import Path

import gemmi
import numpy as np

from exabragg._base.symmetry import from_keys
from exabragg._base.values import Floats, Integers
from exabragg._refine.merging.combining import Combined
from exabragg._refine.merging.reflections import Reflections
from exabragg._refine.own_files import FORMAT_VERSION

_TITLE = "Stills merged by exabragg"
_SHELLS = 10


def is_merge(path: Path) -> bool:
    """Whether the file is one that `mtz_content` gave."""
    try:
        return gemmi.read_mtz_file(str(path), with_data=False).title == _TITLE
    except (RuntimeError, OSError, TypeError):
        return False


def _seen(reflections: Reflections, combined: Combined) -> Integers:
    return np.flatnonzero((combined.counts > 0) & ~reflections.absent)


def statistics(reflections: Reflections, combined: Combined) -> dict[str, Floats]:
    """Has a row for each shell, and a last one for all."""
    seen = _seen(reflections, combined)
    group = gemmi.find_spacegroup_by_ops(reflections.operations)
    lengths, halves = reflections.lengths, combined.halves
    possible = gemmi.make_miller_array(reflections.unit_cell, group, 0.9999 / lengths[seen].max())
    possible_lengths = np.sqrt(reflections.unit_cell.calculate_1_d2_array(possible))
    mates = 1 + reflections.anomalous * ~reflections.operations.centric_flag_array(possible)
    signal = combined.intensities / np.sqrt(combined.variances)
    rows = []
    for shell in (*reflections.shells(seen, int(np.clip(len(seen) // 50, 1, _SHELLS))), seen):
        low, high = lengths[shell].min(), lengths[shell].max()
        pairs = halves[:, shell[np.isfinite(halves[:, shell]).all(axis=0)]]
        inside = (possible_lengths > low - 1e-6) & (possible_lengths < high + 1e-6)
        rows.append(
            {
                "d_max_A": 1 / low,
                "d_min_A": 1 / high,
                "reflections": len(shell),
                "completeness": min(len(shell) / max(mates[inside].sum(), 1), 1),
                "multiplicity": combined.counts[shell].mean(),
                "i_over_sigma": signal[shell].mean(),
                "cc_half": np.corrcoef(*pairs).item(1) if pairs.shape[1] > 2 else np.nan,
            }
        )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def mtz_content(reflections: Reflections, combined: Combined, wavelength_A: float) -> bytes:
    """A reflection that was not seen has no row, and such a Friedel mate has no values."""
    seen, symmetry = _seen(reflections, combined), reflections.symmetry
    values = np.full((len(reflections) + 1, 5), np.nan)  # The last row is for unlisted mates.
    known = combined.counts > 0
    intensities, variances = combined.intensities, combined.variances
    amplitudes = reflections.amplitudes(intensities, variances, known)
    values[:-1][known] = np.column_stack(
        [*amplitudes, intensities[known], np.sqrt(variances[known]), combined.counts[known]]
    )
    values[:, 4] = np.nan_to_num(values[:, 4])

    mtz = gemmi.Mtz(with_base=True)
    mtz.title = _TITLE
    mtz.history = [f"From exabragg merge, format version {FORMAT_VERSION}"]
    mtz.spacegroup = gemmi.find_spacegroup_by_ops(reflections.operations)
    mtz.add_dataset("merged").wavelength = wavelength_A
    mtz.set_cell_for_all(reflections.unit_cell)
    indices = reflections.indices[seen]
    if reflections.anomalous:
        indices = from_keys(
            np.unique(np.maximum(symmetry.orbits(indices), symmetry.orbits(-indices)))
        )
    # The indices go to the asymmetric unit first, so that no column needs to follow them.
    mtz.set_data(indices.astype(np.float32))
    mtz.ensure_asu()
    indices = np.unique(mtz.make_miller_array(), axis=0)

    def rows_of(sign: int) -> Floats:
        orbits = symmetry.orbits(sign * indices)
        if not reflections.anomalous:
            orbits = np.maximum(orbits, symmetry.orbits(-indices))
        places = np.searchsorted(reflections.orbits, orbits).clip(max=len(reflections) - 1)
        return values[np.where(reflections.orbits[places] == orbits, places, -1)]

    signs = {"(+)": rows_of(1), "(-)": rows_of(-1)} if reflections.anomalous else {"": rows_of(1)}
    labels, kinds = ("F", "SIGF", "I", "SIGI", "N"), "GLKMI" if reflections.anomalous else "FQJQI"
    data: list[Floats] = []
    for columns in ((0, 1), (2, 3), (4,)):
        for suffix, rows in signs.items():
            for column in columns:
                mtz.add_column(labels[column] + suffix, kinds[column])
                data.append(rows[:, column])
    mtz.set_data(np.column_stack([indices, *data]).astype(np.float32))
    mtz.sort()
    return mtz.write_to_bytes()
