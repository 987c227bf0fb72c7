"""What `report` gives back."""

from collections import Counter
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal

from msgspec import json

from stagework.core.instance.state import Values

Granularity = Literal["hour", "day", "week", "month", "year"]


@dataclass(frozen=True, slots=True)
class Band:
    """How many lengths of time are at least `at_least` seconds, and under `under`. The last band has no end."""

    at_least: int
    under: int | None
    count: int


@dataclass(frozen=True, slots=True)
class Durations:
    """Some lengths of time. A percentile is the value at rank ⌈p·n⌉, or at most 0.4% above it."""

    stays: int
    total_seconds: float
    mean_seconds: float | None
    p50_seconds: float | None
    p90_seconds: float | None
    max_seconds: float | None
    spread: tuple[Band, ...] = field(repr=False)


@dataclass(frozen=True, slots=True)
class StageReport(Durations):
    """The stays in a stage that ended in the period, and the instances that are in it now."""

    waiting: int
    oldest_seconds: float | None
    ages: tuple[Band, ...] = field(repr=False)


@dataclass(frozen=True, slots=True)
class Deadline:
    met: int
    missed: int


@dataclass(frozen=True, slots=True)
class Interval:
    since: datetime
    until: datetime
    started: int
    finished: int


@dataclass(frozen=True, slots=True)
class Report:
    """One workflow's figures, from `since` and before `until`."""

    workflow: str
    since: datetime | None
    until: datetime | None
    now: datetime
    started: int
    finished: int
    completed: int
    aborted: int
    duration: Durations  # from the start to the end, of the instances that finished
    stages: dict[str, StageReport]
    moves: Counter[tuple[str, str]]
    deadlines: dict[str, Deadline]
    granularity: Granularity  # the length of the timeline's intervals
    timeline: tuple[Interval, ...] = field(repr=False)
    by: str | None = None
    groups: dict[Any, "Report"] = field(default_factory=dict)  # by each value of the field `by`, the largest first

    @property
    def waiting(self) -> int:
        return sum(stage.waiting for stage in self.stages.values())

    def to_dict(self) -> Values:
        """The report as JSON values. JSON's keys can only be text, so the moves and the groups become lists."""
        values = {one.name: getattr(self, one.name) for one in fields(self)} | {"waiting": self.waiting}
        values["moves"] = [{"from": source, "to": to, "count": count} for (source, to), count in self.moves.items()]
        values["groups"] = [{"value": value, "report": report.to_dict()} for value, report in self.groups.items()]
        return dict(json.decode(json.encode(values)))
