"""Starts an instance for each row of a file, a batch at a time, and reports the rows that are refused."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TextIO

from stagework.cli import shapes
from stagework.cli.failures import ExitCode
from stagework.cli.rows import Fields, Row, Spelling, read_rows
from stagework.cli.session import Session
from stagework.cli.targets import MAX_REPORTED, PAGE
from stagework.cli.values import MAX_TEXT
from stagework.core import reasons
from stagework.core.instance.actor import checked_name
from stagework.definition import Workflow
from stagework.errors import InvalidInput, StageworkError, StoreError
from stagework.store.ids import new_ids
from stagework.values.durations import counted
from stagework.values.shapes import Shape


class _Start(NamedTuple):
    row: Row
    key: str | None
    fields: dict[str, Any]


@dataclass
class Import:
    session: Session
    workflow: Workflow[Any]
    defaults: dict[str, Any]  # for the fields that a row does not give
    key_field: str | None
    options: dict[str, Any]  # for `start_many`
    started: int = 0
    existing: int = 0
    keyless: int = 0  # of those started
    failed: int = 0
    errors: list[dict[str, Any]] = field(default_factory=list)  # the first few
    _faults: list[tuple[Row, StageworkError]] = field(default_factory=list)  # of the current batch

    def run(self, file: TextIO, spelling: Spelling, ignored: list[str]) -> ExitCode:
        terminal = self.session.terminal
        size = os.fstat(file.fileno()).st_size
        done: Row | None = None
        batch: list[Row] = []
        try:
            with terminal.progress("Starting") as update:
                for batch in _batches(read_rows(file, self._fields(ignored), spelling)):
                    self._start(list(self._starts(batch)))
                    self._report_faults()
                    done = batch[-1]
                    update(file.buffer.tell(), size)
        except BaseException:
            terminal.remark(_how_far(done) if batch else "Nothing was started.")
            raise
        counts = {"started": self.started, "existing": self.existing, "failed": self.failed}
        terminal.result({**counts, "errors": self.errors}, self._summary())
        return ExitCode.FAILED if self.failed else ExitCode.OK

    def _fields(self, ignored: list[str]) -> Fields:
        graph, data_class = self.workflow.graph, self.workflow.data_class
        required = [name for name, node in graph.fields.items() if node.required and name not in self.defaults]
        fields = Fields(shapes.of_fields(graph), data_class.aliases if data_class else {}, required, ignored)
        if self.key_field:
            self.key_field = fields.name(self.key_field, fields.shapes) or self.key_field  # It may be a heading.
            required.append(self.key_field)
        key_shape = {self.key_field or "key": Shape("string")}
        return replace(fields, shapes={**key_shape, **fields.shapes}, required=required)

    def _starts(self, rows: list[Row]) -> Iterator[_Start]:
        """The rows that could be read, each with its key."""
        for row in rows:
            if isinstance(row.values, InvalidInput):
                self._faults.append((row, row.values))
                continue
            try:
                key = self._take_key(row.values)
            except InvalidInput as error:
                self._faults.append((row, error.with_traceback(None)))
            else:
                yield _Start(row, key, self.defaults | row.values)

    def _take_key(self, values: dict[str, Any]) -> str | None:
        """A row's key. It stays among the values only if it is a field too."""
        name = self.key_field or "key"
        if name in self.workflow.graph.fields:
            key = values.get(name) if self.key_field else None
        else:
            key = values.pop(name, None)
        if key is None and self.key_field:
            raise InvalidInput(f"{name}: it is this row's key, and is missing.")
        if isinstance(key, float):
            raise InvalidInput(f"A key must be text or a whole number, not {key}.")
        return None if key is None else checked_name(key, "A key")

    def _start(self, starts: list[_Start]) -> None:
        """Start a batch.

        One refused row refuses its whole commit, so a refused batch is halved until that row stands alone.
        """
        if not starts:
            return
        [mark] = new_ids(1)  # Ids are ordered by time, so an instance with a lower one was there before.
        fields = [start.fields for start in starts]
        keys = [start.key for start in starts]
        try:
            instances = self.session.engine.start_many(self.workflow, fields, keys=keys, **self.options)
        except StoreError:
            raise
        except StageworkError as error:
            if len(starts) == 1:
                if error.why and error.why.code == reasons.ROW_INVALID.code:  # the file's own line number says where
                    error.message = error.why.params["fault"]
                self._faults.append((starts[0].row, error.with_traceback(None)))
        else:
            started = len({instance.id for instance in instances if instance.id > mark})
            self.started += started
            self.existing += len(starts) - started
            self.keyless += keys.count(None)
            return
        if len(starts) > 1:
            self._start(starts[: len(starts) // 2])
            self._start(starts[len(starts) // 2 :])

    def _report_faults(self) -> None:
        terminal = self.session.terminal
        for row, error in sorted(self._faults, key=lambda fault: fault[0].number):
            self.failed += 1
            if not terminal.as_json:
                terminal.remark((f"{row.unit.title()} {row.number}: ", "red"), error.message)
            elif self.failed <= MAX_REPORTED:
                self.errors.append({row.unit: row.number, "code": error.code, "message": error.message})
        self._faults.clear()

    def _summary(self) -> str:
        summary = f"Started {counted(self.started, 'instance')} of {self.workflow.name}."
        if self.existing:
            summary += f" {self.existing:,} existed already."
        if self.failed:
            summary += f" Refused {counted(self.failed, 'row')}."
        if self.failed and self.keyless:
            summary += " Rows without a key would start twice, so run only the mended rows again."
        return summary


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """The rows in batches, each of as many as one commit should hold."""
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += row.size
        if len(batch) >= PAGE or size >= MAX_TEXT:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _how_far(done: Row | None) -> str:
    if done is None:
        return f"Stopped. Some of the first {PAGE} rows may have started."
    return f"Stopped. Every {done.unit} up to {done.number:,} is done, and some of the next {PAGE} rows may be."
