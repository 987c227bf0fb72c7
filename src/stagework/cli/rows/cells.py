"""Reads the cells of one CSV column by its field's type, in the notation that the whole column uses."""

import re
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from stagework.cli.options import Option
from stagework.cli.rows.header import Column
from stagework.cli.rows.notations import SHORT_YEAR, Readings, date_readings, number_readings, time_of_day
from stagework.errors import InvalidInput
from stagework.values.plain import BadValue, show
from stagework.values.zones import zone_from

_JSON_FRACTION = re.compile(r"-?\d+\.\d+")


class DecimalMark(StrEnum):
    POINT = "."
    COMMA = ","


class DateOrder(StrEnum):
    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"


@dataclass
class Spelling:
    """What the user says about a file, where the file itself leaves a doubt."""

    encoding: Annotated[
        str | None, Option("--encoding", metavar="NAME", help="With --from: the encoding, if not UTF-8 or UTF-16.")
    ] = None
    decimal: Annotated[
        DecimalMark | None, Option("--decimal", metavar="MARK", help="For CSV: the decimal mark, . or ,")
    ] = None
    dates: Annotated[
        DateOrder | None, Option("--dates", metavar="ORDER", help="For CSV: the order in dates, dmy or mdy.")
    ] = None
    timezone: Annotated[
        str | None, Option("--timezone", metavar="ZONE", help="For CSV: the zone of times that have no offset.")
    ] = None


class CellReader:
    """`observe` is shown every cell, `settle` chooses the notation, and then `read` gives each cell's value."""

    def __init__(self, column: Column, spelling: Spelling) -> None:
        self.column = column
        self._scalar = column.shape.single
        self._is_date = self._scalar.family in ("date", "datetime")
        self._option = "--dates" if self._is_date else "--decimal"
        self._notation: str | None = spelling.dates if self._is_date else spelling.decimal
        self._evidence: dict[str, str] = {}  # for each notation, the first cell that fits it alone
        self._doubt: tuple[str, Readings] | None = None  # the first cell that the notations read differently
        try:
            self._zone = zone_from(spelling.timezone) if spelling.timezone else None
        except ValueError as error:
            raise InvalidInput(f"--timezone: {error}") from None

    def observe(self, cell: str, line: int) -> None:
        """Note which notations a cell fits. Raises `InvalidInput` for a doubt that no other cell could remove."""
        for text in self._members(cell):
            readings = self._readings(text)
            if not readings and not self._is_date:
                continue
            place = f"{show(text)} on line {line}"
            if self._is_date and SHORT_YEAR.fullmatch(text):
                raise self._ambiguous(f"{place} has a short year. Save years with four digits, as in 2030-01-31.")
            if not self._zone and any(map(self._lacks_zone, readings.values())):
                raise self._ambiguous(f"{place} has no time zone. Name one, as in --timezone Europe/Oslo.")
            if len(readings) == 1:
                self._evidence.setdefault(next(iter(readings)), place)
            elif len(set(readings.values())) > 1:
                self._doubt = self._doubt or (place, readings)
        if self._could_be_one_number(cell):
            remedy = "Separate a list's numbers with semicolons, or write it as JSON."
            raise self._ambiguous(f"{show(cell)} on line {line} could be one number or several. {remedy}")

    def settle(self) -> None:
        """Choose the column's notation. Raises `InvalidInput` if the cells leave a doubt, or contradict each other."""
        if self._notation:
            return
        if len(self._evidence) > 1:
            places = " and ".join(self._evidence.values())
            options = " or ".join(f"{self._option} {notation}" for notation in self._evidence)
            raise self._ambiguous(f"{places} are written in different ways. Write all alike, or choose: {options}")
        if self._doubt and not self._evidence:
            place, readings = self._doubt
            options = " or ".join(f"{self._option} {notation} (for {text})" for notation, text in readings.items())
            raise self._ambiguous(f"{place} can be read in two ways. Say which, with {options}.")
        self._notation = next(iter(self._evidence), "dmy" if self._is_date else ".")

    def read(self, cell: str) -> Any:
        """The stored form of a cell that is not empty. Raises `BadValue`."""
        shape = self.column.shape
        if not shape.is_list:
            return shape.parse(self._standard(cell))
        if cell.startswith(("[", "{")):
            return shape.parse(cell)
        return shape.check([self._scalar.parse(self._standard(text)) for text in self._members(cell)])

    def _members(self, cell: str) -> list[str]:
        """A list is split at line breaks, else at semicolons, else at commas. JSON is left to the shape."""
        if not self.column.shape.is_list:
            return [cell]
        if cell.startswith(("[", "{")):
            return []
        separator = next((mark for mark in "\n;" if mark in cell), ",")
        return [text.strip() for text in cell.split(separator) if text.strip()]

    def _readings(self, text: str) -> Readings:
        if self._scalar.rules.is_number or (self._scalar.family == "any" and _JSON_FRACTION.fullmatch(text)):
            return number_readings(text)
        return date_readings(text) if self._is_date else {}

    def _standard(self, text: str) -> str:
        """The text as its shape takes it. One that fits no notation is left for the shape to refuse."""
        family = self._scalar.family
        if family == "time" and (clock := time_of_day(text)) is not None:
            return clock.isoformat()
        readings = self._readings(text)
        if not readings:
            return text
        if self._notation not in readings:
            raise BadValue(f"{show(text)} is not written as `{self._option} {self._notation}` says. Mend it.")
        reading = readings[self._notation]
        if family == "date":
            return reading.removesuffix("T00:00:00")  # Spreadsheets keep a day as its midnight.
        return self._in_zone(reading) if self._lacks_zone(reading) else reading

    def _lacks_zone(self, reading: str) -> bool:
        return self._scalar.family == "datetime" and datetime.fromisoformat(reading).tzinfo is None

    def _in_zone(self, reading: str) -> str:
        moment = datetime.fromisoformat(reading).replace(tzinfo=self._zone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise BadValue(f"The clocks of {self._zone} skip or repeat {reading}. Add its offset, such as +01:00.")
        return moment.isoformat()

    def _could_be_one_number(self, cell: str) -> bool:
        """Whether a list's cell is in doubt.

        In a list of numbers, "1,234" is in doubt, and so is "1,5" unless the numbers are whole.
        """
        if not self.column.shape.is_list or not self._scalar.rules.is_number or "," not in cell:
            return False
        readings = number_readings(cell)
        return "." in readings or ("," in readings and self._scalar.kind != "integer")

    def _ambiguous(self, message: str) -> InvalidInput:
        return InvalidInput(f"{self.column.name}: {message}", code="ambiguous-value")
