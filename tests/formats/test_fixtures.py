"""Every format that was ever released still opens, and its instances run to their end."""

from datetime import timedelta

import pytest

from stagework import Actor, Conflict, Engine, Forbidden, GuardDenied
from stagework.testing import ManualClock, advance
from tests.events.kit import assert_whole_and_in_order, read_on
from tests.formats.make_fixture import FOLDER, SCHEMA, START
from tests.formats.workflows import DOCUMENTS, WORKFLOWS, Order
from tests.support.refusals import refused
from tests.upkeep.tables import connect, dump, is_sqlite, prefix, schema_of

FORMATS = sorted({int(path.name[:3]) for path in FOLDER.iterdir()})
ann, bob, cy = Actor("ann", roles=["editor"]), Actor("bob", roles=["editor"]), Actor("cy")


def load(url, number):
    script = (FOLDER / f"{number:03}.{'sqlite' if is_sqlite(url) else 'postgres'}.sql").read_text(encoding="utf-8")
    with connect(url) as connection:
        if is_sqlite(url):
            connection.executescript(script)
        else:
            connection.autocommit = True
            connection.execute(script.replace(SCHEMA, schema_of(url)))


def test_every_format_has_its_fixtures(sqlite_url):
    with Engine(sqlite_url) as engine:
        assert list(range(1, engine.upgrade()[1] + 1)) == FORMATS


def test_the_latest_fixture_was_made_by_the_migrations_as_they_stand():
    with Engine(f"postgresql://unused/unused?schema={SCHEMA}") as engine:
        script = engine.upgrade_sql()
    fixture = (FOLDER / f"{FORMATS[-1]:03}.postgres.sql").read_text(encoding="utf-8")
    is_current = script in fixture
    assert is_current, "Run `python -m tests.formats.make_fixture`."


@pytest.mark.parametrize("number", FORMATS)
def test_instances_in_every_kind_of_state_run_to_their_end(url, number):
    load(url, number)
    clock = ManualClock(START + timedelta(hours=2))
    with Engine(url, WORKFLOWS, documents=DOCUMENTS, clock=clock) as engine:
        assert engine.upgrade()[0] == number
        assert engine.check().ok
        roots = {one.id: engine.history(one.id)[0].actor for one in engine.list() if not one.parent}
        by_ann = [id for id, actor in roots.items() if actor and actor.id == "ann"]
        assert by_ann and [one.id for one in engine.list(where="$starter.id == 'ann' && $parent == null")] == by_ann
        begun = engine.feed(limit=5)
        finish_articles(engine)
        finish_orders(engine)
        assert_whole_and_in_order(engine, begun + read_on(engine, begun.next)[0])

        assert engine.list(status="running") == []
        for one in engine.list():
            assert [event.seq for event in engine.history(one.id)] == list(range(1, len(engine.history(one.id)) + 1))
            folded = engine.state_at(one.id, clock.now())
            assert (folded.stage, folded.status, folded.fields) == (one.stage, one.status, one.fields)
        assert engine.counts("order") == {"deliver": 1, "closed": 2, "expired": 5}
        assert engine.prune("0s") == 14
    assert {name for name, rows in dump(url).items() if rows} == {
        "definitions",
        "format",
        "tallies",
        "feed",
        "feed_state",
    }


@pytest.mark.parametrize("was_dropped", [False, True])
def test_a_vote_of_the_first_format_counts_only_if_that_release_still_counted_it(url, was_dropped):
    load(url, 1)
    if was_dropped:  # as by a change to any field, or by a migration to another stage
        with connect(url) as connection:
            votes = '"votes":{"vote/agree":["ann"]},'
            connection.execute(f"update {prefix(url)}instances set state = replace(state, '{votes}', '')")
    with Engine(url, WORKFLOWS, documents=DOCUMENTS, clock=ManualClock(START + timedelta(hours=2))) as engine:
        review = engine.find("article", "review").id
        assert (review in [task.id for task in engine.inbox(ann) if task.activity == "vote"]) == was_dropped
        engine.refresh(review)
        engine.comment(review, "Any news?", actor=cy)
        assert engine.fire(review, "agree", actor=bob).activities["vote"] == ("active" if was_dropped else "done")


def finish_orders(engine):
    def order(key):
        return engine.find("order", key)

    assert order("queued").data == Order("queued")
    assert engine.start("order", Order("aborted"), key="aborted", context={"shop": 7}).status == "aborted"
    assert engine.fire(order("completed").id, "sign", actor=ann, idempotency_key="signed-once").stage == "closed"
    with pytest.raises(Conflict):
        engine.abort(order("completed").id, idempotency_key="signed-once")
    assert (order("incident").incident.message, order("timers").data.reminders) == ("No card.", 1)

    assert engine.run_due() == 1  # the queued job alone: a lease that is live, and each delay, is kept
    assert engine.retry_incidents() == 1
    advance(engine, "10d")
    assert (order("backing-off").stage, order("backing-off").data.attempt) == ("closed", 2)  # by its early message
    for key in "running", "lost":
        assert [event.cause for event in engine.history(order(key))].count("lost") == 1
    for key in "running", "lost", "queued", "incident", "timers":
        assert (order(key).stage, order(key).data.reminders, order(key).data.beats) == ("expired", 1, 3)


def finish_articles(engine):
    undone = engine.undo(engine.find("article", "undoable"))
    assert (undone.stage, undone.fields["headline"]) == ("draft", "Draft")
    engine.abort(undone)

    review = engine.find("article", "review")
    assert (review.fields["mood"], review.activity_fields) == ("calm", {"proof": {"typos": 3}})
    assert engine.list(subject=("page", "review")) == [review]
    assert engine.took_part(review, ann)
    assert (review.id, "proof") in [(task.id, task.activity) for task in engine.inbox(cy)]
    with pytest.raises(GuardDenied):
        engine.check_write("page", "review")
    with refused(Forbidden, "task-held", holder="cy"):
        engine.fire(review.id, "pass", actor=bob)
    engine.fire(review.id, "pass", actor=cy)
    assert engine.fire(review.id, "agree", actor=bob).stage == "published"
    engine.check_write("page", "review")

    assert engine.find("article", "effect").effects[0].input == {"text": "Stop press " * 800}
    engine.fire(engine.list(parent=engine.find("edition", "parent"), status="running")[0], "rush")
    assert engine.find("edition", "parent").stage == "out"
    for one in engine.list("article"):
        for effect in one.effects:
            engine.complete_effect(one.id, effect.key, {"link": "/1"})
