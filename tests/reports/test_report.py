import random
import sqlite3
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from stagework import Action, Engine, F, Field, InvalidInput, NotFound, Stage, Timeout, Workflow
from stagework.engine.calls.reporting import selection
from stagework.reports import Deadline, counting
from stagework.reports.distribution import Distribution
from stagework.testing import ManualClock, advance
from tests.formats.make_fixture import START
from tests.formats.test_fixtures import load
from tests.reports.kit import ANN, FAY, HOUR, MIA, OPS, claim, four_claims


@pytest.fixture
def engine(sqlite_url, clock):
    with Engine(sqlite_url, [claim], clock=clock) as engine:
        yield engine


def ids(instances):
    return [one.id for one in instances]


def test_every_figure_and_its_instances(make_engine, clock, monkeypatch):
    monkeypatch.setattr(selection, "WINDOW", 3)
    engine = make_engine(claim)
    paid, rejected, aborted, waiting = four_claims(engine, clock)
    engine.comment(paid.id, "Later than its end")
    report = engine.report(claim, by="team")

    assert (report.started, report.finished, report.completed, report.aborted, report.waiting) == (4, 3, 2, 1, 1)
    duration, review = report.duration, report.stages["review"]
    assert (duration.stays, duration.p50_seconds, duration.p90_seconds) == (3, 4 * HOUR, 6 * HOUR)
    assert (review.stays, review.mean_seconds, review.waiting) == (3, pytest.approx(11 / 3 * HOUR), 1)
    assert (review.oldest_seconds, report.stages["paid"].stays) == (10 * HOUR, 0)
    assert report.moves == {("review", "paying"): 1, ("paying", "paid"): 1, ("review", "rejected"): 1}
    assert report.deadlines == {"answer": Deadline(met=1, missed=2)}
    assert {value: one.started for value, one in report.groups.items()} == {"a": 2, "b": 1, None: 1}

    def behind(figure, **how):
        return ids(engine.report_instances(claim, figure, **how))

    assert behind("finished") == ids([paid, rejected, aborted])
    assert behind("finished", at_least=4 * HOUR, under=6 * HOUR) == behind("aborted") == [aborted.id]
    assert behind("waiting", stage="review") == behind("started", by="team") == [waiting.id]
    assert behind("met") == behind("moves", stage="review", to="paying") == behind("stays", stage="paying") == [paid.id]
    assert behind("missed", deadline="answer") == ids([rejected, waiting])
    assert behind("started", by="amount", group="10.5") == ids([paid, rejected])
    first = engine.report_instances(claim, "started", limit=3)
    assert (len(first), behind("started", after=first.next)) == (3, [waiting.id])


def test_a_period_has_what_ended_in_it_and_what_waits_now(engine, clock):
    began = clock.now()
    four_claims(engine, clock)
    report = engine.report(claim, since=began + timedelta(hours=3), until=began + timedelta(hours=6))
    assert (report.started, report.finished, report.waiting) == (0, 2, 1)
    assert (report.moves, report.deadlines["answer"]) == ({("paying", "paid"): 1}, Deadline(0, 0))
    assert report.stages["paying"].p50_seconds == 2 * HOUR  # all of it, though it began before the period
    assert [(one.since.hour, one.finished) for one in report.timeline] == [(3, 1), (4, 1), (5, 0)]
    assert engine.report(claim, since="5h").moves == {("review", "rejected"): 1}
    assert engine.report(claim, until=date(2030, 1, 1)).started == 0
    assert engine.report(claim, until="2030-01-01", zone="America/New_York").started == 4
    always = engine.report(claim, since=datetime.min.replace(tzinfo=UTC), until=datetime.max.replace(tzinfo=UTC))
    assert sum(one.started for one in always.timeline) == 4


def test_days_begin_in_the_reports_zone(engine, clock):
    engine.start(claim)
    clock.jump("100d")
    report = engine.report(claim, zone="Europe/Berlin")
    assert report.granularity == "week"
    assert {(one.since.weekday(), one.since.hour) for one in report.timeline} == {(6, 23), (6, 22)}


def test_where_and_by(engine, clock):
    four_claims(engine, clock)
    report = engine.report(claim, where=F.amount > 5, by=F.amount)
    assert {value: one.finished for value, one in report.groups.items()} == {Decimal("10.5"): 2, Decimal(2000): 1}
    assert (report.started, report.waiting) == (3, 0)
    assert report.to_dict()["groups"][1]["value"] == "2000"


def test_a_split_finds_values_of_any_type_and_size(url):
    values = {"flag": True, "ratio": 0.1, "big": 2**50, "who": {"kind": "person", "id": "mia"}, "essay": "é" * 9_000}
    fields = [Field(name, type="actor" if name == "who" else type(value)) for name, value in values.items()]
    stages = [Stage("open", actions=[Action("close", to="done")]), Stage("done")]
    with Engine(url, [Workflow("mixed", fields=fields, stages=stages)]) as engine:
        engine.start_many("mixed", [values, values | {"essay": None}, {}])
        for name, value in (values | {"who": "mia"}).items():
            started = {repr(group): one.started for group, one in engine.report("mixed", by=name).groups.items()}
            assert started == ({repr(value): 1, "None": 2} if name == "essay" else {repr(value): 2, "None": 1})


def test_an_undone_end_is_no_end(engine, clock):
    _, rejected, _, _ = four_claims(engine, clock)
    engine.undo(rejected.id, actor=MIA)
    report = engine.report(claim)
    assert (report.finished, report.stages["rejected"].stays, report.moves["rejected", "review"]) == (2, 0, 1)


def test_an_actor_gets_the_figures_of_what_they_see(engine, clock):
    paid, *_ = four_claims(engine, clock)
    engine.start(claim, tenant="acme")
    for actor, started in (ANN, 1), (MIA, 3), (OPS, 4), (None, 5):
        assert engine.report(claim, actor=actor).started == len(engine.list(claim, actor=actor)) == started
    assert engine.tenant("acme").report(claim).started == 1
    assert ids(engine.report_instances(claim, "started", actor=ANN)) == [paid.id]
    for actor, groups, found in (OPS, [None], 0), (MIA, [None], 0), (FAY, ["DE1"], 4):
        assert list(engine.report(claim, by="iban", actor=actor).groups) == groups
        assert engine.report(claim, where=F.iban == "DE1", actor=actor).started == found
        assert len(engine.report_instances(claim, "started", by="iban", group="DE1", actor=actor)) == found


def test_former_names_count_under_the_present_one(sqlite_url, clock):
    def release(name, **former):
        stages = [Stage(name, actions=[Action("close", to="done")], **former), Stage("done")]
        return Engine(sqlite_url, [Workflow("ticket", stages=stages)], clock=clock)

    with release("first") as engine:
        closed, migrated = engine.start_many("ticket", [{}, {}])
        clock.jump("1h")
        engine.fire(closed, "close")
    with release("second", was="first") as engine:
        engine.migrate("ticket", dry_run=False)
        engine.start("ticket")
        clock.jump("1h")
        engine.fire(migrated.id, "close")
    with release("third", was="second") as engine:
        report = engine.report("ticket")
    third = report.stages["third"]
    assert (list(report.stages), report.moves) == (["third", "done"], {("third", "done"): 2})
    assert (third.stays, third.max_seconds, third.waiting) == (2, 2 * HOUR, 1)


def test_timeouts_of_every_kind(sqlite_url, clock):
    due = Field("due", type=datetime, editable=True, visible=["finance"])
    opened = Stage(
        "open",
        actions=[Action("ask", to="asked"), Action("close", to="done")],
        timers=[Timeout("expire", after="10h", to="done"), Timeout("promised", field="due", run=lambda data: None)],
    )
    ticket = Workflow(
        "ticket",
        fields=[due],
        timers=[Timeout("resolve", after="3h", paused_in="asked"), Timeout("total", after="3h")],
        stages=[opened, Stage("asked", actions=[Action("close", to="done")]), Stage("done")],
    )
    with Engine(sqlite_url, [ticket], clock=clock) as engine:
        paused, postponed, _ = engine.start_many(ticket, [{}, *[{"due": clock.now() + timedelta(hours=2)}] * 2])
        engine.fire(paused, "ask")
        engine.edit(postponed, {"due": clock.now() + timedelta(hours=8)})
        advance(engine, "4h")
        engine.fire_many([paused.id, postponed.id], "close")
        wanted = {"resolve": (1, 2), "total": (0, 3), "expire": (2, 0), "promised": (1, 1)}
        assert engine.report(ticket).deadlines == {name: Deadline(*counts) for name, counts in wanted.items()}
        advance(engine, "9h")
        wanted["expire"] = 2, 1
        assert engine.report(ticket).deadlines == {name: Deadline(*counts) for name, counts in wanted.items()}
        assert engine.report(ticket, actor=OPS).deadlines["promised"] == Deadline(0, 0)  # its date is hidden


@pytest.mark.no_tables
def test_it_covers_what_format_1_stored(url):
    load(url, 1)
    with Engine(url, clock=ManualClock(START + timedelta(hours=2))) as engine:
        engine.upgrade()
        for name in engine.stored_workflows():
            report, stats = engine.report(name), engine.stats(name)
            assert report.started == len(engine.list(name)) == report.finished + report.waiting
            assert {stage: one.stays for stage, one in report.stages.items() if one.stays} == {
                stage: one.stays for stage, one in stats.items() if one.stays
            }


def test_it_sees_the_callers_own_transaction(engine, sqlite_url):
    engine.start(claim)
    connection = sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))
    connection.execute("begin")
    engine.start(claim, connection=connection)
    assert (engine.report(claim, connection=connection).started, engine.report(claim).started) == (2, 1)
    connection.close()


def test_percentiles_stay_close_in_buckets():
    rng, distribution, everything = random.Random(1), Distribution(), []
    for _ in range(5):
        distribution.values += (some := [int(rng.lognormvariate(20, 3)) for _ in range(2_000)])
        everything += some
        distribution.compact()
    found = distribution.durations()
    for seconds, rank in (found.p50_seconds, 5_000), (found.p90_seconds, 9_000), (found.max_seconds, 10_000):
        assert 1 <= seconds / (sorted(everything)[rank - 1] / 1e6) < 1.004
    assert sum(band.count for band in found.spread) == 10_000


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({"by": "teem"}, "Did you mean 'team'"),
        ({"by": "team"}, "more than 2 values"),
        ({"since": datetime(2030, 1, 1)}, "no time zone"),
        ({"since": "yesterday"}, "how long ago"),
        ({"since": "1d", "until": "2d"}, "ends before it begins"),
        ({"zone": "Mars/Base"}, "no time zone 'Mars/Base'"),
        ({"where": F.teem == "a"}, "teem"),
    ],
)
def test_bad_input_is_refused(engine, clock, how, words, monkeypatch):
    monkeypatch.setattr(counting, "MAX_GROUPS", 2)
    four_claims(engine, clock)
    with pytest.raises(InvalidInput, match=words):
        engine.report(claim, **how)


def test_a_misspelt_name_is_no_empty_result(engine):
    with pytest.raises(NotFound, match="no workflow"):
        engine.report("clam")
    with pytest.raises(NotFound, match="Did you mean 'review'"):
        engine.report_instances(claim, "waiting", stage="revew")
    with pytest.raises(InvalidInput, match="does not apply"):
        engine.report_instances(claim, "started", stage="review")
    assert engine.report(claim).duration.p50_seconds is None


def test_an_instance_ends_when_its_steps_have_been_undone(sqlite_url, clock):
    stages = [
        Stage("book", run=lambda fields: None, compensate=lambda fields: None, on_success="open"),
        Stage("open", actions=[Action("cancel", to="cancelled")], timers=[Timeout("answer", after="2h")]),
        Stage("cancelled", rollback=True),
    ]
    with Engine(sqlite_url, [Workflow("trip", stages=stages)], clock=clock) as engine:
        cancelled, aborted = ids(engine.start_many("trip", [{}, {}]))
        engine.run_due()
        clock.jump("1h")
        engine.fire(cancelled, "cancel")
        engine.abort(aborted)
        clock.jump("2h")
        engine.run_due()
        report = engine.report("trip")
        assert (report.completed, report.aborted, report.waiting, report.duration.max_seconds) == (1, 1, 0, 3 * HOUR)
        assert (report.stages["open"].total_seconds, report.deadlines["answer"]) == (2 * HOUR, Deadline(1, 0))


def ticket_with(name, hours=1, **former):
    stage = Stage(name, actions=[Action("close", to="done")], timers=[Timeout("answer", after=f"{hours}h")], **former)
    return Workflow("ticket", stages=[stage, Stage("done")])


def test_a_rename_that_was_rolled_back_leaves_older_instances_under_the_present_name(sqlite_url, clock):
    for release in ticket_with("review"), ticket_with("review", hours=2), ticket_with("legal", was="review"):
        with Engine(sqlite_url, [release], clock=clock) as engine:
            engine.start("ticket")
    with Engine(sqlite_url, [ticket_with("review", hours=2)], clock=clock) as engine:
        stages = engine.report("ticket").stages
    assert {name: stage.waiting for name, stage in stages.items()} == {"review": 2, "legal": 1, "done": 0}


def test_a_stay_that_a_migration_ends_counts_under_the_present_name(sqlite_url, clock):
    with Engine(sqlite_url, [ticket_with("review")], clock=clock) as engine:
        engine.start("ticket")
    clock.jump("2h")
    with Engine(sqlite_url, [ticket_with("legal", was="review")], clock=clock) as engine:
        engine.migrate("ticket", stages={"review": "done"})
        report = engine.report("ticket")
    assert (list(report.stages), report.moves) == (["legal", "done"], {("legal", "done"): 1})
    assert (report.stages["legal"].total_seconds, report.deadlines["answer"]) == (2 * HOUR, Deadline(0, 1))
