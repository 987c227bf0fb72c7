"""`check` on the steps that a rollback may yet undo, in instances that have ended and so are never migrated."""

from dataclasses import dataclass

import pytest

from stagework import Action, Stage, Workflow


@dataclass
class Booking:
    amount: int = 5


@dataclass
class RetypedBooking:
    amount: str = "five"


def nothing(data):
    pass


def booking(data=Booking, step="book"):
    stages = [Stage(step, run=nothing, compensate=nothing, on_success="done"), Stage("done")]
    return Workflow("booking", data=data, stages=stages)


def around(name, *branches):
    first = [Stage("booking", branches=branches, on_success="open")] if branches else []
    if name == "leg":
        return Workflow(name, stages=[*first, Stage("open")])
    return Workflow(name, stages=[*first, Stage("open", actions=[Action("close", to="closed")]), Stage("closed")])


def trip(branch):
    return around("trip", around("leg", branch))


def findings(engine):
    return {(one.kind, one.examples) for one in engine.check("trip").findings}


@pytest.mark.parametrize("is_aborted", [False, True])
def test_check_finds_what_keeps_a_finished_descendants_steps_from_being_undone(make_engine, is_aborted):
    old = make_engine(trip(booking()))
    id, closed = old.start("trip").id, old.start("trip").id
    old.run_due()
    old.fire(closed, "close")
    if is_aborted:
        old.abort(id)
    assert old.check().ok
    assert findings(make_engine(trip(booking(RetypedBooking)))) == {("data-mismatch", (id,))}
    assert findings(make_engine(trip(booking(step="reserve")))) == {("missing-code", (id,))}

    undone = []
    retired = {"booking.book.compensate": undone.append}
    assert findings(make_engine(around("trip"), retired=retired)) == {("missing-code", (id,))}
    new = make_engine(around("trip"), booking(step="reserve"), retired=retired)
    assert new.check().ok
    if not is_aborted:
        new.abort(id)
    new.run_due()
    assert (undone, new.get(id).rolling_back) == ([Booking()], False)
    assert make_engine(around("trip")).check().ok


def test_check_finds_that_an_aborted_instances_data_no_longer_fits_its_compensation(make_engine):
    def flow(data):
        wait = Stage("wait", actions=[Action("close", to="done")])
        book = Stage("book", run=nothing, compensate=nothing, on_success="wait")
        return Workflow("trip", data=data, stages=[book, wait, Stage("done")])

    old, new = make_engine(flow(Booking)), make_engine(flow(RetypedBooking))
    id = old.start("trip").id
    old.run_due()
    old.abort(id)
    assert findings(new) == {("data-mismatch", (id,))}
    old.run_due()
    assert new.check().ok
