"""What is timed.

A case fills a database to a size, and then yields the name of each row with a function that makes its next call.
Only the calls are timed.
"""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count, cycle
from pathlib import Path

from benchmarks.harness import connect
from benchmarks.wide.features import calls
from benchmarks.wide.features import workflows as flows
from benchmarks.wide.search import made_up, settle
from stagework import SYSTEM, Actor, File, Match
from tests.conformance import event_logs

CLERK, COLLEAGUE, AGENT = Actor("cleo", ["clerk"]), Actor("carl", ["clerk"]), Actor("amy", ["agent"])
SPARE = 40  # more than the calls that are made of one row
CASES = {}


@dataclass(frozen=True)
class Case:
    rows: Callable
    workflows: tuple
    unit: str
    small: int
    large: int
    most: float  # what the product or the data allows


def case(*workflows, unit, small, large, most=float("inf")):
    def register(rows):
        CASES[rows.__name__] = Case(rows, workflows, unit, small, large, most)

    return register


@case(flows.ballot, flows.chain, unit="votes cast", small=2, large=200)
def votes(engine, url, size):
    voters = [Actor(f"voter-{number}") for number in range(size + SPARE)]
    for workflow in flows.ballot, flows.chain:
        id, waiting = engine.start(workflow, {"voters": voters}, actor=CLERK).id, iter(voters)
        for _ in range(size):
            engine.fire(id, "approve", actor=next(waiting))
        yield (
            f"Vote in a {workflow.name}",
            lambda id=id, waiting=waiting: calls.fire(engine.get(id), "approve").by(next(waiting)),
        )
        yield f"Explain a {workflow.name}", lambda id=id: calls.explain(id).by(voters[0])
    yield "A voter's inbox", lambda: calls.inbox(voters[-1])
    yield "Console page of a chain", lambda: calls.page(f"/instances/{id}")


def on_one_order(engine, id):
    notes = map(str, count())
    yield "Read with a hidden field", lambda: calls.read(id).by(CLERK)
    yield "Fire", lambda: calls.fire(engine.get(id), "check").by(CLERK)
    yield "Edit", lambda: calls.edit(engine.get(id), note=next(notes)).by(CLERK)
    yield "Comment", lambda: calls.comment(id, "Please check the address.").by(CLERK)
    yield "History, the last 50", lambda: calls.history(id).by(CLERK)
    yield "The state at a time", lambda: calls.state_at(id, datetime.now(UTC)).by(CLERK)
    yield "Console page", lambda: calls.page(f"/instances/{id}").by(CLERK)
    for person in CLERK, COLLEAGUE:
        engine.fire(id, "approve", actor=person)
    people = cycle([CLERK.id, COLLEAGUE.id])
    yield "Hand over", lambda: calls.on_task("assign", engine.get(id), to=next(people))

    def claim():
        engine.release(id, actor=SYSTEM)
        return calls.on_task("claim", engine.get(id)).by(CLERK)

    yield "Claim", claim


@case(flows.order, unit="events and comments", small=10, large=5_000)
def history(engine, url, size):
    id = engine.start(flows.order, {"customer": "Ada"}).id
    for number in range(size // 10):
        engine.fire_many([id] * 9, "check", actor=Actor(f"clerk-{number % 100}", ["clerk"]))
        engine.comment(id, "The supplier has not answered yet. " * 10, actor=CLERK)
    yield from on_one_order(engine, id)


@case(flows.order, unit="lines", small=2, large=2_000, most=10_000)
def documents(engine, url, size):
    lines = [{"sku": f"S-{n}", "title": f"Article {n}", "quantity": n % 9, "price": "19.90"} for n in range(size)]
    data = {"customer": "Ada", "lines": lines}
    yield "Start", lambda: calls.start(flows.order, data)
    yield from on_one_order(engine, engine.start(flows.order, data).id)


@case(flows.order, unit="KB", small=10, large=20_000, most=50_000)
def files(engine, url, size):
    id, path, rng = engine.start(flows.order, {"customer": "Ada"}).id, Path("scan.pdf"), random.Random(1)

    def upload():
        path.write_bytes(rng.randbytes(1000 * size))
        return calls.upload(id, "scan", path).by(CLERK)

    yield "Upload", upload
    yield "Download", lambda: calls.download(id, "scan")


@case(flows.order, unit="files", small=2, large=200)
def attachments(engine, url, size):
    receipts = [File(f"{number}.txt", b"Taxi, %d" % number) for number in range(size)]
    id, path, numbers = (
        engine.start(flows.order, {"customer": "Ada", "receipts": receipts}).id,
        Path("bus.txt"),
        count(),
    )

    def add():
        path.write_text(f"Bus, {next(numbers)}")
        return calls.upload(id, "receipts", path, mode="append").by(CLERK)

    yield "Add one", add
    yield "Console page", lambda: calls.page(f"/instances/{id}").by(CLERK)


@case(flows.purchase, unit="instances in each of two tenants", small=100, large=2_500)
def purchases(engine, url, size):
    rng, numbers = random.Random(1), count()
    for first in range(0, 2 * size, 100):
        rows = [
            made_up(rng) | {"number": f"PO-{n}", "buyer": Actor(f"buyer-{n % 5}"), "margin": n}
            for n in range(first, first + 100)
        ]
        started = engine.start_many(flows.purchase, rows, tenant=f"tenant-{first // 100 % 2}")
        engine.fire_many(started[::5], "approve", actor=Actor("buyer-0", tenant=started[0].tenant))
    engine.run_due()
    settle(url)
    buyer, deputy = (Actor(name, tenant="tenant-0") for name in ("buyer-1", "deputy"))
    store, operator = (Actor(role, [role], tenant="tenant-0") for role in ("store", "operator"))
    searches = {
        "indexed `where`": {"where": "$fields.amount > 5000", "order_by": "-amount"},
        "words": {"text": "toner"},
        "`where` that reads every instance": {"where": "$fields.customer == 'Nobody'"},
    }
    for name, given in searches.items():
        yield f"Search by {name}", lambda given=given: calls.search(flows.purchase, **given).by(operator)
        yield f"A buyer's search by {name}", lambda given=given: calls.search(flows.purchase, **given).by(buyer)
    yield "Inbox", lambda: calls.inbox(buyer)
    yield "Inbox by amount", lambda: calls.inbox(buyer, order_by="-amount")
    yield "Name a stand-in", lambda: calls.delegate(buyer.id, deputy.id).by(buyer)
    yield "A stand-in's inbox", lambda: calls.inbox(deputy)
    match = Match(flows.purchase, number="PO-1")
    yield "Fire as a stand-in", lambda: calls.fire(engine.get(match, actor=operator), "remind").by(deputy)
    yield "Send to a `Match`", lambda: calls.send(flows.purchase, "number", "PO-1", "remind").by(buyer)
    yield "Send, unmatched", lambda: calls.send(flows.purchase, "number", f"X{next(numbers)}", "delivered").by(store)
    yield "Feed, 100 events", lambda: calls.feed(100).by(operator)
    yield "A buyer's feed, 100 events", lambda: calls.feed(100).by(buyer)
    yield "A buyer's report", lambda: calls.report(flows.purchase).by(buyer)
    yield "Console report", lambda: calls.page("/reports", workflow="purchase").by(operator)


@case(flows.tour, flows.leg, unit="branches", small=3, large=500, most=10_000 - SPARE)
def branches(engine, url, size):
    def start(legs):
        id = engine.start(flows.tour, {"legs": list(range(legs))}).id
        engine.run_due()
        return id, engine.list(flows.leg, parent=id)

    def cancelled():
        id, legs = start(size)
        engine.fire_many(legs, "confirm", actor=AGENT)
        engine.fire(id, "cancel")
        return calls.run_due()

    yield "Compensate each", cancelled
    id, legs = start(size + SPARE)
    engine.fire_many(legs[:size], "confirm", actor=AGENT)
    yield "Finish one more", lambda: calls.fire(legs.pop(), "confirm").by(AGENT)
    yield "Read their parent, as one whom they ask", lambda: calls.read(id).by(Actor("al", ["agent"]))
    yield "A stranger's feed", lambda: calls.feed(100).by(COLLEAGUE)
    yield "Explain their parent", lambda: calls.explain(id)
    yield "Console page of their parent", lambda: calls.page(f"/instances/{id}")
    yield "Start all", lambda: calls.start(flows.tour, {"legs": list(range(size))})


@case(flows.plain, flows.transacting, flows.limited, flows.throttled, unit="jobs", small=10, large=1_000)
def jobs(engine, url, size):
    db = connect(url)
    db.execute("create table ledger (amount integer)")
    db.close()
    rows = [{"supplier": f"Supplier {number % 100}"} for number in range(size)]

    def queued(workflow):
        engine.start_many(workflow, rows)
        return calls.run_due()

    yield "Run plain handlers", lambda: queued(flows.plain)
    yield "Run with `ctx.transact`", lambda: queued(flows.transacting)
    yield "Run within a limit for each key", lambda: queued(flows.limited)
    *_, last = engine.start_many(flows.throttled, rows * 2)
    engine.run_due()
    yield "Explain one that waits on a limit", lambda: calls.explain(last.id)
    yield "Status, while they wait", calls.status


@case(flows.nightly, unit="earlier runs", small=1, large=1_000)
def schedules(engine, url, size):
    engine.run_due()
    for _ in range(size):
        engine.run_schedule(flows.nightly)
    yield "List", calls.schedules
    yield "Run now", lambda: calls.run_schedule(flows.nightly)


@case(unit="stages", small=3, large=50)
def proofs(engine, url, size):
    path = Path("signed.json")
    path.write_text(json.dumps(flows.signed_in_turn(size).to_dict()))
    yield "Load and verify", lambda: calls.prove(path)


def of_log(name, url, size):
    if not event_logs.FOLDER.is_dir():
        return
    cases = event_logs.read_cases(name, size)
    workflow = event_logs.workflow_of(name, cases)
    with event_logs.replay(url, workflow, cases) as engine:
        engine.run_due()
        opener = Actor(engine.list(workflow, limit=1)[0].fields["opened_by"])
    settle(url)
    yield "Report", lambda: calls.report(workflow)
    yield "Report with `by`", lambda: calls.report(workflow, by="opened_by")
    yield "Report with `where`", lambda: calls.report(workflow, where=f"$fields.opened_by != '{opener.id}'")
    yield "A participant's report", lambda: calls.report(workflow).by(opener)
    yield "Search by words", lambda: calls.search(workflow, text=opener.id)
    yield "Inbox", lambda: calls.inbox(opener)
    for format in "csv", "xes", "jsonl":
        yield f"Export as {format.upper()}", lambda format=format: calls.export(workflow, format)


@case(unit="cases", small=20, large=500, most=4_580)
def helpdesk(engine, url, size):
    yield from of_log("helpdesk", url, size)


@case(unit="cases", small=5, large=150, most=13_087)
def loans(engine, url, size):
    yield from of_log("loans", url, size)
