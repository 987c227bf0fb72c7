"""Walking down a family, to the members whose work an instance may be waiting for."""

from collections.abc import Callable

from stagework.core.instance.state import State
from stagework.engine.commit.unit import Unit
from stagework.store import queries


async def with_descendants(unit: Unit, top: State, is_passed: Callable[[State], bool] = lambda _: False) -> list[State]:
    """An instance and its descendants, the oldest generation first, less those that `is_passed` and all below them.

    An instance that is rolling back waits only for the descendant whose steps are being undone.
    """
    found: list[State] = []
    generation = [top]
    while generation := [state for state in generation if not is_passed(state)]:
        found += generation
        below = [state.undoing_in for state in generation if state.undoing_in]
        if parents := [state.id for state in generation if state.child_groups and not state.undoing_in]:
            below += await queries.instances.children(unit.transaction, parents)
        generation = await unit.read(below)
    return found
