"""Trips that are cancelled while their steps run and their workers die. The application's ledger must then balance."""

import asyncio
import random
import sqlite3
import time
from collections import defaultdict
from contextlib import closing, suppress

import psycopg

from stagework import Action, Field, NotAvailable, Spawn, Stage, Var, Workflow
from tests.faults.patience import insist

# It has no unique key, which would hide a repeat. A step is `called` outside any transaction, as another system would
# be. It is `done`, and then `undone`, in the commit of a result.
LEDGER = "create table if not exists ledger (trip integer, step text, entry text, amount integer, at bigint)"
UNBALANCED = "trips whose ledger does not balance"
PRICE = 10


def _entry(trip, step, entry, amount):
    def write(connection):
        marks = ", ".join(["?" if isinstance(connection, sqlite3.Connection) else "%s"] * 5)
        connection.execute(f"insert into ledger values ({marks})", (trip["n"], step, entry, amount, time.time_ns()))

    return write


def _call(trip, step):
    url = trip["url"]
    with closing(
        psycopg.connect(url, autocommit=True) if "://" in url else sqlite3.connect(url, 30, isolation_level=None)
    ) as connection:
        _entry(trip, step, "called", 0)(connection)


def book(trip, ctx):
    _call(trip, ctx.idempotency_key)
    time.sleep(random.uniform(0, 0.15))
    ctx.transact(_entry(trip, ctx.idempotency_key, "done", PRICE))


async def refund(trip, ctx):
    await asyncio.sleep(random.uniform(0, 0.1))
    if trip["n"] % 7 == 0 and ctx.attempt == 1:
        raise ConnectionError("The agency is busy.")
    ctx.transact(_entry(trip, ctx.step_key, "undone", -PRICE if ctx.step_completed else 0))


def _step(name, on_success):
    return Stage(name, run=book, compensate=refund, on_success=on_success)


_FIELDS = [Field("n", type=int), Field("url", type=str)]
leg = Workflow("leg", fields=_FIELDS, stages=[_step("seat", "meal"), _step("meal", "booked"), Stage("booked")])
trips = Workflow(
    "trips",
    fields=_FIELDS,
    actions=[Action("cancel", to="cancelled", filter=Var.stage != "cancelled")],
    stages=[
        _step("deposit", "legs"),
        Stage("legs", branches=[Spawn(leg, for_each=["out", "back"])], on_success="insure"),
        _step("insure", "ready"),
        Stage("ready", actions=[Action("travel", to="travelled")]),
        Stage("travelled"),
        Stage("cancelled", rollback=True),
    ],
)


def start_and_cancel(site, n):
    """Returns the trip's id. Every other one is aborted too, which races with its rollback."""
    engine = site.engine
    id = insist(lambda: engine.start(trips, {"n": n, "url": site.url}, key=f"trip-{n}")).id
    time.sleep(random.uniform(0, 1.2))
    with suppress(NotAvailable):
        insist(lambda: engine.fire(id, "cancel", idempotency_key="cancel"))
    if n % 2:
        insist(lambda: engine.abort(id))
    return id


def audit(site):
    """The trips at fault, and how many steps were undone with their result and without."""
    steps = defaultdict(lambda: defaultdict(list))
    for trip, step, entry, amount, at in site.sql("select trip, step, entry, amount, at from ledger"):
        steps[trip, step][entry].append((at, amount))
    faulty, completed = set(), defaultdict(list)
    for (trip, _), entries in steps.items():
        done, undone = entries["done"], entries["undone"]
        if len(done) > 1 or len(undone) != 1 or sum(amount for _, amount in done + undone):
            faulty.add(trip)
        elif done:
            completed[trip].append((done[0][0], undone[0][0]))
    for trip, times in completed.items():
        undone_at = [undone for _, undone in sorted(times)]
        if undone_at != sorted(undone_at, reverse=True):
            faulty.add(trip)
    with_result = sum(map(len, completed.values()))
    return sorted(faulty), with_result, len(steps) - with_result
