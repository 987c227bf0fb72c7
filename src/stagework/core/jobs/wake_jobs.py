"""A job that stands for what is overdue on an instance, so that the application's code on the way runs under a lease.

A worker fires most timers in batches, with no lease. When one leads to the application's code (a trigger's `run`, a
waiting message's, a loader, a validator), the worker changes nothing, and queues a wake job instead. Whoever holds that
job lets the time pass, just as the batch would have. So code that kills the process is counted and found as a handler
would be. A call that comes first does what is overdue itself, as always, and the job is then dropped.

Code that is under suspicion is withheld from the cascade, in one of two ways. `CodeDeferred` leaves it to a wake job.
`WorkerLost` is an incident, and keeps the code from running until `retry`.
"""

from msgspec.structs import replace

from stagework.core.instance import facts
from stagework.core.instance.facts import CodeDeferred, CodeWithheld, Question, WorkerLost
from stagework.core.instance.state import Job
from stagework.core.instance.turn import Turn


def wake_place(workflow: str) -> str:
    """The place of a workflow's wake jobs. No stage can have this name."""
    return f"{workflow}.(timers)"


def queue_wake_job(turn: Turn) -> None:
    """Leave what is overdue to a job."""
    if turn.state.wake_at is not None and not turn.state.wake_job:
        _put_first(turn, _new_job(turn, turn.state.wake_at))


def update_wake_job(turn: Turn) -> None:
    """At the end of a turn, an instance has a wake job only if code was deferred. Its losses then still count."""
    state = turn.state
    if state.wake_job:
        state.jobs = state.jobs[1:]
    if turn.deferred_code and state.status == "running":
        earlier = turn.before.wake_job
        # It is a new object, so that its row is written again if this commit has deleted it.
        _put_first(turn, replace(earlier) if earlier else _new_job(turn, state.updated_at))


def _new_job(turn: Turn, wake_at: int) -> Job:
    state = turn.state
    state.jobs_queued += 1
    return Job(state.jobs_queued, "timers", wake_place(state.workflow), wake_at, "wake", wake_at=wake_at)


def _put_first(turn: Turn, job: Job) -> None:
    turn.state.jobs, turn.state.wake_at = (job, *turn.state.jobs), job.wake_at


def is_unsettled(turn: Turn) -> bool:
    """Whether the cascade was cut short when code was deferred, as against not begun."""
    job = turn.state.wake_job
    return job is not None and (job.wake_at or 0) <= turn.state.updated_at


def has_killed_workers(turn: Turn) -> bool:
    """Whether the code of this visit's cascade is known to kill workers, and has not been retried since."""
    incident = turn.before.incident
    return bool(incident and incident.code == WorkerLost.code and turn.state.visit.number == turn.before.visit.number)


def is_under_suspicion(turn: Turn) -> bool:
    """Whether code may be withheld from this turn for what is known of its own instance."""
    return turn.before.wake_job is not None or has_killed_workers(turn)


def withheld(kind: type[CodeWithheld], question: Question) -> CodeWithheld | None:
    """The answer that stands in for the application's, if the question is for the application."""
    match question:
        case facts.Run(place=str(place)):
            code = repr(place)
        case facts.Document() | facts.Documents():
            code = "a record loader"
        case facts.UserRoles() | facts.Person() | facts.RoleHolders():
            code = "the look-up of people"
        case facts.Validation():
            code = "the data class's validators"
        case _:
            return None
    if kind is CodeDeferred:
        return CodeDeferred(f"The step is left to a worker, since it needs {code}.")
    return WorkerLost(f"Workers in turn died in {code}, or in code that follows it. Mend that, and then `retry`.")
