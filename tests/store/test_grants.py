"""The manual's grants, under which the application's role cannot change or delete history."""

import re
import secrets
import threading
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest

from stagework import Action, Engine, Field, File, Spawn, Stage, StoreError, Subscription, Timeout, Worker, Workflow
from stagework.testing import advance
from tests.support.fronts import eventually
from tests.support.office import LEASE, PEOPLE, contract
from tests.upkeep.tables import dump, schema_of, server_of

MANUAL = Path(__file__).parents[2] / "docs/databases.md"


def version(expiry):
    part = Workflow("part", stages=[Stage("making", run=lambda data: None, on_success="made"), Stage("made")])
    order = Action("order", to="waiting", undoable=True, spawn=Spawn(part, for_each="[1]"))
    stages = [
        Stage("open", actions=[order, Action("close", to="done", undoable=True)]),
        Stage("waiting", timers=[Timeout("expire", after=expiry, to="done")]),
        Stage("done"),
    ]
    return Workflow("job", fields=[Field("plan", type="file", editable=True)], stages=stages)


@pytest.fixture
def urls(postgres_server):
    """Of the tables' owner, and of the application's role."""
    schema, role = (f"{kind}_{secrets.token_hex(6)}" for kind in ("test", "app"))
    owner = f"{postgres_server}{'&' if '?' in postgres_server else '?'}schema={schema}"
    with Engine(owner) as engine:
        engine.upgrade()
    grants = re.search(r"## History that cannot be changed.*?```sql\n(.*?)```", MANUAL.read_text("utf-8"), re.S)[1]
    with psycopg.connect(postgres_server, autocommit=True) as connection:
        connection.execute(f"create role {role}")
        connection.execute(re.sub(r"\bapp\b", role, grants.replace("stagework", schema)))
        yield owner, f"{owner}&options=-c%20role%3D{role}", role
        connection.execute(f"drop schema {schema} cascade; drop role {role}")


def test_the_applications_role_runs_everything_but_cannot_touch_history(urls, clock):
    owner, app, role = urls
    with Engine(app, [version("1d"), contract], clock=clock, people=PEOPLE.values(), create_tables=False) as engine:
        engine.delegate("u2", "u5")
        engine.fire(engine.start(contract, LEASE, actor=PEOPLE["u1"]), "endorse", actor=PEOPLE["u5"])
        job, spare = (engine.start("job", {"plan": File("a.txt", b"1")}, key=key).id for key in "ab")
        engine.edit(job, {"plan": File("a.txt", b"2")}, idempotency_key="once")
        engine.comment(job, "Looks fine.")
        engine.undo(engine.fire(job, "close"))
        engine.fire(job, "order")
        advance(engine, "2d")
        assert engine.get(job).stage == "done"

    heard = threading.Event()
    audit = Subscription("audit", run=lambda event: heard.set())
    with Engine(app, [version("2d")], subscriptions=[audit], create_tables=False) as engine:
        engine.migrate("job")
        with Worker(engine):
            engine.fire(spare, "order")
            eventually(lambda: heard.is_set() and engine.counts("part") == {"made": 2})
        engine.abort(engine.move(spare, "open"), "Not needed")
        assert engine.feed() and not engine.status().incidents

        before = dump(owner)
        for deleting in lambda: engine.erase(job), lambda: engine.prune(datetime(2100, 1, 1, tzinfo=UTC)):
            with pytest.raises(StoreError, match="permission denied") as refusal:
                deleting()
            assert refusal.value.code == "store-error"
        assert dump(owner) == before

    with psycopg.connect(server_of(owner), autocommit=True) as connection:
        connection.execute(f"set role {role}; set search_path = {schema_of(owner)}")
        changes = ["update events set name = ''", "update event_view set name = ''", "truncate events"]
        tables = "events", "event_view", "files", "file_chunks", "erasures", "instances", "definitions"
        for statement in *changes, "update definitions set document = ''", *(f"delete from {one}" for one in tables):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)
    with Engine(owner) as engine:
        assert engine.erase(job) == 2
