"""Comparing merged intensities with the true ones. Arrays are [I(+) or I(-), reflection]."""

import gemmi
import numpy as np


class TrueIntensities:
    def __init__(self, path):
        self._mtz = gemmi.read_mtz_file(str(path))
        self._indices = self._mtz.make_miller_array()
        self._squares = self._mtz.make_1_d2_array().astype(float)
        self._centric = self._mtz.spacegroup.operations().centric_flag_array(self._indices)
        self.values = self.columns(self._mtz, "F") ** 2

    def columns(self, mtz, name):
        """NaN stands for what the file lacks."""
        places = np.array(gemmi.HklMatch(mtz.make_miller_array(), self._indices).pos)
        labels = (
            [f"{name}({sign})" for sign in "+-"]
            if mtz.column_with_label(f"{name}(+)")
            else [name] * 2
        )
        values = np.array([mtz.column_with_label(label).array[places] for label in labels], float)
        values[1, self._centric] = np.nan
        return np.where(places >= 0, values, np.nan)

    def averaged(self, indices, values):
        """The plain mean of the values that belong to each reflection."""
        group = self._mtz.spacegroup
        asu, operations = gemmi.ReciprocalAsu(group), group.operations()
        rows = {tuple(index): row for row, index in enumerate(self._indices.tolist())}
        unique, inverse = np.unique(indices, axis=0, return_inverse=True)
        mapped = (asu.to_asu(index, operations) for index in unique.tolist())
        row, minus = np.array([(rows.get(tuple(h), -1), 1 - sign % 2) for h, sign in mapped])[
            inverse
        ].T
        places, kept = row + len(rows) * minus * ~self._centric[row], row >= 0
        sums, counts = (np.bincount(places[kept], w, 2 * len(rows)) for w in (values[kept], None))
        return (sums / np.where(counts, counts, np.nan)).reshape(2, -1)

    def factors(self, measured, degree=1):
        """What takes `measured` to the truth's scale and B, or further terms in 1/d²."""
        known = np.isfinite(measured + self.values)
        squares = np.broadcast_to(self._squares, known.shape)[known]
        shells = np.array_split(np.argsort(squares), 12)
        logs = [np.log(self.values[known][s].sum() / measured[known][s].sum()) for s in shells]
        return np.exp(
            np.polyval(np.polyfit([squares[s].mean() for s in shells], logs, degree), self._squares)
        )

    def r_factor(self, measured, degree=1):
        """It is on amplitudes."""
        found, true = (
            np.sqrt((self.factors(measured, degree) * measured).clip(0)),
            np.sqrt(self.values),
        )
        known = np.isfinite(found + true)
        return np.abs(found - true)[known].sum() / true[known].sum()

    def anomalous_correlation(self, measured, degree=1):
        found = np.subtract(*np.sqrt((self.factors(measured, degree) * measured).clip(0)))
        true = np.subtract(*np.sqrt(self.values))
        known = np.isfinite(found + true)
        return np.corrcoef(found[known], true[known])[0, 1]

    def errors_over_sigma(self, mtz):
        """Gives their r.m.s., at the scale and B that fit best."""
        measured, sigmas = self.columns(mtz, "I"), self.columns(mtz, "SIGI")
        known = np.isfinite(measured + self.values)
        true = (self.values / self.factors(measured) / sigmas)[known]
        terms = np.column_stack([true, true * np.broadcast_to(self._squares, known.shape)[known]])
        return np.sqrt(np.linalg.lstsq(terms, (measured / sigmas)[known])[1].item() / known.sum())
