"""Starting a stage's branches, and taking their outputs. `joins.py` decides when the stage is over.

A branch's rows are fixed on entry, so that no later edit can skip or repeat one. They are kept in the event that opened
the branch. Only the next few that wait for `at_once` are in the instance, whose row so stays small.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from stagework.core import reasons
from stagework.core.fields.copies import copied_from_children
from stagework.core.fields.rules import require_rules
from stagework.core.fields.writes import validate, write_computed
from stagework.core.instance.children import branch_progress, owes_aborts
from stagework.core.instance.facts import History
from stagework.core.instance.history import Cause
from stagework.core.instance.state import Branch, Link, State
from stagework.core.instance.turn import Turn
from stagework.core.stages.spawning import failing_as_spawn, require_room, rows_of, start_children
from stagework.core.variables import holds
from stagework.definition.graph import BranchNode

ROWS_AT_HAND = 64

Row = tuple[str, Any]  # its key and its value


def open_branches(turn: Turn) -> bool:
    """Start the branches that this visit has not started: on entry, or after a migration. Returns whether any was."""
    unopened = [node for name, node in turn.stage.branches.items() if name not in turn.state.visit.branches]
    for node in unopened:
        with failing_as_spawn(node):
            _open(turn, node)
    return bool(unopened)


def _open(turn: Turn, node: BranchNode) -> None:
    rows = [*rows_of(turn, node, None, {}).items()] if holds(turn, node.when) else []
    if not rows:
        return _keep(turn, node, Branch())
    require_room(turn, len(rows) + sum(one.waiting for one in turn.state.visit.branches.values()))
    first = rows[: node.at_once]
    event = turn.open_event(Cause.BRANCH, node.name)
    event.set_note(reasons.BRANCH_OPENED.reason(workflow=node.workflow, count=len(rows), at_once=node.at_once))
    if closed := _approved_in_branch(turn, node):
        event.input = {"closes": closed}
    if node.for_each:
        event.branch_rows = tuple(rows)
    waiting = tuple(rows[len(first) :])
    _start(turn, node, enumerate(first))
    return _keep(turn, node, Branch(len(rows), len(waiting), event.seq, waiting[:ROWS_AT_HAND]))


def start_waiting(turn: Turn) -> None:
    """Fill the places that ended children have left under `at_once`."""
    for name, node in turn.stage.branches.items():
        branch = turn.state.visit.branches[name]
        if not branch.waiting:
            continue
        running = branch_progress(turn.state, name, node.workflow).running
        room = node.at_once - running if node.at_once else branch.waiting
        if (count := min(room, branch.waiting)) <= 0:
            continue
        rows = branch.next_rows
        if len(rows) < count:
            rows = _all_rows(turn, node)[-branch.waiting :][: count + ROWS_AT_HAND]
        with failing_as_spawn(node):
            _start(turn, node, enumerate(rows[:count], branch.total - branch.waiting))
        _keep(turn, node, replace(branch, waiting=branch.waiting - count, next_rows=rows[count:]))


def restart_lost(turn: Turn) -> None:
    """Start a new child for each row whose child was aborted or erased, as far as `at_once` has room.

    The aborted child then no longer counts. One that is still rolling back is left, lest it undo the new one's work.
    """
    state = turn.state
    for name, node in turn.stage.branches.items():
        counts = branch_progress(state, name, node.workflow)
        if not counts.aborted:
            continue
        children = {
            link.position: (child, link)
            for child in turn.children()
            if (link := child.link) and (link.is_branch, link.action, link.visit) == (True, name, state.visit.number)
        }
        ended = {at for at, (child, _) in children.items() if child.status == "aborted" and not child.rollback}
        lost = [at for at in range(counts.total - counts.waiting) if at in ended or at not in children]
        if not (lost := lost[: max(node.at_once - counts.running, 0)] if node.at_once else lost):
            continue
        rows = _all_rows(turn, node)
        turn.adoptions += [(children[at][0].id, replace(children[at][1], visit=0)) for at in lost if at in children]
        with failing_as_spawn(node):
            require_room(turn, len(lost))
            _start(turn, node, ((at, rows[at]) for at in lost))
        _keep(turn, node, replace(state.visit.branches[name], gave_outputs=False))


def _all_rows(turn: Turn, node: BranchNode) -> tuple[Row, ...]:
    seq = turn.state.visit.branches[node.name].opened_by
    [opening] = turn.facts.ask(History(turn.state.id, seq, after=seq - 1))
    return opening.branch_rows or ((node.workflow, None),)


def _start(turn: Turn, node: BranchNode, rows: Iterable[tuple[int, Row]]) -> None:
    """Each row comes with its position."""
    state = turn.state
    ancestors = (*(state.link.ancestors if state.link else ()), state.id)
    linked = [
        (Link(ancestors, None, node.name, key, state.visit.number, node.on_exit, True, position), row)
        for position, (key, row) in rows
    ]
    start_children(turn, node, linked, None, {})


def _keep(turn: Turn, node: BranchNode, branch: Branch) -> None:
    turn.state.visit.branches = {**turn.state.visit.branches, node.name: branch}


def _approved_in_branch(turn: Turn, node: BranchNode) -> list[str]:
    """The workflow's fields whose values go to an approval in the branch. An edit here would not reach that copy."""
    values = turn.state.fields
    return sorted(
        {
            name
            for name, closes_empty in _sources_of_covered(turn, node)
            if node.offered[name].scope == "workflow" and (closes_empty or values.get(name) not in (None, "", [], {}))
        }
    )


def _sources_of_covered(turn: Turn, node: BranchNode, depth: int = 0) -> Iterator[tuple[str, bool]]:
    """The parent's fields that reach an approval in a branch or in its own, each with whether `covers` names it."""
    child = turn.facts.child_program(node.workflow, node.version).graph
    covered = {(field.name, action.closes_empty) for action in child.all_actions() for field in action.covers or ()}
    for inner in child.all_branches() if depth < 6 else ():  # pinned versions may form a circle
        covered.update(_sources_of_covered(turn, inner, depth + 1))
    for name, closes_empty in covered:
        if name in child.fields:
            yield from ((source, closes_empty) for source in node.sources_of(child.fields[name]))


def take_outputs(turn: Turn, *, is_joining: bool = False) -> bool:
    """Write the outputs of each branch whose children have all ended, or at the join of every branch.

    Returns whether there were any. A list is written once, since it would otherwise be rewritten for each child.
    """
    took = False
    for name, node in turn.stage.branches.items():
        branch = turn.state.visit.branches[name]
        if not node.outputs or branch.gave_outputs:
            continue
        counts = branch_progress(turn.state, name, node.workflow)
        if (counts.waiting or counts.running) and not is_joining:
            continue
        _keep(turn, node, replace(branch, gave_outputs=True))
        if counts.completed or node.for_each:
            _write_outputs(turn, node, _completed(turn, name, counts.completed))
            took = True
    return took


def _completed(turn: Turn, name: str, count: int) -> list[State]:
    """A branch's completed children, in row order. The others are not read if these are at hand."""

    def among(children: list[State]) -> list[State]:
        origin = (True, name, turn.state.visit.number, "completed")
        by_position = {
            link.position: child
            for child in children
            if (link := child.link) and (link.is_branch, link.action, link.visit, child.status) == origin
        }
        return [by_position[position] for position in sorted(by_position)]

    found = among(turn.family.known_children(turn.state))
    return found if len(found) == count else among(turn.children())


def _write_outputs(turn: Turn, node: BranchNode, children: list[State]) -> None:
    turn.open_event(Cause.OUTPUT, node.name)
    for field, source in node.outputs:
        if lacking := next((child for child in children if source not in child.fields), None):
            raise reasons.OUTPUT_MISSING(branch=node.name, field=source, version=lacking.version)
        # A child may complete without a value, as by a refusal. That must not stall a parent that takes no null.
        takes_null = (field.shape.member if node.for_each else field.shape).nullable
        values = [child.fields[source] for child in children if takes_null or child.fields[source] is not None]
        for value in [values] if node.for_each else values:
            write_computed(turn, field, copied_from_children(turn, field, value, children, source), None)
    validate(turn)
    require_rules(turn)


def carry_branches(turn: Turn) -> None:
    """After a migration, the branches that the stage no longer has end as if the stage had been left."""
    state, nodes = turn.state, turn.stage.branches
    state.visit.branches = {
        name: replace(branch, is_dropped=name not in nodes) for name, branch in state.visit.branches.items()
    }
    turn.paused = turn.paused or owes_aborts(state)
