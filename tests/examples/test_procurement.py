"""The story of the procurement application, told through HTTP on both databases."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select

from examples.procurement import steps
from examples.procurement.app import create_application
from examples.procurement.erp import Erp, Order
from examples.procurement.people import Directory
from examples.procurement.tables import Person, Sessions
from examples.procurement.workflows import purchase
from stagework.testing import ManualClock, advance
from stagework.verify import verify


class Office:
    def __init__(self, app, mail):
        self.client, self.engine, self.mail = TestClient(app), app.state.engine, mail
        with Sessions() as session:
            self.tokens = {person.id: person.token for person in session.scalars(select(Person))}

    def call(self, who, method, path, status=200, **options):
        response = self.client.request(method, path, headers={"Authorization": f"Bearer {self.tokens[who]}"}, **options)
        assert response.status_code == status, response.text
        self.engine.run_due()
        return response.json() if response.content else None

    def request(self, title, price, who="ann", supplier="paperco", software=False):
        lines = [
            {"item": title, "quantity": 2, "price": str(price)},
            {"item": "Delivery", "quantity": 1, "price": "50"},
        ]
        data = {"title": title, "supplier": supplier, "cost_centre": "it", "lines": lines, "software": software}
        form = {"data": {"body": json.dumps({"data": data})}, "files": {"data.quote": ("quote.txt", b"Our offer")}}
        return self.call(who, "POST", "/flows/api/workflows/purchase/instances", 201, **form)["id"]

    def act(self, who, action, id, status=200):
        self.call(who, "POST", f"/flows/api/instances/{id}/actions/{action}", status, json={})

    def review(self, who, action="clear"):
        [task] = self.engine.inbox(self.actor(who))
        self.act(who, action, task.instance.id)

    def actor(self, id):
        return Directory().get(id)

    def to_the_chain(self, *request, **options):
        id = self.request(*request, **options)
        self.act("max", "endorse", id)
        self.review("lea")
        return id

    def stage(self, id):
        return self.engine.get(id).stage

    def told(self):
        told, self.mail[:] = {(notice.kind, notice.to.id) for notice in self.mail}, []
        return told


@pytest.fixture
def office(url, monkeypatch):
    clock, mail = ManualClock(datetime(2030, 1, 4, 9, tzinfo=UTC)), []  # a Friday
    monkeypatch.setattr(steps, "erp", Erp(clock.now))
    app = create_application(url, mail.append, "http://testserver", clock)
    yield Office(app, mail)
    app.state.engine.close()
    app.state.database.dispose()


def books():
    with Sessions() as session:
        orders = [order.is_void for order in session.scalars(select(Order).order_by(Order.id))]
    return steps.balance("acme", "committed"), steps.balance("acme", "paid"), orders


def test_a_purchase_goes_from_request_to_payment(office):
    id = office.request("Design licences", 6000, software=True)
    assert office.told() == {("task", "max")}
    office.call("gus", "GET", f"/flows/api/instances/{id}", 404)

    advance(office.engine, "2d")  # the weekend does not count
    assert office.told() == set()
    advance(office.engine, "25h")
    assert office.told() == {("due", "max")}
    advance(office.engine, "2d")
    assert ("task", "dee") in office.told()
    office.act("dee", "endorse", id)

    assert office.told() == {("task", "lea"), ("task", "sam")}
    [task] = office.engine.inbox(office.actor("lea"))
    with office.engine.open_file(task.instance.id, "quote", actor=office.actor("lea")) as quote:
        assert quote.read() == b"Our offer"
    office.review("sam")
    office.review("lea")

    office.act("cat", "approve", id, 409)  # it has not come to her yet
    office.engine.delegate(office.actor("bob"), to=office.actor("sue"))
    office.act("sue", "approve", id)
    office.act("cat", "approve", id)
    assert (office.stage(id), books()) == ("delivery", (12_050, 0, [False]))

    advance(office.engine, "1d")
    night = max(office.engine.tenant("acme").list("nightly"), key=lambda one: one.context["scheduled_at"])
    assert Decimal(night.fields["committed"]) == 12_050

    webhook = {"order_number": "PO-1", "event": "e-1"}
    office.call("ann", "POST", "/webhooks/delivered", 403, json=webhook)
    office.call("boltco", "POST", "/webhooks/delivered", 202, json=webhook)  # another tenant's PO-1
    assert office.stage(id) == "delivery"
    for _ in range(2):
        office.call("paperco", "POST", "/webhooks/delivered", 202, json=webhook)
    assert (office.stage(id), books()) == ("paid", (0, 12_050, [False]))
    assert ("finished", "ann") in office.told()

    assert [one["id"] for one in office.call("ann", "GET", "/purchases?text=design&above=10000")] == [id]
    assert office.call("ann", "GET", "/purchases?above=20000") == office.call("gus", "GET", "/purchases") == []
    assert office.call("fay", "GET", "/reports/2030/1")["finished"] == 1
    assert office.call("flo", "GET", "/reports/2030/1")["finished"] == 0


def test_no_table_lets_one_person_approve_a_large_purchase_and_cancelling_undoes_it(office):
    office.call("ann", "PUT", "/approvers/it", 403, json={"ann": 0})
    office.call("fay", "PUT", "/approvers/it", 422, json={"gus": 0})
    office.call("fay", "PUT", "/approvers/it", 204, json={"ann": 0, "lea": 0, "cat": 0})
    id = office.to_the_chain("Servers", 9000)
    office.act("lea", "approve", id, 403)  # she has reviewed it
    office.act("cat", "approve", id)
    assert office.stage(id) == "countersigning"
    office.act("cat", "approve", id, 403)
    office.act("fay", "approve", id)
    assert books() == (18_050, 0, [False])

    office.act("ann", "cancel", id)
    assert (office.engine.get(id).status, books()) == ("completed", (0, 0, [True]))


def test_the_erp_is_called_at_its_rate_and_a_refusal_releases_the_money(office):
    ids = [office.to_the_chain("Paper", 25, supplier=supplier) for supplier in ["shady", *["paperco"] * 5]]
    office.call("paperco", "POST", "/webhooks/delivered", 202, json={"order_number": "PO-5", "event": "early"})
    for id in ids:
        office.act("bob", "approve", id)
    assert [office.stage(id) for id in ids] == ["rejected", *["delivery"] * 4, "ordering"]
    advance(office.engine, "1s")
    assert (office.stage(ids[-1]), books()) == ("paid", (400, 100, [False] * 5))


def test_the_two_approver_rule_is_proved():
    result = verify(purchase, time_limit="10m")
    assert (result.verdict, result.rules) == ("proved", ["two-approvers"])
