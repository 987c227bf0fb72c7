"""A case's page: what it waits for, its decisions and branches, what is new, and finding it by its name."""

import pytest

from stagework import SYSTEM, Action, Activity, Engine, Field, Retry, Stage, Transition, Workflow
from tests.console import office
from tests.console.browsing import press, refresh, text
from tests.console.office import PEOPLE
from tests.console.test_overseeing import names


@pytest.fixture
def orders(open_as, site, sqlite_url, clock):
    with Engine(sqlite_url, office.WORKFLOWS, clock=clock, people=[*PEOPLE.values()]) as engine:
        site.mount(engine, PEOPLE)
        yield engine


def test_it_says_what_it_waits_for_from_whom_and_until_when(orders, open_as):
    id = office.start(orders)
    assert text(open_as("ann", f"/instances/{id}"), "#next li") == (
        "Manager waits for Max Müller. Due by 6 Mar 2030, 09:00 "
        "It goes to someone else in 2 days, unless it has moved on. 6 Mar 2030, 09:00"
    )
    blocked = text(open_as("max", f"/instances/{id}/task"), ".blocked")
    assert "when “Amount” is less than 1,000 and the person who acts is not the starter." in blocked

    page = open_as("ann", f"/instances/{office.at_the_board(orders)}")
    assert "$" not in page.locator(".drawing").text_content()
    assert text(page, ".parts") == "Bea Roy: voted for “Approve” Dee Okafor: asked now"
    assert (
        text(page, "#approvals li")
        == "Manager: Max Müller chose “Endorse” 4 Mar 2030, 09:00 Board: now with Dee Okafor"
    )


def test_branches_show_their_progress_and_many_children_take_little_room(orders, open_as):
    id = office.in_reviews(orders, cleared=35, suppliers=[f"Supplier {n}" for n in range(40)])
    orders.comment(id, "Nearly there", actor=PEOPLE["max"])
    orders.fire(orders.list(office.legal)[0].id, "clear", actor=PEOPLE["lea"])
    page = open_as("ann", f"/instances/{id}")
    assert "It waits for its branches: 36 of 41 complete." in text(page, "#next")
    assert "Legal review 1 of 1 complete Quote 35 of 40 complete" in text(page, "#children")
    assert "Supplier 35 Quote · waits for anyone with the role manager" in text(page, "#children li:first-child")
    assert page.locator("#history a").all_inner_texts() == [
        "Legal review: “Sample: laptops” ended in Cleared",
        "35 related cases ended",
    ]
    orders.abort(id, "No budget")
    page.reload()
    press(page.locator("#children"), "Supplier 35")
    assert "It was stopped because the case that started it was." in text(page, "#history")


def test_what_is_new_is_shown_once_and_arrives_while_a_page_is_open(orders, open_as):
    id = office.start(orders)
    page = open_as("max", f"/instances/{id}")
    assert page.locator(".news").count() == 0
    orders.edit(id, {"amount": "20000"}, actor=SYSTEM)
    orders.comment(id, "Prices rose", actor=PEOPLE["ann"])
    page.reload()
    assert "Amount: 20,000 (was 18,400.00) Ann Lee commented, just now Prices rose" in text(page, ".news")
    page.reload()
    page.get_by_label("Add a comment").fill("Half typed")
    orders.edit(id, {"note": "Urgent"}, actor=PEOPLE["ann"])
    refresh(page)
    assert "Prices rose" not in text(page, ".news") and "Note Urgent" in text(page, "#details")
    assert page.get_by_label("Add a comment").input_value() == "Half typed"

    press(page, "See the actions")
    orders.edit(id, {"amount": "90000"}, actor=SYSTEM)
    refresh(page)
    assert "While you had this page open" in text(page, "#news") and "Amount 20,000" in text(page, "#details")
    press(page, "Endorse")
    assert "Amount: 90,000 (was 20,000)" in text(page, "[role=alert]")
    assert orders.get(id).stage == "manager"


def test_an_undo_is_offered_while_it_is_valid_and_a_repair_says_only_what_it_did(sqlite_url, site, open_as):
    first, second = (Stage(name, actions=[Action("pass", to=to, undoable=True)]) for name, to in ("ab", "bc"))
    with Engine(sqlite_url, [Workflow("steps", stages=[first, second, Stage("c")])]) as engine:
        site.mount(engine, PEOPLE)
        id = engine.start("steps", actor=PEOPLE["ops"]).id
        page = open_as("ops", f"/instances/{id}/task")
        press(page, "Pass")
        engine.fire(id, "pass", actor=PEOPLE["max"])
        press(page, "Undo")
        assert engine.get(id).stage == "c" and "max chose “Pass”" in text(page, ".notice.info")
        press(page, "Undo")
        press(page, "Repair")
        page.locator("summary", has_text="Try again now").click()
        press(page, "Try again now")
        assert text(page, "[role=status]") == "Nothing needed to be done."
        assert text(open_as("ops", f"/instances/{'0' * 24}"), "h1") == "There is no such case"


def test_a_due_date_lasts_its_day_and_a_skipped_task_is_not_called_reopened(sqlite_url, clock, site, open_as):
    check = Activity("check", actions=[Action("fail", status="failed")])
    stages = [Stage("open", activities=[check], transitions=[Transition("done", when="false")]), Stage("done")]
    fields = [Field("remark", type="text", input=True), Field("by", type="dueDate", input=True)]
    with Engine(sqlite_url, [Workflow("checks", fields=fields, stages=stages)], clock=clock) as engine:
        site.mount(engine, PEOPLE)
        id = engine.start("checks", {"remark": "Fire doors", "by": "2030-03-04"}, actor=PEOPLE["ann"]).id
        for to in "active", "skipped", "active":
            if engine.get(id).activities["check"] == "active":
                engine.fire(id, "fail")
            engine.reset_activity(id, "check", to, actor=PEOPLE["ops"])
        page = open_as("ann", "/instances?find=fire doors")
        press(page, "Fire doors")
        assert "Due in 15 hours" in text(page, ".top")
        assert "ops opened “Check” again 4 Mar 2030, 09:00 ops skipped “Check”" in text(page, "#history")


def test_a_retry_is_awaited_in_plain_words_and_any_name_finds_its_case(sqlite_url, clock, site, open_as):
    fields = [Field("purpose", type="text", input=True), Field("page", type="subject", types=["article"], input=True)]
    stages = [
        Stage("paying", run=lambda fields: 1 / 0, retry=Retry(3, delay="1h"), on_success="paid"),
        Stage("paid"),
    ]
    with Engine(sqlite_url, [Workflow("claims", fields=fields, stages=stages)], clock=clock) as engine:
        site.mount(engine, PEOPLE)
        given = [{"purpose": "Taxi to\nthe fair " * 30}, {"page": {"type": "article", "id": "42"}}, {}]
        ids = [engine.start("claims", data, actor=PEOPLE["ann"]).id for data in given]
        engine.run_due()
        for id in ids:
            page = open_as("ann", f"/instances/{id}")
            name = text(page, "h1")
            assert "“Paying” failed, and gets attempt 2 in" in text(page, "#next")
            page.goto(f"instances?find={name}")
            assert names(page) == [name]
