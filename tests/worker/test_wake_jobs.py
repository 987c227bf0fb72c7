"""Code that kills the process inside a commit is counted and found, whatever leads to it."""

from datetime import timedelta

import pytest

from stagework import Action, Activity, Field, NotAvailable, Spawn, Stage, Timeout, Transition, Workflow
from tests.worker.steps import causes, sql


class Killer:
    """A trigger's code. `KeyboardInterrupt` ends `run_due` as a kill would: nothing more is committed."""

    def __init__(self):
        self.mended = False

    def __call__(self, data):
        if data["bad"] and not self.mended:
            raise KeyboardInterrupt


def flow_of(way, killer, clock):
    """A workflow that comes to the killer's code in this way."""
    bad, end = Field("bad", type=bool, input=True), Action("end", to="done")
    late = Timeout("late", after="1h", to="noting")
    note = Activity("note", actions=[Action("note", when=True, run=killer, status="done")])
    noting = Stage("noting", activities=[note], transitions=[Transition("done")])
    first = Stage("first", actions=[end], timers=[late])
    if way == "clock":
        soon = f"{clock.now() + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}"
        passed = Transition("noting", when=f"dateTime($now) > dateTime('{soon}')")
        first = Stage("first", actions=[end], transitions=[passed])
    elif way == "message":
        noting = Stage("noting", actions=[Action("note", to="done", run=killer)])
    elif way == "result":
        first = Stage("first", run=lambda data: None, on_success="noting")
    elif way == "failure":
        first = Stage("first", run=lambda data: 1 / 0, retry=1, on_success="done", on_error="noting")
    elif way == "child":
        waiting = Stage("waiting", actions=[end], timers=[Timeout("late", after="1h", to="done")])
        child = Workflow("child", stages=[waiting, Stage("done")])
        spawn = Action("spawn", when=True, spawn=Spawn(child, for_each="[1]"), status="done")
        ended = Transition("noting", when="count($subworkflows[stage == 'done']) == 1")
        first = Stage("first", activities=[Activity("spawn", actions=[spawn])], transitions=[ended])
    return Workflow("flow", fields=[bad], stages=[first, noting, Stage("done")])


def deaths_until_quiet(engine, url, clock, most=12):
    for deaths in range(most):
        try:
            engine.run_due()
            clock.jump("1m")
            engine.run_due()
            return deaths
        except KeyboardInterrupt:
            sql(url, "update {t}jobs set due_at = 1 where worker is not null")
    return most


@pytest.fixture
def set_up(open_engine, clock):
    def start(way):
        flow = flow_of(way, killer := Killer(), clock)
        engine = open_engine(flow, clock=clock)
        instances = engine.start_many(flow, [{"bad": False}, {"bad": True}, {"bad": False}])
        for instance in instances if way == "message" else ():
            engine.send(instance.id, "note")
        clock.jump("2h")
        return engine, killer, instances[1]

    return start


@pytest.mark.parametrize("way", ["timeout", "clock", "message", "child", "result", "failure"])
def test_the_killer_becomes_an_incident_that_retry_gets_past(set_up, url, clock, way):
    engine, killer, bad = set_up(way)
    assert 4 <= deaths_until_quiet(engine, url, clock) <= (8 if way == "failure" else 5)
    assert engine.counts("flow")["done"] == 2
    assert [(group.code, group.example) for group in engine.status().incidents] == [("worker-lost", bad.id)]
    engine.refresh(bad.id)  # no call runs the code
    assert engine.get(bad.id).incident.code == "worker-lost"
    engine.retry(bad.id)  # it is left to a worker
    killer.mended = True
    engine.run_due()
    assert engine.counts("flow") == {"done": 3}
    assert not engine.status().incidents
    assert not engine.status().backlog


@pytest.mark.parametrize("deaths", [1, 2, 12])
def test_an_operator_can_abort_after_any_number_of_deaths(set_up, url, clock, deaths):
    engine, _, bad = set_up("timeout")
    deaths_until_quiet(engine, url, clock, deaths)
    aborted = engine.abort(bad.id)
    assert (aborted.stage, aborted.status) == ("noting", "aborted")
    assert deaths_until_quiet(engine, url, clock) == 0
    assert engine.counts("flow")["done"] == 2


def test_the_deadline_decides_while_a_wake_job_waits(set_up, url, clock):
    engine, killer, bad = set_up("timeout")
    deaths_until_quiet(engine, url, clock, 1)
    killer.mended = True
    with pytest.raises(NotAvailable):
        engine.fire(bad.id, "end")
    assert causes(engine, bad) == ["start", "timeout", "trigger", "transition"]
    start, *later = engine.history(bad.id)
    assert {(event.at - start.at).total_seconds() for event in later} == {3600}
    engine.run_due()
    assert not engine.status().backlog


def test_a_parents_trigger_runs_once_when_one_of_its_childrens_jobs_is_lost(open_engine, url):
    noted = []
    child = Workflow("child", stages=[Stage("work", run=lambda data: None, on_success="done"), Stage("done")])
    spawn = Action("spawn", when=True, spawn=Spawn(child, for_each="[1, 2, 3, 4]"), status="done")
    note = Action("note", when="count($subworkflows[stage == 'done']) > 0", run=noted.append, status="done")
    activities = [Activity("spawn", actions=[spawn]), Activity("note", actions=[note])]
    waiting = Stage("waiting", activities=activities, actions=[Action("end", to="done")])
    engine = open_engine(Workflow("parent", stages=[waiting, Stage("done")]))
    engine.start("parent")
    sql(url, "update {t}jobs set worker = 'dead', due_at = due_at + 1 where id = (select max(id) from {t}jobs)")
    engine.run_due()
    assert engine.counts("child") == {"done": 4}
    assert len(noted) == 1
