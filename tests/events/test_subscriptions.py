"""Subscriptions get every event, in order, whatever they or their workers do."""

import asyncio
import logging
import threading
from datetime import timedelta

import pytest

from stagework import (
    Engine,
    Field,
    InvalidInput,
    NotAvailable,
    NotFound,
    Retry,
    RetryLater,
    Subscription,
    Worker,
    Workflow,
)
from tests.events.kit import assert_whole_and_in_order, closed, job, keys, ticket
from tests.support.fronts import advance, eventually
from tests.upkeep.tables import connect


class Receiver:
    """It raises `error`, while there is one, for the events that `fails_on`."""

    def __init__(self, error=None, fails_on=lambda event: True):
        self.got, self.calls, self.error, self.fails_on = [], 0, error, fails_on

    def __call__(self, event):
        self.calls += 1
        if self.error and self.fails_on(event):
            raise self.error
        self.got.append(event)
        return "ignored"


def status_of(engine, name):
    return next(one for one in engine.status().subscriptions if one.name == name)


@pytest.mark.all_variants
def test_it_gets_what_any_engine_commits_after_it_was_first_stored(make_engine):
    plain = make_engine(ticket, job)
    closed(plain)
    every, awaited, chosen, batches = Receiver(), [], [], []

    async def on_the_loop(event):
        await asyncio.sleep(0)
        awaited.append(event)

    subscriptions = [
        Subscription("every", run=every),
        Subscription("awaited", run=on_the_loop),
        Subscription("chosen", run=chosen.append, workflow=ticket, causes="action"),
        Subscription("batches", run=batches.append, batch=4),
    ]
    engine = make_engine(ticket, job, subscriptions=subscriptions)
    engine.start(job)
    engine.start(job)
    id = closed(plain)
    engine.run_due()
    assert every.got == awaited == engine.feed()[2:] == batches[0] + batches[1]
    assert [len(batch) for batch in batches] == [4, 2]
    assert keys(chosen) == [(id, 2)]
    assert make_engine(ticket, job, subscriptions=subscriptions).run_due() == 0
    assert engine.next_due() is None and status_of(engine, "chosen").behind_since is None


def test_run_due_also_does_the_work_that_a_subscription_makes(url):
    follow = Subscription("follow", run=lambda event: engine.start(job), workflow=ticket, causes=["action"])
    with Engine(url, [ticket, job], subscriptions=[follow]) as engine:
        closed(engine)
        assert engine.run_due() == 2
        assert engine.counts(job) == {"done": 1}


def test_it_hears_nothing_of_an_open_transaction(url):
    got = []
    with Engine(url, [ticket], subscriptions=[Subscription("all", run=got.append)]) as engine:
        engine.run_due()
        with connect(url) as connection:
            closed(engine, connection=connection)
            engine.run_due(connection=connection)
            connection.rollback()
        engine.run_due()
    assert got == []


@pytest.mark.all_variants
def test_one_that_fails_holds_up_nothing_and_later_gets_what_it_missed(make_engine, clock):
    down, well = Receiver(OSError("Down."), lambda event: event.seq == 2), Receiver()
    retry = Retry(3, delay="10s", max_delay="1h")
    engine = make_engine(job, subscriptions=[Subscription("down", down, retry=retry), Subscription("well", well)])
    began = clock.now()
    engine.start_many(job, [{}] * 3)
    engine.run_due()
    assert engine.counts(job) == {"done": 3} and len(well.got) == 6 and len(down.got) == 3
    status = status_of(engine, "down")
    assert (status.failures, status.failure.message, status.instance) == (1, "Down.", well.got[3].instance)
    assert status.behind_since == began and status.retry_at == engine.next_due() > began
    advance(engine, "30m")
    assert status_of(engine, "down").failures == 3  # and from here on, once in `max_delay`
    down.error = None
    advance(engine, "1h")
    assert down.got == well.got
    assert status_of(engine, "down").failure is None


@pytest.mark.all_variants
def test_retry_later_is_no_failure(make_engine, clock):
    receiver = Receiver(RetryLater("1h"))
    engine = make_engine(ticket, subscriptions=[Subscription("busy", receiver)])
    closed(engine)
    advance(engine, "59m")
    assert (receiver.calls, status_of(engine, "busy").failures) == (1, 0)
    receiver.error = None
    advance(engine, "1m")
    assert len(receiver.got) == 2


@pytest.mark.all_variants
def test_an_operator_can_retry_at_once_or_skip_an_event(make_engine):
    receiver = Receiver(SystemExit(), lambda event: event.seq == 1)
    engine = make_engine(ticket, subscriptions=[Subscription("picky", receiver)])
    id = closed(engine)
    with pytest.raises(NotAvailable):
        engine.retry_subscription("picky", skip=True)
    with pytest.raises(NotFound):
        engine.retry_subscription("pciky")
    engine.run_due()
    engine.retry_subscription("picky")
    engine.run_due()
    assert (receiver.calls, receiver.got) == (2, [])
    engine.retry_subscription("picky", skip=True)
    engine.run_due()
    assert keys(receiver.got) == [(id, 2)]


@pytest.mark.all_variants
def test_prune_keeps_just_what_is_undelivered_and_says_for_whom(make_engine, clock, caplog):
    old = make_engine(ticket, job, subscriptions=[Subscription("removed", Receiver(), workflow=ticket)])
    closed(old)
    old.run_due()
    engine = make_engine(ticket, job)
    kept = closed(engine)
    engine.start(job)
    engine.run_due()
    clock.jump("2d")
    with caplog.at_level(logging.WARNING):
        assert engine.prune("1d", dry_run=True) == engine.prune("1d") == 2
    assert [one.id for one in engine.list()] == [kept] and "'removed'" in caplog.text
    status = status_of(engine, "removed")
    assert not status.served and status.behind_since == clock.now() - timedelta(days=2)
    engine.drop_subscription("removed")
    assert engine.prune("1d") == 1 and engine.status().subscriptions == ()


@pytest.mark.all_variants
def test_an_erasure_is_delivered_in_place_of_the_erased_events(make_engine):
    got = []
    engine = make_engine(ticket, subscriptions=[Subscription("all", got.append)])
    engine.erase(id := closed(engine), reason="Asked")
    engine.run_due()
    assert [(one.instance, one.cause, one.reason) for one in got] == [(id, "erase", "Asked")]


def test_workers_share_it_and_one_that_hangs_takes_no_slot(url):
    got, release, stuck = [], threading.Event(), []

    def hang(event):
        stuck.append(event)
        release.wait()

    subscriptions = [Subscription("all", got.append), Subscription("hangs", hang)]
    with Engine(url, [job], subscriptions=subscriptions) as engine:
        with Worker(engine, concurrency=1, grace=0.05), Worker(engine, concurrency=1, grace=0.05):
            for _ in range(10):
                engine.start_many(job, [{}] * 10)
            eventually(lambda: len(got) >= 200 and stuck and status_of(engine, "all").served)
            assert status_of(engine, "hangs").worker and len(stuck) == 1
        assert_whole_and_in_order(engine, got)
        assert status_of(engine, "hangs").worker is None
        release.set()
        engine.run_due()
        assert stuck[-200:] == got


def test_a_worker_that_stops_at_once_cancels_the_call_quietly_and_leaves_no_thread(url, caplog):
    began, before = threading.Event(), set(threading.enumerate())

    async def hang(event):
        began.set()
        await asyncio.Event().wait()

    with Engine(url, [ticket], subscriptions=[Subscription("hangs", hang)]) as engine:
        with Worker(engine) as worker:
            engine.start(ticket)
            assert began.wait(30)
            worker.stop(now=True)
        assert "stagework-subscription" not in {thread.name for thread in set(threading.enumerate()) - before}
        assert (status_of(engine, "hangs").worker, status_of(engine, "hangs").failures) == (None, 0)
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


def test_a_worker_keeps_it_while_events_come_and_then_lets_go(url):
    got = []

    def start_another(event):
        got.append(event)
        if len(got) < 5:
            engine.start(ticket)

    with Engine(url, [ticket], subscriptions=[Subscription("chain", start_another)]) as engine, Worker(engine):
        engine.start(ticket)
        eventually(lambda: len(got) == 5 and status_of(engine, "chain").worker is None)
        assert status_of(engine, "chain").behind_since is None
        assert_whole_and_in_order(engine, got)


@pytest.mark.parametrize("kind", ["blocking", "async"])
def test_a_time_limit_ends_a_call_that_hangs(sqlite_url, kind):
    release = threading.Event()

    async def sleep(event):
        await asyncio.sleep(60)

    run = sleep if kind == "async" else lambda event: release.wait()
    with Engine(sqlite_url, [ticket], subscriptions=[Subscription("s", run, retry=Retry(time_limit="20ms"))]) as engine:
        closed(engine)
        engine.run_due()
        release.set()
        assert status_of(engine, "s").failure.code == "time-limit"


def test_a_lease_that_has_run_out_is_taken_over_and_its_holder_stores_nothing(url, clock):
    entered, release, got = threading.Event(), threading.Event(), []

    def freeze(event):
        entered.set()
        release.wait()
        raise OSError

    with (
        Engine(url, [ticket], clock=clock, subscriptions=[Subscription("s", freeze)]) as frozen,
        Engine(url, [ticket], clock=clock, subscriptions=[Subscription("s", got.append)]) as engine,
    ):
        closed(engine)
        thread = threading.Thread(target=frozen.run_due)
        thread.start()
        entered.wait()
        assert engine.run_due() == 0
        clock.jump("31s")
        assert engine.run_due() == 2
        release.set()
        thread.join()
        assert got == engine.feed() and status_of(engine, "s").failures == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: [Subscription("", print)],
        lambda: [Subscription("s", "print")],
        lambda: [Subscription("s", print, causes="acton")],
        lambda: [Subscription("s", print, causes=[])],
        lambda: [Subscription("s", print, workflow="tiket")],
        lambda: [Subscription("s", print, retry=Retry(0))],
        lambda: [Subscription("s", print, batch=0)],
        lambda: [Subscription("s", print), Subscription("s", print)],
        lambda: [print],
    ],
)
def test_a_faulty_subscription_is_refused(sqlite_url, make):
    with pytest.raises(InvalidInput):
        Engine(sqlite_url, [ticket], subscriptions=make())


def test_large_events_are_read_a_few_at_a_time(sqlite_url):
    essay = Workflow("essay", fields=[Field("text", type=str, input=True)], stages=ticket.stages)
    batches = []
    with Engine(sqlite_url, [essay], subscriptions=[Subscription("all", run=batches.append, batch=100)]) as engine:
        engine.start_many(essay, [{"text": "x" * 900_000}] * 7)
        engine.run_due()
        assert list(map(len, batches)) == [5, 2]
        assert_whole_and_in_order(engine, batches[0] + batches[1])
        assert len(engine.feed()) == 7


def test_a_damaged_event_holds_up_no_other(sqlite_url):
    receiver = Receiver()
    with Engine(sqlite_url, [ticket], subscriptions=[Subscription("all", run=receiver)]) as engine:
        closed(engine)
        with connect(sqlite_url) as connection:
            connection.execute("update stagework_events set detail = '{' where seq = 1")
        engine.run_due()
    assert [(one.cause, one.error and one.error.code) for one in receiver.got] == [
        ("start", "cannot-read"),
        ("action", None),
    ]
