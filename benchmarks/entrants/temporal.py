"""Temporal: starts its own dev server on 127.0.0.1 (binary: $TEMPORAL_BIN or `temporal`), stored in --db."""

import asyncio
import os
import subprocess
import time
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.harness import STATE, Entrant, main


@activity.defn
async def step(s: dict) -> dict:
    return s


def run_step(s, local):
    call = workflow.execute_local_activity if local else workflow.execute_activity
    return call(step, s, start_to_close_timeout=timedelta(seconds=60))


@workflow.defn(name="pipeline")
class Pipeline:
    @workflow.run
    async def run(self, s: dict, local: int) -> None:
        for _ in range(3):
            s = await run_step(s, local)


@workflow.defn(name="approval")
class Approval:
    approved = False

    @workflow.run
    async def run(self, s: dict, local: int) -> None:
        s = await run_step(s, local)
        await workflow.wait_condition(lambda: self.approved)
        await run_step(s, local)

    @workflow.signal
    def approve(self) -> None:
        self.approved = True


class Temporal(Entrant):
    def __init__(self, a):
        self.a, self.parking, self.finishing, self.run = a, [], [], asyncio.Runner().run
        config = ["frontend.enableServerVersionCheck=false", f"history.transferProcessorMaxPollRPS={a.transfer_rps}"]
        config += [f"{k}=100000" for k in ("frontend.rps", "frontend.namespaceRPS", "history.rps", "matching.rps")] + [
            f"matching.numTaskqueue{k}Partitions=1" for k in ("Read", "Write")
        ]
        self.server = subprocess.Popen(
            [
                os.environ.get("TEMPORAL_BIN", "temporal"),
                "server",
                "start-dev",
                "--headless",
                "--ip",
                "127.0.0.1",
                "--port",
                str(a.port),
                "--db-filename",
                a.db,
                "--log-level",
                "never",
                "--disable-config-file",
                "--sqlite-pragma",
                f"journal_mode={a.journal}",
                "--sqlite-pragma",
                "synchronous=FULL",
                *(x for c in config for x in ("--dynamic-config-value", c)),
            ],
            env={**os.environ, "TEMPORAL_VERSION_CHECK_DISABLED": "1"},
            stdout=subprocess.DEVNULL,
        )
        for _ in range(100):
            time.sleep(0.2)
            try:
                self.client = self.run(Client.connect(f"127.0.0.1:{a.port}"))
                return
            except RuntimeError:
                pass
        self.close()
        raise TimeoutError("the dev server did not start")

    @staticmethod
    def worker(a):
        async def serve():
            await Worker(
                await Client.connect(f"127.0.0.1:{a.port}"),
                task_queue="q",
                workflows=[Pipeline, Approval],
                activities=[step],
                workflow_runner=UnsandboxedWorkflowRunner(),
                max_cached_workflows=a.cache,
                max_concurrent_workflow_task_polls=a.pollers,
                max_concurrent_activity_task_polls=a.pollers,
            ).run()

        asyncio.run(serve())

    def each(self, fn, ids):
        async def go():
            todo = iter(ids)

            async def lane():
                for i in todo:
                    await fn(i)

            await asyncio.gather(*(lane() for _ in range(min(len(ids), self.a.concurrency))))

        self.run(go())

    def start(self, kind, ids):
        self.each(lambda i: self.client.start_workflow(kind, args=[STATE, self.a.local], id=i, task_queue="q"), ids)
        (self.finishing if kind == "pipeline" else self.parking).extend(ids)

    def approve(self, ids):
        self.each(lambda i: self.client.get_workflow_handle(i).signal("approve"), ids)
        self.finishing.extend(ids)

    def wait(self, what, total, poll):
        if what == "DONE":
            self.each(
                lambda i: self.client.get_workflow_handle(i).result(rpc_timeout=timedelta(seconds=120)), self.finishing
            )
            self.finishing = []
            return

        async def parked(i):  # the history reaches a known length once the first step is recorded
            for _ in range(3000):
                if (await self.client.get_workflow_handle(i).describe()).history_length >= (5 if self.a.local else 10):
                    return
                await asyncio.sleep(poll)
            raise TimeoutError(i)

        self.each(parked, self.parking[-20:])  # only the last ones started, so as not to load the server
        self.parking = []

    def close(self):
        self.server.kill()
        self.server.wait()


if __name__ == "__main__":
    main(Temporal, local=0, concurrency=20, pollers=10, cache=1000, transfer_rps=100000, journal="wal", port=57233)
