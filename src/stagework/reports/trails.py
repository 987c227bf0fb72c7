"""An instance as a report reads it: when it started, moved and ended, with every stage under its present name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import Struct

from stagework.core.state import Status
from stagework.definition.graph import Graph, StageNode


@dataclass(frozen=True, slots=True, eq=False)
class Place:
    """A stage of one version."""

    name: str  # the present one
    node: StageNode | None  # None if the database has lost the version


class Move:
    """Each is made once, so that it can be hashed by its identity, which is fastest."""

    __slots__ = ("ends_stay", "source", "to")

    def __init__(self, source: Place, to: str) -> None:
        self.source, self.to = source, to
        # Nothing waits in a terminal stage, so an undo that leaves one ends no stay.
        self.ends_stay = source.node is None or source.node.kind != "terminal"


class Verdict(NamedTuple):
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
    verdicts: Sequence[Verdict] = ()
    group: Any = None  # its value of the field by which the report is split


class Stay(NamedTuple):
    place: Place
    since: int
    until: int | None  # None while it lasts
    is_aborted: bool = False


class Versions:
    """All the versions of one workflow."""

    def __init__(self, stored: list[Graph], present: Graph) -> None:
        """`stored` is oldest first."""
        self.present = present
        self.graphs = {graph.version: graph for graph in stored if graph.version != present.version}
        self.graphs[present.version] = present
        self._places: dict[tuple[str, str], Place] = {}

    def place(self, version: str, stage: str) -> Place:
        if (version, stage) not in self._places:
            graph, order = self.graphs.get(version), list(self.graphs)
            name = stage
            # Each later version may rename it once more, and need not repeat the names that are older still.
            for later in order[order.index(version) + 1 :] if graph else order:
                name = self.graphs[later].successor(name) or name
            self._places[version, stage] = Place(name, graph.stages.get(stage) if graph else None)
        return self._places[version, stage]

    def move(self, version: str, source: str, to: str) -> Move:
        return Move(self.place(version, source), self.place(version, to).name)

    def stays(self, trail: Trail) -> Iterator[Stay]:
        """Those that its moves ended, and then the last one, unless that is in the stage that completed it."""
        since = trail.started_at
        for move, at in zip(trail.moves, trail.times, strict=True):
            if move.ends_stay:
                yield Stay(move.source, since, at)
            since = at
        if trail.status != "completed":
            place = self.place(trail.version, trail.stage)
            yield Stay(place, trail.entered_at, trail.ended_at, is_aborted=trail.status == "aborted")
