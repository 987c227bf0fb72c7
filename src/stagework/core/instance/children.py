"""The counts by which a parent knows its children, and which of them end with its stage."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from stagework.core.instance.facts import Need, Question
from stagework.core.instance.state import ChildGroup, Link, State
from stagework.core.instance.turn import Turn


@dataclass(frozen=True, slots=True)
class BranchProgress:
    """How far the children of one of the stage's branches have got."""

    name: str
    workflow: str
    total: int  # 0 if its `when` left it out, or it has no rows
    waiting: int  # for a place under `at_once`
    running: int
    completed: int
    aborted: int  # or erased
    stages: dict[str, int]  # how many are in each stage, or ended there


def recount(parent: State, before: State, after: State) -> tuple[tuple[ChildGroup, int], ...]:
    """The parent's counts once one child has changed. A child that has not started is not yet counted."""
    counts = defaultdict(int, parent.child_groups)
    for child, step in (before, -1), (after, 1):
        if child.stage and (link := child.link):
            visit = link.visit if link.visit == parent.visit.number else 0
            origin = link.activity, link.action, child.workflow, visit, link.on_exit
            has_report = link.has_report and child.status == "running"
            counts[ChildGroup(*origin, child.stage, child.status, link.is_branch, has_report)] += step
    return tuple(pair for pair in counts.items() if pair[1] > 0)


def retire_child_groups(turn: Turn) -> None:
    """At a new visit no child is current any more, and those that end with the stage are owed an abort."""
    counts: dict[ChildGroup, int] = defaultdict(int)
    for group, count in turn.state.child_groups:
        counts[replace(group, visit=0)] += count
    turn.state.child_groups = tuple(counts.items())
    turn.paused = turn.paused or owes_aborts(turn.state)


def has_running_children(parent: State) -> bool:
    return any(group.status == "running" for group, _ in parent.child_groups)


def running_children(turn: Turn) -> list[State]:
    """The others are not read if these are at hand."""
    count = sum(count for group, count in turn.state.child_groups if group.status == "running")
    known = [child for child in turn.family.known_children(turn.state) if child.status == "running"]
    return known if len(known) == count else [child for child in turn.children() if child.status == "running"]


def children_of(turn: Turn, parents: Iterable[State]) -> list[State]:
    """The children of several relatives. The questions are gathered, so that the turn is not played again for each."""
    found: list[State] = []
    unanswered: list[Question] = []
    for parent in parents:
        try:
            found += turn.family.children(parent, turn.facts)
        except Need as need:
            unanswered += need.questions
    if unanswered:
        raise Need(*unanswered)
    return found


def left_running(turn: Turn) -> list[State]:
    """The running descendants that only completed ones link to the instance. Aborting its children would miss them."""
    if not any(group.status == "completed" for group, _ in turn.state.child_groups):
        return []
    found: list[State] = []
    level = turn.children()
    while level := children_of(turn, (one for one in level if one.status == "completed")):
        found += [one for one in level if one.status == "running"]
    return found


def depth_of(state: State) -> int:
    return len(state.link.ancestors) if state.link else 0


def must_be_aborted(parent: State, origin: Link | ChildGroup) -> bool:
    """Whether running children of this origin have outlived what they were started for."""
    if parent.status == "aborted" or origin.on_exit != "abort":
        return parent.status == "aborted"
    branch = parent.visit.branches.get(origin.action) if origin.is_branch else None
    return origin.visit != parent.visit.number or (branch is not None and branch.is_dropped)


def owes_aborts(parent: State) -> bool:
    return any(group.status == "running" and must_be_aborted(parent, group) for group, _ in parent.child_groups)


def branch_groups(parent: State) -> Iterator[tuple[ChildGroup, int]]:
    """The counts of the children that the present visit's branches have started."""
    for group, count in parent.child_groups:
        branch = parent.visit.branches.get(group.action)
        if group.is_branch and group.visit and branch and not branch.is_dropped:
            yield group, count


def branch_progress(parent: State, name: str, workflow: str) -> BranchProgress:
    branch = parent.visit.branches[name]
    stages: dict[str, int] = defaultdict(int)
    statuses: dict[str, int] = defaultdict(int)
    for group, count in branch_groups(parent):
        if group.action == name:
            stages[group.stage] += count
            statuses[group.status] += count
    running, completed = statuses["running"], statuses["completed"]
    waiting = branch.waiting if parent.status == "running" else 0
    aborted = branch.total - waiting - running - completed
    return BranchProgress(name, workflow, branch.total, waiting, running, completed, aborted, dict(stages))
