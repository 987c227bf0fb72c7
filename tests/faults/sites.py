"""A database with its workers, and the faults that can be done to them. Each fault returns once it is over."""

import json
import multiprocessing
import os
import resource
import signal
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager

import psycopg

from stagework import Engine
from tests.faults.orders import RECEIPTS, orders
from tests.faults.processes import LEASE, work
from tests.support.fronts import eventually
from tests.support.postgres import Cluster

SPAWN = multiprocessing.get_context("spawn")
WORKERS = 3


class Site(ExitStack):
    name: str
    url: str
    prefix: str  # of the engine's tables

    def open(self, break_fencing):
        self.engine = self.enter_context(Engine(self.url, [orders]))
        self.engine.counts(orders)
        self.sql(RECEIPTS)
        self.callers, self.workers = [], []
        self._deaf, self._break_fencing = SPAWN.RawValue("b"), break_fencing
        self._hire(WORKERS)

    def spawn(self, target, *args):
        process = SPAWN.Process(target=target, args=args)
        process.start()
        self.callback(process.join)
        self.callback(process.kill)
        return process

    def sql(self, statement):
        with self.connect() as connection:
            cursor = connection.execute(statement.replace("{t}", self.prefix))
            return cursor.fetchall() if cursor.description else None

    def faults(self):
        return [self.kill_a_worker, self.pause_a_worker, self.drop_notifications, self.fill_the_disk]

    def kill_a_worker(self):
        victim, _ = self._freeze_a_busy_worker()
        victim.kill()
        self.workers.remove(victim)
        self._hire(1)

    def pause_a_worker(self):
        """Until its jobs have been taken from it, so that it comes back with stale results."""
        victim, id = self._freeze_a_busy_worker()
        time.sleep(LEASE)
        until = time.monotonic() + 3 * LEASE  # it may be frozen in a transaction, with their rows locked
        while self.sql(f"select 1 from {{t}}jobs where worker = '{id}'") and time.monotonic() < until:
            time.sleep(0.005)
        os.kill(victim.pid, signal.SIGCONT)

    def drop_notifications(self):
        self._deaf.value = True
        time.sleep(2 * LEASE)
        self._deaf.value = False

    def _hire(self, count):
        fresh = [self.spawn(work, self.url, self._deaf, self._break_fencing) for _ in range(count)]
        self.workers += fresh
        eventually(lambda: len(self._listing_of(fresh)) == count, 60)

    def _listing_of(self, processes):
        """The id of each that is listed as a living worker."""
        ids = {json.loads(about)["pid"]: id for id, about in self.sql("select id, about from {t}workers")}
        return {process: ids[process.pid] for process in processes if process.pid in ids}

    def _freeze_a_busy_worker(self):
        """Failing that, an idle one."""
        listed = eventually(lambda: self._listing_of(self.workers))
        until = time.monotonic() + 2 * LEASE
        while True:
            for process, id in listed.items():
                self.freeze(process)
                if len(self.sql(f"select 1 from {{t}}jobs where worker = '{id}'")) > 1 or time.monotonic() > until:
                    return process, id
                os.kill(process.pid, signal.SIGCONT)
            time.sleep(0.01)

    def freeze(self, process):
        os.kill(process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


class SQLiteSite(Site):
    name, prefix = "SQLite", "stagework_"

    def open(self, break_fencing):
        self.url = f"{self.enter_context(tempfile.TemporaryDirectory())}/faults.db"
        self._pauses = 0
        super().open(break_fencing)

    def connect(self):
        return closing(sqlite3.connect(self.url, timeout=30, isolation_level=None))

    def faults(self):
        return [*super().faults(), self.hold_the_write_lock]

    def pause_a_worker(self):
        """Every other time between its commits. A worker that is frozen with the write lock stops everybody."""
        self._pauses += 1
        super().pause_a_worker()

    def freeze(self, process):
        with self._write_lock() if self._pauses % 2 else ExitStack():
            super().freeze(process)

    def hold_the_write_lock(self):
        with self._write_lock():
            time.sleep(2.5 * LEASE)

    def fill_the_disk(self):
        """The system refuses every write to a file by a worker or a caller."""
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        for limit, seconds in ((0, limits[1]), 2 * LEASE), (limits, 0):
            for process in self.workers + self.callers:
                if process.is_alive():
                    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limit)
            time.sleep(seconds)

    @contextmanager
    def _write_lock(self):
        with self.connect() as connection:
            connection.execute("begin immediate")
            yield


class PostgresSite(Site):
    name, prefix = "PostgreSQL", "stagework."

    def open(self, break_fencing):
        self._cluster = self.enter_context(Cluster(durable=True))
        self.url = self._cluster.url
        super().open(break_fencing)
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

    def faults(self):
        return [*super().faults(), self.restart_the_server, self.cut_connections]

    def fill_the_disk(self):
        """Writes fail with the error that the server gives on a full disk."""
        self.sql("insert into full_disk values (true)")
        time.sleep(2 * LEASE)
        self.sql("delete from full_disk")

    def restart_the_server(self):
        self._cluster.crash()
        time.sleep(LEASE)
        self._cluster.start()

    def cut_connections(self):
        for _ in range(20):
            self.sql(
                "select pg_terminate_backend(pid) from pg_stat_activity"
                " where backend_type = 'client backend' and pid <> pg_backend_pid()"
            )
            time.sleep(0.1)
