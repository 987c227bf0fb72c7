import logging
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from stagework import Action, Engine, Field, InvalidInput, Retry, Stage, Worker, Workflow
from tests.support.fronts import advance, eventually

SECRET = "4111-1111"


def own_span():
    return {"span": f"{trace.get_current_span().get_span_context().span_id:x}"}


def charge(data, ctx):
    if ctx.attempt == 1:
        raise ValueError(f"Card {data['card']} was declined.")
    return own_span()


async def ship(data):
    return {"inner": own_span()["span"]}


shop = Workflow(
    "shop",
    fields=[Field(name, type=str) for name in ("card", "span", "inner")],
    stages=[
        Stage("cart", actions=[Action("buy", to="charge")]),
        Stage("charge", run=charge, retry=Retry(2, delay="0s"), on_success="ship"),
        Stage("ship", run=ship, on_success="done"),
        Stage("done"),
    ],
)


def tracing():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def assert_caused_by(call, exporter, finished):
    jobs = [span for span in exporter.get_finished_spans() if span.name.startswith("stagework.job")]
    assert [(job.name.split()[1], job.attributes["stagework.attempt"], job.status.is_ok) for job in jobs] == [
        ("shop.charge", 1, False),
        ("shop.charge", 2, True),
        ("shop.ship", 1, True),
    ]
    for job in jobs:
        assert job.context.trace_id == call.context.trace_id
        assert job.parent.span_id == job.links[0].context.span_id == call.context.span_id
        assert job.attributes["stagework.instance"] == finished.id
        assert SECRET not in job.to_json()
    assert jobs[0].attributes["error.type"] == "ValueError"
    assert [finished.fields["span"], finished.fields["inner"]] == [f"{job.context.span_id:x}" for job in jobs[1:]]


def test_jobs_are_linked_through_the_database_to_the_call_that_caused_them(make_engine):
    (calling, calls), (working, jobs) = tracing(), tracing()
    web, worker = make_engine(shop, tracer_provider=calling), make_engine(shop, tracer_provider=working)
    id = web.fire(web.start(shop, {"card": SECRET}), "buy").id
    with pytest.raises(InvalidInput, match=SECRET):
        web.start(shop, {"card": [SECRET]})
    worker.run_due()

    start, fire, refused = calls.get_finished_spans()
    assert [span.name for span in (start, fire)] == ["stagework.start", "stagework.fire"]
    assert (fire.attributes["stagework.instance"], fire.attributes["stagework.stage"]) == (id, "charge")
    assert (refused.status.is_ok, refused.attributes["error.type"]) == (False, "InvalidInput")
    assert SECRET not in refused.to_json()
    assert_caused_by(fire, jobs, web.get(id))


def test_a_handler_in_a_process_pool_runs_inside_its_jobs_span(sqlite_url):
    provider, exporter = tracing()
    with (
        Engine(sqlite_url, [shop], tracer_provider=provider) as engine,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        with provider.get_tracer("shop").start_as_current_span("POST /buy") as request:
            id = engine.fire(engine.start(shop, {"card": SECRET}), "buy").id
        with Worker(engine, executor=pool):
            eventually(lambda: engine.get(id).status == "completed", 90)
        fire = exporter.get_finished_spans()[1]
        assert fire.parent.span_id == request.get_span_context().span_id
        assert_caused_by(fire, exporter, engine.get(id))


def test_metrics_count_moves_and_failures_and_measure_lag_and_time_in_stage(sqlite_url, clock):
    reader = InMemoryMetricReader()
    with Engine(
        sqlite_url, [shop], clock=clock, meter_provider=MeterProvider([reader], shutdown_on_exit=False)
    ) as engine:
        one = engine.start(shop, {"card": SECRET})
        clock.jump("1h")
        engine.fire(one, "buy")
        clock.jump("20s")
        advance(engine)
    collected = reader.get_metrics_data()
    points = {one.name: one.data.data_points for one in collected.resource_metrics[0].scope_metrics[0].metrics}

    def by(metric, label, measure):
        return {point.attributes[label]: getattr(point, measure) for point in points[f"stagework.{metric}"]}

    assert by("moves", "stagework.to_stage", "value") == {"cart": 1, "charge": 1, "ship": 1, "done": 1}
    assert by("failures", "error.type", "value") == {"ValueError": 1}
    assert by("stage.duration", "stagework.stage", "sum") == {"cart": 3600, "charge": 20, "ship": 0}
    assert by("job.lag", "stagework.place", "max") == {"shop.charge": 20, "shop.ship": 0}
    assert by("job.duration", "stagework.place", "count") == {"shop.charge": 2, "shop.ship": 1}
    assert SECRET not in collected.to_json()
    assert one.id not in collected.to_json()


def test_logs_name_the_instance_and_never_a_value(sqlite_url, caplog):
    caplog.set_level(logging.DEBUG, "stagework")
    with Engine(sqlite_url, [shop]) as engine:
        id = engine.fire(engine.start(shop, {"card": SECRET}), "buy", reason=SECRET).id
        with Worker(engine):
            eventually(lambda: engine.get(id).status == "completed")
        engine.erase(id, reason=SECRET)
    events = [record for record in caplog.records if hasattr(record, "seq")]
    assert [(record.instance, record.seq) for record in events] == [(id, seq) for seq in range(1, 6)]
    assert [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING] == [
        f"Instance {id} of 'shop', event 3: error 'charge' with ValueError (handler-failed)."
    ]
    assert SECRET not in caplog.text + repr([vars(record) for record in caplog.records])


PROGRAM = """
import sys
from stagework import Engine, Field, Stage, Workflow

def fail(data):
    raise ValueError(data["card"])

flow = Workflow("flow", fields=[Field("card", type=str)], stages=[Stage("a", run=fail, on_success="b"), Stage("b")])
engine = Engine(sys.argv[1], [flow])

def work():
    engine.start(flow, {"card": sys.argv[2]})
    engine.run_due()

work()
assert not any(name.startswith("opentelemetry") for name in sys.modules)

from opentelemetry import metrics, trace
work()
assert "stagework.engine.telemetry.instruments" not in sys.modules

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(formatter=lambda span: span.name + ",")))
trace.set_tracer_provider(provider)
work()
"""


def test_opentelemetry_is_left_alone_until_the_application_sets_a_provider(sqlite_url):
    ran = subprocess.run([sys.executable, "-c", PROGRAM, sqlite_url, SECRET], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (0, "stagework.start,stagework.job flow.a,stagework.run_due,"), ran.stderr
    assert (ran.stderr.count("ValueError"), ran.stderr.count(SECRET)) == (3, 0)
