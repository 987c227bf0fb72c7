"""A caller's action, and what it takes to undo the move that it makes."""

from collections.abc import Mapping
from typing import Any

from stagework.core.cascade import settle
from stagework.core.fields.defaults import store_defaults
from stagework.core.instance.state import State, UndoPoint
from stagework.core.instance.turn import Turn
from stagework.core.stages.actions import act
from stagework.core.stages.undoing import offer_undo
from stagework.core.tasks.permissions import find_action
from stagework.definition.graph import ActionNode


def fire(turn: Turn, name: str, activity: str | None, given: Mapping[str, Any] | None) -> None:
    action = find_action(turn, name, activity)
    if action.place:
        store_defaults(turn)  # first, so that an undo leaves them
    before = turn.state.copy()
    act(turn, action, given)
    if action.undoable:
        settle(turn)
        if turn.state.visit.number != before.visit.number:
            offer_undo(turn, _undo_point(turn, action, before), before)


def _undo_point(turn: Turn, action: ActionNode, before: State) -> UndoPoint:
    expires_at = None if action.undo_window is None else turn.now + action.undo_window
    seq, queued = before.seq + 1, before.jobs_queued
    return UndoPoint(seq, action.name, action.activity, before.stage, expires_at, {}, before.visit.fields, queued)
