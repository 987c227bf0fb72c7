"""Actions sent before a stage offers them."""

from collections.abc import Mapping
from typing import Any

from stagework.core.actions import act, checked_params
from stagework.core.actor import Actor
from stagework.core.permissions import find_action, stage_actions
from stagework.core.state import Failure, Message, Values
from stagework.core.turn import Turn, failure_of
from stagework.core.writes import require_fit
from stagework.errors import InvalidInput, NotAvailable, Refused, StageworkError, suggest

MAX_MESSAGES = 100
NOT_YET = frozenset({"not-available", "requirements-unmet"})
PASSING = frozenset({"missing-code", "records-unavailable"})  # faults of this process, not of the instance


def send(turn: Turn, name: str, activity: str | None, given: Mapping[str, Any] | None, ttl: int | None) -> None:
    """Perform an action if it is offered, and else keep it."""
    mark = turn.mark()
    try:
        return act(turn, find_action(turn, name, activity), given)
    except StageworkError as error:
        if error.code not in NOT_YET:
            raise
    turn.rewind(mark)
    state = turn.state
    params = _plausible(turn, name, activity, given)
    if len(state.mail) >= MAX_MESSAGES:
        remedy = "Let the instance move on first, or give messages a `ttl`."
        raise Refused(f"{MAX_MESSAGES} messages are already waiting. {remedy}", code="too-many-messages")
    sender = {**turn.actor.to_dict(), "attributes": turn.actor.attributes} if turn.actor else None
    state.mail = (*state.mail, Message(name, activity, params, sender, None if ttl is None else turn.now + ttl))
    require_fit(state.mail, "The waiting messages")
    record = turn.record("send", name)
    record.activity, record.input = activity, params or None
    return None


def _plausible(turn: Turn, name: str, activity: str | None, given: Mapping[str, Any] | None) -> Values:
    """Refuse at once a message that no stage could ever take."""
    actions = [action for stage in turn.graph.stages.values() for action in stage_actions(stage) if not action.when]
    refusal: StageworkError | None = None
    for action in actions:
        if action.name == name and activity in (None, action.activity):
            try:
                return checked_params(action, given)
            except InvalidInput as error:
                refusal = error
    known = dict.fromkeys(action.name for action in actions)
    raise refusal or NotAvailable(f"No stage offers {name!r}. {suggest(name, known)}")


def deliver(turn: Turn) -> bool:
    """Use up the oldest message that the stage offers, as its sender. Returns whether there was one."""
    caller = turn.actor
    try:
        for message in turn.state.mail:
            if message.expires_at is not None and message.expires_at <= turn.now:
                continue
            turn.actor = Actor.from_dict(message.actor) if message.actor else None
            mark = turn.mark()
            try:
                act(turn, find_action(turn, message.action, message.activity), message.params)
            except StageworkError as error:
                turn.rewind(mark)
                if error.code in PASSING:
                    raise
                if error.code in NOT_YET:
                    continue
                _drop(turn, message, failure_of(error))
            else:
                _remove(turn, message)
            return True
        return False
    finally:
        turn.actor = caller


def sweep(turn: Turn) -> int | None:
    """Drop the messages that can never be delivered. Returns when the next one expires."""
    for message in turn.state.mail:
        if turn.state.status != "running":
            _drop(turn, message, Failure("finished", "NotAvailable", "The instance ended before a stage offered it."))
        elif message.expires_at is not None and message.expires_at <= turn.now:
            _drop(turn, message, Failure("expired", "NotAvailable", "Its ttl passed before a stage offered it."))
    return min((message.expires_at for message in turn.state.mail if message.expires_at is not None), default=None)


def _remove(turn: Turn, message: Message) -> None:
    turn.state.mail = tuple(other for other in turn.state.mail if other is not message)


def _drop(turn: Turn, message: Message, why: Failure) -> None:
    _remove(turn, message)
    record = turn.record("drop", message.action)
    record.activity, record.input, record.error = message.activity, message.params or None, why
    record.actor = message.actor and Actor.from_dict(message.actor).to_dict()
