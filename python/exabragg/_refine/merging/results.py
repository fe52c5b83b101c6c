"""Merged intensities as an MTZ or mmCIF file, and their statistics by shell."""

from pathlib import Path

import gemmi
import numpy as np

from exabragg._base.symmetry import from_keys
from exabragg._base.values import Floats, Integers
from exabragg._native._model import InputError
from exabragg._refine.merging.combining import Combined
from exabragg._refine.merging.reflections import Reflections
from exabragg._refine.own_files import FORMAT_VERSION

_TITLE = "Stills merged by exabragg"
_SHELLS = 10
_MTZ, _MMCIF = ".mtz", ".cif"
_CIF_COLUMNS = {
    True: (
        *("F(+) G pdbx_F_plus", "SIGF(+) L pdbx_F_plus_sigma"),
        *("F(-) G pdbx_F_minus", "SIGF(-) L pdbx_F_minus_sigma"),
        *("I(+) K pdbx_I_plus", "SIGI(+) M pdbx_I_plus_sigma"),
        *("I(-) K pdbx_I_minus", "SIGI(-) M pdbx_I_minus_sigma"),
    ),
    False: (
        *("F F F_meas_au", "SIGF Q F_meas_sigma_au"),
        *("I J intensity_meas", "SIGI Q intensity_sigma"),
    ),
}
"""By whether Friedel mates are apart, each column's label and type, and its item of `_refln`."""


def is_mmcif(output: Path) -> bool:
    """Refuses a name that is of neither format."""
    if output.suffix.lower() not in (_MTZ, _MMCIF):
        raise InputError(f"output = {output}: end the name in {_MTZ}, or in {_MMCIF} for mmCIF")
    return output.suffix.lower() == _MMCIF


def is_merge(path: Path) -> bool:
    """Whether the file is one that `content` gave."""
    try:
        with path.open("rb") as file:
            if file.readline(100) == f"# {_TITLE}\n".encode():
                return True
        return gemmi.read_mtz_file(str(path), with_data=False).title == _TITLE
    except (RuntimeError, OSError, TypeError):
        return False


def _seen(combined: Combined) -> Integers:
    return np.flatnonzero(combined.counts > 0)


def statistics(reflections: Reflections, combined: Combined) -> dict[str, Floats]:
    """Has a row for each shell, and a last one for all."""
    seen, lengths, halves = _seen(combined), reflections.lengths, combined.halves
    signal = combined.intensities / np.sqrt(combined.variances)
    rows = []
    for shell in (*reflections.shells(seen, int(np.clip(len(seen) // 50, 1, _SHELLS))), seen):
        low, high = lengths[shell].min(), lengths[shell].max()
        pairs = halves[:, shell[np.isfinite(halves[:, shell]).all(axis=0)]]
        inside = (lengths > low - 1e-6) & (lengths < high + 1e-6)
        rows.append(
            {
                "d_max_A": 1 / low,
                "d_min_A": 1 / high,
                "reflections": len(shell),
                "completeness": len(shell) / inside.sum(),
                "multiplicity": combined.counts[shell].mean(),
                "i_over_sigma": signal[shell].mean(),
                "cc_half": np.corrcoef(*pairs).item(1) if pairs.shape[1] > 2 else np.nan,
            }
        )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _mtz(reflections: Reflections, combined: Combined, wavelength_A: float) -> gemmi.Mtz:
    """A reflection that was not seen has no row, and such a Friedel mate has no values."""
    seen, symmetry = _seen(combined), reflections.symmetry
    values = np.full((len(reflections) + 1, 5), np.nan)  # The last row is for unlisted mates.
    known = combined.counts > 0
    intensities, variances = combined.intensities, combined.variances
    expected = reflections.expected(intensities, combined.noise)
    amplitudes = reflections.amplitudes(intensities, variances, expected, known)
    values[:-1][known] = np.column_stack(
        [*amplitudes, intensities[known], np.sqrt(variances[known]), combined.counts[known]]
    )
    values[:, 4] = np.nan_to_num(values[:, 4])

    mtz = gemmi.Mtz(with_base=True)
    mtz.title = _TITLE
    mtz.history = [f"From exabragg merge, format version {FORMAT_VERSION}"]
    mtz.spacegroup = reflections.group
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
        return values[reflections.find(sign * indices)]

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
    return mtz


def content(
    reflections: Reflections, combined: Combined, wavelength_A: float, *, mmcif: bool
) -> bytes:
    mtz = _mtz(reflections, combined, wavelength_A)
    if not mmcif:
        return mtz.write_to_bytes()
    writer = gemmi.MtzToCif()
    writer.with_comments, writer.wavelength = False, wavelength_A
    indices = (f"{axis.upper()} H index_{axis}" for axis in "hkl")
    writer.spec_lines = [*indices, *(f"{each} .7g" for each in _CIF_COLUMNS[reflections.anomalous])]
    return f"# {_TITLE}\n# {mtz.history[0]}\n{writer.write_cif_to_string(mtz)}".encode()
