"""Starting one instance, or one for each line of a file."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, TextIO

from typer import Option

from stagework.cli import display, shapes
from stagework.cli.failures import ExitCode, UsageError
from stagework.cli.options import Context, Data, Key, WorkflowName, words
from stagework.cli.session import Session
from stagework.cli.targets import MAX_REPORTED, PAGE
from stagework.cli.values import MAX_TEXT, json_object, numbered_lines, opened, parsed
from stagework.cli.who import Who
from stagework.core.actor import checked_name
from stagework.definition import Workflow
from stagework.engine.ids import new_ids
from stagework.errors import InvalidInput, StageworkError, StoreError
from stagework.values.durations import counted

_START = "FILE [WORKFLOW] [NAME=VALUE...]"


def start(
    session: Session,
    who: Who,
    arguments: Annotated[list[str] | None, words(_START)] = None,
    workflow: WorkflowName = None,
    data: Data = None,
    key: Key = None,
    context: Context = None,
    rows: Annotated[
        str | None,
        Option(
            "--from", metavar="PATH", help="JSON Lines, with the fields of one instance on each; - reads the input."
        ),
    ] = None,
    key_field: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help='With --from: the member that has each key. Default: "key", if no field is called that.',
        ),
    ] = None,
) -> ExitCode:
    """It runs no handlers: a worker does. For example: stagework start hiring.py name=Ada --key ada

    With --from, bad lines are reported by number and the others start. If the rows have keys, it is safe to run again.
    """
    session.may_create = True
    chosen = session.workflow(session.named_workflow(session.read(arguments, _START, data), workflow))
    values = parsed(session.values, shapes.of_fields(chosen.graph))
    how: dict[str, Any] = {"actor": who.actor(session), "context": parsed(context or (), {})}
    if rows is not None:
        if key is not None:
            raise UsageError("With --from each row has its own key. Name the member that holds it, with --key-field.")
        with opened(rows) as file:
            return _Import(session, chosen, values, key_field, how).run(file)
    if key_field is not None:
        raise UsageError("--key-field goes with --from. For one instance, give --key.")
    [mark] = new_ids(1)  # ids are ordered by time: a lower one was there before
    instance = session.engine.start(chosen, values, key=key, **how)
    session.terminal.result(instance.to_dict())
    if not session.terminal.as_json:
        display.print_title(session.terminal, instance)
        if instance.id < mark:
            session.terminal.say(("  This key has started an instance already.", "dim"))
        display.print_state(session.terminal, instance, session.engine.explain(instance))
    return ExitCode.OK


class _Row(NamedTuple):
    line: int
    key: str | None
    fields: dict[str, Any]


@dataclass
class _Import:
    session: Session
    workflow: Workflow[Any]
    defaults: dict[str, Any]
    key_field: str | None
    how: dict[str, Any]
    started: int = 0
    existing: int = 0
    keyless: int = 0  # of those started
    failed: int = 0
    errors: list[dict[str, Any]] = field(default_factory=list)  # the first few
    _faults: list[tuple[int, StageworkError]] = field(default_factory=list)  # of the batch in hand

    def run(self, file: TextIO) -> ExitCode:
        terminal, size, reached = self.session.terminal, _size(file), 0
        try:
            with terminal.progress("Starting") as update:
                for batch, last in self._batches(file):
                    self._start(batch)
                    self._report()
                    reached = last
                    update(file.buffer.tell() if size else 0, size)
        except (KeyboardInterrupt, StoreError):
            terminal.remark(f"Stopped. Every line up to {reached:,} is done, and some of the next {PAGE} may be.")
            raise
        summary = f"Started {counted(self.started, 'instance')} of {self.workflow.name}."
        if self.existing:
            summary += f" {self.existing:,} existed already."
        if self.failed:
            summary += f" Refused {counted(self.failed, 'line')}."
        if self.failed and self.keyless:
            summary += " Rows without a key would start twice, so run only the mended lines again."
        counts = {"started": self.started, "existing": self.existing, "failed": self.failed}
        terminal.result({**counts, "errors": self.errors}, summary)
        return ExitCode.FAILED if self.failed else ExitCode.OK

    def _batches(self, file: TextIO) -> Iterator[tuple[list[_Row], int]]:
        """Rows for one commit, and the number of the last line that was read."""
        batch: list[_Row] = []
        number = size = 0
        for position, (number, text) in enumerate(numbered_lines(file)):
            if not position and text.lstrip().startswith("["):  # its last row alone could pass for a line
                raise InvalidInput("This is a JSON array. Put one object on each line, as `jq -c '.[]'` does.")
            try:
                batch.append(self._row(number, text))
            except InvalidInput as error:
                self._faults.append((number, error.with_traceback(None)))
            size += len(text)
            if len(batch) + len(self._faults) >= PAGE or size >= MAX_TEXT:
                yield batch, number
                batch, size = [], 0
        yield batch, number

    def _row(self, number: int, text: str) -> _Row:
        fields, name = json_object(text), self.key_field or "key"
        if name in self.workflow.graph.fields:
            key = fields.get(name) if self.key_field else None
        else:
            key = fields.pop(name, None)
        if key is None and self.key_field:
            raise InvalidInput(f"{name}: it is this row's key, and is missing.")
        if isinstance(key, float):
            raise InvalidInput(f"A key must be text or a whole number, not {key}.")
        return _Row(number, None if key is None else checked_name(key, "A key"), self.defaults | fields)

    def _start(self, rows: list[_Row]) -> None:
        """One refused row refuses its whole commit, so that is halved until the row stands alone."""
        if not rows:
            return
        [mark] = new_ids(1)  # ids are ordered by time: a lower one was there before
        try:
            fields, keys = [row.fields for row in rows], [row.key for row in rows]
            instances = self.session.engine.start_many(self.workflow, fields, keys=keys, **self.how)
        except StoreError:
            raise
        except StageworkError as error:
            if len(rows) == 1:
                error.message = error.message.removeprefix("rows[0]: ")
                self._faults.append((rows[0].line, error.with_traceback(None)))
        else:
            started = len({instance.id for instance in instances if instance.id > mark})
            self.started, self.existing = self.started + started, self.existing + len(rows) - started
            self.keyless += keys.count(None)
            return
        if len(rows) > 1:
            self._start(rows[: len(rows) // 2])
            self._start(rows[len(rows) // 2 :])

    def _report(self) -> None:
        for line, error in sorted(self._faults, key=lambda fault: fault[0]):
            self.failed += 1
            if not self.session.terminal.as_json:
                self.session.terminal.remark((f"Line {line}: ", "red"), error.message)
            elif self.failed <= MAX_REPORTED:
                self.errors.append({"line": line, "code": error.code, "message": error.message})
        self._faults.clear()


def _size(file: TextIO) -> int:
    """0 for a pipe."""
    with suppress(OSError):
        return os.fstat(file.fileno()).st_size if file.seekable() else 0
    return 0
