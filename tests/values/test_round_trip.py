"""Over generated types and values: what a data class accepts comes back equal, and of the same type."""

import dataclasses
import json
import random
from collections import Counter
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntEnum
from functools import reduce
from operator import or_
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest

from stagework.values.data import DataClass, Snapshot
from stagework.values.plain import BadValue, BadValues

Why = Enum("Why", {"LATE": "late", "LOST": "7"})
Level = IntEnum("Level", {"LOW": 1, "HIGH": 7})
ZONES = [UTC, timezone(timedelta(hours=1)), *map(ZoneInfo, ("Europe/Berlin", "Europe/Paris", "Europe/London"))]
# Among them are midnight, a time that Berlin's clocks skip, and the second pass of one that they repeat.
READINGS = [datetime(2030, 1, 1), datetime(2030, 3, 31, 2, 30), datetime(2030, 10, 27, 2, 30, 0, 5, fold=1)]

# The values of different types are chosen to look alike once they are JSON.
SCALARS = {
    str: ["late", "7", "007", "2030-01-01", "2030-01-01T00:00:00Z", "", "é"],
    int: [0, 1, 7, 86400, 2**63 + 1],
    float: [0.0, 1.0, 7.0, 0.1, 1e30],
    bool: [True, False],
    Decimal: [Decimal(7), Decimal(86400), Decimal("1.10"), Decimal("1234567890123456.78")],
    date: [date(2030, 1, 1)],
    datetime: [reading.replace(tzinfo=zone) for reading in READINGS for zone in ZONES],
    time: [time(9, 30), time(0, 0, 7, tzinfo=UTC)],
    timedelta: [timedelta(seconds=7), timedelta(days=-1, microseconds=1)],
    UUID: [UUID(int=7)],
    PurePosixPath: [PurePosixPath("late")],
    Why: list(Why),
    Level: list(Level),
    Literal["auto", 2]: ["auto", 2],
}


class Type(NamedTuple):
    annotation: Any
    make: Callable[[], Any]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.is_sloppy = False  # set once it has made an `Any`, or an object of a subclass

    def type(self, depth):
        makers = [self.scalar] * 2 + [self.union, self.union, self.record, self.collection, self.optional] * bool(depth)
        return self.random.choice(makers)(depth - 1)

    def scalar(self, _):
        if self.random.random() < 0.06:
            return self.sloppy(Type(Any, lambda: self.type(1).make()))
        annotation = self.random.choice([*SCALARS, datetime, Decimal])
        return Type(annotation, lambda: self.random.choice(SCALARS[annotation]))

    def sloppy(self, value):
        self.is_sloppy = True
        return value

    def optional(self, depth):
        inner = self.type(depth)
        return Type(inner.annotation | None, lambda: self.random.choice([None, inner.make()]))

    def union(self, depth):
        member = self.random.choice([self.type, self.record, self.scalar])
        members = [member(depth) for _ in range(self.random.randint(2, 3))]
        return Type(reduce(or_, (one.annotation for one in members)), lambda: self.random.choice(members).make())

    def collection(self, depth):
        item, other = self.type(depth), self.scalar(0)
        hashable = self.random.choice([str, int, Decimal, date, Why, UUID])

        def some():
            return [item.make() for _ in range(self.random.randint(0, 3))]

        return self.random.choice(
            [
                Type(list[item.annotation], some),
                Type(tuple[item.annotation, ...], lambda: tuple(some())),
                Type(tuple[item.annotation, other.annotation], lambda: (item.make(), other.make())),
                Type(dict[str, item.annotation], lambda: dict(zip("abc", some(), strict=False))),
                Type(dict[int, item.annotation], lambda: dict(enumerate(some()))),
                Type(set[hashable], lambda: set(SCALARS[hashable])),
            ]
        )

    def record(self, depth):
        fields = {name: self.type(max(depth, 0)) for name in self.random.choice(["a", "a", "ab"])}
        if self.random.random() < 0.3:
            tag = self.random.choice("xyz")
            fields["kind"] = Type(Literal[tag], lambda: tag)
        cls = self.class_of({name: one.annotation for name, one in fields.items()})

        def make():
            made = self.sloppy(type("Sub", (cls,), {})) if self.random.random() < 0.05 else cls
            return getattr(made, "model_construct", made)(**{name: one.make() for name, one in fields.items()})

        return Type(cls, make)

    def class_of(self, annotations):
        name = f"Class{self.random.getrandbits(32)}"
        if self.random.random() < 0.5:
            return dataclasses.make_dataclass(name, annotations.items())
        return pydantic.create_model(name, **{field: (annotation, ...) for field, annotation in annotations.items()})


def exactly(value):
    """All that can be observed of a value, in a form that `==` compares."""
    if dataclasses.is_dataclass(value) or isinstance(value, pydantic.BaseModel):
        return type(value), exactly(vars(value))
    if isinstance(value, dict):
        return dict, {exactly(key): exactly(part) for key, part in value.items()}
    if isinstance(value, list | tuple | set):
        return type(value), (frozenset if isinstance(value, set) else tuple)(map(exactly, value))
    if isinstance(value, datetime | time):
        return type(value), value.isoformat(), getattr(value.tzinfo, "key", None)
    if isinstance(value, IntEnum):  # where only `int` is declared, it comes back as the int that it equals
        return exactly(int(value))
    return type(value), str(value)


def through_storage(data, fields):
    return data.load(data.with_hints(*json.loads(json.dumps(data.split_hints(fields)))))


def by_a_handler(data, before, value):
    draft = through_storage(data, before)
    snapshot = Snapshot(data, draft, before)
    draft.x = value
    changed = before | snapshot.changes(draft)
    return changed | data.accept(changed, ["x"])


@pytest.mark.parametrize("seed", range(6))
def test_what_is_accepted_comes_back_as_it_went_in(seed):
    outcomes = Counter()
    for number in range(100):
        generator = Generator(f"{seed}-{number}")
        field = generator.type(2)
        try:
            data = DataClass(generator.class_of({"x": field.annotation | None}))
        except BadValue as fault:
            assert "stored alike" in fault.message, field.annotation
            outcomes["class refused"] += 1
            continue
        empty = data.build({"x": None})
        for _ in range(4):
            value = field.make()
            whole = getattr(data.cls, "model_construct", data.cls)(x=value)
            for write, *given in (data.build, whole), (data.build, {"x": value}), (by_a_handler, data, empty, value):
                try:
                    fields = write(*given)
                except BadValues:
                    outcomes["sloppy value refused" if generator.is_sloppy else "exact value refused"] += 1
                    continue
                assert exactly(through_storage(data, fields).x) == exactly(value), (number, field.annotation)
                outcomes["intact"] += 1
    # Refusing everything would pass the assertion above.
    assert outcomes["intact"] > 700 and outcomes["exact value refused"] < outcomes["intact"] / 50, outcomes
    assert outcomes["class refused"] and outcomes["sloppy value refused"], outcomes
