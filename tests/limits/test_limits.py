"""Rates and concurrency, with and without keys."""

import random
import sqlite3
import threading
from collections import Counter, defaultdict
from contextlib import closing
from datetime import timedelta
from decimal import Decimal

import pytest

from stagework import (
    SYSTEM,
    Action,
    DefinitionError,
    Effect,
    Engine,
    Every,
    F,
    Field,
    Limit,
    Retry,
    Spawn,
    Stage,
    Timeout,
    Worker,
    Workflow,
)
from stagework.testing import advance
from tests.support.fronts import eventually

FIELDS = [Field("supplier", type=str, editable=True), Field("n", type=int)]


def limited(run, limit, name="order", **options):
    stage = Stage("send", run=run, limit=limit, on_success="done", **options)
    return Workflow(name, fields=FIELDS, stages=[stage, Stage("done")])


class Calls(list):
    """A handler that notes the second, the supplier and the number of each attempt."""

    def __init__(self, clock):
        self.clock, self.start = clock, clock.now()

    def run(self, data, ctx):
        self.append(((self.clock.now() - self.start).total_seconds(), ctx.fields["supplier"], ctx.fields["n"]))

    @property
    def seconds(self):
        return [second for second, *_ in self]


@pytest.fixture
def calls(clock):
    return Calls(clock)


def test_a_rate_is_a_sliding_window_and_shows_its_state(make_engine, clock, calls):
    flow = limited(calls.run, Limit("erp", rate="3/s"))
    engine = make_engine(flow)
    engine.start(flow)
    assert engine.run_due() == 1
    clock.jump("600ms")
    *_, last = engine.start_many(flow, [{}] * 6)
    assert engine.run_due() == 2
    opens = calls.start + timedelta(seconds=1)
    [status] = engine.status().limits
    assert (status.name, status.rate, status.attempts, status.waiting, status.opens_at) == ("erp", "3/s", 3, 4, opens)
    explained = engine.explain(last)
    assert explained.waits[0].code == "rate-limit"
    assert "the limit 'erp' of 3/s" in explained.waiting_for[0]
    assert explained.next_at == engine.next_due() == opens
    for _ in range(8):
        clock.jump("200ms")
        engine.run_due()
    assert calls.seconds == [0, 0.6, 0.6, 1, 1.6, 1.6, 2]


def test_stages_timers_effects_and_retries_of_two_workflows_share_one_limit(sqlite_url, clock, calls):
    def flaky(data, ctx):
        calls.run(data, ctx)
        if ctx.attempt == 1:
            raise OSError

    erp = Limit("erp", rate="1/m")
    waiting = Stage(
        "wait",
        actions=[Action("tell", effects=[Effect("mail", run=calls.run, limit=erp)]), Action("end", to="done")],
        timers=[
            Timeout("late", after="1s", run=calls.run, limit="erp"),
            Every("poll", interval="1s", max_fires=1, run=calls.run, limit=erp),
        ],
    )
    other = Workflow("other", fields=FIELDS, stages=[waiting, Stage("done")])
    flow = limited(flaky, erp, retry=Retry(attempts=2, delay="1s"))
    with Engine(sqlite_url, [flow, other], clock=clock) as engine:
        engine.start(flow)
        engine.fire(engine.start(other), "tell")
        advance(engine, "1h")
    assert calls.seconds == [0, 60, 120, 180, 240]


def test_each_key_has_the_rate_to_itself_and_keeps_its_order(make_engine, clock, calls):
    flow = limited(calls.run, Limit("erp", rate="2/s", per=F.supplier))
    engine = make_engine(flow)
    acme = engine.start_many(flow, [{"supplier": "acme", "n": n} for n in range(6)])
    engine.start_many(flow, [{"supplier": "bolt"}, {}, {}, {}])
    assert engine.run_due() == 5
    assert [(one.place, one.due) for one in engine.status().backlog] == [("order.send", 5)]
    assert "for each supplier" in engine.explain(acme[-1]).waiting_for[0]
    engine.abort(acme[2])
    clock.jump("1s")
    engine.start(flow, {"supplier": "acme", "n": 6})
    assert engine.run_due() == 3
    clock.jump("1s")
    assert engine.run_due() == 2
    assert sorted((n, at) for at, supplier, n in calls if supplier == "acme") == [
        *((0, 0), (1, 0), (3, 1), (4, 1), (5, 2), (6, 2))
    ]
    assert (engine.next_due(), engine.status().backlog) == (None, ())


@pytest.mark.parametrize("has_code", [True, False])
def test_a_waiting_job_whose_key_is_edited_leaves_the_former_keys_queue(make_engine, calls, has_code):
    engine = make_engine(limited(calls.run, Limit("supplier", rate="1/day", per=F.supplier)))
    *_, last = engine.start_many("order", [{"supplier": "Acme", "n": n} for n in range(3)])
    assert engine.run_due() == 1
    (engine if has_code else make_engine()).edit(last.id, {"supplier": "Globex"}, actor=SYSTEM)
    assert engine.run_due() == 1
    assert calls == [(0, "Acme", 0), (0, "Globex", 2)]


def test_a_compensation_counts_against_the_key_that_its_step_had(make_engine, calls):
    limit = Limit("supplier", rate="1/m", per=F.supplier)
    stages = [
        Stage("send", run=calls.run, compensate=calls.run, limit=limit, on_success="sent"),
        Stage("sent", actions=[Action("close", to="done")]),
        Stage("done"),
    ]
    engine = make_engine(Workflow("order", fields=FIELDS, stages=stages))
    id = engine.start("order", {"supplier": "Acme"}, inline=True).id
    engine.edit(id, {"supplier": "Globex"}, actor=SYSTEM)
    engine.abort(id)
    assert (engine.run_due(), engine.explain(id).waits[0].code) == (0, "rate-limit")
    engine.clock.jump("1m")
    engine.run_due()
    assert calls == [(0, "Acme", None), (60, "Acme", None)]


def test_a_parent_names_the_limit_that_its_branches_wait_for(make_engine, calls):
    def around(name, *branches):
        return Workflow(name, stages=[Stage("open", branches=list(branches), on_success="done"), Stage("done")])

    whole = around("whole", around("part", Spawn(limited(calls.run, Limit("erp", rate="1/m")), for_each="[1, 2, 3]")))
    engine = make_engine(whole)
    id = engine.start(whole).id
    assert engine.run_due() == 1
    explained = engine.explain(id)
    assert [(wait.code, wait.params.get("limit")) for wait in explained.waits] == [
        ("rate-limit", "erp"),
        ("branches", None),
    ]


def test_equal_values_are_one_key(sqlite_url, clock):
    stage = Stage("send", run=lambda data: None, limit=Limit("erp", rate="1/s", per="price"), on_success="done")
    flow = Workflow("order", fields=[Field("price", type=Decimal)], stages=[stage, Stage("done")])
    with Engine(sqlite_url, [flow], clock=clock) as engine:
        engine.start_many(flow, [{"price": Decimal(price)} for price in ("10.5", "10.50", "11")])
        assert engine.run_due() == 2


@pytest.mark.parametrize("seed", range(3))
def test_no_window_is_overfull_and_nothing_waits_in_vain(url, clock, calls, seed):
    flow = limited(calls.run, [Limit("all", rate="5/s"), Limit("each", rate="3/2s", per=F.supplier)])
    chance, started = random.Random(seed), Counter()
    with Engine(url, [flow], clock=clock) as engine:
        for _ in range(25):
            rows = [{"supplier": chance.choice("aaabbcd")} for _ in range(chance.choice([0, 0, 1, 6]))]
            engine.start_many(flow, rows, priority=chance.choice([0, 0, 1]))
            started.update(row["supplier"] for row in rows)
            engine.run_due()
            now = (clock.now() - calls.start).total_seconds()
            in_all = sum(at > now - 1 for at in calls.seconds)
            in_each = Counter(supplier for at, supplier, _ in calls if at > now - 2)
            assert in_all <= 5
            assert max(in_each.values(), default=0) <= 3
            waiting = started - Counter(supplier for _, supplier, _ in calls)
            assert in_all == 5 or all(in_each[supplier] == 3 for supplier in waiting)
            clock.jump(timedelta(seconds=chance.choice([0.25, 0.5, 1])))


@pytest.mark.parametrize("after", [None, Limit("erp", rate="100/s"), Limit("erp", rate="100/s", per=F.supplier)])
def test_waiting_jobs_follow_the_limit_in_todays_code(sqlite_url, clock, calls, after):
    before = limited(calls.run, Limit("erp", rate="1/d", per=F.supplier))
    with Engine(sqlite_url, [before], clock=clock) as engine:
        engine.start_many(before, [{"supplier": supplier} for supplier in "aaabb"])
        assert engine.run_due() == 2
    with Engine(sqlite_url, [limited(calls.run, after)], clock=clock) as engine:
        assert engine.run_due() == 3
        assert engine.next_due() is None


def test_the_keys_that_are_idle_are_forgotten(url, clock, calls):
    flow = limited(calls.run, Limit("erp", rate="1/h", concurrency=1, per=F.supplier))
    with Engine(url, [flow], clock=clock) as engine:
        for supplier, pause in ("a", "45m"), ("b", "30m"), ("c", "0s"):
            engine.start(flow, {"supplier": supplier})
            assert engine.run_due() == 1
            clock.jump(pause)
        engine.start_many(flow, [{"supplier": "a"}, {"supplier": "b"}])
        assert engine.run_due() == 1


def test_workers_share_a_concurrency_for_each_key_and_waiting_jobs_hold_no_slot(url):
    inside, most, lock, gate = Counter(), defaultdict(int), threading.Lock(), threading.Event()

    def send(data, ctx):
        supplier = ctx.fields["supplier"]
        with lock:
            inside[supplier] += 1
            most[supplier] = max(most[supplier], inside[supplier])
        assert supplier == "quick" or gate.wait(20)
        with lock:
            inside[supplier] -= 1

    flow = limited(send, Limit("erp", concurrency=2, per=F.supplier))
    with Engine(url, [flow]) as engine, Engine(url, [flow]) as other:
        held = engine.start_many(flow, [{"supplier": supplier} for supplier in "ab" * 15])
        engine.start_many(flow, [{"supplier": "quick"}] * 10)
        with Worker(engine, concurrency=3), Worker(other, concurrency=3):
            eventually(lambda: engine.counts(flow).get("done") == 10 and inside.total() == 4)
            assert engine.explain(held[-1]).waits[0].code == "concurrency-limit"
            assert [(one.running, one.waiting) for one in engine.status().limits] == [(4, 26)]
            gate.set()
            eventually(lambda: engine.counts(flow).get("done") == 40)
    assert (most["a"], most["b"]) == (2, 2)


def test_racing_workers_share_a_rate(url, clock, calls):
    flow = limited(calls.run, Limit("erp", rate="7/s"))
    with Engine(url, [flow], clock=clock) as engine, Engine(url, [flow], clock=clock) as other:
        engine.start_many(flow, [{}] * 21)
        with Worker(engine, concurrency=2), Worker(other, concurrency=2):
            for done in 7, 14, 21:
                eventually(lambda: engine.counts(flow).get("done") == done)  # noqa: B023
                clock.jump("1s")
    assert Counter(calls.seconds) == {0: 7, 1: 7, 2: 7}


def test_tenants_take_turns_under_a_limit(sqlite_url, clock, calls):
    flow = limited(calls.run, Limit("erp", rate="1/s"))
    with Engine(sqlite_url, [flow], clock=clock) as engine:
        engine.start_many(flow, [{"supplier": "large"}] * 9, tenant="large", priority=9)
        clock.jump("1ms")
        engine.start_many(flow, [{"supplier": "small"}] * 2, tenant="small")
        advance(engine, "3s")
        assert engine.tenant("small").status().limits == ()
    assert [supplier for _, supplier, _ in calls] == ["large", "small"] * 2


def test_an_inline_call_keeps_to_the_limit(sqlite_url, clock, calls):
    flow = limited(calls.run, Limit("erp", rate="1/s"))
    with Engine(sqlite_url, [flow], clock=clock) as engine:
        assert [engine.start(flow, inline=True).stage for _ in range(2)] == ["done", "send"]
        assert engine.run_due() == 0


def test_a_document_spells_a_limit(tmp_path):
    (tmp_path / "order.yaml").write_text("""
name: order
fields: [{name: supplier, type: string, editable: true}, {name: n, type: integer}]
stages:
- {name: send, run: true, onSuccess: done, limit: {name: erp, rate: 60 / 60 seconds, per: supplier}}
- name: done
""")
    flow = limited(lambda data: None, Limit("erp", rate="60/m", per=F.supplier))
    loaded = Workflow.load(tmp_path / "order.yaml")
    assert loaded.graph.limits["order.send"][0].is_like(flow.graph.limits["order.send"][0])
    assert Workflow.from_dict(flow.to_dict()).version == flow.version


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        (Limit("erp"), "limits nothing"),
        ("erp", "limits nothing"),
        ("5/s", "is a rate, and a limit needs a name too"),
        (Limit("erp", rate=5), "'5/s'"),
        (Limit("erp", rate="0/s"), "from 1 to"),
        (Limit("erp", rate="5/fortnight"), "not a usable rate"),
        (Limit("erp", rate="5/0s"), "from a millisecond"),
        (Limit("erp", concurrency=0), "from 1 to"),
        (Limit("erp", rate="5/s", per=F.suplier), "supplier"),
        (Limit("erp", rate="5/s", per="$now"), "now"),
        ([Limit("erp", rate="5/s"), Limit("erp", rate="6/s")], "declared differently"),
        ([Limit("a", rate="5/s", per=F.n), Limit("b", rate="6/s", per=F.n)], "Only one"),
    ],
)
def test_a_limit_that_cannot_work_is_refused(limit, words):
    with pytest.raises(DefinitionError, match=words) as raised:
        limited(lambda data: None, limit)
    assert raised.value.problems[0].path.startswith("stages[send].limit")


def test_a_limit_needs_a_handler_and_one_declaration(sqlite_url):
    erp = Limit("erp", rate="5/s")
    with pytest.raises(DefinitionError, match="runs no code"):
        Workflow("w", stages=[Stage("a", timers=[Timeout("t", after="1s", to="b", limit=erp)]), Stage("b")])
    with pytest.raises(DefinitionError, match="belongs to an automatic stage"):
        Workflow("w", stages=[Stage("a", limit=erp, actions=[Action("go", to="b")]), Stage("b")])
    with pytest.raises(DefinitionError, match="Another workflow"):
        Engine(sqlite_url, [limited(print, erp), limited(print, Limit("erp", rate="9/s"), "other")])


def test_the_jobs_that_have_ended_are_not_read_again_for_each_new_one(sqlite_url, calls):
    flow = limited(calls.run, Limit("erp", concurrency=2))
    with Engine(sqlite_url, [flow]) as engine, closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as db:
        engine.start_many(flow, [{}] * 20)
        assert engine.run_due() == 20
        assert db.execute("select count(*) from stagework_limit_holders").fetchone()[0] <= 2
