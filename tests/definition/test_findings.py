"""What is legal but suspect."""

import pytest

from stagework.definition import Action, Effect, F, Field, Route, Stage, Timeout, Transition, Workflow
from tests.definition.faults import acting, around, work

GO = Action("go", to="end")
AMOUNT = [Field("amount", type=int)]


def found(flow):
    return [str(finding) for finding in flow.findings()]


def test_a_sound_workflow_has_none():
    assert found(around(Stage("a", run=work, on_success="b"), Stage("b", actions=[GO]))) == []


def test_a_stage_that_cannot_reach_an_end():
    stages = Stage("a", actions=[GO, Action("park", to="b")]), Stage("b", actions=[Action("again", to="b")])
    assert [finding.path for finding in around(*stages).findings()] == ["stages[b]"]
    assert found(around(*stages, actions=[Action("cancel", to="end")])) == []


def test_a_transition_behind_true_is_shadowed():
    edges = [Transition("end", when=True), Transition("end", when=F.amount > 1)]
    (text,) = found(around(Stage("a", transitions=edges), fields=AMOUNT))
    assert text.startswith("stages[a].transitions[1]: It is shadowed by 'to-end'")


def test_a_loop_of_true_transitions():
    flow = Workflow("flow", stages=[Stage(a, transitions=[Transition(b, when=True)]) for a, b in ("ab", "ba")])
    assert sum("a → b → a never waits" in text for text in found(flow)) == 1


@pytest.mark.parametrize("when", [F.amount > 10_000, F.amount == 1, "$fields.amount > 10000"])
def test_a_field_that_may_be_unset_before_a_fallback(when):
    def routed(field, *first):
        routes = [*first, Route("review", when=when), Route("end")]
        return found(around(Stage("a", run=work, on_success=routes), Stage("review"), fields=[field]))

    (text,) = routed(Field("amount", type=int))
    assert "'amount' may be unset, and then the instance falls through to 'end'" in text
    assert routed(Field("amount", type=int, required=True)) == []
    assert routed(Field("amount", type=int, initial_value=0)) == []
    assert routed(Field("amount", type=int), Route("review", when=F.amount.is_null())) == []


@pytest.mark.parametrize(
    ("action", "says"),
    [
        ({"run": "charge"}, "No function is bound to 'charge'"),
        ({"effects": [Effect("mail")], "filter": "$effectStatus['mial'] == 'done'"}, "Did you mean 'mail'?"),
        ({"effects": [Effect("mail")], "filter": "$effects.mail.id == 1"}, "has no output 'id'"),
    ],
)
def test_a_suspect_action(action, says):
    (text,) = found(acting([Field("note", type=str)], **action))
    assert says in text


@pytest.mark.parametrize(
    ("stage", "says"),
    [
        ({"guards": [{"name": "g", "match": {"actions": ["update"]}}]}, "guards nothing"),
        ({"fields": [Field("x", type=str, input=True)]}, "begins empty"),
        ({"transitions": [Transition("end", when=True)]}, "before anybody can act"),
        ({"transitions": [Transition("end", when=False)]}, "never holds"),
        ({"fields": [Field("due", type="date")], "timers": [Timeout("t", field="due", to="end")]}, "never due"),
    ],
)
def test_a_suspect_stage(stage, says):
    (text,) = found(around(Stage("a", actions=[GO], **stage)))
    assert says in text
