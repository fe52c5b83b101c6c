"""How the shots of a series differ from each other: the keys of [shots], handed to C++."""

import difflib
from dataclasses import replace
from typing import Any

from exabragg._base.checks import number_within, refuse_unused
from exabragg._base.values import instance, note
from exabragg._experiment.described import checked, forms_of
from exabragg._experiment.detector import Detector
from exabragg._experiment.noise import Noise
from exabragg._experiment.spectrum import Spectrum
from exabragg._native import _model
from exabragg._native._model import InputError
from exabragg._simulation.series.recorded import read_records
from exabragg._simulation.series.variables import variable_of, with_generator
from exabragg._simulation.shot import Shot, listed


class Variation:
    """The checked keys of [shots]. Checking them needs no amplitudes, which are slow to make.

    Args:
        template: The shot that the others vary.
        structures: The number of sets of amplitudes that shots choose from.
        is_series: Whether there is a [shots] table, so that a shot's number keys its noise.
        keys: Those of the [shots] table. Also `spectrum`: a list, or a function of a generator.

    Attributes:
        scan, noise: The first frame's.
        structures_bytes: The memory for the amplitudes that are kept loaded.
        is_sweep: Whether each frame goes on from the last. In random orientations, none does.
    """

    def __init__(
        self, template: Shot, detector: Detector, structures: int, is_series: bool, /, **keys: Any
    ) -> None:
        keys = {name: given for name, given in keys.items() if given is not None or name == "seed"}
        variable = _model.variable_forms(len(template.backgrounds), structures)
        forms = {form.name: form for form in variable}
        known = [*forms, *forms_of("Shots"), "file", "structures_GB", "spectrum"]
        for name in keys.keys() - set(known):
            close = difflib.get_close_matches(name, known, n=1) or known
            raise InputError(f"shots.{name} is not a known key: did you mean {' or '.join(close)}?")
        budget_GB = keys.get("structures_GB")
        if not template.lattices:
            refuse_unused("shots", "without a crystal", file=keys.get("file"))
        if structures < 2:
            refuse_unused("shots", "with one structure", structures_GB=budget_GB)
        budget_GB = 4 if budget_GB is None else budget_GB
        self.structures_bytes = 1e9 * number_within("shots.structures_GB", budget_GB, 0, 1e6)
        self.detector, self.scan, self._structures = detector, template.scan, structures
        records = self._read_records(keys)
        self._functions: list[object] = []
        self._shots = _model.Shots(
            checked("Shots", keys),
            _take_word(keys, "orientation", "random"),
            {n: variable_of(forms[n], keys[n], self._functions) for n in keys if n in forms},
            self._spectra(keys.get("spectrum")),
            records,
            is_series,
        )
        self._template, self._native = template, self._made_for(template)
        self.count, self.is_sweep = self._native.count(), self._native.is_sweep()
        self.moves_detector = self._native.moves_detector()
        self.changes_energy = self._native.changes_energy()
        self.changes_cell = self._native.changes_cell()
        noise = self._native.noise_of(0)
        self.noise = None if noise is None else Noise._of(noise)

    def varying(self, *names: str) -> list[str]:
        """Those of these parameters that may differ from shot to shot."""
        return [name for name in names if self._native.varies(name)]

    def native_for(self, template: Shot) -> _model.Variation:
        """It draws only while this object lives. `template` may have other cells than the first."""
        return self._native if template is self._template else self._made_for(template)

    def _made_for(self, template: Shot) -> _model.Variation:
        typical = replace(template, scan=self.scan).described()
        return _model.Variation(typical, self._shots, self.detector._described, self._structures)

    def _read_records(self, keys: dict[str, Any]) -> list[_model.Record]:
        estimable = ("domain_size_A", "mosaic_spread_deg")
        estimated = [name for name in estimable if _take_word(keys, name, "file")]
        if "file" not in keys:
            for name in estimated:
                raise InputError(f'shots.{name} = "file" needs a shots.file: give a value instead')
            return []
        records, scan = read_records(keys["file"], estimated, self.detector._layout)
        self.scan = self.scan or scan
        note("shots.file sets each shot's cell, orientation, wavelength and beam direction")
        return records

    def _spectra(self, given: Any) -> Any:
        if not callable(given):
            spectra = listed("shots.spectrum", given, Spectrum)
            return None if given is None else [each._described for each in spectra]
        draw = with_generator(given, lambda it: instance("shots.spectrum", it, Spectrum)._described)
        self._functions.append(draw)
        return draw


def _take_word(keys: dict[str, Any], name: str, word: str) -> bool:
    """Removes a key that is given as `word`, and says whether it was."""
    if not isinstance(keys.get(name), str):
        return False
    if (given := keys.pop(name)) != word:
        raise InputError(f'shots.{name} = {given!r}: give "{word}", or numbers')
    return True
