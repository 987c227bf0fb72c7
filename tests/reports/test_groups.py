"""A group has the values that a condition takes for equal, and `report_instances` gives just its instances."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from stagework import Action, Engine, Field, Stage, Workflow
from stagework.reports.groups import group_text

NOON, HOUR = datetime(2030, 1, 1, 12, tzinfo=UTC), timedelta(hours=1)
DECIMALS = [["0", "-0", "0.00"], ["100", "1E+2", "100.0"], ["0.1"], ["0.1000000000000000000000000000000001"]]
EQUALS = {
    "string": [["a"], ["A"], ["", None]],
    "number": [[1, 1.0], [0.0, -0.0], [0.5]],
    "decimal": [list(map(Decimal, texts)) for texts in DECIMALS],
    "datetime": [[NOON.astimezone(ZoneInfo("Asia/Tokyo")), NOON], [NOON + HOUR]],
    "duration": [[HOUR, timedelta(minutes=60)], [2 * HOUR]],
    "boolean": [[True], [False], [None]],
    "json": [[1, 1.0, "1"], [True], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]],
}


def holding(kind):
    stages = [Stage("open", actions=[Action("close", to="done")]), Stage("done")]
    return Workflow("case", fields=[Field("value", type=kind)], stages=stages)


@pytest.mark.parametrize("kind", EQUALS)
def test_a_group_is_named_by_its_key_its_text_or_any_of_its_values(sqlite_url, kind):
    with Engine(sqlite_url, [holding(kind)]) as engine:

        def behind(group):
            return [one.id for one in engine.report_instances("case", "started", by="value", group=group)]

        members = [[engine.start("case", {"value": value}).id for value in values] for values in EQUALS[kind]]
        for values, ids in zip(EQUALS[kind], members, strict=True):
            assert all(behind(value) == ids for value in values)
        groups = engine.report("case", by="value").groups
        assert sorted(map(behind, groups)) == sorted(behind(group_text(key)) for key in groups) == members
        assert all(len(behind(key)) == report.started for key, report in groups.items())


def test_an_older_versions_text_is_a_group_as_it_stands(sqlite_url):
    with Engine(sqlite_url, [holding("string")]) as engine:
        engine.start_many("case", [{"value": text} for text in ("NaN", "NaN", "many", "2.50")])
    with Engine(sqlite_url, [holding("decimal")]) as engine:
        groups = engine.report("case", by="value").groups
    assert {key: report.started for key, report in groups.items()} == {"NaN": 2, "many": 1, Decimal("2.5"): 1}
