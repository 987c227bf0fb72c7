"""Runs that a real engine allows, though no plain order of calls by the expected people shows them.

Each example has been played on a real engine, so a rule that is called broken is.
"""

from datetime import datetime, timedelta

import pytest

from stagework import (
    Action,
    Activity,
    F,
    Field,
    Op,
    Requirement,
    Route,
    Rule,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Var,
    Workflow,
)
from stagework.verify import verify

AMOUNT = Field("amount", type=int, required=True)
NOTE = Field("note", type=str)
DUE = Field("due", type=datetime, required=True)
DONE = Stage("done")
SMALL = Stage("hole", rules=[Rule("rule", holds=F.amount <= 5)])
SKIP = Transition("done", when=F.amount > 5)


def story(*stages, **options):
    return " ".join(verify(Workflow("flow", stages=stages, **options)).broken["rule"].steps)


def nothing(data):
    return None


# Who acts.


def test_a_stand_in_can_pass_a_filter_that_the_principal_cannot():
    go = Action("go", by=Var.starter, filter="$actor.id != $starter.id || $fields.amount <= 5", to="hole")
    assert "bob" in story(Stage("open", actions=[go, Action("stop", to="done")]), SMALL, DONE, fields=[AMOUNT])


def test_a_stand_in_can_meet_a_requirement_that_the_principal_cannot():
    other = Requirement("other", query="$actor.id != $starter.id || $fields.amount <= 5")
    check = Activity("check", requirements=[other], actions=[Action("go", by=Var.starter, status="done")])
    checked = Transition("hole", when=Var.all_activities_done)
    opening = Stage("open", activities=[check], transitions=[checked], actions=[Action("stop", to="done")])
    assert "bob" in story(opening, SMALL, DONE, fields=[AMOUNT])


def test_a_trigger_sees_whoever_made_the_call():
    note = Action("note", when=True, status="done", ops=[Op.set("note", Var.actor.id)])
    noting = Stage("noting", activities=[Activity("log", actions=[note])], transitions=[Transition("done", when=True)])
    done = Stage("done", rules=[Rule("rule", holds="!defined($fields.note) || $fields.note != $starter.id")])
    assert "ann performs 'go'" in story(Stage("open", actions=[Action("go", to="noting")]), noting, done, fields=[NOTE])


# What has a rule tested.


@pytest.mark.parametrize("writing", [{"accept": "note"}, {"set": {"note": "seen"}}, {"run": nothing}])
def test_an_action_that_writes_an_unread_field_as_it_leaves_has_the_rules_tested(writing):
    rule = Rule("rule", holds="!($starter.id in $acted.go)")
    assert story(Stage("open", actions=[Action("go", to="done", **writing)], rules=[rule]), DONE, fields=[NOTE])


@pytest.mark.parametrize(
    "work", [{"actions": [Action("finish", to="done")]}, {"run": nothing, "writes": ["note"], "on_success": "done"}]
)
def test_a_claim_or_an_unread_result_notices_a_rule_that_time_has_broken(work):
    go = Action("go", to=[Route("working", when=Var.now < F.due), Route("done")])
    working = Stage("working", rules=[Rule("rule", holds=Var.now < F.due)], **work)
    assert "Time passes" in story(Stage("open", actions=[go]), working, DONE, fields=[DUE, NOTE])


# Early messages.


def test_a_message_is_delivered_as_a_rollback_ends():
    booking = Stage("booking", run=nothing, writes=[], compensate=nothing, on_success="booked")
    booked = Stage("booked", actions=[Action("cancel", to="undoing")])
    undoing = Stage("undoing", rollback=True, actions=[Action("keep", to="hole")], transitions=[SKIP])
    assert "'keep' early" in story(booking, booked, undoing, SMALL, DONE, fields=[AMOUNT])


def test_a_second_message_of_the_same_name_reaches_a_stage_that_is_otherwise_skipped():
    opening = Stage("open", actions=[Action("submit", to="first")])
    first = Stage("first", actions=[Action("approve", to="second")])
    second = Stage("second", actions=[Action("approve", to="hole")], transitions=[SKIP])
    assert story(opening, first, second, SMALL, DONE, fields=[AMOUNT]).count("'approve' early") == 2


def test_a_message_is_delivered_between_two_timeouts_of_one_instant():
    opening = Stage("open", timers=[Timeout("on", after="2d", to="last")])
    last, limit = Stage("last", actions=[Action("go", to="hole")]), Timeout("limit", after="2d", to="done")
    assert "'go' early" in story(opening, last, SMALL, DONE, fields=[AMOUNT], timers=[limit])


def test_a_message_is_delivered_to_a_branch_before_its_parent_ends_it():
    steps = [Stage("first", actions=[Action("on", to="second")]), Stage("second", actions=[Action("go", to="hole")])]
    branch = Workflow("branch", fields=[AMOUNT], stages=[*steps, SMALL])
    leave = Transition("done", when="count($branches[stage != 'first']) > 0")
    waiting = Stage("waiting", branches=[branch], transitions=[leave], on_success="done")
    assert "'go' early" in story(waiting, DONE, fields=[AMOUNT])


# Time.


def test_a_deadline_that_comes_as_a_pause_begins_has_passed():
    opening = Stage("open", timers=[Timeout("park", after="2d", to="parked")])
    parked = Stage("parked", actions=[Action("finish", to="done")])
    limit = Timeout("limit", after="2d", to="hole", paused_in=["parked"])
    assert story(opening, parked, SMALL, DONE, fields=[AMOUNT], timers=[limit])


def test_a_paused_timeout_is_no_way_out():
    opening = Stage("open", actions=[Action("park", to="parked")])
    parked = Stage("parked", actions=[Action("finish", to="done", filter=F.amount > 5)])
    limit = Timeout("limit", field="due", to="done", paused_in=["parked"])
    result = verify(Workflow("flow", stages=[opening, parked, DONE], fields=[AMOUNT, DUE], timers=[limit]))
    assert "parked" in result.stuck or "stuck in parked" in result.unknown


def test_a_child_can_undo_a_move_that_it_made_after_its_parent_moved_on():
    finish = Action("finish", to="done", undoable=True)
    child = Workflow("child", stages=[Stage("open", actions=[finish]), DONE])
    start = Action("start", when=True, spawn=Spawn(child, for_each="[1]", on_exit="detach"), status="done")
    opening = Stage("open", activities=[Activity("a", actions=[start])], transitions=[Transition("waiting", when=True)])
    has_ended = "count($subworkflows[status == 'active']) == 0"
    check = Action("check", filter=has_ended, set={"note": "checked"}, status="done")
    leave = Action("leave", filter=F.note == "checked", to="done")
    waiting = Stage("waiting", activities=[Activity("b", actions=[check])], actions=[leave])
    stages = [opening, waiting, Stage("done", rules=[Rule("rule", holds=has_ended)])]
    result = verify(Workflow("flow", fields=[Field("note", type=str, input=False)], stages=stages))
    assert "rule" in result.broken or "rule rule" in result.unknown


# Edits and undo.


def test_the_application_can_edit_a_field_that_is_hidden_from_everyone():
    amount = Field("amount", type=int, required=True, editable=True, visible="$stage == 'open'")
    opening = Stage("open", actions=[Action("go", to="checked", filter=F.amount <= 5)])
    assert story(opening, Stage("checked", actions=[Action("pay", to="hole")]), SMALL, fields=[amount])


def test_one_edit_can_move_a_deadline_and_let_a_transition_go():
    fields = [
        Field("amount", type=int, required=True, editable=True),
        Field("sla", type=timedelta, required=True, editable=True),
    ]
    is_long = F.sla > timedelta(0)
    opening = Stage("open", actions=[Action("go", to="waiting", filter=(F.amount == 0) & is_long)])
    late = Timeout("late", after=F.sla, to="done")
    waiting = Stage("waiting", transitions=[Transition("hole", when=F.amount > 0)], timers=[late])
    assert story(
        opening, waiting, Stage("hole", rules=[Rule("rule", holds=is_long | F.sla.is_null())]), DONE, fields=fields
    )


def test_an_undo_is_no_way_out_once_the_task_has_been_claimed():
    opening = Stage("open", actions=[Action("go", to="review", undoable=True), Action("stop", to="done")])
    review = Stage("review", actions=[Action("finish", to="done", filter=F.amount <= 5)])
    assert list(verify(Workflow("flow", fields=[AMOUNT], stages=[opening, review, DONE])).stuck) == ["review"]
