"""Whatever a handler changes in place is saved, and touches nothing but its own object."""

import itertools
from collections import OrderedDict
from dataclasses import dataclass, field, make_dataclass
from datetime import datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, RootModel
from typing_extensions import TypedDict

from stagework import SYSTEM, Action, Stage, Workflow
from tests.model.support import desk


class Open(BaseModel, extra="allow"):
    size: int = 0


@dataclass
class Point:
    x: int


def holding(annotation):
    return make_dataclass("Holder", [("value", annotation)])


def flow_of(annotation, handler):
    stages = [Stage("first", run=handler, on_success="second"), Stage("second", run=handler, on_success="done")]
    return Workflow("flow", data=holding(annotation), stages=[*stages, Stage("done")])


def test_an_extra_attribute_is_the_handler_s_own(engine_of):
    flow = flow_of(list[Open], lambda data: data.value[0].tags.append("seen"))
    engine = engine_of(flow)
    started = engine.start(flow, {"value": [Open(tags=["new"])]})
    started.data.value[0].tags.append("the caller's")
    engine.run_due()
    assert engine.get(started.id).data.value == [Open(tags=["new", "seen", "seen"])]
    assert started.data.value == [Open(tags=["new"])]


@pytest.mark.parametrize(
    ("root", "old", "new"),
    [(int | None, 1, 2), (int | str, 1, "a"), (Literal["a", "b"], "a", "b"), (Point, Point(1), Point(2))],
)
def test_a_new_root_is_saved(engine_of, root, old, new):
    model = RootModel[root]
    flow = flow_of(model, lambda data: setattr(data.value, "root", new))
    engine = engine_of(flow)
    started = engine.start(flow, {"value": model(old)})
    engine.run_due()
    assert (started.data.value, engine.get(started.id).data.value) == (model(old), model(new))


@pytest.mark.all_variants
@pytest.mark.parametrize("annotation", [dict[str, int], OrderedDict[str, int]])
def test_a_new_order_of_keys_is_saved(make_engine, annotation):
    def rank(data):
        data.value["b"] = data.value.pop("b")

    flow = flow_of(annotation, rank)
    engine = make_engine(flow)
    started = engine.start(flow, {"value": {"b": 1, "c": 2, "a": 3}})
    engine.run_due()
    assert list(engine.get(started.id).data.value) == ["c", "a", "b"]
    written = [list(event.changes["value"]) for event in engine.history(started.id) if event.changes]
    assert written == [["b", "c", "a"], ["c", "a", "b"]]


def test_a_caller_s_dict_in_another_order_is_no_change(engine_of):
    flow = desk(Action("amend", accept=["value"]), data=holding(dict[str, int]))
    engine = engine_of(flow)
    started = engine.start(flow, {"value": {"b": 1, "a": 2}})
    amended = engine.fire(started, "amend", {"value": {"a": 2, "b": 1}}, actor=SYSTEM)
    assert list(amended.data.value) == ["b", "a"]


class Slot(NamedTuple):
    root: datetime


@pytest.mark.parametrize("wrapper", [Slot, RootModel[datetime]])
def test_a_wrapped_datetime_keeps_its_zone(engine_of, wrapper):
    berlin = ZoneInfo("Europe/Berlin")
    flow = flow_of(wrapper, lambda data: None)
    started = engine_of(flow).start(flow, {"value": wrapper(datetime(2030, 1, 1, tzinfo=berlin))})
    assert started.data.value.root.tzinfo is berlin


def named_tuple(row):
    return NamedTuple("Pair", [("row", row)])


def typed_dict(row):
    return TypedDict("Entry", {"row": row})


ROW = {"size": 1, "old": 2}


@pytest.mark.parametrize(
    ("container", "stored", "row_in"),
    [
        (lambda row: list[row], [ROW], lambda value: value[0]),
        (named_tuple, [ROW], lambda value: value.row),
        (lambda row: list[named_tuple(row)], [[ROW]], lambda value: value[0].row),
        (typed_dict, {"row": ROW}, lambda value: value["row"]),
        (lambda row: list[typed_dict(row)] | None, [{"row": ROW}], lambda value: value[0]["row"]),
    ],
)
def test_a_field_that_a_class_gains_for_another_is_stored_once(make_engine, container, stored, row_in):
    numbers, seen = itertools.count(1), []

    def deploy(*fields):
        row = make_dataclass("Row", [("size", int), *fields])
        flow = flow_of(container(row), lambda data: seen.append(row_in(data.value).new))
        return make_engine(flow)

    started = deploy(("old", int)).start("flow", {"value": stored})
    engine = deploy(("new", int, field(default_factory=lambda: next(numbers))))
    engine.run_due()
    assert seen == [row_in(engine.get(started.id).data.value).new] * 2


def test_a_row_with_an_extra_attribute_still_gets_its_defaults(engine_of):
    flow = flow_of(list[Open], lambda data: None)
    started = engine_of(flow).start(flow, {"value": [{"size": 1}, {"colour": "red"}]})
    assert started.fields["value"] == [{"size": 1}, {"size": 0, "colour": "red"}]
