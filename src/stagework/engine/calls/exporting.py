"""Writing instances out as JSON Lines, in constant memory."""

import io
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal, TextIO, get_args

from msgspec import json

from stagework.core.actor import Actor
from stagework.core.history import StoredEvent
from stagework.core.state import State, Status
from stagework.engine.calls.arguments import WorkflowRef, optional_text
from stagework.engine.calls.reading import CHUNK, list_instances
from stagework.engine.calls.scanning import Meter, by_size, chosen, read, scan
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.hiding import event_without
from stagework.engine.runtime import Runtime
from stagework.engine.upkeep_views import Progress
from stagework.engine.views import Event, Instance
from stagework.engine.visibility.viewer import Viewer, require_operator, viewer_of
from stagework.errors import InvalidInput
from stagework.store import queries

SHORT = 40  # histories up to this long are read a page of instances at a time


async def export(
    runtime: Runtime,
    to: str | os.PathLike[str] | TextIO,
    workflow: WorkflowRef | None = None,
    *,
    stage: str | None = None,
    status: Literal["running", "completed", "aborted"] | None = None,
    history: bool = True,
    progress: Progress | None = None,
    actor: Actor | None = None,
    connection: Any = None,
) -> int:
    """Write a line of JSON for each instance, with its history, to a path or an open text file. Returns how many.

    A `File` is written as its name, size and digest, without its content. `open_file` reads that.
    """
    require_operator(runtime, actor, "export")
    stage, meter = optional_text(stage, "A stage"), Meter(progress)
    names = await chosen(runtime, workflow, connection)
    # It refuses a misspelt filter, before the file is touched.
    await list_instances(runtime, workflow, stage=stage, status=status, limit=0, connection=connection)
    statuses = [status] if status else get_args(Status)
    for tally in await read(runtime, connection, queries.tallies.read):
        if tally.workflow in names and stage in (None, tally.stage) and tally.status in statuses:
            meter.total += tally.instances
    with _opened(to) as file:
        for name in names:
            async for page in scan(runtime, connection, name, statuses, stage):
                for ids in await by_size(runtime, connection, [one.id for one in page]):
                    async with open_unit(runtime, connection, write=False) as unit:
                        states = await unit.read(ids)
                        fitting = [one for one in states if stage in (None, one.stage) and one.status in statuses]
                        written = await _write(unit, viewer_of(runtime, actor), file, fitting, history)
                    meter.add(written)
    return meter.done


def _opened(to: str | os.PathLike[str] | TextIO) -> AbstractContextManager[TextIO]:
    if isinstance(to, str | os.PathLike):
        return Path(to).open("w", encoding="utf-8", newline="\n")
    if isinstance(to, io.RawIOBase | io.BufferedIOBase) or not hasattr(to, "write"):
        raise InvalidInput("Give a path, or a file that is open for writing text.")
    return nullcontext(to)


async def _write(unit: Unit, viewer: Viewer, file: TextIO, states: list[State], history: bool) -> int:
    """A history ends at its instance's snapshot, whatever has happened since."""
    short_ids = [state.id for state in states if state.seq <= SHORT]
    short = await queries.events.small_histories(unit.transaction, short_ids) if history else {}
    written = 0
    for state in states:
        hidden = viewer.hidden(state)
        head = _text({**viewer.shown(Instance(state, None)).to_dict(), "context": state.context})
        if not history:
            file.write(f"{head}\n")
        elif part := short.get(state.id, [])[: state.seq] or await _after(unit, state, 0):
            # A history may not fit in memory, so the line is written in pieces, each without its closing bracket.
            file.write(f'{head[:-1]},"history":[')
            while part:
                if hidden:
                    await viewer.catalog.load(unit.transaction, {event.version for event in part})
                shown = (event_without(hidden, Event.of(event), unit.programs) for event in part)
                events = _text([event.to_dict() for event in shown])[1:-1]
                file.write(events if part[0].seq == 1 else f",{events}")
                part = await _after(unit, state, part[-1].seq)
            file.write("]}\n")
        else:
            continue  # it has just been deleted
        written += 1
    return written


async def _after(unit: Unit, state: State, seq: int) -> list[StoredEvent]:
    if seq >= state.seq:
        return []
    return await queries.events.bounded_page(unit.transaction, state.id, seq, min(CHUNK, state.seq - seq))


def _text(value: object) -> str:
    return json.encode(value).decode()
