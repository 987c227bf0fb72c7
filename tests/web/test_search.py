"""Searching over HTTP: only what the caller sees, and within bounds."""

import pytest

from stagework.engine import paging
from stagework.engine.search import criteria
from tests.search.kit import ANN, purchases, start_some
from tests.web.clients import mounted

ACME = "$fields.supplier == 'Acme'"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('search') / 'test.db'}"
    with mounted(url, workflows=[purchases("amount")], visible=lambda actor, instance: None) as site:
        start_some(site.engine, 10, actor=ANN, context={"margin": 7})
        start_some(site.engine, 20, first=10)
        yield site


def keys(caller, **params):
    return [one["key"] for page in caller.pages("/instances", **params) for one in page]


def test_a_search_gives_and_counts_only_what_its_caller_sees(site):
    how = {"where": ACME, "order_by": "-amount", "limit": 3}
    assert keys(site.ann, **how) == ["PO-9", "PO-6", "PO-3", "PO-0"]
    assert keys(site.ops, text="po 2", limit=4) == ["PO-2", *(f"PO-{n}" for n in range(20, 30))]
    totals = [caller.get("/instances", total=True, **how)["total"] for caller in (site.ann, site.ops, site.bob)]
    assert totals == [4, 10, 0]
    assert "total" not in site.ann.get("/instances", **how)


def test_no_cursor_tells_the_value_of_a_hidden_instance(site, monkeypatch):
    monkeypatch.setattr(paging, "MAX_SKIPPED", 2)
    assert site.bob.get("/instances", order_by="-amount") == {"items": [], "next": None}


@pytest.mark.parametrize(
    "where",
    [
        "$context.margin == 7",
        "count(*[_type == 'user']) > 0",
        "defined($fields.page->secret)",
        "$fields.customer + $fields.customer == 'x'",
        "count([...$fields.tags, ...$fields.tags]) > 0",
        "count($fields.tags[count($fields.tags[@ == ^]) > 1]) > 0",
        "array::join($fields.tags, $fields.notes) == 'x'",
        "$fields.notes match $fields.tags",
        "$fields.amount ** 0.3 > 1",
        " || ".join([ACME] * 100),
        "(" * 900 + "true" + ")" * 900,
    ],
    ids=lambda where: where[:30],
)
def test_a_condition_that_reads_or_costs_too_much_is_refused(site, where):
    for path in "/instances", "/inbox":
        assert site.ops.get(path, 422, where=where)["code"] == "invalid-input"


def test_ordinary_conditions_are_within_the_bounds(site):
    where = "($fields.amount + 1 in [2, 3] || count($fields.tags[@ > 'a']) > 0) && $fields.supplier match 'glob*'"
    assert keys(site.ann, where=where) == ["PO-1", "PO-2"]


def test_a_search_that_takes_too_long_is_stopped(site, monkeypatch):
    monkeypatch.setattr(criteria, "REQUEST_SECONDS", -1)
    assert site.ops.get("/instances", 422, where=ACME)["code"] == "search-too-slow"
    assert len(site.ops.ids()) == len(site.engine.list(where="true")) == 30
