"""Python values as stored JSON."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, StrEnum
from types import MappingProxyType
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, SecretStr

from stagework.values.plain import BadValue, plain, same


class Size(StrEnum):
    SMALL = "s"


class Rate(Enum):
    LOW = Decimal("0.07")


@dataclass
class Point:
    x: int
    on: date


class Line(BaseModel):
    unit_price: Decimal = Field(alias="unitPrice")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Decimal("1.10"), "1.10"),
        (datetime(2030, 1, 1, 9, tzinfo=UTC), "2030-01-01T09:00:00Z"),
        (time(9, 30), "09:30:00"),
        (timedelta(minutes=90), "PT1H30M"),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (Rate.LOW, "0.07"),
        ({Size.SMALL: (Size.SMALL, None)}, {"s": ["s", None]}),
        ({10, 9, 1}, [1, 9, 10]),
        (MappingProxyType({"é": "😀"}), {"é": "😀"}),
        (Point(1, date(2030, 1, 2)), {"x": 1, "on": "2030-01-02"}),
        (Line(unitPrice="2.50"), {"unit_price": "2.50"}),
    ],
)
def test_stored_form(value, expected):
    assert repr(plain(value)) == repr(expected)


def nested(levels):
    return [nested(levels - 1)] if levels else 0


@pytest.mark.parametrize(
    ("value", "path", "said"),
    [
        ({"rows": [0, {"x": float("nan")}]}, "rows[1].x", "JSON has no nan. For a missing number use null"),
        ({"odd name": [Decimal("Infinity")]}, "['odd name'][0]", "JSON has no Infinity"),
        ("a\0b", "", "NUL"),
        (["\ud800"], "[0]", "surrogate"),
        ({1: "a"}, "", "Use text keys"),
        (datetime(2030, 1, 1), "", "tzinfo=UTC"),
        (b"x" * 10**6, "", "type bytes"),
        (SecretStr("hunter2"), "", "type SecretStr"),
        (Point, "", "cannot be stored"),
        ([10**5000], "[0]", "4000 digits"),
        (nested(65), "[0]" * 64, "64 levels"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_stored_says_where_and_why(value, path, said):
    with pytest.raises(BadValue) as caught:
        plain(value)
    assert caught.value.path == path
    assert said in caught.value.message
    assert len(caught.value.message) < 200


def test_containers_are_copied():
    value = {"rows": [nested(62)]}
    copy = plain(value)
    assert copy == value
    assert copy["rows"] is not value["rows"]


def test_true_is_not_one():
    assert same({"a": [1, 2.0]}, {"a": [1.0, 2]})
    assert not same({"a": [True]}, {"a": [1]})
    assert not same(0, False)
