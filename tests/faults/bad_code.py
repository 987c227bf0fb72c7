"""Workflows whose code misbehaves, each in one way."""

import asyncio
import os
import sys

from stagework import Action, Activity, Stage, Timeout, Transition, Workflow

CRASHED = 86  # the exit code of a process that this code has killed
STOCK = "create table stock as select 0 as sold"


def crash(data):
    os._exit(CRASHED)


async def exit_in_a_subtask(data):
    async def library():
        sys.exit(2)

    await asyncio.gather(library())


def sell(data, ctx):
    ctx.transact(lambda connection: connection.execute("update stock set sold = sold + 1"))


def use_a_closed_cursor(data, ctx):
    def write(connection):
        cursor = connection.cursor()
        cursor.close()
        cursor.execute("select 1")

    ctx.transact(write)


def pass_the_statement_timeout(data, ctx):
    def write(connection):
        connection.execute("set local statement_timeout = '200ms'")
        connection.execute("select pg_sleep(5)")

    ctx.transact(write)


def do_nothing(data):
    pass


def _one_step(handler):
    stages = [Stage("step", run=handler, on_success="done"), Stage("done")]
    return Workflow(handler.__name__, stages=stages)


crashing_job = _one_step(crash)
exiting_subtask = _one_step(exit_in_a_subtask)
sale = _one_step(sell)
closed_cursor = _one_step(use_a_closed_cursor)
slow_statement = _one_step(pass_the_statement_timeout)
quick = _one_step(do_nothing)

crashing_trigger = Workflow(
    "crashing_trigger",
    stages=[
        Stage("waiting", actions=[Action("answer", to="done")], timers=[Timeout("due", after="0.2s", to="late")]),
        Stage(
            "late",
            activities=[Activity("escalate", actions=[Action("crash", when=True, run=crash, status="done")])],
            transitions=[Transition("done")],
        ),
        Stage("done"),
    ],
)

popular = Workflow(
    "popular", stages=[Stage("open", actions=[Action("ping"), Action("close", to="done")]), Stage("done")]
)

WORKFLOWS = [crashing_job, exiting_subtask, sale, closed_cursor, slow_statement, quick, crashing_trigger, popular]
