"""Ordinary processes whose deadlines count time in different ways get a verdict."""

from datetime import date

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
