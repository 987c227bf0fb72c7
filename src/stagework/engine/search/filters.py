"""The filters of a list that read no field, and the listing in which their instances are."""

from collections.abc import Callable
from dataclasses import dataclass

from stagework.core.instance.incidents import IncidentKind, find_incident
from stagework.core.instance.state import State
from stagework.engine.search.sources import Ids
from stagework.store import queries
from stagework.store.queries.tallies import Tally


@dataclass(frozen=True, slots=True)
class Filters:
    workflow: str | None = None
    stage: str | None = None
    status: str | None = None
    incident: IncidentKind | None = None
    parent: str | None = None
    lookups: tuple[str, ...] = ()  # keys that an instance must have; `fits` cannot tell
    ids: frozenset[str] | None = None  # the only instances to look at
    test: Callable[[State], bool] | None = None  # a further one, on the instances that the lookups give

    def fits(self, state: State) -> bool:
        return (
            self.workflow in (None, state.workflow)
            and self.stage in (None, state.stage)
            and self.status in (None, state.status)
            and (self.incident is None or find_incident(state, self.incident) is not None)
            and self.parent in (None, state.link and state.link.ancestors[-1])
            and (self.test is None or self.test(state))
        )

    def own_listing(self) -> Ids | None:
        """One listing that has all the instances, if a filter has one. Otherwise they are found by their stages."""
        if self.ids is not None:
            return queries.listings.Given(list(self.ids))
        if self.lookups:
            return queries.listings.looked_up(self.lookups[0])
        if self.parent:
            return queries.listings.children(self.parent)
        return queries.listings.with_incident() if self.incident else None

    def counted_by(self, tallies: list[Tally]) -> list[Tally]:
        """The tallies of the stages that hold any of the instances."""
        return [
            tally
            for tally in tallies
            if tally.instances and self.stage in (None, tally.stage) and self.status in (None, tally.status)
        ]

    def listing(self) -> Ids:
        if own := self.own_listing():
            return own
        if not (self.workflow or self.stage or self.status):
            return queries.listings.everything()
        return queries.listings.InStages(self.workflow, self.stage, self.status)
