"""What a condition may read where it stands, and the shapes that its values can have."""

from collections.abc import Mapping
from zoneinfo import ZoneInfo

from msgspec import Struct

from stagework.definition.declare.variables import ANY
from stagework.errors import Problem
from stagework.values.shapes import Shape

MAP = Shape("map")
NUMBER = Shape("number")
INTEGER = Shape("integer")
DECIMAL = Shape("decimal")
DATE = Shape("date")
DURATION = Shape("duration")

# Told from other durations by identity.
DAYS = Shape("duration")  # the difference of two dates, for which a bare number would be mistaken


class Environment(Struct, frozen=True):
    """The names that one condition may read, with their shapes, and how its result is used."""

    fields: Mapping[str, Shape]
    variables: frozenset[str]  # the `$names` that can be read here
    predicates: Mapping[str, str]
    params: Mapping[str, Shape] = {}
    row: Shape | None = None
    effects: Shape = ANY
    acted: Shape = ANY  # of `$acted` and `$approvals`
    zone: ZoneInfo | None = None  # in which a date begins, where it meets a datetime; None is UTC
    what: str = "a transition"
    load_documents: bool = True  # a reference field reads as the record that it refers to
    bare: frozenset[str] = frozenset()  # the attributes of the root; only a guard's predicate has one
    cascade: bool = False  # nobody calls to have it evaluated, so it must be known when `$now` will change it
    value: bool = False  # the result is stored, not tested
    lints: bool = True  # report what is mistaken in a text that parses; each such text still has a value
    warnings: list[Problem] | None = None  # where to note what only looks mistaken; by default among the faults
