"""One purchase from start to finish, where approvals, stand-ins, escalation, notices, search and the feed meet."""

from decimal import Decimal

import pytest

from examples.purchase import purchase
from stagework import Actor, F, Notify, StageworkError, Subscription

ANN, MIA, TOP = Actor("ann", manager="mia"), Actor("mia", manager="top"), Actor("top")
BEA, BOB, SUE = (Actor(id, ["board"]) for id in ("bea", "bob", "sue"))


@pytest.mark.all_variants
def test_each_person_hears_in_turn_and_the_amount_stays_as_endorsed(make_engine, clock):
    notices, events = [], []
    engine = make_engine(
        purchase,
        people=[ANN, MIA, TOP, BEA, BOB, SUE],
        notify=Notify(notices.append, remind=None, kinds=["task", "finished"]),
        subscriptions=[Subscription("audit", run=events.append)],
    )

    def told():
        engine.run_due()
        found = sorted((notice.kind, notice.to.id) for notice in notices)
        notices.clear()
        return found

    id = engine.start(purchase, {"title": "Standing desks", "amount": Decimal("900")}, actor=ANN).id
    assert told() == [("task", "mia")]
    clock.jump("49h")
    assert told() == [("task", "top")]

    engine.delegate(BOB, SUE)
    engine.fire(id, "endorse", {"approvers": ["bea", "bob"]}, actor=TOP)
    assert told() == [("task", "bea")]
    with pytest.raises(StageworkError):
        engine.edit(id, {"amount": Decimal("900000")}, actor=ANN)

    engine.fire(id, "approve", actor=BEA)
    assert told() == [("task", "bob"), ("task", "sue")]
    [task] = engine.inbox(actor=SUE, text="desk", where=F.amount > 500)
    engine.fire(task.instance, "approve", actor=SUE)
    assert told() == [("finished", "ann")]

    done = engine.wait(id, "approved", timeout=5)
    assert done.data.amount == 900
    assert [event.seq for event in events] == [event.seq for event in engine.history(id)]
    assert (events[-1].actor.id, events[-1].on_behalf_of) == ("sue", "bob")
