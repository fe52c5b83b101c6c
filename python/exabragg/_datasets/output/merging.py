"""Which parts of a series to join, so that a reader can keep all of them open."""

from pathlib import Path
from typing import TypeAlias

Parts: TypeAlias = list[tuple[range, Path]]
"""Files of consecutive frames, by their first frame and then the longest first."""

_MOST_PARTS = 900  # Most systems let a process open 1,024 files.
_MERGED_PARTS = 250


def groups_to_merge(parts: Parts, within: range, count: int) -> list[Parts]:
    """Runs of adjoining parts, each of which should become one file.

    Args:
        within: The frames of a shard, which gets its share of the limits, or else all of them.
        count: The frames of the whole series.
    """
    mine = [each for each in parts if within.start <= each[0].start and each[0].stop <= within.stop]
    crowded = len(mine) > max(_MOST_PARTS * len(within) // count, 1)
    files = max(_MERGED_PARTS * len(within) // count, 1)
    groups: list[Parts] = []
    reached, last_file = -1, -1
    for frames, path in mine:
        file = (frames.start - within.start) * files // len(within)
        # A run that was killed after a merge leaves parts whose frames the merged file has.
        if frames.stop <= reached or (crowded and frames.start <= reached and file == last_file):
            groups[-1].append((frames, path))
        else:
            groups.append([(frames, path)])
            last_file = file
        reached = max(reached, frames.stop)
    return [group for group in groups if len(group) > 1]


def without_repeats(parts: Parts) -> list[tuple[range, range, Path]]:
    """For each part that is needed: its frames that no earlier one has, all of them, its path."""
    needed = []
    reached = 0
    for frames, path in parts:
        if frames.stop > reached:
            needed.append((range(max(reached, frames.start), frames.stop), frames, path))
            reached = frames.stop
    return needed
