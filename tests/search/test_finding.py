"""Words, orders, pages and totals, in lists and in inboxes."""

import pickle
from decimal import Decimal

import pytest

from stagework import Action, Actor, DefinitionError, Engine, F, Field, InvalidInput, Stage, Var, Workflow
from stagework.engine.calls import inboxes, reading
from stagework.engine.search import finder
from tests.search.kit import ANN, MIA, numbers, purchases, start_some
from tests.upkeep.tables import connect

ACME = F.supplier == "Acme"


def test_words_and_their_beginnings_match_in_any_case_and_without_accents(make_engine):
    engine = make_engine(purchases())
    names = [
        "Zoë Müller-Lüdenscheidt",
        "Søren Straße",
        "ΟΔΥΣΣΕΥΣ",
        "東京都庁",
        "100% a_b",
        "w" * 50 + "x",
        "long " * 50,
    ]
    engine.start_many("purchase", [{"customer": name, "notes": "unsought"} for name in names])
    engine.start("purchase", {"customer": "Zoe", "supplier": "Acme"}, key="PO-2030/17")
    expected = {
        "ZOE": [names[0], "Zoe"],
        "zoe\u0308 mull": [names[0]],
        "ludenscheidt, Müller": [names[0]],
        "soren STRASSE": [names[1]],
        "οδυσσευς": [names[2]],
        "京都": [names[3]],
        "100%": [names[4]],
        "acme po-2030 zo": ["Zoe"],
        "w" * 50 + "x": [names[5]],
        **{
            text: [] for text in ("w" * 50 + "y", "uller", "unsought", "long", "%", "'; --", "\0", "\ud800", "customer")
        },
        " ": [*names, "Zoe"],
    }
    for _ in "before", "after indexing":
        found = {text: [one.fields["customer"] for one in engine.list(text=text)] for text in expected}
        assert found == expected
        engine.run_due()


@pytest.mark.all_variants
@pytest.mark.parametrize("indexed", [(), ("amount", "supplier")])
def test_a_cursor_stays_good_when_its_instance_changes_or_goes(make_engine, indexed):
    engine = make_engine(purchases(*indexed))
    start_some(engine)
    first = engine.list("purchase", where=ACME, order_by="-amount", limit=3)
    assert (numbers(first), first.total) == ([27, 24, 21], 10)
    assert numbers(engine.list(where=ACME, order_by="-amount", limit=2, after=first[1])) == [21, 18]
    engine.erase(first[-1])
    start_some(engine, 3, first=99)
    engine.edit(engine.find("purchase", "PO-0"), {"amount": 17})
    rest = engine.list("purchase", where=ACME, order_by="-amount", after=first.next, total=True)
    assert (numbers(rest), rest.next, rest.total) == ([18, 0, 15, 12, 9, 6, 3], None, 10)
    assert pickle.loads(pickle.dumps(engine.list(text="none", limit=0))) == []


def test_an_order_without_an_index_takes_several_passes_if_it_must(sqlite_url, monkeypatch):
    monkeypatch.setattr(finder, "FEWEST_SORTED", 1)
    with Engine(sqlite_url, [purchases()]) as engine:
        start_some(engine, 3, actor=ANN)
        start_some(engine, 60, first=3)
        assert numbers(engine.list(status="running", order_by="-amount", limit=2, actor=ANN)) == [2, 1]
        monkeypatch.setattr(inboxes, "MOST_OWN", 1)
        for one in engine.list(where=F.amount > 2):
            engine.claim(one, actor=Actor("max", ["buyer"]))
        assert numbers(engine.inbox(MIA, order_by="-amount", limit=2)) == [2, 1]


def test_a_search_meets_the_other_filters_tenants_and_the_readers_rights(url):
    with Engine(url, [purchases("amount"), purchases(name="other")]) as engine:
        start_some(engine, 60)
        start_some(engine, 40, first=100, actor=ANN)
        start_some(engine, 30, first=200, tenant="initech")
        engine.start("other", {"amount": 1000}, key="PO-1000", context={"shop": 7})
        engine.fire_many(engine.list(where=(F.amount > 20) & (F.amount < 110)), "approve", actor=MIA)

        def top(engine=engine, **how):
            page = engine.list(order_by="-amount", limit=2, **how)
            return numbers(page), page.total

        assert top() == ([1000, 229], 131)
        assert top(stage="done", text="acme") == ([108, 105], 16)
        assert top(involving=MIA, where=F.amount < 50) == ([49, 48], 29)
        assert top(actor=ANN, where=F.amount < 120) == ([119, 118], 20)
        assert top(actor=MIA, workflow="purchase", text="acme") == ([138, 135], 33)
        assert top(engine.tenant("initech"), text="acme") == ([228, 225], 10)
        assert top(where=Var.context.shop == 7) == ([1000], 1)
        with pytest.raises(InvalidInput):
            top(where=Var.context.shop == 7, actor=MIA)


@pytest.mark.all_variants
@pytest.mark.parametrize("is_long", [False, True])
def test_an_inbox_is_searched_ordered_and_counted(make_engine, monkeypatch, is_long):
    if is_long:
        monkeypatch.setattr(inboxes, "MOST_ENTRIES", 4)
        monkeypatch.setattr(inboxes, "MOST_OWN", 4)
        monkeypatch.setattr(inboxes, "MOST_STATES", 1)
    engine = make_engine(purchases("amount"))
    start_some(engine)
    engine.fire(engine.find("purchase", "PO-24"), "approve", actor=MIA)
    engine.claim(engine.find("purchase", "PO-3"), actor=Actor("max", ["buyer"]))
    for how, expected in [
        ({"text": "acm"}, [0, 6, 9, 12, 15, 18, 21, 27]),
        ({"where": F.amount > 22, "text": "globex"}, [23, 25, 26, 28, 29]),
        ({"where": ACME, "order_by": "-amount"}, [27, 21, 18, 15, 12, 9, 6, 0]),
    ]:
        first = engine.inbox(MIA, limit=3, **how)
        rest = engine.inbox(MIA, after=first.next, total=True, **how)
        assert (numbers(first + rest), first.total, rest.total) == (expected, len(expected), len(expected))
        assert engine.inbox(ANN, **how) == []


def test_a_search_on_the_callers_connection_sees_its_own_writes(url):
    with Engine(url, [purchases("amount")]) as engine:
        start_some(engine)
        with connect(url) as connection:
            [new] = start_some(engine, 1, first=50, connection=connection)
            engine.edit(new, {"amount": 60}, connection=connection)
            assert numbers(engine.list(where=F.amount > 55, connection=connection)) == [50]
            connection.rollback()
        assert engine.list(text="po 50") == []


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({"where": F.amont > 1}, "where-invalid"),
        ({"where": F.amount > "much"}, "where-invalid"),
        ({"where": "amount >"}, "where-invalid"),
        ({"where": "count(*) > 0"}, "where-invalid"),
        ({"where": "defined($fields.page->title)"}, "where-invalid"),
        ({"where": F.page.title == "Home"}, "where-invalid"),
        ({"order_by": "amont"}, "order-invalid"),
        ({"order_by": "tags"}, "order-invalid"),
        ({"where": {"amount": 1}}, None),
        ({"text": 7}, None),
        ({"order_by": "-"}, None),
        ({"order_by": "amount", "newest_first": True}, None),
        ({"order_by": "amount", "after": "0" * 24}, None),
        ({"order_by": "amount", "after": "00_" + "0" * 24}, None),
        ({"order_by": "amount", "after": "ff_" + "0" * 24}, None),
    ],
)
def test_a_mistake_is_refused_and_does_not_pass_for_an_empty_result(sqlite_url, given, code):
    with Engine(sqlite_url, [purchases()]) as engine, pytest.raises(InvalidInput) as refusal:
        engine.list(**given)
    assert (refusal.value.why and refusal.value.why.code) == code


def test_only_single_values_of_the_workflow_can_be_indexed_and_that_makes_no_new_version():
    assert purchases("amount").version == purchases().version
    assert Workflow.from_dict(purchases("amount").to_dict()).indexed == ("amount",)
    with pytest.raises(DefinitionError) as error:
        Workflow(
            "faulty",
            fields=[Field("tags", type=list[str], indexed=True)],
            stages=[Stage("only", fields=[Field("price", type=Decimal, indexed=True)])],
        )
    paths = {problem.path for problem in error.value.problems}
    assert {"fields[tags].indexed", "stages[only].fields[price].indexed"} <= paths


def test_a_search_reads_the_starter(make_engine):
    flow = Workflow("w", stages=[Stage("open", roles="clerk", actions=[Action("end", to="done")]), Stage("done")])
    engine, clerk = make_engine(flow), Actor("cy", ["clerk"])
    own, *_ = (engine.start(flow, actor=actor).id for actor in (Actor("ann"), Actor("bob"), None))
    where = Var.starter.id == "ann"
    assert [one.id for one in engine.list(flow, where=where)] == [own]
    assert [one.id for one in engine.inbox(clerk, where=where)] == [own]
    assert engine.report(flow, where=where).started == 1
    with pytest.raises(InvalidInput, match="directory"):
        engine.list(flow, where=Var.starter.manager.id == "mia")


@pytest.mark.parametrize("how", [{}, {"newest_first": True}, {"where": F.amount >= 0}])
def test_an_instance_that_changes_stage_while_a_list_is_read_is_in_it(url, monkeypatch, how):
    with Engine(url, [purchases()]) as engine, Engine(url, [purchases()]) as other:
        first, *_, last = start_some(engine)
        unread, seen = [first if "newest_first" in how else last], reading.seen

        async def seen_while_one_moves(*arguments):
            if unread:
                other.fire(unread.pop().id, "approve", actor=MIA)
            return await seen(*arguments)

        monkeypatch.setattr(finder, "MOST_CANDIDATES", 4)
        monkeypatch.setattr(reading, "seen", seen_while_one_moves)
        assert numbers(engine.list("purchase", **how)) == sorted(range(30), reverse="newest_first" in how)
        assert not unread


@pytest.mark.parametrize("indexed", [(), ("amount",)])
def test_an_older_versions_number_is_not_true_once_its_field_is_a_boolean(url, indexed):
    with Engine(url, [purchases(amount=int)]) as engine:
        start_some(engine)
    with Engine(url, [purchases(*indexed, amount=bool)]) as engine:
        engine.start("purchase", {"amount": True}, key="PO-99")
        engine.run_due()
        assert numbers(engine.list("purchase", where=F.amount)) == [99]


def test_a_rare_chinese_character_is_a_word_too(make_engine):
    engine = make_engine(purchases())
    engine.start("purchase", {"customer": "\U00020bb7\U0002000b田"}, key="PO-1")
    assert numbers(engine.list("purchase", text="\U0002000b")) == [1]
