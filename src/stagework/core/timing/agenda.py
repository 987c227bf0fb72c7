"""The overdue moves of a family's members, in the order in which a punctual worker would have made them.

A parent's row does not say when its children are due, so they must be read to find out. That is done for a few children
whose stages can be left by time, and for any number if the parent, or an ancestor, is itself due to move.
"""

from heapq import heappop, heappush

from stagework.core.instance.children import depth_of, has_running_children
from stagework.core.instance.facts import Facts
from stagework.core.instance.state import ChildGroup, State
from stagework.definition.graph import TimeoutNode

FEW_CHILDREN = 100


def has_few_children(parent: State) -> bool:
    return sum(count for _, count in parent.child_groups) <= FEW_CHILDREN


def has_few_timed_children(parent: State, facts: Facts) -> bool:
    """Whether it is worth reading an instance's children at every step, to see if one is overdue."""
    running = (group for group, _ in parent.child_groups if group.status == "running")
    return any(_may_move_by_time(group, facts) for group in running) and has_few_children(parent)


def _may_move_by_time(group: ChildGroup, facts: Facts) -> bool:
    """The counts do not keep the children's versions, so this goes by the newest."""
    program = facts.newest.get(group.definition)
    if not (program and (stage := program.graph.stages.get(group.stage))):
        return True
    has_deadline = any(isinstance(timer, TimeoutNode) and timer.edge for timer in stage.timers)
    return has_deadline or bool(stage.clocked) or program.graph.spawns


class Agenda:
    """Who moves next. At one instant a child goes before its parent, which so hears of it before its own deadline."""

    def __init__(self) -> None:
        self.looping: dict[str, None] = {}  # their missed rounds collapse, so they have no instants of their own
        self._queue: list[tuple[int, int, str]] = []  # the instant, the depth negated, and the id
        self._planned: dict[str, tuple[int, int, str]] = {}
        self._made: dict[tuple[str, str], tuple[int, int]] = {}  # by id and stage: the visit and its latest deadline
        self._deadlines: dict[str, tuple[str, int, int]] = {}  # by id: the stage, visit and deadline that are planned
        self._opened: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._planned)

    def plan(self, state: State, due: int | None) -> None:
        """Set a member's next move. One that was tried and left it where it was is not tried again."""
        id, visit = state.id, state.visit.number
        self._planned.pop(id, None)
        made = self._made.get((id, state.stage))
        if due is None or made == (visit, due) or id in self.looping:
            return
        if made and made[0] != visit:
            self.looping[id] = None
            return
        self._planned[id] = entry = max(due, state.wake_at or due), -depth_of(state), id
        self._deadlines[id] = state.stage, visit, due
        heappush(self._queue, entry)

    def take(self) -> tuple[int, list[str]]:
        """The next instant, and the members of one depth that move at it."""
        while self._planned.get(self._queue[0][2]) != self._queue[0]:
            heappop(self._queue)
        first, ids = self._queue[0][:2], []
        while self._queue and self._queue[0][:2] == first:
            entry = heappop(self._queue)
            if self._planned.get(id := entry[2]) == entry:
                stage, visit, due = self._deadlines.pop(id)
                self._made[id, stage] = visit, due
                del self._planned[id]
                ids.append(id)
        return first[0], ids

    def open(self, parent: State, facts: Facts) -> bool:
        """Whether to plan an instance's children. It is so only once, since later ones are planned as they start."""
        if parent.id in self._opened or not has_running_children(parent):
            return False
        lineage = (*(parent.link.ancestors if parent.link else ()), parent.id)
        if not (any(id in self._planned for id in lineage) or has_few_timed_children(parent, facts)):
            return False
        self._opened.add(parent.id)
        return True
