"""The workflows that the store's tests run, and ways to look at a database from outside."""

import multiprocessing
import sqlite3
import traceback
from contextlib import closing

import psycopg

from stagework import Action, Field, Stage, Workflow


def nothing(data, ctx):
    pass


def order_workflow(pack=nothing, pay=nothing):
    return Workflow(
        "order",
        fields=[Field("note", type=str, input=True)],
        stages=[
            Stage("packing", run=pack, on_success="unpaid", on_error="damaged"),
            Stage("unpaid", actions=[Action("pay", to="paid", run=pay), Action("cancel", to="cancelled")]),
            Stage("paid"),
            Stage("cancelled"),
            Stage("damaged"),
        ],
    )


order = order_workflow()
review = Workflow(
    "review",
    stages=[
        Stage("open", actions=[Action("approve", to="filing"), Action("reject", to="filing")]),
        Stage("filing", run=nothing, on_success="filed"),
        Stage("filed"),
    ],
)


def address(url):
    """Without our own options."""
    return url.partition("?")[0].removeprefix("sqlite:///")


def schema_of(url):
    return url.partition("schema=")[2].partition("&")[0]


def with_options(url, options):
    return f"{url}{'&' if '?' in url else '?'}{options}"


def sql(url, statement):
    """Run one statement on a connection of its own. Returns the first column."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(address(url), isolation_level=None)) as connection:
            return [row[0] for row in connection.execute(statement)]
    with psycopg.connect(address(url), autocommit=True) as connection:
        cursor = connection.execute(statement)
        return [row[0] for row in cursor] if cursor.description else []


class Children:
    """Forked processes that each call `work(number)`, all at the same moment. `results()` gives what they returned."""

    def __init__(self, count, work):
        context = multiprocessing.get_context("fork")
        self._queue, line = context.Queue(), context.Barrier(count)

        def main(number):
            try:
                line.wait(60)
                self._queue.put((True, work(number)))
            except BaseException:
                self._queue.put((False, traceback.format_exc()))

        self._processes = [context.Process(target=main, args=(number,), daemon=True) for number in range(count)]
        for process in self._processes:
            process.start()

    def results(self):
        outcomes = [self._queue.get(timeout=90) for _ in self._processes]
        for process in self._processes:
            process.join()
        assert all(ok for ok, _ in outcomes), next(text for ok, text in outcomes if not ok)
        return [value for _, value in outcomes]
