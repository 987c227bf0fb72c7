"""Filling in the trails of a selection: their moves, their groups and their deadlines."""

from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from operator import attrgetter

from stagework.core.instance.state import State
from stagework.core.instance.turn import Turn
from stagework.core.timing.timers import deadline_of
from stagework.definition.graph import TimeoutNode
from stagework.engine.calls.reporting.selection import Selection, histories
from stagework.engine.calls.scanning import read
from stagework.engine.commit.unit import Unit, open_unit
from stagework.errors import StageworkError
from stagework.reports.deadlines import Deadlines, Replay, overdue
from stagework.reports.groups import group_of
from stagework.reports.trails import StagePair, Trail, Versions
from stagework.store import queries

MOST_FIELDS = 1_000  # instances whose fields are in memory at a time; each has at most some kilobytes


async def read_trails(
    selection: Selection, after: str = "", *, moves: bool = True, judged: bool = True
) -> AsyncIterator[list[Trail]]:
    """The selection's trails, a batch at a time.

    A caller that needs no `moves`, or no deadlines `judged`, saves that work. Deadlines need the moves.
    """
    extent = selection.extent
    deadlines, known = Deadlines(extent.versions), _KnownMoves(extent.versions)
    replays = judged and deadlines.any_vary
    reads_fields = selection.by is not None or not selection.search.is_plain
    needs_states = not selection.search.needs_only_fields(selection.workflow, selection.by)
    async for batch in selection.batches(after):
        if replays or (reads_fields and needs_states):
            batch = await _with_fields(selection, batch, deadlines if replays else None)
        elif reads_fields:
            batch = await _with_bare_fields(selection, batch)
        if moves:
            await _add_moves(selection, batch, known)
        if judged and deadlines.any_fixed:
            deadlines.judge_fixed(batch, extent.now)
        yield batch


async def _with_bare_fields(selection: Selection, trails: list[Trail]) -> list[Trail]:
    """The trails that match, with their groups. Reading nothing but their fields is several times faster."""
    search, workflow, field, kept = selection.search, selection.workflow, selection.by, []
    for first in range(0, len(trails), MOST_FIELDS):
        page, large = trails[first : first + MOST_FIELDS], []
        found = await read(selection.runtime, selection.connection, queries.trails.fields, [one.id for one in page])
        for trail in page:
            if (fields := found.get(trail.id)) is None:
                large.append(trail)
            elif search.is_plain or search.position(State(trail.id, workflow, stage=trail.stage, fields=fields)):
                trail.group = field and group_of(field, fields.get(field.name))
                kept.append(trail)
        kept += await _with_fields(selection, large, None)
    return sorted(kept, key=attrgetter("id"))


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


class _KnownMoves(dict[str, StagePair]):
    """By the text that the store gives for them."""

    def __init__(self, versions: Versions) -> None:
        self._versions = versions

    def __missing__(self, kind: str) -> StagePair:
        self[kind] = self._versions.move(*kind.split("\t"))
        return self[kind]


async def _add_moves(selection: Selection, trails: list[Trail], known: _KnownMoves) -> None:
    since, until = selection.extent.period
    moved = {one.id: one for one in trails if one.visit > 1 and one.entered_at >= since and one.started_at < until}
    if not moved:
        return
    paths, times = await read(selection.runtime, selection.connection, queries.trails.moves, list(moved))
    start = 0
    seen: dict[str, list[StagePair]] = {}  # most instances take one of a few paths
    for text in paths:
        id, _, path = text.partition("\n")
        if (moves := seen.get(path)) is None:
            moves = seen[path] = [known[kind] for kind in path.split("\n") if kind]
        trail, beyond = moved[id], start + len(moves) + 1
        if len(moves) >= trail.visit:  # it has moved on since its row was read
            moves = moves[: trail.visit - 1]
        trail.moves, trail.times, start = moves, times[start + 1 : start + 1 + len(moves)], beyond
