"""The console rewords the engine's real messages, so a message that changes shows here."""

import pytest

from stagework import (
    Action,
    Activity,
    Actor,
    Engine,
    F,
    Field,
    Requirement,
    Route,
    Stage,
    StageworkError,
    Start,
    Workflow,
)
from stagework.web.console.times import span
from stagework.web.console.wording import plainly

actions = [
    Action("pay", to="closed", filter=F.amount < 5),
    Action("check", to="closed", exclude=F.owner),
    Action("sort", to=[Route("closed", when=F.amount < 5)]),
    Action("call", run=lambda fields: None),
    Action("close", to="closed", undoable="1h"),
]
claims = Workflow(
    "claims",
    fields=[Field("amount", type=int, input=True), Field("owner", type=str, input=True)],
    start=Start(requirements=[Requirement("is-positive", query="$fields.amount > 0")]),
    stages=[
        Stage("open", actions=actions, activities=[Activity("read", actions=[Action("tick", status="done")])]),
        Stage("closed"),
    ],
)


def test_refusals_are_in_plain_words(sqlite_url, clock):
    def said(call, *args):
        with pytest.raises(StageworkError) as refusal:
            call(*args, actor=Actor("mia"))
        return plainly(refusal.value.message, refusal.value.code)

    with Engine(sqlite_url, [claims], clock=clock) as engine, Engine(sqlite_url, clock=clock) as bare:
        assert said(engine.start, claims, {"amount": 0}).startswith("It cannot start, because “Is positive” is not met")
        id = engine.start(claims, {"amount": 9}).id
        engine.fire(id, "tick")
        assert said(engine.fire, id, "tick") == "This task is already done."
        assert said(engine.fire, id, "pay") == "Not possible at present (amount < 5: amount is 9)."
        assert said(engine.fire, id, "check") == "Nobody can do this until owner is filled in."
        assert said(engine.fire, id, "sort").startswith("No next stage fits these details")
        assert said(engine.fire, id, "gone") == "That is no longer possible: the case has moved on."
        assert said(bare.fire, id, "call") == "This server lacks the code for this step. Tell an operator."
        assert said(engine.undo, id) == "That can no longer be undone."
        engine.fire(id, "close")
        clock.jump("2h")
        assert said(engine.undo, id) == "The time for undoing that has passed."
        assert said(engine.fire, id, "close") == "This case has already ended."


def test_a_refused_start_is_in_plain_words_without_its_reasons_too():
    shortened = "Workflow 'claims' cannot start: requirement 'is-positive' is not met."
    assert plainly(shortened, "requirements-unmet") == "It cannot start, because “Is positive” is not met."


def test_lengths_of_time_are_rounded_to_a_unit_that_says_enough():
    seconds = [0.2, 1, 60, 119 * 60, 47 * 3_600, 49 * 3_600, 3 * 365 * 86_400]
    expected = ["under a second", "1 second", "1 minute", "119 minutes", "47 hours", "2 days", "3 years"]
    assert [span(one) for one in seconds] == expected
