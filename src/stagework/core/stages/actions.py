"""Performing an action, for a caller or as a trigger."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

from msgspec.structs import replace

from stagework.core import reasons
from stagework.core.fields.defaults import store_defaults
from stagework.core.fields.ops import apply_ops
from stagework.core.fields.rules import require_rules
from stagework.core.fields.writes import store, validate, write, write_changes
from stagework.core.instance.actor import Actor
from stagework.core.instance.checks import checked, checked_all, invalid, require_fit
from stagework.core.instance.history import Cause, StoredEvent
from stagework.core.instance.state import Decision, Values
from stagework.core.instance.turn import Turn
from stagework.core.jobs.queueing import end_loop, queue
from stagework.core.people.roster import Roster
from stagework.core.stages.spawning import spawn
from stagework.core.stages.visits import enter
from stagework.core.tasks.permissions import require_allowed
from stagework.core.tasks.rights import Right
from stagework.core.tasks.votes import recount_votes, replaced_votes
from stagework.core.variables import choose, evaluate, readings, roster_of
from stagework.core.wording import Private
from stagework.definition.graph import ActionNode, Edge, FieldNode, Input, Write
from stagework.errors import InvalidInput


def checked_params(action: ActionNode, given: Mapping[str, Any] | None) -> Values:
    """An action's input as it is stored. None stands for input that is not known yet, as in a trial."""
    if given is None or not (given or action.inputs):
        return {}
    faults = {name: "it is required." for name, one in action.inputs.items() if _is_missing(one, given.get(name))}
    shapes = {name: one.shape for name, one in action.inputs.items()}
    try:
        params = checked_all(shapes, given, f"the inputs of {action.name!r}", "invalid-params")
    except InvalidInput as error:
        raise invalid(faults | error.faults, error.code, missing=faults) from None
    if faults:
        raise invalid(faults, "invalid-params", missing=faults)
    require_fit(params, "The action's input")
    return params


def _is_missing(wanted: Input, value: Any) -> bool:
    """A param only has to be given. A field in `require` must not be blank either."""
    is_blank = not value.strip() if isinstance(value, str) else isinstance(value, Sized) and len(value) == 0
    return wanted.required and (value is None or (wanted.field is not None and is_blank))


def act(turn: Turn, action: ActionNode, given: Mapping[str, Any] | None) -> None:
    """A caller's action: checked, counted if it needs a quorum, and performed."""
    right = require_allowed(turn, action)
    params = checked_params(action, given)
    end_loop(turn.state)
    if not action.quorum:
        return perform(turn, action, params, given, right)
    mark = turn.mark()
    if votes := _cast_vote(turn, action, params, given, right):
        turn.rewind(mark)
        _perform_or_recount(turn, action, params, given, right, votes)
    return None


def _cast_vote(
    turn: Turn, action: ActionNode, params: Values, given: Mapping[str, Any] | None, right: Right | None
) -> list[Decision]:
    """Returns the action's votes if they are now enough.

    What a vote says of the covered fields is written at once, so that all votes are for the same values.
    """
    event = _open_action(turn, Cause.VOTE, action, params, right)
    covered = {node.name for node in action.covers or ()}
    _accept(turn, action, {name: value for name, value in params.items() if name in covered}, given)
    apply_ops(turn, _ops_of_a_vote(action), action.activity, params, given)
    validate(turn)
    if action.exclude and (turn.state.child_groups or turn.state.link):
        recount_votes(turn)  # an earlier voter may have come to be barred, by acting in another instance of the family
    roster = roster_of(turn, action)
    if roster.needed is not None and len(roster.votes) >= roster.needed:
        return roster.votes
    event.set_note(reasons.VOTE_COUNTED.reason(votes=len(roster.votes), quorum=roster.needed))
    return []


def _ops_of_a_vote(action: ActionNode) -> list[Write]:
    """Those that write its input to a covered field."""
    covered = {node.name for node in action.covers or ()}
    return [op for op in action.ops if isinstance(op, Write) and op.reads_input and op.field.name in covered]


def perform_on_votes(turn: Turn, roster: Roster) -> None:
    """Perform an action whose votes have become enough, as the rest of the latest of them."""
    vote, caller = roster.votes[-1], turn.actor
    turn.actor = Actor(vote.person)
    try:
        right = Right(vote.person, vote.on_behalf_of or vote.person, vote.principal)
        done = _ops_of_a_vote(roster.action)
        _perform_or_recount(turn, roster.action, vote.input, None, right, roster.votes, done)
    finally:
        turn.actor = caller


def _perform_or_recount(
    turn: Turn,
    action: ActionNode,
    params: Values,
    given: Mapping[str, Any] | None,
    right: Right | None,
    votes: list[Decision],
    done: Sequence[Write] = (),
) -> None:
    """Perform an action that has its votes, unless it changes what the others voted for.

    Then only that change is kept, as part of the deciding vote, and so the others are asked again.
    """
    mark = turn.mark()
    try:
        perform(turn, action, params, given, right, votes, done)
    except _Amended as amended:
        names = [node.name for node in amended.fields]
        if any(vote.amends for vote in votes):  # a handler that takes 10% off would otherwise do so for ever
            raise reasons.AMENDED_AGAIN(action=action.name, names=names) from None
        changed = turn.state
        turn.rewind(mark)
        event = _open_action(turn, Cause.VOTE, action, params, right)
        for node in amended.fields:
            hints = changed.hints.get(node.name) if node.scope == "workflow" else None
            store(turn, node.scope, node.name, changed.visible(action.activity)[node.name], action.activity, hints)
        validate(turn)
        event.set_note(reasons.VOTE_AMENDED.reason(names=names))


class _Amended(Exception):
    """Stops an action whose ops or handler have changed fields that other people's votes cover."""

    def __init__(self, fields: list[FieldNode]) -> None:
        self.fields = fields


def _require_unamended(turn: Turn, action: ActionNode, voted_on: Values, after_ops: Values) -> None:
    """A change that the action itself spells out, such as adding 100, is part of what everyone voted for."""
    values = turn.state.visible(action.activity)
    ops = [op for op in action.ops if isinstance(op, Write)]
    declared = {op.field.name for op in ops} - {op.field.name for op in ops if not _is_same_for_all(op)}
    expected = voted_on | {name: after_ops.get(name) for name in declared}
    written = [node for node in action.covers or () if values.get(node.name) is not expected.get(node.name)]
    if not all(node.shape.equal(voted_on.get(node.name), values.get(node.name)) for node in written):
        raise _Amended(written)


def _is_same_for_all(op: Write) -> bool:
    """Whether an op reads nothing but its own field and the time, so that no voter has a say in its result."""
    reads = [one for one in (op.value, op.where) if one]
    return all(one.variables <= {"fields", "now", "row"} and one.fields <= {op.field.name} for one in reads)


def _uncounted(turn: Turn, action: ActionNode, votes: Sequence[Decision]) -> tuple[str, ...]:
    """The keys of the votes that the deciding one has dropped. They would otherwise take effect along with it."""
    counted = {vote.key for vote in votes}
    return tuple(vote.key for vote in roster_of(turn, action).votes if vote.key not in counted)


def _open_action(turn: Turn, cause: Cause, action: ActionNode, params: Values, right: Right | None) -> StoredEvent:
    roster = roster_of(turn, action) if right or turn.graph.tracks_decisions else None
    withdrawn = replaced_votes(roster, right) if roster and turn.actor and not action.when else ()
    event = turn.open_event(cause, action.name)
    event.activity, event.input, event.withdrawn = action.activity, params or None, withdrawn
    if right:
        event.on_behalf_of = right.person if right.person != right.actor else None
        event.principal = right.principal if right.principal != right.person else None
    turn.state.undo = None
    return event


def _accept(turn: Turn, action: ActionNode, params: Values, given: Mapping[str, Any] | None) -> None:
    for name, value in params.items():
        if node := action.inputs[name].field:
            write(turn, node, given[name] if given else value, action.activity)


def perform(
    turn: Turn,
    action: ActionNode,
    params: Values,
    given: Mapping[str, Any] | None = None,
    right: Right | None = None,
    votes: Sequence[Decision] = (),
    done: Sequence[Write] = (),
) -> None:
    """`params` is the action's input as it is stored, and `given` is the same as the caller gave it.

    `votes` are those on which it rests, if it has a quorum. `done` are the ops that the last of them has run already.
    """
    state, activity, is_shared = turn.state, action.activity, len(votes) > 1
    if action.place:
        store_defaults(turn)
    uncounted = _uncounted(turn, action, votes) if votes else ()
    event = _open_action(turn, Cause.TRIGGER if action.when else Cause.ACTION, action, params, right)
    event.withdrawn += uncounted
    if activity and action.name not in (work := state.visit.activities[activity]).fired:
        state.visit.activities = {**state.visit.activities, activity: replace(work, fired=(*work.fired, action.name))}
    voted_on = state.visible(activity) if is_shared else {}
    _accept(turn, action, params, given)
    edge = None
    if action.routes and not action.routes_see_writes:
        if params and action.routes[0].when:
            validate(turn)  # routes read the input as the data class makes it
        edge = route(turn, action.routes, "action", action.name, {"params": params})
    # A caller's spawn reads the fields as the caller saw them, and a trigger's as its ops left them.
    if action.spawn and not action.when:
        spawn(turn, action, action.spawn, params)
    apply_ops(turn, [op for op in action.ops if op not in done] if done else action.ops, activity, params, given)
    validate(turn)
    after_ops = state.visible(activity) if is_shared else {}
    if action.place:
        if action.place not in turn.program.handlers:
            raise reasons.CODE_MISSING(place=action.place)
        write_changes(turn, turn.run(action.place, activity, params), action.place, activity)
    if is_shared:
        _require_unamended(turn, action, voted_on, after_ops)
    if action.spawn and action.when:
        spawn(turn, action, action.spawn, params)
    for effect in action.effects:
        bound = {key: evaluate(turn, value, activity, {"params": params}) for key, value in effect.bindings.items()}
        input = checked(effect.name, None, bound | effect.input)
        require_fit(input, f"The input of effect {effect.name!r}")
        queue(turn, "effect", effect.name, effect.place, input)
    if action.routes_see_writes:
        edge = route(turn, action.routes, "action", action.name, {"params": params})
    if edge:
        enter(turn, edge.to)
    elif turn.stage.rules:
        require_rules(turn)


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
