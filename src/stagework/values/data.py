"""A workflow's `data` class: between its objects and the stored JSON fields.

Shapes decide what type a value has, strictly. Pydantic then builds the object and runs the class's own validators.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from itertools import compress
from operator import attrgetter, is_not
from typing import Any
from uuid import UUID

from msgspec import json
from pydantic_core import ValidationError, to_jsonable_python

from stagework.errors import Problem, suggest
from stagework.values.fingerprints import Fingerprints
from stagework.values.plain import BadValue, BadValues, field_names, in_order, plain, same, show
from stagework.values.shapes import Shape, read_shape

_encode = json.Encoder().encode
_SCALARS = frozenset({str, int, float, bool})
_IMMUTABLE = _SCALARS | {type(None), Decimal, date, datetime, time, timedelta, UUID}

# Each field's value, the fingerprints of those that can change in place, the object's attributes, and the stored JSON.
Snapshot = tuple[tuple[Any, ...], dict[str, bytes | None], dict[str, Any], Mapping[str, Any]]


class DataClass:
    """A dataclass or pydantic model as the fields of a workflow. Fields are stored by attribute name."""

    def __init__(self, cls: type) -> None:
        # Imported here, since pydantic's schema builder would double the time that `import stagework` takes.
        from pydantic import BaseModel, PydanticUserError, RootModel, TypeAdapter

        from stagework.values.data_fields import aliases, field_nodes, has_code, nested_classes

        is_model = isinstance(cls, type) and issubclass(cls, BaseModel) and not issubclass(cls, RootModel)
        if not is_model and not (isinstance(cls, type) and dataclasses.is_dataclass(cls)):
            raise BadValue(f"{show(cls)} is not a dataclass or a pydantic model. Give the class itself, as data=Order.")
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(cls)
            described = {node["name"]: node for node in field_nodes(adapter)}
        except (PydanticUserError, NameError) as error:
            cause = str(error).splitlines()[0].partition(". ")[0].rstrip(".")
            remedy = "Give its fields types that JSON can hold, and define them before the workflow."
            raise BadValue(f"{cls.__name__} cannot be stored: {cause}. {remedy}") from None
        self.cls = cls
        self._nodes = [
            described.get(name, {"name": name, "type": "json", "input": "application"}) for name in field_names(cls)
        ]
        problems: list[Problem] = []
        self._shapes = {node["name"]: read_shape(node, node["name"], problems) for node in self._nodes}
        if problems:
            raise BadValue(f"{problems[0].message} {problems[0].remedy}", problems[0].path)
        self.names = frozenset(self._shapes)
        # `x: int | None` has no default for pydantic, but a field that may be null need not be given.
        self._unset = {node["name"]: None for node in self._nodes if node["input"] is True and "required" not in node}
        self._nested = [name for name, shape in self._shapes.items() if _holds_class(shape)]
        self._order = {name: position for position, name in enumerate(self._shapes)}
        # With two more names, it gives a tuple for a class of one field or none.
        self._attributes: Callable[[Any], tuple[Any, ...]] = attrgetter(*self._order, "__class__", "__class__")
        self._validate = adapter.validator.validate_json
        self._serializer = adapter.serializer
        self.aliases = aliases(adapter)
        self._has_code = has_code(adapter)
        self._fingerprint = Fingerprints(nested_classes(adapter, cls)).of

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.cls,)

    def stores_as(self, name: str, shape: Shape) -> bool:
        """Whether `build` already holds a field to this shape, which a `Field` may have refined."""
        return self._shapes.get(name) == shape

    def field_documents(self) -> list[dict[str, Any]]:
        return copy.deepcopy(self._nodes)

    def unaliased(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A mapping such as the class itself takes, with each field's name in place of its alias."""
        renamed: dict[str, Any] = _unaliased(given, Shape("object", self._shapes), self.aliases)
        return renamed

    def build(self, given: Any) -> dict[str, Any]:
        """The fields of a new instance, from an object of the class or a mapping: validated, with defaults filled."""
        if isinstance(given, self.cls):
            if others := self._undeclared(given):
                raise BadValues({name: self._no_such_field(name) for name in others})
            fields = self._dump(given)
            loaded = self.load(fields)  # a dataclass has checked nothing yet, and a model may have been changed since
            if self._has_code:
                self._require_settled(self._dump(loaded))
            return fields
        if not isinstance(given, Mapping):
            raise BadValues({"data": f"Expected a {self.cls.__name__} or a dict, not {show(given)}."})
        fields, faults = {}, {}
        doubtful = {}  # the faults of values that only the class may know how to store: a Path, a dict with int keys
        for name, value in given.items():
            try:
                fields[name] = self._shapes[name].check(value)
            except BadValue as fault:
                try:
                    fields[name] = self._shapes[name].check(to_jsonable_python(value, by_alias=False, fallback=str))
                    doubtful[name] = str(fault)
                except (ValueError, RecursionError):
                    faults[name] = str(fault)
        try:
            built = self.load(fields)
        except BadValues as error:
            found = {name: doubtful.get(name, message) for name, message in error.fields.items()}
            raise BadValues(found | faults) from None
        for name, message in doubtful.items():
            if not _is_intact(getattr(built, name), given[name]):
                faults[name] = message
        if faults:
            raise BadValues(faults)
        fields = self._dump(built, checked=fields)
        if self._has_code:
            self._require_settled(fields)
        return fields

    def _require_settled(self, fields: dict[str, Any]) -> None:
        """The class's code runs at every load, so what it changes each time would never read as it was stored."""
        again = self._dump(self.load(fields))
        cause = f"{self.cls.__name__} changes the value each time that it is loaded."
        if unsettled := [
            name
            for name, shape in self._shapes.items()
            if shape.family != "datetime" and not shape.equal(fields[name], again[name])  # a stamp is meant to change
        ]:
            remedy = "Make its validator or __post_init__ leave its own result alone, or convert before the start."
            raise BadValues(dict.fromkeys(unsettled, f"{cause} {remedy}"))

    def load(self, fields: Mapping[str, Any]) -> Any:
        """A fresh object of the class. Keys that are not its fields are ignored."""
        try:
            return self._object(fields)
        except ValidationError as error:
            raise BadValues(self._faults(error, self.cls.__name__)) from None

    def snapshot(self, data: Any, fields: Mapping[str, Any]) -> Snapshot:
        """What `changes` compares with, taken before a handler gets `data`, which was loaded from `fields`."""
        values, prints = self._values(data), {}
        for name, value in zip(self._order, values, strict=False):
            if type(value) not in _IMMUTABLE and not isinstance(value, Enum):
                prints[name] = self._fingerprint(value)
        return values, prints, {**getattr(data, "__dict__", {})}, fields

    def changes(self, data: Any, snapshot: Snapshot) -> dict[str, Any]:
        """The fields that differ from the snapshot, as JSON."""
        values, prints, attributes, fields = snapshot
        changed, faults = {}, {}
        present, pristine = self._values(data), None
        touched = [*compress(self._order, map(is_not, present, values))]
        for name, before in prints.items():
            if name not in touched and (before is None or before != self._fingerprint(present[self._order[name]])):
                touched.append(name)
        for name in touched:
            position = self._order[name]
            try:
                new = self._stored(data, name, present[position])
                if name in self._nested:
                    _refuse_strays(present[position])
            except BadValue as fault:
                faults[name] = str(fault)
                continue
            if name in prints:  # its old value is gone, and need not have been the stored one: a default, say
                with suppress(BadValue, BadValues):
                    pristine = self.load(fields) if pristine is None else pristine
                    if same(new, self._stored(pristine, name, getattr(pristine, name))):
                        continue
            elif _is_stored_as(values[position], new):
                continue
            changed[name] = new
        own, extra = getattr(data, "__dict__", attributes), getattr(data, "__pydantic_extra__", None)
        if extra or not self.names.issuperset(own):
            for name in (*(own.keys() - attributes.keys()), *(extra or ())):
                if _is_stray(self.cls, name, self.names):
                    faults[name] = self._no_such_field(name)
        if faults:
            raise BadValues(faults)
        return changed

    def _values(self, data: Any) -> tuple[Any, ...]:
        """In the order of the fields, and perhaps with more after them."""
        try:
            return self._attributes(data)
        except AttributeError:
            return tuple(getattr(data, name, dataclasses.MISSING) for name in self._order)

    def accept(self, fields: Mapping[str, Any], changed: Iterable[str]) -> dict[str, Any]:
        """The changed fields as the class's validators leave them. A fault that the change did not cause is let be."""
        names = [name for name in changed if name in self.names]
        checked, faults = {}, {}
        for name in names:
            try:
                checked[name] = self._shapes[name].check(fields.get(name))
            except BadValue as fault:
                faults[name] = str(fault)
        if not names:
            return {}
        others = {name: value for name, value in fields.items() if name not in names}
        try:
            data = self._object(others | checked)
        except ValidationError as error:
            # A validator of another field may be objecting to this change. If so, it is content without it.
            old = self._faulty(others).difference(names)
            found = self._faults(error, names[0])
            faults = {name: message for name, message in found.items() if name not in old} | faults
        else:
            checked = self._dump(data, checked)
        if faults:
            raise BadValues(faults)
        return checked

    def _object(self, fields: Mapping[str, Any]) -> Any:
        exact = fields.keys() == self.names
        own = fields if exact else self._unset | {name: fields[name] for name in self._shapes if name in fields}
        try:
            return self._validate(_encode(own), strict=False, by_alias=False, by_name=True)
        except ValidationError:
            raise
        except Exception as error:  # the class's own code, which pydantic expects to raise only ValueError
            fault: Any = {"type": "value_error", "input": None, "ctx": {"error": f"{type(error).__name__}: {error}"}}
            raise ValidationError.from_exception_data(self.cls.__name__, [fault]) from error

    def _faulty(self, fields: Mapping[str, Any]) -> set[str]:
        try:
            self._object(fields)
        except ValidationError as error:
            return set(self._faults(error, ""))
        return set()

    def _faults(self, error: ValidationError, whole: str) -> dict[str, str]:
        """The first fault of each field. One of the object as a whole goes under the name `whole`."""
        faults: dict[str, str] = {}
        for detail in error.errors(include_url=False, include_input=False, include_context=False):
            name, *steps = detail["loc"] or (whole,)
            message = detail["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
            if detail["type"] == "missing" and not steps:
                message = f"A value is needed: {self._shapes[str(name)].describe()}"
            fault = BadValue(message[:500].rstrip(".") + ".")
            for step in reversed(steps):
                fault.within(step)
            faults.setdefault(str(name), str(fault))
        return faults

    def _dump(
        self, data: Any, names: Iterable[str] | None = None, checked: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """A plain value that is just as in `checked` is not checked again."""
        fields, faults = {}, {}
        for name in self._shapes if names is None else names:
            value = getattr(data, name, dataclasses.MISSING)
            if (
                checked
                and type(value) in _SCALARS
                and type(known := checked.get(name)) is type(value)
                and known == value
            ):
                fields[name] = known
                continue
            try:
                fields[name] = self._stored(data, name, value)
            except BadValue as fault:
                faults[name] = str(fault)
        if faults:
            raise BadValues(faults)
        return fields

    def _stored(self, data: Any, name: str, value: Any) -> Any:
        shape = self._shapes[name]
        try:
            return shape.check(value)
        except BadValue as fault:
            if value is dataclasses.MISSING:
                raise BadValue("The attribute is missing. Set it to None rather than deleting it.") from None
            try:
                return shape.check(self._serialized(data, name, value))
            except (ValueError, TypeError, KeyError):
                raise fault from None

    def _serialized(self, data: Any, name: str, value: Any) -> Any:
        """The JSON of a value that only the class knows how to store, such as a Path, if it comes back intact."""
        fields = self._serializer.to_python(data, mode="json", by_alias=False, round_trip=True, warnings=False)
        for other in self.names - {name}:  # which the class may leave out, or write in a form that it cannot read
            with suppress(BadValue):
                fields[other] = self._shapes[other].check(getattr(data, other, None))
        if not _is_intact(getattr(self._object(fields), name), value):
            raise ValueError(name)
        return in_order(fields[name]) if isinstance(value, set | frozenset) else fields[name]

    def _undeclared(self, data: Any) -> list[str]:
        """The names of values that would be lost: a subclass's own fields, and a model's extras."""
        cls: type = type(data)
        own = [] if cls is self.cls else [name for name in field_names(cls) if name not in self.names]
        return [*own, *(getattr(data, "__pydantic_extra__", None) or ())]

    def _no_such_field(self, name: str) -> str:
        return f"{self.cls.__name__} has no such field, so the value would be lost. {suggest(name, self._shapes)}"


@lru_cache(maxsize=256)
def _unpickled(cls: type) -> DataClass:
    """A process pool unpickles the class with every job, and reading one takes milliseconds."""
    return DataClass(cls)


def _unaliased(value: Any, shape: Shape, aliases: Mapping[str, set[str]]) -> Any:
    if shape.is_list and isinstance(value, list | tuple) and _holds_class(shape):
        return [_unaliased(member, shape.member, aliases) for member in value]
    if not (isinstance(value, Mapping) and _holds_class(shape)):
        return value
    renamed = {}
    for key, part in value.items():
        meant = () if key in shape.fields else aliases.get(key, ())
        name = next((one for one in meant if one in shape.fields and one not in value and one not in renamed), key)
        renamed[name] = _unaliased(part, shape.fields.get(name, shape.member), aliases)
    return renamed


def _is_stored_as(value: Any, stored: Any) -> bool:
    try:
        return same(plain(value), stored)
    except BadValue:  # an old value that is being repaired, such as a naive datetime
        return False


def _is_intact(back: Any, value: Any) -> bool:
    with suppress(BadValue):
        if not same(plain(back), plain(value)):  # `==` alone would let True pass for 1
            return False
    return bool(back == value)


def _holds_class(shape: Shape) -> bool:
    return bool(shape.fields) or (shape.item is not None and _holds_class(shape.item))


def _is_stray(cls: type, name: str, fields: Iterable[str]) -> bool:
    """Private attributes and cached properties are the object's own business."""
    return name not in fields and not name.startswith("_") and not hasattr(cls, name)


def _refuse_strays(value: Any) -> None:
    """Raises for a misspelt attribute set on a nested dataclass, which would otherwise be dropped."""
    parts: Iterable[Any] = ()
    if isinstance(value, list | tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
    elif dataclasses.is_dataclass(value):
        cls: type = type(value)
        names = field_names(cls)
        # __post_init__ may set attributes of its own, and these cannot be told from mistakes.
        for name in () if hasattr(cls, "__post_init__") else getattr(value, "__dict__", ()):
            if _is_stray(cls, name, names):
                raise BadValue(f"{cls.__name__} has no field {show(name)}. {suggest(name, names)}")
        parts = [getattr(value, name) for name in names]
    for part in parts:
        _refuse_strays(part)
