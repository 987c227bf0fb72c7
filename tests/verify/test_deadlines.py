"""Ordinary processes whose deadlines count time in different ways get a verdict."""

from datetime import date, datetime

import pytest

from stagework import Action, Calendar, Field, Rule, Stage, Timeout, Transition, Var, Workflow
from stagework.verify import verify

OFFICE = Calendar("Europe/Berlin")
ENDS = [Stage("approved"), Stage("expired")]


def approval(*timers, editable=False):
    stage = Stage("manager", by=Var.starter.manager, actions=[Action("approve", to="approved")], timers=timers)
    fields = [Field("needed_by", type=date, required=True, editable=editable)]
    return Workflow("flow", zone="Europe/Berlin", fields=fields, stages=[stage, *ENDS])


def test_an_escalation_in_business_days_beside_a_date_in_a_field():
    escalate = Timeout("escalate", after=OFFICE.days(2), assign=Var.assignee.manager)
    result = verify(approval(escalate, Timeout("late", field="needed_by", to="expired")))
    assert (result.verdict, result.unknown) == ("proved", {})


def test_an_escalation_whose_deadline_moves_is_followed_twice():
    escalate = Timeout("escalate", field="needed_by", after="-14d", assign=Var.assignee.manager)
    result = verify(approval(escalate, Timeout("late", field="needed_by", to="expired"), editable=True))
    assert (result.verdict, result.unknown) == ("proved", {})
    assert any("'escalate'" in sentence for sentence in result.assumptions)


def test_an_example_may_need_a_weekend():
    timers = [Timeout("silence", after=OFFICE.days(2), to="approved"), Timeout("late", after="3d", to="expired")]
    stages = [Stage("open", timers=timers), Stage("approved"), Stage("expired", rules=[Rule("never", holds=False)])]
    assert list(verify(Workflow("flow", stages=stages)).broken) == ["never"]


def test_the_workflows_timeout_ends_an_endless_cascade():
    looping = Stage(
        "open",
        transitions=[Transition("open", when="$fields.amount > 0")],
        actions=[Action("go", to="done", filter="$fields.amount <= 0")],
    )
    fields, limit = [Field("amount", type=int, required=True)], Timeout("limit", after="4d", to="done")
    assert verify(Workflow("flow", fields=fields, stages=[looping, Stage("done")], timers=[limit])).stuck == {}


@pytest.mark.parametrize("kind", [date, datetime])
def test_people_act_again_after_the_workflows_deadline_has_moved_the_instance(kind):
    stages = [Stage(name, actions=[Action("finish", to="done")]) for name in ("open", "overdue")]
    fields, late = [Field("due", type=kind, required=True)], Timeout("late", field="due", to="overdue")
    workflow = Workflow("flow", zone="Europe/Berlin", fields=fields, stages=[*stages, Stage("done")], timers=[late])
    assert verify(workflow).verdict == "proved"


def test_the_workflows_deadline_comes_again_once_it_has_been_put_off():
    once = Rule("once", holds="!defined($fields.note)")
    overdue = Stage("overdue", actions=[Action("put-off", to="extended", accept="due")], rules=[once])
    extended = Stage("extended", actions=[Action("resume", to="open", set={"note": "resumed"})])
    stages = [Stage("open", actions=[Action("finish", to="done")]), overdue, extended, Stage("done")]
    fields = [Field("due", type=datetime, required=True), Field("note", type=str, input=False)]
    result = verify(Workflow("flow", fields=fields, stages=stages, timers=[Timeout("late", field="due", to="overdue")]))
    assert result.broken["once"].stages[:4] == ["open", "overdue", "extended", "open"]
