"""The counts by which a parent knows its children, and which of them end with its stage."""

from collections import Counter

from msgspec.structs import replace

from stagework.core.state import ChildGroup, Link, State
from stagework.core.turn import Turn


def recount(parent: State, before: State, after: State) -> tuple[tuple[ChildGroup, int], ...]:
    """The parent's counts once one child has changed. A child that has not started is not yet counted."""
    counts = Counter(dict(parent.child_groups))
    for child, step in (before, -1), (after, 1):
        if child.stage and (link := child.link):
            visit = link.visit if link.visit == parent.visit.number else 0
            counts[
                ChildGroup(link.activity, link.action, child.workflow, visit, link.on_exit, child.stage, child.status)
            ] += step
    return tuple((+counts).items())


def retire_child_groups(turn: Turn) -> None:
    """At a new visit no child is current any more, and those that end with the stage are owed an abort."""
    counts: Counter[ChildGroup] = Counter()
    for group, count in turn.state.child_groups:
        counts[replace(group, visit=0)] += count
    turn.state.child_groups = tuple(counts.items())
    turn.paused = turn.paused or owes_aborts(turn.state)


def has_running_children(parent: State) -> bool:
    return any(group.status == "running" for group, _ in parent.child_groups)


def must_be_aborted(parent: State, origin: Link | ChildGroup) -> bool:
    """Whether running children of this origin have outlived what they were started for."""
    return parent.status == "aborted" or (origin.on_exit == "abort" and origin.visit != parent.visit.number)


def owes_aborts(parent: State) -> bool:
    return any(group.status == "running" and must_be_aborted(parent, group) for group, _ in parent.child_groups)
