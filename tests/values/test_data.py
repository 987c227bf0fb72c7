"""A data class between its objects and the stored fields."""

import json
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, IntFlag
from functools import cached_property
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Optional
from uuid import UUID

import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, NaiveDatetime, SecretStr, field_validator, model_validator

from stagework.values.data import DataClass, Snapshot
from stagework.values.plain import BadValue, BadValues


class Size(Enum):
    SMALL = "s"
    EXTRA_LARGE = "xl"


class Access(IntFlag):
    READ = 1
    WRITE = 2


@dataclass
class Line:
    sku: str
    cost: Decimal = Decimal(0)


@dataclass
class Order:
    name: str
    note: str | None
    score: int | None = None
    size: Size = Size.SMALL
    due: datetime | None = None
    lines: list[Line] = field(default_factory=list)
    tags: set[str] | None = None
    extra: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def total(self):
        return sum(line.cost for line in self.lines)


class Booking(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    guest_name: str = Field(alias="guestName", title="Guest")
    nights: int = Field(1, gt=0, le=30)
    first: date | None = None
    last: date | None = None
    voucher: str | None = Field(None, exclude=True)

    @field_validator("guest_name")
    @classmethod
    def tidy(cls, name):
        return name.strip()

    @field_validator("last")
    @classmethod
    def in_order(cls, last, info):
        if last and info.data.get("first") and last < info.data["first"]:
            raise ValueError("The stay ends before it begins")
        return last

    @model_validator(mode="after")
    def short_vouchers(self):
        if self.voucher and self.nights > 7:
            raise ValueError("A voucher covers a week at most")
        return self


@dataclass
class Tree:
    children: list["Tree"]


ORDERS, BOOKINGS = DataClass(Order), DataClass(Booking)


def holding(annotation):
    return DataClass(make_dataclass("Holder", [("x", annotation)]))


def faults(call, *args):
    with pytest.raises(BadValues) as caught:
        call(*args)
    return caught.value.fields


def changes_by(handler, data_class=ORDERS, given=None):
    data = data_class.load(fields := data_class.build(given or {"name": "Ada", "lines": [{"sku": "tea"}], "score": 1}))
    snapshot = Snapshot(data_class, data, fields)
    handler(data)
    return snapshot.changes(data)


def test_field_documents():
    nodes = {node.pop("name"): node for node in ORDERS.field_documents() + BOOKINGS.field_documents()}
    assert nodes["guest_name"] == {
        "type": "string",
        "title": "Guest",
        "nullable": False,
        "input": True,
        "required": True,
    }
    assert nodes["note"] == {"type": "string", "input": True}
    assert nodes["score"] == {"type": "integer", "input": "application"}
    assert nodes["size"]["options"]["list"][1] == {"title": "Extra large", "value": "xl"}
    assert nodes["size"]["initialValue"] == {"type": "literal", "value": "s"}
    assert nodes["nights"]["validation"] == {"min": 1, "max": 30}
    assert [(row["name"], row["type"]) for row in nodes["lines"]["of"]] == [("sku", "string"), ("cost", "decimal")]


def test_a_class_s_name_and_docstring_are_not_part_of_its_fields():
    first, second = (make_dataclass(name, [("x", int)], namespace={"__doc__": name}) for name in ("A", "B"))
    assert holding(first).field_documents() == holding(second).field_documents()


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Decimal, Decimal("0.10000000000000000001")),
        (int, 10**40),
        (float, 0.1),
        (datetime, datetime(2030, 1, 1, 0, 0, 0, 1, tzinfo=UTC)),
        (timedelta, timedelta(days=-400, microseconds=1)),
        (UUID, UUID(int=7)),
        (Access, Access.READ | Access.WRITE),
        (Literal["a", 1, None], 1),
        (Optional[Size], Size.SMALL),  # noqa: UP045
        (int | str, "7"),
        (tuple[int, date], (1, date(2030, 1, 1))),
        (frozenset[Size], frozenset(Size)),
        (list[int] | None, None),
        (list[Line | None], [None, Line("a")]),
        (dict[str, list[Decimal]], {"a": [Decimal("1.0")]}),
        (dict[int, str], {1: "a"}),
        (dict[Size, int], {Size.SMALL: 1}),
        (PurePosixPath, PurePosixPath("/a")),
        (HttpUrl, HttpUrl("https://example.com/")),
        (Annotated[Decimal, Field(ge=Decimal("0.1"))], Decimal("0.1")),
        (Booking, Booking(guestName="Ada", voucher="V")),
        (Tree, Tree([Tree([])])),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_as_it_went_in(annotation, value):
    data_class = holding(annotation)
    for given in (data_class.cls(value), {"x": value}):
        stored = json.loads(json.dumps(data_class.build(given)))
        loaded = data_class.load(stored)
        assert loaded.x == value
        assert type(loaded.x) is type(value)
        assert data_class.build(stored) == stored
        assert Snapshot(data_class, loaded, stored).changes(loaded) == {}


@pytest.mark.parametrize(
    ("annotation", "said"),
    [
        (SecretStr | None, "stored masked"),
        (list[bytes], "cannot hold bytes"),
        (NaiveDatetime, "names no instant"),
        (Callable[[], None], "JSON cannot hold"),
        (type[Line], "JSON cannot hold"),
        (Enum("Rate", {"LOW": Decimal("0.07")}), "Use text or numbers"),
        (Literal[Size.SMALL], "or a StrEnum"),
        (memoryview, "Holder cannot be stored"),
        ("Missing", "Holder cannot be stored"),
        (make_dataclass("Late", [("y", int, field(init=False, default=0))]), "'y' is an InitVar or has init=False"),
    ],
)
def test_a_class_that_cannot_be_stored_is_refused(annotation, said):
    with pytest.raises(BadValue) as caught:
        holding(annotation)
    assert said in str(caught.value)


@pytest.mark.parametrize("given", [dict, Line("a"), pydantic.RootModel[int]])
def test_only_a_class_with_fields_will_do(given):
    with pytest.raises(BadValue, match="not a dataclass or a pydantic model"):
        DataClass(given)


def test_build_fills_defaults_and_runs_validators():
    assert BOOKINGS.build({"guest_name": " Ada ", "first": "2030-01-01"}) == {
        "guest_name": "Ada",
        "nights": 1,
        "first": "2030-01-01",
        "last": None,
        "voucher": None,
    }


def test_build_reports_every_fault_at_once():
    found = faults(ORDERS.build, {"score": "7", "due": datetime(2030, 1, 1), "lines": [{"sku": "a", "cots": 1}]})
    assert found.keys() == {"name", "score", "due", "lines"}
    assert found["name"] == "A value is needed: text."
    assert found["score"] == "Expected a whole number, not '7'."
    assert "no time zone" in found["due"]
    assert "Did you mean 'cost'?" in found["lines"]
    assert faults(ORDERS.build, Order(7, None, score=True)).keys() == {"name", "score"}


@pytest.mark.parametrize("value", [{1: "a"}, {"a": b"x"}, {"a": float("nan")}, {"a": SecretStr("x")}])
def test_a_value_that_json_would_alter_is_refused(value):
    assert faults(holding(dict).build, {"x": value}).keys() == {"x"}
    assert faults(changes_by, lambda order: order.extra.update(value)).keys() == {"extra"}


def test_a_subclass_s_own_fields_are_not_dropped():
    rush = make_dataclass("Rush", [("fee", int, 5)], bases=(Order,))
    assert "would be lost" in faults(ORDERS.build, rush("Ada", None))["fee"]


def test_load_shares_nothing_and_ignores_other_fields():
    fields = ORDERS.build({"name": "Ada", "extra": {"a": [1]}})
    ORDERS.load(fields).extra["a"].append(2)
    assert fields["extra"] == {"a": [1]}
    assert BOOKINGS.load({"guest_name": "Ada", "decision": "yes"}).guest_name == "Ada"
    assert faults(ORDERS.load, fields | {"size": "m"}).keys() == {"size"}


def test_only_what_a_handler_changed_is_reported():
    def handler(order):
        order.name = "".join(["A", "da"])
        order.lines[0].cost += order.total + Decimal("1.50")
        order.tags = {"b", "a"}
        order._scratch = 1

    assert changes_by(handler) == {"lines": [{"sku": "tea", "cost": "1.50"}], "tags": ["a", "b"]}


@pytest.mark.parametrize(
    ("handler", "name", "said"),
    [
        (lambda order: setattr(order, "score", float("nan")), "score", "JSON has no nan"),
        (lambda order: setattr(order, "score", True), "score", "not True"),
        (lambda order: setattr(order, "name", None), "name", "A value is needed"),
        (lambda order: setattr(order, "scroe", 1), "scroe", "Did you mean 'score'?"),
        (lambda order: setattr(order.lines[0], "cots", 1), "lines", "Did you mean 'cost'?"),
        (lambda order: delattr(order, "name"), "name", "missing"),
    ],
)
def test_a_handler_s_mistake_is_never_dropped(handler, name, said):
    assert said in faults(changes_by, handler)[name]


def test_accept_normalises_the_changed_fields_only():
    fields = BOOKINGS.build({"guest_name": "Ada"}) | {"guest_name": " Bo ", "decision": "yes"}
    assert BOOKINGS.accept(fields, ["guest_name", "decision"]) == {"guest_name": "Bo"}


def test_accept_lets_an_older_fault_be():
    fields = {"guest_name": "Ada", "nights": 99, "first": "2030-01-01"}
    assert BOOKINGS.accept(fields, ["first"]) == {"first": "2030-01-01"}
    assert faults(BOOKINGS.accept, fields, ["nights"]).keys() == {"nights"}


def test_accept_refuses_a_change_that_breaks_a_rule_across_fields():
    fields = BOOKINGS.build({"guest_name": "Ada", "last": "2030-01-02", "voucher": "V"})
    assert faults(BOOKINGS.accept, fields | {"nights": 8}, ["nights"]) == {"nights": "A voucher covers a week at most."}
    assert faults(BOOKINGS.accept, fields | {"first": "2030-02-01"}, ["first"]) == {
        "last": "The stay ends before it begins."
    }


def test_the_mark_of_an_appended_row_does_not_reach_the_class():
    fields = ORDERS.build({"name": "Ada"}) | {"lines": [{"_key": "k1", "sku": "tea"}]}
    assert ORDERS.accept(fields, ["lines"]) == {"lines": [{"sku": "tea", "cost": "0"}]}


def test_a_crash_in_the_class_s_own_code_is_a_fault_of_the_values():
    ratio = make_dataclass("Ratio", [("n", int)], namespace={"__post_init__": lambda self: 1 / self.n})
    assert "ZeroDivisionError" in faults(DataClass(ratio).load, {"n": 0})["Ratio"]


def test_a_data_class_pickles():
    assert pickle.loads(pickle.dumps(ORDERS)).load({"name": "Ada"}) == Order("Ada", None)


@dataclass
class Secretive:
    shown: str
    hidden: str

    def __getstate__(self):
        return {"shown": self.shown}


@dataclass
class Keeper:
    part: Secretive


def test_a_change_in_place_is_seen_however_its_class_pickles():
    @dataclass(slots=True)
    class Local:
        hidden: str
        shown: str

    @dataclass
    class LocalKeeper:
        part: Local

    class Open(BaseModel, extra="allow"):
        shown: str

    class OpenKeeper(BaseModel):
        part: Open

    for cls in Keeper, LocalKeeper, OpenKeeper:
        given = {"part": {"shown": "a", "hidden": "b"}}
        assert changes_by(lambda data: None, DataClass(cls), given) == {}
        changes = changes_by(lambda data: setattr(data.part, "hidden", "c"), DataClass(cls), given)
        assert changes == {"part": {"shown": "a", "hidden": "c"}}


def test_a_list_that_is_changed_back_is_no_change_though_its_stored_form_is_older():
    fields = ORDERS.build({"name": "Ada", "lines": [{"sku": "tea"}]}) | {"lines": [{"sku": "tea"}]}
    data = ORDERS.load(fields)
    snapshot = Snapshot(ORDERS, data, fields)
    data.lines = list(data.lines)
    assert snapshot.changes(data) == {}
