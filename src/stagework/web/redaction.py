"""Snapshots without what only operators may read: exceptions' text, tracebacks, the context and effects' inputs."""

from dataclasses import replace
from typing import Any

from stagework.core.explanation import Explanation
from stagework.core.facts import CodeFailed, RecordsUnavailable
from stagework.core.state import Failure, Values
from stagework.engine.views import Event, Instance, PendingEffect, state_of

FROM_CODE = (CodeFailed.code, RecordsUnavailable.code)
NEUTRAL = "A step failed. An operator can see why."


def failure(full: Failure | None) -> Failure | None:
    return full and Failure(full.code, "Error", NEUTRAL)


class Redacted(Instance[Any]):
    __slots__ = ()

    def __init__(self, full: Instance[Any]) -> None:
        super().__init__(full._state, full._data)

    @property
    def incident(self) -> Failure | None:
        return failure(super().incident)

    @property
    def context(self) -> Values:
        return {}

    @property
    def effects(self) -> list[PendingEffect]:
        return []


def event(full: Event) -> Event:
    error = full.error if full.cause == "drop" and full.error and not full.error.traceback else failure(full.error)
    return replace(full, error=error, input={} if full.cause in ("start", "effect") else full.input)


def explanation(full: Explanation, of: Instance[Any]) -> Explanation:
    state = state_of(of)
    messages = [one.message for one in (full.incident, state.incident, *(job.error for job in state.jobs)) if one]
    waits = [
        "an operator, since a step failed." if any(message in wait for message in messages) else wait
        for wait in full.waiting_for
    ]
    actions = [replace(option, reason=NEUTRAL) if option.code in FROM_CODE else option for option in full.actions]
    return replace(
        full, waiting_for=tuple(dict.fromkeys(waits)), actions=tuple(actions), incident=failure(full.incident)
    )
