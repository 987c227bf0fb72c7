"""Commands that overrule the workflow. Only `undo` checks roles: who may repair is the application's decision."""

from msgspec.structs import replace

from stagework.core import reasons
from stagework.core.children import branch_progress, owes_aborts
from stagework.core.facts import Begun
from stagework.core.history import Cause
from stagework.core.ops import set_status
from stagework.core.queueing import end_loop
from stagework.core.starting import require_room_to_reopen
from stagework.core.state import State, UndoPoint
from stagework.core.tasks.permissions import require_roles
from stagework.core.timers import is_workflow_timer
from stagework.core.turn import Turn
from stagework.core.unique import require_unique
from stagework.core.visits import enter, finish, leave
from stagework.core.wake_jobs import has_killed_workers
from stagework.core.writes import store
from stagework.errors import InvalidInput, suggest


def abort(turn: Turn) -> None:
    state = turn.state
    if state.status != "running":
        return
    turn.open_event(Cause.ABORT)
    cancelled = {
        job.name: "cancelled" for job in state.jobs if job.kind == "effect" and job.visit == state.visit.number
    }
    leave(turn)
    state.jobs, state.visit.effect_status = (), state.visit.effect_status | cancelled
    finish(turn, "aborted")
    turn.paused = owes_aborts(state)


def move(turn: Turn, stage: str) -> None:
    if stage not in turn.graph.stages:
        message = f"Workflow {turn.graph.name!r} has no stage {stage!r}. {suggest(stage, turn.graph.stages)}"
        raise InvalidInput(message, code="not-available")
    if turn.state.status == "running" and stage != turn.state.stage:
        end_loop(turn.state)
        turn.open_event(Cause.MOVE, stage)
        enter(turn, stage)


def retry(turn: Turn) -> None:
    """Give failed jobs their attempts back, and end any wait between attempts."""
    state = turn.state
    stalled = {job.number for job in state.jobs if job.due_at is None or job.due_at > turn.now}
    if stalled or state.incident:
        turn.open_event(Cause.RETRY)
    if state.incident:
        state.visit.managers = {}  # the directory may have been mended
    end_loop(state)
    turn.defers_code = has_killed_workers(turn)  # it may still do so, and must not take the operator's process
    fresh = {"due_at": turn.until, "failures": 0, "failures_by_policy": {}, "first_failed_at": None, "error": None}
    state.jobs = tuple(replace(job, **fresh, losses=0) if job.number in stalled else job for job in state.jobs)


def reset_activity(turn: Turn, activity: str, to: str) -> None:
    if to not in ("active", "skipped"):
        raise InvalidInput(f"An activity can be reset to 'active' or 'skipped', not to {to!r}.", code="not-available")
    if turn.state.status != "running":
        return
    works = {name: work for name, work in turn.state.visit.activities.items() if not work.hidden}
    if activity not in works:
        raise reasons.ACTIVITY_UNKNOWN(activity=activity, hint=suggest(activity, works))
    if works[activity].status == to:
        return
    if works[activity].status == "active":
        raise reasons.ACTIVITY_ACTIVE(activity=activity)
    turn.open_event(Cause.RESET, activity).activity = activity
    set_status(turn, activity, to)
    if to == "active":
        _rearm_triggers(turn, activity)


def _rearm_triggers(turn: Turn, activity: str) -> None:
    """Let an activity's triggers fire again. What came of their effects is forgotten, or it would decide once more."""
    state, visit = turn.state, turn.state.visit
    triggers = {one.name: one for one in turn.stage.triggers if one.activity == activity}
    effects = {effect.name for trigger in triggers.values() for effect in trigger.effects}
    work = visit.activities[activity]
    work = replace(work, fired=tuple(name for name in work.fired if name not in triggers))
    visit.activities = {**visit.activities, activity: work}
    visit.effect_status = {name: status for name, status in visit.effect_status.items() if name not in effects}
    failed = [job for job in state.jobs if job.kind == "effect" and job.due_at is None and job.visit == visit.number]
    state.jobs = tuple(job for job in state.jobs if not (job in failed and job.name in effects))


def _require_undoable(turn: Turn) -> UndoPoint:
    state, undo = turn.state, turn.state.undo
    if undo is None:
        raise reasons.NOTHING_TO_UNDO()
    if undo.expires_at is not None and turn.now >= undo.expires_at:
        raise reasons.UNDO_EXPIRED(action=undo.action)
    action = turn.graph.action(undo.stage, undo.activity, undo.action)
    require_roles(turn, action.roles, undo.action, doing="Undoing")
    later = tuple(job.number for job in state.jobs if job.number > undo.jobs_queued)
    begun = later and turn.facts.ask(Begun(state.id, later))
    if state.link and not begun:
        parent = turn.ancestors()[-1]
        moved_on = parent.visit.entered_at >= state.visit.entered_at and parent.visit.number != state.link.visit
        begun = moved_on or parent.status == "aborted" or (state.status != "running" and _built_on(turn, parent))
    if begun:
        raise reasons.UNDO_OVERTAKEN(action=undo.action)
    return undo


def _built_on(turn: Turn, parent: State) -> bool:
    """Whether a parent has acted on this branch's end: by taking its outputs, or by starting the next row."""
    link = turn.state.link
    if not (link and link.is_branch and link.visit == parent.visit.number):
        return False
    branch = parent.visit.branches[link.action]
    node = turn.facts.programs[parent.version].graph.stages[parent.stage].branches.get(link.action)
    if node is None or branch.gave_outputs:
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
    state.jobs = tuple(job for job in state.jobs if job.number <= undo.jobs_queued or is_workflow_timer(turn, job))
    end_loop(state)
    enter(turn, undo.stage, undo.stage_fields)
    state.status = event.status = "running"
