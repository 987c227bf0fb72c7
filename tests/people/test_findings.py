"""`check` reports a four-eyes rule that can be got around."""

import pytest

from stagework import Action, F, Field, Spawn, Stage, Timeout, Var, Workflow

FIELDS = [
    Field("requester", type=str, input=True),
    Field("manager", type="actor", input=True),
    Field("signers", type=list[str], input=True),
    Field("limit", type=int, input=True),
    Field("auditor", type=str, input="application"),
]


def found(by=None, **approve):
    actions = [Action("approve", to="done", **approve), Action("reject", to="done")]
    flow = Workflow("flow", fields=FIELDS, stages=[Stage("open", by=by, actions=actions), Stage("done")])
    return [finding.path.removeprefix("stages[open].actions") for finding in flow.findings()]


@pytest.mark.parametrize(
    ("rule", "key"),
    [
        ({"exclude": F.requester}, "exclude"),
        ({"exclude": [F.requester, Var.starter.manager], "quorum": 2}, "exclude"),
        ({"by": F.signers, "in_order": True}, "by"),
        ({"by": F.manager.manager}, "by"),
        ({"filter": Var.actor.id == F.manager.id}, "filter"),
        ({"filter": Var.actor.id != F.requester}, "filter"),
        ({"filter": "$actor.id in $fields.signers"}, "filter"),
    ],
)
def test_people_whom_the_starter_types_in_are_reported_once(rule, key):
    assert found(**rule) == [f"[approve].{key}"]


@pytest.mark.parametrize(
    "rule",
    [
        {"by": F.signers, "exclude": Var.starter},
        {"exclude": [F.requester, Var.starter]},
        {"filter": (Var.actor.id == F.requester) & (Var.actor.id != Var.starter.id)},
        {"filter": (Var.actor.id == F.requester) | (Var.actor.id == Var.starter.id)},
        {"filter": F.limit < 100},
        {"by": F.auditor},
        {"by": Var.starter.manager},
    ],
)
def test_a_rule_that_the_starter_cannot_turn_is_not(rule):
    assert found(**rule) == []


@pytest.mark.parametrize(
    ("editable", "paths"), [(True, ["fields[amount].editable"]), (Var.stage == "draft", []), (False, [])]
)
def test_a_field_that_stays_editable_while_a_child_approves_its_copy_is_reported(editable, paths):
    approve = Action("approve", to="done", quorum=2, exclude=Var.starter)
    stages = [Stage("open", actions=[approve]), Stage("done")]
    review = Workflow("review", fields=[Field("sum", type=int, input=True)], stages=stages)
    submit = Action("submit", to="done", spawn=Spawn(review, for_each="[1]", with_={"sum": F.amount}))
    fields = [Field("amount", type=int, input=True, editable=editable)]
    flow = Workflow("flow", fields=fields, stages=[Stage("draft", actions=[submit]), Stage("done")])
    assert [finding.path for finding in flow.findings()] == paths


@pytest.mark.parametrize(("covers", "paths"), [(None, ["stages[board].actions[approve].covers"]), ("amount", [])])
def test_votes_that_a_handlers_change_would_not_drop_are_reported(covers, paths):
    reprice = Timeout("reprice", after="1d", run=lambda data: {"amount": 90_000})
    board = Stage("board", actions=[Action("approve", to="done", quorum=2, covers=covers)], timers=[reprice])
    flow = Workflow("flow", fields=[Field("amount", type=int)], stages=[board, Stage("done")])
    assert [finding.path for finding in flow.findings()] == paths
