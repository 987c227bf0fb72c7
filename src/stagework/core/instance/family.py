"""The instances that one step may change: an instance, its ancestors and their descendants."""

from collections.abc import Iterable

from msgspec import Struct

from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import Ancestors, Children, Facts
from stagework.core.instance.state import State, UniqueValue, UnmatchedMessage


class ChildNews(Struct):
    """What has happened among a parent's children, and the parent has yet to be evaluated on."""

    actor: Actor | None
    at: int  # when the latest of it happened, which is when the parent counts as hearing it
    ended: list[State] = []
    hops: int = 0  # that the parent's cascade had made when it paused for the children


class Family:
    """The instances of one step.

    It need not be whole: a relative that the rules want is asked of `Facts`, and joins it. Unrelated instances never
    affect each other, so one `Family` can also hold all those of a batch.
    """

    __slots__ = ("_children", "_deciding", "_holders", "members", "news", "unmatched")

    def __init__(self, members: Iterable[State] = ()) -> None:
        self.members: dict[str, State] = {}
        self.news: dict[str, ChildNews] = {}  # by parent; empty once a step is over
        self.unmatched: dict[UniqueValue, tuple[UnmatchedMessage, ...]] = {}  # for the member that takes the value
        self._holders: dict[UniqueValue, str] = {}  # the latest member to have held each
        self._children: dict[str, set[str]] = {}
        self._deciding: dict[str, set[str]] = {}  # by parent, the children in or below which someone may have acted
        self.include(members)

    def __getitem__(self, id: str) -> State:
        return self.members[id]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and self.members == other.members

    def copy(self) -> "Family":
        copy = Family()
        copy.members, copy._holders = self.members.copy(), self._holders.copy()
        copy._children = {parent: ids.copy() for parent, ids in self._children.items()}
        copy._deciding = {parent: ids.copy() for parent, ids in self._deciding.items()}
        return copy

    def put(self, state: State) -> None:
        """Add a member, or replace it with a later state."""
        self.members[state.id] = state
        if state.link:
            self._children.setdefault(state.link.ancestors[-1], set()).add(state.id)
            if state.decisions is None or state.decisions.made or state.child_groups:
                self._deciding.setdefault(state.link.ancestors[-1], set()).add(state.id)
        if state.unique:
            self._holders |= dict.fromkeys(state.unique_values(), state.id)

    def holder(self, value: UniqueValue) -> str | None:
        """The id of the member that holds a unique field's value."""
        state = self.members.get(self._holders.get(value, ""))
        return state.id if state and state.unique.get(value.field) == value.identity else None

    def include(self, states: Iterable[State]) -> None:
        """Add those that are not members yet. A member's own state is never older than a stored one."""
        for state in states:
            if state.id not in self.members:
                self.put(state)

    def remove(self, id: str) -> None:
        if link := self.members.pop(id).link:
            self._children[link.ancestors[-1]].discard(id)
            self._deciding.get(link.ancestors[-1], set()).discard(id)

    def find(self, id: str, facts: Facts) -> State | None:
        """A relative by its id, unless it has been erased."""
        if id not in self.members:
            self.include(facts.ask(Ancestors((id,))))
        return self.members.get(id)

    def ancestors(self, state: State, facts: Facts) -> list[State]:
        """An instance's ancestors, the root first."""
        ids = state.link.ancestors if state.link else ()
        if not all(id in self.members for id in ids):
            self.include(facts.ask(Ancestors(ids)))
        return [self.members[id] for id in ids if id in self.members]

    def children(self, parent: State, facts: Facts) -> list[State]:
        """An instance's children, in the order of their spawning."""
        if not parent.child_groups:
            return []
        self._include_children(parent, facts)
        return self.known_children(parent)

    def deciding_children(self, parent: State, facts: Facts) -> list[State]:
        """The children in or below which someone may have acted. Thousands of siblings may ask in one step."""
        self._include_children(parent, facts)
        return [self.members[id] for id in sorted(self._deciding.get(parent.id, ()))]

    def _include_children(self, parent: State, facts: Facts) -> None:
        if len(self._children.get(parent.id, ())) < sum(count for _, count in parent.child_groups):
            self.include(facts.ask(Children(parent.id)))

    def known_children(self, parent: State) -> list[State]:
        """The children of an instance that are members already."""
        return [self.members[id] for id in sorted(self._children.get(parent.id, ()))]
