"""A comment is an event, and nothing follows from it."""

import pytest

from stagework import (
    Action,
    Activity,
    Actor,
    Conflict,
    Engine,
    InvalidInput,
    Spawn,
    Stage,
    Timeout,
    Workflow,
)

ann, mia = Actor("ann"), Actor("mia", ["manager"])

note = Workflow("note", stages=[Stage("open", actions=[Action("close", to="done")]), Stage("done")])
review = Workflow(
    "review",
    stages=[
        Stage("draft", actions=[Action("submit", to="open", undoable=True)]),
        Stage(
            "open",
            actions=[Action("agree", to="done", quorum=2), Action("ask", spawn=Spawn(note, for_each=[1]))],
            activities=[Activity("look", actions=[Action("seen", when=True, roles="manager", status="done")])],
            timers=[Timeout("lapse", after="1d", to="done")],
        ),
        Stage("done"),
    ],
)


@pytest.fixture
def engine(sqlite_url, clock):
    with Engine(sqlite_url, [review], clock=clock) as engine:
        yield engine


def test_a_comment_changes_no_etag_undo_or_vote_and_fires_no_trigger(make_engine):
    engine = make_engine(review)
    stale = engine.start(review)
    case = engine.fire(stale, "submit", actor=ann)
    commented = engine.comment(stale, "Looks\n<b>fine</b>", actor=mia)
    last = engine.history(case)[-1]
    assert (last.cause, last.actor.id, last.reason) == ("comment", "mia", "Looks\n<b>fine</b>")
    assert (commented.etag, commented.activities) == (case.etag, {"look": "active"})
    assert not engine.took_part(case, mia)
    assert engine.undo(case, actor=ann).stage == "draft"
    engine.fire(case.id, "submit")
    engine.fire(case.id, "agree", actor=ann)
    engine.comment(case.id, "Still fine", actor=mia)
    assert engine.fire(case.id, "agree", actor=Actor("bob")).stage == "done"


def test_a_comment_on_a_child_does_not_stir_its_parent(engine):
    case = engine.fire(engine.fire(engine.start(review), "submit", actor=ann), "ask", actor=ann)
    engine.comment(engine.list(parent=case)[0], "Hello", actor=mia)
    assert engine.get(case) == case


def test_a_deadline_comes_first_and_the_time_of_the_end_stays(engine, clock):
    case = engine.fire(engine.start(review), "submit")
    clock.jump("3d")
    ended = engine.comment(case, "Too late", actor=mia)
    lapse, comment = engine.history(case)[-2:]
    assert (lapse.cause, comment.cause, comment.at) == ("timeout", "comment", clock.now())
    assert ended.updated_at == engine.state_at(case, clock.now()).updated_at == lapse.at
    assert engine.prune("1d") == 1


def test_a_claim_does_not_keep_others_from_commenting(engine):
    case = engine.claim(engine.start(review), actor=ann)
    engine.comment(case, "Take your time", actor=mia)
    assert [task.holder for task in engine.explain(case).tasks] == ["ann"]


def test_a_repeat_adds_nothing(engine):
    case = engine.start(review)
    for _ in range(2):
        engine.comment(case, "Once", idempotency_key="k")
    assert len(engine.history(case)) == 2
    with pytest.raises(Conflict):
        engine.comment(case, "Twice", idempotency_key="k")


def test_text_that_is_blank_too_long_or_unstorable_is_refused(engine):
    case = engine.start(review)
    for text in "", " \n", None, "x" * 10_001, "a\0b":
        with pytest.raises(InvalidInput):
            engine.comment(case, text)
    engine.comment(case, "x" * 10_000)
    assert len(engine.history(case)) == 2
