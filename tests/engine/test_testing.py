"""`stagework.testing`."""

from datetime import datetime

import pytest

from stagework import Engine, InvalidInput, Retry, Stage, Timeout, Workflow
from stagework.testing import IncidentRaised, ManualClock
from tests.engine.kit import DAY, T0, broken
from tests.support.fronts import advance

flow = Workflow(
    "flow",
    stages=[
        Stage("waiting", timers=[Timeout("on", after="2d", to="working")]),
        Stage("working", run=broken, retry=Retry(2, delay="1d", max_delay="1d"), on_success="done"),
        Stage("done"),
    ],
)


def test_advance_stops_at_a_new_incident_and_passes_one_that_it_found(make_engine):
    engine = make_engine(flow)
    one = engine.start(flow)
    with pytest.raises(IncidentRaised, match=r"(?s)ConnectionError: down.*in broken") as caught:
        advance(engine, "9d")
    assert (caught.value.instance, caught.value.stage, engine.clock.now()) == (one.id, "working", T0 + 3 * DAY)
    assert (advance(engine, "9d"), engine.clock.now()) == (0, T0 + 12 * DAY)
    engine.retry(one.id)
    with pytest.raises(IncidentRaised):
        advance(engine, "9d")


def test_a_clock_moves_only_forward_and_advance_needs_one(make_engine, clock):
    for call, words in [
        (lambda: ManualClock(datetime(2030, 1, 1)), "time zone"),
        (lambda: clock.jump(-DAY), "negative"),
        (lambda: clock.jump(5), "duration"),
        (lambda: clock.jump(3_000_000 * DAY), "9999"),
        (lambda: advance(make_engine(flow, clock=None), "1d"), "manual clock"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            call()
    assert clock.now() == T0


@pytest.mark.parametrize("clock", [datetime.now, datetime])
def test_a_clock_must_be_one(sqlite_url, clock):
    with pytest.raises(InvalidInput, match="ManualClock"):
        Engine(sqlite_url, clock=clock)
