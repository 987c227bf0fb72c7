"""Filling in the trails of a selection: their moves, their groups and their deadlines."""

from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from itertools import pairwise

from stagework.core.state import State
from stagework.core.timers import deadline_of
from stagework.core.turn import Turn
from stagework.definition.graph import FieldNode, TimeoutNode
from stagework.engine.calls.reporting.selection import Selection, histories
from stagework.engine.calls.scanning import read
from stagework.engine.commit.unit import Unit, open_unit
from stagework.errors import StageworkError
from stagework.reports.deadlines import Deadlines, Replay, overdue
from stagework.reports.groups import group_of
from stagework.reports.trails import Move, Trail, Versions
from stagework.store import queries


async def read_trails(
    selection: Selection, after: str = "", *, moves: bool = True, judged: bool = True
) -> AsyncIterator[list[Trail]]:
    """The selection's trails, a batch at a time.

    A caller that needs no `moves`, or no deadlines `judged`, saves that work. Deadlines need the moves.
    """
    extent = selection.extent
    deadlines, known = Deadlines(extent.versions), _KnownMoves(extent.versions)
    replays = judged and deadlines.any_vary
    async for batch in selection.batches(after):
        if replays or not selection.search.is_plain:
            batch = await _with_fields(selection, batch, deadlines if replays else None)
        elif selection.by:
            await _add_groups(selection, batch, selection.by)
        if moves:
            await _add_moves(selection, batch, known)
        if judged and deadlines.any_fixed:
            deadlines.judge_fixed(batch, extent.now)
        yield batch


async def _add_groups(selection: Selection, trails: list[Trail], field: FieldNode) -> None:
    """Give each trail its group.

    Reading just the one field is several times faster, and will do unless it may be hidden.
    """
    values = {}
    if field.name not in selection.viewer.hidden_anywhere(selection.extent.versions.present.name):
        ids = [trail.id for trail in trails]
        values = await read(selection.runtime, selection.connection, queries.trails.field_values, ids, field.name)
    for trail in trails:
        trail.group = group_of(field, values.get(trail.id))
    await _with_fields(selection, [trail for trail in trails if trail.id not in values], None)


async def _with_fields(selection: Selection, trails: list[Trail], deadlines: Deadlines | None) -> list[Trail]:
    """The trails that match, with all that depends on their fields."""
    kept, field = [], selection.by
    async for matches in selection.matches(trails):
        kept += [trail for trail, _ in matches]
        if field:
            for trail, state in matches:
                trail.group = group_of(field, selection.search.fields_seen(state).get(field.name))
        if deadlines:
            async with open_unit(selection.runtime, selection.connection, write=False) as unit:
                await _replay(selection, unit, matches, deadlines)
    return kept


async def _replay(selection: Selection, unit: Unit, matches: list[tuple[Trail, State]], deadlines: Deadlines) -> None:
    hidden, (since, until), now = selection.viewer.hidden, selection.extent.period, selection.extent.now
    unit.now = unit.stepper.now = now
    changed = [state for _, state in matches if state.updated_at >= since and state.started_at < until]
    replays = {state.id: Replay(deadlines, hidden(state), partial(_deadline_then, unit)) for state in changed}
    async for state, events in histories(unit, changed):
        for event in events:
            replays[state.id].add(event)
    for trail, state in matches:
        trail.deadlines = replays[state.id].results if state.id in replays else []
        if state.status == "running" and since < now <= until:
            unit.assume([state])
            with suppress(StageworkError):  # the instance's incident says why its timer cannot be worked out
                trail.deadlines = [*trail.deadlines, *await unit.consider(state, partial(overdue, hidden(state)))]


def _deadline_then(unit: Unit, past: State, timer: TimeoutNode) -> int | None:
    stepper = unit.stepper
    return deadline_of(Turn(unit.programs[past.version], past, stepper.family, stepper.facts, 0, 0), timer)


class _KnownMoves(dict[str, Move]):
    """The moves that have been met, by the text that the store gives for them."""

    def __init__(self, versions: Versions) -> None:
        self._versions = versions

    def __missing__(self, kind: str) -> Move:
        self[kind] = self._versions.move(*kind.split("\t"))
        return self[kind]


async def _add_moves(selection: Selection, trails: list[Trail], known: _KnownMoves) -> None:
    since, until = selection.extent.period
    moved = {one.id: one for one in trails if one.visit > 1 and one.entered_at >= since and one.started_at < until}
    if not moved:
        return
    kinds, times = await read(selection.runtime, selection.connection, queries.trails.moves, list(moved))
    starts = [position for position, kind in enumerate(kinds) if "\t" not in kind]
    for start, beyond in pairwise([*starts, len(kinds)]):
        trail = moved[kinds[start]]
        end = min(beyond, start + trail.visit)  # it may have moved on since its row was read
        trail.moves, trail.times = [known[kind] for kind in kinds[start + 1 : end]], times[start + 1 : end]
