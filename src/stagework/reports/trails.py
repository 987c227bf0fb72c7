"""An instance as a report reads it: when it started, moved and ended, with every stage under its present name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import Struct

from stagework.core.instance.state import Status
from stagework.definition.graph import Graph, StageNode


@dataclass(frozen=True, slots=True, eq=False)
class VersionStage:
    """A stage of one version."""

    name: str  # the present one
    node: StageNode | None  # None if the database has lost the version

    @property
    def is_terminal(self) -> bool:
        return self.node is not None and self.node.kind == "terminal"


class StagePair:
    """The two stages of a move. Each pair is made once, so that it can be hashed by its identity, which is fastest."""

    __slots__ = ("ends_stay", "source", "to")

    def __init__(self, source: VersionStage, to: str) -> None:
        self.source, self.to = source, to
        # Nothing waits in a terminal stage, so an undo that leaves one ends no stay.
        self.ends_stay = not source.is_terminal


class DeadlineResult(Struct, gc=False):
    """Whether a deadline was met or missed, and when that became known."""

    name: str
    is_met: bool
    at: int


class Trail(Struct, array_like=True, gc=False):
    id: str
    version: str
    stage: str
    status: Status
    visit: int
    seq: int
    started_at: int
    entered_at: int
    ended_at: int | None

    # Filled in afterwards, where they bear on the period.
    moves: Sequence[StagePair] = ()
    times: Sequence[int] = ()  # of each move
    deadlines: Sequence[DeadlineResult] = ()
    group: Any = None  # its value of the field by which the report is split


class Stay(NamedTuple):
    stage: VersionStage
    since: int
    until: int | None  # None while it lasts


class Versions:
    """All the versions of one workflow."""

    def __init__(self, stored: list[Graph], present: Graph) -> None:
        """`stored` is oldest first."""
        self.present = present
        self.graphs = {graph.version: graph for graph in stored if graph.version != present.version}
        self.graphs[present.version] = present
        self._stages: dict[tuple[str, str], VersionStage] = {}

    def stage(self, version: str, stage: str) -> VersionStage:
        if (version, stage) not in self._stages:
            self._stages[version, stage] = self._find(version, stage)
        return self._stages[version, stage]

    def _find(self, version: str, stage: str) -> VersionStage:
        order = list(self.graphs.values())
        known = order[: list(self.graphs).index(version) + 1] if version in self.graphs else []
        if known and stage not in known[-1].stages:
            # A migration that ends an instance leaves a stage of an earlier version than that of its event.
            return self.stage(known[-2].version if len(known) > 1 else "", stage)
        names = [stage]
        # Each later version may rename it once more, and need not repeat the names that are older still.
        for later in order[len(known) :]:
            names.append(later.successor(names[-1]) or names[-1])
        # If a deploy was rolled back, the present version has a name from before the last.
        name = next((name for name in reversed(names) if name in self.present.stages), names[-1])
        return VersionStage(name, known[-1].stages[stage] if known else None)

    def move(self, version: str, source: str, to: str) -> StagePair:
        return StagePair(self.stage(version, source), self.stage(version, to).name)

    def stays(self, trail: Trail) -> Iterator[Stay]:
        """The stays that a trail's moves ended, and then the last, unless that is in the stage that completed it."""
        since = trail.started_at
        for move, at in zip(trail.moves, trail.times, strict=True):
            if move.ends_stay:
                yield Stay(move.source, since, at)
            since = at
        if trail.status != "completed":
            yield Stay(self.stage(trail.version, trail.stage), trail.entered_at, trail.ended_at)
