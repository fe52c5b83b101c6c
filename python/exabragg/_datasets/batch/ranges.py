"""Sets of frame numbers, as lists of ranges."""

from collections.abc import Iterable


def count(ranges: Iterable[range]) -> int:
    return sum(map(len, ranges))


def missing(wanted: range, finished: Iterable[range]) -> list[range]:
    """The frames of `wanted` that none of `finished` holds."""
    gaps = []
    start = wanted.start
    for each in sorted(finished, key=lambda each: each.start):
        gaps.append(range(start, min(each.start, wanted.stop)))
        start = max(start, each.stop)
    return [gap for gap in (*gaps, range(start, wanted.stop)) if gap]


def fraction(total: int, index: int, shares: int) -> range:
    """Gives share `index` of `range(total)`. Shares are consecutive, and equal to within one."""
    return range(total * index // shares, total * (index + 1) // shares)


def share(ranges: list[range], index: int, shares: int) -> list[range]:
    """Works like `fraction`, on the frames of `ranges` taken in order."""
    mine = fraction(count(ranges), index, shares)
    taken = []
    passed = 0
    for each in ranges:
        taken.append(each[max(mine.start - passed, 0) : max(mine.stop - passed, 0)])
        passed += len(each)
    return [each for each in taken if each]
