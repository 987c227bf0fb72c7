"""Comments. One is an event and nothing more, so no rule of the workflow applies to it, or follows from it."""

from stagework.core.instance.history import Cause
from stagework.core.instance.turn import Turn

MAX_COMMENT = 10_000  # characters


def comment(turn: Turn, text: str) -> Turn:
    ended_at = turn.state.updated_at
    turn.open_event(Cause.COMMENT).reason = text
    if turn.state.status != "running":
        turn.state.updated_at = ended_at  # conditions, reports and `prune` read it as the time of the end
    return turn
