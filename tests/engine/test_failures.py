"""Failing handlers: retries, incidents, time limits, loops and cancelling."""

import asyncio
import socket
import threading
from dataclasses import dataclass
from itertools import pairwise

import pytest

from stagework import (
    Action,
    Activity,
    DefinitionError,
    Effect,
    Every,
    F,
    Field,
    Refused,
    Retry,
    RetryLater,
    Route,
    Stage,
    Transition,
    Worker,
    Workflow,
)
from tests.engine.kit import DAY, MIA, MINUTE, SECOND, T0, broken, causes, moves, nothing, times, wait
from tests.support.fronts import advance, eventually

FIELDS = [Field("n", type=int, initial_value=0, editable=True), Field("blob", type="json")]


def working(run, name="flow", **how):
    actions = [Action("cancel", to="cancelled"), Action("override", to="done", roles="manager", accept="n")]
    stages = [Stage("working", run=run, on_success="done", **how), Stage("done"), Stage("cancelled")]
    return Workflow(name, fields=FIELDS, actions=actions, stages=stages + [Stage("failed")] * ("on_error" in how))


def test_attempts_back_off_with_jitter_survive_a_restart_and_end_in_on_error(make_engine):
    seen = []

    def flaky(data, ctx):
        seen.append((ctx.instance_id, ctx.attempt, ctx.idempotency_key, data["n"]))
        data["n"] += 1
        raise ConnectionError("down")

    flow = working(flaky, retry=Retry(5, delay="1m", backoff=3, max_delay="10m"), on_error="failed")
    first = make_engine(flow)
    one, two = first.start_many(flow, [{}, {}])
    advance(first, "2m")
    first.close()
    advance(engine := make_engine(flow), "1h")

    gaps = [(b - a) / MINUTE for a, b in pairwise(times(engine, one, "working"))]
    assert all(least <= gap <= least * 1.1 for gap, least in zip(gaps, (1, 3, 9, 10), strict=True))
    assert gaps[-1] == 10
    assert times(engine, one, "working") != times(engine, two, "working")
    assert [(attempt, n) for id, attempt, _, n in seen if id == one.id] == [(attempt, 0) for attempt in range(1, 6)]
    assert len({key for _, _, key, _ in seen}) == 2
    events = engine.history(one)[1:]
    assert [(e.cause, e.attempt, e.to_stage) for e in events[-2:]] == [("error", 4, None), ("error", 5, "failed")]
    error = events[-1].error
    assert (error.code, error.type, error.message) == ("handler-failed", "ConnectionError", "down")
    assert error.traceback.splitlines()[1].endswith("in flaky")
    assert (engine.get(one).fields["n"], engine.get(one).incident) == (0, None)


def test_only_the_named_errors_are_retried_and_only_for_as_long_as_allowed(make_engine):
    errors = [ValueError("hopeless"), ConnectionResetError("a subclass")]
    choosy = working(lambda data: errors[data["n"]], "choosy", retry=Retry(3, on=ConnectionError), on_error="failed")
    hasty = working(broken, "hasty", retry=Retry(99, delay="1m", backoff=1, within="150s"), on_error="failed")
    engine = make_engine(choosy, hasty)
    started = [*engine.start_many(choosy, [{"n": 0}, {"n": 1}]), engine.start(hasty)]
    advance(engine, "1h")
    assert [causes(engine, one).count("error") for one in started] == [1, 3, 3]
    assert {engine.get(one).stage for one in started} == {"failed"}


def test_without_on_error_it_waits_with_an_incident_until_retry(make_engine):
    keys, outage = [], [True]

    def charge(data, ctx):
        keys.append(ctx.idempotency_key)
        return broken(data) if outage else {"n": ctx.attempt}

    engine = make_engine(flow := working(charge, retry=Retry(2)))
    one, overridden, moved = (started.id for started in engine.start_many(flow, [{}] * 3))
    assert (engine.run_due(), wait(engine, "1m")) == (3, 3)
    assert advance(engine, "30d") == 0
    stuck = engine.edit(one, {"n": 5})
    assert (stuck.stage, stuck.status, stuck.incident.code) == ("working", "running", "handler-failed")
    assert len(engine.list(incident=True)) == 3
    assert engine.fire(overridden, "override", {"n": 9}, actor=MIA).incident is None
    assert engine.move(moved, "cancelled").incident is None

    outage.clear()
    assert engine.retry(one, actor=MIA, reason="The bank is back").incident is None
    assert engine.run_due() == 1
    assert (engine.get(one).stage, engine.get(one).fields["n"]) == ("done", 1)
    assert keys.count(keys[-1]) == 3
    engine.retry(one)
    assert causes(engine, one) == ["start", "error", "error", "edit", "retry", "success"]


def test_retry_ends_the_wait_between_attempts(make_engine):
    engine = make_engine(flow := working(broken, retry=Retry(3, delay="1d")))
    one = engine.start(flow).id
    assert (engine.run_due(), engine.run_due()) == (1, 0)
    engine.retry(one)
    assert engine.run_due() == 1


def test_retry_later_costs_no_attempt_and_writes_nothing(make_engine):
    seen = []

    def poll(data, ctx):
        seen.append((ctx.attempt, ctx.now, data["n"]))
        data["n"] += 1
        if len(seen) < 4:
            raise RetryLater("1d")

    engine = make_engine(flow := working(poll))
    one = engine.start(flow)
    advance(engine, "9d")
    assert seen == [(1, T0 + day * DAY, 0) for day in range(4)]
    assert causes(engine, one) == ["start", "success"]


def test_retry_later_neither_spins_nor_overflows(make_engine):
    eager, patient = working(lambda data: RetryLater("0s"), "eager"), working(lambda data: RetryLater(3_000_000 * DAY))
    engine = make_engine(eager, patient)
    engine.start(patient)
    engine.run_due()
    assert engine.next_due().year == 9999
    engine.start(eager)
    assert (engine.run_due(), engine.next_due()) == (100, T0 + SECOND)


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


def raising(error):
    def handler(data):
        raise error

    return handler


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def test_whatever_a_handler_does_wrong_is_a_failure_that_names_the_cause(make_engine):
    with socket.socket() as unconnected:
        faults = [
            (lambda data: {"blob": unconnected}, "blob: A value of type socket"),
            (lambda data: unconnected, "returned a value of type socket"),
            (lambda data: True, "returned a value of type bool"),
            (lambda data: (yield), "generator"),
            (lambda data: {"blob": {"ratio": float("nan")}}, "blob: at ratio, JSON has no nan"),
            (lambda data: data.update(blob="a\0b"), "blob: The text holds a NUL"),
            (lambda data: data.update(blob="\ud800"), "blob: The text holds half"),
            (lambda data: data.update(blob=data), "contains itself"),
            (lambda data: {"blob": nested(65)}, "64 levels"),
            (lambda data: {"blob": "x" * 2**20}, "1 MiB"),
            (lambda data: {"n": "seven", "blob": 1}, "n: "),
            (lambda data: {"blobb": 1}, "Did you mean 'blob'"),
            (lambda data: ValueError("returned, not raised"), "returned, not raised"),
            (raising(RetryLater("soon")), "RetryLater: 'soon'"),
            (raising(SystemExit(3)), "3"),
            (raising(Unprintable()), "str() failed"),
            (raising(Refused(KeyError("not text"))), "not text"),
            (raising(ValueError("nul \0 half \ud800 " + "x" * 10**6)), "nul \\0 half \\ud800"),
        ]
        engine = make_engine(flow := working(lambda data: faults[data["n"]][0](data), on_error="failed"))
        started = engine.start_many(flow, [{"n": n} for n in range(len(faults))])
        engine.run_due()
    for one, (_, words) in zip(started, faults, strict=True):
        event = engine.history(one)[-1]
        assert (event.to_stage, event.changes, engine.get(one).fields) == ("failed", {}, one.fields)
        assert words in event.error.message
        assert len(event.error.message) + len(event.error.traceback) < 20_000


def test_data_that_no_longer_fits_its_class_is_an_incident_and_not_on_error(make_engine):
    @dataclass
    class Before:
        n: int

    @dataclass
    class After:
        n: int
        owner: str

    def flow(data, run=nothing):
        stages = [Stage("working", run=run, on_success="done", on_error="failed"), Stage("done"), Stage("failed")]
        return Workflow("flow", data=data, stages=stages)

    one = make_engine(flow(Before)).start("flow", {"n": 1})
    engine = make_engine(flow(After))
    engine.run_due()
    stuck = engine.get(one)
    assert (stuck.stage, stuck.incident.code, stuck.fields) == ("working", "data-mismatch", {"n": 1})

    engine = make_engine(flow(After, run=lambda data: stuck.data))  # but another instance's mismatch is an error
    two = engine.start("flow", {"n": 2, "owner": "me"})
    engine.run_due()
    assert engine.get(two).stage == "failed"


@pytest.mark.all_variants
@pytest.mark.parametrize("style", ["def", "async", "stubborn"])
def test_an_attempt_that_passes_its_time_limit_fails(make_engine, style):
    contexts, release = [], threading.Event()

    def blocking(data, ctx):
        contexts.append(ctx)
        release.wait(60)
        return {"n": 1}

    async def awaiting(data, ctx):
        contexts.append(ctx)
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            if style != "stubborn":
                raise
        return {"n": 1}

    retry = Retry(2, delay="0s", time_limit="10ms", on=TimeoutError)
    engine = make_engine(flow := working(blocking if style == "def" else awaiting, retry=retry, on_error="failed"))
    one = engine.start(flow)
    engine.run_due()
    release.set()
    assert [event.error.code for event in engine.history(one)[1:]] == ["time-limit"] * 2
    assert (engine.get(one).stage, engine.get(one).fields["n"]) == ("failed", 0)
    eventually(lambda: [ctx.cancelled for ctx in contexts] == [True, True])


@pytest.mark.all_variants
@pytest.mark.parametrize("style", ["def", "async"])
def test_a_workflows_action_cancels_a_running_handler(make_engine, style):
    began, told = threading.Event(), threading.Event()

    def blocking(data, ctx):
        began.set()
        eventually(lambda: ctx.cancelled)
        told.set()
        return {"n": 1}

    async def awaiting(data, ctx):
        began.set()
        try:
            await asyncio.sleep(60)
        finally:
            if ctx.cancelled:
                told.set()

    engine = make_engine(flow := working(blocking if style == "def" else awaiting))
    one = engine.start(flow).id
    with Worker(getattr(engine, "target", engine), lease="1s"):
        assert began.wait(30)
        assert engine.fire(one, "cancel").stage == "cancelled"
        assert told.wait(30)
    assert moves(engine, one) == [("action", "cancel", "cancelled")]
    assert engine.get(one).fields["n"] == 0


def test_leaving_a_stage_drops_its_retries_and_a_new_visit_has_a_new_key(make_engine):
    keys = []
    stage = Stage(
        "working", run=lambda d, ctx: broken(keys.append(ctx.idempotency_key)), retry=Retry(9), on_success="done"
    )
    actions = [Action("restart", to="working"), Action("cancel", to="done")]
    engine = make_engine(flow := Workflow("flow", actions=actions, stages=[stage, Stage("done")]))
    one = engine.start(flow).id
    engine.run_due()
    engine.fire(one, "restart")
    engine.run_due()
    engine.fire(one, "cancel")
    assert wait(engine, "1d") == 0
    assert len(keys) == len(set(keys)) == 2
    assert [event.attempt for event in engine.history(one) if event.error] == [1, 1]


def test_a_loop_through_on_error_backs_off_at_once(make_engine):
    stages = [
        Stage("charge", run=broken, on_success="done", on_error="repair"),
        Stage("repair", run=nothing, on_success="charge"),
        Stage("done"),
    ]
    engine = make_engine(flow := Workflow("flow", stages=stages))
    one = engine.start(flow)
    assert engine.run_due() == 2
    advance(engine, "20m")
    gaps = [(b - a).seconds for a, b in pairwise(times(engine, one, "charge"))]
    assert gaps == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]


def test_any_other_loop_backs_off_after_100_rounds_and_slows_nothing_else(make_engine):
    count = Stage("a", run=lambda data: {"n": data["n"] + 1}, on_success=[Route("a", when=F.n < 103), Route("b")])
    resting = Stage("c", actions=[Action("end", to="d")], timers=[Every("nag", interval="1m", run=nothing)])
    flow = Workflow("flow", fields=FIELDS, stages=[count, Stage("b", run=nothing, on_success="c"), resting, Stage("d")])
    engine = make_engine(flow)
    looping, quick = engine.start_many(flow, [{}, {"n": 102}])
    engine.run_due()
    assert (engine.get(looping).fields["n"], engine.get(quick).stage) == (100, "c")
    advance(engine, "70s")
    assert times(engine, looping, "a")[-1:] == times(engine, looping, "b") == [T0 + 3 * SECOND]
    assert times(engine, looping, "nag") == [T0 + 63 * SECOND]


def test_a_loop_through_an_effect_backs_off_too(make_engine):
    ask = Action("ask", when=True, effects=[Effect("ping", run=nothing)], status="done")
    again = Transition("asking", when="$effectStatus.ping == 'done'")
    flow = Workflow("flow", stages=[Stage("asking", activities=[Activity("it", actions=[ask])], transitions=[again])])
    engine = make_engine(flow)
    engine.start(flow)
    assert (engine.run_due(), engine.next_due()) == (100, T0 + SECOND)


def test_a_cascade_that_never_settles_keeps_the_call_and_shows_the_cycle(make_engine):
    stages = [
        Stage("idle", actions=[Action("go", to="a", set={"n": 1})]),
        Stage("a", transitions=[Transition("b", when=F.n == 1), Transition("done", when=F.n == 2)]),
        Stage("b", transitions=[Transition("a", when=F.n > 0)]),
        Stage("done"),
    ]
    engine = make_engine(flow := Workflow("flow", fields=FIELDS, stages=stages))
    stuck = engine.fire(engine.start(flow), "go")
    assert (stuck.incident.code, stuck.visit, stuck.fields["n"]) == ("cascade-limit", 102, 1)
    assert "b → a → b" in stuck.incident.message
    assert engine.next_due() is None
    mended = engine.edit(stuck, {"n": 2})
    assert (mended.stage, mended.incident) == ("done", None)


def test_a_later_hop_that_fails_keeps_the_call_and_the_hops_before(make_engine):
    share = Field("share", type=int, initial_value=F.n, validation={"min": 1})
    stages = [
        Stage("idle", actions=[Action("go", to="a")]),
        Stage("a", transitions=[Transition("b", when=True)]),
        Stage("b", transitions=[Transition("c", when=True)]),
        Stage("c", fields=[share], actions=[Action("end", to="idle")]),
    ]
    engine = make_engine(flow := Workflow("flow", fields=FIELDS, stages=stages))
    stuck = engine.fire(engine.start(flow), "go")
    assert (stuck.stage, stuck.incident.code) == ("b", "invalid-value")
    assert engine.refresh(stuck).incident == stuck.incident
    assert causes(engine, stuck) == ["start", "action", "transition", "incident"]
    assert engine.edit(stuck, {"n": 3}).fields["share"] == 3


def test_an_on_error_stage_that_cannot_be_entered_leaves_an_incident(make_engine):
    failed = Stage("failed", fields=[Field("x", type=int, initial_value=F.n, validation={"min": 1})])
    stages = [Stage("working", run=broken, on_success="done", on_error="failed"), Stage("done"), failed]
    engine = make_engine(flow := Workflow("flow", fields=FIELDS, stages=stages))
    one = engine.start(flow)
    engine.run_due()
    event, stuck = engine.history(one)[-1], engine.get(one)
    assert (event.error.message, event.attempt, event.to_stage, event.visit) == ("down", 1, None, 1)
    assert (stuck.stage, stuck.visit, stuck.incident.code) == ("working", 1, "invalid-value")


def test_on_tells_a_class_from_another_of_the_same_name(make_engine):
    mine, theirs = (type("Error", (Exception,), {}) for _ in range(2))
    errors, tried = [mine, type("Busy", (mine,), {}), KeyError, theirs], []

    def fails(data):
        tried.append(data["n"])
        raise errors[data["n"]]

    flow = working(fails, retry=Retry(2, on=mine | KeyError), on_error="failed")
    engine = make_engine(flow)
    engine.start_many(flow, [{"n": n} for n in range(4)])
    advance(engine, MINUTE)
    assert sorted(tried) == [0, 0, 1, 1, 2, 2, 3]


def test_a_fake_under_its_functions_name_is_refused_and_not_ignored(make_engine):
    with pytest.raises(DefinitionError, match=r"flow\.working"):
        make_engine(working(broken), handlers={"flow.broken": nothing})
