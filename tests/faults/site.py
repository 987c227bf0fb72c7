"""A database with its workers and callers."""

import multiprocessing
from contextlib import ExitStack

from stagework import Engine
from tests.faults import deliveries
from tests.faults.orders import RECEIPTS
from tests.faults.patience import PATIENCE, insist, require, wait_for
from tests.faults.processes import WORKFLOWS, Journal, call

SPAWN = multiprocessing.get_context("spawn")
WORKERS = 3
CALLERS = 2  # one blocks, and one awaits
MOST_ORDERS = 1_000_000


class Site(ExitStack):
    """A subclass provides the database, the workers and the faults. Leaving its `with` block stops them all.

    A fault is a method that gives a context manager. Throughput is measured inside the block, so a fault that passes
    is over before it yields, and one that lasts is lifted afterwards. It may yield a remark for the report.
    """

    name: str
    url: str
    prefix: str  # of the engine's tables
    faults: tuple[str, ...]  # the names of those methods
    left_out: tuple[str, ...] = ()  # those that are done only when they are asked for
    rounds: int  # of a full run
    orders_a_second: int

    def __init__(self, options):
        super().__init__()
        self.options = options
        self.workers, self.callers = [], []
        self.journal = Journal()  # of the faults' own calls, until the callers' are added
        self.findings = {"faults that slowed other work": []}
        self._stopped, self._reports = SPAWN.RawValue("b"), []
        self.orders_started = [SPAWN.RawValue("i") for _ in range(CALLERS)]  # by each caller

    def start_database(self):
        """Set `url`."""
        raise NotImplementedError

    def connect(self):
        """A context manager for a connection of the run's own, which commits each statement."""
        raise NotImplementedError

    def start_worker(self):
        raise NotImplementedError

    def start_caller(self, *arguments):
        return self.spawn(call, *arguments)

    def open(self):
        """Start everything, and return when the orders flow."""
        self.enter_context(deliveries.recording())
        self.start_database()
        self.engine = self.enter_context(Engine(self.url, WORKFLOWS))
        self.engine.status()  # which creates its tables
        for statement in RECEIPTS:
            self.sql(statement)
        self.add_workers(WORKERS)
        self.slots = sum(worker.concurrency for worker in self.engine.status().workers)

        pace = CALLERS / self.orders_a_second
        for index, started in enumerate(self.orders_started):
            report, sender = SPAWN.Pipe(duplex=False)
            numbers, awaiting = range(index, MOST_ORDERS, CALLERS), index % 2 == 1
            self.callers.append(self.start_caller(self.url, numbers, pace, awaiting, self._stopped, started, sender))
            self._reports.append(report)
        require("the callers to start", lambda: all(started.value for started in self.orders_started))

    def plan(self):
        """The faults to do, in order."""
        chosen = self.options.fault or set(self.faults) - set(self.left_out)
        rounds = self.options.rounds or (1 if self.options.short else self.rounds)
        return [getattr(self, name) for name in self.faults if name in chosen] * rounds

    def finish(self):
        """Stop the load, let what it started end, and return the callers' journal."""
        self._stopped.value = True
        journal = self.journal
        for report in self._reports:
            if not report.poll(PATIENCE):
                raise TimeoutError("A caller is stuck.")
            journal.merge(report.recv())
        wait_for(lambda: not self.unfinished(), pause=0.5)  # the audit reports any that are left
        end = insist(self.engine.status).now
        wait_for(lambda: self._has_delivered(end), pause=0.5)
        return journal

    def _has_delivered(self, until):
        return all((one.behind_since or until) >= until for one in insist(self.engine.status).subscriptions)

    def unfinished(self):
        return insist(lambda: self.engine.list(status="running"))

    def spawn(self, target, *arguments):
        process = SPAWN.Process(target=target, args=arguments)
        process.start()
        self.callback(process.join)
        self.callback(process.kill)
        return process

    def sql(self, statement):
        with self.connect() as connection:
            cursor = connection.execute(statement.replace("{t}", self.prefix))
            return cursor.fetchall() if cursor.description else None

    def add_workers(self, count):
        for _ in range(count):
            self.workers.append(self.start_worker())
        require("the workers to start", lambda: len(self.worker_ids()) == len(self.workers))

    def worker_ids(self):
        """By process, for those that are listed as alive."""
        ids = {worker.pid: worker.id for worker in insist(self.engine.status).workers}
        return {process: ids[process.pid] for process in self.workers if process.pid in ids}

    def jobs_of(self, worker_id):
        """The workflow of each job that this worker holds."""
        rows = self.sql(
            "select i.workflow from {t}jobs as j join {t}instances as i on i.id = j.instance"
            f" where j.worker = '{worker_id}'"
        )
        return [workflow for (workflow,) in rows]
