"""Whom one action names, who of them has voted, and whom it is waiting for."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from stagework.core.people.decisions import open_votes, with_principals
from stagework.core.people.directory import fulfilling, id_of, ids_in, members, role_of
from stagework.core.state import Decision, Handover, Values
from stagework.core.turn import Turn
from stagework.definition.conditions import Condition
from stagework.definition.graph import ActionNode

Evaluate = Callable[[Turn, Condition, str | None, Values | None], Any]
T = TypeVar("T")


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
    return [action for action in owner.actions.values() if not action.when]


def main_action(actions: list[ActionNode]) -> ActionNode:
    """The action that a task is there for: the first that needs votes, or else the first."""
    return next((action for action in actions if action.quorum), actions[0])


def assignees(turn: Turn, activity: str | None) -> tuple[list[str], list[str]]:
    """The users and roles that a task's holder or assignee fields route it to. Roles count only without a user."""
    visit, stage = turn.state.visit, turn.stage
    if holder := visit.holders.get(activity or ""):
        return [holder], []
    nodes = stage.activities[activity].fields if activity else stage.fields
    values = visit.activities[activity].fields if activity else visit.fields
    assigned = [values.get(name) for name, node in nodes.items() if node.shape.rules.assigns]
    if users := ids_in(assigned):
        return users, []
    return [], fulfilling(turn, filter(None, map(role_of, members(assigned))))


class Roster:
    """It is worked out as far as it is read, and is good until the turn changes something.

    `evaluate` is passed in because `$assignee`, one of the things that conditions read, comes from here.
    """

    def __init__(self, turn: Turn, action: ActionNode, evaluate: Evaluate) -> None:
        self.turn, self.action, self._evaluate = turn, action, evaluate
        self.has_task = action is not turn.graph.actions.get(action.name)  # the workflow's own actions have none
        task, visit = action.activity or "", turn.state.visit
        self.holder = visit.holders.get(task) if self.has_task else None
        self.handovers = visit.handovers.get(task, ()) if self.has_task else ()

    @staticmethod
    def of(turn: Turn, action: ActionNode, evaluate: Evaluate) -> "Roster":
        """A new roster, unless the turn keeps them."""
        if turn.rosters is None:
            return Roster(turn, action, evaluate)
        if id(action) not in turn.rosters:
            turn.rosters[id(action)] = Roster(turn, action, evaluate)
        roster: Roster = turn.rosters[id(action)]
        return roster

    def _value(self, expression: Condition, extra: Values | None = None) -> Any:
        return self._evaluate(self.turn, expression, self.action.activity, extra)

    @_Cached
    def siblings(self) -> list[ActionNode]:
        """The actions of its task, itself among them."""
        return task_actions(self.turn, self.action.activity) if self.has_task else [self.action]

    @_Cached
    def _given(self) -> Any:
        return self._value(self.action.names) if self.action.names else None

    @_Cached
    def _given_ids(self) -> list[str]:
        return ids_in(self._given)

    @_Cached
    def named_roles(self) -> list[str]:
        """The roles in an assignee field that `by` reads. They count only while it has no user."""
        return [] if self._given_ids else fulfilling(self.turn, filter(None, map(role_of, members(self._given))))

    @_Cached
    def named(self) -> list[str] | None:
        """The people whom `by` or the filter names, in order. None if the action does not go by name."""
        return None if self.action.names is None or self.named_roles else self._given_ids

    @_Cached
    def barred(self) -> set[str] | None:
        """The people whom `exclude` names. None if one of them is unset, which bars everyone."""
        if (exclude := self.action.exclude) is None:
            return set()
        both = with_principals(self.turn, exclude.variables)  # someone in whose name another acted is barred with them
        ids = [id_of(member) for member in members(self._value(exclude, both)) if role_of(member) is None]
        return None if None in ids else set(filter(None, ids))

    @_Cached
    def principals(self) -> list[str]:
        """Those who are named and not barred."""
        return [person for person in self.named or () if person not in (self.barred or ())]

    @_Cached
    def task_votes(self) -> list[Decision]:
        """The open votes for any action of its task."""
        names = {action.name for action in self.siblings if action.quorum}
        votes = open_votes(self.turn) if names else ()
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
    def is_in_order(self) -> bool:
        """Whether its people are asked one after another. That goes for all of a task's actions with the same `by`."""
        return any(one.quorum and one.quorum.in_order and self.names_as(one) for one in self.siblings)

    def names_as(self, other: ActionNode) -> bool:
        """Whether another action names its people in the same words."""
        ours, theirs = self.action.names, other.names
        return ours is not None and theirs is not None and ours.text == theirs.text

    @_Cached
    def outstanding(self) -> list[str]:
        """The principals who have yet to vote or act, in order. In a chain, those whom it bars are passed over."""
        people = self.principals
        if self.is_in_order and not self.action.quorum:
            chain = next(one for one in self.siblings if one.quorum and one.quorum.in_order and self.names_as(one))
            people = Roster.of(self.turn, chain, self._evaluate).principals
        voted = {vote.principal for vote in self.task_votes}
        return [person for person in people if person not in voted]

    @property
    def asked(self) -> list[str]:
        """The principals whose turn it is."""
        return self.outstanding[:1] if self.is_in_order else self.outstanding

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
        handed = (one.principal for one in self.handovers if one.to == self.holder)
        return self.holder is not None and any(map(self.accepts, (self.holder, *handed)))

    @_Cached
    def waiting_for(self) -> list[str] | None:
        """The people who could act next. None if the action does not go by name."""
        if self.holder and self.is_held:
            return [self.holder]
        if self.named is None:
            return None
        people = [principal for principal in self.asked if not self.is_handed_away(principal)]
        people += [one.to for one in self.handovers if one.principal in self.asked or one.principal is None]
        return list(dict.fromkeys(people))

    def is_handed_away(self, principal: str) -> bool:
        handover = self.handover_from(principal)
        return handover is not None and not handover.is_shared
