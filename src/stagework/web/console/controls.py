"""A form control for every shape: what it shows of a stored value, and how it reads what comes back."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from stagework.definition.document.specs import title_of
from stagework.engine.application.names import Names, in_value, is_person
from stagework.engine.display.headings import words
from stagework.errors import InvalidInput, ValueFault
from stagework.values.files import MAX_SIZE, File
from stagework.values.plain import BadValue, same
from stagework.values.shapes import Shape
from stagework.web.console import single_values
from stagework.web.console.locales import LocalTimes
from stagework.web.console.typing_habits import person_id
from stagework.web.console.wording import sentence
from stagework.web.translation import _

MAX_ROWS = 50  # a longer list of objects is edited as JSON
RADIOS = 4  # more choices than these go in a drop-down list


@dataclass(kw_only=True)
class Control:
    """One control, or a group of them. `merging.fill` gives it what was typed, and `read` finds any `error`."""

    name: str
    label: str
    shape: Shape
    value: Any
    times: LocalTimes
    names: Names | None = None  # None without a directory
    holds_ids: bool = False  # whether its plain text or numbers are people's ids
    required: bool = False
    has_default: bool = False  # it gets a value that the page cannot show, if it is left empty
    no_answer: str = ""  # what to call the choice of nothing, in place of the usual words
    is_row: bool = False
    description: str = ""
    widget: str = ""
    shown: list[str] = field(default_factory=list)  # the texts for `value`
    typed: list[str] = field(default_factory=list)
    options: list[tuple[str, Any]] = field(default_factory=list)  # label and value; the form sends the position
    files: list[tuple[str, Any]] = field(default_factory=list)  # label and value of those that it holds
    parts: dict[str, "Control"] = field(default_factory=dict)  # an object's fields, or a list's rows
    added: list[File] = field(default_factory=list)
    lost_rows: bool = False  # some of the rows of `value` were removed
    error: str = ""
    collision: str = ""  # says that a colleague changed it too

    def __post_init__(self) -> None:
        shape, value = self.shape, self.value
        choosing = shape.single
        self.options = [(words(choosing, one.value, self.times), one.value) for one in choosing.choices]
        if shape.family == "boolean":
            self.options = [(_("Yes"), True), (_("No"), False)]
        self.widget = self._widget()
        if self.widget == "file":
            held = (value or []) if shape.is_list else [value]
            self.files = [(words(choosing, one, self.times), one) for one in held if one]
        elif self.options:
            chosen = (value or []) if shape.is_list else [value]
            self.shown = [str(n) for n, (_label, one) in enumerate(self.options) if any(same(one, v) for v in chosen)]
        elif self.widget == "group":
            for key, part in shape.fields.items():
                self.parts[key] = self._part(key, part.title or title_of(key), part, (value or {}).get(key))
        elif self.widget == "rows":
            self.parts = {str(n): self.row(n, row) for n, row in enumerate(value or [None])}
        elif value is not None and value != shape.empty() and (text := plain_breaks(self._text())).strip():
            self.shown = [text]
        self.typed = self.shown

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
            lines = ["" if one is None else single_values.typed(member, one, self.times) for one in value or ()]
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
        text = single_values.typed(shape, value, self.times)
        return self.names.label(text) if self.names and self.picks_people else text

    @property
    def named_value(self) -> Any:
        return in_value(self.shape, self.value, self.names, self.holds_ids) if self.names else self.value

    def _read_line(self, shape: Shape, text: str) -> Any:
        return single_values.parse(shape, self._id_of(text), self.times)

    def _id_of(self, text: str) -> str:
        try:
            return person_id(self.names, text) if self.names and self.picks_people else text
        except InvalidInput as error:  # several people have that name
            raise BadValue(error.message) from None

    def _part(self, key: str, label: str, shape: Shape, value: Any) -> "Control":
        return self._inner(
            f"{self.name}.{key}",
            shape,
            value,
            label=label,
            required=shape.required and not shape.nullable,
            has_default=self.shape.closed and not (shape.required or shape.nullable or shape.is_list),
            description=shape.description,
        )

    def row(self, number: int | str, value: Any = None) -> "Control":
        return self._inner(f"{self.name}[{number}]", self.shape.member, value, label="", is_row=True)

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
        if not self.shape.rules.is_number or self.shape.min is None or self.shape.min < 0:
            return None
        return "numeric" if self.shape.kind == "integer" else "decimal"

    @property
    def hint(self) -> str:
        default = _("Left empty, it gets its default.") if self.has_default and not self.options else ""
        return " ".join(filter(None, [self.description, self._advice(), default]))

    def _advice(self) -> str:
        if self.options or self.widget in ("group", "rows"):
            return ""
        if self.widget == "file":
            return self._file_advice()
        if self.widget == "json":
            return _('In JSON, such as {"key": "value"}.') if self.shape.kind == "map" else _("In JSON.")
        if self.picks_people:
            how = _("One person on each line.") if self.shape.is_list else _("Type a name, and choose from the list.")
            return " ".join([how, _("A role is written as role:NAME.")]) if self.shape.rules.assigns else how
        if self.widget == "lines":
            return " ".join([_("One on each line."), single_values.advice(self.shape.member, self.times)]).strip()
        return single_values.advice(self.shape, self.times)

    def _file_advice(self) -> str:
        is_list, size = self.shape.is_list, MAX_SIZE >> 20
        limit = _("Up to %(size)s MB each.", size=size) if is_list else _("Up to %(size)s MB.", size=size)
        if self.added:  # a page cannot fill in a file control
            return " ".join([_("Choose the files again.") if is_list else _("Choose the file again."), limit])
        return " ".join([_("A new one replaces it."), limit]) if self.files and not is_list else limit

    @property
    def max_file_size(self) -> int:
        return MAX_SIZE

    @property
    def is_touched(self) -> bool:
        return any(part.typed != part.shown or part.added or part.lost_rows for part in self.walk())

    def read(self) -> Any:
        """The stored form of what was typed, or None if it is empty or at fault."""
        try:
            if self.widget == "file":
                return self._read_files()
            if self.widget == "group":
                return self._read_group()
            return self._read_rows() if self.widget == "rows" else self._read_typed()
        except BadValue as fault:
            self.blame(fault.as_fault())
            return None

    def blame(self, fault: ValueFault) -> None:
        """Show a fault at the innermost control that holds it, with as much of its path as lies beyond that."""
        control, steps = self, fault.steps
        while steps and (part := control._part_at(steps[0])):
            control, steps = part, steps[1:]
        is_pattern = fault.code == "string_pattern_mismatch"  # a regular expression tells its reader nothing
        message = _("That does not follow the expected pattern.") if is_pattern else sentence(fault.message)
        if steps and control.widget == "lines" and isinstance(steps[0], int):
            control.error = _("Entry %(number)s: %(fault)s", number=steps[0] + 1, fault=BadValue(message, steps[1:]))
        else:
            control.error = str(BadValue(message, steps))

    def _part_at(self, step: str | int) -> "Control | None":
        if isinstance(step, int):  # rows go by the numbers that they had on the page, which may have gaps
            return dict(enumerate(self.parts.values())).get(step) if self.widget == "rows" else None
        return self.parts.get(step) if self.widget == "group" else None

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
            self.error = _("Choose one.") if self.options or self.widget == "file" else _("Fill this in.")
        return None

    def _read_typed(self) -> Any:
        if self.typed == self.shown:
            return self.value if self.typed else None  # exactly: a control drops a time's seconds, and an actor's roles
        if not self.typed:
            return None
        if self.options:
            offered = {str(n): value for n, (_label, value) in enumerate(self.options)}
            if not offered.keys() >= set(self.typed):
                raise BadValue(_("Choose from the options shown."))
            chosen = [offered[position] for position in self.typed]
            return self.shape.check(chosen if self.shape.is_list else chosen[0])
        if self.widget == "lines":
            member = self.shape.member
            kept = {self._line(member, one): one for one in self.value or ()}
            lines = filter(None, map(str.strip, self.typed[0].split("\n")))
            entries = [one for line in lines for one in ([line] if line in kept else self._people_in(line))]
            return self.shape.check([kept[one] if one in kept else self._read_line(member, one) for one in entries])
        text = self.typed[0] if self.widget == "textarea" else self.typed[0].strip()
        if len(self._people_in(text)) > 1:
            raise BadValue(_("Name just one person here."))
        return self._read_line(self.shape, text)

    def _people_in(self, line: str) -> list[str]:
        """Commas part people, unless the directory knows someone by the whole line, as in `Lee, Ann`."""
        parts = [*filter(None, map(str.strip, re.split("[,;]", line)))]
        if len(parts) < 2 or not is_person(self.shape, self.holds_ids):
            return [line]
        return [line] if self.names and self.names.name(self._id_of(line)) else parts

    def _read_files(self) -> Any:
        """What is typed is the digests of the files to remove."""
        files = [file for _label, file in self.files if file["sha256"] not in self.typed] + self.added
        return self.shape.check(files if self.shape.is_list else files[-1]) if files else None

    @property
    def _is_empty(self) -> bool:
        return not any(part.typed or part.files or part.added for part in self.walk())

    def _read_group(self) -> Any:
        if self._is_empty:
            return None
        entries = self._entries({key: part.read() for key, part in self.parts.items()})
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

    def _read_rows(self) -> Any:
        """Empty rows leave the page too, so that its nth row is the nth of the value."""
        self.parts = {key: row for key, row in self.parts.items() if not row._is_empty}
        rows = [row.read() for row in self.parts.values()]
        return self.shape.check(rows) if rows and not any(part.error for part in self.walk()) else None


def plain_breaks(text: str) -> str:
    """Browsers send every line break as CR LF."""
    return re.sub("\r\n?", "\n", text)
