"""Writing instances out, in constant memory: as JSON Lines, or as an event log."""

import io
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal, TextIO, get_args

from msgspec import json

from stagework.core.actor import Actor
from stagework.core.hidden_fields import hidden_in_every_instance
from stagework.core.state import State, Status
from stagework.engine.calls.arguments import WorkflowRef, optional_text
from stagework.engine.calls.reading import list_instances
from stagework.engine.calls.reporting.event_logs import write_log
from stagework.engine.calls.reporting.selection import Selection, histories, select
from stagework.engine.calls.scanning import Meter, chosen, read
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.hiding import event_without
from stagework.engine.runtime import Runtime
from stagework.engine.search.criteria import Where
from stagework.engine.upkeep_views import Progress
from stagework.engine.views import Event, Instance
from stagework.engine.visibility.viewer import Viewer, require_operator
from stagework.errors import InvalidInput, suggest
from stagework.reports.event_logs import CsvLog, XesLog
from stagework.reports.periods import When
from stagework.store import queries

Format = Literal["jsonl", "csv", "xes"]


async def export(
    runtime: Runtime,
    to: str | os.PathLike[str] | TextIO,
    workflow: WorkflowRef | None = None,
    *,
    format: Format = "jsonl",
    stage: str | None = None,
    status: Literal["running", "completed", "aborted"] | None = None,
    since: When | None = None,
    until: When | None = None,
    where: Where | None = None,
    history: bool = True,
    progress: Progress | None = None,
    actor: Actor | None = None,
    connection: Any = None,
) -> int:
    """Write instances with their history to a path or an open text file. Returns how many.

    "jsonl" has a line of JSON for each. "csv" and "xes" are event logs, with a record for each entry into a stage.
    `since` and `until` keep the instances that were running at some time in that period.
    A `File` is written as its name, size and digest, without its content. `open_file` reads that.
    """
    require_operator(runtime, actor, "export")
    _require_format(format, history)
    if where is not None and workflow is None:
        raise InvalidInput("`where` reads the fields of one workflow. Name that workflow.")
    stage, meter = optional_text(stage, "A stage"), Meter(progress)
    names = await chosen(runtime, workflow, connection)
    # These refuse a misspelt filter, before the file is touched.
    await list_instances(runtime, workflow, stage=stage, status=status, limit=0, connection=connection)
    selections = [
        await select(runtime, name, since=since, until=until, where=where, actor=actor, connection=connection)
        for name in names
    ]
    for tally in await read(runtime, connection, queries.tallies.read):
        if tally.workflow in names and stage in (None, tally.stage) and status in (None, tally.status):
            meter.total += tally.instances
    with _opened(to) as file:
        log = None if format == "jsonl" else XesLog(file) if format == "xes" else CsvLog(file, _columns(selections))
        for selection in selections:
            await _export(selection, stage, status, meter, file, log, history)
        if log:
            log.close()
    return meter.done


def _require_format(format: str, history: bool) -> None:
    if format not in get_args(Format):
        raise InvalidInput(f"There is no format {str(format)[:100]!r}. {suggest(str(format), get_args(Format))}")
    if format != "jsonl" and not history:
        raise InvalidInput("An event log is made of the history. Only the format 'jsonl' can leave that out.")


def _opened(to: str | os.PathLike[str] | TextIO) -> AbstractContextManager[TextIO]:
    if isinstance(to, str | os.PathLike):
        return Path(to).open("w", encoding="utf-8", newline="\n")
    if isinstance(to, io.RawIOBase | io.BufferedIOBase) or not hasattr(to, "write"):
        raise InvalidInput("Give a path, or a file that is open for writing text.")
    return nullcontext(to)


def _columns(selections: list[Selection]) -> dict[str, None]:
    """The fields of every version, the present one's first, but for those that the viewer never sees."""
    names: list[str] = []
    for selection in selections:
        versions = selection.extent.versions
        hidden = hidden_in_every_instance(versions.present, selection.viewer.actor)
        names += [name for graph in reversed(versions.graphs.values()) for name in graph.fields if name not in hidden]
    return dict.fromkeys(names)


async def _export(
    selection: Selection,
    stage: str | None,
    status: Status | None,
    meter: Meter,
    file: TextIO,
    log: CsvLog | XesLog | None,
    history: bool,
) -> None:
    since, until = selection.extent.period
    async for trails in selection.batches():
        wanted = [one for one in trails if stage in (None, one.stage) and status in (None, one.status)]
        wanted = [one for one in wanted if one.started_at < until and (one.ended_at is None or one.ended_at >= since)]
        async for matches in selection.matches(wanted):
            states = [one for _, one in matches if stage in (None, one.stage) and status in (None, one.status)]
            async with open_unit(selection.runtime, selection.connection, write=False) as unit:
                if log:
                    written = await write_log(selection, unit, log, states)
                else:
                    written = await _write_lines(unit, selection.viewer, file, states, history)
            meter.add(written)


async def _write_lines(unit: Unit, viewer: Viewer, file: TextIO, states: list[State], history: bool) -> int:
    """A history may not fit in memory, so a line is written in pieces, each without its closing bracket."""
    if not history:
        file.write("".join(f"{_head(viewer, state)}\n" for state in states))
        return len(states)
    written = 0
    async for state, part in histories(unit, states):
        if hidden := viewer.hidden(state):
            await viewer.catalog.load(unit.transaction, {event.version for event in part})
        shown = (event_without(hidden, Event.of(event), unit.programs) for event in part)
        events = _text([event.to_dict() for event in shown])[1:-1]
        if part[0].seq == 1:
            file.write(("]}\n" if written else "") + f'{_head(viewer, state)[:-1]},"history":[{events}')
            written += 1
        else:
            file.write(f",{events}")
    file.write("]}\n" if written else "")
    return written


def _head(viewer: Viewer, state: State) -> str:
    return _text({**viewer.shown(Instance(state, None)).to_dict(), "context": state.context})


def _text(value: object) -> str:
    return json.encode(value).decode()
