"""Any value that a field or an input could be given."""

from typing import Any

from stagework.values.plain import BadValue
from stagework.values.shapes import Shape
from stagework.verify.conditions.logic import any_json, nullness
from stagework.verify.conditions.paths import NotModelled, Path
from stagework.verify.conditions.scales import number_of, stored_kind, stored_term
from stagework.verify.conditions.symbols import Unknown, Unread
from stagework.verify.logic.regions import EVERYTHING, NOTHING, Region, union
from stagework.verify.logic.terms import Term
from stagework.verify.model.bounds import LONGEST, ListBounds
from stagework.verify.model.usage import Usage

_ALL_ORDERS = 3  # lists of people up to this length are tried in every way
_ROW_MARKS = ("id", "_id", "_key", "_type")
_LONG_LISTS = f"In a list of more than {_ALL_ORDERS} people, those after the second are new, or all the second again."


def is_scalar(shape: Shape) -> bool:
    return shape.family not in ("list", "object", "any")


def is_whole(shape: Shape) -> bool:
    return shape.kind == "integer" or shape.family == "date"


def some_record(name: str, shape: Shape) -> dict[str, str]:
    """Any record can hold anything, so it only matters that this is not one that a field refers to already."""
    return {"id": f"new-{name}", "type": (*shape.types, "record")[0]}


def domain(path: Path, shape: Shape, term: Term) -> Region:
    """Where a value that is set fits a shape. Text that is no constant of the workflow's is taken to fit."""
    space, kind = path.space, stored_kind(shape)
    if shape.choices and kind != "opaque":
        return union(space.compare(term, "==", stored_term(shape, choice.value)) for choice in shape.choices)
    if shape.rules.is_number:
        low, high = (None if bound is None else number_of(bound) for bound in (shape.min, shape.max))
        return space.between(term, None if low is None else (low, False), None if high is None else (high, True))
    if kind == "text" and limits_text(shape):
        unfit = [text for text in path.explorer.texts if not _fits(shape, text)]
        return ~union(space.compare(term, "==", path.explorer.code(text)) for text in unfit)
    return EVERYTHING


def limits_text(shape: Shape) -> bool:
    return shape.kind in ("url", "uuid") or shape.min is not None or shape.max is not None


def _fits(shape: Shape, text: str) -> bool:
    try:
        return bool(shape.check(text) == text)
    except BadValue:
        return False


class Inputs:
    """`blank` says whether empty text, or an empty list, may be given."""

    def __init__(
        self, usage: Usage, bounds: ListBounds, roles: list[str], apart: dict[str, str], of_class: list[Shape]
    ) -> None:
        """`roles` are those that a task can be assigned to. `apart` has the one id to try for some fields.

        `of_class` are the shapes of a data class's fields, in which it gives each missing sub-field its default.
        """
        self.usage, self.bounds, self.roles, self.apart = usage, bounds, roles, apart
        self.cut_lists: dict[str, int] = {}  # those that could be longer than were tried, each with that length
        self.cut_decisions: dict[str, int] = {}  # likewise, the actions that more people could have performed
        self._completed = {id(part.fields) for shape in of_class for part in shape.walk() if part.closed}
        self._read_parts = usage.all.attributes | usage.read | usage.checked_parts()
        self._spawns = any(graph.spawns for graph in usage.graphs)

    def is_symbol(self, path: Path, name: str, shape: Shape) -> bool:
        """Whether one symbol stands for all that a tracked field can hold."""
        return name not in self.usage.read or (is_scalar(shape) and name not in path.explorer.people_fields)

    def longest(self, shape: Shape) -> int:
        """How long a list may grow by appending."""
        return max(int(shape.max if shape.max and shape.max <= LONGEST else shape.min or 0), self.bounds.length) + 2

    def for_field(self, path: Path, name: str, shape: Shape, *, required: bool = False, blank: bool = True) -> Any:
        """A value for a field that is tracked. If only its changes matter, it is an opaque one."""
        if name not in self.usage.read and not is_scalar(shape):
            can_be_empty = (shape.nullable and not required) or (shape.is_list and blank and not shape.min)
            value = path.scalar(name, "opaque", path.region(name) if can_be_empty else NOTHING)
            value.shape = shape
            return value
        value = self.any(path, name, shape, required=required, blank=blank)
        return path.resolved(value) if name in self.usage.definite else value

    def any(self, path: Path, name: str, shape: Shape, *, required: bool = False, blank: bool = True) -> Any:
        nullable = shape.nullable and not required
        is_person = name in path.explorer.people_fields and shape.family in ("string", "uuid", "number")
        if is_scalar(shape) and not is_person:
            return self._scalar(path, name, shape, path.region(name) if nullable else NOTHING, blank)
        if shape.family == "any":
            value = any_json(name, f"it looks inside {name!r}, which has no declared type. Declare one")
            path.assume(EVERYTHING if nullable else ~nullness(value))
            return value if nullable else path.resolved(value)
        # An unset list is stored as an empty one, even if its `min` allows none.
        if nullable and (shape.keeps_null or not shape.is_list or shape.min) and path.either():
            return None
        if is_person:
            return self._person(path, name, shape, blank)
        return self._list(path, name, shape, blank) if shape.is_list else self._object(path, name, shape)

    def _scalar(self, path: Path, name: str, shape: Shape, null: Region, blank: bool) -> Any:
        if shape.family == "boolean":
            flag = path.flag(name, null)
            allowed = {choice.value for choice in shape.choices} or {True, False}
            path.assume(~union(flag.true if value else flag.false for value in {True, False} - allowed))
            return flag
        value = path.scalar(name, stored_kind(shape), null, whole=is_whole(shape))
        value.shape, fits = shape, domain(path, shape, value.term)
        if value.kind == "text" and not blank:
            blanks = [text for text in path.explorer.texts if not text.strip()]
            fits -= union(path.space.compare(value.term, "==", path.explorer.code(text)) for text in blanks)
        path.assume(null | fits)
        path.wishes.append(~null)
        if shape.rules.is_number:
            path.wishes.append(path.space.compare(value.term, ">=", Term(1)))
        return value

    def _person(self, path: Path, name: str, shape: Shape, blank: bool) -> Any:
        if shape.choices:
            return path.choose([choice.value for choice in shape.choices])
        if blank and shape.family == "string" and _fits(shape, "") and path.either():
            path.is_irregular = True
            return ""
        if name in self.apart and shape.family == "string" and _fits(shape, self.apart[name]):
            return self.apart[name]
        return _written(shape, path.anyone())

    def _list(self, path: Path, name: str, shape: Shape, blank: bool) -> list[Any]:
        fewest = max(int(shape.min or 0), int(not blank))
        if fewest > LONGEST:
            raise NotModelled(f"The list {name!r} has {fewest} members at least, and {LONGEST} at most are tried.")
        most = max(self.bounds.length, fewest)
        if shape.max is not None and shape.max <= (
            LONGEST if self.bounds.beyond or name in self.bounds.appended else most
        ):
            most = int(shape.max)
        else:
            self.cut_lists[name] = most
        length, member = path.choose(range(fewest, most + 1)), shape.member
        is_text = name in path.explorer.people_fields and is_scalar(member) and not member.choices
        names_people = is_text or member.rules.is_person
        if names_people and length > _ALL_ORDERS:
            return self._long_list_of_people(path, name, member, length)
        members = [self.any(path, name, member, blank=not names_people) for _ in range(length)]
        if shape.kind == "array" and not shape.closed and self._spawns and members and not path.either():
            return [{"_key": f"row-{number}", **row} for number, row in enumerate(members, 1)]
        return members

    def _long_list_of_people(self, path: Path, name: str, member: Shape, length: int) -> list[Any]:
        """A short list, filled up with its last person or with newcomers."""
        path.explorer.assume_that(_LONG_LISTS)
        members = [self.any(path, name, member, required=True, blank=False) for _ in range(2)]
        repeats = path.either()
        while len(members) < length:
            members.append(members[-1] if repeats else _written(member, path.newcomer()))
        return members

    def _object(self, path: Path, name: str, shape: Shape) -> Any:
        if shape.kind == "member" and path.either():
            return {"type": "role", "role": path.choose(shape.roles or self.roles)}
        if shape.rules.is_person:
            if shape.kind == "actor" and not self.usage.all.attributes.isdisjoint(("roles", "onBehalfOf")):
                path.explorer.assume_that("A person who is typed into a field is given by their id and kind alone.")
            if shape.kind == "actor" and "kind" in self.usage.all.attributes and path.either():
                return {"kind": "agent", "id": path.anyone()}
            return _written(shape, path.anyone())
        if shape.is_reference:
            return some_record(name, shape)
        if not shape.fields:
            why = f"it looks inside {name!r}, whose sub-fields are not declared"
            return Unknown(why, is_container=True, shape=shape)
        value: dict[str, Any] = {}
        for key, part in shape.fields.items():
            if key in self._read_parts or (self._spawns and key in _ROW_MARKS):
                is_absent = (
                    not (part.required or part.nullable or id(shape.fields) in self._completed) and path.either()
                )
                value |= {} if is_absent else {key: self.any(path, key, part)}
            elif part.required:
                value[key] = Unread(part)
        for mark in () if shape.closed else sorted(self.usage.all.attributes.intersection(_ROW_MARKS[2:])):
            value[mark] = self.any(path, mark, Shape("string"))
        return value


def _written(shape: Shape, id: str) -> Any:
    """A person, as a value of this shape names one."""
    forms: dict[str, Any] = {"actor": {"kind": "person", "id": id}, "member": {"type": "user", "id": id}}
    return forms.get(shape.kind, int(id) if shape.family == "number" and id.isdecimal() else id)
