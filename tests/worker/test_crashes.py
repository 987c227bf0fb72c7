"""After a worker's death its jobs are redone together, and only a job that kills workers is blamed."""

import subprocess
import sys

import pytest

from stagework import Engine, RetryLater, Worker
from tests.support.fronts import eventually
from tests.worker.conftest import ROOT
from tests.worker.crew import errands
from tests.worker.steps import Gate, causes, one_step, sql, until_done


def kill_holder(url):
    """Leave every job's row as the death of a worker that held it would."""
    sql(url, "update {t}jobs set worker = 'dead', due_at = 1")


@pytest.mark.parametrize("deaths", [1, 2])
def test_lost_jobs_are_redone_together_and_beside_other_work(open_engine, url, deaths):
    gate = Gate()
    lost, other = one_step(gate, "lost"), one_step(lambda item: None, "other")
    engine = open_engine(lost, other)
    instances = engine.start_many(lost, [{}] * 6)
    for death in range(1, deaths + 1):
        kill_holder(url)
        with Worker(engine, concurrency=7, grace=0):
            eventually(lambda death=death: gate.inside == 6 * death)
            engine.start_many(other, [{}] * 20)
            until_done(engine, other, 20 * death)
    gate.open.set()
    engine.run_due()
    assert all(causes(engine, one) == ["start", *["lost"] * deaths, "success"] for one in instances)


def test_a_run_without_harm_clears_a_job_of_suspicion(open_engine, url, clock):
    def poll(item):
        raise RetryLater("1s")

    flow = one_step(poll)
    engine = open_engine(flow, clock=clock)
    instance = engine.start(flow)
    for _ in range(6):
        kill_holder(url)
        assert engine.run_due() == 1
        clock.jump("1s")
    assert causes(engine, instance) == ["start", *["lost"] * 6]


def test_a_job_that_kills_four_workers_by_itself_fails(sqlite_url):
    with Engine(sqlite_url, [errands]) as engine:
        instance = engine.start(errands, {"poison": True})
        for _ in range(4):
            assert subprocess.run([sys.executable, "-m", "tests.worker.crew", sqlite_url, "{}"], cwd=ROOT).returncode
            sql(sqlite_url, "update {t}jobs set due_at = 1")
        assert engine.run_due() == 0
        assert causes(engine, instance) == ["start", "lost", "lost", "lost", "error"]
        assert engine.history(instance.id)[-1].error.code == "worker-lost"


def test_a_job_that_dies_beside_others_is_never_blamed_and_never_idles_its_worker(open_engine, url):
    gate = Gate()
    suspect, other = one_step(gate, "suspect"), one_step(lambda item: None, "other")
    engine = open_engine(suspect, other)
    instance = engine.start(suspect)
    for death in range(1, 4):
        kill_holder(url)
        with Worker(engine, grace=0):
            eventually(lambda death=death: gate.inside == death)
    with Worker(engine, lease="1h"):
        eventually(lambda: gate.inside == 4)
        engine.start(other)
        until_done(engine, other, 1)
        kill_holder(url)
        gate.open.set()
        until_done(engine, suspect, 1)
    assert causes(engine, instance).count("lost") == 4
