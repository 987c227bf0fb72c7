"""Carrying a running instance over to another version."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from stagework.core import reasons
from stagework.core.cascade import settle
from stagework.core.fields.copies import datetimes_read, with_sources
from stagework.core.fields.rules import require_rules
from stagework.core.fields.unique import require_unique
from stagework.core.instance.checks import checked_all, invalid, require_fit
from stagework.core.instance.facts import Program
from stagework.core.instance.history import Arrival, Cause
from stagework.core.instance.state import Job, State, Values
from stagework.core.instance.turn import Turn
from stagework.core.jobs.compensations import (
    begin_rollback,
    carry_records,
    change_record,
    has_begun,
    note_effect,
    record_of,
)
from stagework.core.jobs.queueing import queue
from stagework.core.people.decisions import open_votes
from stagework.core.stages.branches import carry_branches
from stagework.core.stages.visits import enter, seed_fields, set_up_visit
from stagework.core.tasks.inboxes import open_tasks
from stagework.core.timing.deadlines import carry_clocks, carry_firings
from stagework.definition.graph import EveryNode, FieldNode, Graph, StageNode
from stagework.errors import suggest
from stagework.values.data import DataClass
from stagework.values.plain import BadValues, same

_APART = ("effect", "late")  # the jobs whose results are not written to the fields


@dataclass(frozen=True, slots=True)
class StageMapping:
    """How the instances in one stage of an old version get to the new one."""

    old: Program
    source: StageNode
    target: StageNode
    merges: bool  # the target is another stage that the old version had too, so the work so far was not its own
    reshapes: bool  # a handler that began under the old version would write values that no longer fit

    def place_of(self, job: Job) -> str | None:
        """Where the job of a stage or a timer goes on; None if it ends."""
        if job.kind == "stage":
            return None if self.merges else self.target.place
        timers = (one for one in self.target.timers if isinstance(one, EveryNode) == (job.kind == "every"))
        if self.merges:
            return next((one.place for one in timers if one.of_workflow and one.place == job.place), None)
        return next((one.place for one in timers if one.name == job.name), None)

    def disturbed(self, state: State) -> list[Job]:
        """The jobs whose result must be in before the instance crosses. An effect's input is fixed, so none is."""
        return [job for job in state.jobs if job.kind not in _APART and (self.reshapes or not self.place_of(job))]


def map_stage(old: Program, new: Graph, stage: str, renamed: Mapping[str, str], rewrites: bool) -> StageMapping:
    """`rewrites`: the caller has a function over the fields, which may change what any value means."""
    if (name := renamed.get(stage) or new.successor(stage)) is None:
        raise reasons.STAGE_REMOVED(stage=stage)
    source, target = old.graph.stages[stage], new.stages[name]
    shapes = {name: node.shape for name, node in (new.fields | target.fields).items()}
    reshapes = any(shapes.get(name) != node.shape for name, node in (old.graph.fields | source.fields).items())
    return StageMapping(old, source, target, name != stage and name in old.graph.stages, rewrites or reshapes)


def migrate(turn: Turn, version: str, renamed: Mapping[str, str], rewritten: Values | None) -> None:
    """The visit goes on: its entry time, deadlines, votes, claims, activities and jobs stay where they still apply."""
    state, old, program = turn.state, turn.before, turn.facts.programs[version]
    graph = program.graph
    if state.rollback or any(job.kind == "compensate" for job in state.jobs):  # a second undo has no rollback
        raise reasons.MIGRATION_ROLLING_BACK()
    mapping = map_stage(turn.program, graph, state.stage, renamed, rewritten is not None)
    state.dropped_hidden = _dropped_hidden(turn, graph)
    turn.program, turn.graph = program, graph
    event = turn.open_event(Cause.MIGRATE, graph.version)
    event.version = graph.version
    event.set_note(reasons.MIGRATED.reason(version=old.version))
    event.input = {"stages": dict(renamed)} if renamed else None
    state.version, state.undo = graph.version, None
    fields, state.hints = _fitted(turn, state.fields if rewritten is None else rewritten)
    state.fields = {name: value for name, value in fields.items() if name not in graph.fields}
    seed_fields(turn, graph.fields.values(), fields)
    require_unique(turn)
    event.fields = {
        name: value
        for name, value in state.fields.items()
        if name not in old.fields or not same(old.fields[name], value) or old.hints.get(name) != state.hints.get(name)
    }
    event.hints = {name: hints for name, hints in state.hints.items() if name in event.fields}
    event.removed = tuple(sorted(old.fields.keys() - state.fields.keys()))
    for job in mapping.disturbed(old) if old.compensations else ():
        if record_of(state, job.number) and has_begun(turn, job):  # its lease has lapsed, and is about to be voided
            note_effect(turn, job.number, {}, is_certain=False)
            change_record(state, job.number, may_run_on=True)
    state.jobs = tuple(filter(None, (_carry_job(turn, mapping, job) for job in state.jobs)))
    if old.compensations or graph.compensated:
        carry_records(turn, renamed)
    then = Turn(mapping.old, old, turn.family, turn.facts, turn.now, turn.until)
    if graph.timers or state.clocks:
        carry_clocks(turn, then, renamed)
    if mapping.target.kind == "terminal":
        enter(turn, mapping.target.name)
        return
    if mapping.target.name != old.stage:
        state.stage = event.to_stage = mapping.target.name
        event.from_stage = old.stage
    if event.revises():
        state.revision = event.seq
    _carry_visit(turn, then, mapping)
    require_rules(turn)
    settle(turn)
    if (incident := turn.state.incident) and not old.incident:
        raise reasons.MIGRATION_STALLS(incident=incident.message, error_code=incident.code)


def _dropped_hidden(turn: Turn, new: Graph) -> tuple[str, ...]:
    """The hidden fields that the new version says nothing of. Their values stay, in the instance or in its history."""
    hidden = {*turn.state.dropped_hidden, *(name for name, _ in turn.graph.restricted + turn.program.hidden_later)}
    for stage in new.stages.values() if hidden else ():
        hidden = hidden.difference(new.fields, stage.fields, *(work.fields for work in stage.activities.values()))
    return tuple(sorted(hidden))


def _kept(nodes: Mapping[str, FieldNode], values: Values) -> Values:
    shapes = {name: node.shape for name, node in nodes.items()}
    return checked_all(shapes, {name: values[name] for name in shapes if name in values}, "the fields", "invalid-value")


def _fitted(turn: Turn, fields: Values) -> tuple[Values, Values]:
    """The fields and their hints. Those that the new version no longer declares stay, so that nothing is lost."""
    nodes, data = turn.graph.fields, turn.program.data
    if strays := [name for name in fields if name not in nodes and name not in turn.before.fields]:
        raise invalid({name: f"the new version has no such field. {suggest(name, nodes)}" for name in strays})
    if missing := [name for name, node in nodes.items() if node.required and fields.get(name) is None]:
        raise invalid(dict.fromkeys(missing, "it is required. Give it a value with `data=`."))
    old = turn.before
    hints = {name: kept for name, kept in old.hints.items() if same(old.fields[name], fields.get(name))}
    if data:
        fields, own_hints = _rebuilt(turn, data, fields)
        hints = {name: kept for name, kept in hints.items() if name not in data.names} | own_hints
    fields = fields | _kept(nodes, fields)
    require_fit(fields, "The instance's fields")
    return fields, hints


def _rebuilt(turn: Turn, data: DataClass, fields: Values) -> tuple[Values, Values]:
    """The fields and their hints as the new data class makes them."""
    old, own = turn.before, {name: value for name, value in fields.items() if name in data.names}
    sources = datetimes_read(turn, None)  # a field may have been renamed
    for name in data.hinted & own.keys() if old.hints else ():
        own[name] = with_sources(turn, turn.graph.fields[name], own[name], sources)
    try:
        return data.split_hints(fields | data.build(own, former=data.with_hints(old.fields, old.hints)))
    except BadValues as error:
        raise invalid(error.faults) from None


def _carry_job(turn: Turn, mapping: StageMapping, job: Job) -> Job | None:
    if job.kind == "late":
        return job
    if job.kind == "effect":
        if job.name not in turn.graph.effects:
            raise reasons.EFFECT_REMOVED(effect=job.name)
        return job
    if (place := mapping.place_of(job)) is None:
        return None
    if job.error and job.error.code == "data-mismatch":
        job = replace(job, due_at=turn.until, error=None)
    if place == job.place:
        return job
    return replace(job, place=place, name=mapping.target.name if job.kind == "stage" else job.name)


def _carry_visit(turn: Turn, then: Turn, mapping: StageMapping) -> None:
    state, stage = turn.state, mapping.target
    state.visit.firings = {}
    if mapping.merges:
        state.visit.activities, state.visit.holders, state.visit.handovers = {}, {}, {}
        turn.events[-1].withdrawn = tuple(vote.key for vote in open_votes(turn))
    if stage.fields or stage.activities or turn.before.visit.fields or turn.before.visit.activities:
        works = {
            name: replace(work, fields=_kept(stage.activities[name].fields, work.fields))
            for name, work in state.visit.activities.items()
            if name in stage.activities
        }
        set_up_visit(turn, _kept(stage.fields, state.visit.fields), works)
        turn.events[-1].arrival = Arrival(state.visit.fields, state.visit.activities)
    if state.visit.holders or state.visit.handovers:
        has_quorum = {task or "": any(one.quorum for one in actions) for task, actions in open_tasks(turn).items()}
        state.visit.holders = {task: id for task, id in state.visit.holders.items() if has_quorum.get(task) is False}
        state.visit.handovers = {task: some for task, some in state.visit.handovers.items() if task in has_quorum}
    if state.visit.branches:
        carry_branches(turn)
    for timer in () if mapping.merges else stage.timers:
        if not timer.of_workflow:
            carry_firings(turn, then, timer)
    if mapping.merges and stage.rollback:
        begin_rollback(turn)
    if stage.place and not (state.rollback or any(job.kind == "stage" for job in state.jobs)):
        queue(turn, "stage", stage.name, stage.place)
