"""Adding trails up to a report."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

from stagework.core import reasons
from stagework.reports.deadlines import deadline_names
from stagework.reports.distribution import Distribution
from stagework.reports.periods import SLOT, Period, intervals
from stagework.reports.results import Deadline, Granularity, Interval, Report, StageReport
from stagework.reports.trails import StagePair, Trail, Versions
from stagework.values.durations import from_micros

MAX_GROUPS = 1_000
MOST_EXACT = 500_000  # durations that are kept one by one; beyond that they go into buckets


@dataclass(frozen=True, slots=True)
class Extent:
    """What a report is of."""

    versions: Versions
    period: Period
    now: int
    zone: ZoneInfo
    by: str | None


class Counting:
    """A report in the making."""

    def __init__(self, extent: Extent) -> None:
        self._extent, self._whole = extent, _Sums(extent)
        self._groups: dict[Any, _Sums] = {}
        self._exact = 0

    def add(self, trails: list[Trail]) -> None:
        self._whole.add(trails)
        if self._extent.by:
            self._add_to_groups(trails)
        self._exact += len(trails) + sum(len(trail.moves) for trail in trails)
        if self._exact > MOST_EXACT:
            self._exact = 0
            for sums in (self._whole, *self._groups.values()):
                sums.compact()

    def _add_to_groups(self, trails: list[Trail]) -> None:
        members = defaultdict(list)
        for trail in trails:
            members[trail.group].append(trail)
        for value, part in members.items():
            sums = self._groups.get(value) or _Sums(self._extent)
            sums.add(part)
            if not sums.is_empty:
                self._groups[value] = sums
            if len(self._groups) > MAX_GROUPS:
                raise reasons.TOO_MANY_GROUPS(field=self._extent.by, most=MAX_GROUPS)

    def report(self) -> Report:
        extent, whole = self._extent, self._whole
        granularity, bounds = intervals(extent.period, [*whole.starts, *whole.ends], extent.now, extent.zone)
        groups = [(value, sums.report(granularity, bounds)) for value, sums in self._groups.items()]
        groups.sort(key=lambda group: (-group[1].started, -group[1].finished, str(group[0])))
        return replace(whole.report(granularity, bounds), by=extent.by, groups=dict(groups))


class _Sums:
    def __init__(self, extent: Extent) -> None:
        self._extent = extent
        self.starts: Counter[int] = Counter()  # by slot of time
        self.ends: Counter[int] = Counter()
        self._aborted = 0
        self._duration = Distribution()
        self._stays: dict[str, Distribution] = defaultdict(Distribution)
        self._ages: dict[str, Distribution] = defaultdict(Distribution)
        self._moves: Counter[tuple[str, str]] = Counter()
        self._deadlines: Counter[tuple[str, bool]] = Counter()

    @property
    def is_empty(self) -> bool:
        return not (self.starts or self.ends or self._ages or self._moves or self._deadlines)

    def add(self, trails: list[Trail]) -> None:
        (since, until), now, stage_of = self._extent.period, self._extent.now, self._extent.versions.stage
        self.starts.update(one.started_at // SLOT for one in trails if since <= one.started_at < until)
        results = (result for one in trails for result in one.deadlines)
        self._deadlines.update((one.name, one.is_met) for one in results if since <= one.at < until)
        self._add_moves(trails)
        slots = []
        for trail in trails:
            if (end := trail.ended_at) is None:
                self._ages[stage_of(trail.version, trail.stage).name].values.append(max(now - trail.entered_at, 0))
            elif since <= end < until:
                slots.append(end // SLOT)
                self._duration.values.append(end - trail.started_at)
                if trail.status == "aborted":
                    self._aborted += 1
                    self._stays[stage_of(trail.version, trail.stage).name].values.append(end - trail.entered_at)
        self.ends.update(slots)

    def _add_moves(self, trails: list[Trail]) -> None:
        """This loop runs for every move, so it does the least that it can, and makes no `Stay`."""
        since, until = self._extent.period
        spent: dict[StagePair, list[int]] = defaultdict(list)
        for trail in trails:
            entered_at = trail.started_at
            for move, at in zip(trail.moves, trail.times, strict=False):
                if since <= at < until:
                    spent[move].append(at - entered_at)
                entered_at = at
        for move, stays in spent.items():
            self._moves[move.source.name, move.to] += len(stays)
            if move.ends_stay:
                self._stays[move.source.name].values += stays

    def compact(self) -> None:
        for distribution in (self._duration, *self._stays.values(), *self._ages.values()):
            distribution.compact()

    def report(self, granularity: Granularity, bounds: list[int]) -> Report:
        extent, results, graph = self._extent, self._deadlines, self._extent.versions.present
        stages = dict.fromkeys([*graph.stages, *sorted({*self._stays, *self._ages})])
        deadlines = dict.fromkeys([*deadline_names(graph), *sorted(name for name, _ in results)])
        starts, ends = _by_interval(self.starts, bounds), _by_interval(self.ends, bounds)
        spans = pairwise(map(from_micros, bounds))
        return Report(
            graph.name,
            *extent.period.ends(),
            now=from_micros(extent.now),
            started=self.starts.total(),
            finished=self.ends.total(),
            completed=self.ends.total() - self._aborted,
            aborted=self._aborted,
            duration=self._duration.durations(),
            stages={name: self._stage(name) for name in stages},
            moves=Counter(dict(sorted(self._moves.items(), key=lambda move: (-move[1], move[0])))),
            deadlines={name: Deadline(results[name, True], results[name, False]) for name in deadlines},
            granularity=granularity,
            timeline=tuple(Interval(*span, starts[n], ends[n]) for n, span in enumerate(spans)),
        )

    def _stage(self, name: str) -> StageReport:
        stays, ages = self._stays[name].durations(), self._ages[name].durations()
        lengths = stays.total_seconds, stays.mean_seconds, stays.p50_seconds, stays.p90_seconds, stays.max_seconds
        return StageReport(stays.stays, *lengths, stays.spread, ages.stays, ages.max_seconds, ages.spread)


def _by_interval(slots: Counter[int], bounds: list[int]) -> Counter[int]:
    """A period may begin in the middle of a slot, which then belongs to the first interval."""
    counts: Counter[int] = Counter()
    for slot, count in slots.items():
        counts[max(bisect_right(bounds, slot * SLOT) - 1, 0)] += count
    return counts
