"""A long list is checked, and watched for changes, a column at a time. No caller or handler can tell."""

from dataclasses import dataclass, field
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from stagework import Engine, InvalidInput, Stage, Workflow


class Line(BaseModel):
    sku: str
    quantity: int
    price: Decimal
    tags: list[str] = []


class Order(BaseModel):
    checks: int = 0
    lines: list[Line]


class NeverEmpty(Order):
    lines: list[Line] = Field(min_length=1)


@dataclass(slots=True)
class Part:
    sku: str
    quantity: int
    price: Decimal


@dataclass(slots=True)
class Kit:
    checks: int = 0
    lines: list[Part] = field(default_factory=list)


LINES = [{"sku": f"s{n}", "quantity": n, "price": "19.90"} for n in range(20)]


def count(order):
    order.checks += 1


def run(url, *steps, data=Order):
    stages = [Stage(f"s{n}", run=step, on_success=f"s{n + 1}") for n, step in enumerate(steps)]
    workflow = Workflow("order", data=data, stages=[*stages, Stage(f"s{len(steps)}")])
    with Engine(url, [workflow]) as engine:
        id = engine.start(workflow, {"lines": LINES}).id
        engine.run_due()
        return engine.get(id)


@pytest.mark.parametrize("data", [Order, NeverEmpty, Kit])
def test_a_change_deep_in_a_list_is_stored_after_steps_that_left_it_alone(sqlite_url, data):
    def reprice(order):
        order.lines[7].price = Decimal("19.9")  # equal, and yet not the same

    seen = []
    done = run(sqlite_url, count, count, reprice, lambda order: seen.append(str(order.lines[7].price)), data=data)
    assert (done.status, done.data.checks, seen) == ("completed", 2, ["19.9"])
    assert [line["price"] for line in done.fields["lines"]] == ["19.90"] * 7 + ["19.9"] + ["19.90"] * 12


@pytest.mark.parametrize(
    ("keep", "spoil"),
    [
        (lambda order: order, lambda order: order.lines.pop()),
        (lambda order: order.lines, list.clear),
        (lambda order: order.lines[3], lambda line: setattr(line, "quantity", -1)),
        (lambda order: order.lines[3].tags, lambda tags: tags.append("late")),
    ],
)
def test_what_a_handler_keeps_is_not_the_next_handlers(sqlite_url, keep, spoil):
    kept = []
    done = run(sqlite_url, lambda order: kept.append(keep(order)), lambda order: spoil(kept[0]) and None, count)
    assert done.status == "completed"
    assert done.fields["lines"] == [line | {"tags": []} for line in LINES]


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ({"sku": "a\0"}, "NUL"),
        ({"sku": "\ud800"}, "surrogate"),
        ({"quantity": True}, "whole number"),
        ({"price": "NaN"}, "decimal"),
        ({"colour": "red"}, "no sub-field"),
    ],
)
def test_a_fault_in_one_row_of_many_is_refused_with_its_place(sqlite_url, part, words):
    workflow = Workflow("kit", data=Kit, stages=[Stage("new", run=count, on_success="done"), Stage("done")])
    with Engine(sqlite_url, [workflow]) as engine, pytest.raises(InvalidInput, match=rf"lines: \[20\].*{words}"):
        engine.start(workflow, {"lines": [*LINES, LINES[0] | part]})


def test_rows_get_their_defaults_and_come_back_equal_however_they_are_given(sqlite_url):
    workflow = Workflow("order", data=Order, stages=[Stage("new", run=count, on_success="done"), Stage("done")])
    order, whole = Order(lines=LINES), [line | {"tags": []} for line in LINES]
    with Engine(sqlite_url, [workflow]) as engine:
        for given in order, order.model_dump(), {"lines": order.lines}, {"lines": LINES}, {"lines": whole}:
            started = engine.start(workflow, given)
            assert (started.data, started.fields["lines"]) == (order, whole)
        with pytest.raises(InvalidInput, match="sku"):
            engine.start(workflow, {"lines": [*whole, whole[0] | {"sku": None}]})


def test_rows_are_stored_alike_whether_few_or_many(sqlite_url):
    prices = ["007", "1e2", "0.0000001", "+5", ".5", "-0", "19.90"]
    workflow = Workflow("kit", data=Kit, stages=[Stage("new", run=count, on_success="done"), Stage("done")])
    with Engine(sqlite_url, [workflow]) as engine:
        for price in prices:
            row = {"price": price, "quantity": 1, "sku": "é"}
            [one], many = (engine.start(workflow, {"lines": [row] * n}).fields["lines"] for n in (1, 9))
            assert many == [one] * 9
