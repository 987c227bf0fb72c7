"""Handlers that run in other processes."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

from stagework import StageworkError, Worker
from tests.worker.crew import errands
from tests.worker.steps import causes, one_step, until_done


def process_pool():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


@pytest.fixture(scope="module", params=["process pool", "dask"])
def executor(request):
    if request.param == "process pool":
        with process_pool() as pool:
            yield pool
        return
    from distributed import Client, LocalCluster

    quiet = {"dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    quiet["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, **quiet) as cluster, Client(cluster) as client:
        yield client.get_executor(pure=False)


def test_results_and_errors_come_back_from_an_executor(open_engine, executor, tmp_path):
    engine = open_engine(errands)
    healthy = engine.start_many(errands, [{}] * 10)
    failing = engine.start(errands, {"folder": str(tmp_path / "missing")})
    with Worker(engine, concurrency=2, executor=executor):
        until_done(engine, errands, 10)
        until_done(engine, errands, 1, "failed")
    assert not {engine.get(one.id).data.pid for one in healthy} & {None, os.getpid()}
    error = engine.history(failing.id)[-1].error
    assert error.type == "FileNotFoundError"
    assert "run_errand" in error.traceback


def test_a_broken_pool_fails_no_job_and_ends_the_worker_with_the_reason(open_engine):
    local = one_step(lambda item: None, on_error="failed")
    engine = open_engine(errands, local)
    with process_pool() as pool:
        with Worker(engine, executor=pool):
            unsendable = engine.start(local)
            until_done(engine, local, 1, "failed")
        assert "local object" in engine.history(unsendable.id)[-1].error.message
        poison, *healthy = engine.start_many(errands, [{"poison": True}, {}, {}])
        with pytest.raises(StageworkError) as raised:
            Worker(engine, concurrency=1, executor=pool).run()
    assert raised.value.code == "executor-broken"
    assert causes(engine, poison) == ["start", "lost"]
    assert all("error" not in causes(engine, one) for one in healthy)
