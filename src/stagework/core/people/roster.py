"""Whom one action names, who of them has voted, and whom it is waiting for."""

from collections.abc import Callable
from itertools import filterfalse
from operator import attrgetter
from typing import Any, Generic, TypeVar

from stagework.core.instance.state import Decision, Handover, Values
from stagework.core.instance.turn import Turn
from stagework.core.people.decisions import open_votes
from stagework.core.people.directory import fulfilling, id_of, ids_in, members, role_of
from stagework.core.people.in_branches import barring
from stagework.definition.conditions import Condition
from stagework.definition.graph import ActionNode

Evaluate = Callable[[Turn, Condition, str | None, Values | None], Any]
T = TypeVar("T")

_is_trigger, _needs_votes = attrgetter("when"), attrgetter("quorum")


class _Cached(Generic[T]):
    """A `functools.cached_property` without its lock, which in Python 3.11 costs more than most values here."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, instance: object, owner: type) -> T:
        value = instance.__dict__[self._name] = self._compute(instance)
        return value


def task_actions(turn: Turn, activity: str | None) -> list[ActionNode]:
    """The actions of a task: those for callers in an activity, or else the stage's own."""
    owner = turn.stage.activities[activity] if activity else turn.stage
    return [*filterfalse(_is_trigger, owner.actions.values())]


def main_action(actions: list[ActionNode]) -> ActionNode:
    """The action that a task is there for: the first that needs votes, or else the first."""
    return next(filter(_needs_votes, actions), actions[0])


def assignees(turn: Turn, activity: str | None) -> tuple[list[str], list[str]]:
    """The users and roles that a task's holder or assignee fields route it to. Roles count only without a user."""
    holder = turn.state.visit.holders.get(activity or "")
    return ([holder], []) if holder else _in_assignee_fields(turn, activity)


def _in_assignee_fields(turn: Turn, activity: str | None) -> tuple[list[str], list[str]]:
    visit, stage = turn.state.visit, turn.stage
    nodes = stage.activities[activity].fields if activity else stage.fields
    if not nodes:
        return [], []
    values = visit.activities[activity].fields if activity else visit.fields
    assigned = [values.get(name) for name, node in nodes.items() if node.shape.rules.assigns]
    if users := ids_in(assigned):
        return users, []
    return [], fulfilling(turn, filter(None, map(role_of, members(assigned))))


def assignable_roles(turn: Turn, activity: str | None) -> list[str]:
    """The roles to which a task's assignee fields are narrowed. There are none if anyone can be named."""
    nodes = (turn.stage.activities[activity] if activity else turn.stage).fields.values()
    limits = [node.shape.roles for node in nodes if node.shape.rules.assigns]
    return fulfilling(turn, (role for roles in limits for role in roles)) if all(limits) else []


class Roster:
    """The people of one action, worked out as far as they are read, and good until the turn changes something.

    `evaluate` is passed in because `$assignee`, one of the things that conditions read, comes from here.
    """

    def __init__(self, turn: Turn, action: ActionNode, evaluate: Evaluate) -> None:
        self.turn, self.action, self._evaluate = turn, action, evaluate
        self.has_task = action is not turn.graph.actions.get(action.name)  # the workflow's own actions have none
        task, visit = action.activity or "", turn.state.visit
        self.holder = visit.holders.get(task) if self.has_task else None
        self.handovers = visit.handovers.get(task, ()) if self.has_task else ()
        self.siblings = task_actions(turn, action.activity) if self.has_task else [action]  # itself among them
        self._roles: list[str] = []

    @staticmethod
    def of(turn: Turn, action: ActionNode, evaluate: Evaluate) -> "Roster":
        """A new roster, unless the turn keeps them."""
        if turn.memo is None:
            return Roster(turn, action, evaluate)
        if id(action) not in turn.memo:
            turn.memo[id(action)] = Roster(turn, action, evaluate)
        roster: Roster = turn.memo[id(action)]
        return roster

    def _value(self, expression: Condition, extra: Values | None = None) -> Any:
        return self._evaluate(self.turn, expression, self.action.activity, extra)

    @_Cached
    def named(self) -> list[str] | None:
        """The people whom `by` or the filter names, in order. None if the action does not go by name."""
        if self.action.names is None:
            return None
        if ids := ids_in(given := self._value(self.action.names)):
            return ids
        self._roles = fulfilling(self.turn, filter(None, map(role_of, members(given))))
        return None if self._roles else []

    @property
    def named_roles(self) -> list[str]:
        """The roles in an assignee field that `by` reads. They count only while it has no user."""
        return self._roles if self.named is None else []

    @property
    def addressees(self) -> tuple[list[str], list[str]]:
        """The users and roles that the action names, or else its task's assignee fields do, whoever holds it."""
        if self.named is not None or self.named_roles:
            return self.named or [], self.named_roles
        return _in_assignee_fields(self.turn, self.action.activity)

    @_Cached
    def barred(self) -> set[str] | None:
        """The people whom `exclude` names. None if one of them is unset, which bars everyone."""
        if (exclude := self.action.exclude) is None:
            return set()
        both = barring(self.turn, self.action)
        ids = [*map(id_of, filterfalse(role_of, members(self._value(exclude, both))))]
        return None if None in ids else set(filter(None, ids))

    @_Cached
    def principals(self) -> list[str]:
        """The people who are named and not barred."""
        return [*filterfalse((self.barred or ()).__contains__, named)] if (named := self.named) else []

    @_Cached
    def task_votes(self) -> list[Decision]:
        """The open votes for any action of its task."""
        if not (any(map(_needs_votes, self.siblings)) and (votes := open_votes(self.turn))):
            return []
        names = {action.name for action in self.siblings if action.quorum}
        return [vote for vote in votes if vote.activity == self.action.activity and vote.action in names]

    @_Cached
    def votes(self) -> list[Decision]:
        return [vote for vote in self.task_votes if vote.action == self.action.name]

    @_Cached
    def needed(self) -> int | None:
        """How many votes it takes. None without a quorum, or if that is not a whole number above zero."""
        needed: Any = self.action.quorum and self.action.quorum.needed
        if needed == "all":
            needed = len(self.principals)
        elif isinstance(needed, Condition):
            needed = self._value(needed)
        is_whole = type(needed) is int or (type(needed) is float and needed.is_integer())
        return int(needed) if is_whole and needed > 0 else None

    @_Cached
    def chain(self) -> ActionNode | None:
        """The action that asks its people one after another. That goes for all of a task's with the same `by`."""
        for one in self.siblings:
            if one.quorum and one.quorum.in_order and self.names_as(one):
                return one
        return None

    @property
    def is_in_order(self) -> bool:
        return self.chain is not None

    def names_as(self, other: ActionNode) -> bool:
        """Whether another action names its people in the same words."""
        ours, theirs = self.action.names, other.names
        return ours is not None and theirs is not None and ours.text == theirs.text

    @_Cached
    def outstanding(self) -> list[str]:
        """The principals who have yet to vote or act, in order. In a chain, those whom it bars are passed over."""
        people = self.principals
        if self.chain and not self.action.quorum:
            people = Roster.of(self.turn, self.chain, self._evaluate).principals
        if not self.task_votes:
            return people
        voted = {vote.principal for vote in self.task_votes}
        return [person for person in people if person not in voted]

    @property
    def asked(self) -> list[str]:
        """The principals whose turn it is."""
        return self.outstanding[:1] if self.chain else self.outstanding

    def handover_from(self, principal: str | None) -> Handover | None:
        return next((one for one in self.handovers if one.principal == principal), None)

    def person_for(self, principal: str) -> str:
        """The person who has a principal's task now."""
        return handover.to if (handover := self.handover_from(principal)) else principal

    def accepts(self, principal: str | None) -> bool:
        """Whether this principal's right is good for the action. None is the right to a task that has nobody."""
        if self.named is None:
            return True
        if principal is None:
            return not self.principals and self.names_as(main_action(self.siblings))
        return principal in self.named

    @property
    def is_held(self) -> bool:
        """Whether the task's holder keeps others from it. They do not from an action that is for other people."""
        if self.holder is None or (self.named_roles and not self.names_as(main_action(self.siblings))):
            return False
        handed = (one.principal for one in self.handovers if one.to == self.holder)
        return any(map(self.accepts, (self.holder, *handed)))

    @_Cached
    def waiting_for(self) -> list[str] | None:
        """The people who could act next. None if the action does not go by name."""
        if self.holder and self.is_held:
            return [self.holder]
        if self.named is None:
            return None
        if not self.handovers:
            return self.asked
        people = [principal for principal in self.asked if not self.is_handed_away(principal)]
        people += [one.to for one in self.handovers if one.principal in self.asked or one.principal is None]
        return list(dict.fromkeys(people))

    def is_handed_away(self, principal: str) -> bool:
        handover = self.handover_from(principal)
        return handover is not None and not handover.is_shared
