"""Conditions as a user meets them: in a workflow over a data class, before and after it is stored."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from uuid import UUID

import pytest

from stagework.definition import Action, F, Route, Stage, Transition, Var, Workflow, compile_stored
from stagework.errors import DefinitionError


class Tier(Enum):
    GOLD = "gold"
    SILVER = "silver"


@dataclass
class Invoice:
    total: Decimal = Decimal("10.10")
    tier: Tier = Tier.GOLD
    issued: date = date(2030, 1, 31)
    due: datetime = datetime(2030, 1, 1, 3, tzinfo=timezone(timedelta(hours=2)))
    payer: UUID = UUID(int=10)  # noqa: RUF009
    serial: int = 2**64 + 1
    note: str | None = None


def routing(when):
    stages = [Stage("open", transitions=[Transition("closed", when=when)]), Stage("closed")]
    return Workflow("billing", data=Invoice, stages=stages)


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        (F.total * 3 == Decimal("30.3"), True),
        ("$fields.total > 9.5", True),
        (F.tier.is_in([Tier.SILVER]), False),
        (F.issued + timedelta(days=1) == date(2030, 2, 1), True),
        (F.due == datetime(2030, 1, 1, 1, tzinfo=UTC), True),
        ("$now > $fields.due", True),
        (F.payer == UUID(int=10), True),
        (F.serial > 2**64, True),
        (F.note != "urgent", None),
        ("$fields.note != 'urgent'", True),
    ],
    ids=str,
)
def test_a_condition_keeps_its_meaning_when_stored(when, expected):
    workflow = routing(when)
    reloaded = Workflow.from_dict(json.loads(json.dumps(workflow.to_dict())))
    variables = {"fields": workflow.data_class.build(Invoice()), "now": "2030-01-01T02:00:00.000000Z"}
    for graph in (workflow.graph, compile_stored(workflow.graph.document), reloaded.graph):
        assert graph.stages["open"].transitions[0].when.evaluate(variables) is expected


def test_every_faulty_condition_is_reported_when_the_workflow_is_defined():
    with pytest.raises(DefinitionError) as caught:
        Workflow(
            "billing",
            data=Invoice,
            stages=[
                Stage(
                    "open",
                    actions=[Action("pay", to=[Route("closed", when=F.totl > 0), Route("open")])],
                    transitions=[
                        Transition("closed", name="by-tier", when=F.tier == "golden"),
                        Transition("closed", name="by-caller", when=Var.actor.id == "mia"),
                        Transition("closed", name="by-time", when="string($now) match '2030*'"),
                    ],
                ),
                Stage("closed"),
            ],
        )
    assert len(caught.value.problems) == 4
    for said in ("Did you mean 'total'?", "Did you mean 'gold'?", "cannot read $actor", "cannot be worked out"):
        assert said in str(caught.value)
