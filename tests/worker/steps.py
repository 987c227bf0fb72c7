"""Small workflows, and ways to watch them."""

import sqlite3
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass

import psycopg

from stagework import Stage, Workflow
from tests.support.fronts import eventually


@dataclass
class Item:
    n: int = 0
    note: str = ""


def one_step(run, name="job", actions=(), **options):
    stages = [Stage("work", run=run, on_success="done", **options), Stage("done")]
    exits = [options.get("on_error"), *(one.to for one in (*actions, *options.get("timers", ())))]
    return Workflow(name, data=Item, stages=stages + [Stage(to) for to in exits if to], actions=list(actions))


def until_done(engine, workflow, count, stage="done"):
    eventually(lambda: engine.counts(workflow).get(stage) == count)


def causes(engine, instance):
    return [event.cause for event in engine.history(instance.id)]


class Gate:
    """A handler that waits until the test lets it go, and counts those inside."""

    def __init__(self):
        self.open = threading.Event()
        self.calls = self.inside = self.most = 0
        self._lock = threading.Lock()

    def __call__(self, item):
        with self._lock:
            self.calls += 1
            self.inside += 1
            self.most = max(self.most, self.inside)
        assert self.open.wait(60)
        with self._lock:
            self.inside -= 1


@contextmanager
def connect(url):
    """The application's own connection, and the prefix of the engine's tables. It commits at the end."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"), timeout=30)) as connection, connection:
            yield connection, "stagework_"
    else:
        server, schema = url.split("schema=")
        with psycopg.connect(server[:-1], prepare_threshold=None) as connection:
            yield connection, f"{schema}."


def sql(url, statement):
    with connect(url) as (connection, prefix):
        cursor = connection.execute(statement.replace("{t}", prefix))
        return cursor.fetchall() if cursor.description else None
