"""A field's type, for values that are symbols: whether one fits, and whether two are the same."""

import dataclasses
from typing import Any

from stagework.values.plain import BadValue
from stagework.values.shapes import Shape
from stagework.verify.conditions.logic import as_flag, nullness
from stagework.verify.conditions.paths import NamesPeople, NotModelled, Path, current_path
from stagework.verify.conditions.rounding import as_float
from stagework.verify.conditions.scales import stored_kind, stored_term
from stagework.verify.conditions.symbols import (
    Flag,
    Kind,
    Outside,
    Scalar,
    Symbol,
    Unknown,
    Unread,
    has_symbols,
    leaves,
    person_number,
)
from stagework.verify.logic.regions import EVERYTHING, NOTHING, Region, intersection
from stagework.verify.model.inputs import domain, is_scalar, is_whole, limits_text, some_record
from stagework.verify.model.usage import takes_all_of

# By the kind that a field stores: those that it takes.
_TAKES: dict[Kind, tuple[Kind, ...]] = {
    "number": ("number", "decimal"),
    "stored decimal": ("number", "decimal", "stored decimal"),
    "stored instant": ("instant", "stored instant"),
    "stored duration": ("number", "stored duration"),
    "date": ("date",),
    "text": ("text",),
}
_AS_JSON: dict[Kind, Kind] = {"decimal": "stored decimal", "instant": "stored instant"}
_UNFIT = "It does not fit."  # nobody reads these words: an example gets its own from the real engine
UNCHANGED = "unchanged"  # in a path's memory, with a field's name: no approval minds the value that it is being given


@dataclasses.dataclass(frozen=True, slots=True)
class SymbolicShape(Shape):
    """A stand-in for the shape of a field or an input."""

    name: str = ""
    declared: Shape = dataclasses.field(default_factory=lambda: Shape("json"))
    is_watched: bool = False  # whether it matters that a write changes nothing
    is_definite: bool = False  # whether the core asks if it is unset

    @classmethod
    def of(cls, shape: Shape, name: str, *, is_watched: bool, is_definite: bool) -> "SymbolicShape":
        given = {field.name: getattr(shape, field.name) for field in dataclasses.fields(shape) if field.init}
        return cls(**given, name=name, declared=shape, is_watched=is_watched, is_definite=is_definite)

    def check(self, value: Any, depth: int = 0) -> Any:
        path = current_path()
        return fitted(path, self.name, self.declared, path.resolved(value) if self.is_definite else value)

    def equal(self, a: Any, b: Any) -> bool:
        if a is b or not has_symbols([a, b]):
            return a is b or self.declared.equal(a, b)
        path = current_path()
        if (UNCHANGED, self.name) in path.memory and path.memory[UNCHANGED, self.name] is b:
            return True
        return self.is_watched and path.decide(sameness(path, self.declared, a, b))


def fitted(path: Path, name: str, shape: Shape, value: Any) -> Any:
    """The stored form of a value. Raises `BadValue` on the path where it does not fit."""
    if not has_symbols(value):
        one = shape.member if shape.is_list and isinstance(value, list) else shape
        if one.family in ("string", "uuid") and limits_text(one) and not one.choices:  # a made-up id may not fit
            is_id = type(value) is str and person_number(value) is not None
            if is_id:
                path.explorer.assume_that(f"A person's id fits the field {name!r}.")
            return _of_parts(path, name, shape, value) if one is not shape else value if is_id else shape.check(value)
        return shape.check(value)
    if isinstance(value, Unread) or (isinstance(value, Unknown) and takes_all_of(shape, value.shape)):
        return value
    if isinstance(value, Scalar) and value.kind == "opaque" and takes_all_of(shape, value.shape):
        return value if shape.nullable or shape.is_list or not path.decide(value.null) else shape.check(None)
    if isinstance(value, Unknown | Outside):
        is_kept = isinstance(value, Unknown) and shape.family == "any"
        return value if is_kept else _unknown(path, name, shape, getattr(value, "why", "it stores a whole record"))
    if not isinstance(value, Symbol):
        return _of_parts(path, name, shape, value)
    takes_null = shape.nullable and (shape.family == "any" or is_scalar(shape))
    if not takes_null and (value := path.resolved(value)) is None:
        return shape.check(None)
    if isinstance(value, Flag) and (shape.choices or shape.family not in ("boolean", "any")):
        return shape.check(True if path.decide(value.true) else False if path.decide(value.false) else None)
    return _scalar(path, name, shape, value) if isinstance(value, Scalar) else value


def _scalar(path: Path, name: str, shape: Shape, value: Scalar) -> Any:
    if shape.family == "any" and not shape.choices:
        kind = _AS_JSON.get(value.kind)
        return Scalar(kind, value.term, value.null, value.shape) if kind else value
    if shape.is_reference:
        return some_record(name, shape)
    if name in path.explorer.people_fields and value.kind in ("text", "number") and value.name != name:
        raise NamesPeople(value.name)
    if value.shape is shape:
        return value
    kind, why = stored_kind(shape), f"it is not known whether {name!r} takes the value that it is given"
    if value.kind not in _TAKES.get(kind, ()) or (is_whole(shape) and not value.term.is_whole):
        return shape.check(None) if path.decide(value.null) else _unknown(path, name, shape, why)
    if value.kind == "decimal" and kind == "number":
        value = as_float(value)
    fits = domain(path, shape, value.term)
    if kind == "text" and limits_text(shape) and not shape.choices and not _has_same_limits(value.shape, shape):
        fits &= path.region("?", why)
    if not path.decide(value.null | fits):
        raise BadValue(_UNFIT)
    return Scalar(kind, value.term, value.null, shape)


def _has_same_limits(known: Shape | None, shape: Shape) -> bool:
    return known is not None and (known.kind, known.min, known.max) == (shape.kind, shape.min, shape.max)


def _unknown(path: Path, name: str, shape: Shape, why: str) -> Any:
    """A value that is not modelled may be refused, or be anything that fits."""
    if shape.is_list or shape.rules.is_person or name in path.explorer.people_fields:
        raise NotModelled(f"The value for {name!r} is not modelled: {why}.")
    if shape.family != "any" and path.decide(path.region("?", why)):
        raise BadValue(_UNFIT)
    return fitted(path, name, shape, unknown_of(path, shape, why)) if is_scalar(shape) else Unknown(why, shape=shape)


def unknown_of(path: Path, shape: Shape, why: str) -> Scalar | Flag:
    null = path.region("?", why)
    if shape.family == "boolean":
        return path.flag("?", null, why)
    value = path.scalar("?", stored_kind(shape), null, whole=is_whole(shape), unknown=why)
    value.shape = shape if value.kind == "opaque" else None
    return value


def _of_parts(path: Path, name: str, shape: Shape, value: list[Any] | dict[str, Any]) -> Any:
    if shape.rules.is_person or shape.rules.assigns:
        named = next(leaf for leaf in leaves(value) if isinstance(leaf, Symbol))
        raise NamesPeople(named.name) if isinstance(named, Scalar) else NotModelled(f"{name!r} gets an unknown person.")
    if shape.is_reference:
        return some_record(name, shape)
    if shape.family not in ("any", "list" if isinstance(value, list) else "object"):
        raise BadValue(_UNFIT)
    if isinstance(value, list):
        if shape.is_list and not shape.rules.is_within(shape, value):
            raise BadValue(_UNFIT)
        return [fitted(path, name, shape.member, member) for member in value]
    lacks_parts = any(part.required and key not in value for key, part in shape.fields.items())
    if lacks_parts or (shape.closed and not value.keys() <= {*shape.fields, "_key"}):
        raise BadValue(_UNFIT)
    kept = (key for key in value if not shape.closed or key in shape.fields)
    return {key: fitted(path, key, shape.part(key), value[key]) for key in kept}


def sameness(path: Path, shape: Shape, a: Any, b: Any) -> Region:
    """Where two stored values are the same by their type."""
    if a is b or not has_symbols([a, b]):
        return EVERYTHING if a is b or shape.equal(a, b) else NOTHING
    if isinstance(a, list) and isinstance(b, list):
        pairs = zip(a, b, strict=False)
        return intersection(sameness(path, shape.member, *pair) for pair in pairs) if len(a) == len(b) else NOTHING
    if isinstance(a, dict) and isinstance(b, dict):
        same = intersection(sameness(path, shape.part(key), a.get(key), b.get(key)) for key in a | b)
        return same if len(a) >= len(shape.fields) else same & _alike(path, a, b)
    if isinstance(a, Unknown | Unread) or isinstance(b, Unknown | Unread):
        return NOTHING if a is None or b is None else _alike(path, a, b)
    if isinstance(a, bool | Flag) and isinstance(b, bool | Flag):
        one, other = as_flag(a), as_flag(b)
        return (one.true & other.true) | (one.false & other.false) | (one.null & other.null)
    symbol, rest = (a, b) if isinstance(a, Scalar) else (b, a)
    both_unset = nullness(a) & nullness(b)
    if not isinstance(symbol, Scalar) or rest is None or isinstance(rest, bool | Flag):
        return both_unset
    if not isinstance(rest, Scalar) and (symbol.kind == "opaque" or not is_scalar(shape)):
        return symbol.null if rest in ([], {}) else _alike(path, a, b) - symbol.null
    term = rest.term if isinstance(rest, Scalar) else stored_term(shape, rest)
    return both_unset | (path.space.compare(symbol.term, "==", term) - nullness(a) - nullness(b))


def _alike(path: Path, a: Any, b: Any) -> Region:
    """Whether the parts of two values that nothing reads are the same, which is for whoever gives one to choose."""
    if (key := ("alike", id(a), id(b))) not in path.memory:
        path.memory[key] = path.region("alike"), a, b  # they are kept, so that their ids are not used again
    region: Region = path.memory[key][0]
    return region
