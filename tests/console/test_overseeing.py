"""Diagrams, lists, histories, incidents and repairs, and who may see them."""

from stagework import SYSTEM, Engine, Subscription, Workflow
from stagework.engine.calls import reading
from tests.console import sample
from tests.console.browsing import press, text
from tests.console.sample import PEOPLE, buy, contract


def names(page):
    return page.locator(".cover bdi").all_inner_texts()


def test_the_diagram_counts_cases_and_a_stage_lists_them(engine, clock, open_as):
    cases = [buy(engine, f"Desk {n}") for n in range(33)]
    clock.jump("3d")
    engine.fire(cases[0].id, "reject", actor=PEOPLE["manager"])
    page = open_as("operator", "/workflows/purchases")
    assert "Review Needs a person 32 3 days" in text(page, "table")
    press(page.locator("svg.stagework-diagram"), "Review, manual stage, 32 here, 3 days on average")
    assert names(page) == [f"Desk {n}" for n in range(32, 2, -1)]
    press(page, "Next page")
    assert names(page) == ["Desk 2", "Desk 1"]

    page = open_as("lawyer", "/workflows/purchases")
    assert "32" not in text(page)
    press(page.locator("table"), "Review")
    assert "No cases here" in text(page)


def test_a_case_shows_its_path_its_family_and_who_did_what(engine, supplier, open_as):
    cases = sample.two_weeks(engine, supplier)
    page = open_as("operator", "/instances")
    page.get_by_role("searchbox").fill("C-1001")
    press(page, "Find")
    assert page.url.endswith(cases["signing"])
    assert page.locator(".stage.current").get_attribute("data-stage") == "signing"
    assert page.locator('.arrow.taken[data-from="review"]').get_attribute("data-to") == "signing"
    assert "Collect waits for anyone with the role legal. 2 cases that it started are in progress." in text(
        page, "#next"
    )
    assert "It moves to In force once every task is done." in text(page, "#next")
    history = text(page, "#history")
    for line in "It started 2 related cases.", "director chose “Agree”", "Within this year's budget.", "Risk: Low":
        assert line in history
    press(page.locator("#children"), "Example Ltd")
    assert "Part of Sample: office lease" in text(page)
    page.goto(f"instances/{cases['review']}")
    assert "It moves to Lapsed in 17 hours, unless it has moved on." in text(page, "#next")


def test_a_long_history_is_read_a_page_at_a_time(engine, open_as, monkeypatch):
    lease = contract(engine)
    for n in range(1, 400):
        engine.edit(lease.id, {"value": n}, actor=SYSTEM)
    limits, history = [], reading.history
    monkeypatch.setattr(reading, "history", lambda *args, **how: limits.append(how["limit"]) or history(*args, **how))
    page = open_as("employee", f"/instances/{lease.id}")
    assert sum(limits) < 400
    assert "400 events" in text(page, "#history header")
    assert page.locator(".timeline .facts").all_inner_texts() == [f"Value: {n}" for n in range(399, 369, -1)]
    press(page, "Older")
    assert text(page, ".timeline li:first-child .facts") == "Value: 369"
    page.goto(f"instances/{lease.id}?before=3")
    assert "employee started this case" in text(page, ".timeline li:last-child")
    assert page.get_by_role("link", name="Older").count() == 0


def test_incidents_are_grouped_and_retried_one_or_all(engine, supplier, open_as):
    supplier.is_down = True
    stuck = [buy(engine, f"Pens {n}", "5.00") for n in range(3)]
    page = open_as("employee", f"/instances/{stuck[0].id}")
    assert "This case is stuck." in text(page)
    assert "supplier.example" not in page.content()
    for path in "incidents", f"instances/{stuck[0].id}/repair":
        assert page.goto(path).status == 403
        assert "Only someone with the role operator can do this." in text(page)

    page = open_as("operator", "/incidents")
    assert "Purchase request: Ordering 3 cases ConnectionError: supplier.example did not answer" in text(page)
    assert "raise ConnectionError" in text(page, "pre")
    supplier.is_down = False
    press(page, "Try the example first")
    engine.run_due()
    assert len(supplier.orders) == 1
    page.goto("incidents")
    press(page, "List them")
    assert len(names(page)) == 2
    page.goto("incidents")
    press(page, "Try all 2 again")
    assert "2 cases get another try." in text(page)
    assert "Nothing is stuck" not in text(page)  # which is not known until they have run
    engine.run_due()
    page.reload()
    assert text(page).startswith("Incidents Nothing is stuck")
    assert engine.counts("purchases") == {"ordered": 3}


def test_a_failing_subscription_is_among_the_incidents(engine, sqlite_url, open_as):
    with Engine(sqlite_url, subscriptions=[Subscription("<b>erp", run=lambda event: 1 / 0)]) as subscriber:
        subscriber.run_due()
        buy(engine, "Pens", "5.00")
        subscriber.run_due()
    shown = text(open_as("operator", "/incidents"))
    assert "The subscription <b>erp is failing. ZeroDivisionError" in shown and "Nothing is stuck" not in shown


def test_an_operator_resets_moves_and_stops_a_case(engine, open_as):
    lease = contract(engine, draft="https://example.com/")
    engine.fire(lease.id, "clear", {"risk": "low"}, actor=PEOPLE["lawyer"])
    page = open_as("operator")

    def unfold(title):
        page.goto(f"instances/{lease.id}/repair")
        page.locator("summary", has_text=title).click()
        return page.locator("details[open]")

    press(unfold("Reset “Legal check”"), "Reset")
    assert engine.get(lease.id).activities["legal-check"] == "active"
    form = unfold("Move the case")
    form.get_by_label("To the stage").select_option(label="Signing")
    form.get_by_label("Why").fill("Agreed by phone")
    press(form, "Move the case")
    assert "You moved this case by hand. Sample: a lease is now in Signing." in text(page)
    assert "Agreed by phone" in text(page, "#history")
    form = unfold("Stop the case")
    form.get_by_label("Why").fill("Withdrawn")
    press(form, "Stop the case")
    assert engine.get(lease.id).status == "aborted"
    assert "Stopped in Signing" in text(page)


def test_a_case_of_an_earlier_version_is_shown_and_decided(engine, sqlite_url, clock, site, open_as):
    lease = contract(engine)
    stages = [{"name": "triage", "actions": [{"name": "file", "to": "filed"}]}, {"name": "filed"}]
    newer = Workflow.from_dict({"name": "contracts", "stages": stages})
    with Engine(sqlite_url, [newer], clock=clock) as later:
        site.mount(later)
        page = open_as("lead", "/workflows/contracts")
        assert "Review Of an earlier version 1" in text(page, "table")
        press(page.locator("table"), "Review")
        press(page, "Sample: a lease")
        press(page, "See the actions")
        press(page, "Vote: Agree")
    assert engine.history(lease.id)[-1].cause == "vote"
