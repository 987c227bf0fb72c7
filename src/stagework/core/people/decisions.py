"""Who has performed or voted for what, and which of those decisions still stand.

The decisions follow from the events alone. An instance keeps them up to date if its workflow uses them. One that does
not have them, because it is from an earlier release or version, has them worked out from its history.
"""

from collections.abc import Iterable, Mapping
from typing import cast

from msgspec.structs import replace

from stagework.core import reasons
from stagework.core.instance.facts import History
from stagework.core.instance.history import Cause, StoredEvent, fold
from stagework.core.instance.state import EMPTY, Decision, Decisions, State, Values
from stagework.core.instance.turn import Turn
from stagework.definition.conditions.decisions import actions_read
from stagework.definition.graph import ActionNode, FieldNode, Graph

_NO_VALUE: tuple[object, ...] = (None, "", [], {})
_DECIDING = frozenset({Cause.ACTION, Cause.VOTE})


def starter(turn: Turn) -> Values | None:
    """Who started the instance or its root, as an actor value."""
    known = turn.state.starter
    if known is None:
        known = turn.facts.ask(History(turn.state.root, 1))[0].actor
    return {"kind": known["kind"], "id": known["id"]} if known else None


def decisions(turn: Turn) -> Decisions:
    """As they are after the turn's events so far."""
    before = turn.before
    known = before.decisions
    if known is None:
        events = turn.facts.ask(History(before.id, before.seq)) if before.seq else ()
        known = _with_only(before.visit.voters, replayed(Decisions(), State(), events, turn.graph))
    if not turn.events:
        return known
    memo = {} if turn.memo is None else turn.memo
    if Decisions not in memo:
        memo[Decisions] = replayed(known, before.copy(), turn.events, turn.graph)
    return cast(Decisions, memo[Decisions])


def _with_only(voters: Mapping[str, tuple[str, ...]], known: Decisions) -> Decisions:
    """Without the open votes of anyone else. The events of format 1 do not say which votes they dropped."""

    def now(one: Decision) -> Decision:
        if one.is_open_vote and one.person not in voters.get(f"{one.activity or ''}/{one.action}", ()):
            return replace(one, stands=False, is_open_vote=False)
        return one

    return replace(known, made=tuple(map(now, known.made)))


def store_decisions(turn: Turn) -> None:
    """At the end of a turn that had events."""
    link = turn.state.link
    known = decisions(turn) if turn.graph.tracks_decisions or (link and link.reports) else None
    turn.state.decisions = replace(known, before_undoable=None) if known and not turn.state.undo else known
    turn.state.visit.voters = EMPTY
    if not (known and link and link.reports) or link.has_report:
        return
    if any(one.action in link.reports for one in known.made) or any(turn.graph.all_branches()):
        turn.state.link = replace(link, has_report=True)  # so that its parent reads no branch that has nothing to say


def acted(
    turn: Turn, made: Iterable[Decision] | None = None, *, standing: bool = False, everyone: bool = False
) -> dict[str, list[str]]:
    """Who made these decisions, or else the instance's own, by action. With `standing`, that is `$approvals`.

    `everyone` adds those in whose name the actors acted.
    """
    own = dict.fromkeys(action.name for action in turn.graph.callable_actions())
    found: dict[str, dict[str, None]] = {name: {} for name in (*own, *sorted(actions_read(turn.graph.document)))}
    for one in decisions(turn).made if made is None else made:
        # A branch's action must not make up the numbers of an approval here that happens to have its name.
        counts = one.stands and not (one.in_branch and one.action in own)
        if one.person and (counts or not standing):
            found.setdefault(one.action, {}).update(dict.fromkeys(one.people if everyone else [one.person]))
    return {name: list(people) for name, people in found.items()}


def asked_of_branches(turn: Turn) -> tuple[str, ...]:
    """The actions of which a new branch is to say who performed them."""
    link = turn.state.link
    return tuple(sorted(actions_read(turn.graph.document).union(link.reports if link else ())))


def made_in_branch(turn: Turn, child: State) -> list[Values]:
    """What an ended branch reports, for its parent's event. Only a branch that was completed in time has approved."""
    link = child.link
    if not (link and link.reports):
        return []
    is_current = link.visit == turn.state.visit.number
    stage = turn.state.stage
    if not is_current:
        earlier = (turn.graph.stages.get(name) for name in reversed(decisions(turn).path[:-1]))
        stage = next((one.name for one in earlier if one and link.action in one.branches), "")
    return [
        {
            "action": one.action,
            "stage": stage,
            "in_branch": link.action,
            "person": one.person,
            "on_behalf_of": one.on_behalf_of,
            "handed_over_by": one.handed_over_by,
            "stands": one.stands and is_current and child.status == "completed",
        }
        for one in (child.decisions.made if child.decisions else ())
        if stage and one.person and one.action in link.reports  # without a stage, the parent has gone back
    ]


def open_votes(turn: Turn) -> list[Decision]:
    """The votes that count towards a quorum now, oldest first."""
    if not turn.graph.tracks_decisions:
        return []
    if turn.events and not _may_have_votes(turn):
        return []
    return [one for one in decisions(turn).made if one.is_open_vote]


def _may_have_votes(turn: Turn) -> bool:
    """Whether any was cast in this visit. That is far quicker to see than which of them still count."""
    visit, known = turn.state.visit.number, turn.before.decisions
    if visit == turn.before.visit.number and (known is None or any(one.is_open_vote for one in known.made)):
        return True
    return any(event.cause == Cause.VOTE and event.visit == visit for event in turn.events)


def closed_by(turn: Turn, node: FieldNode, activity: str | None) -> Decision | None:
    """The approval that has closed a field, if any has."""
    name = _name_of(node, activity)
    made = decisions(turn).made if turn.graph.tracks_decisions else ()
    return next((one for one in made if one.took_effect and name in one.fields), None)


def _name_of(node: FieldNode, activity: str | None) -> str:
    """A field's name in a decision. One that lasts only for the visit has a dot, after its activity if it has one."""
    return node.name if node.scope == "workflow" else f"{activity if node.scope == 'activity' else ''}.{node.name}"


def replayed(known: Decisions, state: State, events: Iterable[StoredEvent], graph: Graph) -> Decisions:
    """The decisions after some events. `state` is the instance before them, and they are folded into it."""
    for event in events:
        stage, visit, made = state.stage, state.visit.number, known.made
        changed = _changed(state, event, graph) if made and event.changes_fields() else set()
        fold(state, event)
        if known.before_undoable and event.cause == Cause.UNDO:
            known = known.before_undoable
            continue
        if made and (changed or event.withdrawn or event.cause == Cause.RESET):
            made = _without_overturned(made, event, stage, changed)
        if event.cause in _DECIDING:
            action = _action_of(event, graph, stage)
            if action and action.undoable and event.cause == Cause.ACTION:
                earlier = tuple(one for one in known.made if one.stage != stage)
                known = replace(known, before_undoable=Decisions(known.path, earlier))
            made = _with_decision(made, event, action, stage, state)
        elif event.input and event.cause == Cause.BRANCH:  # the branch is to approve copies of these fields
            closing = Decision(event.name, stage, "", fields=tuple(event.input["closes"]), took_effect=True)
            made = (*(one for one in made if one != closing), closing)
        elif event.input and event.cause == Cause.CHILD:
            for reported in event.input.get("decisions", ()):
                made = _with_reported(made, Decision(**reported))
        known = known if made is known.made else replace(known, made=made)
        if event.cause == Cause.MIGRATE:
            known = _renamed(known, graph, {**(event.input or {}).get("stages", {}), stage: state.stage})
            known = replace(known, made=tuple(_widened(one, event, graph) for one in known.made))
        if state.visit.number != visit or event.status:
            known = _after_move(known, state.stage)
    return known


def _action_of(event: StoredEvent, graph: Graph, stage: str) -> ActionNode | None:
    """None if the event is from another version, and this one does not have its action."""
    try:
        return graph.action(graph.successor(stage) or stage, event.activity, event.name)
    except KeyError:
        return None


def _changed(state: State, event: StoredEvent, graph: Graph) -> set[str]:
    """The fields that an event changes by their type: 10.5 is 10.50. A migration may have changed the type itself."""
    nodes = {} if event.cause == Cause.MIGRATE or event.version != graph.version else graph.fields
    return {
        *event.removed,
        *(
            name
            for name, new in event.fields.items()
            if name not in nodes or not nodes[name].shape.equal(state.fields.get(name), new)
        ),
        *(f".{name}" for name in event.stage_fields),
        *(f"{activity}.{name}" for activity, values in event.activity_fields.items() for name in values),
    }


def _without_overturned(
    made: tuple[Decision, ...], event: StoredEvent, stage: str, changed: set[str]
) -> tuple[Decision, ...]:
    """A decision falls when a field that it is for changes, when it is withdrawn, or when its activity is reset."""

    def now(one: Decision) -> Decision:
        if event.cause == Cause.RESET and (one.stage, one.activity) == (stage, event.activity):
            return replace(one, stands=False, is_open_vote=False, took_effect=False)
        if one.is_open_vote and one.key in event.withdrawn:
            return replace(one, stands=False, is_open_vote=False)
        if changed.isdisjoint(one.fields) or _is_carried_by(one, event):
            return one
        if one.is_open_vote and event.note is None:
            event.set_note(reasons.VOTES_DROPPED.reason())
        return replace(one, stands=False, is_open_vote=False)

    return tuple(map(now, made))


def _is_carried_by(vote: Decision, event: StoredEvent) -> bool:
    """Whether the event performs the action that an open vote is for."""
    same_action = (vote.activity, vote.action) == (event.activity, event.name)
    return vote.is_open_vote and event.cause == Cause.ACTION and same_action


def _with_decision(
    made: tuple[Decision, ...], event: StoredEvent, action: ActionNode | None, stage: str, state: State
) -> tuple[Decision, ...]:
    took_effect = event.cause == Cause.ACTION
    covered = action.covers or () if action else ()
    if took_effect and action and not action.closes_empty:
        values = state.visible(event.activity)
        covered = tuple(node for node in covered if values.get(node.name) not in _NO_VALUE)
    fields = tuple(_name_of(node, event.activity) for node in covered)
    new = Decision(
        action=event.name,
        activity=event.activity,
        stage=stage,
        person=event.actor["id"] if event.actor else "",
        on_behalf_of=event.on_behalf_of,
        handed_over_by=event.principal,
        fields=fields,
        is_open_vote=not took_effect,
        took_effect=took_effect,
        input={} if took_effect else event.input or {},
        amends=event.why is not None and event.why.code == reasons.VOTE_AMENDED.code,
    )
    if took_effect:
        carried = {"fields": fields, "is_open_vote": False, "took_effect": True, "input": {}, "amends": False}
        made = tuple(replace(one, **carried) if _is_carried_by(one, event) else one for one in made)
    return *[one for one in made if one.person != new.person or _identity(one) != _identity(new)], new


def _with_reported(made: tuple[Decision, ...], new: Decision) -> tuple[Decision, ...]:
    """A branch's approval is for the fields that the branch closed here, and falls when one of those changes."""
    origin = (new.stage, new.in_branch, "")
    if closing := next((one for one in reversed(made) if (one.stage, one.action, one.person) == origin), None):
        new = replace(new, fields=closing.fields, stands=new.stands and closing.stands)
    return made if new in made else (*made, new)


def _identity(one: Decision) -> tuple[object, ...]:
    """What two decisions share if the later one says all that the earlier did."""
    return one.stage, one.activity, one.action, one.people, one.took_effect, one.in_branch


def _after_move(known: Decisions, stage: str) -> Decisions:
    """Open votes end with their visit. Going back to a stage drops what was decided there and since."""
    path, made = known.path, known.made
    if stage not in path:
        path = (*path, stage)
    elif stage != path[-1]:
        path = path[: path.index(stage) + 1]
        made = tuple(one for one in made if one.stage in path[:-1])
    return Decisions(path, tuple(map(_after_its_visit, made)), known.before_undoable)


def _after_its_visit(one: Decision) -> Decision:
    if not (one.is_open_vote or one.input or "." in "".join(one.fields)):
        return one
    return replace(one, is_open_vote=False, input={}, fields=tuple(name for name in one.fields if "." not in name))


def _renamed(known: Decisions, graph: Graph, stages: Mapping[str, str]) -> Decisions:
    def successor(stage: str) -> str:
        return stages.get(stage) or graph.successor(stage) or stage

    path = tuple(reversed(dict.fromkeys(map(successor, reversed(known.path)))))  # the present stage stays last
    return Decisions(path, tuple(replace(one, stage=successor(one.stage)) for one in known.made))


def _widened(one: Decision, migration: StoredEvent, graph: Graph) -> Decision:
    """A decision also covers what its action does in the new version, so that a renamed field does not escape it.

    An approval that has taken effect gains only the fields to which the migration gave a value.
    """
    try:
        covered = graph.action(one.stage, one.activity, one.action).covers or ()
    except KeyError:
        return one
    if not one.is_open_vote:
        covered = tuple(node for node in covered if migration.fields.get(node.name) not in _NO_VALUE)
    names = (*one.fields, *(_name_of(node, one.activity) for node in covered))
    return replace(one, fields=tuple(dict.fromkeys(names)))
