"""Percentiles of any number of durations, in bounded memory."""

from bisect import bisect_left
from collections import Counter
from itertools import accumulate, pairwise

from stagework.reports.results import Band, Durations
from stagework.values.durations import DAY, HOUR, MINUTE, SECOND

# Where each band of a spread begins.
BANDS = (0, SECOND, MINUTE, 10 * MINUTE, HOUR, 4 * HOUR, *(days * DAY for days in (1, 2, 4, 7, 14, 30, 60, 90)))

# The durations in a bucket have their leading bits in common, so they differ by less than one part in 256.
_LEADING_BITS = 9


class Distribution:
    """A distribution of durations.

    It is exact until it is compacted. From then on each duration counts as the longest one in its bucket.
    """

    def __init__(self) -> None:
        self.values: list[int] = []  # in microseconds, and not yet in a bucket
        self._counts: Counter[int] = Counter()  # by the end of the bucket
        self._longest: dict[int, int] = {}
        self._total = 0
        self._bands = [0] * len(BANDS)

    def compact(self) -> None:
        values, first = sorted(self.values), 0
        self._total, self._bands = self._totals_with(values)
        self.values = []
        while first < len(values):
            shift = max(values[first].bit_length() - _LEADING_BITS, 0)
            end = ((values[first] >> shift) + 1) << shift
            beyond = bisect_left(values, end, first)
            self._counts[end] += beyond - first
            self._longest[end] = max(self._longest.get(end, 0), values[beyond - 1])
            first = beyond

    def _totals_with(self, ordered: list[int]) -> tuple[int, list[int]]:
        """The sum and the count in each band. Both are always exact."""
        starts = [*(bisect_left(ordered, start) for start in BANDS), len(ordered)]
        bands = [count + beyond - first for count, (first, beyond) in zip(self._bands, pairwise(starts), strict=True)]
        return self._total + sum(ordered), bands

    def durations(self) -> Durations:
        if self._counts:
            self.compact()
        self.values.sort()
        total, bands = self._totals_with(self.values)
        starts = [start // SECOND for start in BANDS]
        spread = tuple(map(Band, starts, [*starts[1:], None], bands))
        if not (count := sum(bands)):
            return Durations(0, 0.0, None, None, None, None, spread)
        ranks = [-(-count * percent // 100) for percent in (50, 90, 100)]  # rounded up
        p50, p90, longest = (value / SECOND for value in self._at(ranks))
        return Durations(count, total / SECOND, total / count / SECOND, p50, p90, longest, spread)

    def _at(self, ranks: list[int]) -> list[int]:
        if not self._counts:
            return [self.values[rank - 1] for rank in ranks]
        ends = sorted(self._counts)
        reached = list(accumulate(map(self._counts.__getitem__, ends)))
        return [self._longest[ends[bisect_left(reached, rank)]] for rank in ranks]
