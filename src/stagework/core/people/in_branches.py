"""Who has acted in the branches that an instance has no report of: its running ones, and those beside it.

A branch reports its decisions when it ends. Until then they are read from the branch itself, which is under the same
lock, so that nobody gets past an `exclude` by being quick.
"""

from collections.abc import Collection, Iterator
from itertools import pairwise

from msgspec.structs import replace

from stagework.core.instance.facts import History
from stagework.core.instance.state import Decision, State, Values
from stagework.core.instance.turn import Turn
from stagework.core.people.decisions import acted, decisions, made_in_branch
from stagework.definition.conditions.decisions import actions_read
from stagework.definition.graph import ActionNode, Graph, SetStatus


def acted_so_far(turn: Turn) -> dict[str, list[str]]:
    """`$acted`."""
    return acted(turn, [*decisions(turn).made, *_in_running_branches(turn)])


def barring(turn: Turn, action: ActionNode) -> Values:
    """`$acted` and `$approvals` as an action's `exclude` reads them.

    Someone in whose name another acted is barred with them. A vote for this very action does not bar its own voter.
    """
    variables = action.exclude.variables & {"acted", "approvals"} if action.exclude else ()
    if not variables:
        return {}
    made = [one for one in decisions(turn).made if not _is_vote_for(action, turn.state.stage, one)]
    found: Values = {}
    if "approvals" in variables:
        found["approvals"] = acted(turn, made, standing=True, everyone=True)
    if "acted" in variables:
        made += _in_running_branches(turn)
        if turn.state.link and bars_other_branches(turn.graph, action):
            made += (one for one in _in_relatives(turn, action.name) if one.action == action.name)
        found["acted"] = acted(turn, made, everyone=True)
    return found


def _is_vote_for(action: ActionNode, stage: str, one: Decision) -> bool:
    """One that has been dropped counts too, since its voter is asked again."""
    is_same = (one.stage, one.activity, one.action) == (stage, action.activity, action.name)
    return is_same and action.quorum is not None and not (one.took_effect or one.in_branch)


def bars_other_branches(graph: Graph, action: ActionNode) -> bool:
    """Whether an action bars whoever performed it, though that happens only once in its own instance."""
    is_last = action.routes or any(isinstance(op, SetStatus) for op in action.ops)
    bars_itself = is_last and action.exclude and action.name in actions_read(action.exclude.text)
    return bool(bars_itself) and len(graph.callable_actions(action.name)) == 1


def _in_running_branches(turn: Turn) -> Iterator[Decision]:
    """What they would report if they ended now, and what those that have just ended are about to."""
    news, children = turn.family.news.get(turn.state.id), []
    if any(group.has_report for group, _ in turn.state.child_groups):
        children = [one for one in turn.family.deciding_children(turn.state, turn.facts) if one.status == "running"]
    for child in children:
        if child.link and child.link.has_report:
            whole = with_running_branches(turn_of(child, turn)) if child.child_groups else child
            yield from (Decision(**one) for one in made_in_branch(turn, whole))
    for child in news.ended if news else ():
        yield from (Decision(**one) for one in made_in_branch(turn, child))


def with_running_branches(turn: Turn) -> State:
    """A branch as it reports to its parent: with the decisions of its own branches, which may outlast it."""
    known = decisions(turn)
    return replace(turn.state, decisions=replace(known, made=(*known.made, *_in_running_branches(turn))))


def wholes_of(turn: Turn) -> Iterator[State]:
    """The instances of which this one is a branch, at any depth, the nearest first."""
    own = turn.state
    for parent in reversed(turn.ancestors()):
        if not (own.link and own.link.is_branch):
            return
        yield (own := parent)


def _in_relatives(turn: Turn, action: str) -> Iterator[Decision]:
    """In the instances of which this one is a branch, at any depth, and in their other branches."""
    for own, parent in pairwise([turn.state, *wholes_of(turn)]):
        yield from _with_branches(turn_of(parent, turn), action, but=own.id)


def _with_branches(turn: Turn, action: str, but: str = "") -> Iterator[Decision]:
    """At least the decisions on this action."""
    known = decisions(turn)
    yield from known.made
    visits, untracked = _last_visits(turn, known.path), []
    for child in turn.family.deciding_children(turn.state, turn.facts):
        if child.id != but and (link := child.link) and link.is_branch and link.visit == visits.get(link.action):
            if child.child_groups:
                yield from _with_branches(turn_of(child, turn), action)
            elif child.decisions:
                yield from child.decisions.made
            elif turn.facts.programs[child.version].graph.callable_actions(action):
                untracked.append(child)
    turn.facts.require([History(child.id, child.seq) for child in untracked])  # at once, or the turn is played for each
    for child in untracked:
        yield from decisions(turn_of(child, turn)).made


def _last_visits(turn: Turn, path: Collection[str]) -> dict[str, int]:
    """The visit in which each branch was last started. None counts whose stage was gone back on."""
    names = {name for stage in turn.graph.stages.values() if stage.name in path for name in stage.branches}
    groups = [group for group, _ in turn.state.child_groups if group.is_branch and group.action in names]
    visits = {group.action: group.visit for group in groups if group.visit}
    if earlier := {group.action for group in groups} - visits.keys():  # the counts do not tell those visits apart
        for child in turn.children():
            if (link := child.link) and link.is_branch and link.action in earlier:
                visits[link.action] = max(link.visit, visits.get(link.action, 0))
    return visits


def turn_of(relative: State, turn: Turn) -> Turn:
    """A turn on a relative, for reading only."""
    return Turn(turn.facts.programs[relative.version], relative, turn.family, turn.facts, turn.now, turn.until)
