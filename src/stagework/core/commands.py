"""The everyday commands: start, fire and edit."""

from collections.abc import Mapping
from typing import Any

from stagework.core.actions import act, drop_stale_votes
from stagework.core.cascade import settle
from stagework.core.checks import invalid
from stagework.core.facts import Runs
from stagework.core.guards import require_unguarded
from stagework.core.permissions import find_action, require_roles
from stagework.core.queueing import end_loop
from stagework.core.state import State, Undo, Values
from stagework.core.turn import Turn
from stagework.core.variables import holds, reasons
from stagework.core.visits import enter, seed_fields
from stagework.core.writes import append, find_field, require_eligible, unknown_field, validate, write
from stagework.definition.graph import ActionNode, FieldNode, Graph, Scope
from stagework.errors import Forbidden, NotAvailable, Refused, suggest
from stagework.values.durations import iso


def start(turn: Turn, fields: Values) -> None:
    state, graph = turn.state, turn.graph
    if graph.start_requirements and not state.link:
        _require_startable(turn, fields)
    state.started_at = turn.now
    event = turn.open_event("start", graph.name)
    event.input = state.context or None
    if len(fields) == len(graph.fields):
        state.fields = fields
    else:
        seed_fields(turn, graph.fields.values(), fields)
    for name, node in graph.fields.items():
        if node.shape.limits_roles and name in fields:
            require_eligible(turn, node, fields[name], None)
    event.fields = state.fields
    enter(turn, graph.initial)


def _require_startable(turn: Turn, fields: Values) -> None:
    graph = turn.graph
    subject = fields.get(graph.subject or "")
    for requirement in graph.start_requirements:
        why = None
        if when := requirement.when:
            runs = [] if when.dataset_types == frozenset() else turn.facts.ask(Runs(None, None))
            extra = {"fields": fields, "*": [_as_run(*run) for run in runs]}
            why = None if holds(turn, when, None, extra) else reasons(turn, when, None, extra)
        elif subject:
            runs = turn.facts.ask(Runs(graph.name, (subject["type"], subject["id"])))
            rivals = [run.id for run, _ in runs if run.status == "running"]
            why = f"{rivals[0]} is still running on this subject" if rivals else None
        if why:
            message = f"Workflow {graph.name!r} cannot start: requirement {requirement.name!r} is not met ({why})."
            raise Refused(message, code="requirements-unmet")


def _as_run(run: State, graph: Graph) -> Values:
    subject = run.fields.get(graph.subject or "")
    completed_at = None if run.status == "running" else iso(run.updated_at)
    return {"definition": run.workflow, "subject": subject and subject["id"], "completedAt": completed_at}


def fire(turn: Turn, name: str, activity: str | None, given: Mapping[str, Any] | None) -> None:
    action = find_action(turn, name, activity)
    before = turn.state.copy()
    act(turn, action, given)
    if action.undoable:
        settle(turn)
        _offer_undo(turn, action, before)


def _offer_undo(turn: Turn, action: ActionNode, before: State) -> None:
    state = turn.state
    if state.visit.number == before.visit.number or turn.paused or len(state.messages) != len(before.messages):
        return  # nothing moved, or children and messages have already acted on the move
    changed = {name: before.fields.get(name) for event in turn.events for name in event.fields}
    expires_at = None if action.undo_window is None else turn.now + action.undo_window
    seq, queued = before.seq + 1, before.jobs_queued
    state.undo = Undo(seq, action.name, action.activity, before.stage, expires_at, changed, before.visit.fields, queued)


def edit(turn: Turn, changes: Mapping[str, Any], mode: str, activity: str | None, scope: Scope | None) -> None:
    turn.require_running()
    if activity is not None and activity not in turn.stage.activities:
        raise NotAvailable(f"This stage has no activity {activity!r}. {suggest(activity, turn.stage.activities)}")
    require_unguarded(turn)
    targets = [_edited(turn, name, activity, scope) for name in changes]
    for node, owner in targets:
        require_editable(turn, node, owner)
    mark = turn.mark()
    event = turn.open_event("edit", ", ".join(changes))
    event.activity = next((owner for _, owner in targets if owner), activity)
    for node, owner in targets:
        if mode == "append":
            append(turn, node, changes[node.name], owner)
        else:
            write(turn, node, node.shape.empty() if mode == "unset" else changes[node.name], owner)
    validate(turn)
    end_loop(turn.state)
    drop_stale_votes(turn)
    if not event.changes():
        turn.rewind(mark)


def _edited(turn: Turn, name: str, activity: str | None, scope: Scope | None) -> tuple[FieldNode, str | None]:
    """The field, and the activity that it belongs to: the named activity's own, else the nearest of that name."""
    if activity is None:
        activity = next((one.name for one in turn.stage.activities.values() if name in one.fields), None)
    elif scope is None and name not in turn.stage.activities[activity].fields and find_field(turn, name, None):
        remedy = "To edit the stage's or the workflow's, name no activity."
        raise invalid({name: f"activity {activity!r} has no such field. {remedy}"}, "not-available")
    if (node := find_field(turn, name, activity, scope)) is None:
        raise unknown_field(turn, name, activity, "not-available")
    return node, activity if node.scope == "activity" else None


def require_editable(turn: Turn, node: FieldNode, activity: str | None) -> None:
    if node.scope == "activity" and (status := turn.state.visit.activities[activity or ""].status) != "active":
        raise NotAvailable(f"Activity {activity!r} is already {status}, so its fields are closed.")
    if turn.actor and turn.actor.kind == "system":
        return
    if node.editable is None:
        raise Forbidden(f"Field {node.name!r} is not editable. Declare it `editable`, or edit it with `actor=SYSTEM`.")
    for rule in filter(None, (node.editable, turn.stage.editable.get(node.name))):
        require_roles(turn, rule.roles, f"Editing {node.name!r}")
        if rule.when and not holds(turn, rule.when, activity):
            raise Forbidden(f"Field {node.name!r} is not editable now ({reasons(turn, rule.when, activity)}).")


def refresh(turn: Turn) -> None:
    """Nothing but the cascade that follows every command."""
    require_unguarded(turn)
