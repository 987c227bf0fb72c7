"""Who has acted in the branches that an instance has no report of: its running ones, and those beside it.

A branch reports its decisions when it ends. Until then they are read from the branch itself, which is under the same
lock, so that nobody gets past an `exclude` by being quick.
"""

from collections.abc import Iterator

from stagework.core.facts import Definition
from stagework.core.people.decisions import acted, asked_of_branches, decisions, made_in_branch
from stagework.core.state import Decision, State, Values
from stagework.core.turn import Turn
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
    own = (True, action.activity, action.name)
    made = [one for one in decisions(turn).made if (one.is_open_vote, one.activity, one.action) != own]
    found: Values = {}
    if "approvals" in variables:
        found["approvals"] = acted(turn, made, standing=True, everyone=True)
    if "acted" in variables:
        made += _in_running_branches(turn)
        if turn.state.link and bars_other_branches(turn.graph, action):
            made += (one for one in _in_relatives(turn) if one.action == action.name)
        found["acted"] = acted(turn, made, everyone=True)
    return found


def bars_other_branches(graph: Graph, action: ActionNode) -> bool:
    """Whether an action bars whoever performed it, though that happens only once in its own instance."""
    is_last = action.routes or any(isinstance(op, SetStatus) for op in action.ops)
    bars_itself = is_last and action.exclude and action.name in actions_read(action.exclude.text)
    return bool(bars_itself) and len(graph.callable_actions(action.name)) == 1


def _in_running_branches(turn: Turn) -> Iterator[Decision]:
    """What they would report if they ended now. None of them has approved yet."""
    groups = turn.state.child_groups
    running = {group.definition for group, _ in groups if group.is_branch and group.status == "running"}
    if not any(_may_report(turn, workflow) for workflow in sorted(running)):
        return
    for child in turn.children():
        if child.status == "running" and child.link and child.link.reports:
            below = _in_running_branches(_turn_of(child, turn))
            yield from (Decision(**one) for one in made_in_branch(turn, child, below))


def _may_report(turn: Turn, workflow: str) -> bool:
    """If not, there is no need to read what may be thousands of children."""
    if any(branch.version is not None for branch in turn.graph.all_branches()):
        return True
    graph: Graph = turn.facts.ask(Definition(workflow, None)).graph
    return any(graph.all_branches()) or any(map(graph.callable_actions, asked_of_branches(turn)))


def _in_relatives(turn: Turn) -> Iterator[Decision]:
    """The decisions in the instances of which this one is a branch, at any depth, and in their other branches."""
    own = turn.state
    for parent in reversed(turn.ancestors()):
        if not (own.link and own.link.is_branch):
            return
        yield from _with_branches(_turn_of(parent, turn), but=own.id)
        own = parent


def _with_branches(turn: Turn, but: str = "") -> Iterator[Decision]:
    """The decisions in an instance and its branches.

    Of a branch that was started several times, only the last time counts, and none if its stage was gone back on.
    """
    known = decisions(turn)
    yield from known.made
    branches = [(child, link) for child in turn.children() if (link := child.link) and link.is_branch]
    on_path = {name for stage in turn.graph.stages.values() if stage.name in known.path for name in stage.branches}
    latest = {link.action: link.visit for _, link in sorted(branches, key=lambda pair: pair[1].visit)}
    for child, link in branches:
        if child.id != but and link.action in on_path and link.visit == latest[link.action]:
            yield from _with_branches(_turn_of(child, turn))


def _turn_of(relative: State, turn: Turn) -> Turn:
    """A turn on a relative, for reading only."""
    return Turn(turn.facts.programs[relative.version], relative, turn.family, turn.facts, turn.now, turn.until)
