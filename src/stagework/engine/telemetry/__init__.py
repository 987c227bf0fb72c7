"""What the engine tells the outside about itself: ids, names and codes, and never a value or an error's message.

OpenTelemetry is used once the application has set a provider, and is not even imported until then.
"""

import logging
import sys
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar

from stagework.core.instance.history import StoredEvent
from stagework.core.instance.state import Job, State
from stagework.core.instance.turn import Turn
from stagework.core.operations.outcomes import Result

if TYPE_CHECKING:
    from stagework.engine.telemetry.instruments import Instruments

T = TypeVar("T")
JobSpan = Callable[[], AbstractContextManager[Callable[[Result], Result]]]  # opens a span, which records the result
log = logging.getLogger("stagework")


class Telemetry:
    def __init__(self, tracer_provider: Any = None, meter_provider: Any = None) -> None:
        self._given = tracer_provider, meter_provider
        self._providers: tuple[Any, Any] = None, None
        self._instruments: Instruments | None = None

    def _current_instruments(self) -> "Instruments | None":
        """Once for a call or a commit, since providers may be set after the engine is made."""
        tracer, meter = self._given
        if not (tracer or meter or "opentelemetry" in sys.modules):
            return None
        providers = tracer or _global("trace", "get_tracer_provider"), meter or _global("metrics", "get_meter_provider")
        if providers != self._providers:
            from stagework.engine.telemetry.instruments import Instruments

            self._instruments, self._providers = Instruments(*providers), providers
        return self._instruments

    def call(self, name: str, operation: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """One of the engine's public calls, in a span."""
        instruments = self._current_instruments()
        return instruments.call(name, operation) if instruments else operation

    def trace(self) -> str | None:
        """What a job keeps, to be linked to the call that caused it."""
        instruments = self._current_instruments()
        return instruments.carrier() if instruments else None

    def job_span(self, state: State, job: Job, now: int) -> JobSpan | None:
        """The span of a job that has just been leased."""
        return self._instruments.job_span(state, job, now) if self._instruments else None

    def is_listening(self) -> bool:
        """To every event, and not only to failures."""
        return self._instruments is not None or log.isEnabledFor(logging.DEBUG)

    def committed(self, turns: list[Turn]) -> None:
        verbose = log.isEnabledFor(logging.DEBUG)
        for turn in turns:
            for event in turn.events:
                if event.error or verbose:
                    _log(turn.state, event)
        if self._instruments:
            self._instruments.committed(turns)


def resume_trace(trace: str | None) -> None:
    """Make the spans of the current context children of a span that may be in another process."""
    if trace:
        from stagework.engine.telemetry.instruments import attach

        attach(trace)


def _global(module: str, getter: str) -> Any:
    """The application's provider. Until it sets one, the API answers with a stand-in of its own."""
    name = f"opentelemetry.{module}"
    get = getattr(sys.modules.get(name), getter, None)
    provider = get() if get else None
    return None if provider is None or type(provider).__module__.startswith(name) else provider


def _log(state: State, event: StoredEvent) -> None:
    about = {"instance": state.id, "workflow": state.workflow, "seq": event.seq, "cause": event.cause}
    text = "Instance %s of %r, event %d: %s %r"
    parts: list[object] = [state.id, state.workflow, event.seq, event.cause, event.name]
    if event.error:
        text, parts = text + " with %s (%s)", [*parts, event.error.type, event.error.code]
    if event.to_stage:
        text, parts = text + ", to stage %r", [*parts, event.to_stage]
    log.log(logging.WARNING if event.error else logging.DEBUG, text + ".", *parts, extra=about)
