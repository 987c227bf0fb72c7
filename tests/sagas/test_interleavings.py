"""Calls at random moments, also while handlers run. Whatever took effect is undone once, and nothing else is."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from stagework import (
    Action,
    Effect,
    NotAvailable,
    Retry,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Workflow,
)
from tests.sagas.kit import CANCEL


def saga(run, undo):
    def step(name, on_success, **more):
        return Stage(name, run=run, compensate=undo, retry=Retry(2), on_success=on_success, **more)

    go = Action("go", to="second", undoable=True, effects=[Effect("hold", run=run, compensate=undo, retry=Retry(2))])
    slow = Timeout("slow", after="45s", to="open")
    leg = Workflow(
        "leg",
        stages=[
            step("first", "open", timers=[slow]),
            Stage("open", actions=[go, Action("redo", to="again")]),
            Stage("again", rollback=True, transitions=[Transition("first", when=True)]),
            step("second", "done", on_error="failed"),
            Stage("done"),
            Stage("failed", rollback=True),
        ],
    )
    middle = Workflow("middle", stages=[Stage("legs", branches=[leg], on_success="done"), Stage("done")])
    return Workflow(
        "whole",
        actions=[CANCEL],
        stages=[
            step("deposit", "legs"),
            Stage(
                "legs", branches=[Spawn(leg, for_each=[1, 2]), middle], join=2, on_success="insure", on_error="ready"
            ),
            step("insure", "ready"),
            Stage("ready", actions=[Action("go", to="legs", undoable=True)]),
            Stage("cancelled", rollback=True),
        ],
    )


@pytest.mark.parametrize("seed", range(8))
def test_the_ledger_balances(engine_of, sqlite_url, clock, seed):
    chance, began, ledger, undone = random.Random(seed), set(), Counter(), Counter()
    calls = [40]

    def meddle():
        if calls[0] <= 0:
            return
        calls[0] -= 1
        one = chance.choice(other.list())
        with suppress(NotAvailable):
            match chance.choices(["go", "redo", "undo", "abort", "cancel", "time", "work"], [9, 2, 4, 0.5, 1, 2, 4])[0]:
                case "undo":
                    other.undo(one.id)
                case "abort":
                    other.abort(one.id)
                case "time":
                    clock.jump(chance.choice(["5s", "1m"]))
                case "work":
                    other.run_due()
                case action:
                    other.fire(one.id, action)

    def run(_, ctx):
        if chance.random() < 0.6:
            meddle()
        if calls[0] and chance.random() < 0.15:
            raise ConnectionError
        began.add(ctx.idempotency_key)
        ctx.transact(lambda _: ledger.update([ctx.idempotency_key]))

    def undo(_, ctx):
        if chance.random() < 0.6:
            meddle()
        ctx.transact(lambda _: undone.update([(ctx.step_key, ctx.step_completed)]))

    workflow = saga(run, undo)
    engine, other = engine_of(workflow, url=sqlite_url), engine_of(workflow, url=sqlite_url)
    root = engine.start(workflow).id
    while calls[0] > 0 and engine.get(root).status == "running":
        engine.run_due()
        meddle()
    calls[0] = 0
    engine.abort(root)
    for _ in range(3):
        clock.jump("1h")
        engine.retry_incidents()
        engine.run_due()
    assert not any(one.rolling_back or one.status == "running" for one in engine.list())
    assert Counter(key for key, is_completed in undone.elements() if is_completed) == ledger
    keys = Counter(key for key, _ in undone.elements())
    assert began <= keys.keys() and set(keys.values()) <= {1}
