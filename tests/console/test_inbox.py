"""Working through an inbox: its views and pages, the next task, many at once, and changes that come by themselves."""

import json

import pytest
from starlette.testclient import TestClient

from stagework import SYSTEM, Actor, Forbidden
from stagework.web import create_app
from stagework.web.console import listing
from tests.console.browsing import PHONE, press, refresh, text
from tests.console.sample import PEOPLE, buy, contract
from tests.console.test_overseeing import names


def desks(engine, count):
    rows = [
        {"title": f"Desk {n}", "team": ("design", "sales")[n % 2], "quantity": 1, "price": 200 + n, "why": None}
        for n in range(count)
    ]
    started = engine.start_many("purchases", rows, actor=PEOPLE["employee"])
    engine.run_due()
    return [one.id for one in started]


def test_a_view_keeps_its_filters_order_and_place(engine, open_as, monkeypatch):
    desks(engine, 70)
    contract(engine)
    monkeypatch.setattr(listing, "COUNTED_PAGES", 2)
    page = open_as("manager", "/?workflow=purchases")
    assert text(page, "#total").startswith("More than 60")
    press(page, "Count them")
    assert text(page, "#total").startswith("70 tasks")
    page.get_by_label("Order").select_option(label="Price, highest first")
    page.get_by_text("More filters").click()
    page.get_by_label("Team", exact=True).select_option(label="Sales")
    page.get_by_label("Price from").fill("204")
    press(page, "Find")
    assert names(page) == [f"Desk {n}" for n in range(69, 10, -2)] and text(page, "#total").startswith("33 tasks")
    press(page, "Next page")
    press(page.locator(".tasks li > div"), "Desk 7")
    press(page, "Approve")
    assert names(page) == ["Desk 9", "Desk 5"] and text(page, "#total").startswith("32 tasks · Page 2")
    press(page, "Previous page")

    page.set_viewport_size(PHONE)
    page.get_by_role("button", name="Claim Desk 21").scroll_into_view_if_needed()
    press(page, "Claim Desk 21")
    assert page.evaluate("scrollY") > 2_000 and text(page, ":focus").startswith("Desk 21")
    page.goto("?of=purchases&workflow=contracts&stage=pricing&min.price=1")
    assert names(page) == ["Sample: a lease"]


def test_a_decision_leads_to_the_next_task_and_a_slow_double_click_does_not_decide_it(engine, open_as):
    ids = desks(engine, 3)
    page = open_as("manager")
    press(page, "Work through them")
    press(page, "Skip this one")
    # The pages' clock stands still, so the second click comes in time however slow this machine is.
    page.route(
        "**/console.js*",
        lambda route: route.fulfill(
            body="Date.now = () => 1; setTimeout = () => {};" + route.fetch().text(), content_type="text/javascript"
        ),
    )
    page.reload()
    press(page, "Approve")
    assert text(page, "h1") == "Desk 2" and "Desk 1 is now in Ordering." in text(page, "[role=status]")
    spot = page.evaluate("JSON.parse(sessionStorage['stagework:click'])")
    assert page.evaluate("({x, y}) => document.elementFromPoint(x, y).className", spot) == "shield"
    page.unroute("**/console.js*")
    page.reload()
    assert page.locator("[role=status]").count() == 0
    press(page, "Approve")
    assert names(page) == ["Desk 0"]
    assert [engine.get(id).stage for id in ids] == ["review", "ordering", "ordering"]


def test_many_are_decided_at_once_each_as_its_row_showed_it(engine, open_as):
    ids = desks(engine, 6)
    page = open_as("manager")
    for key in "jxjxjx":
        page.keyboard.press(key)
    engine.edit(ids[1], {"price": "9000"}, actor=SYSTEM)
    engine.fire(ids[2], "reject", actor=PEOPLE["director"])
    press(page, "Approve")
    assert "You chose “Approve” for 1 task. Nothing was saved for 2 tasks. Desk 1 It has changed" in text(page)
    assert "Desk 2 It is no longer waiting for you." in text(page)
    press(page, "Back to the list")
    contract(engine)
    page.reload()
    page.get_by_label("Choose all").check()
    page.get_by_label("Choose Desk 5").uncheck()
    press(page, "Reject")
    page.get_by_label("Reason").fill("Not this year")
    press(page, "Reject")
    assert text(page, "[role=status]") == "You chose “Reject” for 3 tasks."
    assert text(page, ".rows") == "Sample: a lease This task does not offer you “Reject”."
    reasons = [engine.get(id).fields["reason"] for id in ids]
    assert reasons == [None, "Not this year", None, "Not this year", "Not this year", None]


def test_an_open_inbox_follows_changes_and_keeps_the_choice_of_unchanged_rows(engine, open_as):
    ids = desks(engine, 3)
    page = open_as("manager")
    for key in "jjxjxk":
        page.keyboard.press(key)
    engine.fire(ids[0], "reject", actor=PEOPLE["director"])
    engine.edit(ids[2], {"price": "9000"}, actor=SYSTEM)
    buy(engine, "New")
    page.get_by_role("link", name="New").wait_for()
    assert names(page) == ["Desk 1", "Desk 2", "New"] and text(page, ":focus").startswith("Desk 1")
    assert [box.is_checked() for box in page.locator("[name=pick]").all()] == [True, False, False]
    page.context.clear_cookies(name="who")
    refresh(page)
    assert "Please sign in." in text(page, "#trouble") and len(names(page)) == 3


def test_someone_who_is_barred_cannot_take_the_task_from_the_others(engine, open_as):
    own = buy(engine, by="manager")
    for path in "/", f"/instances/{own.id}/task":
        assert open_as("manager", path).get_by_role("button", name="Claim").count() == 0
    with pytest.raises(Forbidden):
        engine.claim(own.id, actor=PEOPLE["manager"])


def test_each_row_of_a_case_opens_its_own_task(engine, site, open_as):
    contract(engine, draft="https://example.com/")
    both = Actor("both", ["manager", "legal"])
    site.mount(engine, {"both": both})
    for title in "Budget", "Legal check":
        page = open_as("both")
        press(page.locator(".tasks li > div"), title)
        assert page.locator("#actions h2").first.inner_text() == title


def test_a_decision_on_many_reaches_no_other_tenant_and_refuses_what_is_no_choice(engine):
    data = {"title": "Theirs", "team": "sales", "quantity": 1, "price": 500, "why": None}
    id = engine.start("purchases", data, tenant="other").id
    engine.run_due()
    client = TestClient(create_app(engine, lambda request: PEOPLE["lead"]))
    pick = json.dumps([id, "review", None, engine.get(id).etag, ["approve"], "A guess"])
    for status, picks in (409, [pick]), (422, []), (422, ["[1]"]):
        reply = client.post("/decide", data={"once": "1", "action": "approve", "pick": picks})
        assert (reply.status_code, "Theirs" in reply.text, engine.get(id).stage) == (status, False, "review")
