"""Counting votes towards a quorum, and keeping them true to the people and the values that they are for."""

from collections.abc import Iterator

from stagework.core.instance.state import Decision
from stagework.core.instance.turn import Turn
from stagework.core.people.decisions import open_votes
from stagework.core.people.roster import Roster
from stagework.core.tasks.handover import note_lapse
from stagework.core.tasks.inboxes import open_tasks
from stagework.core.tasks.permissions import is_blocked
from stagework.core.tasks.rights import Right
from stagework.core.variables import roster_of
from stagework.definition.graph import SetStatus


def replaced_votes(roster: Roster, right: Right | None) -> tuple[str, ...]:
    """The keys of the votes that the actor's deciding on this action takes the place of. One person has one vote."""
    action, actor = roster.action, roster.turn.actor
    if not (action.quorum or action.routes or any(isinstance(op, SetStatus) for op in action.ops)):
        return ()
    principal = (right.principal or right.person) if right else actor and actor.id
    return tuple(vote.key for vote in roster.task_votes if vote.principal == principal)


def recount_votes(turn: Turn) -> Roster | None:
    """Drop the votes that a change to the list of people, to the exclusions or to the workflow has left unfounded.

    Returns an action that has its votes without another being cast, as when the last name is taken off a chain. One
    for which nobody could vote now keeps its votes, and waits.
    """
    turn.memo = {}
    try:
        if not (votes := open_votes(turn)):
            return None
        founded = {vote.key for roster in _rosters(turn) for vote in _founded_votes(roster)}
        if unfounded := [vote for vote in votes if vote.key not in founded]:
            if not turn.events:  # the change was in a relative or a record
                note_lapse(turn, unfounded[0].activity)
            turn.events[-1].withdrawn += tuple(vote.key for vote in unfounded)
            turn.memo = {}
        carried = (one for one in _rosters(turn) if one.votes and one.needed and len(one.votes) >= one.needed)
        return next((one for one in carried if not is_blocked(turn, one.action)), None)
    finally:
        turn.memo = None


def _founded_votes(roster: Roster) -> Iterator[Decision]:
    """The votes of people whom the action still names, who are not barred, and who count only once."""
    principals = set(roster.principals if roster.votes else ())
    for vote in roster.votes:
        people = set(vote.people)
        is_named = vote.principal in principals or roster.accepts(vote.principal)
        if is_named and people & principals <= {vote.principal} and people.isdisjoint(roster.barred or ()):
            yield vote


def _rosters(turn: Turn) -> Iterator[Roster]:
    """Of each action that is open to votes."""
    for actions in (*open_tasks(turn).values(), turn.graph.actions.values()):
        yield from (roster_of(turn, action) for action in actions if action.quorum)
