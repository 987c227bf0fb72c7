"""By whose right an actor may perform an action: their own, one that was handed over, or as a stand-in."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from stagework.core import reasons
from stagework.core.instance.actor import Actor
from stagework.core.instance.turn import Turn
from stagework.core.people.directory import represented_by
from stagework.core.people.roster import Roster, assignees
from stagework.core.variables import holds, readings
from stagework.definition.conditions import Condition
from stagework.errors import StageworkError

ABOUT_THE_ACTOR = frozenset({"actor", "attributes", "assigned", "identity()"})

Objection = Callable[[], StageworkError]  # words a refusal, which is wasted work if another right turns out good


class Right(NamedTuple):
    actor: str
    person: str  # who has the task: the actor, or someone for whom they stand in
    principal: str | None  # whom the action names: that person, or one who handed it to them; None if it has nobody

    @property
    def people(self) -> set[str]:
        return {self.actor, self.person, self.principal or self.person}


def asks_who(condition: Condition | None) -> bool:
    """Whether a condition reads anything about the actor."""
    return condition is not None and not ABOUT_THE_ACTOR.isdisjoint(condition.variables)


def find_right(roster: Roster, actor: Actor, *, any_turn: bool = False, stand_in: bool = True) -> Right:
    """The first right that lets the actor perform the action, roles and filter aside. Else why their own does not.

    With `any_turn`, someone who comes later in a chain passes too.
    """
    objections, own = [], None
    for right in _candidates(roster, actor, stand_in):
        if objection := _objection(roster, actor, right, any_turn):
            objections.append((not roster.accepts(right.principal), objection))
            continue
        if _satisfies_filter(roster, right):
            return right
        own = own or right
    if own:
        return own  # the filter will refuse it, and say why
    raise min(objections, key=lambda pair: pair[0])[1]()  # of someone who is named, if any is: it says the most


def _candidates(roster: Roster, actor: Actor, stand_in: bool) -> Iterator[Right]:
    """Stand-ins come last, since they take a query."""
    yield from _rights_of(roster, actor.id, actor.id)
    if stand_in and (roster.named or roster.holder or _reads_assigned(roster)):
        for person in represented_by(roster.turn, actor.id):
            is_asked = person == roster.holder or person in (roster.named or ()) or person in _assigned_users(roster)
            if is_asked or any(one.to == person for one in roster.handovers):
                yield from _rights_of(roster, actor.id, person)


def _rights_of(roster: Roster, actor: str, person: str) -> Iterator[Right]:
    yield Right(actor, person, person)
    yield from (Right(actor, person, one.principal) for one in roster.handovers if one.to == person)


def _objection(roster: Roster, actor: Actor, right: Right, any_turn: bool) -> Objection | None:
    """Why a right is not good for the action, if it is not."""
    action = roster.action
    if action.exclude:
        if roster.barred is None:
            return partial(reasons.EXCLUDED_UNSET, action=action.name, excluded=action.exclude.label)
        for person in actor.id, right.person, right.principal:
            if person in roster.barred:
                return partial(reasons.EXCLUDED, actor=person, action=action.name, excluded=action.exclude.label)
    if roster.is_held and right.person != roster.holder:
        return partial(reasons.TASK_HELD, holder=roster.holder)
    if action.by and not (roster.accepts(right.principal) and _has_named_role(roster, actor)):
        return partial(_not_asked, roster, actor)
    if right.principal == right.person and roster.named and roster.is_handed_away(right.person):
        return partial(reasons.TASK_HELD, holder=roster.person_for(right.person))
    if roster.is_in_order and right.principal not in (roster.outstanding if any_turn else roster.asked):
        return partial(reasons.OUT_OF_TURN, action=action.name, people=roster.waiting_for or None)
    return _second_vote(roster, right) if action.quorum else None


def _not_asked(roster: Roster, actor: Actor) -> StageworkError:
    people = [*(roster.waiting_for or ()), *(f"role {role}" for role in roster.named_roles)]
    return reasons.NOT_ASKED(actor=actor.id, action=roster.action.name, people=people or None)


def _has_named_role(roster: Roster, actor: Actor) -> bool:
    is_holder = roster.holder == actor.id and roster.is_held
    return not roster.named_roles or is_holder or not set(roster.named_roles).isdisjoint(actor.roles)


def _second_vote(roster: Roster, right: Right) -> Objection | None:
    """Nobody takes part in two votes, or in another's while their own is still to come."""
    principal = right.principal or right.person
    taken = {person for vote in roster.task_votes if vote.principal != principal for person in vote.people}
    taken |= {*roster.principals, *(one.to for one in roster.handovers if one.principal != principal)} - {principal}
    if twice := right.people & taken:
        return partial(reasons.COUNTS_TWICE, person=min(twice), action=roster.action.name)
    return None


def _reads_assigned(roster: Roster) -> bool:
    return roster.action.filter is not None and "assigned" in roster.action.filter.variables


def _assigned_users(roster: Roster) -> list[str]:
    return assignees(roster.turn, roster.action.activity)[0] if _reads_assigned(roster) else []


def _satisfies_filter(roster: Roster, right: Right) -> bool:
    """Whether this right is the one that the filter is looking for, if it looks for any."""
    if roster.action.naming:
        return roster.accepts(right.principal)
    return not _assigned_users(roster) or right.person in _assigned_users(roster)


def require_filter(turn: Turn, roster: Roster, right: Right | None) -> None:
    """Refuse an action whose filter does not hold.

    In another's name, the filter must hold for that person, and all but the part that names them for the actor.
    """
    action, filter = roster.action, roster.action.filter
    if filter is None:
        return
    extra: dict[str, object] = {}
    if right and right.person != right.actor and right.person in _assigned_users(roster):
        extra["assigned"] = True
    passes = True
    if right and turn.actor and action.naming and right.principal not in (None, right.actor):
        passes = holds(turn, action.naming.test, action.activity, extra | {"inNameOf": right.principal})
        if passes:
            extra["actor"] = turn.actor.to_dict() | {"id": right.principal}
    if not (passes and holds(turn, filter, action.activity, extra)):
        raise reasons.FILTER_UNMET(action=action.name, readings=readings(turn, filter, action.activity, extra))
