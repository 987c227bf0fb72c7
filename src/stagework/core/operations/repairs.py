"""Commands that overrule the workflow. They check no roles: who may repair is the application's decision."""

from msgspec.structs import replace

from stagework.core import reasons
from stagework.core.fields.ops import set_status
from stagework.core.instance.history import Cause
from stagework.core.instance.incidents import IncidentKind
from stagework.core.instance.turn import Turn
from stagework.core.jobs.queueing import end_loop
from stagework.core.jobs.wake_jobs import has_killed_workers
from stagework.core.stages.branches import restart_lost
from stagework.core.stages.visits import enter
from stagework.errors import InvalidInput, suggest


def move(turn: Turn, stage: str) -> None:
    if stage not in turn.graph.stages:
        message = f"Workflow {turn.graph.name!r} has no stage {stage!r}. {suggest(stage, turn.graph.stages)}"
        raise InvalidInput(message, code="not-available")
    if turn.state.status == "running" and stage != turn.state.stage:
        end_loop(turn.state)
        turn.open_event(Cause.MOVE, stage)
        enter(turn, stage)


def retry(turn: Turn, only: IncidentKind | None = None) -> None:
    """Give failed jobs their attempts back. Unless it is for `only` one kind, end any wait between attempts too."""
    state = turn.state
    stalled = {job.number for job in state.jobs if job.due_at is None or job.due_at > turn.now}
    if only is not None:
        failed = (job for job in state.jobs if job.due_at is None)
        stalled = {job.number for job in failed if job.error and only.admits(IncidentKind.of(job.error, job.place))}
    if stalled or state.incident:
        turn.open_event(Cause.RETRY)
    if state.incident:
        state.visit.managers = {}  # the directory may have been mended
        if state.incident.code == reasons.JOIN_FAILED.code:
            restart_lost(turn)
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
