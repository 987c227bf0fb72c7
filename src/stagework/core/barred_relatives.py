"""The branches that must be looked at again, because a decision elsewhere in the family changed whom they bar.

Nothing happens in such a branch itself. Yet a vote or a hold in it may have lapsed, its chain may have moved on, or
nobody may be left to act.
"""

from collections.abc import Iterator
from contextlib import suppress

from stagework.core.instance.facts import Facts
from stagework.core.instance.state import State
from stagework.core.instance.turn import Turn
from stagework.core.lookups import key
from stagework.core.people.decisions import decisions
from stagework.core.people.in_branches import bars_other_branches, turn_of, wholes_of
from stagework.core.tasks.inboxes import user_inbox
from stagework.definition.conditions.decisions import actions_read
from stagework.definition.graph import Graph
from stagework.errors import NotFound

FEW = 16  # branches. Each reads all the others, so among more only those that concern the person are looked at


def barred_relatives(before: State, turn: Turn) -> list[str]:
    """The ids of the running branches in which an instance bars other people than it did in its state `before`."""
    lineage = [turn.state, *wholes_of(turn)]
    names = set(_barred_below(turn.facts.programs[lineage[-1].version].graph, turn.facts, set()))
    if not (names and (before.child_groups or any(map(turn.graph.callable_actions, names)))):
        return []
    past = turn_of(before, turn)
    earlier, present = _acted(past, names), _acted(turn, names)
    has_moved = before.child_groups and before.visit.number != turn.state.visit.number
    went_back = has_moved and turn.state.stage in decisions(past).path  # which drops its branches' decisions too
    if not (changed := names if went_back else {action for action, _ in earlier ^ present}):
        return []
    own = {state.id for state in lineage}
    branches = [one for one in _running_below(lineage[-1], turn) if one.id not in own]
    if len(branches) > FEW and earlier <= present and not went_back:
        people = {person for _, person in present - earlier}
        inboxes = {key("inbox", user_inbox(person)) for person in people}
        branches = [one for one in branches if _concerns(one, people, inboxes)]
    return [one.id for one in branches if changed.intersection(_barred_in(turn.facts.programs[one.version].graph))]


def _barred_in(graph: Graph) -> list[str]:
    """The names of its actions that bar whoever performed them in another branch."""
    actions = graph.callable_actions() if actions_read(graph.document) else ()
    return [action.name for action in actions if bars_other_branches(graph, action)]


def _barred_below(graph: Graph, facts: Facts, seen: set[str]) -> Iterator[str]:
    """The same, for its branches at any depth. The definitions tell, so other families are spared reading them."""
    for branch in graph.all_branches():
        with suppress(NotFound):  # it cannot have been started
            child = facts.child_program(branch.workflow, branch.version).graph
            if child.version not in seen:
                seen.add(child.version)
                yield from _barred_in(child)
                yield from _barred_below(child, facts, seen)


def _acted(turn: Turn, names: set[str]) -> set[tuple[str, str]]:
    """Each of these actions with each person who has a part in it, in this instance itself."""
    made = (one for one in decisions(turn).made if one.action in names and not one.in_branch)
    return {(one.action, person) for one in made for person in one.people}


def _running_below(parent: State, turn: Turn) -> Iterator[State]:
    """Its running branches at any depth, also those that have outlasted their own parents."""
    for child in turn.family.children(parent, turn.facts):
        if child.link and child.link.is_branch:
            if child.status == "running":
                yield child
            if child.child_groups:
                yield from _running_below(child, turn)


def _concerns(state: State, people: set[str], inboxes: set[str]) -> bool:
    """Whether any of the people is asked, has voted, or has or gave away a task."""
    named = [*state.visit.holders.values()]
    named += (id for some in state.visit.handovers.values() for one in some for id in (one.to, one.principal or ""))
    named += (id for one in (state.decisions.made if state.decisions else ()) for id in one.people)
    return not (people.isdisjoint(named) and inboxes.isdisjoint(name for name, _ in state.lookups))
