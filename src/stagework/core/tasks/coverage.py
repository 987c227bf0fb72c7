"""Noticing a task that nobody can do, so that it becomes an incident and does not wait for ever."""

from stagework.core import reasons
from stagework.core.instance.turn import Turn
from stagework.core.people import directory
from stagework.core.people.roster import Roster, main_action
from stagework.core.tasks.inboxes import open_tasks, task_title
from stagework.core.variables import roster_of


def require_somebody(turn: Turn) -> None:
    """Raise for the first open task whose main action can never take effect, with the people as they are now."""
    for activity, actions in open_tasks(turn).items():
        action = main_action(actions)
        # A filter may name nobody until another action of the task has chosen someone.
        is_named = action.by is not None or all(one.names for one in actions)
        bars_starter = action.exclude is not None and "starter" in action.exclude.variables
        is_checked = is_named or bars_starter or action.quorum or (action.roles and turn.facts.people.has_directory)
        if is_checked and (why := _shortfall(turn, roster_of(turn, action), is_named or bars_starter)):
            title = task_title(turn.stage, activity)
            raise reasons.NOBODY_CAN_ACT(task=title, activity=activity, action=action.name, shortfall=why)


def _shortfall(turn: Turn, roster: Roster, is_named: bool) -> str | None:
    """Why too few people are left; None if there are enough, or if the engine cannot know."""
    action = roster.action
    if roster.barred is None:
        return f"it bars {action.exclude.label}, which is unset" if is_named and action.exclude else None
    if is_named and action.names and roster.named == [] and not roster.handovers:
        return f"{action.names.label} names nobody"
    if action.quorum and roster.needed is None:
        return "all whom it names are barred" if action.quorum.needed == "all" else "its quorum is no number of votes"
    able = _able(turn, roster) if is_named or roster.named is None else None
    missing = (roster.needed or 1) - len(roster.task_votes)  # those who have voted can still change their vote
    if able is not None and able < missing:
        return f"it needs {missing} more {'person' if missing == 1 else 'people'} who may act, and has {able}"
    return "the votes are split, and nobody is left to vote" if able == 0 and _is_deadlocked(roster) else None


def _is_deadlocked(roster: Roster) -> bool:
    """Whether a vote is undecided, and none of its task's actions is left for anyone else, such as a chair."""
    if len(roster.votes) >= (roster.needed or 0):
        return False
    return all(_able(roster.turn, roster_of(roster.turn, one)) == 0 for one in roster.siblings)


def _able(turn: Turn, roster: Roster) -> int | None:
    """How many of those who have not voted could act."""
    if roster.holder and roster.is_held:
        return int(_is_able(turn, roster, roster.holder))
    if roster.named is not None:
        people = [roster.person_for(principal) for principal in roster.outstanding]
        people += [one.to for one in roster.handovers if one.principal is None]
        directory.look_up(turn, people)
        able = [_is_able(turn, roster, person) for person in people]
        return able.index(False) if roster.is_in_order and False in able else sum(able)
    roles = roster.named_roles or (roster.action.roles.holders if roster.action.roles else ())
    if not (roles and turn.facts.people.has_directory):
        return None
    voters = {vote.person for vote in roster.task_votes}
    return len(directory.role_holders(turn, sorted(roles)) - (roster.barred or set()) - voters)


def stranded_part(roster: Roster) -> str | None:
    """In a vote, the first principal whose part is with someone who has left the directory, or lacks the role."""
    asked = roster.asked if roster.action.quorum else ()
    directory.look_up(roster.turn, map(roster.person_for, asked))
    return next((one for one in asked if not _is_able(roster.turn, roster, roster.person_for(one))), None)


def _is_able(turn: Turn, roster: Roster, id: str) -> bool:
    if directory.is_unknown(turn, id):
        return False
    needed = roster.action.roles
    roles = directory.roles_of(turn, id) if needed else None
    return needed is None or roles is None or not needed.holders.isdisjoint(roles)
