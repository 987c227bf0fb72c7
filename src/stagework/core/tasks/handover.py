"""Passing a task to someone: claiming, releasing, assigning and escalating.

A task without a quorum has one holder, who keeps all others from it. In a task with a quorum, each principal's part is
handed over by itself. Whoever is handed a task gets the right of the person whom it names, and nothing more.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from stagework.core import reasons
from stagework.core.instance.actor import Actor
from stagework.core.instance.history import Cause, StoredEvent
from stagework.core.instance.state import Handover
from stagework.core.instance.tenants import reaches
from stagework.core.instance.turn import Turn
from stagework.core.people import directory
from stagework.core.people.in_branches import turn_of
from stagework.core.people.roster import Roster, assignable_roles, assignees, main_action
from stagework.core.tasks.coverage import stranded_part
from stagework.core.tasks.inboxes import open_tasks
from stagework.core.tasks.permissions import require_roles
from stagework.core.tasks.rights import Right, asks_who, find_right, require_filter
from stagework.core.variables import evaluate, roster_of
from stagework.definition.conditions import Condition
from stagework.errors import Forbidden, InvalidInput, suggest

OPERATOR = "operator"


def may_overrule(actor: Actor | None) -> bool:
    """Whether a caller may hand over anyone's tasks: the application itself, or an operator."""
    return actor is None or actor.kind == "system" or OPERATOR in actor.roles


def claim(turn: Turn, activity: str | None) -> None:
    """Take a task, or take it back. A stand-in takes it for the person they stand in for, and gains nothing by it."""
    if (actor := turn.actor) is None:
        raise reasons.CLAIMANT_NEEDED()
    roster = _find(turn, activity)
    if given := _given_by(roster, actor.id):
        _pass_on(turn, roster, Cause.CLAIM, given.principal, actor, None)
    elif roster.action.quorum:
        raise reasons.TASK_IS_VOTE()
    elif roster.holder and roster.is_held and roster.holder not in _in_whose_name(turn, actor):
        raise reasons.TASK_CLAIMED(holder=roster.holder)
    elif (right := _require_able(turn, roster, actor, stand_in=True)).person != roster.holder:
        _require_addressed(turn, roster, actor)
        kept = tuple(one for one in roster.handovers if one.to == right.person)
        _set(turn, roster, right.person, kept)
        event = _open_event(turn, roster.action.activity, Cause.CLAIM, right.person)
        event.on_behalf_of = right.person if right.person != actor.id else None


def release(turn: Turn, activity: str | None) -> None:
    """Give a task back to all who may act on it. In a task with a quorum, give back one's part in it."""
    roster, actor = _find(turn, activity), turn.actor
    ended, on_behalf_of = roster.handovers, None
    if actor and (roster.holder or ended):
        concerned = {roster.holder, *(id for one in ended for id in (one.to, *one.givers))}
        if person := next((id for id in _in_whose_name(turn, actor) if id in concerned), None):
            ended = tuple(one for one in ended if person in (one.to, *one.givers))
            on_behalf_of = person if person != actor.id else None
        elif actor.kind != "system":  # which an operator's request is, and so gives back their own part first
            if roster.holder:
                raise reasons.NOT_HOLDER(holder=roster.holder)
            return
    if roster.holder or ended:
        _set(turn, roster, None, tuple(one for one in roster.handovers if one not in ended))
        for holder in _returned_to(roster, ended):
            _open_event(turn, roster.action.activity, Cause.RELEASE, holder).on_behalf_of = on_behalf_of


def _in_whose_name(turn: Turn, actor: Actor) -> Iterator[str]:
    """The actor, and then those for whom they stand in, which takes a query."""
    yield actor.id
    yield from directory.represented_by(turn, actor.id)


def _require_addressed(turn: Turn, roster: Roster, actor: Actor) -> None:
    """Where holding a task is itself the right to act, only those whom it is with may take it or pass it on.

    That is so if `by` names a role, or a filter asks whom the task is with. One that is with nobody is for all who
    could be named.
    """
    filters = (action.filter for action in roster.siblings if action.filter)
    asks_holder = roster.named is None and any(one.variables & {"assigned", "assignee"} for one in filters)
    if not (roster.named_roles or asks_holder) or _given_by(roster, actor.id):
        return
    users, roles = ([roster.holder], []) if roster.holder else roster.addressees
    if not (users or roles):
        roles = assignable_roles(turn, roster.action.activity)
    if (users or roles) and set(roles).isdisjoint(actor.roles) and set(users).isdisjoint(_in_whose_name(turn, actor)):
        people = [*users, *(f"role {role}" for role in roles)]
        raise reasons.NOT_ASKED(actor=actor.id, action=roster.action.name, people=people)


def _returned_to(roster: Roster, ended: Iterable[Handover]) -> list[str | None]:
    """Each part of a vote goes back to its principal, in an event of its own. Anything else goes to all who may act."""
    principals = [one.principal for one in ended] if roster.action.quorum else []
    return [*dict.fromkeys(one if one in roster.principals else None for one in principals)] or [None]


def assign(turn: Turn, activity: str | None, to: Actor) -> None:
    """A person passes on the right that they have. The application, or an operator, passes on the task's."""
    roster, actor = _find(turn, activity), turn.actor
    principal: str | None
    if may_overrule(actor) and to.id not in roster.outstanding and (stranded := stranded_part(roster)):
        principal, giver = stranded, None
    elif actor is None or may_overrule(actor):
        principal, giver = _principal_to_replace(roster, to.id), None
        with suppress(Forbidden):  # an operator may have a part of their own
            principal, giver = _principal_given(turn, roster, actor) if actor else (principal, None)
        if roster.action.quorum and principal is None:
            raise reasons.TASK_IS_VOTE()
    elif roster.named is None and not roster.action.quorum:
        _require_addressed(turn, roster, actor)
        principal, giver = None, actor.id
    else:
        principal, giver = _principal_given(turn, roster, actor)
    _pass_on(turn, roster, Cause.ASSIGN, principal, _as_known(turn, roster, to)[0], giver)


def _principal_given(turn: Turn, roster: Roster, actor: Actor) -> tuple[str | None, str]:
    """The principal whose right this actor can pass on, and who could then take the task back."""
    if given := _given_by(roster, actor.id):
        return given.principal, actor.id
    if roster.named is None and roster.action.quorum:
        raise reasons.TASK_IS_VOTE()
    right = find_right(roster, actor, any_turn=True)
    if not roster.accepts(right.principal):
        require_filter(turn, roster, right)
    return (None if roster.named is None else right.principal), right.person


def _principal_to_replace(roster: Roster, to: str) -> str | None:
    """Whose right goes with a task that is taken from whoever has it. None if it has nobody, or several who vote."""
    if to in roster.outstanding:
        return to
    if roster.action.quorum:
        return roster.asked[0] if len(roster.asked) == 1 else None
    having = [*(one.principal for one in roster.handovers), roster.holder, *roster.asked]
    return next((person for person in having if person in roster.asked), None)


def escalate(turn: Turn, name: str, target: Condition) -> None:
    """Hand each open task to the person whom a timeout names. A task that they could not do stays where it is."""
    for activity, actions in open_tasks(turn).items():
        action = main_action(actions)
        roster = roster_of(turn, action)
        for principal in roster.asked if action.quorum else [_principal_to_replace(roster, "")]:
            extra = {"assignee": directory.as_person(roster.person_for(principal))} if principal else {}
            people = directory.ids_in(evaluate(turn, target, activity, extra if action.quorum else None))
            _escalate_to(turn, roster_of(turn, action), name, principal, people[0] if people else None)


def _escalate_to(turn: Turn, roster: Roster, name: str, principal: str | None, id: str | None) -> None:
    mark, why = turn.mark(), None
    if id is not None:
        try:
            to, is_certain = _as_known(turn, roster, Actor(id))
            _pass_on(turn, roster, Cause.ESCALATE, principal, to, None, name, is_shared=not is_certain)
            return
        except (Forbidden, InvalidInput) as refusal:
            turn.rewind(mark)
            why = refusal.message
    event = turn.open_event(Cause.ESCALATE, name)
    event.activity = roster.action.activity
    event.set_note(reasons.NOT_ESCALATED.reason(to=id, refusal=why))


def release_lapsed(turn: Turn) -> None:
    """End the holds and hand-overs whose right has gone, because the task now names or bars other people."""
    if not (turn.state.visit.holders or turn.state.visit.handovers):
        return
    for actions in open_tasks(turn).values():
        roster = roster_of(turn, main_action(actions))
        if not (roster.holder or roster.handovers):
            continue
        barred = roster.barred or set()
        # Someone who comes to have a part of their own in a vote could never cast another's.
        unfit = barred.union(roster.principals) if roster.action.quorum else barred
        kept = tuple(
            one
            for one in roster.handovers
            if roster.accepts(one.principal) and one.to not in unfit and one.principal not in barred
        )
        has_right = roster.accepts(roster.holder) or any(one.to == roster.holder for one in kept)
        holder = roster.holder if has_right and roster.holder not in barred else None
        if roster.named is None and _is_readdressed(turn, roster):
            holder, kept = None, ()
        if (holder, kept) != (roster.holder, roster.handovers):
            _set(turn, roster, holder, kept)
            for principal in _returned_to(roster, (one for one in roster.handovers if one not in kept)):
                note_lapse(turn, roster.action.activity, principal)


def _is_readdressed(turn: Turn, roster: Roster) -> bool:
    """Whether this turn has put a task that goes by role, or by its assignee fields, to others than those who have it.

    The hold does not say by what right it was taken, so only the change can tell.
    """
    before, state, task = turn.before, turn.state, roster.action.activity or ""
    if (before.version, before.visit.number) != (state.version, state.visit.number):
        return False
    is_same_hold = before.visit.holders.get(task) == roster.holder
    if not (is_same_hold and any(event.changes_fields() for event in turn.events)):
        return False
    users, roles = map(set, roster.addressees)
    having = [roster.holder, *(id for one in roster.handovers for id in (one.principal, *one.givers))]
    if not (users or roles) or users.intersection(having):
        return False
    former_users, former_roles = map(set, roster_of(turn_of(before, turn), roster.action).addressees)
    return not ((former_users or former_roles) and former_users <= users and former_roles <= roles)


def note_lapse(turn: Turn, activity: str | None, back_to: str | None = None) -> None:
    """Open the event in which someone loses a task, or their part in it, by nobody's wish."""
    event = _open_event(turn, activity, Cause.RELEASE, back_to)
    event.actor = None
    event.set_note(reasons.HOLD_LAPSED.reason())


def _find(turn: Turn, activity: str | None) -> Roster:
    """The roster of the main action of the task that a caller means."""
    turn.require_running()
    tasks = open_tasks(turn)
    if not tasks:
        raise reasons.NO_OPEN_TASK()
    if activity not in tasks and (activity is not None or len(tasks) > 1):
        raise reasons.TASK_AMBIGUOUS(hint=suggest(activity or "", filter(None, tasks)))
    return roster_of(turn, main_action(tasks.get(activity) or tasks.popitem()[1]))


def _given_by(roster: Roster, id: str) -> Handover | None:
    return next((one for one in roster.handovers if id in one.givers), None)


def _as_known(turn: Turn, roster: Roster, to: Actor) -> tuple[Actor, bool]:
    """The person with their roles, and whether enough is known to tell that they can act. If not, `fire` will check."""
    if turn.facts.people.has_directory:
        if (found := directory.person(turn, to.id)) is None:
            raise reasons.PERSON_UNKNOWN(person=to.id)
        return found, True
    if to.tenant is not None and not reaches(to.tenant, turn.state.tenant):  # a bare id says nothing of its tenant
        raise reasons.OTHER_TENANT(person=to.id)
    action = roster.action
    roles = to.roles or directory.roles_of(turn, to.id)
    assumed = action.roles.declared if roles is None and action.roles else ()
    is_certain = not assumed and not _lacks_attributes(roster, to)
    return Actor(to.id, roles or assumed, attributes=to.attributes, kind=to.kind), is_certain


def _lacks_attributes(roster: Roster, actor: Actor) -> bool:
    filter = roster.action.filter
    return filter is not None and "attributes" in filter.variables and not actor.attributes


def _pass_on(
    turn: Turn,
    roster: Roster,
    cause: Cause,
    principal: str | None,
    to: Actor,
    giver: str | None,
    name: str = "",
    is_shared: bool = False,
) -> None:
    """Give a principal's part in the task to someone, unless they could not do it."""
    earlier = roster.handover_from(principal)
    givers = [*(earlier.givers if earlier and giver else ()), *([giver] if giver else ())]
    if cause is Cause.CLAIM and earlier:  # those who gave it to the claimant can still take it back
        givers = list(earlier.givers)
    givers = givers[: givers.index(to.id)] if to.id in givers else givers
    has_quorum = roster.action.quorum is not None
    handovers = tuple(one for one in roster.handovers if has_quorum and one is not earlier)
    if to.id != principal and (givers or is_shared or roster.named is not None):
        handovers += (Handover(to.id, principal, tuple(dict.fromkeys(givers)), is_shared),)
    holder = None if has_quorum or is_shared else to.id
    if (holder, handovers) == (roster.holder, roster.handovers):
        return
    _set(turn, roster, holder, handovers)
    right = _require_able(turn, roster_of(turn, roster.action), to, stand_in=False, trusting=cause is not Cause.CLAIM)
    if has_quorum and right.principal != principal:  # they could vote, but only in their own name
        raise reasons.COUNTS_TWICE(person=to.id, action=roster.action.name)
    event = _open_event(turn, roster.action.activity, cause, to.id, name)
    caller, former = turn.actor and turn.actor.id, roster.holder or (earlier.to if earlier else principal)
    event.on_behalf_of = giver if giver != caller else None
    event.principal = former if former not in (giver, to.id) else None


def _require_able(turn: Turn, roster: Roster, actor: Actor, *, stand_in: bool, trusting: bool = False) -> Right:
    """Refuse someone who, for who they are, could not perform the task's main action.

    With `trusting`, a filter is not held against someone whose attributes are not known.
    """
    action, caller = roster.action, turn.actor
    turn.actor = actor
    try:
        require_roles(turn, action.roles, action.name)
        right = find_right(roster, actor, any_turn=True, stand_in=stand_in)
        is_unassigned = (
            action.filter and "assigned" in action.filter.variables and not any(assignees(turn, action.activity))
        )
        if asks_who(action.filter) and not is_unassigned and not (trusting and _lacks_attributes(roster, actor)):
            require_filter(turn, roster, right)
        return right
    finally:
        turn.actor = caller


def _set(turn: Turn, roster: Roster, holder: str | None, handovers: tuple[Handover, ...]) -> None:
    visit, task = turn.state.visit, roster.action.activity or ""
    visit.holders = {key: id for key, id in (visit.holders | {task: holder}).items() if id}
    visit.handovers = {key: some for key, some in (visit.handovers | {task: handovers}).items() if some}


def _open_event(turn: Turn, activity: str | None, cause: Cause, holder: str | None, name: str = "") -> StoredEvent:
    if cause is not Cause.RELEASE and holder:
        turn.state.undo = None
    event = turn.open_event(cause, name or activity or turn.state.stage)
    event.activity, event.input = activity, {"holder": holder}
    return event
