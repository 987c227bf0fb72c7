"""The cluster as a site, and its faults. The workers and callers keep the library's default settings."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg

from tests.faults.cluster.network import Network, on_host
from tests.faults.cluster.patroni import ETCD, SERVERS, Patroni, print_logs
from tests.faults.orders import orders, timestamp
from tests.faults.patience import require, wait_for
from tests.faults.processes import call, work
from tests.faults.site import CALLERS, WORKERS, Site

WORKER_HOSTS = [f"worker{number}" for number in range(WORKERS)]
CALLER_HOSTS = [f"caller{number}" for number in range(CALLERS)]
RESUME_WITHIN = 10  # seconds
RESUMED_LATE = f"workers or callers that took over {RESUME_WITHIN} s to resume"


class ClusterSite(Site):
    name, prefix = "Cluster", "stagework."
    rounds, orders_a_second = 3, 30
    faults = ("kill_the_primary", "switch_over", "partition_a_worker", "partition_the_primary")

    def __init__(self, options):
        super().__init__(options)
        self.findings[RESUMED_LATE] = []

    def __exit__(self, kind, *exception):
        if kind and issubclass(kind, Exception):
            print_logs()
        return super().__exit__(kind, *exception)

    def start_database(self):
        self._network = Network([ETCD, *SERVERS, *WORKER_HOSTS, *CALLER_HOSTS])
        self._patroni = Patroni(self._network, synchronous=not self.options.break_replication)
        self._patroni.start()
        self._patroni.roles()
        self.url = self._patroni.url
        self.sql("create table probes ()")

    def connect(self):
        return psycopg.connect(self.url, autocommit=True, target_session_attrs="read-write", connect_timeout=2)

    def start_worker(self):
        return self.spawn(on_host, WORKER_HOSTS[len(self.workers)], work, self.url, self.options.break_fencing)

    def start_caller(self, *arguments):
        return self.spawn(on_host, CALLER_HOSTS[len(self.callers)], call, *arguments)

    @contextmanager
    def kill_the_primary(self):
        """PostgreSQL and its Patroni. They are started again afterwards, and become the standby."""
        primary, standby = self._patroni.roles()
        self._network.kill(primary)
        yield self._time_the_failover(standby)
        self._patroni.start_server(primary)

    @contextmanager
    def switch_over(self):
        primary, standby = self._patroni.roles()
        with ThreadPoolExecutor() as pool:
            switching = pool.submit(self._patroni.switch_over, primary, standby)
            remark = self._time_the_failover(standby)
            switching.result()
        self._patroni.roles()  # the old primary's restart would take processor time from the measurement
        yield remark

    @contextmanager
    def partition_a_worker(self):
        """Until its orders have been taken from it, or in a short run for five seconds."""
        primary, _ = self._patroni.roles()
        host, id = WORKER_HOSTS[0], self.worker_ids()[self.workers[0]]
        wait_for(lambda: orders.name in self.jobs_of(id), seconds=5, pause=0)
        began = time.monotonic()
        with self._network.partition(host):
            time.sleep(5)
            if not self.options.short:
                require("the worker's jobs to be taken over", lambda: not self.jobs_of(id))
        cut_off = time.monotonic() - began
        yield f"cut off for {cut_off:.0f} s; {self._time_the_resumption(primary)}"

    @contextmanager
    def partition_the_primary(self):
        """First from etcd and its standby alone, so that it takes commits which it cannot pass on. Then from all."""
        primary, standby = self._patroni.roles()
        with self._network.partition(primary, [standby, ETCD]):
            time.sleep(1)
            with self._network.partition(primary):
                yield self._time_the_failover(standby)

    def _time_the_failover(self, standby):
        began = time.monotonic()
        require("the standby to take writes", lambda: self._takes_writes(standby))
        return f"a new primary after {time.monotonic() - began:.1f} s; {self._time_the_resumption(standby)}"

    def _takes_writes(self, server):
        try:
            with self._patroni.connect(server) as connection:
                connection.execute("insert into probes default values")
        except (psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction):
            return False
        return True

    def _time_the_resumption(self, primary):
        """Wait until each caller has started a new order, and each worker has begun a new job and committed it."""
        began, resumed = time.monotonic(), dict.fromkeys(WORKER_HOSTS + CALLER_HOSTS, math.inf)
        counts = [started.value for started in self.orders_started]
        with self._patroni.connect(primary) as connection:
            [(since,)] = connection.execute("select now()")

            def all_resumed():
                rows = connection.execute("select worker from receipts where began_at > %s", [timestamp(since)])
                pids = {pid for (pid,) in rows}
                working = [process.pid in pids for process in self.workers]
                calling = [started.value > count for started, count in zip(self.orders_started, counts, strict=True)]
                for host, active in zip(resumed, working + calling, strict=True):
                    if active:
                        resumed[host] = min(resumed[host], time.monotonic() - began)
                return math.inf not in resumed.values()

            wait_for(all_resumed)
        self.findings[RESUMED_LATE] += [host for host, seconds in resumed.items() if seconds > RESUME_WITHIN]
        callers, workers = (max(resumed[host] for host in hosts) for hosts in (CALLER_HOSTS, WORKER_HOSTS))
        return f"callers resumed in {callers:.1f} s, workers in {workers:.1f} s"
