"""Three-valued logic and comparisons, for operands of which some are symbols."""

from collections.abc import Callable
from decimal import Decimal
from functools import reduce
from typing import Any

from stagework.definition.conditions import truthy
from stagework.definition.conditions.comparisons import MIRRORED
from stagework.verify.conditions.paths import IsPerson, NamesPeople, current_path
from stagework.verify.conditions.rounding import against_constant
from stagework.verify.conditions.scales import as_scalar
from stagework.verify.conditions.symbols import Flag, Outside, Scalar, Symbol, Unknown, person_number
from stagework.verify.logic.regions import EVERYTHING, NOTHING, Region, intersection, union
from stagework.verify.logic.terms import Term

_ORDERED = frozenset({"number", "instant", "date"})
_KEPT_AS_TEXT = frozenset({"date", "text", "stored decimal", "stored instant", "stored duration"})


def unknown_flag(why: str, null: Region | None = None) -> Flag:
    path = current_path()
    return path.flag("?", path.region("?", why) if null is None else null, why)


def _is_anything(value: Any) -> bool:
    return isinstance(value, Unknown) and not value.is_container


def as_flag(value: Any) -> Flag:
    """To `&&`, `||` and `!`, all but true and false is null."""
    if isinstance(value, Flag):
        return value
    if _is_anything(value):
        return unknown_flag(value.why)
    return Flag(EVERYTHING if value is True else NOTHING, EVERYTHING if value is False else NOTHING)


def simplest(true: Region, false: Region) -> Flag | bool | None:
    if true.mentions or false.mentions:
        return Flag(true, false)
    return True if true is EVERYTHING else False if false is EVERYTHING else None


def nullness(value: Any) -> Region:
    if isinstance(value, Scalar | Flag):
        return value.null
    if _is_anything(value):
        return current_path().region("?", value.why)
    return EVERYTHING if value is None else NOTHING


def truth(value: Any) -> Region:
    """Where a condition with this value holds."""
    if not isinstance(value, Symbol):
        return EVERYTHING if truthy(value) else NOTHING
    if isinstance(value, Flag) or _is_anything(value):
        return as_flag(value).true
    if not isinstance(value, Scalar):
        return EVERYTHING
    path = current_path()
    if value.kind in ("number", "decimal"):
        return ~(value.null | path.space.compare(value.term, "==", Term()))
    return ~path.emptiness(value)


def negation(value: Any) -> Any:
    flag = as_flag(value)
    return simplest(flag.false, flag.true)


def conjunction(*terms: Any) -> Any:
    flags = list(map(as_flag, terms))
    return simplest(intersection(flag.true for flag in flags), union(flag.false for flag in flags))


def disjunction(*terms: Any) -> Any:
    flags = list(map(as_flag, terms))
    return simplest(union(flag.true for flag in flags), intersection(flag.false for flag in flags))


def defined(value: Any) -> Any:
    null = nullness(value)
    return simplest(~null, null)


def verdict(value: Any) -> Any:
    """What a named predicate gives."""
    true = truth(value)
    return simplest(true, ~true - nullness(value))


def is_true(value: Any) -> bool:
    """For a filter, which keeps a row only if it is true."""
    return current_path().decide(as_flag(value).true)


def select(*cases: Any) -> Any:
    """`cases` are a condition and its value, by turns. If the values are all truth values, the path does not fork."""
    pairs = [(as_flag(cases[at]).true, cases[at + 1]) for at in range(0, len(cases), 2)]
    if all(value is None or isinstance(value, bool | Flag) for _, value in pairs):
        true = false = NOTHING
        for region, value in reversed(pairs):
            flag = as_flag(value)
            true, false = (region & flag.true) | (true - region), (region & flag.false) | (false - region)
        return simplest(true, false)
    return next((value for region, value in pairs if current_path().decide(region)), None)


def coalesce(*values: Any) -> Any:
    return select(*(part for value in values for part in (defined(value), value)))


def compare(op: str, left: Any, right: Any, *, real: Callable[[Any, Any], Any], decimals: bool = False) -> Any:
    """`real` is the evaluator's own operator. With `decimals` it is one that orders only decimals."""
    _notice_people(left, right)
    _notice_people(right, left)
    if not (isinstance(left, Symbol) or isinstance(right, Symbol)):
        if op in ("==", "!=") or (person_number(left) is None and person_number(right) is None):
            return real(left, right)
        return unknown_flag("it puts people's ids in order")
    if op == "!=":
        return negation(compare("==", left, right, real=real, decimals=decimals))
    if anything := [value for value in (left, right) if _is_anything(value)]:
        return unknown_flag(anything[0].why, NOTHING if op == "==" else None)
    true, comparable = _outcome(op, left, right, decimals)
    if op == "==":
        true = (true & comparable) | (nullness(left) & nullness(right))
        return simplest(true, ~true)
    return simplest(true & comparable, comparable - true)


def _outcome(op: str, left: Any, right: Any, decimals: bool) -> tuple[Region, Region]:
    """Where the comparison is true if the two can be compared, and where they can."""
    both_set = ~(nullness(left) | nullness(right))
    if isinstance(left, bool | Flag) and isinstance(right, bool | Flag):
        if decimals and op != "==":
            return NOTHING, NOTHING
        first, second = as_flag(left).true, as_flag(right).true
        less, more = second - first, first - second
        return {"==": ~(less | more), "<": less, "<=": ~more, ">": more, ">=": ~less}[op], both_set
    for value, how, constant in ((left, op, right), (right, MIRRORED[op], left)):
        if isinstance(constant, Decimal) == decimals and (true := against_constant(how, value, constant)) is not None:
            return true, both_set
    one, other = as_scalar(left, getattr(right, "kind", None)), as_scalar(right, getattr(left, "kind", None))
    if one is None or other is None:
        return NOTHING, NOTHING
    kinds, path = {one.kind, other.kind}, current_path()
    if len(kinds) == 1:
        is_ordered = one.kind == "decimal" if decimals else one.kind in _ORDERED
        if is_ordered or (op == "==" and one.kind in (*_ORDERED, "text")):
            return path.space.compare(one.term, op, other.term), both_set
    if kinds <= _KEPT_AS_TEXT or "opaque" in kinds or (kinds == {"decimal"} and not decimals):
        why = "it puts text in order" if kinds == {"text"} else "it compares values whose types are not declared alike"
        return path.region("?", why), both_set & path.region("?", why) if decimals else both_set
    return NOTHING, NOTHING


def _notice_people(value: Any, other: Any) -> None:
    """What is compared with a person's id is one too."""
    if person_number(value) is None or person_number(other) is not None:
        return
    if isinstance(other, Scalar) and other.kind in ("text", "number"):
        raise NamesPeople(other.name)
    if type(other) in (str, int) and other != "" and str(other) not in current_path().explorer.named:
        raise IsPerson(str(other))


def contains(value: Any, members: Any, *, equal: Callable[[Any, Any], Any]) -> Any:
    if isinstance(members, Unknown):
        return unknown_flag(members.why)
    if not isinstance(members, list):
        return None if members is None or isinstance(members, Symbol) else unknown_flag("it looks in what is no list")
    return reduce(disjunction, (equal(value, member) for member in members), False)


def within(value: Any, low: Any, high: Any, *, above: Callable[..., Any], below: Callable[..., Any]) -> Any:
    """Unlike `&&`, it is null if either comparison is."""
    first, second = as_flag(above(value, low)), as_flag(below(value, high))
    comparable = ~(first.null | second.null)
    true = first.true & second.true
    return simplest(true, comparable - true)


def unique(members: Any, *, equal: Callable[[Any, Any], Any]) -> Any:
    if not isinstance(members, list):
        return members if isinstance(members, Unknown) else None
    kept: list[Any] = []
    for member in members:
        if not any(is_true(equal(member, earlier)) for earlier in kept):
            kept.append(member)
    return kept


def compact(members: Any) -> Any:
    if not isinstance(members, list):
        return members if isinstance(members, Unknown) else None
    return [member for member in members if not current_path().decide(nullness(member))]


def intersects(first: Any, second: Any, *, equal: Callable[[Any, Any], Any]) -> Any:
    if unknown := [value for value in (first, second) if isinstance(value, Unknown)]:
        return unknown_flag(unknown[0].why)
    if not (isinstance(first, list) and isinstance(second, list)):
        return None
    return reduce(disjunction, (contains(member, second, equal=equal) for member in first), False)


def attribute(value: Any, names: tuple[str, ...]) -> Any:
    for at, name in enumerate(names):
        if isinstance(value, Unknown):
            return Unknown(value.why)
        if isinstance(value, Outside):
            return _read_outside(value, names[at:])
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _read_outside(value: Outside, names: tuple[str, ...]) -> Any:
    if value.what == "record" and names[0] in ("_id", "id", "_type"):
        return Unknown("it reads which record a field refers to")
    if names not in value.read:
        value.read[names] = any_json(names[-1], f"it looks inside a list or an object of a {value.what}")
    return value.read[names]


def any_json(name: str, why: str) -> Any:
    """A value of no declared type. `why` is for what is read inside a list or an object."""
    path = current_path()
    if name in path.explorer.people_fields:
        return None if path.either() else path.anyone()
    match path.choose(("number", "text", "flag", "container")):
        case "number":
            return path.scalar(name, "number", path.region(name))
        case "text":
            return path.scalar(name, "text", NOTHING)
        case "flag":
            return path.flag(name, NOTHING)
    return Unknown(why, is_container=True)
