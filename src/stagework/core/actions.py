"""Performing an action, for a caller or as a trigger."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from stagework.core import reasons
from stagework.core.checks import checked, checked_all, invalid, require_fit
from stagework.core.defaults import store_defaults
from stagework.core.history import Cause
from stagework.core.ops import apply_ops
from stagework.core.permissions import require_allowed
from stagework.core.queueing import end_loop, queue
from stagework.core.spawning import spawn
from stagework.core.state import Values
from stagework.core.turn import Turn
from stagework.core.variables import choose, evaluate, readings
from stagework.core.visits import enter
from stagework.core.wording import Private
from stagework.core.writes import has_changed, validate, write, write_changes
from stagework.definition.graph import ActionNode, Edge
from stagework.errors import InvalidInput


def checked_params(action: ActionNode, given: Mapping[str, Any] | None) -> Values:
    """An action's input as it is stored. None stands for input that is not known yet, as in a trial."""
    if given is None or not (given or action.inputs):
        return {}
    faults = {
        name: "it is required." for name, one in action.inputs.items() if one.required and given.get(name) is None
    }
    shapes = {name: one.shape for name, one in action.inputs.items()}
    try:
        params = checked_all(shapes, given, f"the inputs of {action.name!r}", "invalid-params")
    except InvalidInput as error:
        raise invalid(faults | error.fields, error.code, missing=faults) from None
    if faults:
        raise invalid(faults, "invalid-params", missing=faults)
    require_fit(params, "The action's input")
    return params


def vote_key(action: ActionNode) -> str:
    """The key of an action's votes."""
    return f"{action.activity or ''}/{action.name}"


def act(turn: Turn, action: ActionNode, given: Mapping[str, Any] | None) -> None:
    """A caller's action: checked, counted if it needs a quorum, and performed."""
    require_allowed(turn, action)
    params = checked_params(action, given)
    state = turn.state
    end_loop(state)
    if action.quorum and turn.actor:
        voters = tuple(dict.fromkeys((*state.visit.votes.get(vote_key(action), ()), turn.actor.id)))
        if len(voters) < action.quorum:
            state.visit.votes, state.undo = {**state.visit.votes, vote_key(action): voters}, None
            event = turn.open_event(Cause.VOTE, action.name)
            event.activity, event.input = action.activity, params or None
            event.set_note(reasons.VOTE_COUNTED.reason(votes=len(voters), quorum=action.quorum))
            return
        state.visit.votes = {key: ids for key, ids in state.visit.votes.items() if key != vote_key(action)}
    perform(turn, action, params, given)
    drop_stale_votes(turn)


def drop_stale_votes(turn: Turn) -> None:
    """A vote is for the fields that the voter saw."""
    if turn.state.visit.votes and has_changed(turn):
        turn.state.visit.votes = {}
        turn.events[-1].set_note(reasons.VOTES_DROPPED.reason())


def perform(turn: Turn, action: ActionNode, params: Values, given: Mapping[str, Any] | None = None) -> None:
    """`params` is the action's input as it is stored, and `given` is the same as the caller gave it."""
    state, activity = turn.state, action.activity
    if action.place:
        store_defaults(turn)
    event = turn.open_event(Cause.TRIGGER if action.when else Cause.ACTION, action.name)
    event.activity, event.input = activity, params or None
    state.undo = None
    if activity and action.name not in (work := state.visit.activities[activity]).fired:
        state.visit.activities = {**state.visit.activities, activity: replace(work, fired=(*work.fired, action.name))}
    for name, value in params.items():
        if node := action.inputs[name].field:
            write(turn, node, given[name] if given else value, activity)
    if params and action.routes and action.routes[0].when:
        validate(turn)  # routes read the input as the data class makes it
    edge = route(turn, action.routes, "action", action.name, {"params": params}) if action.routes else None
    # A caller's spawn reads the fields as the caller saw them, and a trigger's as its ops left them.
    if action.spawn and not action.when:
        spawn(turn, action, action.spawn, params)
    apply_ops(turn, action.ops, activity, params, given)
    validate(turn)
    if action.place:
        if action.place not in turn.program.handlers:
            raise reasons.CODE_MISSING(place=action.place)
        write_changes(turn, turn.run(action.place, activity, params), activity)
    if action.spawn and action.when:
        spawn(turn, action, action.spawn, params)
    for effect in action.effects:
        bound = {key: evaluate(turn, value, activity, {"params": params}) for key, value in effect.bindings.items()}
        input = checked(effect.name, None, bound | effect.input)
        require_fit(input, f"The input of effect {effect.name!r}")
        queue(turn, "effect", effect.name, effect.place, input)
    if edge:
        enter(turn, edge.to)


def route(turn: Turn, edges: tuple[Edge, ...], kind: str, name: str, extra: Values | None = None) -> Edge:
    """The edge to take among the routes of the action or stage (`kind`) of this name."""
    if edge := choose(turn, edges, extra):
        return edge
    found = [(edge.to, readings(turn, edge.when, None, extra)) for edge in edges if edge.when]
    tried = Private(
        "; ".join(f"to {to!r} ({read.value})" for to, read in found),
        "; ".join(f"to {to!r} ({read.public})" for to, read in found),
    )
    raise reasons.NO_ROUTE(kind=kind, name=name, tried=tried)
