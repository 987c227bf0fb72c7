"""Workers in processes of their own, which are stopped, killed, frozen and supervised."""

import os
import signal
import subprocess

import pytest

from stagework import InvalidInput, Worker
from stagework.worker import supervise
from tests.support.fronts import eventually
from tests.worker.crew import began, errands
from tests.worker.steps import causes, connect, until_done


@pytest.fixture
def engine(open_engine):
    return open_engine(errands)


def state_of(pid):
    """The first letter of what `ps` says; none if the process has gone."""
    return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()[:1]


def test_sigterm_finishes_what_has_begun_and_claims_no_more(engine, spawn, tmp_path):
    first, second = engine.start_many(errands, [{"folder": str(tmp_path)}] * 2)
    worker = spawn(concurrency=1)
    eventually(lambda: began(tmp_path))
    worker.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        worker.wait(0.3)
    (tmp_path / "go").touch()
    assert worker.wait(30) == 0
    assert sorted(causes(engine, one) for one in (first, second)) == [["start"], ["start", "success"]]
    assert engine.run_due() == 1


def test_a_second_signal_hands_the_job_back_at_once(engine, spawn, tmp_path):
    instance = engine.start(errands, {"folder": str(tmp_path)})
    worker = spawn(grace="1h")
    eventually(lambda: began(tmp_path))
    worker.send_signal(signal.SIGINT)
    worker.terminate()
    assert worker.wait(30) == 0
    (tmp_path / "go").touch()
    assert engine.run_due() == 1
    assert causes(engine, instance) == ["start", "success"]


def test_a_killed_workers_job_is_finished_by_another_at_no_cost_of_an_attempt(engine, spawn, tmp_path):
    instance = engine.start(errands, {"folder": str(tmp_path)})
    worker = spawn(lease=0.5)
    eventually(lambda: began(tmp_path))
    worker.kill()
    (tmp_path / f"go-{os.getpid()}").touch()
    with Worker(engine):
        until_done(engine, errands, 1)
    assert causes(engine, instance) == ["start", "lost", "success"]


def test_a_frozen_workers_result_is_discarded_even_while_its_successor_runs(engine, spawn, tmp_path, url):
    instance = engine.start(errands, {"folder": str(tmp_path)})
    worker = spawn(lease=1)
    eventually(lambda: began(tmp_path))
    with connect(url) as (connection, prefix):  # so that it is not frozen holding a lock
        lock_rows = f"select from {prefix}instances, {prefix}jobs for update"
        connection.execute("begin immediate" if url.startswith("sqlite") else lock_rows)
        worker.send_signal(signal.SIGSTOP)
        eventually(lambda: state_of(worker.pid) == "T")
    with Worker(engine):
        eventually(lambda: os.getpid() in began(tmp_path))
        (tmp_path / f"go-{worker.pid}").touch()
        worker.send_signal(signal.SIGCONT)
        eventually(lambda: "discard" in causes(engine, instance))
        assert (engine.get(instance.id).stage, engine.get(instance.id).data.pid) == ("run", None)
        (tmp_path / "go").touch()
        until_done(engine, errands, 1)
    assert engine.get(instance.id).data.pid == os.getpid()
    assert causes(engine, instance) == ["start", "lost", "discard", "success"]


def test_a_poison_step_fails_alone_and_its_workers_are_replaced(engine, spawn, tmp_path):
    """The first job outlasts the search, so it is killed again and again."""
    instances = engine.start_many(errands, [{"folder": str(tmp_path)}, *({"poison": n == 9} for n in range(50))])
    supervisor = spawn(processes=2, lease=0.5)
    until_done(engine, errands, 1, "failed")
    (tmp_path / "go").touch()
    until_done(engine, errands, 50)
    supervisor.terminate()
    assert supervisor.wait(30) == 0
    poison = instances.pop(10)
    assert causes(engine, poison).count("lost") >= 3
    assert all("error" not in causes(engine, one) for one in instances)
    assert engine.history(poison.id)[-1].error.code == "worker-lost"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_supervisors_workers_finish_and_end_with_it(engine, spawn, tmp_path, ending):
    engine.start_many(errands, [{"folder": str(tmp_path)}] * 2)
    supervisor = spawn(processes=2, concurrency=1)
    eventually(lambda: len(began(tmp_path)) == 2)
    supervisor.send_signal(ending)
    if ending == signal.SIGTERM:  # as systemd does, to the whole group
        for pid in began(tmp_path):
            os.kill(pid, ending)
        with pytest.raises(subprocess.TimeoutExpired):
            supervisor.wait(0.5)
    (tmp_path / "go").touch()
    assert supervisor.wait(30) == (0 if ending == signal.SIGTERM else -ending)
    eventually(lambda: all(state_of(pid) in "Z" for pid in began(tmp_path)))
    assert engine.counts(errands)["done"] == 2


def test_a_supervisor_refuses_what_it_cannot_start():
    with pytest.raises(InvalidInput, match="above zero"):
        supervise(print, 0)
    with pytest.raises(InvalidInput, match="module-level"):
        supervise(lambda: None, 2)
