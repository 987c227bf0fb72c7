from examples.document_approval import Document, document_approval
from stagework import Actor, Forbidden, Refused
from tests.engine.kit import refused, wait

ANN, BEN = Actor("ann", roles=["admin"]), Actor("ben", roles=["admin"])
AUTHOR = Actor("cy", roles=["admin"])


def in_review(engine):
    one = engine.start(document_approval, Document("Policy", "A body that is long enough."), actor=AUTHOR)
    assert one.stage == "validating"
    engine.run_due()
    assert (engine.get(one).stage, engine.get(one).data.first_approver) == ("in_review", None)
    return one.id


def test_it_takes_two_different_admins_to_approve(make_engine):
    engine = make_engine(document_approval)
    one = in_review(engine)
    for nobody in None, AUTHOR, Actor("al", roles=["author"]):
        with refused(engine, one, Forbidden):
            engine.fire(one, "approve", actor=nobody)
    first = engine.fire(one, "approve", actor=ANN)
    assert (first.stage, first.data.first_approver, first.data.second_approver) == ("in_review", "ann", None)
    with refused(engine, one, Refused, "ann has already approved"):
        engine.fire(one, "approve", actor=ANN)
    second = engine.fire(one, "approve", actor=BEN)
    assert (second.stage, second.data.first_approver, second.data.second_approver) == ("approved", "ann", "ben")
    wait(engine, "15d")
    assert engine.get(one) == second


def test_a_document_may_be_invalid_or_rejected(make_engine):
    engine = make_engine(document_approval)
    short = engine.start(document_approval, Document("Policy", "TBD        "), actor=AUTHOR)
    rejected = engine.fire(in_review(engine), "reject", {"rejection_reason": "Vague"}, actor=ANN)
    assert (rejected.stage, rejected.data.rejection_reason) == ("rejected", "Vague")
    assert engine.get(short).stage == "validation_failed"


def test_admins_are_nudged_and_a_first_approval_restarts_the_fortnight(make_engine):
    engine = make_engine(document_approval)
    ignored, signed = in_review(engine), in_review(engine)
    for delta, nudges in ("3d", 1), ("0s", 1), ("3d", 2):
        wait(engine, delta)
        assert engine.get(ignored).data.nudges == nudges
    engine.fire(signed, "approve", actor=ANN)
    wait(engine, "9d")
    assert (engine.get(ignored).stage, engine.get(signed).stage) == ("expired", "in_review")
