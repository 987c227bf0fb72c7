"""After any sequence of calls, failures and clock jumps, the history adds up to the instance."""

import random
from collections import Counter
from datetime import datetime, timedelta

import pytest

from stagework import (
    SYSTEM,
    Action,
    Activity,
    Actor,
    Effect,
    Every,
    F,
    Field,
    Forbidden,
    InvalidInput,
    NoMatchingRoute,
    NotAvailable,
    Op,
    Refused,
    Retry,
    RetryLater,
    Route,
    Stage,
    Timeout,
    Transition,
    Var,
    Workflow,
)
from tests.engine.kit import HOUR, MIA, TICK

ACTORS = [MIA, MIA, Actor("max", roles=["manager"]), None]
STAGES = ["working", "review", "signing", "resting"]
ACTIONS = ["approve", "redo", "rest", "tally", "sign", "spoil", "wake", "cancel"]
CAUSES = ["action", "discard", "drop", "edit", "error", "every", "move", "success", "timeout", "transition", "undo"]


def moody(chance, meddle):
    def handler(data, ctx):
        mood = chance.random()
        if mood > 0.9:
            meddle(ctx.instance_id)
        if mood < 0.3:
            raise ConnectionError("down")
        if mood < 0.4:
            raise RetryLater("2h")
        return {"n": "no number" if mood < 0.45 else chance.randrange(6)}

    return handler


def refuse_five(data):
    if data["n"] == 5:
        raise Refused("Not at five.")
    data["n"] += 1


def lively(chance, meddle):
    run = moody(chance, meddle)
    mail = Effect("mail", run=lambda input: None if chance.random() < 0.6 else ValueError("bounced"))
    sign = Activity(
        "sign",
        fields=[Field("by", type=str)],
        actions=[
            Action("sign", set={"by": "someone", "round": F.round + 1}, status="done", undoable=True, effects=[mail]),
            Action("spoil", status="failed"),
        ],
    )
    stamp = Activity("stamp", actions=[Action("stamp", when=F.n < 4, ops=[Op.append("log", Var.now)], status="done")])
    return Workflow(
        "lively",
        fields=[
            Field("n", type=int, initial_value=0, editable=True),
            Field("due", type=datetime, editable=True),
            Field("log", type=list[str]),
        ],
        actions=[Action("cancel", to="cancelled", roles="manager", undoable="1d")],
        stages=[
            Stage(
                "working",
                run=run,
                retry=Retry(2, delay="1h", max_delay="1h"),
                on_success=[Route("working", when=F.n == 0), Route("review", when=F.n < 5)],
                timers=[Timeout("stuck", after="2d", to="review")],
            ),
            Stage(
                "review",
                fields=[Field("note", type=int, initial_value=F.n, editable=True)],
                actions=[
                    Action("approve", accept="n", to=[Route("signing", when=F.n > 0)], undoable=True),
                    Action("redo", to="working", set={"n": 0}, undoable="3h"),
                    Action("rest", to="resting", quorum=2),
                    Action("tally", run=refuse_five),
                ],
                timers=[
                    Every("nudge", interval="5h", run=run, max_fires=3),
                    Timeout("warn", field="due", after="-1h", run=run),
                    Timeout("expire", after="3d", to="resting"),
                ],
            ),
            Stage(
                "signing",
                fields=[Field("round", type=int, initial_value=F.n, validation={"max": 5})],
                activities=[sign, stamp],
                transitions=[Transition("cleaning"), Transition("review", when=Var.now > F.due)],
            ),
            Stage("cleaning", run=run, on_success="done", on_error="resting"),
            Stage(
                "resting",
                actions=[Action("wake", to="review")],
                transitions=[Transition("resting", when=F.n == 99)],
                timers=[Timeout("rested", after="7h", to="signing")],
            ),
            Stage("done"),
            Stage("cancelled"),
        ],
    )


def random_call(engine, chance, id, reason):
    how = {"actor": chance.choice(ACTORS), "reason": reason}
    explained = engine.explain(id, MIA)
    offered = [option.name for option in explained.actions if option.name != "cancel"]
    action = chance.choice(offered if offered and chance.random() < 0.8 else ACTIONS)
    params = {"n": chance.randrange(7)} if action == "approve" else None
    due = engine.clock.now() + chance.randrange(-3, 30) * HOUR
    changes = chance.choice([{"n": chance.randrange(7)}, {"due": due}, {"due": due}, {"due": None}, {"note": 1}])
    calls = {
        lambda: engine.fire(id, action, params, **how): 30,
        lambda: engine.send(id, chance.choice(ACTIONS), ttl=chance.choice([None, "4h"]), **how): 6,
        lambda: engine.edit(id, changes, **how): 12,
        lambda: engine.undo(id, **how): 60 if explained.undo_to else 3,
        lambda: engine.retry(id, **how): 5,
        lambda: engine.move(id, chance.choice(STAGES), actor=SYSTEM): 4,
        lambda: engine.reset_activity(id, "sign", chance.choice(["active", "skipped"])): 4,
        lambda: engine.abort(id): 0.5,
        engine.run_due: 25,
    }
    return chance.choices(list(calls), list(calls.values()))[0]


def looks(one):
    about = one.stage, one.status, one.visit, one.entered_at, one.version, one.etag
    return *about, one.fields, one.activities, one.activity_fields


def live(engine, chance, steps):
    """One instance's life. Returns its events."""
    id, clock, seen = engine.start("lively").id, engine.clock, []
    for step in range(steps):
        clock.jump(timedelta(minutes=chance.choice([0, 0, 1, 70, 400, 5000])) + TICK)
        try:
            random_call(engine, chance, id, f"call {step}")()
        except (Forbidden, InvalidInput, NoMatchingRoute, NotAvailable, Refused):
            assert f"call {step}" not in [event.reason for event in engine.history(id)]
        now = engine.get(id)
        assert looks(engine.state_at(id, clock.now())) == looks(now)
        seen.append(now)
        if now.status != "running" and chance.random() < 0.4:
            break
    engine.abort(id)

    events = engine.history(id)
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert [event.at for event in events] == sorted(event.at for event in events)
    stage, fields = None, {}
    for event in events:  # as a user would add them up
        assert event.from_stage in (None, stage)
        stage, fields = event.to_stage or stage, fields | event.changes
    last = engine.get(id)
    assert (stage, [fields[name] for name in ("n", "due", "log")]) == (
        (last.stage, [last.fields[name] for name in ("n", "due", "log")])
    )
    entries = {event.visit: (event.to_stage, event.at) for event in events if event.to_stage}
    assert all(entries[then.visit] == (then.stage, then.entered_at) for then in seen)
    return events


@pytest.mark.all_variants
def test_the_history_adds_up_to_the_instance(make_engine):
    chance = random.Random(1)
    flow = lively(chance, meddle=lambda id: other.move(id, chance.choice(STAGES)))  # while a handler runs
    engine, other = make_engine(flow), make_engine(flow)
    unseen = set(CAUSES)
    for lives in range(200):
        unseen -= {event.cause for event in live(engine, chance, 25)}
        if lives >= 10 and not unseen:
            break
    assert not unseen
    assert engine.counts(flow) == Counter(one.stage for one in engine.list())
    engine.run_due()
    assert engine.next_due() is None
