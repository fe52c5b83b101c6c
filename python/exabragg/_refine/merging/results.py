"""Merged intensities as an MTZ or mmCIF file."""

from collections.abc import Mapping
from pathlib import Path

import gemmi
import numpy as np

from exabragg._base.values import Floats, Integers
from exabragg._native._model import InputError
from exabragg._refine.merging.free_set import FreeSet
from exabragg._refine.merging.reflections import Reflections
from exabragg._refine.merging.subsets import Intensities
from exabragg._refine.own_files import FORMAT_VERSION

_TITLE = "Stills merged by exabragg"
_MTZ, _MMCIF = ".mtz", ".cif"
_FREE = "FreeR_flag"
_CIF_ITEMS = {
    **{
        f"{label}({sign})": f"pdbx_{label[-1]}_{word}{'_sigma' * label.startswith('SIG')}"
        for label in ("F", "SIGF", "I", "SIGI")
        for sign, word in {"+": "plus", "-": "minus"}.items()
    },
    "F": "F_meas_au",
    "SIGF": "F_meas_sigma_au",
    **dict.fromkeys(("I", "IMEAN"), "intensity_meas"),
    **dict.fromkeys(("SIGI", "SIGIMEAN"), "intensity_sigma"),
    _FREE: "pdbx_r_free_flag",
}
"""Each column's item of `_refln`."""
_CIF_STATISTICS = {
    "d_max_A": ("d_resolution_low", "d_res_low"),
    "d_min_A": ("d_resolution_high", "d_res_high"),
    "reflections": ("number_obs", "number_unique_obs"),
    "observations": ("pdbx_number_measured_all", "number_measured_all"),
    "completeness": ("percent_possible_obs", "percent_possible_all"),
    "multiplicity": ("pdbx_redundancy",) * 2,
    "i_over_sigma": ("pdbx_netI_over_sigmaI", "meanI_over_sigI_obs"),
    "cc_half": ("pdbx_CC_half",) * 2,
    "cc_star": ("pdbx_CC_star",) * 2,
    "r_split": ("pdbx_R_split",) * 2,
    "cc_anomalous": ("pdbx_CC_half_anomalous",) * 2,
}
"""The items of `_reflns` and of `_reflns_shell`."""


def is_mmcif(output: Path) -> bool:
    """Refuses a name that is of neither format."""
    if output.suffix.lower() not in (_MTZ, _MMCIF):
        raise InputError(f"output = {output}: end the name in {_MTZ}, or in {_MMCIF} for mmCIF")
    return output.suffix.lower() == _MMCIF


def is_merge(path: Path) -> bool:
    """Whether the file is one that a merge gave."""
    try:
        with path.open("rb") as file:
            if file.readline(100) == f"# {_TITLE}\n".encode():
                return True
        return gemmi.read_mtz_file(str(path), with_data=False).title == _TITLE
    except (RuntimeError, OSError, TypeError):
        return False


def empty_mtz(reflections: Reflections, name: str, wavelength_A: float) -> gemmi.Mtz:
    mtz = gemmi.Mtz(with_base=True)
    mtz.title = _TITLE
    mtz.history = [f"From exabragg merge, format version {FORMAT_VERSION}"]
    mtz.spacegroup = reflections.group
    mtz.add_dataset(name).wavelength = wavelength_A
    mtz.set_cell_for_all(reflections.unit_cell)
    return mtz


def _columns(reflections: Reflections, found: Intensities, expected: Floats) -> Floats:
    """F, its σ, I, its σ and the multiplicity, for each reflection."""
    known, columns = found.counts > 0, np.full((5, len(reflections)), np.nan)
    columns[:2, known] = reflections.amplitudes(
        found.values, found.variances, found.noise, expected, known
    )
    columns[2:4, known] = found.values[known], np.sqrt(found.variances[known])
    columns[4] = found.counts
    return columns


def _with_mates(found: Intensities, mates: Integers) -> Intensities:
    """The mean of each reflection and its Friedel mate, by their variances."""
    weights = 1 / found.variances
    theirs = np.where(mates == np.arange(len(mates)), 0, weights[mates])
    values, totals = (
        np.nan_to_num(found.values),
        np.where(weights + theirs, weights + theirs, np.nan),
    )
    means = (weights * values + theirs * values[mates]) / totals
    noise = 1 / (1 / found.noise + (theirs > 0) / found.noise[mates]).clip(1e-300)
    return Intensities(
        means,
        1 / totals,
        np.where(np.isfinite(means), noise, np.inf),
        found.counts + found.counts[mates],
    )


def merged_mtz(
    reflections: Reflections, found: Intensities, seen: Integers, free: FreeSet, wavelength_A: float
) -> gemmi.Mtz:
    """Only the reflections `seen` have rows, and a Friedel mate that was not has no values."""
    mates = reflections.find(-reflections.indices)
    rows = np.unique(np.where(reflections.is_plus[seen], seen, mates[seen]))
    expected = reflections.expected(found.values, found.noise)
    own = _columns(reflections, found, expected)
    columns: dict[str, tuple[str, Floats | Integers]] = {}
    if reflections.anomalous:
        for chosen in ((0, 1), (2, 3), (4,)):
            for sign, places in {"+": rows, "-": mates[rows]}.items():
                for n in chosen:
                    columns[f"{('F', 'SIGF', 'I', 'SIGI', 'N')[n]}({sign})"] = (
                        "GLKMI"[n],
                        own[n, places],
                    )
        own = _columns(reflections, _with_mates(found, mates), expected)
    labels = (
        "F",
        "SIGF",
        *(("IMEAN", "SIGIMEAN") if reflections.anomalous else ("I", "SIGI", "N")),
    )
    columns |= {label: ("FQJQI"[n], own[n, rows]) for n, label in enumerate(labels)}
    indices = reflections.in_asymmetric_unit[rows]
    columns[_FREE] = "I", free.flags(indices)

    mtz = empty_mtz(reflections, "merged", wavelength_A)
    for label, (kind, _) in columns.items():
        mtz.add_column(label, kind)
    mtz.set_data(np.column_stack([indices, *(c for _, c in columns.values())]).astype(np.float32))
    mtz.sort()
    return mtz


def cif_text(mtz: gemmi.Mtz, free: FreeSet, statistics: Mapping[str, Floats] | None) -> str:
    writer = gemmi.MtzToCif()
    writer.with_comments, writer.wavelength = False, mtz.datasets[-1].wavelength
    writer.free_flag_value = free.free
    writer.spec_lines = [
        *(f"{axis.upper()} H index_{axis}" for axis in "hkl"),
        *(
            f"{c.label} {c.type} {_CIF_ITEMS[c.label]} .7g"
            for c in mtz.columns
            if c.label in _CIF_ITEMS
        ),
        f"{_FREE} I status S",
    ]
    text = f"# {_TITLE}\n# {mtz.history[0]}\n{writer.write_cif_to_string(mtz)}"
    return text if statistics is None else f"{text}\n{_statistics_text(statistics)}"


def _statistics_text(statistics: Mapping[str, Floats]) -> str:
    block = gemmi.cif.Document().add_new_block("statistics")
    for n, (category, rows) in enumerate(
        {"_reflns": slice(-1, None), "_reflns_shell": slice(-1)}.items()
    ):
        items: dict[str, list[object]] = {}
        for name, tags in _CIF_STATISTICS.items():
            values = statistics[name][rows] * (100 if name == "completeness" else 1)
            items[tags[n]] = [None if np.isnan(v) else round(v, 4) for v in values.tolist()]
        count = len(values)
        keys = {"pdbx_ordinal": [*range(1, count + 1)], "pdbx_diffrn_id": [1] * count}
        block.set_mmcif_category(category, keys | items)
    return block.as_string().partition("\n")[2]
