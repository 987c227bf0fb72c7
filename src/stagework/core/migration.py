"""Carrying a running instance over to another version. The turn's program is the new one."""

from collections.abc import Mapping

from msgspec.structs import replace

from stagework.core.actions import ballot
from stagework.core.history import Arrival
from stagework.core.permissions import stage_actions
from stagework.core.queueing import queue
from stagework.core.state import Job, Values, Work
from stagework.core.turn import Turn
from stagework.core.visits import finish, furnish, seed_fields
from stagework.core.writes import checked_all, invalid, require_fit
from stagework.definition.graph import FieldNode, Graph
from stagework.definition.values import BadValues, same
from stagework.errors import NotAvailable


def successor(graph: Graph, stage: str, renamed: Mapping[str, str]) -> str | None:
    """The stage of this graph that takes over from one of another version."""
    if stage in renamed:
        return renamed[stage]
    if stage in graph.stages:
        return stage
    return next((name for name, node in graph.stages.items() if stage in node.was), None)


def migrate(turn: Turn, renamed: Mapping[str, str], fields: Values) -> None:
    """The visit goes on: its entry time, deadlines, votes, claims, activities and jobs stay where they still apply."""
    state, graph, old = turn.state, turn.graph, turn.before
    target = successor(graph, state.stage, renamed)
    if target is None:
        remedy = f"Map it with `stages={{{state.stage!r}: …}}`, or give its successor `was={state.stage!r}`."
        raise NotAvailable(f"The new version has no stage {state.stage!r}. {remedy}", code="stranded")
    record = turn.record("migrate", graph.version)
    record.version, record.note = graph.version, f"From version {state.version}."
    state.version, state.stage, state.undo = graph.version, target, None
    if target != old.stage:
        record.from_stage, record.to_stage = old.stage, target
    state.fields = _fitted(turn, fields)
    seed_fields(turn, graph.fields.values(), state.fields)
    record.fields = {
        name: value
        for name, value in state.fields.items()
        if name not in old.fields or not same(old.fields[name], value)
    }
    record.removed = tuple(old.fields.keys() - state.fields.keys())
    if record.revises():
        state.revision = record.seq
    _carry_visit(turn)


def _kept(nodes: Mapping[str, FieldNode], values: Values) -> Values:
    shapes = {name: node.shape for name, node in nodes.items()}
    return checked_all(shapes, {name: values[name] for name in shapes if name in values}, "the fields", "invalid-value")


def _fitted(turn: Turn, fields: Values) -> Values:
    """Values that the new version no longer declares stay stored, so that a migration loses nothing by itself."""
    nodes, data = turn.graph.fields, turn.program.data
    if data:
        try:
            fields = fields | data.build({name: value for name, value in fields.items() if name in data.names})
        except BadValues as error:
            raise invalid(error.fields) from None
    fields = fields | _kept(nodes, fields)
    if missing := [name for name, node in nodes.items() if node.required and fields.get(name) is None]:
        raise invalid(dict.fromkeys(missing, "it is required. Give it a value with `data=`."))
    require_fit(fields, "The instance's fields")
    return fields


def _carry_visit(turn: Turn) -> None:
    state, stage = turn.state, turn.stage
    works: dict[str, Work] = {
        name: replace(work, fields=_kept(stage.activities[name].fields, work.fields))
        for name, work in state.activities.items()
        if name in stage.activities
    }
    furnish(turn, _kept(stage.fields, state.stage_fields), works)
    turn.records[-1].arrival = Arrival(state.stage_fields, state.activities)
    ballots = {ballot(action) for action in (*stage_actions(stage), *turn.graph.actions.values()) if action.quorum}
    timers = {timer.name for timer in stage.timers}
    state.votes = {key: ids for key, ids in state.votes.items() if key in ballots}
    state.holders = {task: who for task, who in state.holders.items() if task in works or (not task and stage.actions)}
    state.firings = {name: firings for name, firings in state.firings.items() if name in timers}
    state.jobs = tuple(filter(None, (_carry_job(turn, job) for job in state.jobs)))
    if stage.place and not any(job.kind == "stage" for job in state.jobs):
        queue(turn, "stage", stage.name, stage.place)
    if stage.kind == "terminal":
        finish(turn, "completed")


def _carry_job(turn: Turn, job: Job) -> Job | None:
    stage = turn.stage
    if job.error and job.error.code == "data-mismatch":
        job = replace(job, due_at=turn.until, error=None)
    if job.kind == "effect":
        if job.name not in turn.graph.effects:
            message = f"Effect {job.name!r} is pending, and the new version does not have it. Let it finish first."
            raise NotAvailable(message, code="stranded")
        return job
    if job.kind == "stage":
        return replace(job, name=stage.name, place=stage.place) if stage.place else None
    place = next((timer.place for timer in stage.timers if timer.name == job.name), None)
    return replace(job, place=place) if place else None
