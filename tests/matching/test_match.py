"""`Match` in the place of an instance, and messages that come before anything matches."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from stagework import Actor, Conflict, Engine, Forbidden, InvalidInput, Match, NotAvailable, NotFound, Refused
from tests.matching.purchases import SUPPLIER, purchase
from tests.support.refusals import refused
from tests.upkeep.tables import connect, dump

A = Match(purchase, number="A")


def note(engine, text, match=A, **options):
    return engine.send(match, "note", {"text": text}, **{"actor": SUPPLIER} | options)


def unmatched(engine):
    return [(one.workflow, one.tenant, one.waiting, one.expired) for one in engine.status().unmatched]


@pytest.mark.all_variants
def test_a_match_stands_for_its_instance(make_engine):
    engine = make_engine(purchase)
    one = engine.start(purchase, {"number": "A"}, key=7)
    assert engine.get(A) == engine.get(instance=Match("purchase", key="7")) == engine.bind(purchase).get(A) == one
    assert engine.history(A) == engine.history(one)
    outcomes = engine.fire_many([A, Match(purchase, number="Z")], "order")
    assert [(found.ok, type(found.error)) for found in outcomes] == [(True, type(None)), (False, NotFound)]
    for _ in range(2):  # the repeat finds it, though the value has gone
        assert engine.edit(A, {"number": "B"}, idempotency_key="once").id == one.id
    with refused(NotFound, "no-match", field="number"):
        engine.abort(A)


def test_every_call_that_takes_an_instance_takes_a_match(sqlite_url):
    with Engine(sqlite_url, [purchase]) as engine:
        for name, method in inspect.getmembers(engine, inspect.ismethod):
            if name != "send" and next(iter(inspect.signature(method).parameters), None) == "instance":
                with refused(NotFound, "no-match"):
                    method(A)


@pytest.mark.parametrize("wanted", [{}, {"key": 1, "number": "A"}, {"wanted": "A"}, {"number": 7}, {"number": None}])
def test_a_match_that_could_never_fit_is_refused(sqlite_url, wanted):
    with Engine(sqlite_url, [purchase]) as engine, pytest.raises(InvalidInput):
        note(engine, "lost", Match(purchase, **wanted))


def test_early_messages_are_delivered_once_and_in_order(make_engine, url):
    engine = make_engine(purchase)
    one = engine.start(purchase, {"wanted": "A"}).id
    for text in "1", "2", "1", "3":
        assert note(engine, text, idempotency_key=text, reason="webhook") is None
    with refused(Conflict, "key-reused"):
        note(engine, "other", idempotency_key="1")
    assert unmatched(engine) == [("purchase", None, 3, 0)]
    engine.fire(one, "order")
    engine.run_due()
    assert note(engine, "2", idempotency_key="2").fields["notes"] == ["1", "2", "3"]
    assert note(engine, "3", one, idempotency_key="3").fields["notes"] == ["1", "2", "3"]
    assert [(e.actor.id, e.reason) for e in engine.history(one) if e.cause == "send"] == [("acme", "webhook")] * 3
    engine.edit(one, {"number": "B"})
    assert note(engine, "1", idempotency_key="1").id == one
    assert engine.start(purchase, {"number": "A"}).fields["notes"] == []
    assert dump(url)["unmatched_messages"] == []


def test_a_message_waits_for_a_key_and_then_for_its_stage(make_engine):
    engine, order = make_engine(purchase), Match(purchase, key="order-1")
    note(engine, "early", order)
    assert engine.find(purchase, "order-1") is None
    _, one = engine.start_many(purchase, [{}, {}], keys=["order-0", "order-1"])
    assert engine.start(purchase, key="order-1").id == one.id
    engine.send(Match(purchase, number="B"), "delivered", actor=SUPPLIER)
    done = engine.fire(order, "number", {"number": "B"})
    assert (done.stage, done.fields["notes"], unmatched(engine)) == ("done", ["early"], [])


def test_a_move_that_delivered_a_message_cannot_be_undone(make_engine):
    engine = make_engine(purchase)
    note(engine, "early")
    one = engine.fire(engine.start(purchase), "number", {"number": "A"})
    with refused(NotAvailable, "nothing-to-undo"):
        engine.undo(one)


def test_a_message_outlives_a_commit_that_is_rolled_back(url):
    with Engine(url, [purchase]) as engine:
        note(engine, "early")
        with connect(url) as connection:
            connection.execute("begin") if url.startswith("sqlite") else None
            engine.start(purchase, {"number": "A"}, connection=connection)
            connection.rollback()
        assert engine.fire(engine.start(purchase), "number", {"number": "A"}).fields["notes"] == ["early"]


@pytest.mark.parametrize("field", ["number", "key"])
def test_a_message_that_races_with_the_commit_that_sets_the_value_arrives_once(url, field):
    with Engine(url, [purchase]) as engine, ThreadPoolExecutor(3) as pool:
        ready = Barrier(3)

        def send(match):
            ready.wait()
            note(engine, "paid", match, idempotency_key="once")

        def start(value):
            ready.wait()
            return engine.start(purchase, {"number": value}, key=value)

        for value in "ABCDEFGHIJ":
            match = Match(purchase, **{field: value})
            for call in [pool.submit(send, match), pool.submit(start, value), pool.submit(send, match)]:
                call.result()
            assert engine.fire(match, "number").fields["notes"] == ["paid"]
        assert unmatched(engine) == []


def test_a_sender_waits_for_an_open_transaction_that_has_set_the_value(postgres_url):
    with Engine(postgres_url, [purchase]) as engine, ThreadPoolExecutor(1) as pool:
        one = engine.start(purchase)
        with connect(postgres_url) as connection, connect(postgres_url) as observer:
            connection.execute("select 1")
            engine.fire(one, "number", {"number": "A"}, connection=connection)
            sent = pool.submit(note, engine, "paid")
            blocked = "select from pg_locks where not granted and %s = any(pg_blocking_pids(pid))"
            while not sent.done() and not observer.execute(blocked, [connection.info.backend_pid]).fetchall():
                pass
        assert sent.result().fields["notes"] == ["paid"]


def test_messages_expire_and_are_limited(make_engine, clock, url, monkeypatch):
    monkeypatch.setattr("stagework.engine.calls.unmatched.MAX_UNMATCHED", 3)
    engine = make_engine(purchase)
    note(engine, "brief", ttl="1h")
    note(engine, "lasting")
    note(engine, "stray", Match(purchase, key="Z"), ttl="1h")
    with refused(Refused, "too-many-unmatched", limit=3):
        note(engine, "surplus", Match(purchase, key="Y"))
    clock.jump("2h")
    assert unmatched(engine) == [("purchase", None, 1, 2)]
    engine.prune("1m")
    assert unmatched(engine) == [("purchase", None, 1, 0)]
    assert len(dump(url)["keys"]) == 1
    note(engine, "late", ttl="1h")
    clock.jump("2h")
    assert engine.fire(engine.start(purchase), "number", {"number": "A"}).fields["notes"] == ["lasting"]


def test_a_message_that_could_never_be_delivered_is_refused_at_once(make_engine):
    engine = make_engine(purchase)
    with refused(Forbidden, "role-needed"):
        note(engine, "forged", actor=Actor("eve"))
    with refused(NotAvailable, "no-stage-offers"):
        engine.send(A, "nothing")
    with pytest.raises(InvalidInput):
        note(engine, 7)
    assert unmatched(engine) == []


def test_a_message_waits_for_its_own_tenant(make_engine):
    engine = make_engine(purchase)
    for match in A, Match(purchase, key="k"):
        note(engine, "ours", match, actor=Actor("acme", ["supplier"], tenant="ours"))
    assert unmatched(engine) == [("purchase", "ours", 2, 0)]
    assert engine.status(actor=Actor("ops", ["operator"], tenant="theirs")).unmatched == ()
    for tenant, notes in ("theirs", []), ("ours", ["ours", "ours"]):
        one = engine.start(purchase, {"number": "A"}, key="k", tenant=tenant)
        assert engine.fire(one, "number").fields["notes"] == notes
    with refused(InvalidInput, "tenant-needed"):
        engine.send(Match(purchase, number="B"), "order")
