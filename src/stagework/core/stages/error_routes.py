"""Leaving a stage by `on_error`."""

from collections.abc import Sequence

from msgspec.structs import replace

from stagework.core.instance.state import Failure
from stagework.core.instance.turn import Turn
from stagework.core.stages.visits import enter
from stagework.core.variables import choose
from stagework.errors import StageworkError


def take_error_route(turn: Turn, error: Failure, types: Sequence[str]) -> bool:
    """Take the first route that fits, as part of the open event. Returns False if none does.

    `types` are the names of the exception's class and its bases. If the move is refused, that is raised, and nothing
    has changed.
    """
    state, described = turn.state, {"type": error.type, "message": error.message, "code": error.code}
    fitting = (edge for edge in turn.stage.on_error if not edge.on or not edge.on.isdisjoint(types))
    if (edge := choose(turn, fitting, {"error": described})) is None:
        return False
    mark, unmoved = turn.mark(), replace(turn.events[-1])
    state.error_exits = {**state.error_exits, state.stage: state.error_exits.get(state.stage, 0) + 1}
    try:
        enter(turn, edge.to, error=described)
    except StageworkError:
        turn.rewind(mark)
        turn.events[-1] = unmoved
        raise
    return True
