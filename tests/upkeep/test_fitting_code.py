"""After a migration's `data` function, only code that understands the new values runs an instance's jobs."""

from contextlib import ExitStack

import pytest

from stagework import Action, Activity, Engine, Field, Stage, Timeout, Transition, Worker, Workflow
from tests.support.fronts import eventually


def release(number, ran):
    def step(data):
        ran.append((number, data["amount"]))

    note = Activity("note", actions=[Action("note", when=True, run=step, status="done")])
    stages = [
        Stage("charge", run=step, on_success="book"),
        Stage("book", run=step, on_success="wait"),
        Stage("wait", actions=[Action("end", to="done")], timers=[Timeout("late", after=f"{number}h", to="note")]),
        Stage("note", activities=[note], transitions=[Transition("done")]),
        Stage("done"),
    ]
    return Workflow("order", fields=[Field("amount", type=int, input=True)], stages=stages)


@pytest.fixture
def open_engines(url):
    """What has run, and the engines of three releases."""
    ran = []
    with ExitStack() as stack:
        yield ran, [stack.enter_context(Engine(url, [release(number, ran)])) for number in (1, 2, 3)]


def in_cents(fields):
    fields["amount"] *= 100


def in_euros(fields):
    fields["amount"] //= 100


def test_older_code_leaves_the_jobs_of_every_later_stage_and_the_triggers(make_engine, clock):
    ran = []
    old, new, newer = (make_engine(release(number, ran)) for number in (1, 2, 3))
    old.start("order", {"amount": 5})
    new.migrate("order", data=in_cents)
    old.start("order", {"amount": 7})
    old.run_due()
    assert ran == [(1, 7)] * 2
    newer.run_due()
    clock.jump("3h")
    old.run_due()
    assert ran[2:] == [(3, 500), (3, 500), (1, 7)]
    new.run_due()
    assert ran[5:] == [(2, 500)]
    assert new.counts("order") == {"done": 2}


def test_a_rollback_gives_the_jobs_to_the_code_rolled_back_to_and_to_later_releases(open_engines):
    ran, (old, new, newer) = open_engines
    old.start("order", {"amount": 5})
    new.migrate("order", data=in_cents)
    old.migrate("order", data=in_euros, downgrade=True)
    assert new.run_due() == 0
    assert newer.run_due() == 2
    old.start("order", {"amount": 6})
    newer.migrate("order", data=in_cents)
    old.migrate("order", downgrade=True)  # with no `data`, the operator says that the values fit
    assert old.run_due() == 2
    assert ran == [(3, 5), (3, 5), (1, 600), (1, 600)]


def test_status_shows_the_jobs_that_only_older_workers_could_take(open_engines):
    ran, (old, new, _) = open_engines
    old.start("order", {"amount": 5})
    new.migrate("order", data=in_cents)
    with Worker(old):
        eventually(lambda: old.status().workers)
        assert [one.place for one in old.status().unserved] == ["order.charge"]
        with Worker(new):
            eventually(lambda: new.counts("order") == {"wait": 1})
    assert ran == [(2, 500)] * 2
