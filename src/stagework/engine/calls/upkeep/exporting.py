"""Writing instances out, in constant memory: as JSON Lines, or as an event log."""

import io
import os
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, Literal, TextIO, get_args

from msgspec import json

from stagework.core.instance.actor import Actor
from stagework.core.instance.hidden_fields import hidden_in_every_instance
from stagework.core.instance.history import StoredEvent
from stagework.core.instance.state import State, Status, Values
from stagework.engine.calls.arguments import WorkflowRef, optional_text
from stagework.engine.calls.reading import list_instances
from stagework.engine.calls.reporting.event_logs import write_log
from stagework.engine.calls.reporting.selection import Selection, histories, select
from stagework.engine.calls.scanning import Meter, chosen, read
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.file_content import read_content
from stagework.engine.hiding import event_without
from stagework.engine.runtime import Runtime
from stagework.engine.search.criteria import Where
from stagework.engine.upkeep_views import Progress
from stagework.engine.views import Event, Instance
from stagework.engine.visibility.viewer import Viewer, require_operator
from stagework.errors import InvalidInput, NotFound, suggest
from stagework.reports.event_logs import CsvLog, XesLog
from stagework.reports.periods import When
from stagework.store import queries
from stagework.values.files import CHUNK
from stagework.values.nested_files import files_in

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
    files: bool = True,
    progress: Progress | None = None,
    actor: Actor | None = None,
    connection: Any = None,
) -> int:
    """Write instances with their history to a path or an open text file. Returns how many.

    "jsonl" has a line of JSON for each. "csv" and "xes" are event logs, with a record for each entry into a stage.
    `since` and `until` keep the instances that were running at some time in that period.
    With `files`, a line ends with the content of each `File` that it names, in base64.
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
            await _export(selection, stage, status, meter, file, log, history, files)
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
    files: bool,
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
                    written = await _write_lines(unit, selection.viewer, file, states, history, files)
            meter.add(written)


async def _write_lines(
    unit: Unit, viewer: Viewer, file: TextIO, states: list[State], history: bool, files: bool
) -> int:
    """Write instances as JSON Lines, and return how many.

    A history may not fit in memory, so a line is written in pieces.
    """
    line, written = None, 0
    async for state, part in histories(unit, states) if history else _without_histories(states):
        if line is None or line.state is not state:
            if line:
                await line.close(unit, files)
            head = {**viewer.shown(Instance(state, None)).to_dict(), "context": state.context}
            line, written = _Line(file, state, head), written + 1
        if part:
            if hidden := viewer.hidden(state):
                await viewer.catalog.load(unit.transaction, {event.version for event in part})
            line.add_events([event_without(hidden, Event.of(event), unit.programs).to_dict() for event in part])
    if line:
        await line.close(unit, files)
    return written


async def _without_histories(states: list[State]) -> AsyncIterator[tuple[State, list[StoredEvent]]]:
    for state in states:
        yield state, []


class _Line:
    """One instance's line. It has the content of only the files that it names, so a hidden field's stays hidden."""

    def __init__(self, out: TextIO, state: State, head: Values) -> None:
        self.state, self._out = state, out
        self._digests: dict[str, None] = {}
        self._has_events = False
        out.write(self._text(head)[:-1])

    def add_events(self, events: list[Values]) -> None:
        self._out.write(("," if self._has_events else ',"history":[') + self._text(events)[1:-1])
        self._has_events = True

    async def close(self, unit: Unit, with_files: bool) -> None:
        out, opening = self._out, ',"files":{'
        out.write("]" if self._has_events else "")
        for digest in self._digests if with_files else ():
            if file := await queries.files.held(unit.transaction, self.state.id, digest):
                # It is not found if the instance has just been erased.
                with suppress(NotFound), await read_content(unit.transaction, self.state.root, file) as content:
                    out.write(f'{opening}"{digest}":"')
                    while chunk := content.read(3 * CHUNK):  # base64 pads any other length
                        out.write(b64encode(chunk).decode())
                    out.write('"')
                    opening = ","
        out.write("}}\n" if opening == "," else "}\n")

    def _text(self, value: object) -> str:
        text = json.encode(value).decode()
        if '"sha256"' in text:
            self._digests |= dict.fromkeys(file.sha256 for file in files_in(value))
        return text
