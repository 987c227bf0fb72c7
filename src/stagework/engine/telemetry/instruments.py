"""OpenTelemetry's spans and metrics. Only `telemetry` imports this, and only once a provider is set."""

import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from opentelemetry import context, metrics, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from stagework.core.instance.state import Job, State
from stagework.core.instance.turn import Turn
from stagework.core.operations.outcomes import Result
from stagework.engine.views import Instance
from stagework.errors import StageworkError

T = TypeVar("T")

# From a millisecond to a month. The SDK's own buckets suit milliseconds, and end at 10,000.
SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 1, 5, 30, 60, 300, 1800, 3600, 4 * 3600, 86400, 7 * 86400, 30 * 86400)
W3C = TraceContextTextMapPropagator()  # what is stored must not depend on how a process is configured


class Instruments:
    def __init__(self, tracer_provider: Any, meter_provider: Any) -> None:
        self._tracer = tracer_provider.get_tracer("stagework") if tracer_provider else trace.NoOpTracer()
        meter = meter_provider.get_meter("stagework") if meter_provider else metrics.NoOpMeter("stagework")

        def histogram(name: str, description: str) -> metrics.Histogram:
            return meter.create_histogram(name, "s", description, explicit_bucket_boundaries_advisory=SECONDS)

        self._moves = meter.create_counter("stagework.moves", "{move}", "Entries into a stage.")
        self._failures = meter.create_counter("stagework.failures", "{failure}", "Events that carry an error.")
        self._stays = histogram("stagework.stage.duration", "How long a visit to a stage lasted.")
        self._lags = histogram("stagework.job.lag", "How long a job was due before a worker claimed it.")
        self._runs = histogram("stagework.job.duration", "How long a handler's attempt took.")

    @contextmanager
    def _span(self, name: str, **options: Any) -> Iterator[trace.Span]:
        """A span that does not record an exception's message, which may quote a field."""
        quiet: dict[str, Any] = {"record_exception": False, "set_status_on_exception": False}
        with self._tracer.start_as_current_span(name, **options | quiet) as span:
            try:
                yield span
            except Exception as error:
                ours = error if isinstance(error, StageworkError) else None
                _fail(span, type(error).__name__, ours.code if ours else "handler-failed")
                if ours and ours.instance:
                    span.set_attribute("stagework.instance", ours.instance)
                raise

    async def call(self, name: str, operation: Coroutine[Any, Any, T]) -> T:
        with self._span(f"stagework.{name}") as span:
            result = await operation
            if isinstance(result, Instance):
                span.set_attributes(_about(result))
            return result

    def carrier(self) -> str | None:
        carrier: dict[str, str] = {}
        W3C.inject(carrier)
        return carrier.get("traceparent")

    def job_span(self, state: State, job: Job, now: int) -> Callable[[], Any]:
        labels = {"stagework.workflow": state.workflow, "stagework.place": job.place}
        self._lags.record(max(now - (job.due_at or now), 0) / 1e6, labels)

        @contextmanager
        def running() -> Iterator[Callable[[Result], Result]]:
            cause = _context(job.trace)
            origin = trace.get_current_span(cause).get_span_context()
            began = time.monotonic()
            with self._span(
                f"stagework.job {job.place}",
                context=cause,
                links=[trace.Link(origin)] if origin.is_valid else [],
                kind=trace.SpanKind.CONSUMER,
                attributes={**labels, **_about(state), "stagework.attempt": job.failures + 1},
            ) as span:
                yield partial(_record_result, span)
            self._runs.record(time.monotonic() - began, labels)

        return running

    def committed(self, turns: list[Turn]) -> None:
        for turn in turns:
            workflow = {"stagework.workflow": turn.state.workflow}
            for event in turn.events:
                labels = {**workflow, "stagework.cause": event.cause}
                if event.to_stage:
                    move = {"stagework.from_stage": event.from_stage or "", "stagework.to_stage": event.to_stage}
                    self._moves.add(1, labels | move)
                if error := event.error:
                    fault = {"stagework.name": event.name, "stagework.code": error.code, "error.type": error.type}
                    self._failures.add(1, labels | fault)
            for stage, spent in turn.stays:
                self._stays.record(spent / 1e6, {**workflow, "stagework.stage": stage})


def attach(carrier: str) -> None:
    context.attach(_context(carrier))


def _context(carrier: str | None) -> context.Context:
    return W3C.extract({"traceparent": carrier} if carrier else {}, context.Context())


def _about(one: Instance[Any] | State) -> dict[str, str]:
    return {"stagework.instance": one.id, "stagework.workflow": one.workflow, "stagework.stage": one.stage}


def _record_result(span: trace.Span, result: Result) -> Result:
    if result.error:
        _fail(span, result.error.type, result.error.code)
    return result


def _fail(span: trace.Span, kind: str, code: str) -> None:
    span.set_attributes({"error.type": kind, "stagework.code": code})
    span.set_status(trace.StatusCode.ERROR)
