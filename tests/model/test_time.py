"""Conditions on the time need nobody to tick."""

from datetime import UTC, datetime, timedelta

import pytest

from stagework import Every, Field, Transition
from tests.model.support import desk
from tests.support.fronts import advance

DUE = datetime(2030, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize("when", ["dateTime($now) >= dateTime($fields.due) + 600", "$late"])
def test_a_computed_deadline_wakes_its_instance_also_from_a_predicate(local, when):
    reminders = []
    stage = {
        "transitions": [Transition("closed", when=when)],
        "timers": [Every("remind", interval="10h", run=reminders.append)],
    }
    late = "dateTime($now) >= dateTime($fields.due) + 600"
    engine = local(flow := desk(fields=[Field("due", type=datetime)], predicates={"late": late}, stage=stage))
    run = engine.start(flow, {"due": DUE})
    advance(engine, "2d")
    assert (engine.get(run).stage, engine.get(run).entered_at) == ("closed", DUE + timedelta(minutes=10))
    assert len(reminders) == 2


def test_a_timed_wait_is_healthy_and_a_null_that_holds_an_instance_is_named(local):
    timed = desk(
        name="timed",
        fields=[Field("due", type=datetime)],
        stage={"transitions": [Transition("closed", when="$now >= $fields.due")]},
    )
    blocked = [Transition("open", when="$fields.amount > 5"), Transition("closed", when=True)]
    held = desk(name="held", fields=[Field("amount", type=int)], on_null="hold", stage={"transitions": blocked})
    engine = local(timed, held)
    waiting = engine.explain(engine.start(timed, {"due": DUE}))
    assert (waiting.next_at, waiting.incident) == (DUE, None)
    stuck = engine.explain(engine.start(held))
    assert (stuck.stage, stuck.next_at) == ("open", None)
    assert any("amount" in sentence for sentence in stuck.waiting_for)
