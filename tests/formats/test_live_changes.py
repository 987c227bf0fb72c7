"""A running process whose tables are upgraded or restored under it."""

import random

import psycopg
import pytest

from stagework import Action, Actor, Engine, Stage, StoreError, Timeout, Workflow
from tests.formats.test_fixtures import load
from tests.formats.workflows import article, edition
from tests.upkeep.tables import connect, dump, prefix, server_of

ann = Actor("ann")


def contract(days):
    expire = Timeout("expire", after=f"{days}d", to="signed")
    return Workflow(
        "contract", stages=[Stage("open", actions=[Action("sign", to="signed")], timers=[expire]), Stage("signed")]
    )


def run(url, statement):
    with connect(url) as connection:
        connection.execute(statement.replace("{t}", prefix(url)))


def lose(url, workflow):
    run(url, f"delete from {{t}}definitions where version = '{workflow.version}'")


@pytest.mark.all_variants
@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("insert into {t}format values (999)", "newer-format"),
        ("delete from {t}format where version > 1", "needs-upgrade"),
    ],
)
def test_a_running_process_writes_nothing_once_the_format_is_another(make_engine, url, clock, change, code):
    engine = make_engine(contract(1))
    one = engine.start("contract")
    clock.jump("2d")
    run(url, change)
    stored = dump(url)
    for call in (
        lambda: engine.start("contract"),
        lambda: engine.abort(one.id),
        lambda: engine.erase(one.id),
        engine.run_due,
    ):
        with pytest.raises(StoreError) as refusal:
            call()
        assert refusal.value.code == code
    assert dump(url) == stored


@pytest.mark.parametrize("whose", ["ours", "callers"])
def test_a_start_stores_again_the_definitions_that_a_restore_lost(url, whose):
    with Engine(url, [edition]) as engine, Engine(url) as stranger:
        engine.erase(engine.start(edition))
        run(url, "delete from {t}definitions")
        with connect(url) as connection:
            parent = engine.start(edition, connection=connection if whose == "callers" else None)
        versions = [stranger.graph(one).version for one in (parent, *stranger.list(parent=parent))]
        assert versions == [edition.version, article.version, article.version]


@pytest.mark.all_variants
def test_a_migration_stores_again_the_version_that_a_restore_lost(make_engine, url):
    one = make_engine(contract(1)).start("contract")
    engine = make_engine(contract(2))
    engine.erase(engine.start("contract"))
    lose(url, contract(2))
    assert engine.migrate("contract").migrated == 1
    assert make_engine(contract(3)).fire(one.id, "sign").version == contract(2).version


def test_a_postgres_snapshot_from_before_the_definitions_were_stored_is_not_taken_for_a_restore(postgres_url):
    with Engine(postgres_url, [contract(1)]) as engine, psycopg.connect(server_of(postgres_url)) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute("select 1")
        assert engine.start("contract", connection=connection).stage == "open"


@pytest.mark.all_variants
def test_an_instance_whose_version_is_lost_costs_only_itself(make_engine, url):
    orphan = make_engine(contract(1)).start("contract")
    lose(url, contract(1))
    engine = make_engine(contract(2))
    sound = engine.start("contract")
    assert [one.id for one in engine.list("contract")] == [orphan.id, sound.id]
    assert (engine.get(orphan.id).stage, len(engine.history(orphan.id))) == ("open", 1)
    assert [task.instance.id for task in engine.inbox(ann)] == [sound.id]
    assert [(one.kind, one.examples) for one in engine.check().findings] == [("missing-version", (orphan.id,))]
    outcomes = engine.fire_many([orphan.id, sound.id], "sign")
    assert [one.error and one.error.code for one in outcomes] == ["missing-version", None]
    assert engine.erase(orphan.id) == 1


def widest(length, seed):
    """Text of four bytes to a character, which does not compress."""
    return "".join(map(chr, random.Random(seed).choices(range(0x20000, 0x2A600), k=length)))


@pytest.mark.all_variants
def test_the_longest_names_and_keys_fit_every_index(make_engine):
    name, stage, role, actor = widest(200, 1), widest(200, 2), widest(200, 3), widest(500, 4)
    remind = Timeout(widest(200, 5), after="0s", run=lambda data: None)
    waiting = Stage(stage, actions=[Action("go", to="gone", roles=[role])], timers=[remind])
    engine = make_engine(Workflow(name, stages=[waiting, Stage("gone")]))
    who, key = Actor(actor, roles=[role]), widest(500, 6)
    started = [
        engine.start(name, key=key).id,
        engine.start(name, actor=who, idempotency_key=key).id,
        engine.start(name, actor=Actor(actor[:-1]), idempotency_key=key).id,
        engine.start_many(name, [{}], actor=who, idempotency_key=key[:490])[0].id,
    ]
    assert (len(set(started)), engine.find(name, key).id) == (4, started[0])
    assert engine.start(name, actor=who, idempotency_key=key).id == started[1]
    assert engine.run_due() and len(engine.inbox(who)) == 4
    for _ in range(2):
        assert engine.fire(started[0], "go", actor=who, idempotency_key=key).stage == "gone"


def test_a_long_key_of_the_first_format_is_still_found(url):
    load(url, 1)
    actor, key = "語" * 500, "鍵" * 500  # they fitted PostgreSQL's index, because they compress
    owner = "from {t}keys where scope = 'key:edition'"
    run(url, f"insert into {{t}}keys select 'request:edition:{actor}', '{key}', instance, null {owner}")
    with Engine(url, [edition]) as engine:
        assert engine.start(edition, actor=Actor(actor), idempotency_key=key).key == "parent"
