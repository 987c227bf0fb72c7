"""A workflow's zone says where its dates are."""

from datetime import UTC, date, datetime

import pytest

from stagework import Action, Actor, DefinitionError, Every, F, Field, Stage, Timeout, Transition, Var, Workflow
from tests.engine.kit import nothing


def waiting(zone, *fields, **stage):
    return Workflow("w", zone=zone, fields=fields, stages=[Stage("open", **stage), Stage("end")])


@pytest.mark.parametrize(
    ("zone", "kind", "day", "expected"),
    [
        (None, "date", date(2030, 3, 31), datetime(2030, 3, 31, tzinfo=UTC)),
        (None, "dueDate", date(2030, 3, 31), datetime(2030, 4, 1, tzinfo=UTC)),
        ("Europe/Berlin", "date", date(2030, 3, 31), datetime(2030, 3, 30, 23, tzinfo=UTC)),
        ("Europe/Berlin", "dueDate", date(2030, 3, 31), datetime(2030, 3, 31, 22, tzinfo=UTC)),  # a day of 23 hours
        ("America/Santiago", "dueDate", date(2030, 9, 7), datetime(2030, 9, 8, 4, tzinfo=UTC)),  # it has no midnight
        ("Pacific/Honolulu", "dueDate", date.max, datetime.max.replace(tzinfo=UTC)),
    ],
)
def test_a_date_begins_and_a_due_date_ends_in_the_zone(local, zone, kind, day, expected):
    timers, actions = [Timeout("due", field="day", to="end")], [Action("finish", to="end")]
    engine = local(flow := waiting(zone, Field("day", type=kind), timers=timers, actions=actions))
    engine.start(flow, {"day": day})
    assert engine.next_due() == engine.inbox(Actor("ann"))[0].due_at == expected


@pytest.mark.parametrize("when", [Var.now >= F.day, "$now >= dateTime($fields.day)", "$now - $fields.day >= 0"])
def test_a_condition_meets_a_date_in_the_zone(local, clock, when):
    engine = local(flow := waiting("Asia/Tokyo", Field("day", type=date), transitions=[Transition("end", when=when)]))
    one = engine.start(flow, {"day": date(2030, 1, 3)})
    assert engine.next_due() == datetime(2030, 1, 2, 15, tzinfo=UTC)
    clock.jump("39h")
    engine.run_due()
    assert engine.get(one).stage == "end"


def test_dates_stay_whole_days_apart_when_the_clocks_change(local):
    leave = Transition("end", when='$fields.b - $fields.a == duration("2d")')
    engine = local(flow := waiting("Europe/Berlin", Field("a", type=date), Field("b", type=date), transitions=[leave]))
    assert engine.start(flow, {"a": date(2030, 3, 30), "b": date(2030, 4, 1)}).stage == "end"


def test_a_records_naive_datetime_is_in_the_zone(local):
    leave = Transition("end", when="$now >= dateTime($fields.post.at)")
    flow = waiting("Asia/Tokyo", Field("post", type="doc.ref", types="post"), transitions=[leave])
    engine = local(flow, documents={"post": {"p": {"at": datetime(2030, 1, 2, 9)}}})
    engine.start(flow, {"post": {"type": "post", "id": "p"}})
    assert engine.next_due() == datetime(2030, 1, 2, tzinfo=UTC)


def test_a_cron_takes_the_workflows_zone(local):
    timers = [Every("daily", cron="0 12 * * *", run=nothing)]
    engine = local(flow := waiting("Asia/Tokyo", timers=timers, actions=[Action("finish", to="end")]))
    engine.start(flow)
    assert engine.next_due() == datetime(2030, 1, 1, 3, tzinfo=UTC)


def test_an_unknown_zone_is_refused():
    with pytest.raises(DefinitionError, match="Did you mean 'Europe/Berlin'"):
        waiting("Europe/Berln", actions=[Action("finish", to="end")])


def test_a_search_meets_a_date_in_the_zone(local, clock):
    fields = Field("day", type=date, indexed=True), Field("at", type=datetime, indexed=True)
    engine = local(flow := waiting("Asia/Tokyo", *fields, actions=[Action("finish", to="end")]))
    one = engine.start(flow, {"day": date(2030, 1, 2), "at": datetime(2030, 1, 1, 16, tzinfo=UTC)})
    clock.jump("15h")
    engine.run_due()
    assert engine.list(flow, where=F.day <= Var.now) == engine.list(flow, where='$fields.at > "2030-01-02"') == [one]
