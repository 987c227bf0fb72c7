"""The application's code runs as its author expects: with its own context, its own arguments, and on the right loop."""

import asyncio
import decimal
import gc
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial, wraps

import pytest

from stagework import Action, AsyncEngine, Context, DefinitionError, Engine, Retry, Stage, Worker, Workflow
from tests.support.fronts import eventually
from tests.worker.steps import one_step, until_done

tenant = ContextVar("tenant", default="nobody")


def look_and_change(item):
    item.note = f"{tenant.get()} {decimal.getcontext().prec}"
    tenant.set("a job")
    decimal.getcontext().prec = 3


async def look_and_change_async(item):
    look_and_change(item)


def forwarded(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def after_writing(item, ctx):
    ctx.transact(lambda connection: look_and_change(item))
    look_and_change(item)


@pytest.mark.parametrize("way", ["run_due", "worker", "executor"])
def test_each_job_starts_from_the_context_of_whoever_started_the_work(sqlite_url, way):
    handlers = look_and_change, look_and_change_async, forwarded(look_and_change_async), after_writing
    flows = [one_step(handler, f"flow{n}") for n, handler in enumerate(handlers)]
    flows.append(one_step(look_and_change, "timed", retry=Retry(time_limit="1m")))

    def work():
        tenant.set("the application")
        decimal.setcontext(decimal.Context(prec=20))
        if way == "run_due":
            engine.run_due()
        else:
            with ThreadPoolExecutor(1) as pool, Worker(engine, 1, executor=pool if way == "executor" else None):
                for flow in flows:
                    until_done(engine, flow, 5)
        return tenant.get(), decimal.getcontext().prec

    with Engine(sqlite_url, flows) as engine:
        for flow in flows:
            engine.start_many(flow, [{}] * 5)
        assert copy_context().run(work) == ("the application", 20)
        assert {one.data.note for one in engine.list()} == {"the application 20"}


def test_code_inside_a_workers_transaction_gets_a_fresh_context_too(sqlite_url):
    seen = []

    def write(connection):
        seen.append((tenant.get(), decimal.getcontext().prec))
        tenant.set("a write")
        decimal.getcontext().prec = 3

    flow = one_step(lambda item, ctx: ctx.transact(write))
    with Engine(sqlite_url, [flow]) as engine:
        engine.start_many(flow, [{}] * 3)
        engine.run_due()
    assert seen == [("nobody", 28)] * 3


def supplying(function, *extra, **named):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, *extra, **named, **kwargs)

    return wrapper


def naming_its_own(function):
    @wraps(function)
    def wrapper(item, ctx):
        return function(item, "mine", ctx)

    return wrapper


def with_session(item, session):
    return {"note": session, "n": 1}


def with_both(item, session, ctx):
    return {"note": session, "n": ctx.attempt}


def annotated(item, job: Context):
    return {"note": "mine", "n": job.attempt}


class Client:
    @forwarded
    async def __call__(self, item, ctx, session="mine"):
        return with_both(item, session, ctx)

    @forwarded
    def method(self, item, *, ctx):
        return with_both(item, "mine", ctx)


HANDLERS = {
    "supplied by position": supplying(with_session, "mine"),
    "supplied by keyword": supplying(with_session, session="mine"),
    "supplied before ctx": supplying(with_both, session="mine"),
    "two decorators": forwarded(naming_its_own(with_both)),
    "annotated": forwarded(annotated),
    "partial before ctx": partial(with_both, session="mine"),
    "partial of a decorated object": partial(Client(), session="mine"),
    "decorated method": Client().method,
}


@pytest.mark.parametrize("kind", HANDLERS)
def test_a_handler_gets_the_arguments_that_it_takes(sqlite_url, kind):
    flow = one_step(HANDLERS[kind])
    with Engine(sqlite_url, [flow]) as engine:
        instance = engine.start(flow)
        engine.run_due()
        assert engine.get(instance.id).fields == {"n": 1, "note": "mine"}


@pytest.mark.parametrize("handler", [lambda item, ctx, more: None, lambda: None, forwarded(lambda: None)])
def test_a_function_that_cannot_be_a_handler_is_refused(handler):
    with pytest.raises(DefinitionError):
        Workflow("flow", stages=[Stage("a", actions=[Action("go", run=handler, to="b")]), Stage("b")])


def test_whatever_a_handler_returns_is_awaited_on_the_applications_loop(sqlite_url):
    loops = []

    async def note_loop(item):
        loops.append(asyncio.get_running_loop())

    async def main():
        flows = [one_step(forwarded(note_loop), "decorated"), one_step(lambda item: note_loop(item), "lambda")]
        async with AsyncEngine(sqlite_url, flows) as engine:
            for flow in flows:
                await engine.start(flow)
            await engine.run_due()
            async with Worker(engine):
                for flow in flows:
                    await engine.start(flow)
                await asyncio.to_thread(eventually, lambda: len(loops) == 4)
        assert set(loops) == {asyncio.get_running_loop()}

    asyncio.run(main())


def test_a_decorated_async_handler_is_cancelled_at_its_time_limit(sqlite_url):
    cancelled = []

    @forwarded
    async def hang(item):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    flow = one_step(hang, retry=Retry(time_limit="0.2s"))
    with Engine(sqlite_url, [flow]) as engine:
        instance = engine.start(flow)
        engine.run_due()
        assert engine.get(instance.id).incident.code == "time-limit"
        eventually(lambda: cancelled)


def test_a_worker_leaves_the_garbage_collector_alone(sqlite_url):
    def look(item):
        item.n = gc.get_threshold()[0]
        worker.stop()

    flow, usual = one_step(look), gc.get_threshold()[0]
    with Engine(sqlite_url, [flow]) as engine:
        instance, worker = engine.start(flow), Worker(engine)
        worker.run()
        assert engine.get(instance.id).data.n == usual
