"""On SQLite a batch is decided before the write lock is taken. Whatever happens in between must count."""

from datetime import timedelta

import pytest

from stagework import SYSTEM, Action, Engine, F, Field, NotAvailable, Stage, Timeout, Workflow
from stagework.testing import ManualClock


class Meddling(ManualClock):
    """Lets something happen just after it has told the time, which a batch asks before it decides."""

    meddle = None

    def now(self):
        moment, meddle, self.meddle = super().now(), self.meddle, None
        if meddle:
            meddle()
        return moment


def desk(handler=lambda data: None):
    actions = [Action("count", set={"n": F.n + 1}), Action("close", to="closed"), Action("work", to="working")]
    stages = [
        Stage("open", actions=actions, timers=[Timeout("lapse", after="500ms", to="lapsed")]),
        Stage("working", run=handler, on_success="filing"),
        Stage("filing", run=lambda data: {"seen": data["n"]}, on_success="closed"),
        Stage("closed"),
        Stage("lapsed"),
    ]
    return Workflow("desk", fields=[Field(name, type="integer") for name in ("n", "seen")], stages=stages)


@pytest.fixture
def clock():
    return Meddling()


@pytest.fixture
def engine(sqlite_url, clock):
    with Engine(sqlite_url, [desk()], clock=clock) as engine:
        yield engine


@pytest.fixture
def ids(engine):
    return [one.id for one in engine.start_many("desk", [{"n": 0}] * 3)]


def test_a_write_in_between_is_built_on(engine, clock, ids):
    clock.meddle = lambda: engine.fire(ids[1], "count")
    assert [outcome.instance.fields["n"] for outcome in engine.fire_many(ids, "count")] == [1, 2, 1]
    assert [event.seq for event in engine.history(ids[1])] == [1, 2, 3]


def test_a_move_in_between_refuses_that_member_alone(engine, clock, ids):
    clock.meddle = lambda: engine.fire(ids[0], "close")
    first, *rest = engine.fire_many(ids, "work")
    assert isinstance(first.error, NotAvailable) and all(outcome.ok for outcome in rest)
    assert engine.counts("desk") == {"closed": 1, "working": 2}


def test_a_deadline_in_between_comes_first(engine, clock, ids):
    clock.meddle = lambda: clock.jump(timedelta(milliseconds=600))
    assert not any(outcome.ok for outcome in engine.fire_many(ids, "close"))
    assert engine.counts("desk") == {"lapsed": 3}


def test_a_key_taken_in_between_starts_nothing_twice(engine, clock):
    rivals = []
    clock.meddle = lambda: rivals.append(engine.start("desk", {"n": 0}, key="b"))
    started = engine.start_many("desk", [{"n": 0}] * 3, keys="abc")
    assert started[1].id == rivals[0].id and engine.counts("desk") == {"open": 3}


def test_a_long_wait_for_the_lock_does_not_backdate_a_start(engine, clock):
    clock.meddle = lambda: clock.jump(timedelta(seconds=20))
    assert {one.started_at for one in engine.start_many("desk", [{"n": 0}] * 2)} == {clock.now()}


def test_results_build_on_what_was_written_while_their_handlers_ran(sqlite_url):
    def work(data, ctx):
        if data["n"] % 5 == 4:
            engine.edit(ctx.instance_id, {"n": -1}, actor=SYSTEM)

    with Engine(sqlite_url, [desk(work)], clock=ManualClock()) as engine:
        started = engine.start_many("desk", [{"n": n} for n in range(40)])
        engine.fire_many(started, "work")
        assert engine.run_due() == 80
        assert [engine.get(one.id).fields["seen"] for one in started] == [-1 if n % 5 == 4 else n for n in range(40)]
