"""Defaults that a data class gains while its instances run."""

from msgspec import Struct

from stagework.core.fields.writes import store_hinted
from stagework.core.instance.facts import Question
from stagework.core.instance.history import Cause
from stagework.core.instance.turn import Turn
from stagework.values.plain import BadValues


class _NewDefaults(Question, Struct, frozen=True):
    """What `store_defaults` found, so that a decision that is made again stores what the code was given."""

    instance: str
    seq: int


def store_defaults(turn: Turn) -> None:
    """Store the defaults that the data class has gained since the instance began, so that they never change again."""
    data, state = turn.program.data, turn.state
    if not (data and state.status == "running" and data.lacks_defaults(state.fields)):
        return
    if (question := _NewDefaults(state.id, state.seq)) not in turn.facts:
        fields = data.with_hints(state.fields, state.hints)
        try:
            turn.facts[question] = data.new_defaults(data.load(fields), fields)
        except BadValues:
            return  # reported as the code is about to be given its data
    if defaults := turn.facts[question]:
        turn.open_event(Cause.DEFAULTS, ", ".join(defaults)).actor = None
        store_hinted(turn, data, defaults)
