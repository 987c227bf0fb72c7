"""Choosing where a search takes its candidates from. Every choice gives the same results.

There are two ways to fill a page of `p` from `n` instances, of which `m` match: gather the matches and sort them, which
reads `m` entries, or go through the instances in order until the page is full, which reads about `p * n / m`. They cost
the same where `m` is the square root of `p * n`, so entries are counted up to that number and no further.
"""

from dataclasses import dataclass, field
from math import isqrt

from stagework.core.search.indexes import WORDS, index_id, index_name
from stagework.core.search.spans import Requirement, Span, following, whole_index
from stagework.core.search.terms import NO_VALUE
from stagework.engine.commit.unit import Unit
from stagework.engine.search.criteria import Search
from stagework.engine.search.filters import Filters
from stagework.engine.search.indexing import wanted_indexes
from stagework.engine.search.sources import Ids, Source, by_id, by_term, only
from stagework.store import queries
from stagework.store.queries import search_candidates as candidates
from stagework.store.queries import search_indexes
from stagework.store.queries.search_candidates import Extent, Terms, Test
from stagework.store.queries.search_indexes import Coverages
from stagework.store.queries.tallies import Tally, instances_in

MOST_REQUIREMENTS = 5  # that the indexes are asked about; the rest are left to the test of each instance
READ_COST = 4  # reading an instance is about so many times the work of testing an index entry
SPARSE = 20  # given ids are simply read, if the instances outnumber them by more than this


@dataclass(slots=True)
class Plan:
    unindexed: list[Source] = field(default_factory=list)  # instances that must be read to be known, by id
    unordered: list[Source] = field(default_factory=list)  # candidates from the indexes, by id
    ordered: list[Source] = field(default_factory=list)  # candidates from the indexes, in the order of `order_by`

    def extend(self, other: "Plan", ids: frozenset[str] | None = None) -> None:
        """Add another plan's candidates, or those of them that are among `ids`."""
        pairs = (self.unindexed, other.unindexed), (self.unordered, other.unordered), (self.ordered, other.ordered)
        for ours, theirs in pairs:
            ours += theirs if ids is None else [only(ids, source) for source in theirs]


def _reading(listings: list[Ids], search: Search) -> Plan:
    return Plan([by_id(listing, search.descending) for listing in listings])


async def plan(unit: Unit, filters: Filters, search: Search, page_size: int) -> Plan:
    transaction = unit.transaction
    if search.is_plain or filters.parent or filters.incident:
        return _reading([filters.listing()], search)
    names = [name for name in search.graphs if filters.workflow in (None, name)]
    tallies = await queries.tallies.read(transaction, filters.workflow)
    if filters.ids is not None and len(filters.ids) * SPARSE < instances_in(tallies):
        return _reading([filters.listing()], search)
    planners = [
        _Planner(unit, filters, search, name, coverages, [one for one in tallies if one.workflow == name], page_size)
        for name, coverages in (await search_indexes.coverages(transaction, names)).items()
    ]
    planners = [planner for planner in planners if planner.stages]
    if own := filters.own_listing():
        few = sum(planner.few for planner in planners) // READ_COST
        is_short = len(await own.page(transaction, None, few + 1, descending=False)) <= few
        if is_short or not all(planner.used for planner in planners):
            return _reading([own], search)
    whole = Plan()
    for planner in planners:
        whole.extend(await planner.plan(), filters.ids)
    return whole


class _Planner:
    """Plans for one workflow."""

    def __init__(
        self,
        unit: Unit,
        filters: Filters,
        search: Search,
        workflow: str,
        found: Coverages,
        tallies: list[Tally],
        page_size: int,
    ) -> None:
        self._transaction, self._filters, self._search = unit.transaction, filters, search
        coverages, self._labels = found
        self._workflow = workflow
        self._only_terms: dict[Terms, str | None] = {}  # what counting has shown of each range
        self.stages = filters.counted_by(tallies)
        self._in_stages, self._in_all = instances_in(self.stages), instances_in(tallies)
        self.few = isqrt(page_size * self._in_all) + 1
        indexes = wanted_indexes(unit.runtime, workflow, coverages) & frozenset[str]().union(*coverages)
        self._requirements = sorted(search.requirements(workflow, indexes), key=len)[:MOST_REQUIREMENTS]
        order = search.indexed_fields(workflow, indexes).get(search.order_by or "")
        self._order = index_name(order) if order else None
        self.used = {span.name for one in self._requirements for span in one} | ({self._order} - {None})
        self._lacking = [coverage for coverage in coverages if not coverage >= self.used]

    async def plan(self) -> Plan:
        if not all(self._requirements):  # nothing can match
            return Plan()
        if not self.used or self._in_stages * READ_COST <= self.few:
            in_stages = queries.listings.InStages(self._workflow, self._filters.stage, self._filters.status)
            return _reading([in_stages], self._search)
        plan = _reading([queries.listings.covered_by(self._workflow, one) for one in self._lacking], self._search)
        for label in self._labels:
            if self._order:
                plan.ordered += await self._ordered(self._order, label)
            else:
                plan.unordered += [by_id(ids, self._search.descending) for ids in await self._unordered(label)]
        return plan

    async def _unordered(self, label: str) -> list[Ids]:
        narrowest, extents = await self._narrowest(label)
        words = [one for one in self._requirements if one[0].name == WORDS]
        if _entries(extents) >= self.few and narrowest in words and len(words) > 1:
            # An instance's words are one value, so looking for them all there takes no further lookups.
            first, *others = (self._terms(span, label) for [span] in words)
            return [candidates.sifted(first, [*map(candidates.on_value, others), *self._tests(label, *words)])]
        tests = self._tests(label, narrowest)
        found: list[Ids] = []
        for span, extent in zip(narrowest, extents, strict=True):
            terms = self._terms(span, label)
            if extent.only_term is not None:
                found.append(candidates.with_term(terms.index_id, extent.only_term, tests))
            elif extent.entries < self.few:
                found.append(candidates.gathered(terms, tests))
            else:
                found.append(candidates.sifted(terms, tests))
        return found

    async def _ordered(self, order: str, label: str) -> list[Source]:
        descending, no_value = self._search.descending, self._search.no_value
        index = index_id(self._workflow, order, label)
        bounds = next((one for one in self._requirements if {span.name for span in one} == {order}), None)
        if any(one is not bounds for one in self._requirements):
            narrowest, extents = await self._narrowest(label, last=bounds)
            if narrowest is not bounds and _entries(extents) < self.few:
                tests = self._tests(label, narrowest, bounds)
                other = self._terms(_hull(bounds) if bounds else whole_index(order), label)
                return [
                    by_term(candidates.gathered_by(other, no_value, self._terms(span, label), tests, descending))
                    for span in narrowest
                ]
        tests, sources = self._tests(label, bounds), []
        for span in bounds or [whole_index(order)]:
            with_value = self._terms(span._replace(high=min(span.high, NO_VALUE)), label)
            sources.append(by_term(candidates.in_order(with_value, tests, descending)))
            if span.low <= NO_VALUE < span.high:
                sources.append(by_id(candidates.with_term(index, NO_VALUE, tests), descending, no_value))
        return sources

    async def _narrowest(self, label: str, last: Requirement | None = None) -> tuple[Requirement, list[Extent]]:
        """The requirement with the fewest entries, counted no further than it takes to tell.

        The `last` is counted only if another has few. Of equals, a single term is the quickest to go through.
        """
        measured, limit = [], self.few
        for requirement in sorted(self._requirements, key=lambda one: one is last):
            if requirement is last and limit == self.few:
                break
            ranges = [self._terms(span, label) for span in requirement]
            extents = [await self._extent(terms, limit) for terms in ranges]
            measured.append((requirement, extents))
            limit = min(limit, _entries(extents) + 1)
        return min(measured, key=lambda one: (_entries(one[1]), any(extent.only_term is None for extent in one[1])))

    async def _extent(self, terms: Terms, limit: int) -> Extent:
        entries, only_term = await candidates.extent(self._transaction, terms, limit)
        if self._lacking and terms.high != following(terms.low):
            only_term = None  # a worker may be about to add others, for instances that match already
        self._only_terms[terms] = only_term
        return Extent(entries, only_term)

    def _tests(self, label: str, *followed: Requirement | None) -> list[Test]:
        """The tests for all but the requirements whose entries are being read. Several spans are tested as one."""
        filters, tests = self._filters, []
        for spans in self._requirements:
            if spans not in followed and len({span.name for span in spans}) == 1:
                terms = self._terms(_hull(spans), label)
                term = self._only_terms.get(terms)
                tests.append(candidates.has_the_term(terms.index_id, term) if term else candidates.has_term(terms))
        tests += [candidates.has_lookup(key, label) for key in filters.lookups]
        if self._in_stages * 2 < self._in_all:  # else it costs more than it spares
            tests.append(candidates.is_in_stage(filters.stage, filters.status))
        return tests

    def _terms(self, span: Span, label: str) -> Terms:
        return Terms(index_id(self._workflow, span.name, label), span.low, span.high, span.name == WORDS)


def _hull(spans: Requirement) -> Span:
    return Span(spans[0].name, min(span.low for span in spans), max(span.high for span in spans))


def _entries(extents: list[Extent]) -> int:
    return sum(extent.entries for extent in extents)
