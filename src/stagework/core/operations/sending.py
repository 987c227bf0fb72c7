"""Sending an action: performing it if it is offered, and else keeping it for `messages` to deliver."""

from collections.abc import Mapping
from typing import Any

from stagework.core import reasons
from stagework.core.fields.writes import require_intact
from stagework.core.instance.actor import with_attributes
from stagework.core.instance.checks import require_fit
from stagework.core.instance.history import Cause
from stagework.core.instance.state import Message, Values
from stagework.core.instance.turn import Turn
from stagework.core.operations.firing import fire
from stagework.core.stages.actions import checked_params
from stagework.core.stages.messages import NOT_YET
from stagework.definition.graph import Graph
from stagework.errors import InvalidInput, StageworkError, suggest
from stagework.values.durations import clamp
from stagework.values.hints import hints_of

MAX_MESSAGES = 100


def send(turn: Turn, name: str, activity: str | None, given: Mapping[str, Any] | None, ttl: int | None) -> None:
    mark = turn.mark()
    try:
        return fire(turn, name, activity, given)
    except StageworkError as error:
        if error.code not in NOT_YET:
            raise
    turn.rewind(mark)
    state = turn.state
    params = plausible(turn.graph, name, activity, given, turn)
    if len(state.messages) >= MAX_MESSAGES:
        raise reasons.TOO_MANY_MESSAGES(limit=MAX_MESSAGES)
    sender = with_attributes(turn.actor)
    expires_at = None if ttl is None else clamp(turn.now + ttl)
    state.messages = (*state.messages, Message(name, activity, params, sender, expires_at, hints_of(given, params)))
    require_fit(state.messages, "The waiting messages")
    event = turn.open_event(Cause.SEND, name)
    event.activity, event.input = activity, params or None
    return None


def plausible(
    graph: Graph, name: str, activity: str | None, given: Mapping[str, Any] | None, turn: Turn | None = None
) -> Values:
    """A message's input as it is stored. One that no stage could ever take is refused at once."""
    refusal: StageworkError | None = None
    for action in graph.callable_actions(name, activity):
        try:
            params = checked_params(action, given)
            for key, value in (given or {}).items():
                if turn and (node := action.inputs[key].field):
                    require_intact(turn, node, value, params[key])
            return params
        except InvalidInput as error:
            refusal = error
    known = dict.fromkeys(action.name for action in graph.callable_actions(activity=activity))
    raise refusal or reasons.NO_STAGE_OFFERS(action=name, activity=activity, hint=suggest(name, known))
