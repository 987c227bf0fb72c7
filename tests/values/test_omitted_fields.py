"""A start that leaves fields out gets their defaults, however often it is repeated."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from itertools import count
from zoneinfo import ZoneInfo

import pydantic
import pytest

from stagework import Stage, Workflow

OPENING = datetime(2030, 1, 1, 9, tzinfo=ZoneInfo("Europe/Berlin"))


def as_dataclass(numbers):
    @dataclass
    class Ticket:
        owner: str | None
        number: int = field(default_factory=numbers.__next__)
        fee: Decimal = Decimal("1.50")
        opens: datetime = OPENING
        tags: list[str] = field(default_factory=list)

    return Ticket


def as_model(numbers):
    class Ticket(pydantic.BaseModel):
        owner: str | None
        number: int = pydantic.Field(default_factory=lambda: next(numbers))
        fee: Decimal = Decimal("1.50")
        opens: datetime = OPENING
        tags: list[str] = []

    return Ticket


def tag(ticket):
    ticket.tags.append("seen")


@pytest.mark.parametrize("make_class", [as_dataclass, as_model])
def test_no_start_takes_anything_over_from_an_earlier_one(engine_of, make_class):
    stages = [Stage("new", run=tag, on_success="done"), Stage("done")]
    tickets = Workflow("tickets", data=make_class(count(1)), stages=stages)
    engine = engine_of(tickets)
    given = [{"owner": "ann", "fee": Decimal(9), "tags": ["own"]}, {}, {"number": 0}, {}]
    started = [engine.start(tickets, fields, inline=True).data for fields in given]
    assert [(one.owner, str(one.fee), one.tags) for one in started] == [
        ("ann", "9", ["own", "seen"]),
        *[(None, "1.50", ["seen"])] * 3,
    ]
    assert [one.number for one in started] == [1, 2, 0, 3]
    assert {(one.opens, one.opens.tzinfo) for one in started} == {(OPENING, OPENING.tzinfo)}
