"""Reversing the latest move, together with the automatic steps since, as long as each of those can be compensated."""

from msgspec.structs import replace

from stagework.core import reasons
from stagework.core.fields.unique import require_unique
from stagework.core.fields.writes import store
from stagework.core.instance.children import branch_progress, owes_aborts
from stagework.core.instance.facts import Begun
from stagework.core.instance.history import Cause
from stagework.core.instance.state import State, UndoPoint
from stagework.core.instance.turn import Turn
from stagework.core.jobs.compensations import begin_rollback, record_of, withdraw
from stagework.core.jobs.queueing import end_loop
from stagework.core.stages.starting import require_room_to_reopen
from stagework.core.stages.visits import enter
from stagework.core.tasks.permissions import require_roles
from stagework.core.timing.timers import is_workflow_timer

MOST_BRANCHES = 100  # that an undoable move may start, since every `explain` then tries aborting them


def offer_undo(turn: Turn, point: UndoPoint, before: State) -> None:
    """Make all that has happened since `before` part of what an undo reverses, if it can be. The turn has settled."""
    state = turn.state
    has_delivered = turn.received or len(state.messages) != len(before.messages)
    has_rolled_back = state.rollback or any(event.cause == Cause.ROLLBACK for event in turn.events)
    if (turn.paused and not _only_starts_branches(turn)) or has_delivered or has_rolled_back:
        return  # children, messages or compensations have already acted on the move
    later = [job for job in before.jobs if job.number > point.jobs_queued and not record_of(before, job.number)]
    if any(job not in state.jobs for job in later):
        return  # work that cannot be compensated has been dropped, and it may have begun
    changed = {
        name: before.fields.get(name) for event in turn.events for name in event.fields if name not in point.fields
    }
    hints = {name: before.hints[name] for name in changed if name in before.hints}
    state.undo = replace(point, fields=point.fields | changed, hints=point.hints | hints)


def _only_starts_branches(turn: Turn) -> bool:
    """Whether all that the turn asks of children is to start branches, which leaving the stage would end again."""
    links = [child.link for child in turn.child_starts]
    asks_more = turn.adoptions or turn.asked_of_descendants or owes_aborts(turn.state)
    are_parts = all(link.is_branch and link.on_exit == "abort" for link in links)
    return are_parts and not asks_more and len(links) <= MOST_BRANCHES


def _has_begun_in_branches(turn: Turn, parent: State) -> bool:
    """Whether a worker holds a job of this visit's branches. Their finished work has ended the offer already."""
    for child in turn.family.children(parent, turn.facts) if parent.visit.branches else ():
        if child.link and child.link.is_branch and child.link.visit == parent.visit.number:
            jobs = tuple(job.number for job in child.jobs)
            if (jobs and turn.facts.ask(Begun(child.id, jobs))) or _has_begun_in_branches(turn, child):
                return True
    return False


def _require_undoable(turn: Turn) -> UndoPoint:
    state, undo = turn.state, turn.state.undo
    if undo is None:
        raise reasons.NOTHING_TO_UNDO()
    if undo.expires_at is not None and turn.now >= undo.expires_at:
        raise reasons.UNDO_EXPIRED(action=undo.action)
    action = turn.graph.action(undo.stage, undo.activity, undo.action)
    require_roles(turn, action.roles, undo.action, doing="Undoing")
    later = tuple(
        job.number for job in state.jobs if job.number > undo.jobs_queued and not record_of(state, job.number)
    )
    begun = (later and turn.facts.ask(Begun(state.id, later))) or _has_begun_in_branches(turn, state)
    if state.link and not begun:
        parent = turn.ancestors()[-1]
        moved_on = parent.visit.entered_at >= state.visit.entered_at and parent.visit.number != state.link.visit
        begun = moved_on or (state.status != "running" and _built_on(turn, parent))
    if begun or (state.link and any(one.rollback or one.status == "aborted" for one in turn.ancestors())):
        raise reasons.UNDO_OVERTAKEN(action=undo.action)
    return undo


def _built_on(turn: Turn, parent: State) -> bool:
    """Whether a parent has acted on this branch's end: by taking its outputs or decisions, or by starting a row."""
    link = turn.state.link
    if not (link and link.is_branch and link.visit == parent.visit.number):
        return False
    branch = parent.visit.branches[link.action]
    node = turn.facts.programs[parent.version].graph.stages[parent.stage].branches.get(link.action)
    made = turn.state.decisions.made if turn.state.decisions else ()
    if node is None or branch.gave_outputs or any(one.action in link.reports for one in made):
        return True
    return node.at_once is not None and branch_progress(parent, node.name, node.workflow).running >= node.at_once


def undo(turn: Turn) -> None:
    undo = _require_undoable(turn)
    state = turn.state
    event = turn.open_event(Cause.UNDO, undo.action)
    event.activity, event.input = undo.activity, {"undoes": undo.seq}
    for name, value in undo.fields.items():
        store(turn, "workflow", name, value, hints=undo.hints.get(name))
    require_unique(turn)
    if state.status != "running":
        require_room_to_reopen(turn)
    withdraw(turn, [job for job in state.jobs if job.number > undo.jobs_queued and not is_workflow_timer(turn, job)])
    begin_rollback(turn, since=undo.seq, children=False)
    end_loop(state)
    enter(turn, undo.stage, undo.stage_fields)
    state.status = event.status = "running"
