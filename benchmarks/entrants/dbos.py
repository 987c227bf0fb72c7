"""DBOS: a client enqueues in batches; worker processes run the workflows. No Conductor, no OTLP.

--workers 0 calls the workflow directly, with no queue. A waiting workflow holds a slot, so approval needs
--concurrency 0.
"""

import time

from dbos import DBOS, DBOSClient, SendMessage

from benchmarks.harness import STATE, Entrant, chunks, connect, is_pg, main


def url(a):
    return a.db if is_pg(a.db) else "sqlite:///" + a.db


class Dbos(Entrant):
    DONE = "select count(*) from {}workflow_status where status = 'SUCCESS'"
    PARKED = "select count(*) from {}operation_outputs where function_name = 'DBOS.sleep'"  # recv's deadline

    def __init__(self, a):
        schema = "dbos." if is_pg(a.db) else ""
        self.DONE, self.PARKED = self.DONE.format(schema), self.PARKED.format(schema)
        if not is_pg(a.db):  # DBOS sets no journal mode; WAL sticks to the file
            connect(a.db).execute(f"pragma journal_mode={a.journal}").fetchall()
        DBOS.migrate(url(a))
        self.client = DBOSClient(system_database_url=url(a))
        self.inline = self.launch(a) if a.workers == 0 else None
        if not self.inline:
            self.client.register_queue("q", worker_concurrency=a.concurrency or None, polling_interval_sec=a.poll)
        self.engine = self.client._sys_db.engine

    @staticmethod
    def worker(a):
        Dbos.launch(a)
        time.sleep(600)

    @staticmethod
    def launch(a):
        DBOS(
            config={
                "name": "bench",
                "system_database_url": url(a),
                "enable_otlp": False,
                "log_level": "ERROR",
                "application_version": "1",
                "executor_id": str(time.time_ns()),
                "sys_db_pool_size": a.pool,
                "notification_listener_polling_interval_sec": a.recv_poll,
                "notification_coalesce_sec": 0.001,
            }
        )
        if a.mode == "sync":

            @DBOS.step()
            def step(s):
                return s

            @DBOS.workflow(name="pipeline")
            def pipeline(s):
                step(step(step(s)))

            @DBOS.workflow(name="approval")
            def approval(s):
                s = step(s)
                DBOS.recv(timeout_seconds=3600)
                step(s)
        else:

            @DBOS.step()
            async def step(s):
                return s

            @DBOS.workflow(name="pipeline")
            async def pipeline(s):
                await step(await step(await step(s)))

            @DBOS.workflow(name="approval")
            async def approval(s):
                s = await step(s)
                await DBOS.recv_async(timeout_seconds=3600)
                await step(s)

        DBOS.launch()
        return pipeline

    def start(self, kind, ids):
        if self.inline:
            assert kind == "pipeline", "--workers 0 runs only the pipeline and latency workloads"
            return [self.inline(STATE) for _ in ids]
        for batch in chunks(ids, 100):
            with self.engine.begin() as tx:
                for i in batch:
                    self.client.enqueue_in_transaction(
                        tx, {"queue_name": "q", "workflow_name": kind, "workflow_id": i, "app_version": "1"}, STATE
                    )

    def approve(self, ids):
        for batch in chunks(ids, 100):
            self.client.send_bulk([SendMessage(i, True) for i in batch])

    def close(self):
        self.client.destroy()
        DBOS.destroy()


if __name__ == "__main__":
    main(Dbos, mode="sync", concurrency=0, poll=0.01, recv_poll=0.01, pool=20, journal="wal")
