"""What these tests share."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from stagework import Actor

T0 = datetime(2030, 1, 1, tzinfo=UTC)  # where the manual clock starts: a Tuesday
TICK, SECOND, MINUTE = timedelta(microseconds=1), timedelta(seconds=1), timedelta(minutes=1)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
MIA = Actor("mia", roles=["manager"])


def nothing(data):
    return None


def broken(data):
    raise ConnectionError("down")


def moves(engine, instance):
    return [(e.cause, e.name, e.to_stage) for e in engine.history(instance) if e.to_stage and e.cause != "start"]


def causes(engine, instance):
    return [event.cause for event in engine.history(instance)]


def times(engine, instance, name):
    return [event.at for event in engine.history(instance) if event.name == name]


def wait(engine, delta):
    """Jump the clock, as in an outage, and then do the work."""
    engine.clock.jump(delta)
    return engine.run_due()


@contextmanager
def refused(engine, instance, error, match=None):
    """The call inside raises this error, and leaves the instance and its history as they were."""
    before = engine.get(instance), engine.history(instance)
    with pytest.raises(error, match=match) as caught:
        yield caught
    assert (engine.get(instance), engine.history(instance)) == before
