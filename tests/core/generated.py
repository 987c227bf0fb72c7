"""Random workflows with people, deadlines and children, for the tests that hold two answers against each other."""

import random

from stagework import (
    Action,
    Activity,
    Actor,
    DefinitionError,
    F,
    Field,
    Guard,
    Param,
    Route,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Workflow,
)

PEOPLE = [Actor("ada", roles=["clerk"]), Actor("bob", roles=["clerk", "boss"]), Actor("cy")]


def workflow(seed):
    """A parent that spawns a child of the same kind. Drafts that are not valid workflows are drawn again."""
    dice = random.Random(seed)
    while True:
        try:
            return _draft(dice, "parent", _draft(dice, "child", None))
        except DefinitionError:
            pass


def input_for(dice, names):
    return {name: dice.randrange(4) if name == "n" else "because" for name in names}


def _draft(dice, name, child):
    names = ["a", "b", "c", "end"]
    stages = [_stage(dice, one, names[n + 1], names, child if n < 2 else None) for n, one in enumerate(names[:-1])]
    fields = [Field("n", type="integer", initial_value=0), Field("owner", type=str, initial_value="ada")]
    return Workflow(name, fields=fields, stages=[*stages, Stage("end")])


def _stage(dice, name, following, names, child):
    def sometimes(chance, **options):
        return options if dice.random() < chance else {}

    def action(name, **fixed):
        options = {
            **sometimes(0.4, roles=[dice.choice(["clerk", "boss"])]),
            **sometimes(0.2, quorum=2),
            **sometimes(0.2, exclude=F.owner),
            **sometimes(0.2, filter=dice.choice([F.n < 2, "$actor.id == $fields.owner"])),
            **sometimes(0.2, params=[Param("why", type=str, required=dice.random() < 0.5)]),
            **dice.choice([{}, {}, {"accept": "n"}, {"set": {"n": F.n + 1}}]),
        }
        return Action(name, **options, **fixed)

    target = dice.choice(names)
    routes = dice.choice([target, [Route(target, when=F.n > 1), Route(following)], [Route(target, when=F.n > 0)]])
    actions = [action("onward", to=following, **sometimes(0.3, undoable=True)), action("other", to=routes)]
    activities, transitions = [], []
    if dice.random() < 0.4:
        activities.append(Activity("check", actions=[action("tick", status="done")]))
    if child and dice.random() < 0.7:
        spawn = Spawn(child, for_each=["x", "y"], on_exit=dice.choice(["abort", "detach"]))
        activities.append(Activity("fan", actions=[Action("spawn", when=True, status="done", spawn=spawn)]))
        transitions.append(Transition(following, when="count($subworkflows[current && status == 'done']) > 0"))
    elif activities or dice.random() < 0.3:
        transitions.append(Transition(following, when=dice.choice([F.n > 2, "$fields.n == 1"])))
    timers = [Timeout("lapse", after=dice.choice(["1d", "2d", "3d"]), to=dice.choice([following, "end"]))]
    return Stage(
        name,
        actions=actions,
        activities=activities,
        transitions=transitions,
        **sometimes(0.6, timers=timers),
        **sometimes(0.1, guards=[Guard("frozen", id_refs="$self")]),
    )
