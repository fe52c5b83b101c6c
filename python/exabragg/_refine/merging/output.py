"""The files of one merge: of all shots and of each group, with their halves and their spots."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from exabragg._base.files import destination
from exabragg._base.ranks import Ranks
from exabragg._base.values import Floats, PathLike, note, warn
from exabragg._native._model import EV_TIMES_A, InputError
from exabragg._refine.checkpoints import Checkpoints
from exabragg._refine.folder import Results
from exabragg._refine.merging import results, unmerged
from exabragg._refine.merging.cycles import Merged
from exabragg._refine.merging.data_set import DataSet
from exabragg._refine.merging.free_set import FreeSet
from exabragg._refine.merging.groups import Groups
from exabragg._refine.merging.reflections import Reflections
from exabragg._refine.merging.statistics import reach_of, statistics
from exabragg._refine.merging.subsets import Subset, Subsets
from exabragg._refine.solving.batch import Flags

_HALVES, _UNMERGED = ("half1", "half2"), "unmerged"


@dataclass(frozen=True)
class OutputOptions:
    path: Path
    d_min_A: float | Literal["auto", "all"]
    free_r: PathLike | None
    groups: PathLike | None
    halves: bool
    unmerged: bool
    overwrite: bool

    def name(self, group: str, kind: str) -> Path:
        """Such as merged-light-half1.mtz. Both are empty for the merge of all."""
        stem = "-".join(filter(None, (self.path.stem, group, kind)))
        return self.path.with_name(stem + (".mtz" if kind == _UNMERGED else self.path.suffix))

    def names(self, groups: list[str]) -> dict[tuple[str, str], Path]:
        kinds = ["", *_HALVES * self.halves, *[_UNMERGED] * self.unmerged]
        return {(group, kind): self.name(group, kind) for group in ["", *groups] for kind in kinds}


class Output:
    """It checks all that it can before the cycles begin. `taken` are files that must be kept."""

    def __init__(
        self,
        options: OutputOptions,
        data: DataSet,
        reflections: Reflections,
        taken: list[Path],
        ranks: Ranks,
    ) -> None:
        self._options, self._data, self._reflections, self._ranks = (
            options,
            data,
            reflections,
            ranks,
        )
        self._free = FreeSet(options.free_r, reflections)
        self._groups = {} if options.groups is None else Groups(options.groups).members(data)
        self._paths: dict[tuple[str, str], Path] = {}
        for key, name in options.names([*self._groups]).items():
            self._paths[key] = destination("output", name, [*taken, *self._paths.values()])
        self._is_mmcif = results.is_mmcif(options.path)
        ranks.on_first(self._require_no_other_files)
        if options.unmerged:
            unmerged.batch_numbers(data)
        if not isinstance(options.d_min_A, str) and options.d_min_A * reflections.lengths.min() > 1:
            raise InputError(f"d_min = {options.d_min_A:g}: no reflection is left; give less")

    def _require_no_other_files(self) -> None:
        for path in self._paths.values():
            if path.exists() and not (self._options.overwrite or results.is_merge(path)):
                raise InputError(
                    f"{path} exists, and is no earlier merge: give another name, or overwrite"
                )

    def write(self, merged: Merged, files: Results, saved: Checkpoints) -> dict[str, NDArray[Any]]:
        """Gives the statistics of each group, and then those of all."""
        data, reflections, ranks = self._data, self._reflections, self._ranks
        subsets = Subsets(data, merged, len(reflections), ranks)
        second = subsets.halves([*self._groups.values()])
        whole = subsets.of(data.merged, second)
        kept, tables = self._within_cut(whole), {}
        for group, chosen in {**self._groups, "": data.merged}.items():
            subset = subsets.of(chosen, second) if group else whole
            if not len(seen := np.flatnonzero(kept & (subset.whole.counts > 0))):
                warn(f"the group {group} has no spot that could be measured, and gets no file")
                continue
            tables[group] = statistics(reflections, subset, seen)
            if self._options.unmerged:
                ranks.gather(partial(self._save_spots, merged, subset, kept, saved))
            wavelength_A = EV_TIMES_A / data.lattices["energy_eV"][chosen].mean()
            contents = self._contents(subset, kept, tables[group], wavelength_A, saved)
            ranks.on_first(partial(self._write, group, contents, files))
        names = {"group": np.repeat([*tables], [len(each["d_min_A"]) for each in tables.values()])}
        columns = {name: np.concatenate([t[name] for t in tables.values()]) for name in tables[""]}
        return columns | (names if self._groups else {})

    def _within_cut(self, whole: Subset) -> Flags:
        lengths, given = self._reflections.lengths, self._options.d_min_A
        highest = lengths[whole.whole.counts > 0].max()
        reach = highest if isinstance(given, str) else 1 / given
        if given == "auto":
            if (found := reach_of(self._reflections, whole)) is None:
                warn("no shell of the merge shows a signal, so it is not cut")
            elif (reach := found) < highest:
                note(
                    "the signal ends at %.2f Å, and --d-min all goes to %.2f",
                    1 / reach,
                    1 / highest,
                )
        if not (kept := lengths <= reach * (1 + 1e-6))[whole.whole.counts > 0].any():
            raise InputError(f"d_min = {given}: no reflection is left; give less")
        return np.asarray(kept)

    def _save_spots(self, merged: Merged, subset: Subset, kept: Flags, saved: Checkpoints) -> None:
        """A σ stands for the spot's weight, so the weighted means are the merged intensities."""
        inside = kept[merged.spots.numbers[subset.spots]] & (subset.weights > 0)
        spots, sigmas = subset.spots[inside], (subset.weights[inside] ** -0.5).clip(max=1e18)
        rows = unmerged.spot_rows(self._data, self._reflections, merged.boxes[spots], self._ranks)
        rows = np.column_stack([rows, merged.spots.intensities[spots], sigmas]).astype(np.float32)
        saved.save(f"spots-{self._ranks.rank}", {"rows": rows})

    def _contents(
        self,
        subset: Subset,
        kept: Flags,
        table: Mapping[str, Floats],
        wavelength_A: float,
        saved: Checkpoints,
    ) -> Iterator[tuple[str, bytes | str]]:
        """Makes one file at a time, each with its kind."""
        halves = zip(_HALVES, subset.halves, strict=True) if self._options.halves else ()
        for kind, found in [("", subset.whole), *halves]:
            if not len(seen := np.flatnonzero(kept & (found.counts > 0))):
                warn(f"there are too few images for {kind}, which gets no file")
                continue
            mtz = results.merged_mtz(self._reflections, found, seen, self._free, wavelength_A)
            if self._is_mmcif:
                yield kind, results.cif_text(mtz, self._free, None if kind else table)
            else:
                yield kind, mtz.write_to_bytes()
        if self._options.unmerged:
            rows = (saved[f"spots-{rank}"]["rows"] for rank in range(self._ranks.size))
            mtz = unmerged.unmerged_mtz(self._data, self._reflections, rows, wavelength_A)
            yield _UNMERGED, mtz.write_to_bytes()

    def _write(
        self, group: str, contents: Iterable[tuple[str, bytes | str]], files: Results
    ) -> None:
        for kind, content in contents:
            files.write(self._paths[group, kind], content, overwrite=self._options.overwrite)
            if group or kind:
                note("saved %s", self._options.name(group, kind))
