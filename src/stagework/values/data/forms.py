"""The JSON that each type in a data class is stored as, read from pydantic's core schema.

It tells which member of a union a stored value is, which unions cannot be told apart, and which defaults are missing.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property
from itertools import chain, combinations, product
from operator import attrgetter, itemgetter
from types import NoneType
from typing import Any
from uuid import UUID

from pydantic_core import Url

from stagework.values.data.fingerprints import IMMUTABLE
from stagework.values.plain import BadValue, plain, same
from stagework.values.shapes.kinds.numbers import DECIMAL_TEXT

Node = dict[str, Any]

_JSON_TYPES = {"none": NoneType, "bool": bool, "int": int, "float": float, "str": str}
_TEXT_TYPES: dict[str, tuple[type, str]] = {
    "decimal": (Decimal, DECIMAL_TEXT),
    "date": (date, r"\d{4}-\d\d-\d\d"),
    "datetime": (datetime, r"\d{4}-\d\d-\d\dT.+"),
    "time": (time, r"\d\d:\d\d.*"),
    "timedelta": (timedelta, r"-?P.+"),
    "uuid": (UUID, r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}"),
}
_SPELLINGS: frozenset[type] = frozenset({str, bool, NoneType})
_EXACT_TYPES = (int, float, Decimal, date, timedelta, UUID)
_COLLECTIONS = {"list": list, "set": set, "frozenset": frozenset, "tuple": tuple}
_BARE_TYPES = ("bool", "int", "str", "decimal", "date", "datetime", "uuid")
_BARE_KEYS = {"type", "ref", "metadata", "microseconds_precision"}
_WRAPPED = ("schema", "strict_schema", "json_schema")  # the keys under which a node that wraps another holds it


@dataclass(eq=False)
class Form:
    """One type. A union has only `choices`, and a type of which nothing is known has no attribute at all."""

    python: Any = None  # the type that it is loaded as
    json: type | None = None  # the type that it is stored as
    choices: list["Form"] = field(default_factory=list)
    values: tuple[Any, ...] = ()  # the only value of an enum's member or of a literal
    pattern: re.Pattern[str] | None = None  # of its text
    fields: dict[Any, "Form"] | None = None  # of a class by name, or of a tuple of fixed length by position
    defaults: frozenset[str] = frozenset()  # the fields that have one
    constants: frozenset[str] = frozenset()  # those of them whose default is the same every time
    root: "Form | None" = None  # of a `RootModel`, whose form is a copy of this one but for `python`
    takes_extras: bool = False  # a class that keeps keys besides its fields, as they are given
    item: "Form | None" = None  # of any other collection
    entries: dict[Any, "Form"] = field(default_factory=dict)  # of a `TypedDict` by key, or a `NamedTuple` by position
    is_bare: bool = False  # a scalar that its shape describes in full, and that loading leaves as it is written
    as_written: type | None = None  # of such a scalar or a float: the type of JSON that needs no converting
    is_bare_container: bool = False  # a class, or a list of a declared type, that asks nothing more of its parts

    @property
    def name(self) -> str:
        if self.values and not issubclass(self.python, Enum):
            return f"Literal[{self.values[0]!r}]"
        inner = " | ".join(dict.fromkeys(one.name for one in self.item.leaves())) if self.item else ""
        return (self.python.__name__ if self.json else "Any") + (f"[{inner}]" if inner else "")

    def leaves(self) -> list["Form"]:
        """The members of a union, however nested, or else just this form."""
        return [leaf for choice in self.choices for leaf in choice.leaves()] or [self]

    def walk(self, seen: set["Form"] | None = None) -> Iterator["Form"]:
        """This form and all those inside it, once each."""
        seen = set() if seen is None else seen
        if self not in seen:
            seen.add(self)
            yield self
            parts = self.fields or self.entries
            for part in (*self.choices, *parts.values(), *filter(None, [self.item, self.root])):
                yield from part.walk(seen)

    def fits(self, value: Any, whole: bool = True) -> bool:
        """Whether a hinted value is how this type is stored. Unless `whole`, an object may lack its defaults."""
        if self.choices:
            return any(choice.fits(value, whole) for choice in self.choices)
        if self.json is None or type(value) is self.python is datetime:
            return True
        if type(value) is not self.json:
            return self.json is float and type(value) is int and not self.values
        if self.values:
            return same(self.values[0], value)
        if self.pattern:
            return bool(self.pattern.fullmatch(str(value)))
        if self.fields is not None:
            parts = _parts(value)
            needed = self.fields.keys() if whole else self.fields.keys() - self.defaults
            has_keys = needed <= parts.keys() <= self.fields.keys()
            return has_keys and all(self.fields[key].fits(part, whole) for key, part in parts.items())
        return self.item is None or all(self.item.fits(part, whole) for part in _parts(value).values())

    def choose(self, value: Any) -> list[int]:
        """The positions of those choices of a union that a value may be."""
        choices = dict(enumerate(self.choices))
        for number, form in choices.items():
            if form.python is object:  # `Any` takes JSON as it is
                return [number]
        fitting = [number for number, form in choices.items() if form.fits(value)]
        if len(fitting) > 1:  # a float also takes an int, and a path any text
            return [n for n in fitting if choices[n].json is not float and not choices[n].has_unknown_text]
        return fitting or [number for number, form in choices.items() if form.fits(value, whole=False)]

    def lacks_fields(self, value: Any) -> bool:
        """Whether an object in a stored value may lack a field that its class has gained since."""
        if type(value) not in (dict, list) or not (value or self.item is None):
            return False
        if self.choices:
            return not self.fits(value) or any(form.lacks_fields(value) for form in self._choices_with_entries)
        if self.entries:
            return any(key in self.entries and self.entries[key].lacks_fields(x) for key, x in _parts(value).items())
        if self.fields is not None:
            parts = _parts(value)
            return any(key not in parts or form.lacks_fields(parts[key]) for key, form in self.fields.items())
        if self.item is None or self.item.is_scalar:
            return False
        rows = value if type(value) is list else value.values()
        if (fields := self.item.fields) and self.item.is_flat:  # the usual rows, quickly
            if {*map(type, rows)} != {dict}:
                return False
            # Rows are written together, so if the class has swapped one field for another, the first row shows it.
            return min(map(len, rows)) < len(fields) or not fields.keys() <= next(iter(rows)).keys()
        return any(map(self.item.lacks_fields, rows))

    @cached_property
    def _choices_with_entries(self) -> list["Form"]:
        """The members of a union that `fits` does not see all of."""
        return [choice for choice in self.choices if any(form.entries for form in choice.walk())]

    @property
    def has_unknown_text(self) -> bool:
        """Whether a value is stored as text that only its own class can judge, as a path, a URL or an address is."""
        return self.json is str and self.python is not str and not (self.values or self.pattern)

    @cached_property
    def is_scalar(self) -> bool:
        return all(leaf.json not in (dict, list) and not leaf.entries for leaf in self.leaves())

    @cached_property
    def is_flat(self) -> bool:
        """Whether an object has only its fields, and they are all scalars."""
        return not self.takes_extras and all(form.is_scalar for form in (self.fields or {}).values())

    @property
    def can_change(self) -> bool:
        """Whether a value may be changed in place."""
        if self.choices and not self.root:
            return any(choice.can_change for choice in self.choices)
        return self.python not in IMMUTABLE

    @property
    def is_built_afresh(self) -> bool:
        """Whether a value has only classes, lists and simple scalars, so that loading it copies every container."""
        return not any(form.takes_extras for form in self.walk()) and all(
            form.choices or form.is_bare or form.python in (str, int, float, Decimal) or form.fields or form.item
            for form in self.walk()
        )

    @property
    def is_bare_list(self) -> bool:
        """Whether a value is a list that its shape fully describes, whose complete rows load as they are written."""
        return self.python is list and all(
            form.is_bare or form.values or form.is_bare_container or _is_optional_or_enum(form) for form in self.walk()
        )

    def holds(self, *types: type) -> bool:
        """Whether some place in it, at any depth, has members that are loaded or stored as each of these types."""
        unions = ({kind for leaf in form.leaves() for kind in (leaf.python, leaf.json)} for form in self.walk())
        return any(union.issuperset(types) for union in unions)

    @cached_property
    def exact_types(self) -> frozenset[type]:
        """The types whose every value comes back from here: their JSON is nobody else's, and says all about them."""
        if any(leaf.json is None or leaf.has_unknown_text for leaf in self.leaves()):
            return _SPELLINGS
        return _SPELLINGS | {leaf.python for leaf in self.leaves() if leaf.values or leaf.python in _EXACT_TYPES}

    def surely_keeps(self, values: list[Any]) -> bool:
        """Whether all these values are sure to come back from here. It spares most writes a trial load.

        It takes many at once, so that a list of rows is looked at a column at a time.
        """
        types = {*map(type, values)}
        if types <= self.exact_types:
            return True
        form, *others = [leaf for leaf in self.leaves() if leaf.json is not NoneType] or [self]
        if form.fields and form.json is dict and not others and types == {dict}:  # rows that spell their class
            are_whole = all(map(form.fields.keys().__eq__, map(dict.keys, values)))
            return are_whole and all(
                part.surely_keeps([*map(itemgetter(name), values)]) for name, part in form.fields.items()
            )
        if others or form.root or types - {NoneType} != {form.python}:
            return False
        values = [value for value in values if value is not None] if NoneType in types else values
        if form.python is datetime:
            return all(value.tzinfo == UTC for value in values)
        if form.fields and form.json is dict:
            if any(getattr(value, "__pydantic_extra__", None) for value in values):
                return False
            if hasattr(values[0], "__dict__") and {*map(len, map(vars, values))} != {len(form.fields)}:
                return False
            return all(part.surely_keeps([*map(attrgetter(name), values)]) for name, part in form.fields.items())
        return form.json is list and form.item is not None and form.item.surely_keeps([*chain.from_iterable(values)])


def _is_optional_or_enum(form: Form) -> bool:
    open_choices = [choice for choice in form.choices if choice.json is not NoneType]
    return bool(form.choices) and (len(open_choices) == 1 or all(choice.values for choice in open_choices))


def _parts(value: Any) -> dict[Any, Any]:
    return value if type(value) is dict else dict(enumerate(value))


class Forms:
    """Reads forms from the nodes of one core schema."""

    def __init__(self, schema: Any) -> None:
        self._definitions = {node["ref"]: node for node in schema.get("definitions", ())}
        self._known: dict[int, Form] = {}
        self.root = self.of(schema)

    def of(self, node: Node) -> Form:
        kind = node["type"]
        if kind == "definition-ref":
            return self.of(self._definitions[node["schema_ref"]])
        if id(node) in self._known:
            return self._known[id(node)]
        if (inner := _wrapped(node)) is not None:
            cls = node.get("cls") or node.get("python_schema", {}).get("cls")  # a RootModel; a Path or an address
            form = self.of(inner)
            root = form if node.get("root_model") else None
            return replace(form, python=cls, as_written=None, root=root) if cls else form
        form = self._known[id(node)] = Form()  # known before it is filled in, since a class may hold itself
        form.is_bare = kind in _BARE_TYPES and node.keys() <= _BARE_KEYS
        form.as_written = _JSON_TYPES.get(kind) if node.keys() <= _BARE_KEYS else None
        is_bare_list = kind == "list" and node.keys() - _BARE_KEYS == {"items_schema"}
        form.is_bare_container = is_bare_list or kind in ("model", "dataclass")
        self._fill(form, node)
        return form

    def _fill(self, form: Form, node: Node) -> None:
        match kind := node["type"]:
            case "model" | "dataclass":
                form.python, form.json = node["cls"], dict
                form.takes_extras = node.get("config", {}).get("extra_fields_behavior") == "allow"
                while node["type"] not in ("model-fields", "dataclass-args"):  # validators may stand between
                    node = node["schema"]
                fields = node["fields"]
                named = fields if isinstance(fields, dict) else {one["name"]: one for one in fields}
                form.fields = {name: self.of(one["schema"]) for name, one in named.items()}
                form.defaults = frozenset(name for name, one in named.items() if one["schema"]["type"] == "default")
                factories = {name: named[name]["schema"].get("default_factory") for name in form.defaults}
                form.constants = frozenset(name for name, made in factories.items() if made in (None, list, dict))
            case "nullable":
                form.choices = [self.of(node["schema"]), Form(NoneType, NoneType, is_bare=True)]
            case "union":
                form.choices = [self.of(one[0] if isinstance(one, tuple) else one) for one in node["choices"]]
            case "tagged-union":
                form.choices = list(dict.fromkeys(map(self.of, node["choices"].values())))
            case "enum" | "literal":
                values = node.get("members") or node.get("expected", ())
                form.choices = [Form(type(value), type(plain(value)), values=(plain(value),)) for value in values]
            case "tuple" if "variadic_item_index" not in node:
                form.python, form.json = tuple, list
                form.fields = dict(enumerate(map(self.of, node["items_schema"])))
            case "list" | "set" | "frozenset" | "tuple":
                item = node.get("items_schema")
                form.python, form.json = _COLLECTIONS[kind], list
                form.item = self.of(item[-1] if isinstance(item, list) else item) if item else None
            case "dict":
                form.python = form.json = dict
                form.item = self.of(node["values_schema"]) if "values_schema" in node else None
            case "typed-dict":
                form.python = form.json = dict
                form.entries = {name: self.of(one["schema"]) for name, one in node["fields"].items()}
                form.item = Form(choices=[Form(), *form.entries.values()])
            case "named-tuple" | "call":  # older releases of pydantic describe one by its constructor
                listed = node["fields"] if "fields" in node else node["arguments_schema"].get("arguments_schema", ())
                form.entries = dict(enumerate(self.of(one["schema"]) for one in listed))
            case "any":
                form.python = object
            case "url" | "multi-host-url":
                form.python, form.json = Url, str
            case _ if kind in _TEXT_TYPES:
                form.python, form.json, form.pattern = _TEXT_TYPES[kind][0], str, re.compile(_TEXT_TYPES[kind][1])
            case _ if kind in _JSON_TYPES:
                form.python = form.json = _JSON_TYPES[kind]


def _wrapped(node: Node) -> Node | None:
    """The node that says how this one is stored, if this one only adds a default, a validator or a class."""
    if node["type"] == "nullable" or (node["type"] in ("model", "dataclass") and not node.get("root_model")):
        return None
    return next((node[key] for key in _WRAPPED if key in node), None)


def require_distinct(form: Form, seen: set[Form] | None = None) -> None:
    """Raises `BadValue` for a union, at any depth, two of whose members would be stored alike."""
    seen = set() if seen is None else seen
    if form in seen:
        return
    seen.add(form)
    is_enum = all(choice.values for choice in form.choices) and len({one.python for one in form.choices}) == 1
    for first, second in () if is_enum else combinations(form.choices, 2):
        if pair := _confusable(first, second, frozenset()):
            raise BadValue(_remedy(*pair))
    for part in (*form.choices, *filter(None, [form.item])):
        require_distinct(part, seen)
    for key, part in (form.fields or {}).items():
        try:
            require_distinct(part, seen)
        except BadValue as fault:
            raise fault.within(key) from None


def _confusable(first: Form, second: Form, trail: frozenset[tuple[Form, Form]]) -> tuple[Form, Form] | None:
    """Two different types, one from each side, that can be stored as the same JSON."""
    for a, b in product(first.leaves(), second.leaves()):
        if a.json is None or b.json is None or (a, b) in trail or not _overlap(a, b, frozenset()):
            continue
        if a.python is not b.python:
            # Only some dicts look like a class, or lists like a tuple. Writing one of those is what is refused.
            if (a.fields is None) == (b.fields is None):
                return a, b
            continue
        parts = [(a.fields[key], b.fields[key]) for key in a.fields] if a.fields and b.fields and a is not b else []
        for x, y in [(a.item, b.item)] if a.item and b.item else parts:
            if pair := _confusable(x, y, trail | {(a, b)}):
                return pair
    return None


def _overlap(first: Form, second: Form, trail: frozenset[tuple[Form, Form]]) -> bool:
    """Whether some JSON, other than an empty collection, is a stored value of both."""
    if first.choices or second.choices:
        return any(_overlap(a, b, trail) for a, b in product(first.leaves(), second.leaves()))
    if first.json is None or second.json is None or (first, second) in trail:
        return True
    if first.json is not second.json:
        return False
    if first.has_unknown_text or second.has_unknown_text:  # only plain text is sure to overlap with it
        return any(form.python is str and not form.values for form in (first, second)) or first.python is second.python
    if first.values or second.values:
        return second.fits(first.values[0]) if first.values else first.fits(second.values[0])
    if first.pattern and second.pattern:
        return first.python is second.python
    trail |= {(first, second)}
    if first.fields is not None and second.fields is not None:
        if first.fields.keys() != second.fields.keys():
            return False
        return all(_overlap(part, second.fields[key], trail) for key, part in first.fields.items())
    return not (first.item and second.item) or _overlap(first.item, second.item, trail)


def _remedy(first: Form, second: Form) -> str:
    cause = f"{first.name} and {second.name} are stored alike, so one would come back as the other."
    if first.json is dict:
        tag = first.name.lower()
        return f'{cause} Give each class a tag: a field such as `kind: Literal["{tag}"] = "{tag}"`.'
    return f'{cause} Use only one of them, or put each in a class with a tag, such as `kind: Literal["a"] = "a"`.'
