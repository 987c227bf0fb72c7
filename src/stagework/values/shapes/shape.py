"""`Kind`, a field type, and `Shape`, a kind with the parts, choices and bounds that one declaration gives it."""

import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum
from typing import Any, ClassVar, NamedTuple

from stagework.values.json_text import read_json
from stagework.values.plain import BadValue, are_plain, plain, same, show

KINDS: dict[str, "Kind"] = {}  # by the name that a document gives as `type`
_NO_ENUMS = frozenset({str, int, float, dict, list, Decimal})


class Mismatch(ValueError):
    """The value is not of the kind. The shape words the message, since it knows the bounds too."""


class Kind:
    """A field type: how its values are checked, compared, described, typed and shown.

    `class Url(String, name="url")` registers one. Each method is given the shape that it acts for.
    """

    family: ClassVar[str]  # conditions compare and convert the kinds of one family alike
    noun: ClassVar[str]  # completes "Expected …"
    schema: ClassVar[dict[str, Any]]  # in JSON Schema
    formats: ClassVar[tuple[str, ...]] = ()  # the JSON Schema formats by which a Python annotation means this kind
    as_is: ClassVar[type | None] = None  # any JSON value of exactly this type fits
    json_types: ClassVar[frozenset[str]] = frozenset({"string"})  # the families of plain JSON that it takes

    # What a declaration may say.
    keys: ClassVar[frozenset[str]] = frozenset({"options"})
    bound_keywords: ClassVar[tuple[str, ...]] = ()  # JSON Schema's words for `min` and `max`
    length_unit: ClassVar[str] = ""  # what the bounds count, if they measure a length
    limits: ClassVar[tuple[int, int] | None] = None  # the widest bounds that it can have
    is_declarable: ClassVar[bool] = True

    # What it means to a workflow.
    purpose: ClassVar[str] = ""  # "subject", "due" or "assignees": a scope has one field at most for each
    plainer: ClassVar[str] = ""  # the kind to use where it is not a field of its own
    is_reference: ClassVar[bool] = False  # it names one of the application's records
    is_person: ClassVar[bool] = False  # it names one person, or a role
    is_number: ClassVar[bool] = False  # exact or not
    is_free_text: ClassVar[bool] = False  # any text fits it, even an empty one
    assigns: ClassVar[bool] = False  # it lists the users and roles that a task is for
    has_short_forms: ClassVar[bool] = False  # it takes more than `json_types`

    # How a page treats it.
    control: ClassVar[str] = "text"  # the form control for one value
    is_brief: ClassVar[bool] = True  # it makes sense as one of a few facts on a line

    def __init_subclass__(cls, name: str = "") -> None:
        if name:
            KINDS[name] = cls()

    def check(self, shape: "Shape", value: Any, depth: int) -> Any:
        """The stored form of a value that is not None. Raises `BadValue`, or `ValueError` for the usual message."""
        raise NotImplementedError

    def check_column(self, shape: "Shape", values: Sequence[Any], depth: int) -> list[Any] | None:
        """The stored forms of some values of one Python type, if that is quicker to find for all than for each.

        It never refuses: None leaves the values to `check`, which can say what is wrong and where.
        """
        kind = type(values[0])
        return list(values) if kind is self.as_is and are_plain(values, kind) else None

    def read(self, stored: Any) -> Any:
        """From the stored form to one that compares rightly in Python."""
        return stored

    def for_code(self, stored: Any) -> Any:
        """What a handler that has no data class is given for a value without parts."""
        return stored

    def is_within(self, shape: "Shape", stored: Any) -> bool:
        size = len(stored) if self.length_unit else stored
        return (shape.min is None or size >= shape.min) and (shape.max is None or size <= shape.max)

    def member(self, shape: "Shape") -> "Shape":
        """The shape of one member of a list, or of one value of a map."""
        return shape.item or Shape("json")

    def parts(self, shape: "Shape") -> Mapping[str, "Shape"]:
        """The sub-fields that a condition can read."""
        return shape.fields

    def json_schema(self, shape: "Shape") -> dict[str, Any]:
        """The schema of a value in full, without its bounds and choices."""
        return copy.deepcopy(self.schema)

    def short_forms(self, shape: "Shape", full: dict[str, Any]) -> list[dict[str, Any]]:
        """The schemas of the other ways to write a value."""
        return []

    def parse(self, shape: "Shape", text: str) -> Any:
        """What a person typed, as a value for `check`."""
        return text.strip()

    def typed(self, shape: "Shape", stored: Any) -> str:
        """What a person would type for a stored value."""
        return _as_typed(stored)

    def words(self, shape: "Shape", stored: Any) -> str | None:
        """A stored value for a reader, on one line. None leaves it to its parts, or to the page."""
        return None

    def advice(self, shape: "Shape") -> str:
        """A sentence on what to type, if that is not evident."""
        return ""


class Choice(NamedTuple):
    value: Any  # in its stored form
    title: str


@dataclass(frozen=True, slots=True)
class Shape:
    """What may be stored in one place. Bounds are inclusive, and measure the length of text and lists."""

    kind: str
    fields: dict[str, "Shape"] = field(default_factory=dict)  # of an object, or of each row of an array
    item: "Shape | None" = None  # of a list or a map; None is anything
    choices: tuple[Choice, ...] = ()
    min: int | float | None = None
    max: int | float | None = None
    types: tuple[str, ...] = ()  # the record types that a reference may name
    roles: tuple[str, ...] = ()  # the roles that an assignee may have
    title: str = ""
    description: str = ""
    nullable: bool = True
    keeps_null: bool = False  # a list that tells None from [], as a data class's `list[str] | None` does
    required: bool = False  # a sub-field that its object must have
    closed: bool = False  # an object, or each row, has no keys but `fields`, since a class has to hold it
    rules: Kind = field(init=False, repr=False, compare=False)
    limits_roles: bool = field(init=False, repr=False, compare=False)  # it has `roles`, or one of its `fields` does
    _as_is: type | None = field(init=False, repr=False, compare=False)  # any value of exactly this type fits
    _is_free: bool = field(init=False, repr=False, compare=False)  # of choices and bounds
    _member: "Shape | None" = field(init=False, repr=False, compare=False, default=None)  # made when first needed

    def __post_init__(self) -> None:
        rules = KINDS[self.kind]
        is_free = not self.choices and self.min is None and self.max is None
        limits_roles = bool(self.roles) or any(part.limits_roles for part in self.fields.values())
        object.__setattr__(self, "rules", rules)
        object.__setattr__(self, "limits_roles", limits_roles)
        object.__setattr__(self, "_as_is", rules.as_is if is_free else None)
        object.__setattr__(self, "_is_free", is_free)

    @property
    def family(self) -> str:
        """string, number, decimal, boolean, date, datetime, time, duration, uuid, object, list or any."""
        return self.rules.family

    @property
    def is_list(self) -> bool:
        return self.rules.family == "list"

    @property
    def has_order(self) -> bool:
        """Whether the shape is that of a single value of a known type, by which instances can be sorted."""
        return self.rules.family not in ("list", "object", "any")

    @property
    def is_reference(self) -> bool:
        return self.rules.is_reference

    @property
    def lists_references(self) -> bool:
        return self.is_list and self.item is None and self.member.is_reference

    @property
    def holds_files(self) -> bool:
        return any(part.kind == "file" for part in self.walk())

    @property
    def member(self) -> "Shape":
        """The shape of one member of a list, or of one value of a map."""
        if (member := self._member) is None:
            object.__setattr__(self, "_member", member := self.rules.member(self))
        return member

    @property
    def single(self) -> "Shape":
        """The shape of one value: a list's member, or else this shape itself."""
        return self.member if self.is_list else self

    def part(self, key: Any) -> "Shape":
        """The shape of what an object or a map holds under a key."""
        return self.fields.get(key) or self.member

    def walk(self) -> Iterator["Shape"]:
        """This shape, and all that are declared inside it."""
        yield self
        for part in filter(None, (*self.fields.values(), self.item)):
            yield from part.walk()

    def empty(self) -> list[Any] | None:
        return [] if self.is_list and not self.keeps_null else None

    def check(self, value: Any, depth: int = 0) -> Any:
        """The stored form of a Python or JSON value. Raises `BadValue`; nothing is coerced from another type."""
        kind = type(value)
        if kind is self._as_is:
            return value if kind is bool or (kind is str and value.isascii() and "\0" not in value) else plain(value)
        if kind not in _NO_ENUMS:
            value = unwrapped(value)
        if value is None:
            if not self.nullable:
                raise BadValue(f"A value is needed: {self.describe()}.")
            return self.empty()
        try:
            stored = self.rules.check(self, value, depth)
        except BadValue:
            raise
        except ValueError:
            raise self._expected(value) from None
        if (self.min is not None or self.max is not None) and not self.rules.is_within(self, stored):
            raise self._expected(stored)
        return self._chosen(stored) if self.choices else stored

    def check_column(self, values: Sequence[Any], depth: int) -> list[Any] | None:
        """What `check` gives for each of a list's members, found for all at once. None if each must be checked."""
        return (
            self.rules.check_column(self, values, depth) if self._is_free and len({*map(type, values)}) == 1 else None
        )

    def equal(self, a: Any, b: Any) -> bool:
        """Whether two stored values are the same by this type, as 10.5 and 10.50 are, or one instant at two offsets.

        This is what "changed" means, wherever something depends on whether a field has changed.
        """
        if same(a, b):
            return True
        if isinstance(a, list) and isinstance(b, list):
            return len(a) == len(b) and all(map(self.member.equal, a, b))
        if isinstance(a, dict) and isinstance(b, dict):
            return a.keys() == b.keys() and all(self.part(key).equal(a[key], b[key]) for key in a)
        with suppress(ValueError, ArithmeticError):  # one of them may be of another version's type
            return type(a) is type(b) is str and bool(self.rules.read(a) == self.rules.read(b))
        return False

    @property
    def converts_for_code(self) -> bool:
        """Whether `for_code` gives anything but a copy of the JSON."""
        return any(type(part.rules).for_code is not Kind.for_code for part in self.walk())

    def for_code(self, stored: Any) -> Any:
        """A copy of a stored value for a handler that has no data class."""
        if isinstance(stored, list):
            return list(map(self.member.for_code, stored))
        if isinstance(stored, dict):
            stored = {key: self.part(key).for_code(part) for key, part in stored.items()}
        return self.rules.for_code(stored)

    def parse(self, text: str) -> Any:
        """The stored form of what a person typed. Nothing typed is the empty value, or "" for text that needs one."""
        word = text.strip()
        if not word and (self.nullable or self.family != "string"):
            return self.check([] if self.is_list and not self.nullable else None)
        named = [choice for choice in self.choices if word == _as_typed(choice.value)]
        named = named or [choice for choice in self.choices if word.casefold() == choice.title.casefold()]
        if named:
            return self.check(named[0].value)
        if self.family in ("any", "list", "object") and word[0] in "[{":
            return self.check(read_json(word))
        return self.check(self.rules.parse(self, text))

    def describe(self) -> str:
        """What is expected, as a phrase: "a whole number from 1 to 10"."""
        if self.choices:
            listed = ", ".join(show(choice.value) for choice in self.choices[:12])
            return f"one of {listed}" + (", …" if len(self.choices) > 12 else "")
        noun = self.rules.noun
        if self.types:
            noun += f", of type {' or '.join(self.types)}"
        if self.min is None and self.max is None:
            return noun
        unit = self.rules.length_unit and f" {self.rules.length_unit}"
        if self.min is None or self.max is None:
            bound = f"at most {self.max}" if self.min is None else f"at least {self.min}"
            return f"{noun} of {bound}{unit}"
        return f"{noun} {'of' if unit else 'from'} {self.min} to {self.max}{unit}"

    def json_schema(self) -> dict[str, Any]:
        """The JSON Schema (2020-12) of the values that `check` takes."""
        schema = self.rules.json_schema(self)
        for keyword, bound in zip(self.rules.bound_keywords, (self.min, self.max), strict=False):
            if bound is not None:
                schema[keyword] = bound
        if self.choices:
            schema["enum"] = [choice.value for choice in self.choices]
        others = self.rules.short_forms(self, schema)
        if self.nullable and schema:
            others.append({"type": "null"})
        if others:
            schema = {"anyOf": [schema, *others]}
        return schema | {key: text for key, text in (("title", self.title), ("description", self.description)) if text}

    def _expected(self, value: Any) -> BadValue:
        return BadValue(f"Expected {self.describe()}, not {show(value)}.")

    def _chosen(self, stored: Any) -> Any:
        read = self.rules.read
        for choice in self.choices:
            if same(read(choice.value), read(stored)):
                return plain(choice.value)
        raise self._expected(stored)


def unwrapped(value: Any) -> Any:
    """An enum member stands for its value, whatever the kind."""
    return value.value if isinstance(value, Enum) else value


def _as_typed(stored: Any) -> str:
    return stored if isinstance(stored, str) else json.dumps(stored)
