"""The values that stand in a field for all that it could hold.

Lists, objects and people are never symbols: the core looks inside those. A list has a definite length, and symbols for
members. A person is a made-up id, of which only equality is known.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

from stagework.values.shapes import Shape
from stagework.verify.logic.regions import NOTHING, Region
from stagework.verify.logic.terms import Term

# A kind that begins with "stored" is text in a field, which a condition converts before it compares it. Instants and
# durations are counted in seconds, and dates in days. Each text is a number too, of which only equality is asked.
Kind = Literal[
    "number", "decimal", "instant", "date", "text", "stored decimal", "stored instant", "stored duration", "opaque"
]

_FIRST_PERSON = 7_316_450_928_000_000  # ids are digits, since a field may hold a person's id as a number
_MOST_PEOPLE = 1000

# The `Path` that is being followed. The core calls symbols and their operators, and cannot be made to pass it along.
following: ContextVar[Any] = ContextVar("following")


@dataclass(eq=False, repr=False)
class Symbol:
    """A stand-in for a value. It is a dataclass so that a state can be encoded; `label` then tells symbols apart."""

    label: int = 0

    def __bool__(self) -> bool:
        """The core asks this only to skip work that has no bearing on the rules, such as ranking an inbox."""
        return False

    def __eq__(self, other: object) -> bool:
        """The core compares a value with None to see whether an approval closes its field."""
        return self is other or (other is None and bool(following.get().counts_as_empty(self)))

    def __ne__(self, other: object) -> bool:
        return self is not other

    __hash__ = object.__hash__


class Scalar(Symbol):
    """A number, a text or a time, which is unset in the region `null`."""

    def __init__(self, kind: Kind, term: Term, null: Region = NOTHING, shape: Shape | None = None) -> None:
        self.label, self.kind, self.term, self.null = 0, kind, term, null
        self.shape = shape  # that it is known to fit, if it is set

    @property
    def name(self) -> str:
        """The name of the field or the input that the symbol comes from."""
        return next((variable.name for variable in self.term.factors), "")


class Flag(Symbol):
    """True in one region, false in another, and unset elsewhere."""

    def __init__(self, true: Region, false: Region) -> None:
        self.label, self.true, self.false = 0, true, false

    @property
    def null(self) -> Region:
        return ~(self.true | self.false)


class Unknown(Symbol):
    """A value that is not modelled, and so could be anything. `why` says what it is, and what to declare instead."""

    def __init__(self, why: str, *, is_container: bool = False, shape: Shape | None = None) -> None:
        self.label, self.why, self.shape = -1 - is_container, why, shape
        self.is_container = is_container  # it is known to be a list or an object


class Unread(Symbol):
    """A value that must be given, but that nothing reads."""

    def __init__(self, shape: Shape) -> None:
        self.label, self.shape = -3, shape


class Outside(Symbol):
    """An object from outside the instance, such as a record. Each attribute is chosen when a step first reads it."""

    def __init__(self, what: str) -> None:
        self.label, self.what = -4, what
        self.read: dict[tuple[str, ...], Any] = {}

    def __bool__(self) -> bool:
        return True


def person(number: int) -> str:
    return str(_FIRST_PERSON + number)


def person_number(value: object) -> int | None:
    """Which made-up person a value is the id of, if any."""
    if type(value) is str and len(value) == 16 and value.isdecimal():
        value = int(value)
    if type(value) is int and 0 <= value - _FIRST_PERSON < _MOST_PEOPLE:
        return value - _FIRST_PERSON
    return None


def leaves(value: Any) -> Iterator[Any]:
    """All that a value holds at any depth, other than lists and objects."""
    if isinstance(value, list | dict):
        for member in value.values() if isinstance(value, dict) else value:
            yield from leaves(member)
    else:
        yield value


def has_symbols(value: Any) -> bool:
    return any(isinstance(leaf, Symbol) for leaf in leaves(value))
