"""`DataClass`: a dataclass or a pydantic model as the fields of a workflow.

Shapes decide what type a value has, strictly. Pydantic then builds the object and runs the class's own validators.
The fields that are taken and given here are hinted values (see `hints.py`).
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from itertools import filterfalse
from operator import attrgetter
from typing import Any

from pydantic_core import ErrorDetails, ValidationError, to_jsonable_python

from stagework.errors import DefinitionError, Problem, ValueFault, suggest
from stagework.values.data.aliases import aliases_in, unaliased
from stagework.values.data.forms import Forms, Node, require_distinct
from stagework.values.data.loading import Excuses, Loader, is_union_step, nodes
from stagework.values.data.round_trip import other_class, require_intact
from stagework.values.files import File
from stagework.values.hints import Hints, hinted, hints_of, holds_hints, keep_hints
from stagework.values.nested_files import uploads_in
from stagework.values.plain import BadValue, BadValues, field_names, in_order, plain, same, show
from stagework.values.shapes import Shape, read_shape

Fields = Mapping[str, Any]

SCALARS = frozenset({str, int, float, bool})


class DataClass:
    """A dataclass or pydantic model as the fields of a workflow. Fields are stored by attribute name."""

    def __init__(self, cls: type) -> None:
        # Imported here, since pydantic's schema builder would double the time that `import stagework` takes.
        from stagework.values.data.declarations import read_class

        adapter, self._nodes = read_class(cls)
        problems: list[Problem] = []
        self._shapes = {node["name"]: read_shape(node, node["name"], problems) for node in self._nodes}
        if problems:
            raise DefinitionError(problems, cls.__name__)
        schema = adapter.core_schema
        forms = Forms(schema)
        require_distinct(forms.root)
        field_forms = forms.root.fields or {}
        self.cls = cls
        self.names = frozenset(self._shapes)
        self._with_ints = {name for name, form in field_forms.items() if form.holds(int, Decimal)}
        self.hinted = self._with_ints | {name for name, form in field_forms.items() if form.holds(datetime)}
        self.aliases = aliases_in(schema)
        self._serializer = adapter.serializer
        self.has_code = any(map(_runs_code, nodes(schema)))
        self._loader = Loader(cls, schema, adapter.validator, forms, self.hinted, self.has_code)
        self.has_files = any(shape.holds_files for shape in self._shapes.values())
        alters_text = any(key.startswith("str_") for node in nodes(schema) for key in node.get("config", ()))
        # `accept` has nothing to say about these, once their shapes have checked them.
        self.without_rules = frozenset(
            name
            for name, form in field_forms.items()
            if not (self.has_code or alters_text) and all(leaf.is_bare for leaf in form.leaves())
        )
        # Nor has the class about a scalar of just this type, or about one of those lists if its rows are complete.
        self._as_written = {
            name: form.as_written for name, form in field_forms.items() if not (self.has_code or alters_text)
        }
        self._bare_lists = {
            name: form
            for name, form in field_forms.items()
            if form.is_bare_list and not (self.has_code or alters_text or name in self.hinted)
        }
        # `x: int | None` has no default for pydantic, but a field that may be null need not be given.
        self._unset = {node["name"]: None for node in self._nodes if node["input"] is True and "required" not in node}
        # The stored form of a default that never varies is worked out the first time that it is taken.
        self._constant = frozenset() if self.has_code else forms.root.constants.union(self._unset)
        self._stored_defaults: dict[str, Any] = {}
        self._forms = field_forms
        self._nested = {name: form for name, form in field_forms.items() if any(one.fields for one in form.walk())}
        self.positions = {name: position for position, name in enumerate(self._shapes)}
        # The fields whose values may be changed in place. A class's own code can put anything in any field.
        self.changeable = {
            name: position for name, position in self.positions.items() if self.has_code or field_forms[name].can_change
        }
        # With two more names, it gives a tuple for a class of one field or none.
        self._attributes: Callable[[Any], tuple[Any, ...]] = attrgetter(*self.positions, "__class__", "__class__")

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.cls,)

    def stores_as(self, name: str, shape: Shape) -> bool:
        """Whether `build` already holds a field to this shape, which a `Field` may have refined."""
        return self._shapes.get(name) == shape

    def converts(self, name: str, shape: Shape) -> bool:
        """Whether a field with this shape has the class's own type, and not one that a `Field` put in its place."""
        return name in self._shapes and self._shapes[name].kind == shape.kind

    def field_documents(self) -> list[dict[str, Any]]:
        return copy.deepcopy(self._nodes)

    def unaliased(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A mapping such as the class itself takes, with each field's name in place of its alias."""
        renamed: dict[str, Any] = unaliased(given, Shape("object", self._shapes), self.aliases)
        return renamed

    def with_hints(self, fields: dict[str, Any], hints: Mapping[str, Hints]) -> dict[str, Any]:
        """An instance's stored fields and hints as hinted values."""
        if not hints:
            return fields
        return fields | {name: hinted(fields[name], hints[name]) for name in self.hinted & hints.keys() & fields.keys()}

    def split_hints(self, fields: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Hints]]:
        """Hinted values as the fields and the hints that are stored."""
        hints = {}
        for name in self.hinted:
            value = fields.get(name)
            if value is not None and type(value) is not str and (name in self._with_ints or holds_hints(value)):
                fields = fields | {name: self._shapes[name].check(value)}
                hints[name] = hints_of(value, fields[name])
        return fields, {name: found for name, found in hints.items() if found} if hints else hints

    def build(self, given: Any, former: Fields | None = None) -> dict[str, Any]:
        """All the fields, from an object of the class or a mapping: validated, with defaults filled.

        `former` are the stored fields that these replace, if any. What a validator refuses in those too is let be.
        """
        if type(given) is not self.cls and isinstance(given, (dict, Mapping)):
            return self._build_from_mapping(given, former)
        self.require_own(given)
        fields = self._dump(given)
        values = dict(zip(self.positions, self.values(given), strict=False))
        emptied = self._settled_lists(values, fields)
        # A dataclass has checked nothing yet, and a model may have changed.
        loaded = self._validated(fields | emptied, former)
        self.require_intact(values | emptied, fields | emptied, loaded)
        if self.has_code:
            self._require_settled(self._dump(loaded))
        return fields

    def _settled_lists(self, given: Fields, fields: Fields) -> dict[str, Any]:
        """An empty list in place of each given one about which the class can say nothing that its shape has not."""
        emptied: dict[str, Any] = {}
        for name, form in self._bare_lists.items():
            if (stored := fields.get(name)) is None:
                continue
            if (given[name] == stored or form.surely_keeps([given[name]])) and not form.lacks_fields(stored):
                emptied[name] = []
        return emptied

    def require_own(self, data: Any) -> None:
        """Refuses anything but an object of this very class: that of a subclass would come back as one."""
        cls: type = type(data)
        name = self.cls.__name__
        if not isinstance(data, self.cls):
            expected = f"Expected a {name} or a dict, not {show(data)}."
            raise BadValues({"data": other_class(cls, self.cls) if cls.__name__ == name else expected})
        own = () if cls is self.cls else (one for one in field_names(cls) if one not in self.names)
        if others := [*own, *(getattr(data, "__pydantic_extra__", None) or ())]:
            raise BadValues({other: self.no_such_field(other) for other in others})
        if cls not in (self.cls, getattr(self.cls, "__pydantic_generic_metadata__", {}).get("origin")):
            remedy = f"Give a {name}, or make {cls.__name__} the workflow's data class."
            raise BadValues({"data": f"A {cls.__name__} would come back as a {name}. {remedy}"})

    def _build_from_mapping(self, given: Fields, former: Fields | None) -> dict[str, Any]:
        fields, faults = {}, {}
        doubtful = {}  # the faults of values that only the class may know how to store: a Path, a dict with int keys
        unsettled = {}  # the given values that the class may refuse or convert
        for name, value in given.items():
            try:
                fields[name] = stored = self._shapes[name].check(value)
            except BadValue as fault:
                try:
                    stored = self._shapes[name].check(to_jsonable_python(value, by_alias=False, fallback=str))
                except (ValueError, RecursionError):
                    faults[name] = fault.as_fault()
                    continue
                doubtful[name] = fault.as_fault()
            if type(value) is not self._as_written.get(name) or name in doubtful:
                fields[name], unsettled[name] = keep_hints(value, stored) if name in self.hinted else stored, value
        emptied = self._settled_lists(given, fields) if self._bare_lists and not doubtful else {}
        for name in emptied:
            del unsettled[name]
        known = self._stored_defaults
        defaults = self.names.difference(given, known)
        if unsettled or faults or defaults:
            try:
                built = self._validated(fields | emptied if emptied else fields, former)
            except BadValues as error:
                found = {name: doubtful.get(name, fault) for name, fault in error.faults.items()}
                raise BadValues(found | faults) from None
            for name, why in doubtful.items():
                if not _is_equal(getattr(built, name), given[name]):
                    faults[name] = why
            if faults:
                raise BadValues(faults)
            self.require_intact(unsettled, fields, built)
            fields |= self._dump(built, [*unsettled, *filter(defaults.__contains__, self.positions)])
            if defaults:
                self.require_intact({name: getattr(built, name) for name in sorted(defaults)}, known | fields)
                self._stored_defaults = known | {name: fields[name] for name in defaults & self._constant}
        fields = {**self.positions, **known, **fields}  # in the class's order
        if self.has_code:
            self._require_settled(fields)
        return fields

    def require_intact(self, given: Fields, fields: Fields, loaded: Any = None) -> None:
        """Refuses each given value that would not come back as it is from `fields`, which hold its stored form.

        `loaded` is their object, if the caller has it.
        """
        doubted = {}
        for name, value in given.items():
            form = self._forms[name]
            if type(value) in form.exact_types:
                continue
            is_json = type(value) in (list, dict) and name not in self.hinted and value == fields[name]
            if not (is_json or form.surely_keeps([value])):
                doubted[name] = value
        if not doubted:
            return
        try:
            faults = self._losses(doubted, self.load(fields) if loaded is None else loaded)
        except BadValues:
            return  # `accept` refuses these values, and has more to say about why
        if faults and self.has_code:  # what a validator changes on purpose is not lost
            with suppress(ValidationError):
                unvalidated = self._object(fields, Excuses(skips_code=True))
                faults = self._losses({name: doubted[name] for name in faults}, unvalidated)
        if faults:
            raise BadValues(faults)

    def _losses(self, given: Fields, loaded: Any) -> dict[str, ValueFault]:
        faults = {}
        for name, value in given.items():
            try:
                require_intact(value, getattr(loaded, name), self._shapes[name])
            except BadValue as fault:
                faults[name] = fault.as_fault()
        return faults

    def _require_settled(self, fields: Fields) -> None:
        """The class's code runs at every load, so what it changes each time would never read as it was stored."""
        again = self._dump(self.load(fields))
        cause = f"{self.cls.__name__} changes the value each time that it is loaded."
        if unsettled := [
            name
            for name, shape in self._shapes.items()
            if shape.family != "datetime"  # a stamp is meant to change
            and not shape.equal(plain(fields[name]), plain(again[name]))
        ]:
            remedy = "Make its validator or __post_init__ leave its own result alone, or convert before the start."
            raise BadValues(dict.fromkeys(unsettled, f"{cause} {remedy}"))

    def load(self, fields: Fields) -> Any:
        """A fresh object from stored fields, which no validator can refuse. Keys that are not fields are ignored."""
        try:
            try:
                return self._object(fields)
            except ValidationError:
                return self._object(fields, Excuses())
        except ValidationError as error:
            raise BadValues(self._faults(error, self.cls.__name__)) from None

    def lacks_defaults(self, fields: Fields) -> bool:
        """Whether the class, or one inside it, may have gained a field since these were stored."""
        if not fields.keys() >= self.names:
            return True
        return any(form.lacks_fields(fields[name]) for name, form in self._nested.items()) if self._nested else False

    def new_defaults(self, data: Any, fields: Fields) -> dict[str, Any]:
        """The fields that change when the defaults that `data` took as it was loaded from `fields` are stored too."""
        lacking = [name for name, form in self._nested.items() if name in fields and form.lacks_fields(fields[name])]
        added = self._dump(data, [name for name in self._shapes if name not in fields])
        filled = {name: _filled(fields[name], value) for name, value in self._dump(data, lacking).items()}
        return added | {name: value for name, value in filled.items() if value != fields[name]}

    def values(self, data: Any) -> tuple[Any, ...]:
        """The object's values in the order of the fields, and perhaps with more after them."""
        try:
            return self._attributes(data)
        except AttributeError:
            return tuple(getattr(data, name, dataclasses.MISSING) for name in self.positions)

    def accept(
        self, fields: Fields, changed: Iterable[str], former: Callable[[], Fields] | None = None
    ) -> dict[str, Any]:
        """The changed fields as the class's validators leave them. A fault that the change did not cause is let be.

        `former` gives the fields as they were before the change.
        """
        names = [name for name in changed if name in self.names]
        if not names:
            return {}
        checked, faults = {}, {}
        for name in names:
            try:
                stored = self._shapes[name].check(value := fields.get(name))
                checked[name] = keep_hints(value, stored) if name in self.hinted else stored
            except BadValue as fault:
                faults[name] = fault.as_fault()
        if not faults and self.without_rules.issuperset(names):
            return checked
        others = {name: value for name, value in fields.items() if name not in names}
        try:
            data = self._judged(others | checked, former)
        except ValidationError as error:
            # A validator of another field may be objecting to this change. If so, it is content without it.
            old = self._faulty(others).difference(names)
            found = self._faults(error, names[0])
            faults = {name: fault for name, fault in found.items() if name not in old} | faults
        else:
            checked = self._dump(data, checked)
        if faults:
            raise BadValues(faults)
        return checked

    def _validated(self, fields: Fields, former: Fields | None) -> Any:
        try:
            return self._judged(fields, None if former is None else lambda: former)
        except ValidationError as error:
            raise BadValues(self._faults(error, self.cls.__name__)) from None

    def _judged(self, fields: Fields, former: Callable[[], Fields] | None) -> Any:
        """The object of fields that are being written. Only a refusal that the former fields meet too is excused."""
        try:
            return self._object(fields)
        except ValidationError:
            if former is None:
                raise
        earlier = Excuses()
        with suppress(ValidationError):
            self._object(former(), earlier)
        return self._object(fields, Excuses(only=earlier.used))

    def _object(self, fields: Fields, excuses: Excuses | None = None) -> Any:
        if fields.keys() != self.names:
            fields = self._unset | {name: fields[name] for name in self._shapes if name in fields}
        return self._loader.load(fields, excuses)

    def _faulty(self, fields: Fields) -> set[str]:
        try:
            self._object(fields)
        except ValidationError as error:
            return set(self._faults(error, ""))
        return set()

    def _faults(self, error: ValidationError, whole: str) -> dict[str, ValueFault]:
        """The first fault of each field. One of the object as a whole goes under the name `whole`."""
        faults: dict[str, ValueFault] = {}
        for detail in error.errors(include_url=False, include_input=False):
            name, *steps = detail["loc"] or (whole,)
            message = _message(detail)
            if detail["type"] == "missing" and not steps:
                message = f"A value is needed: {self._shapes[str(name)].describe()}"
            fault = BadValue(message[:500].rstrip(".") + ".", tuple(filterfalse(is_union_step, steps)))
            faults.setdefault(str(name), fault.as_fault(detail["type"]))
        return faults

    def _dump(self, data: Any, names: Iterable[str] | None = None) -> dict[str, Any]:
        fields, faults = {}, {}
        for name in self._shapes if names is None else names:
            try:
                fields[name] = self.stored(data, name, getattr(data, name, dataclasses.MISSING))
            except BadValue as fault:
                faults[name] = fault.as_fault()
        if faults:
            raise BadValues(faults)
        return fields

    def stored(self, data: Any, name: str, value: Any) -> Any:
        """The hinted form of a value for one field of the object `data`. Raises `BadValue`."""
        shape = self._shapes[name]
        try:
            stored = shape.check(value)
        except BadValue as fault:
            if value is dataclasses.MISSING:
                raise BadValue("The attribute is missing. Set it to None rather than deleting it.") from None
            try:
                stored = shape.check(self._serialized(data, name, value))
            except (ValueError, TypeError, KeyError):
                raise fault from None
        return keep_hints(value, stored) if name in self.hinted else stored

    def _serialized(self, data: Any, name: str, value: Any) -> Any:
        """The JSON of a value that only the class knows how to store, such as a Path, if it comes back equal."""
        if uploads_in(value) and not self._shapes[name].holds_files:  # the content would be lost
            raise ValueError(name)
        if getattr(data, name, None) is not value:  # a handler returned it
            object.__setattr__(data := copy.copy(data), name, value)
        fields = self._serializer.to_python(data, mode="json", by_alias=False, round_trip=True, warnings=False)
        for other in self.names - {name}:  # which the class may leave out, or write in a form that it cannot read
            with suppress(BadValue):
                fields[other] = self._shapes[other].check(getattr(data, other, None))
        written = keep_hints(value, fields[name]) if name in self.hinted else fields[name]
        if not _is_equal(getattr(self.load(fields | {name: written}), name), value):
            raise ValueError(name)
        return in_order(fields[name]) if isinstance(value, set | frozenset) else fields[name]

    def no_such_field(self, name: str) -> str:
        return f"{self.cls.__name__} has no such field, so the value would be lost. {suggest(name, self._shapes)}"


def declaration_of(annotation: Any) -> dict[str, Any]:
    """The declaration that a data class's field of this type would have."""
    from stagework.values.data.declarations import read_class  # late, as in `DataClass`

    _, (node,) = read_class(dataclasses.make_dataclass("Field", [("value", annotation)]))
    return node


@lru_cache(maxsize=256)
def _unpickled(cls: type) -> DataClass:
    """A process pool unpickles the class with every job, and reading one takes milliseconds."""
    return DataClass(cls)


def _runs_code(node: Node) -> bool:
    """Whether a node of a core schema stands for code of the application's."""
    if node["type"].startswith("function-"):
        return bool(node["function"]["function"] != File.from_value)
    return bool(node.get("post_init") or node.get("custom_init"))


def _message(detail: ErrorDetails) -> str:
    """A validator's own words, without those that pydantic puts before them."""
    is_raised = detail["type"] in ("value_error", "assertion_error")
    return str(detail.get("ctx", {}).get("error", detail["msg"])) if is_raised else detail["msg"]


def _is_equal(back: Any, value: Any) -> bool:
    with suppress(BadValue):
        if not same(plain(back), plain(value)):  # `==` alone would let True pass for 1
            return False
    return bool(back == value)


def _filled(stored: Any, complete: Any) -> Any:
    """A stored value, with the keys that only `complete` has added at any depth."""
    if type(stored) is type(complete) is dict:
        return complete | {key: _filled(part, complete.get(key)) for key, part in stored.items()}
    if type(stored) is type(complete) is list and len(stored) == len(complete):
        return list(map(_filled, stored, complete))
    return stored
