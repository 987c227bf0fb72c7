"""The workflow under load. Each step leaves a receipt in its instance, and another in a table of the application's."""

import asyncio
import os
import secrets
import sqlite3
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from stagework import Action, Retry, Stage, Timeout, Workflow

RECEIPTS = (
    # It has no unique key, which would hide a repeat.
    "create table receipts (instance text, step text, token text, began_at text, worker integer)",
    "create index receipts_by_time on receipts (began_at)",
)


@dataclass
class Order:
    n: int
    receipts: dict[str, str] = field(default_factory=dict)


def timestamp(moment):
    """Text that sorts as the time does."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def sign(order, ctx, step):
    # Not `ctx.now`: that is when the claim's transaction began, which may be before the takeover that freed the job.
    began = timestamp(datetime.now(UTC))
    order.receipts[step] = token = secrets.token_hex(8)  # which differs at each attempt

    def write(connection):
        marks = ", ".join(["?" if isinstance(connection, sqlite3.Connection) else "%s"] * 5)
        receipt = ctx.instance_id, step, token, began, os.getpid()
        connection.execute(f"insert into receipts values ({marks})", receipt)

    ctx.transact(write)


def reserve(order, ctx):
    sign(order, ctx, "reserve")


async def charge(order, ctx):
    sign(order, ctx, "charge")
    await asyncio.sleep(0.3 if order.n % 10 == 1 else 0.02)
    if declines(order.n) and ctx.attempt == 1:
        raise ConnectionError("The bank is busy.")


def ship(order, ctx):
    sign(order, ctx, "ship")
    time.sleep(0.3 if order.n % 10 == 2 else 0.005)


def declines(n):
    return n % 20 == 3


def is_approved(n):
    """The rest are left to their timeout."""
    return n % 10 != 0


orders = Workflow(
    "orders",
    data=Order,
    stages=[
        Stage("reserve", run=reserve, on_success="charge"),
        Stage("charge", run=charge, retry=Retry(2, delay="20ms", on=ConnectionError), on_success="review"),
        Stage("review", actions=[Action("approve", to="ship")], timers=[Timeout("lapse", after="3s", to="lapsed")]),
        Stage("ship", run=ship, on_success="shipped"),
        Stage("shipped"),
        Stage("lapsed"),
    ],
)
