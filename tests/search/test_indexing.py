"""The indexes are filled and kept in the background, and results are right all the while."""

from datetime import timedelta

import pytest

from stagework import Engine, F, Worker
from stagework.engine.search import indexing
from stagework.store.queries import instances, search_candidates
from stagework.testing import ManualClock
from stagework.worker.services import indexer
from tests.formats.make_fixture import START
from tests.formats.test_fixtures import load
from tests.formats.workflows import DOCUMENTS, WORKFLOWS
from tests.search.kit import MIA, numbers, purchases, start_some
from tests.support.fronts import eventually
from tests.upkeep.tables import connect, dump, mentions, prefix


def progress(engine):
    return [(one.workflow, one.done, one.total) for one in engine.status().indexing]


@pytest.fixture
def read(monkeypatch):
    """The ids of the instances that have been read."""
    ids, usual = [], instances.read_rows

    async def spy(transaction, wanted):
        ids.extend(wanted)
        return await usual(transaction, wanted)

    monkeypatch.setattr(instances, "read_rows", spy)
    return ids


def test_an_index_that_is_declared_later_is_filled_while_older_code_writes(make_engine, monkeypatch):
    monkeypatch.setattr(indexing, "BATCH", 7)
    older, newer = make_engine(purchases("supplier", amount=int)), make_engine(purchases("amount"))
    start_some(older)

    def largest():
        return numbers(newer.list(where=F.amount >= 5, order_by="-amount", limit=3))

    assert (largest(), progress(older), progress(newer)) == ([29, 28, 27], [], [("purchase", 0, 30)])
    assert newer.run_due() == 0
    assert (largest(), progress(older), progress(newer)) == ([29, 28, 27], [], [])
    start_some(older, 1, first=50)
    older.edit(older.find("purchase", "PO-1"), {"amount": 100})
    older.edit(older.find("purchase", "PO-29"), {"amount": 2})
    assert (largest(), progress(newer)) == ([1, 50, 28], [("purchase", 28, 31)])
    for engine in older, newer, older:
        engine.run_due()
        assert largest() == [1, 50, 28]
    assert progress(older) == progress(newer) == progress(make_engine()) == []
    assert newer.migrate("purchase").migrated == 31
    assert largest() == [1, 50, 28]


@pytest.mark.no_tables
def test_format_1s_instances_are_found_at_once_and_indexed_later(url):
    load(url, 1)
    with Engine(url, WORKFLOWS, documents=DOCUMENTS, clock=ManualClock(START + timedelta(hours=2))) as engine:
        engine.upgrade()
        assert [one.key for one in engine.list(text="backing")] == ["backing-off"]
        assert ("order", 0, 8) in progress(engine)
        while engine.run_due():
            pass
        assert ([one.key for one in engine.list(text="backing")], progress(engine)) == (["backing-off"], [])


def test_an_indexed_search_reads_little_more_than_its_page(url, read):
    with Engine(url, [purchases("supplier", "amount")]) as engine:
        start_some(engine, 600)
        for how, expected in [
            ({"where": (F.supplier == "Acme") & (F.amount < 100), "order_by": "-amount"}, [99, 96]),
            ({"where": F.amount.is_in([500, 7, 400]), "order_by": "supplier"}, [7, 400]),
            ({"where": F.amount > 300}, [301, 302]),
            ({"order_by": "-amount"}, [599, 598]),
            ({"text": "59 acme"}, [591, 594]),
            ({"text": "po acme", "newest_first": True}, [597, 594]),
            ({"text": "po", "newest_first": True}, [599, 598]),
            ({"text": "59", "order_by": "-amount"}, [599, 598]),
        ]:
            read.clear()
            assert numbers(engine.list(limit=2, **how)) == expected
            assert len(read) == 3, how


def test_an_instance_that_is_indexed_in_the_middle_of_a_search_is_not_missed(url, monkeypatch):
    usual = search_candidates.ById.page
    with Engine(url, [purchases("amount")]) as engine:
        start_some(engine, 30)
        engine.start("purchase", {"customer": "Ada"}, key="PO-30")
        for number, one in enumerate(engine.list(limit=20)):
            engine.edit(one, {"customer": "Adam" if number in (1, 15, 19) else "Bo"})

        async def page_then_index(*args, **kwargs):
            found = await usual(*args, **kwargs)
            engine.run_due()
            return found

        monkeypatch.setattr(search_candidates.ById, "page", page_then_index)
        assert numbers(engine.list(text="ada", limit=4)) == [1, 15, 19, 30]
        assert progress(engine) == []


def test_a_worker_indexes_and_a_damaged_instance_holds_up_no_other(url, monkeypatch):
    monkeypatch.setattr(indexer, "INTERVAL", 0.01)
    with Engine(url, [purchases()]) as engine:
        damaged = start_some(engine)[4]
        with connect(url) as connection:
            connection.execute(f"update {prefix(url)}instances set state = '{{' where id = '{damaged.id}'")
        with Worker(engine):
            eventually(lambda: progress(engine) == [("purchase", 29, 30)])


def test_indexing_passes_over_an_instance_that_is_being_changed(postgres_url):
    with Engine(postgres_url, [purchases()]) as engine:
        one = start_some(engine, 3)[0]
        with connect(postgres_url) as connection:
            engine.edit(one, {"customer": "Ada"}, connection=connection)
            engine.run_due()
        assert (numbers(engine.list(text="ada")), progress(engine)) == ([0], [("purchase", 2, 3)])


def test_no_word_outlives_its_value_or_its_instance(url):
    with Engine(url, [purchases("customer")]) as engine, Engine(url) as without_code:
        erased, pruned = (engine.start("purchase", {"customer": "Zoë"}, tenant=tenant) for tenant in ("acme", None))
        assert mentions(url, "zoe") == {"search_terms", "search_values"}
        for one in erased, pruned:
            engine.edit(one, {"customer": "Ada"})
        engine.run_due()
        assert mentions(url, "zoe") == set()
        engine.edit(erased.id, {"customer": "Bo"})
        engine.fire(pruned.id, "approve", actor=MIA)
        without_code.erase(erased.id)
        without_code.prune("0s")
    assert [rows for table, rows in dump(url).items() if table.startswith("search")] == [[], [], []]
