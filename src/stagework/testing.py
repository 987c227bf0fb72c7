"""Tests use the real engine, with a clock that moves only when told to."""

from collections.abc import Coroutine
from datetime import UTC, datetime, timedelta
from typing import Any, overload

from stagework.engine.calls import reading
from stagework.engine.calls.arguments import duration
from stagework.engine.runtime import Runtime
from stagework.engines import AsyncEngine, Engine, awaiting, blocking
from stagework.errors import InvalidInput, StageworkError
from stagework.values.durations import LATEST, from_micros, to_micros
from stagework.worker.due import next_due, run_due

__all__ = ["IncidentRaised", "ManualClock", "advance"]


class ManualClock:
    """A clock that moves only when told to. Given to `Engine(clock=…)`, it wins over the database's."""

    def __init__(self, start: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        if not isinstance(start, datetime) or start.utcoffset() is None:
            raise InvalidInput(
                "A clock starts at a datetime with a time zone, such as datetime(2030, 1, 1, tzinfo=UTC)."
            )
        self._now = from_micros(to_micros(start))

    def now(self) -> datetime:
        return self._now

    def jump(self, delta: timedelta | str) -> None:
        """Let time pass with nothing run, as in an outage."""
        self._now = _after(self._now, delta)


def _after(time: datetime, delta: timedelta | str) -> datetime:
    if (micros := to_micros(time) + duration(delta, "The time to pass")) > LATEST:
        raise InvalidInput("The clock would pass the year 9999. Give a shorter time.")
    return from_micros(micros)


class IncidentRaised(StageworkError, AssertionError):
    """An instance got an incident while `advance` ran."""


@overload
def advance(engine: Engine, delta: timedelta | str = ..., *, connection: Any = None) -> int: ...
@overload
def advance(
    engine: AsyncEngine, delta: timedelta | str = ..., *, connection: Any = None
) -> Coroutine[Any, Any, int]: ...
def advance(
    engine: Engine | AsyncEngine, delta: timedelta | str = timedelta(0), *, connection: Any = None
) -> int | Coroutine[Any, Any, int]:
    """Move the engine's clock on, stopping to run the work at every instant at which some is due.

    Returns what `run_due` counts, in all. Raises `IncidentRaised` if an incident appears.
    """
    if isinstance(engine, AsyncEngine):
        return awaiting(_advance, threaded=True)(engine, delta, connection=connection)
    return blocking(_advance)(engine, delta, connection=connection)


async def _advance(runtime: Runtime, delta: timedelta | str, *, connection: Any) -> int:
    clock = runtime.clock
    if not isinstance(clock, ManualClock):
        raise InvalidInput(
            "`advance` needs an engine with a manual clock: Engine(url, workflows, clock=ManualClock())."
        )
    end = _after(clock.now(), delta)
    known = {
        (one.id, one.incident) for one in await reading.list_instances(runtime, incident=True, connection=connection)
    }
    done = 0
    while True:
        done += await run_due(runtime, connection=connection)
        for one in await reading.list_instances(runtime, incident=True, connection=connection):
            if one.incident and (one.id, one.incident) not in known:
                message = f"An incident appeared at {clock.now()}: {one.incident}\n{one.incident.traceback}".strip()
                raise IncidentRaised(message, code=one.incident.code, instance=one.id, stage=one.stage)
        if clock.now() >= end:
            return done
        due = await next_due(runtime, connection=connection)
        clock.jump((due if due and clock.now() < due < end else end) - clock.now())
