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


class Move:
    """Each is made once, so that it can be hashed by its identity, which is fastest."""

    __slots__ = ("ends_stay", "source", "to")

    def __init__(self, source: VersionStage, to: str) -> None:
        self.source, self.to = source, to
        # Nothing waits in a terminal stage, so an undo that leaves one ends no stay.
        self.ends_stay = source.node is None or source.node.kind != "terminal"


class DeadlineResult(Struct, gc=False):
    """That a deadline was met or missed, and when that became known."""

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
    moves: Sequence[Move] = ()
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
            graph, order = self.graphs.get(version), list(self.graphs)
            name = stage
            # Each later version may rename it once more, and need not repeat the names that are older still.
            for later in order[order.index(version) + 1 :] if graph else order:
                name = self.graphs[later].successor(name) or name
            self._stages[version, stage] = VersionStage(name, graph.stages.get(stage) if graph else None)
        return self._stages[version, stage]

    def move(self, version: str, source: str, to: str) -> Move:
        return Move(self.stage(version, source), self.stage(version, to).name)

    def stays(self, trail: Trail) -> Iterator[Stay]:
        """The stays that a trail's moves ended, and then the last, unless that is in the stage that completed it."""
        since = trail.started_at
        for move, at in zip(trail.moves, trail.times, strict=True):
            if move.ends_stay:
                yield Stay(move.source, since, at)
            since = at
        if trail.status != "completed":
            yield Stay(self.stage(trail.version, trail.stage), trail.entered_at, trail.ended_at)
