"""Where each person whom a task names stands with it, and what the reader can pass on."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from stagework.core.instance.actor import Actor
from stagework.core.people.directory import represented_by
from stagework.core.people.roster import Roster, assignees
from stagework.core.tasks.coverage import stranded_part
from stagework.core.tasks.handover import may_overrule
from stagework.core.tasks.rights import find_right
from stagework.errors import Forbidden


@dataclass(frozen=True, slots=True)
class Part:
    """One named person's part in a vote or a chain."""

    person: str
    status: Literal["voted", "asked", "later"]
    holder: str  # who has it now, or who cast the vote
    vote: str | None  # the action that was voted for


def parts(roster: Roster) -> tuple[Part, ...]:
    """People's parts in a vote, in the order of `by`. Only a task with a quorum has parts."""
    votes = {vote.principal: vote for vote in roster.task_votes}

    def part(person: str) -> Part:
        if vote := votes.get(person):
            return Part(person, "voted", vote.person, vote.action)
        return Part(person, "asked" if person in roster.asked else "later", roster.person_for(person), None)

    return tuple(map(part, roster.principals)) if roster.action.quorum else ()


def given_to(roster: Roster, actor: Actor) -> str | None:
    """Who has the task, or the part in it, that this actor handed over and can take back."""
    return next((one.to for one in roster.handovers if actor.id in one.givers), None)


def received_from(roster: Roster, actor: Actor) -> str | None:
    """The named person whose task, or part in it, was handed to this actor."""
    return next((one.principal for one in roster.handovers if one.to == actor.id), None)


def is_assignable(roster: Roster, actor: Actor) -> bool:
    """Whether the actor has the task or a part in it, or is an operator and a part is with someone who cannot act."""
    return _is_theirs(roster, actor) or (may_overrule(actor) and stranded_part(roster) is not None)


def _is_theirs(roster: Roster, actor: Actor) -> bool:
    """Whether the task, or a part in it, is this actor's by name, or that of someone for whom they stand in."""
    if roster.named is None:
        users = set() if roster.action.quorum else set(assignees(roster.turn, roster.action.activity)[0])
        return actor.id in users or bool(users and users.intersection(represented_by(roster.turn, actor.id)))
    with suppress(Forbidden):
        right = find_right(roster, actor, any_turn=True)
        return roster.accepts(right.principal) and (right.principal is None or right.principal in roster.outstanding)
    return False
