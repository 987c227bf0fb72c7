"""Files in fields: how they come in, who can read them, and when they go."""

import base64
import io
import json
import multiprocessing
import random
import sqlite3
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pydantic
import pytest

from stagework import (
    SYSTEM,
    Action,
    Activity,
    Actor,
    Effect,
    Engine,
    F,
    Field,
    File,
    Param,
    Retry,
    Route,
    Spawn,
    Stage,
    StageworkError,
    Var,
    Worker,
    Workflow,
)
from tests.files.workflows import Claim, ann, claims, content, max_, mia
from tests.support.fronts import advance, eventually
from tests.upkeep.tables import connect, dump

LARGE = random.Random(1).randbytes(600_000)  # three chunks


@pytest.fixture
def local(sqlite_url, clock):
    with Engine(sqlite_url, [claims], clock=clock) as engine:
        yield engine


def refusal(call, *args, **kwargs):
    with pytest.raises(StageworkError) as raised:
        call(*args, **kwargs)
    return raised.value.why.code if raised.value.why else raised.value.code


def kept(url):
    tables = dump(url)
    return len(tables["files"]), len(tables["file_chunks"])


def one_stage(*actions, name="desk", **options):
    return Workflow(
        name, stages=[Stage("open", actions=[*actions, Action("end", to="done")]), Stage("done")], **options
    )


@pytest.mark.all_variants
def test_a_file_comes_in_every_way_and_stays_readable_through_the_history(make_engine):
    engine = make_engine(claims)
    first = engine.start(claims, Claim(File("a.pdf", LARGE)), actor=ann)
    assert first.data.invoice == File("a.pdf", io.BytesIO(LARGE))
    assert (first.fields["invoice"]["name"], first.fields["invoice"]["size"]) == ("a.pdf", len(LARGE))
    engine.fire(first.id, "attach", {"receipts": [File("empty", b"")]})
    engine.edit(first.id, {"receipts": File("taxi.txt", b"taxi")}, mode="append")
    engine.edit(first.id, {"invoice": File("b.pdf", b"second")})
    engine.fire(first.id, "approve", actor=mia)
    engine.fire(first.id, "approve", actor=max_)
    engine.send(first.id, "replace", {"stamped": File("final.pdf", b"final")})
    advance(engine)
    last = engine.get(first.id)
    assert (last.stage, content(engine, first.id, "stamped")) == ("done", b"final")
    assert [content(engine, last, one) for one in last.data.receipts] == [b"", b"taxi"]
    assert (content(engine, first, "invoice"), content(engine, last, "invoice")) == (LARGE, b"second")
    stamps = [event.changes["stamped"] for event in engine.history(last) if event.changes.get("stamped")]
    assert [content(engine, last, one) for one in stamps] == [b"SECOND", b"final"]
    assert content(engine, last, first.data.invoice.sha256) == LARGE


@pytest.mark.all_variants
def test_another_instances_file_cannot_be_named(make_engine):
    engine = make_engine(claims)
    secret = engine.start(claims, Claim(File("secret.pdf", b"secret")))
    value, own = secret.fields["invoice"], engine.start(claims, Claim(File("own.pdf", b"own")))
    assert refusal(engine.start, claims, {"invoice": value}) == "file-not-held"
    assert refusal(engine.start, claims, secret.data) == "file-not-held"
    assert refusal(engine.edit, own, {"invoice": value}, actor=SYSTEM) == "file-not-held"
    assert refusal(engine.fire, own, "attach", {"receipts": [value]}) == "file-not-held"
    assert refusal(engine.send, own, "replace", {"stamped": value}) == "file-not-held"
    assert refusal(engine.edit, own, {"invoice": own.fields["invoice"] | {"size": 1}}) == "file-not-held"
    assert refusal(engine.open_file, own, value) == refusal(engine.open_file, own, value["sha256"]) == "file-not-found"
    renamed = engine.edit(own, {"receipts": [own.fields["invoice"] | {"name": "../copy.pdf"}, File("new", b"new")]})
    assert [(one.name, content(engine, own, one)) for one in renamed.data.receipts] == [
        ("copy.pdf", b"own"),
        ("new", b"new"),
    ]


def test_only_other_content_or_another_name_is_a_change(local):
    claim = local.fire(local.start(claims, Claim(File("a.pdf", b"900"))), "approve", actor=mia)

    def votes():
        return next(one.votes for one in local.explain(claim.id).actions if one.name == "approve")

    assert local.edit(claim.id, {"invoice": File("a.pdf", b"900")}).etag == claim.etag
    assert votes() == ("mia",)
    local.edit(claim.id, {"invoice": File("a.pdf", b"999")})
    assert votes() == ()
    local.fire(claim.id, "approve", actor=mia)
    local.fire(claim.id, "approve", actor=max_)
    with pytest.raises(StageworkError) as raised:
        local.edit(claim.id, {"invoice": File("a.pdf", b"900")}, actor=ann)
    assert raised.value.code == "not-allowed"


def test_what_is_refused_or_rolled_back_keeps_nothing(url):
    with Engine(url, [claims]) as engine:
        claim, file = engine.start(claims, Claim(File("a", b"a"))), File("b", LARGE)
        refusal(engine.edit, claim, {"invoice": file, "stamped": file}, actor=ann)
        refusal(engine.start_many, claims, [{"invoice": file}, {}])
        with connect(url) as connection:
            engine.edit(claim, {"invoice": file}, connection=connection)
            assert content(engine, claim.id, "invoice", connection=connection) == LARGE
            connection.rollback()
        assert kept(url) == (1, 1)


def test_a_repeat_is_known_by_its_content(local):
    claim = local.start(claims, Claim(File("a", b"a")), key="k")
    assert local.start(claims, Claim(File("a", b"a")), key="k").id == claim.id
    assert refusal(local.start, claims, Claim(File("a", b"b")), key="k") == "key-input-differs"
    for _ in range(2):
        local.edit(claim.id, {"receipts": File("r", b"r")}, mode="append", idempotency_key="once")
    assert len(local.get(claim.id).data.receipts) == 1
    again = {"receipts": File("r", b"other")}
    assert refusal(local.edit, claim.id, again, mode="append", idempotency_key="once") == "key-reused"


@pytest.mark.all_variants
def test_one_file_serves_many_calls_at_once(make_engine):
    engine, file = make_engine(claims), File("a", LARGE)
    started = engine.start_many(claims, [Claim(File("b", b"b"))] * 2)
    assert not any(one.error for one in engine.fire_many(started, "attach", {"receipts": [file]}))
    with ThreadPoolExecutor(4) as pool:
        started += pool.map(lambda _: engine.start(claims, Claim(file)), range(4))
    assert [content(engine, one, file) for one in started] == [LARGE] * 6


@pytest.mark.all_variants
def test_a_child_reads_only_what_it_was_given_and_each_takes_its_own_away(make_engine, url, clock):
    seen = []
    look = Action("look", when=True, status="done", run=lambda _, ctx: seen.append(ctx.open_file("scan").read()))
    check = Workflow(
        "check",
        fields=[Field("scan", type=File, input=True, editable=True)],
        stages=[
            Stage("open", actions=[Action("end", to="done")], activities=[Activity("a", actions=[look])]),
            Stage("done"),
        ],
    )
    share = Action("share", accept="scans", spawn=Spawn(check, for_each=F.scans, with_={"scan": Var.row}))
    parent = one_stage(share, fields=[Field("scans", type=list[File]), Field("pay", type=File, input=True)])
    engine = make_engine(parent)
    case = engine.start(parent, {"pay": File("pay", b"pay")})
    case = engine.fire(case, "share", {"scans": [File("1", b"one"), File("2", b"two")]})
    first, second = engine.list(parent=case)
    assert seen == [content(engine, first, "scan"), content(engine, second, "scan")] == [b"one", b"two"]
    for value in case.fields["pay"], second.fields["scan"]:
        assert refusal(engine.open_file, first, value) == "file-not-found"
        assert refusal(engine.edit, first, {"scan": value}) == "file-not-held"
    engine.edit(first, {"scan": File("own", b"own")})
    assert kept(url) == (6, 4)
    engine.erase(first)
    assert (kept(url), content(engine, case, case.fields["scans"][0])) == ((4, 3), b"one")
    engine.fire(second.id, "end")
    engine.fire(case.id, "end")
    clock.jump("2d")
    assert (engine.prune("1d"), kept(url)) == (2, (0, 0))


@pytest.mark.all_variants
def test_an_actions_code_reads_new_and_stored_files_and_writes_one(make_engine):
    def join(fields, ctx):
        with ctx.open_file(fields["first"]) as first, ctx.open_file(ctx.params["second"]) as second:
            return {"first": File("joined", first.read() + second.read())}

    action = Action("join", params=[Param("second", type=File)], run=join)
    engine = make_engine(flow := one_stage(action, fields=[Field("first", type=File, input=True)]))
    case = engine.fire(engine.start(flow, {"first": File("a", b"a")}), "join", {"second": File("b", b"b")})
    assert content(engine, case, "first") == b"ab"


def test_an_effect_gives_a_file_and_a_handler_cannot_invent_one(sqlite_url, clock):
    made = Effect("print", run=lambda _: {"pdf": File("a.pdf", b"pdf")}, outputs=[Field("pdf", type=File)])
    invented = File("x", b"x").to_value()
    flow = Workflow(
        "printing",
        fields=[Field("copy", type=File)],
        stages=[
            Stage("open", actions=[Action("print", effects=[made], to="copying")]),
            Stage("copying", run=lambda _: {"copy": invented}, retry=Retry(attempts=1), on_success="done"),
            Stage("done"),
        ],
    )
    with Engine(sqlite_url, [flow], clock=clock) as engine:
        case = engine.fire(engine.start(flow), "print")
        engine.run_due()
        [outputs] = [event.input for event in engine.history(case) if event.cause == "effect"]
        assert content(engine, case, outputs["pdf"]) == b"pdf"
        assert engine.get(case).incident.why.code == "file-not-held"


def render(fields):
    return {"pdf": File("a.pdf", LARGE)}


def test_a_handler_in_another_process_returns_a_file(sqlite_url):
    stages = [Stage("rendering", run=render, on_success="done"), Stage("done")]
    flow = Workflow("rendering", fields=[Field("pdf", type=File)], stages=stages)
    with Engine(sqlite_url, [flow]) as engine, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        case = engine.start(flow)
        with Worker(engine, executor=pool):
            eventually(lambda: engine.get(case).stage == "done")
        assert content(engine, case.id, "pdf") == LARGE


def test_files_in_models_rows_documents_and_conditions_and_after_an_undo(sqlite_url):
    class Line(pydantic.BaseModel):
        scan: File | None = None

    class Order(pydantic.BaseModel):
        lines: list[Line]

    orders = one_stage(name="orders", data=Order)
    route = [Route("large", when=F.scan.size > 3), Route("small")]
    stages = [Stage("open", actions=[Action("sort", to=route, accept="scan", undoable=True)])]
    declared = Workflow(
        "sorting", fields=[Field("scan", type=File, input=True)], stages=[*stages, Stage("large"), Stage("small")]
    )
    assert declared.to_dict()["fields"][0]["type"] == "file"
    sorting = Workflow.from_dict(declared.to_dict())
    with Engine(sqlite_url, [orders, sorting]) as engine:
        given = Order(lines=[Line(), Line(scan=File("a", b"a"))])
        order = engine.start(orders, given)
        assert (order.data, content(engine, order, order.data.lines[1].scan)) == (given, b"a")
        assert refusal(engine.open_file, order, "lines") == "invalid-input"
        assert refusal(engine.open_file, order, "scan") == "no-file-in-field"
        case = engine.fire(engine.start(sorting, {"scan": File("a", b"a")}), "sort", {"scan": File("b", b"bbbb")})
        assert case.stage == "large"
        assert content(engine, engine.undo(case), "scan") == b"a"


@dataclass
class Loose:
    anything: Any = None
    either: File | str = ""


@pytest.mark.parametrize("name", ["anything", "either"])
def test_a_file_is_refused_where_its_content_would_be_lost(sqlite_url, name):
    with Engine(sqlite_url, [flow := one_stage(data=Loose)]) as engine:
        for given in {name: File("a", b"a")}, Loose(**{name: File("a", b"a")}):
            assert refusal(engine.start, flow, given) == "invalid-value"


def test_the_limit_is_50_mb_and_an_endless_stream_is_not_read_on():
    class Endless:
        given = 0

        def read(self, size):
            self.given += size
            return bytes(size)

    assert File("a", bytes(50 << 20)).size == 50 << 20
    assert refusal(File, "a", endless := Endless()) == "too-large"
    assert endless.given < 51 << 20
    assert refusal(File, "a", "text") == refusal(File, "..", b"") == refusal(File, None, b"") == "invalid-input"


def test_a_name_is_made_safe():
    names = {"C:\\x\\résumé 1.pdf": "résumé 1.pdf", "../../etc/passwd": "passwd", "a\r\n\u202efdp.exe": "afdp.exe"}
    assert {given: File(given, b"").name for given in names} == names
    assert File("é" * 300 + ".pdf", b"").name == "é" * 125 + ".pdf"


@pytest.mark.all_variants
@pytest.mark.parametrize("history", [True, False])
def test_an_export_has_the_content_of_the_files_that_its_reader_sees(make_engine, history):
    fields = [Field("scan", type=File, editable=True), Field("passport", type=File, visible=["hr"])]
    flow = Workflow("w", fields=fields, stages=[Stage("a", actions=[Action("end", to="b")]), Stage("b")])
    engine = make_engine(flow)
    engine.edit(
        engine.start(flow, {"scan": File("a", b""), "passport": File("p", b"secret")}), {"scan": File("b", LARGE * 2)}
    )
    engine.start(flow)
    engine.export(out := io.StringIO(), history=history, actor=Actor("ops", ["operator"]))
    plain, with_files = sorted(map(json.loads, out.getvalue().splitlines()), key=len)
    contents = {digest: base64.b64decode(text, validate=True) for digest, text in with_files["files"].items()}
    assert contents.pop(with_files["fields"]["scan"]["sha256"]) == LARGE * 2
    assert (list(contents.values()), "files" in plain) == ([b""] if history else [], False)


def test_an_export_can_leave_the_content_out(local):
    claim = local.start(claims, Claim(File("a", LARGE)))
    local.export(out := io.StringIO(), files=False)
    assert json.loads(out.getvalue())["fields"]["invoice"] == claim.fields["invoice"]
    assert len(out.getvalue()) < 2000


def test_adding_a_file_takes_no_more_statements_for_those_that_are_there(local, sqlite_url):
    def statements_beside(count):
        receipts = [File("receipt.txt", b"%d" % number) for number in range(count)]
        claim, statements = local.start(claims, Claim(File("invoice.txt", b"Taxi"), receipts), actor=ann), []
        with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as db:
            db.set_trace_callback(statements.append)
            local.edit(claim, {"receipts": File("last.txt", b"Bus")}, mode="append", actor=ann, connection=db)
        return len(statements)

    assert statements_beside(30) <= statements_beside(1)
