"""Pruning, erasing and exporting."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest

from stagework import (
    SYSTEM,
    Action,
    Activity,
    Actor,
    Effect,
    Engine,
    F,
    Field,
    Guard,
    InvalidInput,
    NotFound,
    Requirement,
    Spawn,
    Stage,
    Start,
    StoreError,
    Subscription,
    Transition,
    Var,
    Worker,
    Workflow,
)
from tests.support.fronts import eventually
from tests.upkeep.tables import connect, dump, mentions

ann = Actor("ann")
note = Field("note", type=str)
ticket = Workflow(
    "ticket",
    fields=[note, Field("about", type="subject", types=["customer"])],
    start=Start(requirements=[Requirement("one", type="singleSubject")]),
    stages=[
        Stage(
            "open",
            guards=[Guard("freeze", id_refs=F.about)],
            actions=[
                Action("close", to="closed"),
                Action("mail", to="closed", effects=[Effect("letter")]),
                Action("ring", effects=[Effect("call", bindings={"note": F.note})]),
            ],
        ),
        Stage("closed"),
    ],
)
split = Action("split", when=True, spawn=Spawn(ticket, for_each="[1, 2]", with_={"note": F.note}))
gather = Action("gather", when="count($subworkflows[status == 'active']) == 0", status="done")
case = Workflow(
    "case",
    fields=[note],
    stages=[
        Stage(
            "open",
            activities=[Activity("tickets", actions=[split, gather, Action("drop", status="skipped")])],
            transitions=[Transition("closed")],
        ),
        Stage("closed"),
    ],
)
opening = Action("open", when=True, spawn=Spawn(case, for_each="['a', 'b']", with_={"note": Var.row}))
stop = Action("stop", status="done")
campaign = Workflow(
    "campaign",
    stages=[
        Stage("on", activities=[Activity("cases", actions=[opening, stop])], transitions=[Transition("off")]),
        Stage("off"),
    ],
)
TRACE = {"erasures", "feed"}  # the tables that keep an erased instance's id, to say that it was erased
customers = {"customer": lambda id: {"id": id}}


@pytest.mark.all_variants
def test_pruning_takes_only_what_finished_long_ago_and_frees_its_keys(make_engine, url, clock):
    engine = make_engine(ticket, case, documents=customers)
    about = {"about": {"type": "customer", "id": "c-77"}}
    old = engine.start(ticket, about, key="k", actor=ann)
    engine.fire(old.id, "close", actor=Actor("b" * 300), idempotency_key="once")
    aborted = engine.abort(engine.start(ticket))
    waiting, slow, mailing = engine.start_many(ticket, [{}] * 3)
    engine.fire(mailing, "mail")
    clock.jump("730d")
    engine.fire(slow, "close")
    clock.jump("10d")

    engine.feed("now")  # which gives the feed's rows their positions
    stored = dump(url)
    assert (engine.prune("30d", dry_run=True), engine.prune("30d", workflow=case)) == (2, 0)
    assert dump(url) == stored
    assert engine.prune("30d", actor=SYSTEM) == 2
    assert mentions(url, old.id) == mentions(url, aborted.id) == mentions(url, "c-77") == set()
    assert engine.counts(ticket) == {"open": 1, "closed": 2}
    assert engine.get(waiting.id) == waiting
    assert engine.start(ticket, {"note": "another"}, key="k").id != old.id

    assert engine.prune(clock.now() - timedelta(days=10)) == 0
    assert engine.prune(clock.now()) == 1
    engine.complete_effect(mailing.id, "letter")
    assert engine.prune("0s") == 1
    for bad in datetime(2030, 1, 1), None, "-1d":
        with pytest.raises(InvalidInput):
            engine.prune(bad)
    with pytest.raises(NotFound, match="Did you mean 'ticket'"):
        engine.prune("1d", workflow="tickets")


def test_a_family_is_pruned_whole_or_not_at_all(make_engine, url, clock):
    engine = make_engine(campaign)
    root = engine.fire(engine.start(campaign), "stop")
    *others, last = engine.list(ticket)
    engine.fire_many(others, "close")
    engine.fire(last.parent, "drop")
    clock.jump("100d")
    assert engine.prune("30d") == 0  # a grandchild still runs
    engine.fire(last.id, "close")
    assert engine.prune("30d") == 0  # and now it has only just finished
    clock.jump("100d")
    assert engine.prune("30d", workflow=ticket) == 0
    assert engine.prune("30d", workflow=campaign, dry_run=True) == engine.prune("30d", workflow=campaign) == 7
    assert mentions(url, root.id) == mentions(url, last.id) == set()
    assert engine.counts(campaign) == engine.counts(case) == engine.counts(ticket) == {}


def test_two_pruners_under_load_leave_no_orphans(url):
    step = Workflow("step", stages=[Stage("do", run=lambda data: None, on_success="done"), Stage("done")])
    fan = Action("fan", when=True, spawn=Spawn(step, for_each="[1, 2]"))
    first = Stage("wait", activities=[Activity("all", actions=[fan, gather])], transitions=[Transition("done")])
    batch = Workflow("batch", stages=[first, Stage("done")])

    def prune():
        with Engine(url) as pruner:
            deleted = 0

            def sweep():
                nonlocal deleted
                deleted += pruner.prune("0s")
                return starting.done() and not pruner.counts("batch")

            eventually(sweep, 90)
            return deleted

    def start():
        for n in range(10):
            engine.start_many(batch, [{}] * 30, keys=range(n * 30, n * 30 + 30), actor=ann)

    with Engine(url, [batch, ticket]) as engine, Worker(engine), ThreadPoolExecutor(3) as pool:
        waiting = engine.start(ticket)
        stored = dump(url)
        starting = pool.submit(start)
        assert sum(pruner.result() for pruner in [pool.submit(prune), pool.submit(prune)]) == 900
        assert (engine.get(waiting.id), engine.counts(step)) == (waiting, {})
    now = dump(url)
    # By now the worker may have indexed the ticket. Each table comes with the column that names the instance.
    indexes = {"search_values": 1, "search_terms": 2, "search_coverage": 2}
    assert {name for name in now if now[name] != stored[name]} <= {"tallies", "workers", "feed", *indexes}
    assert {row[column] for name, column in indexes.items() for row in now[name]} == {waiting.id}
    assert {entry[0] for *_, entries in now["feed"] for entry in json.loads(entries) if entry} == {waiting.id}


@pytest.mark.all_variants
def test_erasing_leaves_nothing_of_an_instance_in_any_table(make_engine, url):
    engine = make_engine(ticket, documents=customers)
    data = {"note": "a secret", "about": {"type": "customer", "id": "c-77"}}
    one, other = engine.start(ticket, data, key="zoe@example.com", actor=Actor("zoe")), engine.start(ticket)
    engine.fire(one.id, "ring", actor=Actor("yan"), idempotency_key="ring-1")
    assert mentions(url, one.id) == {"instances", "events", "jobs", "keys", "lookups", "search_coverage", "feed"}

    with Engine(url, [ticket]) as joining, connect(url) as connection:
        assert joining.erase(one.id, connection=connection) == 1
        connection.rollback()
    assert engine.erase(one, actor=ann) == 1
    assert [text for text in ("a secret", "c-77", "zoe", "yan") if mentions(url, text)] == []
    assert mentions(url, one.id) == TRACE
    assert (engine.counts(ticket), engine.get(other.id)) == ({"open": 1}, other)
    engine.check_write("customer", "c-77")
    with pytest.raises(NotFound):
        engine.erase(one.id)
    assert engine.erase(one.id, idempotency_key="again") == 0


def test_erasing_drops_what_a_subscriptions_failure_quotes(make_engine, url):
    delivered = []

    def post(events):
        if secrets := [event.changes for event in events if event.changes.get("note")]:
            raise ValueError(f"Refused: {secrets}")
        delivered.extend(event.cause for event in events)

    engine = make_engine(ticket, documents=customers, subscriptions=[Subscription("crm", run=post, batch=10)])
    first, second = engine.start(ticket), engine.start(ticket, {"note": "a secret"})
    engine.run_due()
    assert "subscriptions" in mentions(url, "a secret")

    engine.erase(second)
    [crm] = engine.status().subscriptions
    assert mentions(url, "a secret") == set()
    assert (crm.failures, crm.failure.type, crm.instance) == (1, "ValueError", first.id)
    engine.retry_subscription("crm")
    engine.run_due()
    assert delivered == ["start", "erase"]


def test_erasing_takes_descendants_and_the_parent_stops_waiting_for_them(make_engine, url):
    engine = make_engine(campaign)
    root = engine.start(campaign)
    first, second = engine.list(parent=root.id)
    gone = engine.list(parent=first.id)
    assert engine.erase(first.id) == 3
    assert mentions(url, gone[0].id) == TRACE
    assert "1 running child." in engine.explain(root.id).waiting_for

    closed, running = engine.list(parent=second.id)
    engine.fire(closed, "close")
    engine.erase(running.id, actor=ann, reason="On request")
    event = next(event for event in engine.history(second.id) if event.cause == "erase")
    assert (event.input, event.actor, event.reason) == ({"id": running.id}, ann, "On request")
    assert engine.counts(case) == engine.counts(ticket) == {"closed": 1}
    assert engine.erase(root.id) == 3


def test_the_result_of_an_erased_instances_job_brings_nothing_back(url):
    def erase_itself(data, ctx):
        engine.erase(ctx.instance_id)
        return {"note": "a secret"}

    flow = Workflow("flow", fields=[note], stages=[Stage("a", run=erase_itself, on_success="b"), Stage("b")])
    with Engine(url, [flow]) as engine:
        id = engine.start(flow).id
        engine.run_due()
    assert mentions(url, id) == TRACE
    assert mentions(url, "a secret") == set()


def test_export_writes_a_line_for_each_instance_with_its_history(make_engine, tmp_path):
    engine = make_engine(case)
    engine.start_many(ticket, [{"note": f"línea\n{n}"} for n in range(260)], context={"source": "web"})
    busy = engine.start(ticket)
    engine.abort(engine.start(case))
    for n in range(45):
        engine.edit(busy.id, {"note": str(n)}, actor=SYSTEM)

    steps = []
    assert engine.export(tmp_path / "all.jsonl", progress=lambda *at: steps.append(at)) == 264
    assert steps[-1] == (264, 264)
    lines = {one["id"]: one for one in map(json.loads, (tmp_path / "all.jsonl").read_text("utf-8").splitlines())}
    assert len(lines) == 264
    for one in engine.list(ticket, limit=1)[0], engine.get(busy.id):
        expected = {**one.to_dict(), "context": one.context, "history": [e.to_dict() for e in engine.history(one.id)]}
        assert lines[one.id] == json.loads(json.dumps(expected))

    assert engine.export(file := io.StringIO(), ticket, stage="open", status="aborted", history=False) == 2
    assert ["history" in json.loads(line) for line in file.getvalue().splitlines()] == [False, False]
    for arguments in {"workflow": "tickt"}, {"workflow": ticket, "stage": "opn"}, {"status": "done"}:
        with pytest.raises((NotFound, InvalidInput)):
            engine.export(tmp_path / "none.jsonl", **arguments)
    assert not (tmp_path / "none.jsonl").exists()
    with pytest.raises(InvalidInput, match="text"):
        engine.export(io.BytesIO())


def test_export_writes_a_very_long_history_in_parts(sqlite_url):
    with Engine(sqlite_url, [ticket]) as engine:
        id = engine.start(ticket).id
        with connect(sqlite_url) as connection:
            for n in range(1100):
                engine.edit(id, {"note": str(n)}, actor=SYSTEM, connection=connection)
        engine.export(file := io.StringIO())
    assert [event["seq"] for event in json.loads(file.getvalue())["history"]] == list(range(1, 1102))


def test_large_families_are_pruned_a_few_to_a_commit(sqlite_url):
    leaf = Workflow("leaf", stages=[Stage("on", transitions=[Transition("off", when=True)]), Stage("off")])
    grow = Action("grow", to="grown", spawn=Spawn(leaf, for_each=str(list(range(600)))))
    tree = Workflow("tree", stages=[Stage("seed", actions=[grow]), Stage("grown")])
    with Engine(sqlite_url, [tree]) as engine:
        *_, last = engine.fire_many(engine.start_many(tree, [{}] * 3), "grow")
        with connect(sqlite_url) as connection:
            connection.execute(
                f"create trigger veto before delete on stagework_instances when old.id = '{last.id}' "
                "begin select raise(abort, 'Not this one'); end"
            )
        assert engine.prune("0s", dry_run=True) == 1803
        with pytest.raises(StoreError):
            engine.prune("0s")
        assert (engine.counts(tree), engine.counts(leaf)) == ({"grown": 1}, {"off": 600})
