"""PgQueuer (asyncpg, uvloop, durable tables): chained jobs stand in for steps; the human call enqueues the last."""

import asyncio
import json

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Job, Queries, QueueManager

from benchmarks.harness import STATE, Entrant, chunks, main

PAYLOAD = json.dumps(STATE).encode()


class PgQueuer(Entrant):
    DONE = "select count(*) from pgqueuer_log where status = 'successful' and entrypoint = 'last'"
    PARKED = DONE.replace("'last'", "'approval'")

    def __init__(self, a):
        async def install():
            self.conn = await asyncpg.connect(a.db)
            self.queries = Queries(AsyncpgDriver(self.conn))
            await self.queries.install()

        self.run = asyncio.Runner(loop_factory=uvloop.new_event_loop).run
        self.run(install())

    @staticmethod
    def worker(a):
        async def serve():
            qm = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(a.db))))
            out = Queries(AsyncpgPoolDriver(await asyncpg.create_pool(a.db, min_size=a.pool, max_size=a.pool)))
            pending = []

            async def chain(name, payload):
                if not a.coalesce:
                    return await out.enqueue(name, payload)
                # User-written group commit: the jobs of one batch share one enqueue() call.
                pending.append((name, payload, done := asyncio.get_running_loop().create_future()))
                if len(pending) == 1:
                    await asyncio.sleep(0)
                    names, payloads, futures = map(list, zip(*pending, strict=True))
                    pending.clear()
                    await out.enqueue(names, payloads, [0] * len(names))
                    for f in futures:
                        f.set_result(None)
                await done

            for name, following in {"pipeline": "second", "second": "last", "approval": None, "last": None}.items():

                def register(name=name, following=following):
                    @qm.entrypoint(name)
                    async def step(job: Job) -> None:
                        state = json.loads(job.payload)
                        if following:
                            await chain(following, json.dumps(state).encode())

                register()
            await qm.run(batch_size=a.batch)

        uvloop.run(serve())

    def start(self, kind, ids):
        for batch in chunks(ids, 500):
            self.run(self.queries.enqueue([kind] * len(batch), [PAYLOAD] * len(batch), [0] * len(batch)))

    def approve(self, ids):
        self.start("last", ids)

    def close(self):
        self.run(self.conn.close())


if __name__ == "__main__":
    main(PgQueuer, batch=100, pool=4, coalesce=0)
