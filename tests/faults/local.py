"""The sites on one machine, and their faults."""

import os
import resource
import signal
import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import psycopg

from tests.faults import bad_code, nightly, saga
from tests.faults.orders import orders
from tests.faults.patience import insist, require, wait_for
from tests.faults.processes import PINGS, abort, start_inline, work_in_an_application
from tests.faults.site import MOST_ORDERS, SPAWN, WORKERS, Site
from tests.support.postgres import Cluster

LEASE = 1.0
RECOVERY = 1  # seconds; after an outage, a worker may take this long to try the database again
MOST_CRASHES = 6  # of workers, by one instance's code
WRONG_OUTCOME = "faults with the wrong outcome for their own instances"


class LocalSite(Site):
    rounds, orders_a_second = 4, 40
    faults = (
        "kill_a_worker",
        "kill_an_inline_caller",
        "kill_a_worker_in_a_catch_up",
        "kill_workers_in_a_saga",
        "pause_a_worker",
        "drop_notifications",
        "fill_the_disk",
        "crash_in_a_job",
        "crash_in_a_trigger",
        "exit_in_a_subtask",
        "fail_in_transact",
    )
    failing_writes = (bad_code.closed_cursor,)

    def __init__(self, options):
        super().__init__(options)
        self.findings[WRONG_OUTCOME] = []
        self._deaf = SPAWN.RawValue("b")
        self.requests = {}  # by worker, a pipe to its application

    def start_worker(self):
        receiver, sender = SPAWN.Pipe(duplex=False)
        process = self.spawn(work_in_an_application, self.url, self.options.break_fencing, LEASE, self._deaf, receiver)
        self.requests[process] = sender
        return process

    def expect(self, outcome, check, seconds=15):
        if not wait_for(check, seconds):
            self.findings[WRONG_OUTCOME].append(f"not so: {outcome}")

    @contextmanager
    def kill_a_worker(self):
        """Its replacement is there already, so that throughput is measured just while the lost jobs are redone."""
        self.add_workers(1)
        victim, id = self._freeze_a_busy_worker()
        victim.kill()
        self.workers.remove(victim)
        self.expect("a killed worker's jobs are taken over", lambda: not self.jobs_of(id))
        yield

    @contextmanager
    def kill_an_inline_caller(self):
        """While it runs steps. Its calls are then repeated, as an application would, under the same keys."""
        first = 10 * (MOST_ORDERS + len(self.journal.started))
        numbers = range(first, first + 400, 10)  # none of them is approved
        caller = self.spawn(start_inline, self.url, numbers, LEASE)
        require("the inline caller to begin", lambda: self.engine.find(orders, f"order-{numbers[10]}"))
        caller.kill()
        ids = {n: self.engine.start(orders, {"n": n}, key=f"order-{n}").id for n in numbers}
        self.journal.started |= ids
        self.expect("workers finish its steps", lambda: all("charge" in self._receipts(id) for id in ids.values()))
        lost = sum(event.cause == "lost" for id in ids.values() for event in self.engine.history(id))
        yield f"{lost} of its jobs were taken over"

    @contextmanager
    def kill_a_worker_in_a_catch_up(self):
        """The schedule is set back, as if it had missed many nights, and all the workers race to start those."""
        self.add_workers(1)
        earlier = {one.id for one in self.engine.list(nightly.nightly)}
        missed = nightly.miss_nights(self)

        def started():
            return nightly.instants(one for one in self.engine.list(nightly.nightly) if one.id not in earlier)

        require("the catch-up to begin", started)
        victim, before = self.workers.pop(0), len(started())
        victim.kill()
        self.expect("a schedule catches up", lambda: not self.engine.schedules()[0].waiting)
        self.expect("each instant starts once", lambda: started()[: len(missed)] == missed, seconds=1)
        yield f"killed after {before} of {len(missed)} starts"

    @contextmanager
    def kill_workers_in_a_saga(self):
        """Trips are cancelled at random moments, while one worker after another dies with their steps and undos."""
        self.sql(saga.LEDGER)
        first, kills = len(self.engine.list(saga.trips)), 0
        with ThreadPoolExecutor(8) as callers:
            cancelling = [callers.submit(partial(saga.start_and_cancel, self), n) for n in range(first, first + 120)]
            while not cancelling[-1].done():
                self.add_workers(1)
                victim, _ = self._freeze_a_busy_worker(saga.trips, saga.leg)
                victim.kill()
                self.workers.remove(victim)
                kills += 1
        ids = [call.result() for call in cancelling]
        self.expect("every rollback ends", lambda: not any(self.engine.get(id).rolling_back for id in ids), seconds=60)
        unbalanced, with_result, without = saga.audit(self)
        self.findings[saga.UNBALANCED] = unbalanced
        yield f"{kills} workers killed; {with_result} steps undone with their result, and {without} without"

    def _receipts(self, id):
        return self.engine.get(id).data.receipts

    @contextmanager
    def pause_a_worker(self):
        """Until its orders have been taken from it, so that it comes back with stale results."""
        victim, id = self._freeze_a_busy_worker()
        time.sleep(LEASE)
        # They may stay with it, if it is frozen in a transaction that has locked them.
        wait_for(lambda: orders.name not in self.jobs_of(id), 3 * LEASE, pause=0.005)
        os.kill(victim.pid, signal.SIGCONT)
        yield

    @contextmanager
    def drop_notifications(self):
        self._deaf.value = True
        yield
        self._deaf.value = False

    def crash_in_a_job(self):
        return self._crash_workers(bad_code.crashing_job)

    def crash_in_a_trigger(self):
        return self._crash_workers(bad_code.crashing_trigger)

    @contextmanager
    def _crash_workers(self, workflow):
        """Replace each worker that the instance kills, until it has an incident. Then an operator aborts it."""
        id, crashes = self.engine.start(workflow).id, 0

        def settled():
            nonlocal crashes
            crashes += self._replace_crashed_workers()
            if crashes > MOST_CRASHES:
                raise RuntimeError(f"One instance of {workflow.name} has killed {crashes} workers, and goes on.")
            return self.engine.get(id).incident and len(self.worker_ids()) == WORKERS

        require(f"an incident to stop {workflow.name}", settled)
        yield f"{crashes} workers died"
        self.spawn(abort, self.url, id).join()
        self.expect(f"{workflow.name} can be aborted", lambda: self.engine.get(id).status == "aborted")

    def _replace_crashed_workers(self):
        crashed = [process for process in self.workers if process.exitcode == bad_code.CRASHED]
        for process in crashed:
            self.workers.remove(process)
            self.workers.append(self.start_worker())
        return len(crashed)

    def exit_in_a_subtask(self):
        return self._fail([bad_code.exiting_subtask])

    def fail_in_transact(self):
        return self._fail(self.failing_writes)

    @contextmanager
    def _fail(self, workflows):
        """Each of these instances must end in an incident, and cost nothing else."""
        ids = [self.engine.start(workflow).id for workflow in workflows for _ in range(WORKERS)]
        names = " and ".join(workflow.name for workflow in workflows)
        self.expect(f"{names} end in incidents", lambda: all(self.engine.get(id).incident for id in ids))
        yield
        for id in ids:
            self.engine.abort(id)

    def _freeze_a_busy_worker(self, *workflows):
        """One that holds several jobs of these workflows, or of orders, or else any. Returns its process and its id."""
        names = [workflow.name for workflow in workflows or [orders]]
        ids = require("a living worker", self.worker_ids)
        until = time.monotonic() + 3 * LEASE
        while True:
            for process, id in ids.items():
                self.freeze(process)
                if sum(map(self.jobs_of(id).count, names)) > 1 or time.monotonic() > until:
                    return process, id
                os.kill(process.pid, signal.SIGCONT)
            time.sleep(0.01)

    def freeze(self, process):
        os.kill(process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


class SQLiteSite(LocalSite):
    name, prefix = "SQLite", "stagework_"
    faults = (*LocalSite.faults, "hold_the_write_lock")
    _pauses = 0

    def start_database(self):
        self.url = f"{self.enter_context(tempfile.TemporaryDirectory())}/faults.db"

    def connect(self):
        return closing(sqlite3.connect(self.url, timeout=30, isolation_level=None))

    def pause_a_worker(self):
        """Every other time between its commits. A worker that is frozen with the write lock stops everybody."""
        self._pauses += 1
        return super().pause_a_worker()

    def freeze(self, process):
        with self._write_lock() if self._pauses % 2 else ExitStack():
            super().freeze(process)

    @contextmanager
    def hold_the_write_lock(self):
        with self._write_lock():
            time.sleep(2.5 * LEASE)
        yield

    @contextmanager
    def fill_the_disk(self):
        """The system refuses every write to a file by a worker or a caller."""
        usual, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        self._limit_file_size(0, most)
        time.sleep(2 * LEASE)
        self._limit_file_size(usual, most)
        time.sleep(RECOVERY)
        yield

    def _limit_file_size(self, *limits):
        for process in self.workers + self.callers:
            if process.is_alive():
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)

    @contextmanager
    def _write_lock(self):
        with self.connect() as connection:
            connection.execute("begin immediate")
            yield


class PostgresSite(LocalSite):
    name, prefix = "PostgreSQL", "stagework."
    faults = (
        *LocalSite.faults,
        "restart_the_server",
        "cut_connections",
        "block_in_transact",
        "pile_callers_on_a_lock",
        "turn_connections_read_only",
        "hold_a_snapshot",
    )
    failing_writes = (bad_code.closed_cursor, bad_code.slow_statement)

    def start_database(self):
        self._server = self.enter_context(Cluster(durable=True))
        self.url = self._server.url

    def open(self):
        super().open()
        self.sql(bad_code.STOCK)
        self.sql("create table full_disk (is_full boolean)")
        self.sql(
            "create function write_to_disk() returns trigger language plpgsql as $$ begin"
            " if exists (select from full_disk) then raise disk_full using message = 'No space left on device'; end if;"
            " return null; end $$"
        )
        for table in "{t}events", "{t}jobs", "receipts":
            self.sql(f"create trigger disk before insert or update on {table} execute function write_to_disk()")

    def connect(self):
        return psycopg.connect(self.url, autocommit=True)

    @contextmanager
    def fill_the_disk(self):
        """Writes fail with the error that the server gives on a full disk."""
        self.sql("insert into full_disk values (true)")
        time.sleep(2 * LEASE)
        self.sql("delete from full_disk")
        time.sleep(RECOVERY)
        yield

    @contextmanager
    def restart_the_server(self):
        self._server.crash()
        time.sleep(LEASE)
        self._server.start()
        time.sleep(RECOVERY)
        yield

    @contextmanager
    def cut_connections(self):
        for _ in range(20):
            self._end_other_sessions()
            time.sleep(0.1)
        time.sleep(RECOVERY)
        yield

    def _end_other_sessions(self):
        self.sql(
            "select pg_terminate_backend(pid) from pg_stat_activity"
            " where backend_type = 'client backend' and pid <> pg_backend_pid()"
        )

    @contextmanager
    def block_in_transact(self):
        """The `ctx.transact` functions of a few jobs wait for a row that the application holds."""
        with self.connect() as connection, connection.transaction():
            connection.execute("update stock set sold = 0")
            ids = [insist(lambda: self.engine.start(bad_code.sale)).id for _ in range(WORKERS)]
            time.sleep(LEASE)
            yield
        self.expect("the blocked jobs end", lambda: all(self.engine.get(id).stage == "done" for id in ids))
        self.expect("each blocked write is made once", lambda: self.sql("select sold from stock") == [(len(ids),)])

    @contextmanager
    def pile_callers_on_a_lock(self):
        """In each worker's process, and on its engine, many threads wait for one instance."""
        id = insist(lambda: self.engine.start(bad_code.popular)).id
        with self.connect() as connection, connection.transaction():
            self.engine.fire(id, "ping", connection=connection)
            for process in self.workers:
                self.requests[process].send(id)
            time.sleep(2 * LEASE)
            yield

        def pings():
            return sum(event.name == "ping" for event in self.engine.history(id, limit=1000))

        self.expect("each waiting call is applied once", lambda: pings() == 1 + PINGS * WORKERS)
        self.engine.fire(id, "close")

    @contextmanager
    def turn_connections_read_only(self):
        """As after a failover that leaves them open: the present connections can only read, and new ones can write."""
        with self.connect() as connection:
            # A role's setting is read when a session begins, and outranks the server's.
            connection.execute("alter role postgres set default_transaction_read_only = off")
            connection.execute("alter system set default_transaction_read_only = on")
            connection.execute("select pg_reload_conf()")
        time.sleep(RECOVERY + LEASE)
        yield
        with self.connect() as connection:
            connection.execute("alter system reset default_transaction_read_only")
            connection.execute("select pg_reload_conf()")
            connection.execute("alter role postgres reset default_transaction_read_only")
        self._end_other_sessions()  # those that began meanwhile would be proof against the next round

    @contextmanager
    def hold_a_snapshot(self):
        """As `pg_dump` does. The server can then remove no row of the many jobs that pass through the queue."""
        jobs = 4_000 if self.options.short else 40_000
        with self.connect() as connection:
            connection.execute("begin isolation level repeatable read")
            connection.execute("select from stock")
            for _ in range(jobs // 1000):
                insist(lambda: self.engine.start_many(bad_code.quick, [{}] * 1000))
                require("quick jobs to end", lambda: not self.engine.counts(bad_code.quick).get("step"))
            yield f"after {jobs:,} jobs"
