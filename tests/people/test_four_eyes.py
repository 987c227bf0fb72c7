"""Whatever people try, nothing is paid unless two of them, neither the starter, have approved that amount."""

import random
from collections import Counter
from contextlib import suppress

from stagework import Action, Engine, F, Field, Stage, StageworkError, Timeout, Var, Workflow
from tests.people.office import PEOPLE

ESCALATE = [Timeout("escalate", after="2d", assign=Var.assignee.manager)]
RETURN = Action("return", to="draft", undoable=True)
ORDER = ["draft", "manager", "board", "paying", "paid"]
DECIDED_IN = {"endorse": "manager", "approve": "board"}

purchase = Workflow(
    "purchase",
    fields=[Field("amount", type=int, required=True, editable=True), Field("approvers", type=list[str], editable=True)],
    stages=[
        Stage("draft", by=Var.starter, actions=[Action("submit", to="manager", accept="amount")]),
        Stage(
            "manager",
            by=Var.starter.manager,
            actions=[Action("endorse", to="board", exclude=Var.starter, undoable=True), RETURN],
            timers=ESCALATE,
        ),
        Stage(
            "board",
            by=F.approvers,
            actions=[
                Action("approve", to="paying", in_order=True, exclude=[Var.starter, Var.acted.endorse], undoable=True),
                RETURN,
            ],
            timers=ESCALATE,
        ),
        Stage("paying", actions=[Action("pay", to="paid"), RETURN, Action("recheck", to="board")]),
        Stage("paid"),
    ],
)


def something(dice, engine, clock, id):
    """One call by anyone. It is mostly one that the inbox suggests, so that cases get to their end."""
    actor, other = dice.choice(PEOPLE), dice.choice(PEOPLE)
    ids, amount = [one.id for one in PEOPLE], {"amount": dice.choice([900, 900_000])}
    offered = [(one, task.actions[0]) for one in PEOPLE for task in engine.inbox(one)]
    calls = [
        lambda: engine.fire(
            id, dice.choice(["endorse", "approve", "approve", "pay", "return", "recheck"]), actor=actor
        ),
        lambda: engine.fire(id, "submit", amount, actor=actor),
        lambda: engine.edit(id, amount, actor=actor),
        lambda: engine.edit(id, {"approvers": dice.sample(ids, dice.randrange(4))}, actor=actor),
        lambda: engine.delegate(other, to=dice.choice([*ids, None])),
        lambda: engine.assign(id, other, actor=dice.choice([actor, None])),
        lambda: engine.claim(id, actor=actor),
        lambda: engine.release(id, actor=actor),
        lambda: engine.undo(id, actor=actor),
        lambda: (clock.jump("2d"), engine.run_due()),
    ]
    assert offered or engine.get(id).incident.code == "nobody-can-act"
    with suppress(StageworkError):
        if offered and dice.random() < 0.3:
            who, action = dice.choice(offered)
            engine.fire(id, action, actor=who)
        else:
            dice.choice(calls)()


def approvers_of_what_was_paid(history):
    """From the history alone: the decisions that stand, each as the people who had a part in it.

    A decision falls when the amount changes, and when the instance comes to its stage or an earlier one. An undo
    brings back what its move had dropped, but for the decisions of the stage that it returns to.
    """
    decisions, before_move = [], []
    for event in history:
        if event.cause == "undo":
            decisions = before_move
        elif "amount" in event.changes:
            decisions = []
        if event.cause in ("action", "vote") and event.name in DECIDED_IN:
            people = {event.actor.id, event.on_behalf_of, event.handed_over_from} - {None}
            decisions = [*decisions, (DECIDED_IN[event.name], people)]
        if event.to_stage:
            before_move = decisions
            decisions = [one for one in decisions if ORDER.index(one[0]) < ORDER.index(event.to_stage)]
    return [people for _, people in decisions]


def test_nothing_is_paid_without_two_other_people_having_approved_that_amount(url, clock):
    seen = Counter()
    with Engine(url, [purchase], people=PEOPLE, clock=clock) as engine:
        for seed in range(40 if url.startswith("sqlite") else 6):
            dice = random.Random(seed)
            starter = dice.choice(PEOPLE[:4])
            id = engine.start(purchase, {"amount": 900, "approvers": ["sue", "tom"]}, actor=starter).id
            for _ in range(60):
                if engine.get(id).status == "running":
                    something(dice, engine, clock, id)
            history = engine.history(id)
            if engine.abort(id).stage == "paid":
                decisions = approvers_of_what_was_paid(history)
                assert all(starter.id not in people for people in decisions), seed
                assert any(one.isdisjoint(other) for one in decisions for other in decisions), seed
                seen.update(["paid", *(event.cause for event in history)])
                seen["stand-in"] += any(event.on_behalf_of for event in history)
    wanted = ["paid", "vote", "edit"] + (["assign", "escalate", "stand-in", "undo"] if url.startswith("sqlite") else [])
    assert all(seen[name] for name in wanted), seen
