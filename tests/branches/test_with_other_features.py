"""Branches together with people, hidden fields, files, tenants, undo and migration."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from stagework import (
    Action,
    Actor,
    Engine,
    F,
    Field,
    File,
    Forbidden,
    NotAvailable,
    NotFound,
    Rule,
    Spawn,
    Stage,
    Subscription,
    Var,
    Workflow,
)
from tests.branches.kit import LEGAL, SCORED, SECURITY, TAX, children, parent, review, statuses
from tests.support.refusals import refused

ANN, LAW, FAY = Actor("ann"), Actor("law", roles=["legal"]), Actor("fay", roles=["legal", "finance"])
OPS = Actor("ops", roles=["operator"])


def test_branches_that_end_together_join_once(url):
    flow = parent(Spawn(LEGAL, for_each=list(range(8))), join=4, on_exit="detach")
    with Engine(url, [flow]) as engine, ThreadPoolExecutor(8) as pool:
        one = engine.start(flow)
        list(pool.map(lambda child: engine.fire(child.id, "clear"), children(engine, one)))
        assert [event.to_stage for event in engine.history(one) if event.to_stage] == ["parts", "done"]


def test_a_branch_has_its_parents_tenant_and_starter(on_sqlite):
    ann, bob = Actor("ann", tenant="acme"), Actor("bob", tenant="acme")
    flow = parent(Spawn(review("check", exclude=Var.starter), for_each=[1, 2], at_once=1))
    engine = on_sqlite(flow)
    one = engine.start(flow, actor=ann)
    engine.fire(children(engine, one)[0], "clear", actor=bob)
    second = children(engine, one)[1]  # which began in bob's call
    assert second.tenant == "acme"
    with pytest.raises(Forbidden):
        engine.fire(second, "clear", actor=ann)
    with pytest.raises(NotFound):
        engine.fire(second, "clear", actor=Actor("bob", tenant="other"))


def test_a_hidden_value_stays_hidden_in_branches_and_theirs(make_engine):
    iban, delivered = Field("iban", type=str, indexed=True), []
    each = Spawn(review("legal", iban, Field("copy", type=str), roles="legal"), with_={"copy": F.iban})
    waiting = Spawn(TAX, for_each=[1, F.iban], at_once=1)
    flow = parent(
        parent(each, fields=[iban], name="inner"), waiting, fields=[Field("iban", type=str, visible=["finance"])]
    )
    engine = make_engine(flow)
    outside = Subscription("all", run=delivered.append)
    outside.sees_hidden_fields = False  # as a webhook does not
    elsewhere = make_engine(subscriptions=[outside])
    elsewhere.upgrade()
    elsewhere.run_due()
    one = engine.start(flow, {"iban": "DE02"}, actor=ANN)
    [legal] = engine.list("legal")
    assert engine.get(legal, actor=FAY).fields == {"iban": "DE02", "copy": "DE02"}
    for reader in ANN, LAW, OPS:
        assert engine.get(legal, actor=reader).fields == {}
        assert engine.list("legal", where=F.iban == "DE02", actor=reader) == []
        for instance in engine.list(actor=reader):
            assert "DE02" not in repr((instance.fields, engine.history(instance, actor=reader)))
    assert "DE02" not in repr(engine.explain(one, actor=ANN))
    elsewhere.run_due()
    assert len(delivered) > 4 and "DE02" not in repr([(event.changes, event.input) for event in delivered])


def test_what_a_branch_approves_is_closed_in_its_parent_until_that_goes_back(on_sqlite):
    amount = Field("amount", type=int, input=True)
    inner = parent(review("legal", amount, exclude=Var.starter), fields=[amount], name="inner")
    flow = Workflow(
        "purchase",
        fields=[Field("amount", type=int, editable=True), Field("note", type=str, editable=True)],
        stages=[
            Stage("draft", actions=[Action("submit", to="reviews")]),
            Stage("reviews", branches=[inner], on_success="ordering"),
            Stage("ordering", actions=[Action("rework", to="draft")]),
        ],
    )
    engine = on_sqlite(flow)
    id = engine.fire(engine.start(flow, {"amount": 5, "note": "a"}, actor=ANN), "submit").id

    def assert_closed():
        with refused(Forbidden, "field-in-branch", field="amount", branch="inner"):
            engine.edit(id, {"amount": 5000}, actor=ANN)

    assert_closed()
    engine.edit(id, {"note": "b"}, actor=ANN)
    engine.fire(engine.list("legal")[0], "clear", actor=LAW)
    assert_closed()
    engine.fire(id, "rework")
    assert engine.edit(id, {"amount": 5000}, actor=ANN).data["amount"] == 5000


@pytest.mark.all_variants
def test_files_go_to_a_branch_and_come_back_as_outputs(make_engine):
    signing = review("signing", Field("draft", type=File), Field("signed", type=File), accept="signed")
    fields = [Field("draft", type=File), Field("contract", type=File)]
    flow = parent(Spawn(signing, outputs={"contract": "signed"}), fields=fields)
    engine = make_engine(flow)
    one = engine.start(flow, {"draft": File("a.txt", b"draft")})
    [child] = children(engine, one)
    assert engine.open_file(child, "draft").read() == b"draft"
    engine.fire(child, "clear", {"signed": File("b.txt", b"signed")})
    engine.erase(child)
    assert engine.open_file(engine.get(one), "contract").read() == b"signed"


@dataclass
class Offer:
    price: Decimal
    due: datetime
    dues: list[datetime] = field(default_factory=list)
    total: Decimal | None = None


def test_typed_values_keep_their_scale_and_zone_both_ways(on_sqlite):
    def double(offer):
        offer.total = offer.price * 2

    pricing = Workflow("pricing", data=Offer, stages=[Stage("working", run=double, on_success="end"), Stage("end")])
    branches = [Spawn(pricing, outputs={"total": "total"}), Spawn(pricing, for_each=[1], outputs={"dues": "due"})]
    flow = Workflow("offer", data=Offer, stages=[Stage("parts", branches=branches, on_success="end"), Stage("end")])
    engine, due = on_sqlite(flow), datetime(2030, 6, 1, tzinfo=ZoneInfo("Europe/Berlin"))
    one = engine.start(flow, Offer(Decimal("10.50"), due))
    engine.run_due()
    offer = engine.get(one).data
    assert (str(offer.total), offer.dues, offer.dues[0].tzinfo) == ("21.00", [due], due.tzinfo)


def test_an_output_cannot_break_a_rule(on_sqlite):
    low = Rule("low", holds="coalesce($fields.grade, 0) < 5")
    flow = parent(Spawn(SCORED, outputs={"grade": "score"}), fields=[Field("grade", type=int)], rules=[low])
    engine = on_sqlite(flow)
    one = engine.start(flow)
    engine.fire(children(engine, one)[0], "clear", {"score": 9})
    assert (engine.get(one).incident.code, engine.get(one).data) == ("rule-broken", {"grade": None})


def submitted(make, *branches, **stage):
    draft = Stage("draft", actions=[Action("submit", to="parts", undoable=True)])
    flow = Workflow(
        "parent", stages=[draft, Stage("parts", branches=branches, on_success="done", **stage), Stage("done")]
    )
    engine = make(flow)
    return engine, engine.fire(engine.start(flow), "submit").id


def test_the_move_that_starts_branches_can_be_undone_until_one_has_done_something(on_sqlite):
    engine, id = submitted(on_sqlite, parent(LEGAL, TAX, name="inner"), SECURITY)
    assert engine.undo(id).stage == "draft"
    assert {one.status for one in engine.list() if one.id != id} == {"aborted"}
    engine.fire(id, "submit")
    engine.fire(engine.list("legal", status="running")[0], "clear")
    with pytest.raises(NotAvailable):
        engine.undo(id)
    engine, id = submitted(on_sqlite, SECURITY, on_exit="detach")
    assert engine.explain(id).undo_to is None


def test_that_move_cannot_be_undone_while_a_branchs_handler_runs(on_sqlite):
    offered = []
    working = Stage("working", run=lambda data: offered.append(engine.explain(id).undo_to), on_success="end")
    engine, id = submitted(on_sqlite, Workflow("job", stages=[working, Stage("end")]), LEGAL)
    offered.append(engine.explain(id).undo_to)
    engine.run_due()
    assert offered == ["draft", None]


def test_a_rollback_undoes_the_rows_that_ran_and_starts_no_more(on_sqlite):
    log = []

    def book(data):
        log.append(data["item"])

    booking = Stage("booking", run=book, compensate=lambda data: log.append(-data["item"]), on_success="open")
    stages = [booking, Stage("open", actions=[Action("clear", to="end")]), Stage("end")]
    part = Workflow("part", fields=[Field("item", type=int)], stages=stages)
    each = Spawn(part, for_each=[1, 2, 3], with_={"item": Var.row}, at_once=1)
    stages = [Stage("parts", branches=[each], on_success="done", on_error="undone"), Stage("done")]
    flow = Workflow("parent", stages=[*stages, Stage("undone", rollback=True)])
    engine = on_sqlite(flow)
    one = engine.start(flow)
    engine.run_due()
    engine.fire(children(engine, one)[0], "clear")
    engine.run_due()
    engine.abort(children(engine, one)[1])
    engine.run_due()
    assert (log, engine.get(one).stage, engine.get(one).status) == ([1, 2, -2, -1], "undone", "completed")


HASTY = review("hasty", Field("score", type=int), undoable=True)


def test_a_branchs_end_can_be_undone_and_then_no_longer_counts(on_sqlite):
    flow = parent(HASTY, LEGAL)
    engine = on_sqlite(flow)
    one = engine.start(flow)
    hasty, legal = children(engine, one)
    engine.undo(engine.fire(hasty, "clear"))
    engine.fire(legal, "clear")
    assert (engine.get(one).stage, statuses(engine, one)) == ("parts", ["running", "completed"])


@pytest.mark.parametrize(
    ("branch", "join"),
    [(HASTY, 1), (Spawn(HASTY, outputs={"grade": "score"}), "all"), (Spawn(HASTY, for_each=[1, 2], at_once=1), "all")],
)
def test_a_branchs_end_cannot_be_undone_once_its_parent_has_built_on_it(on_sqlite, branch, join):
    flow = parent(branch, LEGAL, join=join, fields=[Field("grade", type=int)])
    engine = on_sqlite(flow)
    cleared = engine.fire(children(engine, engine.start(flow))[0], "clear")
    with pytest.raises(NotAvailable) as refusal:
        engine.undo(cleared)
    assert refusal.value.code == "not-undoable"


def test_a_migration_keeps_adds_and_drops_branches(on_sqlite):
    old = parent(LEGAL, SECURITY, Spawn(SCORED, for_each=[1, 2], at_once=1))
    one = on_sqlite(old).start(old)
    stages = [
        Stage("checks", was="parts", branches=[LEGAL, TAX, Spawn(SCORED, for_each=[1, 2])], on_success="done"),
        Stage("done"),
    ]
    new = Workflow("parent", stages=stages)
    engine = on_sqlite(new)
    engine.fire(children(engine, one)[0], "clear")
    engine.migrate(new)
    assert [(child.workflow, child.status) for child in children(engine, one)] == [
        ("legal", "completed"),
        ("security", "aborted"),
        ("scored", "running"),
        ("tax", "running"),
        ("scored", "running"),
    ]
    engine.fire_many(children(engine, one, status="running"), "clear")
    assert engine.get(one).stage == "done"


def test_a_migration_that_lowers_the_join_ends_the_stage_and_a_branch_migrates_by_itself(on_sqlite):
    old = parent(LEGAL, TAX, SECURITY)
    one = on_sqlite(old).start(old)
    reading = Stage("reading", was="open", actions=[Action("clear", to="cleared")])
    legal = Workflow("legal", stages=[reading, Stage("cleared")])
    new = parent(legal, TAX, SECURITY, join=1)
    engine = on_sqlite(new)
    engine.migrate(legal)
    assert engine.explain(one).branches[0].stages == {"reading": 1}
    engine.fire(children(engine, one)[0], "clear")
    engine.migrate(new)
    assert (engine.get(one).stage, statuses(engine, one)) == ("done", ["completed", "aborted", "aborted"])


def test_whom_one_of_many_branches_asks_sees_their_parent(engine_of):
    answering = Stage("open", by=F.person, actions=[Action("answer", to="done")])
    ask = Workflow("ask", fields=[Field("person", type=str)], stages=[answering, Stage("done")])
    each = Spawn(ask, for_each=F.people, with_={"person": Var.row})
    stages = [Stage("asking", branches=[each], on_success="done"), Stage("done")]
    survey = Workflow("survey", fields=[Field("people", type=list[str])], stages=stages)
    engine = engine_of(survey)
    parent = engine.start(survey, {"people": [f"p{number}" for number in range(90)]})
    engine.delegate("p0", "deputy")  # whose own inbox has no entry for it
    for person in "p0", "p89", "deputy":
        assert engine.get(parent, actor=Actor(person)).id == parent.id
    with pytest.raises(NotFound):
        engine.get(parent, actor=Actor("stranger"))
