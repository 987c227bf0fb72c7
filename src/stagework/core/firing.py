"""A caller's action, and what it takes to undo the move that it makes."""

from collections.abc import Mapping
from typing import Any

from stagework.core.actions import act
from stagework.core.cascade import settle
from stagework.core.defaults import store_defaults
from stagework.core.state import State, UndoPoint
from stagework.core.tasks.permissions import find_action
from stagework.core.turn import Turn
from stagework.definition.graph import ActionNode


def fire(turn: Turn, name: str, activity: str | None, given: Mapping[str, Any] | None) -> None:
    action = find_action(turn, name, activity)
    if action.place:
        store_defaults(turn)  # first, so that an undo leaves them
    before = turn.state.copy()
    act(turn, action, given)
    if action.undoable:
        settle(turn)
        _offer_undo(turn, action, before)


def _offer_undo(turn: Turn, action: ActionNode, before: State) -> None:
    state = turn.state
    has_delivered = turn.received or len(state.messages) != len(before.messages)
    if state.visit.number == before.visit.number or turn.paused or has_delivered:
        return  # nothing moved, or children and messages have already acted on the move
    changed = {name: before.fields.get(name) for event in turn.events for name in event.fields}
    expires_at = None if action.undo_window is None else turn.now + action.undo_window
    seq, queued = before.seq + 1, before.jobs_queued
    hints = {name: before.hints[name] for name in changed if name in before.hints}
    state.undo = UndoPoint(
        seq, action.name, action.activity, before.stage, expires_at, changed, before.visit.fields, queued, hints
    )
