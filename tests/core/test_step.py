"""The core's step, called as a model checker would call it: with no engine, no database and no clock."""

from contextlib import suppress

import pytest

from stagework import (
    Action,
    Activity,
    Actor,
    F,
    Failure,
    Field,
    Forbidden,
    NotAvailable,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Workflow,
)
from stagework.core.commands import Abort, Conclude, Fire, Move, Start, Wake
from stagework.core.instance.comparison import situation
from stagework.core.instance.facts import Definition, Document, Facts, Need, Program
from stagework.core.instance.family import Family
from stagework.core.operations.outcomes import Result
from stagework.core.step import step

DAY = 86_400_000_000
NOW = 20_000 * DAY
MIA = Actor("mia", roles=["boss"])

review = Workflow("review", stages=[Stage("open", actions=[Action("approve", to="done", roles="boss")]), Stage("done")])
fan_out = Action("fan", when=True, status="done", spawn=Spawn(review, for_each=["x", "y"], on_exit="abort"))
order = Workflow(
    "order",
    stages=[
        Stage(
            "reviews",
            activities=[Activity("ask", actions=[fan_out])],
            transitions=[Transition("agreed", when="count($subworkflows[status == 'done']) == 2")],
            timers=[Timeout("lapse", after="1d", to="lapsed")],
        ),
        Stage("agreed"),
        Stage("lapsed"),
    ],
)


def facts_for(*workflows, **sources):
    programs = {one.version: Program(one.graph, one.data_class, one.handlers) for one in workflows}
    facts = Facts(programs, **sources)
    facts.update({Definition(one.name, None): programs[one.version] for one in workflows})
    return facts


def started(workflow, facts, **fields):
    return step(Family(), Start(workflow.version, fields, instance="it"), NOW, facts)[0]


def stages(family):
    return {id: (state.stage, state.status) for id, state in family.members.items()}


def test_a_step_gives_a_new_family_and_its_events_and_leaves_the_old_one():
    facts = facts_for(order, review)
    first = started(order, facts)
    untouched = first.copy()
    second, _ = step(first, Fire("approve", instance="it/00000", actor=MIA), NOW, facts)
    third, events = step(second, Fire("approve", instance="it/00001", actor=MIA, reason="Fine"), NOW, facts)
    assert [(id, event.cause, event.reason) for id, event in events] == [
        ("it/00001", "action", "Fine"),
        ("it", "child", None),
        ("it", "transition", None),
    ]
    assert stages(third)["it"] == ("agreed", "completed")
    assert first == untouched == started(order, facts) and first != second
    assert stages(first)["it/00000"] == ("open", "running")


def test_a_refusal_is_raised_and_names_its_instance():
    facts = facts_for(order, review)
    with pytest.raises(Forbidden) as refusal:
        step(started(order, facts), Fire("approve", instance="it/00001", actor=Actor("cy")), NOW, facts)
    assert (refusal.value.instance, refusal.value.stage) == ("it/00001", "open")


def test_an_ancestors_deadline_comes_before_a_command_on_its_child():
    facts = facts_for(order, review)
    family = started(order, facts)
    with pytest.raises(NotAvailable) as refusal:
        step(family, Fire("approve", instance="it/00000", actor=MIA), NOW + 2 * DAY, facts)
    assert refusal.value.code == "finished"
    woken, events = step(family, Wake(instance="it/00000"), NOW + 2 * DAY, facts)
    assert {event.at for _, event in events} == {NOW + DAY}
    assert set(stages(woken).values()) == {("lapsed", "completed"), ("open", "aborted")}


def test_what_only_the_outside_knows_is_asked_for():
    paid = Workflow(
        "paid",
        fields=[Field("bill", type="doc.ref")],
        stages=[Stage("due", transitions=[Transition("done", when="$fields.bill.paid == true")]), Stage("done")],
    )
    facts, bill = facts_for(paid), {"type": "bill", "id": "7"}
    with pytest.raises(Need) as need:
        started(paid, facts, bill=bill)
    [question] = need.value.questions
    assert isinstance(question, Document) and (question.type, question.id) == ("bill", "7")
    facts[question] = {"paid": True}
    assert stages(started(paid, facts, bill=bill)) == {"it": ("done", "completed")}


def test_ids_and_jitter_come_from_the_caller():
    named = facts_for(order, review, new_ids=lambda parent, count: ["left", "right"][:count])
    assert list(started(order, named).members) == ["it", "left", "right"]

    flaky = Workflow("flaky", stages=[Stage("try", run=lambda data: None, retry=5, on_success="done"), Stage("done")])

    def retried_at(seed):
        facts = facts_for(flaky, jitter=lambda state: seed)
        failure = Result("failed", error=Failure("handler-failed", "OSError", "Down."), error_types=("Exception",))
        family, _ = step(started(flaky, facts), Conclude(1, "try", failure, NOW, instance="it"), NOW, facts)
        return family["it"].jobs[0].due_at

    assert retried_at(1) == retried_at(1) != retried_at(2**31)


def test_commands_are_values():
    fire = Fire("approve", params={"lines": [1, 2]}, instance="it", actor=MIA)
    twin = Fire("approve", params={"lines": [1, 2]}, instance="it", actor=Actor("mia", roles=["boss"]))
    other = Fire("approve", params={"lines": [3]}, instance="it", actor=MIA)
    assert {fire, twin, other, Abort(instance="it"), Move("done", instance="it")} - {twin} == {
        other,
        Abort(instance="it"),
        Move("done", instance="it"),
    }
    assert repr(Move("done", instance="it")) == "Move(stage='done', instance='it')"
    with pytest.raises(AttributeError):
        fire.action = "reject"


def voters(state):
    return [vote.person for vote in state.decisions.made if vote.is_open_vote]


def test_a_search_through_loops_ends_with_each_situation_found_once():
    draft = Workflow(
        "draft",
        fields=[Field("urgent", type=bool, initial_value=False)],
        stages=[
            Stage("writing", actions=[Action("submit", to="review"), Action("flag", set={"urgent": ~F.urgent})]),
            Stage("review", actions=[Action("approve", to="done", quorum=2), Action("return", to="writing")]),
            Stage("done"),
        ],
    )
    facts = facts_for(draft)
    moves = [
        Fire(action.name, instance="it", actor=Actor(who)) for action in draft.graph.callable_actions() for who in "ab"
    ]
    waiting, seen = [started(draft, facts)], {}
    while waiting:
        family = waiting.pop()
        if seen.setdefault(situation(family), family) is family:
            for move in moves:
                with suppress(NotAvailable):
                    waiting.append(step(family, move, NOW, facts)[0])
    found = [(one["it"].stage, one["it"].fields["urgent"], *voters(one["it"])) for one in seen.values()]
    expected = [("writing",), ("review",), ("review", "a"), ("review", "b"), ("done",)]
    assert set(found) == {(stage, urgent, *votes) for stage, *votes in expected for urgent in (False, True)}
