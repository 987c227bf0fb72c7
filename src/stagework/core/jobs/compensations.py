"""The record of the steps that a rollback would undo. `rollback.py` undoes them.

A step with `compensate` gets its record when its job is queued, and loses it again if the job ends to no effect.

A record does not copy the instance's fields. When a field changes, the newest record keeps the value that it had. So
the fields as any step left them are the present ones, with the kept values put back from the newest record down.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

from msgspec import json
from msgspec.structs import replace

from stagework.core import reasons
from stagework.core.instance.checks import checked, require_fit
from stagework.core.instance.children import has_running_children, left_running
from stagework.core.instance.facts import Begun
from stagework.core.instance.state import Compensation, Job, Rollback, State, Values
from stagework.core.instance.turn import Turn
from stagework.definition.graph import Graph
from stagework.errors import InvalidInput
from stagework.values.nested_files import without_files

# The records are in their instance's row, which every call on it reads and writes.
MAX_STEPS, MAX_MEGABYTES = 1_000, 8

ROLLBACK_KINDS = ("late", "compensate")  # the jobs that a rollback waits for


def record_of(state: State, job: int) -> Compensation | None:
    """The record of a job's step, or None once the step is undone."""
    return next((one for one in reversed(state.compensations) if one.job == job and one.outcome != "undone"), None)


def change_record(state: State, job: int, **changes: Any) -> None:
    state.compensations = tuple(replace(one, **changes) if one.job == job else one for one in state.compensations)


def add_record(turn: Turn, job: Job) -> None:
    """Record the step of a job that has just been queued."""
    state = turn.state
    if len(state.compensations) >= MAX_STEPS or len(json.encode(state.compensations)) > MAX_MEGABYTES << 20:
        raise reasons.TOO_MANY_COMPENSATIONS(limit=MAX_STEPS, megabytes=MAX_MEGABYTES, place=job.place)
    is_effect = job.kind == "effect"
    values = job.input if is_effect else state.visit.fields
    record = Compensation(job.number, job.name, job.place, state.seq, is_effect, values=values)
    state.compensations = (*state.compensations, record)
    state.compensation_count += 1


def keep_former_value(state: State, name: str) -> None:
    """One of the workflow's fields is about to change."""
    newest = state.compensations[-1]
    if name in state.fields and name not in newest.former:
        former = {**newest.former, name: (state.fields[name], state.hints.get(name))}
        state.compensations = (*state.compensations[:-1], replace(newest, former=former))


def remove_record(state: State, job: int) -> None:
    kept: list[Compensation] = []
    for one in state.compensations:
        if one.job != job:
            kept.append(one)
        elif kept and one.former:
            kept[-1] = replace(kept[-1], former=one.former | kept[-1].former)
    state.compensations = tuple(kept)


def forget_ineffective(state: State) -> None:
    """Drop the records of the jobs that have ended with nothing done."""
    queued = {job.number for job in state.jobs}
    for one in state.compensations:
        if one.outcome == "pending" and one.job not in queued:
            remove_record(state, one.job)


def as_left_by(state: State, record: Compensation) -> State:
    """The instance, with its stage and fields as a stage's handler left them. It is only for making that data."""
    then = state.copy()
    then.stage, then.visit.fields, then.visit.activities = record.name, {}, {}
    fields, hints = dict(state.fields), dict(state.hints)
    for later in reversed(state.compensations[state.compensations.index(record) :]):
        for name, (value, hint) in later.former.items():
            fields[name], hints[name] = value, hint
    then.fields = fields | record.values
    then.hints = {name: hint for name, hint in hints.items() if hint and name not in record.values}
    return then


def note_success(turn: Turn, job: Job) -> None:
    """A stage's result has been written, so the fields are now as it left them."""
    state = turn.state
    if record := record_of(state, job.number):
        remove_record(state, job.number)
        record = replace(record, outcome="done", order=_next_order(turn), values=state.visit.fields, former={})
        state.compensations = (*state.compensations, record)


def note_effect(turn: Turn, job: int, values: Values, *, is_certain: bool) -> None:
    """An attempt has done its work, or may have. `values` are the part of its result that is not in the fields."""
    state = turn.state
    if (record := record_of(state, job)) and record.outcome != "done":
        values = record.values | (
            plain_result(values) if record.is_effect else fitting(turn.graph, record.name, values)
        )
        change_record(state, job, outcome="done" if is_certain else "unknown", order=_next_order(turn), values=values)


def _next_order(turn: Turn) -> int:
    """Counted throughout the family, since steps of several members can end at one instant."""
    state = turn.state
    state.compensation_count = 1 + max(one.compensation_count for one in (state, *turn.ancestors()))
    return state.compensation_count


def plain_result(values: Values) -> Values:
    """A result that is not written to the fields, in a form that can be stored. A file's content is left out."""
    kept: Values = {}
    for name, value in values.items():
        with suppress(InvalidInput):
            plain = {name: checked(name, None, without_files(value))}
            require_fit(kept | plain, "The result")
            kept |= plain
    return kept


def fitting(graph: Graph, stage: str, values: Values) -> Values:
    """The values that the stage's fields could hold. Any other would keep its data from being made."""
    nodes, kept = graph.visible_fields(stage), {}
    for name, value in plain_result(values).items():
        with suppress(InvalidInput):
            kept[name] = checked(name, nodes[name].shape if name in nodes else None, value)
    return kept


def withdraw(turn: Turn, unwanted: Iterable[Job]) -> None:
    """End these jobs. One that can be undone and is running goes on as a late job, so that its outcome is learnt."""
    state, numbers = turn.state, {job.number for job in unwanted if job.kind not in ROLLBACK_KINDS}
    jobs = []
    for job in state.jobs:
        if job.number not in numbers:
            jobs.append(job)
        elif record_of(state, job.number) and has_begun(turn, job):
            jobs.append(replace(job, kind="late", input={}))
    state.jobs = tuple(jobs)
    forget_ineffective(state)


def has_begun(turn: Turn, job: Job) -> bool:
    """Whether a worker holds the job. If none does, none can claim it before this commit."""
    is_claimable = job.due_at is not None and job.number <= turn.before.jobs_queued
    return is_claimable and bool(turn.facts.ask(Begun(turn.state.id, (job.number,))))


def is_reached_from_above(turn: Turn) -> bool:
    """Whether an ancestor's rollback undoes this instance's steps."""
    lineage = pairwise([*turn.ancestors(), turn.state])
    return any(above.rollback and above.rollback.reaches(below.link) for above, below in lineage)


def unfinished_jobs(state: State, rollback: Rollback) -> list[Job]:
    """The jobs that are still to run, and that this rollback would then have to undo."""
    numbers = {one.job for one in state.compensations if rollback.includes(one)}
    return [job for job in state.jobs if job.number in numbers and job.kind != "late"]


def begin_rollback(turn: Turn, *, since: int = 0, children: bool = True) -> None:
    """Have the steps undone that were queued from event `since` on. What the open event itself starts is spared."""
    state, earlier = turn.state, turn.state.rollback or Rollback(since=since, children=False)
    spared = next(((one.link.action, one.link.visit) for one in turn.child_starts), None)
    rollback = Rollback(min(since, earlier.since), state.seq, children or earlier.children, spared)
    concerns_children = rollback.children and state.child_groups and (state.compensation_count or _must_stop_any(turn))
    if state.rollback or concerns_children or any(map(rollback.includes, state.compensations)):
        state.rollback = rollback
        withdraw(turn, unfinished_jobs(state, rollback))


def _must_stop_any(turn: Turn) -> bool:
    """Whether a descendant is running. An abort stops those itself."""
    return turn.state.status == "running" and (has_running_children(turn.state) or bool(left_running(turn)))


def carry_records(turn: Turn, renamed: Mapping[str, str]) -> None:
    """Fit the records to the version that the open event migrates to. A value that it changed holds for them too."""
    state, graph, event = turn.state, turn.graph, turn.events[-1]
    carried, unwanted = [], []
    for record in state.compensations:
        name = record.name if record.is_effect else renamed.get(record.name) or graph.successor(record.name)
        # A step that is gone, or merged into another, keeps its place, at which `retired=` can give its code.
        is_merged = name != record.name and name in turn.facts.programs[turn.before.version].graph.stages
        is_gone = is_merged or name not in (graph.effects if record.is_effect else graph.stages)
        name = record.name if is_gone or name is None else name
        place = f"{graph.name}.{name}"
        if not is_gone and place not in graph.compensated:
            unwanted.append(record.job)
        kept = {field: value for field, (value, _) in record.former.items() if field not in event.changes()}
        former = {field: record.former[field] for field in fitting(graph, name, kept)}
        values = record.values if record.is_effect else fitting(graph, name, record.values)
        carried.append(replace(record, name=name, place=place, values=values, former=former))
    state.compensations = tuple(carried)
    for number in unwanted:
        remove_record(state, number)
    state.jobs = tuple(job for job in state.jobs if not (job.kind == "late" and job.number in unwanted))
    for job in state.jobs:
        if job.place in graph.compensated and not record_of(state, job.number):
            add_record(turn, job)
