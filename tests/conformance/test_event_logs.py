"""Reports on real work. `make conformance` replays the whole of each log, and any other run its first cases."""

import csv
import io
import os
from collections import Counter
from datetime import timedelta

import pytest

from stagework.reports import counting
from tests.conformance.event_logs import FOLDER, expected, lengths, read_cases, replay, workflow_of

FIRST_CASES = {"helpdesk": 250, "loans": 50}


@pytest.fixture(scope="module", params=FIRST_CASES)
def replayed(request, tmp_path_factory):
    if not FOLDER.is_dir():
        pytest.skip(f"There are no event logs in {FOLDER}. Set STAGEWORK_EVENT_LOGS to their folder.")
    name = request.param
    cases = read_cases(name, None if os.environ.get("STAGEWORK_WHOLE_LOGS") else FIRST_CASES[name])
    with replay(f"sqlite:///{tmp_path_factory.mktemp(name) / 'log.db'}", workflow_of(name, cases), cases) as engine:
        yield engine, name, cases


def assert_close(durations, wanted):
    found = durations.stays, durations.mean_seconds, durations.p50_seconds, durations.p90_seconds
    if not wanted[0]:
        assert found == wanted
        return
    assert found[:2] == pytest.approx(wanted[:2], rel=1e-9)
    assert found[2:] == pytest.approx(wanted[2:], rel=0.004)


@pytest.mark.parametrize("most_exact", [counting.MOST_EXACT, 0], ids=["exact", "in buckets"])
@pytest.mark.parametrize("part", ["whole", "middle"])
def test_the_report_gives_the_tables_own_figures(replayed, part, most_exact, monkeypatch):
    engine, name, cases = replayed
    monkeypatch.setattr(counting, "MOST_EXACT", most_exact)
    times = sorted(row.time for rows in cases.values() for row in rows)
    since, until = times[0], times[-1] + timedelta(days=1)
    if part == "middle":
        since, until = times[len(times) // 4], times[len(times) * 3 // 4]
    report, table = engine.report(name, since=since, until=until), expected(cases, since, until, times[-1])

    assert (report.started, report.finished, report.moves) == (table["started"], table["duration"][0], table["moves"])
    assert (report.deadlines["prompt"].met, report.deadlines["prompt"].missed) == table["deadline"]
    assert_close(report.duration, table["duration"])
    for stage, found in report.stages.items():
        assert_close(found, table["stays"].get(stage, lengths([])))
        assert (found.waiting, found.oldest_seconds) == table["waiting"].get(stage, (0, None))
    assert sum(one.started for one in report.timeline) == report.started
    assert sum(one.finished for one in report.timeline) == report.finished


def test_the_exported_log_has_the_reports_moves(replayed):
    engine, name, cases = replayed
    file = io.StringIO()
    assert engine.export(file, name, format="csv") == len(cases)
    rows = csv.DictReader(io.StringIO(file.getvalue()))
    assert Counter((row["from_stage"], row["stage"]) for row in rows if row["from_stage"]) == engine.report(name).moves
