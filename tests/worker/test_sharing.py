"""How work is shared: among slots, lanes and workers."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from stagework import Engine, F, Field, Route, Stage, Timeout, Worker, Workflow
from tests.support.fronts import eventually
from tests.worker.steps import Gate, Item, causes, one_step, until_done


def nothing(item):
    pass


def test_concurrency_is_reached_and_never_passed(open_engine):
    gate = Gate()
    flow = one_step(gate)
    engine = open_engine(flow)
    engine.start_many(flow, [{}] * 40)
    with Worker(engine, concurrency=5):
        eventually(lambda: gate.inside == 5)
        time.sleep(0.1)
        gate.open.set()
        until_done(engine, flow, 40)
    assert (gate.most, gate.calls) == (5, 40)


def test_a_stages_concurrency_holds_across_workers_and_leaves_room_for_other_work(open_engine):
    gate = Gate()

    def limited(item):
        gate(item)

    flow, other = one_step(limited, concurrency=3), one_step(nothing, "other")
    engine = open_engine(flow, other)
    with Worker(engine, concurrency=2), Worker(open_engine(flow, other), concurrency=2), Worker(engine, concurrency=2):
        engine.start_many(flow, [{}] * 30)
        eventually(lambda: gate.inside == 3)
        engine.start_many(other, [{}] * 20)
        until_done(engine, other, 20)
        assert engine.run_due() == 0
        gate.open.set()
        until_done(engine, flow, 30)
    assert (gate.most, gate.calls) == (3, 30)


def test_a_stages_concurrency_covers_the_jobs_under_its_former_name(open_engine):
    gate = Gate()
    old = one_step(gate, concurrency=2)
    renamed = Stage("toil", was="work", run=gate, on_success="done", concurrency=2)
    new = Workflow("job", data=Item, stages=[renamed, Stage("done")])
    open_engine(old).start_many(old, [{}] * 5)
    engine = open_engine(new)
    engine.start_many(new, [{}] * 5)
    with Worker(engine):
        eventually(lambda: gate.inside >= 2)
        time.sleep(0.1)
        gate.open.set()
        until_done(engine, new, 10)
    assert (gate.most, gate.calls) == (2, 10)


def test_a_worker_serves_only_its_chosen_workflows(open_engine):
    mine, theirs = one_step(nothing, "mine"), one_step(nothing, "theirs")
    engine = open_engine(mine, theirs)
    waiting = engine.start(theirs)
    with Worker(engine, workflows=["mine"]):
        engine.start(mine)
        until_done(engine, mine, 1)
    assert causes(engine, waiting) == ["start"]


def test_a_job_waits_for_a_worker_that_has_its_code(open_engine):
    def version(*steps):
        stages = [Stage(name, run=nothing, on_success=to) for name, to in zip(steps, [*steps[1:], "done"], strict=True)]
        return Workflow("flow", data=Item, stages=[*stages, Stage("done")])

    old, new = open_engine(version("pack")), open_engine(version("pack", "label"))
    instance = new.start("flow")
    with Worker(old):
        until_done(new, "flow", 1, "label")
        old.start("flow")
        until_done(old, "flow", 1)
        assert (new.get(instance.id).stage, new.get(instance.id).incident) == ("label", None)
        with Worker(new):
            until_done(new, "flow", 2)


def test_jobs_that_turn_out_slow_are_not_hoarded(open_engine):
    gate = Gate()
    flow = one_step(lambda item: gate(item) if item.n else None)
    engine = open_engine(flow)
    with Worker(engine, concurrency=2):
        engine.start_many(flow, [{}] * 600)  # so the worker comes to expect quick ones
        until_done(engine, flow, 600)
        engine.start_many(flow, [{"n": 1}] * 8)
        eventually(lambda: gate.inside == 2)
        with Worker(engine, concurrency=6):
            eventually(lambda: gate.inside == 8)
            gate.open.set()
            until_done(engine, flow, 608)
    assert gate.calls == 8


def test_a_job_that_is_handed_back_keeps_its_place(open_engine, clock):
    ran = []

    def work(data):
        ran.append(data["batch"])
        if len(ran) == 3:
            time.sleep(0.1)  # those claimed with it go back

    flow = Workflow(
        "flow", fields=[Field("batch", type=int)], stages=[Stage("a", run=work, on_success="b"), Stage("b")]
    )
    engine = open_engine(flow, clock=clock)
    for batch in range(3):
        engine.start_many(flow, [{"batch": batch}] * 300)
        clock.jump("1s")
    engine.run_due()
    assert len(ran) == 900 and ran == sorted(ran)


def test_a_slow_handler_delays_no_other_result(open_engine):
    gate = Gate()
    flow = one_step(lambda item: gate(item) if item.n else None)
    engine = open_engine(flow)
    with Worker(engine, concurrency=2):
        engine.start_many(flow, [{}] * 300)
        until_done(engine, flow, 300)
        engine.start_many(flow, [{}] * 20 + [{"n": 1}] + [{}] * 20)
        until_done(engine, flow, 340)
        gate.open.set()


def test_a_backlog_starves_no_other_lane(open_engine):
    order = []
    flood, urgent = one_step(lambda item: order.append("flood"), "flood"), one_step(order.append, "urgent")
    engine = open_engine(flood, urgent)
    engine.start_many(flood, [{}] * 1000)
    engine.start(urgent)
    with Worker(engine, concurrency=1):
        until_done(engine, urgent, 1)
    assert order.index(Item()) < 300


def test_a_loop_starves_nobody(open_engine):
    order = []

    def again(item):
        order.append("loop")
        time.sleep(0.011)
        item.n += 1

    routes = [Route("spin", when=F.n < 90), Route("done")]
    loop = Workflow("loop", data=Item, stages=[Stage("spin", run=again, on_success=routes), Stage("done")])
    other = one_step(order.append)
    engine = open_engine(loop, other)
    engine.start(loop)
    engine.start(other)
    with Worker(engine, concurrency=1):
        engine.start(other)
        until_done(engine, other, 2)
    assert "loop" in order
    assert max(index for index, one in enumerate(order) if one != "loop") < 60


def test_run_due_in_several_threads_beside_a_worker_runs_each_job_once(open_engine):
    runs, lock = Counter(), threading.Lock()

    def count(item):
        with lock:
            runs[item.n] += 1
        time.sleep(0.001)

    flow = one_step(count)
    engine = open_engine(flow)
    engine.start_many(flow, [{"n": n} for n in range(400)])
    with Worker(engine, concurrency=1), ThreadPoolExecutor(4) as pool:
        by_callers = sum(pool.map(lambda _: engine.run_due(), range(4)))
        until_done(engine, flow, 400)
    assert runs == Counter(range(400))
    assert 0 < by_callers <= 400


def test_run_due_fires_more_timers_than_fit_in_one_commit_and_runs_no_job_that_they_end(open_engine, clock):
    calls = []
    flow = one_step(calls.append, timers=[Timeout("late", after="1d", to="expired")])
    engine = open_engine(flow, clock=clock)
    engine.start_many(flow, [{}] * 1100)
    clock.jump("1d")
    assert engine.run_due() == 1100
    assert (engine.counts(flow)["expired"], calls) == (1100, [])


def test_work_is_found_when_no_notification_comes(postgres_url):
    flow = one_step(nothing)
    with Engine(postgres_url, [flow]) as engine, Engine(f"{postgres_url}&notify=off", [flow]) as mute, Worker(engine):
        for count in 1, 2, 3:
            mute.start(flow)
            until_done(mute, flow, count)


@pytest.mark.parametrize("skew", [3600, -3600])
def test_a_workers_own_clock_neither_hurries_nor_delays_a_timer(postgres_url, monkeypatch, skew):
    stages = [Stage("wait", timers=[Timeout("up", after="300ms", to="work")]), *one_step(nothing).stages]
    flow = Workflow("flow", data=Item, stages=stages)
    true_time = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: true_time() + skew * 10**9)
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9)
    with Engine(postgres_url, [flow]) as engine, Worker(engine):
        began = time.monotonic()
        engine.start(flow)
        until_done(engine, flow, 1)
        assert time.monotonic() - began >= 0.3
