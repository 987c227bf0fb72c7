"""Editing fields outside any action."""

from collections.abc import Mapping
from typing import Any

from stagework.core import reasons
from stagework.core.fields.ops import append
from stagework.core.fields.writes import find_field, unknown_field, validate, write
from stagework.core.guards import require_unguarded
from stagework.core.instance.checks import invalid
from stagework.core.instance.history import Cause
from stagework.core.instance.turn import Turn
from stagework.core.jobs.queueing import end_loop
from stagework.core.people.decisions import closed_by
from stagework.core.tasks.permissions import require_roles
from stagework.core.variables import holds, readings
from stagework.definition.graph import FieldNode, Scope
from stagework.errors import suggest


def edit(turn: Turn, changes: Mapping[str, Any], mode: str, activity: str | None, scope: Scope | None) -> None:
    turn.require_running()
    if activity is not None and activity not in turn.stage.activities:
        raise reasons.ACTIVITY_UNKNOWN(activity=activity, hint=suggest(activity, turn.stage.activities))
    require_unguarded(turn)
    targets = [_edited(turn, name, activity, scope) for name in changes]
    for node, owner in targets:
        require_editable(turn, node, owner)
    mark = turn.mark()
    event = turn.open_event(Cause.EDIT, ", ".join(changes))
    event.activity = next((owner for _, owner in targets if owner), activity)
    for node, owner in targets:
        if mode == "append":
            append(turn, node, changes[node.name], owner)
        else:
            write(turn, node, node.shape.empty() if mode == "unset" else changes[node.name], owner)
    validate(turn)
    end_loop(turn.state)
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
        raise reasons.FIELDS_CLOSED(activity=activity, status=status)
    if turn.actor and turn.actor.kind == "system":
        return
    if turn.actor and node.name in turn.field_rule.hidden(turn.actor, turn.state):
        raise reasons.FIELD_HIDDEN(field=node.name, actor=turn.actor.id)
    if node.editable is None:
        raise reasons.FIELD_NOT_EDITABLE(field=node.name)
    if node.name not in turn.stage.editable and (approval := closed_by(turn, node, activity)):
        if (stage := turn.graph.stages.get(approval.stage)) and approval.action in stage.branches:
            raise reasons.FIELD_IN_BRANCH(field=node.name, branch=approval.action, stage=approval.stage)
        raise reasons.FIELD_APPROVED(field=node.name, action=approval.action, stage=approval.stage)
    for rule in filter(None, (node.editable, turn.stage.editable.get(node.name))):
        require_roles(turn, rule.roles, node.name, doing="Editing")
        if rule.when and not holds(turn, rule.when, activity):
            raise reasons.FIELD_NOT_EDITABLE_NOW(field=node.name, readings=readings(turn, rule.when, activity))
