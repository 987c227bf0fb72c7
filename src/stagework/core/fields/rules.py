"""What a workflow promises whoever acts: its rules, and the fields that each handler may change."""

from stagework.core import reasons
from stagework.core.instance.history import Cause
from stagework.core.instance.state import Values
from stagework.core.instance.turn import Turn
from stagework.core.variables import holds, readings
from stagework.values.plain import same

# Changes that a caller makes within a stage, other than by performing an action.
_CHANGES = frozenset({Cause.EDIT, Cause.VOTE, Cause.RESET, Cause.CLAIM, Cause.RELEASE, Cause.ASSIGN, Cause.EFFECT})


def require_rules(turn: Turn) -> None:
    """Refuse the instance as it now is, unless every rule of its stage and of the workflow is true."""
    for rule in turn.stage.rules:
        if not holds(turn, rule.holds):
            raise reasons.RULE_BROKEN(rule=rule.name, stage=turn.state.stage, readings=readings(turn, rule.holds))


def require_rules_after_command(turn: Turn) -> None:
    """Other commands are let through, so that an operator can still repair an instance whose records broke a rule."""
    if turn.events and turn.events[-1].cause in _CHANGES:
        require_rules(turn)


def require_rules_before_leaving(turn: Turn) -> None:
    """What an action or a handler writes as it leaves a stage is still written there."""
    event = turn.events[-1]
    if event.cause not in (Cause.UNDO, Cause.MIGRATE) and event.changes():
        require_rules(turn)


def require_declared_writes(turn: Turn, place: str, before: Values, activity: str | None) -> None:
    """`before` is what the handler at `place` was given."""
    allowed = turn.graph.writes[place]
    others = [
        name
        for name, value in turn.state.visible(activity).items()
        if name not in allowed and value is not before.get(name) and not same(value, before.get(name))
    ]
    if others:
        raise reasons.WRITE_UNDECLARED(place=place, names=others)
