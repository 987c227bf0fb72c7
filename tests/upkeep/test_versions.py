"""Old and new code side by side, and the check that tells beforehand what a deploy would break."""

import os
import re
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest

from stagework import Action, DefinitionError, Effect, Engine, NotAvailable, Stage, Timeout, Workflow
from tests.support.fronts import advance, eventually
from tests.support.refusals import refused
from tests.upkeep import releases
from tests.upkeep.tables import dump, is_sqlite, schema_of


@contextmanager
def worker(url, release, journal):
    command = [sys.executable, "-m", "tests.upkeep.releases", url, release]
    environment = {**os.environ, "JOURNAL": str(journal)}
    process = subprocess.Popen(command, env=environment, cwd=Path(__file__).parents[2])
    try:
        yield
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()


def test_a_rolling_deploy_runs_every_step_once(url, tmp_path):
    journal, v1, v2 = tmp_path / "journal", releases.v1, releases.v2
    with Engine(url, [v1]) as old, Engine(url, [v2]) as new:

        def waiting():
            return new.counts(v2).get("review", 0) + new.counts(v2).get("legal", 0)

        old.upgrade()
        with worker(url, "v2", journal):
            stuck = old.start(v1, {"n": 0})
            eventually(lambda: new.get(stuck.id).stage == "audit")  # by `was`, the new worker has run the old `intake`
            assert [(one.place, one.due) for one in new.status().unserved] == [("order.audit", 1)]
            with worker(url, "v1", journal):
                eventually(lambda: len(new.status().workers) == 2)
                for n in range(1, 21):
                    old.start(v1, {"n": n})
                    new.start(v2, {"n": -n, "region": "us"})
                eventually(lambda: waiting() == 41)
                assert new.counts(v2) == {"legal": 20, "review": 21}
                assert old.fire(new.list(v2, stage="legal")[0], "approve").stage == "ship"
                assert new.fire(old.list(v1, stage="review")[0], "approve").stage == "ship"
            stragglers = old.start_many(v1, [{"n": n} for n in range(21, 31)])
            eventually(lambda: new.counts(v2).get("audit") == 10)
            kinds = {(one.stage, one.kind, one.count) for one in new.check().findings}
            assert kinds == {("audit", "stranded", 10), ("audit", "missing-code", 10)}

            report = new.migrate(v2, stages={"audit": "legal"}, data=lambda fields: {"region": "eu"})
            assert (report.ok, new.check().ok) == (True, True)
            waited = new.get(stragglers[0].id)
            assert (new.explain(waited.id).deadline - waited.entered_at).days == 9
            assert all(outcome.ok for outcome in new.fire_many(new.list(v2, stage="legal"), "approve"))
            eventually(lambda: new.counts(v2) == {"shipped": 51})
    steps = Counter(journal.read_text().splitlines())
    assert set(steps.values()) == {1}
    assert Counter(step.split()[0] for step in steps) == {"intake": 51, "audit": 21, "ship": 51}


@dataclass
class Claim:
    amount: int


@dataclass
class RegionalClaim:
    amount: int
    region: str


def claims(data=Claim, *, lean=False):
    code = {} if lean else {"run": lambda data: None, "effects": [Effect("mail", run=lambda message: None)]}
    timers = [] if lean else [Timeout("nudge", after="1d", run=lambda data: None)]
    return Workflow(
        "claim",
        data=data,
        stages=[
            Stage("open", actions=[Action("accept", to="accepted", **code)], timers=timers),
            Stage("accepted", actions=[Action("pay", to="paid", effects=[Effect("transfer")])]),
            Stage("paid"),
        ],
    )


def test_the_check_names_missing_code_and_misfit_data_and_writes_nothing(make_engine, url):
    v1, other = claims(), Workflow("other", stages=[Stage("a", actions=[Action("go", to="b")]), Stage("b")])
    old = make_engine(v1, other)
    opened, accepted, paid = old.start_many(v1, [Claim(7654321)] * 3)
    old.fire(accepted, "accept")
    old.run_due()
    old.fire(old.fire(paid, "accept"), "pay")  # it has finished, and its mail has not gone
    old.start(other)
    assert old.check().ok
    stored = dump(url)

    report = make_engine(claims(RegionalClaim, lean=True)).check()
    assert dump(url) == stored
    assert (report.ok, report.checked, report.unchecked) == (False, 3, {"other": 1})
    assert [(one.stage, one.kind, one.examples) for one in report.findings] == [
        ("accepted", "data-mismatch", (accepted.id,)),
        ("open", "data-mismatch", (opened.id,)),
        ("open", "missing-code", (opened.id,)),
        ("paid", "missing-code", (paid.id,)),
    ]
    assert "RegionalClaim in region" in report.findings[0].message
    assert "'claim.mail', 'claim.open.accept', 'claim.open.nudge'." in report.findings[2].message
    assert "7654321" not in str(report.to_dict())
    assert make_engine(claims(lean=True), retired=v1.handlers).check().ok


def test_the_check_needs_only_a_read_only_role_on_postgres(postgres_url, postgres_server):
    v1, schema = claims(), schema_of(postgres_url)
    with Engine(postgres_url, [v1]) as old:
        old.start(v1, Claim(1))
    with psycopg.connect(postgres_server, autocommit=True) as admin:
        admin.execute(f"create role {schema} login password 'reader' in role pg_read_all_data")
        reader = re.sub(r"//([^@/]*@)?", f"//{schema}:reader@", postgres_server, count=1)
        try:
            with Engine(f"{reader}{'&' if '?' in reader else '?'}schema={schema}", [claims(RegionalClaim)]) as new:
                assert [one.kind for one in new.check().findings] == ["data-mismatch"]
        finally:
            admin.execute(f"drop role {schema}")


@pytest.mark.no_tables
def test_checking_an_empty_database_creates_nothing(make_engine, url, tmp_path):
    report = make_engine(claims()).check()
    assert (report.ok, report.checked) == (True, 0)
    assert not (list(tmp_path.iterdir()) if is_sqlite(url) else dump(url))


def test_missing_code_is_never_skipped_and_history_needs_no_code(make_engine, clock):
    v1, v2 = claims(), claims(lean=True)
    one, new = make_engine(v1).start(v1, Claim(5)), make_engine(v2)
    with refused(NotAvailable, "code-missing", place="claim.open.accept"):
        new.fire(one.id, "accept")
    advance(new, "2d")
    assert "claim.open.nudge" in " ".join(new.explain(one.id).waiting_for)

    kept = make_engine(v2, retired=v1.handlers)
    assert kept.run_due() == 1
    kept.fire(one.id, "accept")
    bare = make_engine()
    assert [event.name for event in bare.history(one.id)] == ["claim", "nudge", "accept"]
    assert bare.state_at(one.id, one.started_at).fields == {"amount": 5}
    assert bare.stored_workflows() == ["claim"]


def test_a_replaced_handler_also_serves_the_stages_former_name(make_engine):
    def flow(name, **options):
        return Workflow("flow", stages=[Stage(name, run=lambda data: 1 / 0, on_success="end", **options), Stage("end")])

    one = make_engine(flow("charge-v1")).start("flow")
    new = make_engine(flow("charge", was="charge-v1"), handlers={"flow.charge": lambda data: None})
    new.run_due()
    assert new.get(one.id).stage == "end"


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"handlers": {"claim.open.acept": print}}, r"Did you mean 'claim.open.accept'.*`retired=`"),
        ({"handlers": {"claim.open.accept": "print"}}, "not a function"),
        ({"handlers": [print]}, "not a dict"),
        ({"retired": {"claim.gone": None}}, "not a function"),
    ],
)
def test_misplaced_handlers_are_refused(sqlite_url, options, hint):
    with pytest.raises(DefinitionError, match=hint):
        Engine(sqlite_url, [claims()], **options)
