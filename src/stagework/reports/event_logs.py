"""Event logs: CSV for spreadsheets, and XES (IEEE 1849) for process-mining tools.

Both have one record for each entry into a stage, so that a tool finds the same moves as a report does.
"""

import csv
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import starmap
from typing import Any, NamedTuple, TextIO

from msgspec import json

from stagework.core.instance.history import Cause, StoredEvent
from stagework.core.instance.state import State, Values
from stagework.values.durations import SECOND, from_micros

NAMES_KEPT = 1_000  # stages, actions and actors recur in most records, so a log keeps their written forms


class Arrival(NamedTuple):
    """An instance's entry into a stage."""

    stage: str  # its present name
    event: StoredEvent
    left_at: int | None

    @property
    def actor(self) -> str | None:
        return self.event.actor["id"] if self.event.actor else None

    @property
    def seconds(self) -> float | None:
        return None if self.left_at is None else (self.left_at - self.event.at) / SECOND


def is_entry(event: StoredEvent) -> bool:
    """A migration carries a visit on, whatever the stage is now called, unless it ends the instance."""
    return event.to_stage is not None and (event.cause != Cause.MIGRATE or event.status is not None)


def _time(at: int) -> str:
    return from_micros(at).isoformat(timespec="microseconds")


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.encode(value).decode()


# A spreadsheet runs a cell that begins with one of these signs, also in their wide forms. One that expects another
# separator ignores our quotes, and then begins a cell after each semicolon, tab and line break too.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[^\S\t\r\n]*"*[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=[\t\r\n])""")
_is_negative_number = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?").fullmatch


def cell(value: Any) -> str:
    """A value as text that no spreadsheet takes for a formula."""
    text = _text(value)
    return text if _is_negative_number(text) else _FORMULA.sub(r"\1'", text)


class CsvLog:
    _COLUMNS = ("instance", "workflow", "key", "tenant", "status", "stage", "time", "seconds")
    _OF_EVENT = ("from_stage", "cause", "name", "actor", "reason")

    def __init__(self, file: TextIO, fields: Iterable[str]) -> None:
        self._writer, self._fields = csv.writer(file, lineterminator="\r\n"), list(fields)
        self._name = lru_cache(NAMES_KEPT)(cell)
        self._writer.writerow([*self._COLUMNS, *self._OF_EVENT, *(cell(f"fields.{name}") for name in self._fields)])

    def begin(self, state: State, fields: Values) -> None:
        self._before = [state.id, self._name(state.workflow), cell(state.key), self._name(state.tenant), state.status]
        self._after = [cell(fields.get(name)) for name in self._fields]
        self._previous = ""

    def add(self, arrival: Arrival) -> None:
        event, stage = arrival.event, self._name(arrival.stage)
        stay = stage, _time(event.at), arrival.seconds, self._previous
        cause = event.cause, self._name(event.name), self._name(arrival.actor), event.reason and cell(event.reason)
        self._writer.writerow([*self._before, *stay, *cause, *self._after])
        self._previous = stage

    def end(self) -> None:
        pass

    def close(self) -> None:
        pass


_XES_HEAD = """\
<?xml version="1.0" encoding="UTF-8"?>
<log xes.version="1849-2016" xes.features="" xmlns="http://www.xes-standard.org/">
  <extension name="Concept" prefix="concept" uri="http://www.xes-standard.org/concept.xesext"/>
  <extension name="Time" prefix="time" uri="http://www.xes-standard.org/time.xesext"/>
  <extension name="Organizational" prefix="org" uri="http://www.xes-standard.org/org.xesext"/>
  <classifier name="Stage" keys="concept:name"/>
"""
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class XesLog:
    """An instance is a trace, whose attributes are its fields."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._name = file, lru_cache(NAMES_KEPT)(_attribute)
        file.write(_XES_HEAD)

    def begin(self, state: State, fields: Values) -> None:
        own = {"concept:name": state.id, "workflow": state.workflow, "key": state.key, "tenant": state.tenant}
        values = own | {"status": state.status} | {f"fields.{name}": value for name, value in fields.items()}
        self._file.write(f"  <trace>{''.join(starmap(_attribute, values.items()))}\n")

    def add(self, arrival: Arrival) -> None:
        event, name = arrival.event, self._name
        self._file.write(
            f'    <event><date key="time:timestamp" value="{_time(event.at)}"/>'
            f"{name('concept:name', arrival.stage)}{name('org:resource', arrival.actor)}"
            f"{_attribute('seconds', arrival.seconds)}{name('cause', event.cause)}{name('name', event.name)}"
            f"{_attribute('reason', event.reason)}</event>\n"
        )

    def end(self) -> None:
        self._file.write("  </trace>\n")

    def close(self) -> None:
        self._file.write("</log>\n")


def _attribute(key: str, value: Any) -> str:
    return "" if value is None else f"<{_xes_type(value)} key={_quoted(key)} value={_quoted(_text(value))}/>"


def _xes_type(value: Any) -> str:
    if type(value) is int:
        return "int" if abs(value) < 1 << 63 else "string"
    return {bool: "boolean", float: "float"}.get(type(value), "string")


def _quoted(text: str) -> str:
    from xml.sax.saxutils import quoteattr  # only now, since it imports urllib and http, which is slow

    return quoteattr(_NOT_XML.sub("\ufffd", text))
