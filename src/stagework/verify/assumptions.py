"""What the answers take for granted. Each is stated only for a workflow that it bears on."""

from stagework.definition.graph import ActionNode, EffectNode, StageNode, TimeoutNode
from stagework.verify.model.model import Model


def assumptions_of(model: Model) -> list[str]:
    usage, graphs = model.usage, model.usage.graphs
    actions: list[ActionNode] = list(usage.parts(ActionNode))
    has_handlers = any(one.handlers for one in model.workflows) or any(stage.place for stage in usage.parts(StageNode))
    names_people = any(one.names or one.exclude or one.quorum for one in actions)
    names_people |= any(timer.assign for timer in usage.parts(TimeoutNode))
    reads_callers = not usage.all.variables.isdisjoint(("starter", "actor", "acted", "approvals"))
    stated = {
        "Repairs are left out: move, abort, retry, migrate, reset_activity, an operator's hand-over, and SYSTEM.": True,
        "No value is so large, and no loop so long, that it meets one of the engine's limits of size.": True,
        "A handler can return anything within its `writes`. One that raises is retried until it works, unless "
        "`on_error` takes the error.": has_handlers,
        "An effect that has a handler is finished by it, and not by `complete_effect` with changes.": any(
            effect.place not in usage.outside_effects for effect in usage.parts(EffectNode)
        ),
        "A step that a rollback finds running has had no effect yet.": any(graph.compensated for graph in graphs),
        "There are as many people as are needed, and anyone can have any role.": bool(model.callers.all_roles)
        or names_people,
        "A task that is handed on counts as done by a stand-in, so whoever only passed it along is not barred later.": (
            names_people and any(graph.tracks_decisions for graph in graphs)
        ),
        "To count as stuck, an instance has an actor for every call, and no blank text for a person's id.": (
            names_people or reads_callers
        ),
        "To count as stuck, everyone has a manager, who is neither they nor the starter.": "managerOf"
        in usage.all.variables,
        "The rounding of a time or a duration to the microsecond is left out.": any(
            part.family in ("datetime", "duration")
            for node in usage.fields
            if node.name in usage.read
            for part in node.shape.walk()
        ),
        "No other instance holds the value of a unique field.": any(graph.unique for graph in graphs),
    }
    lists = [
        f"The list {name!r} is given with {most} members at most." for name, most in model.inputs.cut_lists.items()
    ]
    for action, most in model.inputs.cut_decisions.items():
        lists.append(f"{action!r} is performed or voted for {most} times at most, by different people or stand-ins.")
    return [*(sentence for sentence, applies in stated.items() if applies), *lists, *model.explorer.assumptions]
