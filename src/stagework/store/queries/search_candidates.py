"""Reading a search's candidates from the indexes, in order, a page at a time.

Each statement goes through one range of one index, and tests every entry by looking its instance up elsewhere. The
tests are scalar subqueries, which leave a planner no other way to do it.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cache
from typing import Any, NamedTuple

from stagework.core.search.terms import NO_VALUE
from stagework.store.dialects import Query
from stagework.store.queries.confinement import labelled
from stagework.store.transaction import Transaction


class Terms(NamedTuple):
    """The terms of an index from `low`, and before `high`. Of words, they are those that begin with `low`."""

    index_id: int
    low: str
    high: str
    are_words: bool


class Test(NamedTuple):
    """A condition on the instance `d.instance`. In `sql`, # stands for a number that keeps its parameters apart."""

    sql: str
    params: dict[str, Any]


def on_value(terms: Terms) -> Test:
    """The test of a value that is at hand, as it is for `sifted`."""
    if terms.are_words:  # a word has only letters and digits, so nothing needs escaping
        return Test("value like :word#", {"word": f"% {terms.low}%"})
    return Test("value >= :low# and value < :high#", {"low": terms.low, "high": terms.high})


def has_the_term(index: int, term: str) -> Test:
    """Quicker than `has_term`, since all its lookups fall in one small part of an index."""
    sql = "(select true from {t}search_terms where index_id = :index# and term = :term# and instance = d.instance)"
    return Test(sql, {"index": index, "term": term})


def has_term(terms: Terms) -> Test:
    sql, params = on_value(terms)
    lookup = f"(select {sql} from {{t}}search_values where index_id = :index# and instance = d.instance)"
    return Test(lookup, params | {"index": terms.index_id})


def is_in_stage(stage: str | None, status: str | None) -> Test:
    sql = "stage = coalesce(:stage#, stage) and status = coalesce(:status#, status)"
    return Test(f"(select {sql} from {{t}}instances where id = d.instance)", {"stage": stage, "status": status})


def has_lookup(key: str, label: str) -> Test:
    sql = "(select true from {t}lookups where key = :key# and rank = 0 and instance = d.instance)"
    return Test(sql, {"key": labelled(key, label)})


class Extent(NamedTuple):
    entries: int  # counted up to a limit
    only_term: str | None  # if all the entries have the same


_IN_RANGE = "from {t}search_terms as d where index_id = :index and term >= :low and term < :high"
_EXTENT = Query(f"""
    select (select count(*) from (select 1 {_IN_RANGE} order by term {{page}}) as counted),
        (select term {_IN_RANGE} order by term limit 1), (select term {_IN_RANGE} order by term desc limit 1)
    """)


async def extent(transaction: Transaction, terms: Terms, limit: int) -> Extent:
    [(count, first, last)] = await transaction.query(_EXTENT, **_range(terms), limit=limit)
    return Extent(count, first if first == last else None)


def _range(terms: Terms) -> dict[str, Any]:
    return {"index": terms.index_id, "low": terms.low, "high": terms.high}


# In these, FOLLOWS, DIRECTION and TESTS are filled in.
_BY_ID = "and instance FOLLOWS :after TESTS order by instance DIRECTION {page}"
_WITH_TERM = f"select instance from {{t}}search_terms as d where index_id = :index and term = :term {_BY_ID}"
_GATHERED = Query(  # each sorts the entries first, and so tests only as many as the page needs
    sqlite=f"""
    select instance from {{t}}search_values as d
    where index_id = :index and instance in (select instance {_IN_RANGE} and instance FOLLOWS :after)
    TESTS order by instance DIRECTION {{page}}
    """,
    postgresql=f"""
    select instance from (
        select distinct instance {_IN_RANGE} and instance FOLLOWS :after order by instance DIRECTION offset 0
    ) as d where true TESTS order by instance DIRECTION {{page}}
    """,
)
_SIFTED = f"select instance from {{t}}search_values as d where index_id = :index {_BY_ID}"
_BY_TERM = "and (term, instance) FOLLOWS (:term, :after) TESTS order by term DIRECTION, instance DIRECTION {page}"
_ASCENDING = f"select term, instance from {{t}}search_terms as d where index_id = :index and term < :high {_BY_TERM}"
_DESCENDING = f"select term, instance from {{t}}search_terms as d where index_id = :index and term >= :low {_BY_TERM}"
_GATHERED_BY_OTHER = f"""
    -- The inner limit keeps the subquery whole, so that each term is looked up once. A null one follows nothing.
    select term, instance from (
        select distinct instance, (
            select case value when '{NO_VALUE}' then :no_value else value end from {{t}}search_values
            where index_id = :other and instance = d.instance and value >= :least and value < :greatest
        ) as term {_IN_RANGE} TESTS limit {1 << 62}
    ) as found where true {_BY_TERM.replace("TESTS", "")}
    """


@cache  # a search has few tests, of few kinds
def _query(template: str | Query, tests: tuple[str, ...], descending: bool) -> Query:
    conditions = "".join(f" and {sql.replace('#', str(number))}" for number, sql in enumerate(tests))
    follows, direction = ("<", "desc") if descending else (">", "asc")
    texts = astuple(template) if isinstance(template, Query) else (template,)
    return Query(
        *(sql.replace("FOLLOWS", follows).replace("DIRECTION", direction).replace("TESTS", conditions) for sql in texts)
    )


@dataclass(frozen=True, slots=True)
class _Candidates:
    template: str | Query
    params: dict[str, Any]
    tests: Sequence[Test]

    async def rows(self, transaction: Transaction, descending: bool, **paging: Any) -> list[Any]:
        query = _query(self.template, tuple(test.sql for test in self.tests), descending)
        tested = {f"{name}{n}": value for n, test in enumerate(self.tests) for name, value in test.params.items()}
        return await transaction.query(query, **self.params, **tested, **paging)


class ById(_Candidates):
    """Ids in their own order, as a `Listing` gives them."""

    async def page(self, transaction: Transaction, after: str | None, limit: int, *, descending: bool) -> list[str]:
        start = after or ("~" if descending else "")
        return [id for (id,) in await self.rows(transaction, descending, after=start, limit=limit)]


@dataclass(frozen=True, slots=True)
class ByTerm(_Candidates):
    """Pairs of a term and an id, in that order."""

    start: tuple[str, str]  # which comes before them all
    descending: bool

    async def page(self, transaction: Transaction, after: tuple[str, str] | None, limit: int) -> list[tuple[str, str]]:
        term, id = (min if self.descending else max)(self.start, after or self.start)
        rows = await self.rows(transaction, self.descending, term=term, after=id, limit=limit)
        return [(term, id) for term, id in rows]


def with_term(index: int, term: str, tests: Sequence[Test]) -> ById:
    """The instances with one term. They are stored in order, so a page reads no more than it needs."""
    return ById(_WITH_TERM, {"index": index, "term": term}, tests)


def gathered(terms: Terms, tests: Sequence[Test]) -> ById:
    """The instances with any of these terms. A page sorts them all, so this is for few."""
    return ById(_GATHERED, _range(terms), tests)


def sifted(terms: Terms, tests: Sequence[Test]) -> ById:
    """The same, by looking at each instance's value in turn. A page soon fills if they are many."""
    return ById(_SIFTED, {"index": terms.index_id}, [on_value(terms), *tests])


def in_order(terms: Terms, tests: Sequence[Test], descending: bool) -> ByTerm:
    """The instances with these terms, in the order of the terms."""
    template, start = (_DESCENDING, terms.high) if descending else (_ASCENDING, terms.low)
    return ByTerm(template, _range(terms), tests, (start, ""), descending)


def gathered_by(other: Terms, no_value: str, terms: Terms, tests: Sequence[Test], descending: bool) -> ByTerm:
    """As `gathered`, but only those with one of the `other` terms, in their order. `no_value` replaces NO_VALUE."""
    params = _range(terms) | {"other": other.index_id, "least": other.low, "greatest": other.high, "no_value": no_value}
    return ByTerm(_GATHERED_BY_OTHER, params, tests, (NO_VALUE if descending else "", ""), descending)
