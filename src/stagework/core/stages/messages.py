"""Actions that were sent before a stage offered them: delivering them, or dropping them."""

from stagework.core import reasons
from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import CodeWithheld, History
from stagework.core.instance.history import Cause, StoredEvent
from stagework.core.instance.state import Failure, Message, UniqueValue
from stagework.core.instance.turn import Turn, failure_of
from stagework.core.stages.actions import act
from stagework.core.tasks.permissions import find_action
from stagework.definition.graph import ActionNode, Write
from stagework.errors import StageworkError
from stagework.values.hints import hinted

NOT_YET = frozenset({"not-available", "requirements-unmet"})
PASSING = frozenset({"missing-code", "records-unavailable"})  # faults of this process, not of the instance


def newly_matched(turn: Turn) -> list[UniqueValue]:
    """The instance's values for which messages have been waiting."""
    waiting, received = turn.family.unmatched, dict(turn.received)
    return [value for value in turn.state.matches() if waiting.get(value) and value not in received]


def receive_unmatched(turn: Turn) -> None:
    """Take over the messages that were sent before the instance matched. From here on they are like any other."""
    for value in newly_matched(turn):
        arrived = [one for one in turn.family.unmatched[value] if one.expires_at > turn.until]
        turn.received += ((value, arrived),)
        for one in arrived:
            turn.state.messages = (*turn.state.messages, one.message)
            _open_event(turn, Cause.SEND, one.message).reason = one.reason


def deliver(turn: Turn) -> bool:
    """Use up the oldest message that the stage offers, as its sender. Returns whether there was one."""
    caller = turn.actor
    try:
        for message in turn.state.messages:
            if message.expires_at is not None and message.expires_at <= turn.now:
                continue
            turn.actor = Actor.from_dict(message.actor) if message.actor else None
            mark = turn.mark()
            try:
                action = find_action(turn, message.action, message.activity)
                _require_same_values(turn, message, action)
                act(turn, action, hinted(message.params, message.hints))
            except StageworkError as error:
                turn.rewind(mark)
                if error.code in PASSING or isinstance(error, CodeWithheld):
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


def _require_same_values(turn: Turn, message: Message, action: ActionNode) -> None:
    """A person's approval is for the values as they were when it was sent, and those that it gives itself."""
    if not (action.covers and turn.actor) or turn.actor.kind == "system":
        return
    given = {name for name, one in action.inputs.items() if one.field and name in message.params}
    given |= {op.field.name for op in action.ops if isinstance(op, Write) and op.param in message.params}
    covered = {node.name for node in action.covers} - given
    earlier = turn.facts.ask(History(turn.state.id, turn.before.seq)) if turn.before.seq else ()
    for event in reversed((*earlier, *turn.events)):
        if _is_sending_of(event, message):
            return
        if event.cause != Cause.DEFAULTS and any(path.rpartition(".")[2] in covered for path in event.changes()):
            raise reasons.CHANGED_SINCE_SENT(action=action.name)


def _is_sending_of(event: StoredEvent, message: Message) -> bool:
    """Whether the event is that of this message, or of a repeat by the same sender."""
    if event.cause != Cause.SEND or not (event.actor and message.actor):
        return False
    sent = event.name, event.activity, event.actor["id"], event.input or {}
    return sent == (message.action, message.activity, message.actor["id"], message.params)


def drop_undeliverable(turn: Turn) -> int | None:
    """Drop the messages that can never be delivered. Returns when the next one expires."""
    for message in turn.state.messages:
        if turn.state.status != "running":
            _drop(turn, message, Failure("finished", "NotAvailable", "The instance ended before a stage offered it."))
        elif message.expires_at is not None and message.expires_at <= turn.now:
            _drop(turn, message, Failure("expired", "NotAvailable", "Its ttl passed before a stage offered it."))
    return min((message.expires_at for message in turn.state.messages if message.expires_at is not None), default=None)


def _remove(turn: Turn, message: Message) -> None:
    turn.state.messages = tuple(other for other in turn.state.messages if other is not message)


def _drop(turn: Turn, message: Message, why: Failure) -> None:
    _remove(turn, message)
    _open_event(turn, Cause.DROP, message).error = why


def _open_event(turn: Turn, cause: Cause, message: Message) -> StoredEvent:
    """An event about a message, in its sender's name."""
    event = turn.open_event(cause, message.action)
    event.activity, event.input = message.activity, message.params or None
    event.actor = message.actor and Actor.from_dict(message.actor).to_dict()
    return event
