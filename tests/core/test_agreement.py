"""`explain`, the inbox and `fire` agree, on generated workflows whose deadlines pass with no worker about."""

import random
import sqlite3
from collections import Counter
from contextlib import closing

import psycopg

from stagework import Engine, StageworkError
from tests.core.generated import PEOPLE, input_for, workflow
from tests.store.shop import address


def connect(url):
    return (
        sqlite3.connect(url.removeprefix("sqlite:///")) if url.startswith("sqlite") else psycopg.connect(address(url))
    )


def outcome(engine, connection, id, option, given, actor):
    """What `fire` does: its error's code, or else the instance. It is rolled back."""
    try:
        return engine.fire(id, option.name, given, activity=option.activity, actor=actor, connection=connection)
    except StageworkError as error:
        return error.code
    finally:
        connection.rollback()


def compare(engine, connection, dice, id, actor, seen):
    """Try every action that `explain` lists. Returns the calls that are allowed."""
    said, allowed = engine.explain(id, actor), []
    offered = {(task.activity, name) for task in engine.inbox(actor) if task.id == id for name in task.actions}
    for option in said.actions:
        given = input_for(dice, [one.name for one in option.inputs])
        fired = outcome(engine, connection, id, option, given, actor)
        if not option.allowed:
            assert fired == option.code
        elif isinstance(fired, str):  # only this input can have been at fault
            assert given and fired == "no-matching-route"
        else:
            assert fired.stage == option.leads_to or option.leads_to is None
            assert option.leads_to or option.inputs or fired.stage == said.stage
            allowed.append((option, given))
        seen[option.code or ("moves" if option.leads_to else "stays")] += 1
    assert offered <= {(option.activity, option.name) for option in said.actions if option.allowed}
    stored = engine.get(id)
    if said.etag == stored.etag:  # else it is overdue, and its next tasks are not listed yet
        voted = {option.activity for option in said.actions if actor.id in option.votes}
        assert offered == {
            (one.activity, one.name) for one in said.actions if one.allowed and one.activity not in voted
        }
    else:
        seen["overdue child" if stored.parent else "overdue"] += 1
    return allowed


def test_explain_the_inbox_and_fire_agree(url, clock):
    seen = Counter()
    for seed in range(24) if url.startswith("sqlite") else range(1000, 1008):
        dice, flow = random.Random(seed), workflow(seed)
        with Engine(url, [flow], clock=clock) as engine:
            root = engine.start(flow)
            with closing(connect(url)) as connection:
                for _ in range(12):
                    family = [root, *engine.list(parent=root.id)]
                    id, actor = dice.choice(family).id, dice.choice(PEOPLE)
                    allowed = compare(engine, connection, dice, id, actor, seen)
                    if allowed and dice.random() < 0.5:
                        option, given = dice.choice(allowed)
                        engine.fire(id, option.name, given, activity=option.activity, actor=actor)
                    elif dice.random() < 0.3:
                        clock.jump("25h")
            engine.erase(root.id)
    assert {"moves", "stays", "not-allowed", "overdue", "overdue child"} <= seen.keys()
