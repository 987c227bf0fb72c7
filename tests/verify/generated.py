"""Small workflows made at random, with people, timers, handlers and rules, and random walks on a real engine."""

import random
from contextlib import suppress

from stagework import Actor, DefinitionError, StageworkError, Workflow
from stagework.engine.views import state_of
from stagework.verify import Replay

PEOPLE = ["ann", "bob", "cem", "dia"]
VALUES = {"a": [None, 0, 1, 2, 3, 4, 9], "b": [0, 1, 2, 3, 9], "ok": [None, True, False], "who": [None, *PEOPLE]}


def _condition(dice: random.Random) -> str:
    number = dice.choice(["$fields.a", "$fields.b", "$fields.a + $fields.b"])
    atoms = [
        f"{number} {dice.choice(['<', '<=', '==', '!=', '>'])} {dice.choice([1, 2, 3, '$fields.b'])}",
        f"{number} {dice.choice(['<', '>='])} {dice.choice([1, 3])}",
        dice.choice(["$fields.ok", "$fields.ok != true", "defined($fields.a)"]),
        dice.choice(["count($acted.go) > 0", "count($approvals.go) >= 2", "count($approvals.go) >= 1"]),
        dice.choice(["$starter.id in $acted.go", "$fields.who == $starter.id"]),
    ]
    one, other = dice.sample(atoms, 2)
    return dice.choice([one, one, f"!({one})", f"{one} && {other}", f"{one} || {other}"])


def _routes(dice: random.Random, targets: list[str]) -> list[dict]:
    first, second = ({"to": dice.choice(targets), "when": _condition(dice)} for _ in range(2))
    last = {"to": dice.choice(targets)}
    return dice.choice([[last], [last], [first, last], [first, second], [first]])


def _action(dice: random.Random, name: str, targets: list[str]) -> dict:
    options = [
        {"by": dice.choice(["$fields.who", "$starter", "$starter.manager"])},
        {"exclude": dice.choice(["$starter", "$acted.go"])},
        {"quorum": 2},
        {"accept": [dice.choice(["a", "ok"])]},
        {"set": {"b": dice.choice([0, 2, "$fields.a"])}},
        {"filter": _condition(dice)},
        {"undoable": dice.choice([True, "1h"])},
    ]
    return {"name": name, "to": _routes(dice, targets)} | {
        k: v for one in options if dice.random() < 0.2 for k, v in one.items()
    }


def _stage(dice: random.Random, name: str, targets: list[str]) -> dict:
    stage = {"name": name}
    if dice.random() < 0.25:
        stage |= {"run": lambda data: None, "writes": dice.sample(["a", "b", "ok"], dice.randint(0, 2))}
        stage |= {"onSuccess": _routes(dice, targets)} | (
            {"onError": dice.choice(targets)} if dice.random() < 0.5 else {}
        )
    else:
        stage["actions"] = [_action(dice, one, targets) for one in ["go", "stop"][: dice.randint(1, 2)]]
        if dice.random() < 0.2:
            stage["transitions"] = [{"name": "on", "to": dice.choice(targets), "when": _condition(dice)}]
        timers = [
            {"name": "early", "after": dice.choice(["1d", "3d"]), "to": dice.choice(targets)},
            {"name": "late", "after": "2d"}
            | dice.choice([{"to": dice.choice(targets)}, {"assign": "$starter.manager"}]),
        ]
        stage["timers"] = [timer for timer in timers if dice.random() < 0.25]
    return stage | (
        {"rules": [{"name": f"in-{name}", "holds": _condition(dice)}]} if name != "s0" and dice.random() < 0.4 else {}
    )


def workflow_from(seed: int) -> Workflow:
    dice = random.Random(seed)
    while True:
        names = [f"s{number}" for number in range(dice.randint(2, 3))]
        fields = [
            {"name": "a", "type": "integer", "input": True, "editable": dice.random() < 0.3},
            {"name": "b", "type": "integer", "input": True, "required": True},
            {"name": "ok", "type": "boolean", "input": dice.random() < 0.5},
            {"name": "who", "type": "string", "input": True},
        ]
        end = {"name": "end", "rules": [{"name": "at-end", "holds": _condition(dice)}] * (dice.random() < 0.5)}
        stages = [_stage(dice, name, [*names[at + 1 :] * 2, "end", "s0"]) for at, name in enumerate(names)]
        timers = [{"name": "limit", "after": "4d", "to": "end"}] * (dice.random() < 0.15)
        with suppress(DefinitionError):
            return Workflow.from_dict(
                {"name": f"w{seed}", "fields": fields, "stages": [*stages, end], "timers": timers}
            )


def walk(replay: Replay, dice: random.Random, steps: int) -> None:
    """Make calls at random. Those that are refused are part of the walk."""
    graph = replay.workflow.graph

    def values(names):
        return {name: dice.choice(VALUES[name]) for name in names if name == "b" or dice.random() < 0.8}

    for person in PEOPLE:
        replay.set_manager(person, dice.choice(PEOPLE))
    for _ in range(steps):
        actor = Actor(dice.choice(PEOPLE))
        if dice.random() < 0.2:
            replay.delegate(dice.choice([person for person in PEOPLE if person != actor.id]), actor.id)
        with suppress(StageworkError):
            if (instance := replay.instance) is None:
                replay.start(values(name for name, node in graph.fields.items() if node.input != "never"), actor=actor)
                continue
            stage, roll = graph.stages[instance.stage], dice.random()
            action = dice.choice(graph.callable_actions() or [None])
            if instance.status != "running" and not state_of(instance).undo:
                return
            if roll < 0.1:
                replay.wait(dice.choice(["PT30M", "P1D", "P2D"]))
            elif roll < 0.2:
                replay.edit(values(["a"]), actor=actor)
            elif roll < 0.25:
                replay.undo(actor=actor)
            elif roll < 0.3:
                replay.assign(dice.choice(PEOPLE), actor=actor)
            elif roll < 0.4 and action:
                replay.send(action.name, values(action.inputs), actor=actor)
            elif stage.place and roll < 0.5 and stage.on_error:
                replay.fail(stage.name, "Failure")
            elif stage.place:
                replay.finish(stage.name, values(graph.writes[stage.place]))
            elif stage.actions:
                action = dice.choice(list(stage.actions.values()))
                replay.fire(action.name, values(action.inputs), actor=actor)


def contradictions(workflow: Workflow, result, seed: int, walks: int) -> list[str]:
    """What random walks do that the result says cannot happen, each with its story."""
    found, dice = [], random.Random(seed)
    is_cut = any(not question.startswith(("rule ", "dead ", "stuck in ")) for question in result.unknown)
    for _ in range(walks):
        with Replay(workflow) as replay:
            walk(replay, dice, 14)
        faults = [f"takes {name}" for name in replay.taken & result.dead.keys()]
        admitted = result.broken.keys() | {question.removeprefix("rule ") for question in result.unknown}
        faults += [] if is_cut else [f"breaks {rule}" for rule in replay.broken.keys() - admitted]
        found += [f"{workflow.name} {fault}: {' '.join(replay.story)}" for fault in faults]
    for stage, example in result.stuck.items():
        with Replay(workflow, begins=example._script.begins) as replay:
            for method, args, keywords in example._script.calls:
                getattr(replay, method)(*args, **keywords)
            walk(replay, dice, 14)
            if replay.instance.status != "running":
                found.append(f"{workflow.name} ends after being stuck in {stage}: {' '.join(replay.story)}")
    return found
