"""A database that refuses, loses or holds up a commit, and rows that cannot be read."""

import time
from collections import Counter

import pytest

from stagework import Action, Actor, Engine, Retry, Stage, StoreError, Timeout, Var, Worker, Workflow
from stagework.store import queries
from stagework.store.database import UNAVAILABLE
from stagework.store.transaction import Transaction
from tests.support.fronts import eventually
from tests.worker.steps import Gate, causes, connect, one_step, sql, until_done


def test_a_refused_group_is_committed_singly_and_no_handler_runs_again(open_engine, url):
    runs = Counter()

    def write(item):
        runs[item.n] += 1
        item.note = "forbidden" if item.n == 70 else "fine"

    flow = one_step(write, on_error="failed")
    engine = open_engine(flow)
    instances = engine.start_many(flow, [{"n": n} for n in range(100)])
    if url.startswith("sqlite"):
        rule = "when instr(new.fields, 'forbidden') begin select raise(abort, 'no'); end"
        sql(url, f"create trigger rule before update on {{t}}instances {rule}")
    else:
        sql(url, "alter table {t}instances add check (strpos(fields, 'forbidden') = 0)")
    with Worker(engine):
        until_done(engine, flow, 99)
        until_done(engine, flow, 1, "failed")
    assert runs == Counter(range(100))
    assert engine.history(instances[70].id)[-1].error.type == "StoreError"


def test_an_instance_that_cannot_be_read_holds_up_no_other(open_engine, url, clock, caplog):
    job = one_step(lambda item: None)
    wait = Workflow("wait", stages=[Stage("wait", timers=[Timeout("up", after="1s", to="done")]), Stage("done")])
    engine = open_engine(job, wait, clock=clock)
    damaged = [engine.start_many(flow, [{}] * 5)[0].id for flow in (job, wait)]
    sql(url, f"update {{t}}instances set state = 'damaged' || state where id in {tuple(damaged)}")
    clock.jump("1s")
    with Worker(engine, concurrency=1):
        for flow in job, wait:
            until_done(engine, flow, 4)
        assert all(id in caplog.text for id in damaged)
        eventually(lambda: stuck(engine) == {(damaged[0], "cannot-read"), (damaged[1], "cannot-evaluate")})
        sql(url, f"update {{t}}instances set state = substr(state, 8) where id in {tuple(damaged)}")
        clock.jump("1m")
        for flow in job, wait:
            until_done(engine, flow, 5)
    assert not stuck(engine)


def test_a_damaged_row_is_named_and_costs_a_list_or_a_bulk_call_only_itself(open_engine, url, clock, caplog):
    flow = Workflow("ask", stages=[Stage("ask", actions=[Action("go", to="done")]), Stage("done")])
    engine = open_engine(flow, clock=clock)
    ids = [one.id for one in engine.start_many(flow, [{}] * 6)]
    engine.fire_many(ids[:3], "go")
    sql(url, f"update {{t}}instances set state = 'damaged' where id in {ids[1], ids[4]}")
    for call in engine.get, engine.erase:
        with pytest.raises(StoreError) as raised:
            call(ids[1])
        assert (raised.value.code, raised.value.instance) == ("cannot-read", ids[1])
    assert [one.id for one in engine.list(flow)] == [ids[0], ids[2], ids[3], ids[5]]
    assert [one.id for one in engine.list(flow, limit=1, after=ids[0])] == [ids[2]]
    assert [task.instance.id for task in engine.inbox(Actor("ann"))] == [ids[3], ids[5]]
    assert {event.instance for event in engine.feed(actor=Actor("olga", ["operator"]))} >= {ids[0], ids[5]}
    assert [one.ok for one in engine.fire_many(ids[3:], "go")] == [True, False, True]
    clock.jump("2d")
    assert engine.prune("1d") == 4 and ids[1] in caplog.text


@pytest.mark.parametrize("damaged", ["purchase", "legal", "security"])
def test_a_damaged_relative_keeps_no_other_family_from_a_reader(open_engine, url, clock, damaged):
    def review(name):
        clear = Action("clear", to="cleared", exclude=Var.acted.clear)  # which reads the other branch
        return Workflow(name, stages=[Stage("open", roles=name, actions=[clear]), Stage("cleared")])

    reviews = Stage("reviews", branches=[review("legal"), review("security")], on_success="done")
    engine = open_engine(Workflow("purchase", stages=[reviews, Stage("done")]), clock=clock)
    ann, lea, olga = Actor("ann"), Actor("lea", ["legal"]), Actor("olga", ["operator"])
    engine.start_many("purchase", [{}] * 2, actor=ann)
    bad, good = ({name: engine.list(name)[n].id for name in ("purchase", "legal", "security")} for n in (0, 1))
    sql(url, f"update {{t}}instances set state = 'damaged' where id = '{bad[damaged]}'")

    assert good["legal"] in [task.instance.id for task in engine.inbox(lea)]
    for actor in ann, lea, olga:
        assert {one.id for one in engine.list(actor=actor)} >= {*good.values()}
        assert {event.instance for event in engine.feed(actor=actor)} >= {*good.values()}
    assert list(engine.list(actor=Actor("eve"))) == list(engine.feed(actor=Actor("eve"))) == []
    assert engine.fire_many([bad["legal"], good["legal"]], "clear", actor=lea)[1].ok


def stuck(engine):
    return {(group.example, group.code) for group in engine.status().incidents}


def test_an_instance_that_cannot_be_written_is_an_incident_and_holds_up_no_other(open_engine, url, clock):
    job = one_step(lambda item: None)
    wait = Workflow("wait", stages=[Stage("wait", timers=[Timeout("up", after="1s", to="done")]), Stage("done")])
    engine = open_engine(job, wait, clock=clock)
    refused = tuple(engine.start_many(flow, [{}] * 5)[0].id for flow in (job, wait))
    if url.startswith("sqlite"):
        rule = f"when new.id in {refused} begin select raise(abort, 'no'); end"
        sql(url, f"create trigger rule before update on {{t}}instances {rule}")
    else:
        sql(url, f"alter table {{t}}instances add check (id not in {refused}) not valid")
    clock.jump("1s")
    engine.run_due()
    assert [engine.counts(flow)["done"] for flow in (job, wait)] == [4, 4]
    assert stuck(engine) == {(refused[0], "cannot-commit"), (refused[1], "cannot-evaluate")}
    assert [group.code for group in engine.incidents(job)] == ["cannot-commit"]


def test_an_instance_locked_by_the_application_holds_up_no_other(postgres_url):
    gate = Gate()
    flow = one_step(gate)
    with Engine(postgres_url, [flow]) as engine, Worker(engine, concurrency=2):
        locked, *_ = engine.start_many(flow, [{}] * 2)
        eventually(lambda: gate.inside == 2)
        with connect(postgres_url) as (connection, prefix):
            connection.execute(f"select 1 from {prefix}instances where id = %s for update", [locked.id])
            gate.open.set()
            engine.start_many(flow, [{}] * 20)
            until_done(engine, flow, 21)
        until_done(engine, flow, 22)
    assert gate.calls == 22


@pytest.mark.parametrize("committed", [True, False])
def test_a_commit_in_doubt_applies_each_result_once_and_strands_no_job(open_engine, monkeypatch, committed):
    """Every other commit of a result or a claim is reported as failed. A stranded job would wait for an hour."""
    attempts, query, leave = [], Transaction.query, Transaction.__aexit__
    exchanges = []

    async def noting(transaction, name, /, **params):
        if name in (queries.jobs._END, queries.jobs._DUE) and transaction not in exchanges:
            exchanges.append(transaction)
        return await query(transaction, name, **params)

    async def doubting(transaction, *exception):
        if transaction not in exchanges[::2]:
            return await leave(transaction, *exception)
        await leave(transaction, *(exception if committed else (StoreError, None, None)))
        raise StoreError("The connection was lost.", code=UNAVAILABLE)

    def flaky(item, ctx):
        attempts.append(ctx.attempt)
        if ctx.attempt < 3:
            raise OSError

    stages = [Stage(name, run=flaky, retry=Retry(3, delay="0s"), on_success=to) for name, to in ("ab", "bc")]
    flow = Workflow("flow", stages=[*stages, Stage("c")])
    engine = open_engine(flow)
    instance = engine.start(flow)
    monkeypatch.setattr(Transaction, "query", noting)
    monkeypatch.setattr(Transaction, "__aexit__", doubting)
    with Worker(engine, lease="1h"):
        until_done(engine, flow, 1, "c")
    assert attempts == [1, 2, 3] * 2
    assert causes(engine, instance) == ["start", *["error", "error", "success"] * 2]


def test_an_outage_longer_than_the_lease_costs_no_running_job(open_engine, url):
    gate = Gate()
    flow = one_step(gate)
    engine = open_engine(flow)
    with Worker(engine, concurrency=4, lease=1):
        instances = engine.start_many(flow, [{}] * 4)
        eventually(lambda: gate.inside == 4)
        with Worker(open_engine(flow), lease=1):
            eventually(lambda: len(sql(url, "select id from {t}workers")) == 2)
            with connect(url) as (connection, prefix):
                connection.execute("begin immediate" if url.startswith("sqlite") else f"lock table {prefix}jobs")
                time.sleep(1.3)
            time.sleep(0.3)
            gate.open.set()
            until_done(engine, flow, 4)
    assert gate.calls == 4
    assert [causes(engine, one) for one in instances] == [["start", "success"]] * 4
