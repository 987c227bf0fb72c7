"""The parts of a graph that the model is known to cover. A workflow that uses any other gets `unknown`.

Whoever adds an attribute to a node of `definition/graph.py` lists it here, once they have made sure of two things: that
the core does not look inside a field's value for it, and that `arcs.py` offers every command that it brings.
"""

from msgspec import Struct

from stagework.verify.conditions.paths import NotModelled

_NAMED = "name title description"
_TIMER = f"{_NAMED} of_workflow paused_in pause_unit place retry"
_SPAWN = "when for_each workflow version fields context on_exit"
_KNOWN = {
    name: frozenset(attributes.split())
    for name, attributes in {
        "Graph": f"""{_NAMED} version document initial stages fields actions effects subject references rules writes
            start_requirements role_aliases hold_on_null tracks_decisions spawns unique restricted people_fields
            watched_effects zone timers records_deadlines limits compensated schedule""",
        "StageNode": f"""{_NAMED} kind was fields editable actions activities triggers transitions timers guards rules
            clocked place on_success on_error retry branches join edges rollback""",
        "ActivityNode": f"{_NAMED} fields filter requirements actions",
        "ActionNode": f"""{_NAMED} activity place when roles filter naming by exclude quorum covers closes_empty
            undoable undo_window inputs ops effects spawn routes routes_see_writes""",
        "FieldNode": f"{_NAMED} scope shape seed lenient input required editable visible unique",
        "Input": f"{_NAMED} shape required field",
        "Edge": "cause name when to on",
        "Write": "kind field value where param",
        "SetStatus": "activity status",
        "EffectNode": f"{_NAMED} place bindings input outputs retry",
        "SpawnNode": _SPAWN,
        "BranchNode": f"{_SPAWN} name at_once offered outputs",
        "TimeoutNode": f"{_TIMER} field after count edge assign",
        "EveryNode": f"{_TIMER} schedule zone until max_fires",
        "GuardNode": f"{_NAMED} actions refs patterns types predicate metadata",
        "RuleNode": f"{_NAMED} holds",
        "RequirementNode": f"{_NAMED} when",
        "Quorum": "needed in_order",
        "NamingFilter": "people test",
        "EditRule": "roles when",
        "Roles": "declared holders",
    }.items()
}


def require_known(node: Struct) -> None:
    known = _KNOWN.get(type(node).__name__, frozenset())
    for name in node.__struct_fields__:
        if name not in known and getattr(node, name):
            raise NotModelled(f"The workflow uses `{name}`, which proofs do not cover.")
