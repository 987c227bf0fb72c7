"""Procrastinate: chained jobs stand in for steps; the human call defers the last job."""

import logging

import procrastinate
import uvloop

from benchmarks.harness import STATE, Entrant, chunks, main

logging.getLogger("procrastinate").setLevel(logging.ERROR)


def build(connector):
    app = procrastinate.App(connector=connector)

    @app.task(name="pipeline")
    async def first(s):
        await second.defer_async(s=s)

    @app.task(name="second")
    async def second(s):
        await last.defer_async(s=s)

    @app.task(name="approval")
    async def approval(s):
        pass

    @app.task(name="last")
    async def last(s):
        pass

    return app


class Procrastinate(Entrant):
    DONE = "select count(*) from procrastinate_jobs where status = 'succeeded' and task_name = 'last'"
    PARKED = DONE.replace("'last'", "'approval'")

    def __init__(self, a):
        self.app = build(procrastinate.SyncPsycopgConnector(conninfo=a.db, min_size=1)).open()
        self.app.schema_manager.apply_schema()

    @staticmethod
    def worker(a):
        async def serve():
            async with build(
                procrastinate.PsycopgConnector(conninfo=a.db, min_size=a.pool, max_size=a.pool)
            ).open_async() as app:
                await app.run_worker_async(concurrency=a.concurrency, fetch_job_polling_interval=a.poll)

        uvloop.run(serve())

    def start(self, kind, ids):
        for batch in chunks(ids, 500):
            self.app.tasks[kind].batch_defer(*({"s": STATE} for _ in batch))

    def approve(self, ids):
        self.start("last", ids)

    def close(self):
        self.app.close()


if __name__ == "__main__":
    main(Procrastinate, concurrency=10, pool=8, poll=1.0)
