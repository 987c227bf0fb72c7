"""A form control for every shape: what it shows of a stored value, and how it reads what comes back."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from starlette.datastructures import FormData

from stagework.definition.document.specs import title_of
from stagework.engine.application.names import Names, is_person
from stagework.engine.display.headings import words
from stagework.engine.display.times import Times
from stagework.errors import InvalidInput
from stagework.values.files import MAX_SIZE, File
from stagework.values.plain import BadValue, same
from stagework.values.shapes import Shape
from stagework.web.console.wording import sentence

MAX_ROWS = 50  # a longer list of objects is edited as JSON
RADIOS = 4  # more choices than these go in a drop-down list
_NUMBERS = ("number", "decimal")


@dataclass(kw_only=True)
class Control:
    """One control, or a group of them. `read` leaves what was typed in `typed`, and any fault in `error`."""

    name: str
    label: str
    shape: Shape
    value: Any
    times: Times
    names: Names | None = None  # None without a directory
    holds_ids: bool = False  # whether its plain text or numbers are people's ids
    required: bool = False
    description: str = ""
    widget: str = ""
    typed: list[str] = field(default_factory=list)
    options: list[tuple[str, Any]] = field(default_factory=list)  # label and value; the form sends the position
    files: list[tuple[str, Any]] = field(default_factory=list)  # label and value of those that it holds
    parts: dict[str, "Control"] = field(default_factory=dict)  # an object's fields, or a list's rows
    was_given_files: bool = False
    error: str = ""

    def __post_init__(self) -> None:
        shape, value = self.shape, self.value
        choosing = shape.member if shape.is_list else shape
        self.options = [(words(choosing, one.value, self.times), one.value) for one in choosing.choices]
        if shape.family == "boolean":
            self.options = [("Yes", True), ("No", False)]
        self.widget = self._widget()
        if self.widget == "file":
            held = (value or []) if shape.is_list else [value]
            self.files = [(words(choosing, one, self.times), one) for one in held if one]
        elif self.options:
            chosen = (value or []) if shape.is_list else [value]
            self.typed = [str(n) for n, (_, one) in enumerate(self.options) if any(same(one, v) for v in chosen)]
        elif self.widget == "group":
            for key, part in shape.fields.items():
                self.parts[key] = self._part(key, part.title or title_of(key), part, (value or {}).get(key))
        elif self.widget == "rows":
            self.parts = {str(n): self.row(n, row) for n, row in enumerate(value or [None])}
        elif value is not None and value != shape.empty():
            self.typed = [self._text()]

    def _widget(self) -> str:
        shape, value = self.shape, self.value
        if self.options:
            return "checkboxes" if shape.is_list else "radios" if len(self.options) <= RADIOS else "select"
        if shape.is_list and shape.member.rules.control == "file":
            return "file"
        if shape.is_list and shape.member.rules.control == "group":
            return "rows" if len(value or ()) <= MAX_ROWS and "[" not in self.name else "json"
        if shape.is_list:
            member = shape.member
            if member.is_list or member.rules.control == "json":
                return "json"
            lines = ["" if one is None else _typed(member, one, self.times) for one in value or ()]
            return "lines" if all(line.splitlines() == [line.strip()] for line in lines) else "json"
        if shape.rules.control not in ("json", "group") and isinstance(value, str) and re.search("[\r\n]", value):
            return "textarea"  # a one-line control would drop the line breaks
        return "text" if self.picks_people else shape.rules.control

    def _text(self) -> str:
        if self.widget == "json":
            return json.dumps(self.value, indent=2, ensure_ascii=False)
        if self.widget == "lines":
            return "\n".join(self._line(self.shape.member, one) for one in self.value)
        return self._line(self.shape, self.value)

    @property
    def picks_people(self) -> bool:
        return self.names is not None and is_person(self.shape, self.holds_ids)

    def _line(self, shape: Shape, value: Any) -> str:
        text = _typed(shape, value, self.times)
        return self.names.label(text) if self.names and self.picks_people else text

    def _read_line(self, shape: Shape, text: str) -> Any:
        try:
            return _parse(shape, self.names.id_of(text) if self.names and self.picks_people else text, self.times)
        except InvalidInput as error:  # several people have that name
            raise BadValue(error.message) from None

    def _part(self, key: str, label: str, shape: Shape, value: Any) -> "Control":
        required = shape.required and not shape.nullable
        return self._inner(
            f"{self.name}.{key}", shape, value, label=label, required=required, description=shape.description
        )

    def row(self, number: int | str, value: Any = None) -> "Control":
        return self._inner(f"{self.name}[{number}]", self.shape.member, value, label="")

    def _inner(self, name: str, shape: Shape, value: Any, **own: Any) -> "Control":
        return Control(name=name, shape=shape, value=value, times=self.times, names=self.names, **own)

    def walk(self) -> Iterator["Control"]:
        yield self
        for part in self.parts.values():
            yield from part.walk()

    @property
    def needs_typing(self) -> bool:
        """A list, a map or an object that is required may still be empty."""
        if self.widget == "group":
            return self.required and any(part.needs_typing for part in self.parts.values())
        return self.required and (bool(self.shape.min) if self.shape.is_list else self.shape.kind != "map")

    @property
    def keyboard(self) -> str | None:
        """A phone's number pads have no minus sign, so they suit only numbers that are never negative."""
        if self.shape.family not in _NUMBERS or self.shape.min is None or self.shape.min < 0:
            return None
        return "numeric" if self.shape.kind == "integer" else "decimal"

    @property
    def hint(self) -> str:
        if self.options or self.widget in ("group", "rows"):
            return self.description
        if self.widget == "file":
            form = self._file_hint()
        elif self.widget == "json":
            form = 'In JSON, such as {"key": "value"}.' if self.shape.kind == "map" else "In JSON."
        elif self.picks_people:
            form = "One person on each line." if self.shape.is_list else "Type a name, and choose from the list."
            form += " A role is written as role:NAME." if self.shape.rules.assigns else ""
        elif self.widget == "lines":
            form = f"One on each line. {_hint(self.shape.member, self.times)}"
        else:
            form = _hint(self.shape, self.times)
        return f"{self.description} {form}".strip()

    def _file_hint(self) -> str:
        limit = f"Up to {MAX_SIZE >> 20} MB{' each' if self.shape.is_list else ''}."
        if self.was_given_files:  # a page cannot fill in a file control
            return f"Choose {'the files' if self.shape.is_list else 'the file'} again. {limit}"
        return f"A new one replaces it. {limit}" if self.files and not self.shape.is_list else limit

    @property
    def max_file_size(self) -> int:
        return MAX_SIZE

    def read(self, form: FormData) -> Any:
        """The stored form of what was sent, or None if it is empty or at fault."""
        try:
            if self.widget == "file":
                return self._read_files(form)
            if self.widget == "group":
                return self._read_group(form)
            return self._read_rows(form) if self.widget == "rows" else self._read_typed(form)
        except BadValue as fault:
            self.error = str(fault)
            return None

    def require(self, value: Any) -> Any:
        """What stands for this control's value when one must be given."""
        if value is not None or any(part.error for part in self.walk()):
            return value
        if not self.needs_typing:
            if self.widget == "group":
                return self._entries(dict.fromkeys(self.parts))
            return [] if self.shape.is_list else {}
        for part in self.parts.values():
            if part.required:
                part.require(None)
        if not any(part.error for part in self.walk()):
            self.error = "Choose one." if self.options or self.widget == "file" else "Fill this in."
        return None

    def _read_typed(self, form: FormData) -> Any:
        shown, self.typed = self.typed, sent(form, self.name)
        if not self.typed:
            return None
        if self.typed == [_plain_breaks(text) for text in shown]:
            return self.value  # exactly: a control drops a time's seconds, and an actor's roles
        if self.options:
            offered = {str(n): value for n, (_, value) in enumerate(self.options)}
            if not offered.keys() >= set(self.typed):
                raise BadValue("Choose from the options shown.")
            chosen = [offered[position] for position in self.typed]
            return self.shape.check(chosen if self.shape.is_list else chosen[0])
        if self.widget == "lines":
            member = self.shape.member
            kept = {self._line(member, one): one for one in self.value or ()}
            lines = filter(None, map(str.strip, self.typed[0].split("\n")))
            return self.shape.check([kept[one] if one in kept else self._read_line(member, one) for one in lines])
        return self._read_line(self.shape, self.typed[0])

    def _read_files(self, form: FormData) -> Any:
        """The form sends the digests of the files to remove, and then the new ones."""
        self.typed, added = sent(form, self.name), sent_files(form, self.name)
        self.was_given_files = bool(added)
        files = [file for _, file in self.files if file["sha256"] not in self.typed] + added
        return self.shape.check(files if self.shape.is_list else files[-1]) if files else None

    def _read_group(self, form: FormData) -> Any:
        values = {key: part.read(form) for key, part in self.parts.items()}
        if not any(part.typed or part.files or part.was_given_files for part in self.walk()):
            return None
        entries = self._entries(values)
        return None if any(part.error for part in self.walk()) else self.shape.check(entries)

    def _entries(self, values: dict[str, Any]) -> dict[str, Any]:
        entries = dict(self.value or {})  # what the form does not show stays, such as a row's key
        for key, part in self.parts.items():
            value = part.require(values[key]) if part.required else values[key]
            if value is not None or (part.shape.nullable and (part.shape.required or key in entries)):
                entries[key] = value
            elif part.shape.is_list and key in entries:
                entries[key] = []
            else:
                entries.pop(key, None)
        return entries

    def _read_rows(self, form: FormData) -> Any:
        pattern = re.compile(re.escape(self.name) + r"\[(0|[1-9][0-9]{0,2})\]")
        for number in sorted({int(found[1]) for key in form if (found := pattern.match(key))}):
            self.parts.setdefault(str(number), self.row(number))
        rows = [row for part in self.parts.values() if (row := part.read(form)) is not None]
        return self.shape.check(rows) if rows and not any(part.error for part in self.walk()) else None


def sent(form: FormData, name: str) -> list[str]:
    return [_plain_breaks(text) for text in form.getlist(name) if isinstance(text, str) and text.strip()]


def sent_files(form: FormData, name: str) -> list[File]:
    values: list[Any] = form.getlist(name)
    return [value for value in values if isinstance(value, File)]


def _plain_breaks(text: str) -> str:
    """Browsers send every line break as CR LF."""
    return re.sub("\r\n?", "\n", text)


def _typed(shape: Shape, value: Any, times: Times) -> str:
    """What a person would type for a value that has no parts."""
    if shape.family == "datetime":  # in the reader's time zone
        return times.local(datetime.fromisoformat(value)).replace(tzinfo=None).isoformat(timespec="minutes")
    return shape.rules.typed(shape, value)


def _parse(shape: Shape, text: str, times: Times) -> Any:
    if shape.family == "datetime":
        return shape.check(times.instant(text))
    try:
        return shape.parse(text)
    except BadValue:
        if shape.family in _NUMBERS:
            digits = "" if shape.kind == "integer" else ", with a point before any decimals"
            raise BadValue(f"Enter {shape.describe()}. Use digits only{digits}.") from None
        if shape.family == "duration" or shape.is_reference:
            raise BadValue(f"That is not in the right form. {_hint(shape, times)}") from None
        raise


def _hint(shape: Shape, times: Times) -> str:
    if shape.family == "datetime":
        return f"In the time zone {times.zone.key.replace('_', ' ')}."
    if advice := shape.rules.advice(shape):
        return advice
    is_bounded = shape.min is not None or shape.max is not None
    is_only_needed = shape.family == "string" and (shape.min, shape.max) == (1, None)
    if is_bounded and not is_only_needed:
        return f"{sentence(shape.describe())}."
    return ""
