import pytest

from examples import applicant_tracking as example
from examples.applicant_tracking import BUREAU, Applicant, applicant_tracking, bureau_replied, hire
from stagework import Actor, NotAvailable
from tests.engine.kit import DAY, SECOND, T0, TICK, moves, refused
from tests.support.fronts import advance

DIRECTOR = Actor("dee", ["director"])
PLACE = "applicant-tracking"


@pytest.fixture
def engine(make_engine, monkeypatch):
    monkeypatch.setattr(example, "randint", lambda low, high: 4)  # the lowest score that passes, and four seconds
    return make_engine(applicant_tracking)


def apply(engine, key, pitch="I build things."):
    return engine.start(applicant_tracking, Applicant(key, pitch), key=key).id


def finalist(engine, key):
    one = apply(engine, key)
    advance(engine, "5s")
    bureau_replied(engine, key)
    advance(engine, "4s")
    assert (engine.get(one).stage, engine.get(one).data.lead_score) == ("final_approval", 4)
    return one


def cannot_undo(engine, one):
    with refused(engine, one, NotAvailable):
        engine.undo(one, actor=DIRECTOR)
    return engine.explain(one, DIRECTOR).undo_to is None


def test_when_nobody_acts_the_deadlines_carry_an_applicant_through(engine):
    one = apply(engine, "ada")
    assert (engine.get(one).data.score, engine.explain(one).deadline) == (None, T0 + 5 * SECOND)
    with refused(engine, one, NotAvailable):
        engine.fire(one, "offer")
    advance(engine, "5s")
    assert cannot_undo(engine, one)
    past = [engine.state_at(one, T0 + offset) for offset in (-TICK, 5 * SECOND - TICK, 5 * SECOND, DAY)]
    assert [then and then.stage for then in past] == [None, "hr_screen", "background_check", "background_check"]
    advance(engine, "1h")
    assert moves(engine, one) == [
        ("timeout", "hr_responds", "hr_decision"),
        ("success", "hr_decision", "background_check"),
        ("timeout", "bureau_silent", "bureau_result"),
        ("success", "bureau_result", "lead_interview"),
        ("timeout", "lead_responds", "lead_decision"),
        ("success", "lead_decision", "final_approval"),
        ("timeout", "no_objection", "hired"),
    ]
    assert engine.get(one).entered_at == T0 + (5 + 90 + 4 + 45) * SECOND


def test_a_low_score_or_an_unreadable_pitch_rejects(engine, monkeypatch):
    interviewed = apply(engine, "cy")
    advance(engine, "5s")
    bureau_replied(engine, "cy")
    monkeypatch.setattr(example, "randint", lambda low, high: 3)
    weak, unreadable = apply(engine, "ada"), apply(engine, "bob", "12345")
    advance(engine, "5s")
    assert [moves(engine, one)[-1] for one in (weak, unreadable, interviewed)] == [
        ("success", "hr_decision", "rejected"),
        ("error", "hr_decision", "rejected"),
        ("success", "lead_decision", "rejected"),
    ]


def test_the_bureau_replies_once(engine):
    clear, flagged = apply(engine, "ada"), apply(engine, "bob")
    advance(engine, "5s")
    replies = [bureau_replied(engine, *call) for call in (["ada"], ["bob", "Fraud"], ["ada", "Late"], ["eve"])]
    assert replies == ["recorded", "recorded", "not expected", "unknown"]
    assert [moves(engine, one)[-1][1:] for one in (clear, flagged)] == [
        ("clear", "lead_interview"),
        ("flag", "lead_interview"),
    ]
    assert engine.explain(clear, BUREAU).undo_to == "background_check"
    advance(engine, "1h")
    assert [(one.stage, one.data.offence) for one in engine.list()] == [("hired", None), ("hired", "Fraud")]


def test_a_flaky_bureau_is_asked_again(make_engine):
    def flaky(applicant, ctx):
        return ConnectionError("busy") if ctx.attempt == 1 else None

    handlers = {f"{PLACE}.hr_decision": lambda applicant: {"score": 9}, f"{PLACE}.bureau_result": flaky}
    engine = make_engine(applicant_tracking, handlers=handlers)
    one = apply(engine, "ada")
    advance(engine, "98s")
    assert [(e.cause, e.to_stage) for e in engine.history(one)[-2:]] == [("error", None), ("success", "lead_interview")]


def test_an_offer_turns_down_all_the_others_and_only_the_offer_can_be_undone(engine):
    chosen, runner_up = finalist(engine, "ada"), finalist(engine, "bob")
    checking, interviewing, _ = apply(engine, "cy"), apply(engine, "dee"), apply(engine, "eve", "12345")
    advance(engine, "5s")
    bureau_replied(engine, "dee")
    apply(engine, "flo")
    assert hire(engine, chosen, DIRECTOR).stage == "hired"
    assert engine.counts(applicant_tracking) == {"hired": 1, "rejected": 5}
    with refused(engine, chosen, NotAvailable):
        hire(engine, chosen, DIRECTOR)
    assert all(cannot_undo(engine, one) for one in (runner_up, checking, interviewing))
    assert engine.undo(chosen, actor=DIRECTOR).stage == "final_approval"
    offer, undo = engine.history(chosen)[-2:]
    assert (undo.from_stage, undo.input) == ("hired", {"undoes": offer.seq})
    assert cannot_undo(engine, chosen)


def test_a_veto_moves_nobody_else_and_can_be_undone_for_half_an_hour(engine):
    vetoed, bystander = finalist(engine, "ada"), apply(engine, "bob")
    assert engine.fire(vetoed, "veto", actor=DIRECTOR).stage == "rejected"
    assert (engine.get(bystander).stage, engine.explain(vetoed, DIRECTOR).undo_to) == ("hr_screen", "final_approval")
    engine.clock.jump("31m")
    assert cannot_undo(engine, vetoed)
