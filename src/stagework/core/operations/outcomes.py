"""What becomes of an instance when one of its jobs ends."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from stagework.core import reasons
from stagework.core.cascade import settle
from stagework.core.fields.defaults import store_defaults
from stagework.core.fields.files import receive_files
from stagework.core.fields.ops import apply_given_ops
from stagework.core.fields.rules import require_rules
from stagework.core.fields.writes import write_changes, write_given
from stagework.core.instance.checks import checked_all, require_fit
from stagework.core.instance.history import Cause
from stagework.core.instance.state import Failure, Job, Values
from stagework.core.instance.turn import Turn, failure_of
from stagework.core.jobs.compensations import (
    change_record,
    forget_ineffective,
    note_effect,
    note_success,
    plain_result,
    record_of,
)
from stagework.core.jobs.queueing import count_rerun, end_loop, pause
from stagework.core.stages.actions import route
from stagework.core.stages.error_routes import take_error_route
from stagework.core.stages.rollback import note_undone, undo_again
from stagework.core.stages.undoing import offer_undo
from stagework.core.stages.visits import enter
from stagework.core.timing.timers import skip_missed
from stagework.definition.graph import Graph
from stagework.definition.retry import COMPENSATION_RETRIES, Retries, type_names
from stagework.errors import InvalidInput, NotFound, StageworkError, suggest
from stagework.values.durations import clamp

LEAST_LOSSES = 4  # before a job is blamed for the deaths of its workers


class Result(Struct):
    """How an attempt ended. `unfit`: the stored fields do not fit the data class, so the handler never ran."""

    kind: Literal["done", "failed", "later", "unfit", "lost"]
    values: Values = {}  # changes, or an effect's outputs
    error: Failure | None = None
    error_types: tuple[str, ...] = ()
    delay: int | None = None  # until the job runs again; with None it keeps its place in the queue
    writes: tuple[Any, ...] = ()  # functions of a connection, to commit with the result
    on_trial: bool = False  # for a lost job: it was the newest suspect of its worker, or as prime suspect its only job
    needs_code: bool = False  # whether its commit is known to run code of the application's that may be slow

    may_have_worked: bool = False  # it is not "done", and yet its handler may have done its work

    @property
    def has_run(self) -> bool:
        """False for a job that was lost with its worker, or handed back."""
        return self.kind != "lost" and (self.kind != "later" or self.delay is not None)


def retry_of(graph: Graph, stage: str, job: Job) -> Retries:
    if job.kind == "stage":
        return graph.stages[stage].retry
    if job.kind == "effect":
        return graph.effects[job.name].retry
    if job.kind in ("wake", "late"):
        return Retries()
    if job.kind == "compensate":
        return graph.compensated.get(job.place.rpartition(".")[0], COMPENSATION_RETRIES)
    return next(timer.retry for timer in graph.stages[stage].timers if timer.name == job.name)


def conclude(turn: Turn, number: int, name: str, result: Result, held: bool) -> None:
    """Apply a result, unless another worker has taken the job or its visit has ended."""
    for job in turn.state.jobs:
        if job.number == number and held:
            break
    else:
        if result.kind not in ("lost", "later"):
            _discard(turn, number, name, result)
        return
    turn.trace = job.trace
    if turn.state.compensations and (result.may_have_worked or result.kind == "lost"):
        note_effect(turn, number, result.values, is_certain=False)
        change_record(turn.state, number, may_run_on=True)
    if job.kind == "late":
        _end_late(turn, job, result)
    elif (undo := turn.state.undo) and job.number > undo.jobs_queued and record_of(turn.state, number):
        _apply(turn, job, result)  # since it can be compensated, the move that led to it can still be undone
        turn.state.undo, turn.is_automatic = None, True
        settle(turn)
        offer_undo(turn, undo, turn.before)
    else:
        if undo:
            _begin(turn, job)
        _apply(turn, job, result)


def _discard(turn: Turn, number: int, name: str, result: Result, *, is_certain: bool = False) -> None:
    """Keep in the history a result that came too late. It is certain if it is committed, `transact` writes and all."""
    event = turn.open_event(Cause.DISCARD, name)
    was_stopped = result.error and result.error.type == "CancelledError"  # which is how we told it to
    if not was_stopped:
        event.error = result.error
    event.input = plain_result(result.values) or None
    if result.kind == "done" or result.may_have_worked or was_stopped:
        note_effect(turn, number, result.values, is_certain=is_certain)
        undo_again(turn, number, result.values)
    record = record_of(turn.state, number)
    is_kept = record and record.outcome != "pending"
    event.set_note((reasons.RESULT_KEPT if is_kept else reasons.RESULT_LATE).reason())


def _end_late(turn: Turn, job: Job, result: Result) -> None:
    """A withdrawn step counts in full, but for its changes to the fields, so that there is a whole step to undo."""
    _end(turn, job)
    if result.kind == "lost":
        turn.open_event(Cause.LOST, job.name).error = _worker_lost(job)
    elif result.kind != "later":
        mark = turn.mark()
        try:
            _discard(turn, job.number, job.name, result, is_certain=result.kind == "done")
            if result.writes:
                turn.run(None, None, {"writes": result.writes})
        except StageworkError as error:
            turn.rewind(mark)
            _discard(turn, job.number, job.name, Result("failed", result.values, failure_of(error)))
    forget_ineffective(turn.state)


def _apply(turn: Turn, job: Job, result: Result) -> None:
    if job.kind == "every":
        skip_missed(turn, job.name)
    if job.losses and result.has_run:  # and its worker has lived
        job = replace(job, losses=0, prime_suspect=False)
    if result.kind == "done":
        mark, asked = turn.mark(), turn.asked
        try:
            _succeed(turn, job, result)
        except StageworkError as error:
            turn.rewind(mark)
            is_refused = turn.asked == asked  # a `transact` function that raises is the step failing
            if is_refused:
                note_effect(turn, job.number, result.values, is_certain=False)
            refused = plain_result(result.values) if is_refused else None
            _fail(turn, job, failure_of(error), type_names(error.__cause__ or error), refused)
    elif result.kind == "later":
        store_defaults(turn)  # an attempt hands its job back for this
        if result.delay == 0:
            count_rerun(turn.state, job.place)
        due_at = clamp(turn.now + (result.delay or pause(turn))) if result.has_run else job.due_at
        _keep(turn, replace(job, due_at=due_at))
    elif result.kind == "lost":
        _lose(turn, job, result)
    elif result.error and result.kind == "unfit":
        turn.open_event(Cause.INCIDENT, result.error.code).error = result.error
        _keep(turn, replace(job, due_at=None, error=result.error))
    elif result.error:
        _fail(turn, job, result.error, result.error_types)


def _begin(turn: Turn, job: Job) -> None:
    """A move cannot be undone once work that was queued by it, or after it, has begun."""
    if (undo := turn.state.undo) and job.number > undo.jobs_queued:
        turn.state.undo = None


def _keep(turn: Turn, job: Job) -> None:
    turn.state.jobs = tuple(job if other.number == job.number else other for other in turn.state.jobs)


def _end(turn: Turn, job: Job) -> None:
    jobs = turn.state.jobs
    turn.state.jobs = tuple(other for other in jobs if other.number != job.number) if len(jobs) > 1 else ()


def _succeed(turn: Turn, job: Job, result: Result) -> None:
    state = turn.state
    event = turn.open_event(Cause.SUCCESS if job.kind == "stage" else Cause(job.kind), job.name)
    if job.failures:
        event.attempt = job.failures + 1
    _end(turn, job)
    if job.kind == "effect":
        receive_files(turn, result.values)
        _settle_effect(turn, job, "done", result.values)
    elif job.kind == "compensate":
        event.input = plain_result(result.values) or None
        note_undone(turn, job.undoes)
    elif result.values:
        write_changes(turn, result.values, job.place)
    if job.kind == "stage":
        if state.compensations:
            note_success(turn, job)
        if state.error_exits:
            state.error_exits = {stage: count for stage, count in state.error_exits.items() if stage != state.stage}
        routes = turn.graph.stages[state.stage].on_success
        enter(turn, (route(turn, routes, "stage", state.stage) if routes[0].when else routes[0]).to)
    elif turn.stage.rules and result.values and job.kind != "compensate":
        require_rules(turn)
    if result.writes:
        turn.run(None, None, {"writes": result.writes})


def _fail(turn: Turn, job: Job, error: Failure, types: tuple[str, ...], refused: Values | None = None) -> None:
    """A `refused` result is kept in the history, since it may name what the handler made in another system."""
    retries = retry_of(turn.graph, turn.state.stage, job)
    job = replace(job, failures=job.failures + 1, first_failed_at=job.first_failed_at or turn.now)
    event = turn.open_event(Cause.ERROR, job.name)
    event.error, event.attempt, event.input = error, job.failures, refused or None
    if error.code == reasons.RULE_BROKEN.code:  # neither another attempt nor `on_error` may hide that
        return _keep(turn, replace(job, due_at=None, error=error))
    if (position := retries.position_for(types)) is None:
        return _give_up(turn, job, error, types)
    retry, failures = retries.policies[position], job.failures
    if len(retries.policies) > 1:
        failures = job.failures_by_policy.get(position, 0) + 1
        job = replace(job, failures_by_policy={**job.failures_by_policy, position: failures})
    if failures < retry.attempts:
        due_at = clamp(turn.now + retry.wait(failures, turn.facts.jitter(turn.state)))
        if retry.expiry is None or due_at <= (job.first_failed_at or 0) + retry.expiry:
            return _keep(turn, replace(job, due_at=due_at))
    return _give_up(turn, job, error, types)


def _lose(turn: Turn, job: Job, result: Result) -> None:
    """Count a worker's death. Only a job that was running alone is blamed for it."""
    job = replace(job, losses=job.losses + 1)
    if result.on_trial and job.prime_suspect and job.losses >= LEAST_LOSSES:
        message = f"{job.losses} workers in turn died while running {job.place!r}, and the last ran nothing else."
        turn.open_event(Cause.ERROR, job.name).error = error = Failure("worker-lost", "WorkerLost", message)
        return _give_up(turn, replace(job, prime_suspect=False), error, (error.type,))
    turn.open_event(Cause.LOST, job.name).error = _worker_lost(job)
    if result.on_trial:
        job = replace(job, prime_suspect=True)
    elif job.losses >= LEAST_LOSSES - 1 and not job.prime_suspect:  # let the prime suspect go first, and not kill it
        job = replace(job, due_at=turn.until + (result.delay or 0))
    return _keep(turn, job)


def _worker_lost(job: Job) -> Failure:
    return Failure("worker-lost", "WorkerLost", f"A worker died, or outstayed its lease, while running {job.place!r}.")


def _give_up(turn: Turn, job: Job, error: Failure, types: tuple[str, ...]) -> None:
    """A last failure is an incident, unless the workflow deals with it itself."""
    if job.kind == "effect":
        _settle_effect(turn, job, "failed", {})
        # Once its visit is over, no condition can learn of it.
        if job.name in turn.graph.watched_effects and job.visit == turn.state.visit.number:
            return _end(turn, job)
    if job.kind == "stage" and turn.stage.on_error:
        jobs = turn.state.jobs
        _end(turn, job)  # or leaving the stage would take it for one that is still running
        try:
            if take_error_route(turn, error, types):
                return None
        except StageworkError as blocked:
            error = failure_of(blocked)
        turn.state.jobs = jobs
    return _keep(turn, replace(job, due_at=None, error=error))


def _settle_effect(turn: Turn, job: Job, status: str, outputs: Values) -> None:
    state = turn.state
    if outputs:
        shapes = turn.graph.effects[job.name].outputs
        outputs = checked_all(shapes, outputs, f"the outputs of effect {job.name!r}", "invalid-outputs")
        require_fit(outputs, f"The outputs of effect {job.name!r}")
        state.effects = {**state.effects, job.name: outputs}
        turn.events[-1].input = outputs
    if status == "done":
        note_effect(turn, job.number, outputs, is_certain=True)
    if job.visit == state.visit.number:
        state.visit.effect_status = {**state.visit.effect_status, job.name: status}


def complete_effect(turn: Turn, effect: str, failed: bool, outputs: Values, changes: Values, ops: Any) -> None:
    """Finish a pending effect from outside: the one with this key, else the oldest with this name.

    One that has failed for good can be finished too, after those that have not.
    """
    pending = sorted((job for job in turn.state.jobs if job.kind == "effect"), key=lambda job: job.due_at is None)
    job = next((job for job in pending if effect in (job.name, job_key(turn.state.id, job.number))), None)
    if job is None:
        hint = suggest(effect, {job.name: None for job in pending})
        raise NotFound(
            f"No effect {effect!r} is pending; it may have been completed already. {hint}", code="not-available"
        )
    if failed and (outputs or changes or ops):
        raise InvalidInput("A failed effect has no outputs and changes nothing.", code="invalid-outputs")
    end_loop(turn.state)
    _begin(turn, job)
    event = turn.open_event(Cause.ERROR if failed else Cause.EFFECT, job.name)
    if failed:
        event.error = error = Failure("effect-failed", "EffectFailed", "It was reported as failed.")
        if job.due_at is not None:  # to say so of one that is an incident already is to give it up
            return _give_up(turn, job, error, ())
    _end(turn, job)
    _settle_effect(turn, job, "failed" if failed else "done", outputs)
    write_given(turn, changes)
    return apply_given_ops(turn, ops)


def job_key(instance: str, number: int) -> str:
    return f"{instance}-{number}"
