"""A manager's day: the inbox, claims, decisions, votes, and what happens when two people meet."""

from stagework import AsyncEngine
from tests.console import sample
from tests.console.browsing import press, text
from tests.console.sample import PEOPLE, buy, contract
from tests.support.fronts import Awaited


def causes(engine, case):
    return [event.cause for event in engine.history(case.id)]


def test_a_request_is_started_claimed_rejected_and_taken_back(engine, open_as):
    page = open_as("employee")
    assert "Nothing is waiting for you" in text(page)
    press(page, "Start a case")
    press(page, "Start Purchase request")
    assert page.get_by_label("Total").count() == 0
    page.get_by_label("Title").fill("A desk")
    page.get_by_label("Sales").check()
    page.get_by_label("Quantity").fill("2")
    page.get_by_label("Price").fill("225.10")
    press(page, "Start")
    assert "You started this case. A desk is now in Pricing." in text(page)
    engine.run_due()
    [case] = engine.list("purchases")
    assert (case.fields["total"], case.fields["team"], case.fields["why"]) == ("450.20", "sales", None)

    page = open_as("manager")
    assert "Team: Sales Quantity: 2 Price: 225.10 Review Purchase request Due in 7 days" in text(page, ".rows li")
    press(page, "Claim")
    assert engine.explain(case.id).tasks[0].holder == "manager"
    press(page, "Release")
    assert engine.explain(case.id).tasks[0].holder is None
    press(page.locator(".rows div"), "A desk")
    page.locator("summary", has_text="Reject").click()
    page.get_by_label("Reason").fill("Too dear")
    press(page, "Reject")
    assert "You chose “Reject”. A desk has ended in Rejected." in text(page, "[role=status]")
    assert engine.get(case.id).fields["reason"] == "Too dear"
    press(page, "Undo")
    assert "You undid “Reject”. A desk is now in Review." in text(page, "[role=status]")
    assert (engine.get(case.id).stage, engine.get(case.id).fields["reason"]) == ("review", None)


def test_a_decision_needs_neither_a_mouse_nor_a_script(engine, open_as):
    case = buy(engine)
    page = open_as("manager", java_script_enabled=False)
    for goal in "Skip to the content", "Sample: a desk", "Approve":
        for _ in range(15):
            page.keyboard.press("Tab")
            if text(page, ":focus").startswith(goal):
                break
        with page.expect_navigation():
            page.keyboard.press("Enter")
    assert engine.get(case.id).stage == "ordering"


def test_the_inbox_is_in_order_of_deadline_and_paged(engine, clock, open_as):
    contract(engine, "Undated")
    for n in range(31):
        contract(engine, f"Late {n}", due=f"2030-03-01T09:{n:02}:00Z")
    contract(engine, "Soon", due="2030-03-04T14:00:00Z")
    page = open_as("manager")
    assert page.locator(".cover bdi").all_inner_texts() == [f"Late {n}" for n in range(30)]
    assert "3 days overdue" in text(page, ".rows li:first-child")
    press(page, "Next page")
    assert page.locator(".band, .cover bdi").all_inner_texts() == [
        *("Overdue", "Late 30", "Due within a day", "Soon", "No deadline", "Undated")
    ]
    assert page.get_by_role("link", name="Next page").count() == 0


def test_blocked_actions_say_why_in_plain_words(engine, open_as):
    own, held, lease = buy(engine, by="manager"), buy(engine, by="manager"), contract(engine)
    engine.claim(held.id, actor=PEOPLE["director"])
    page = open_as("manager", f"/instances/{own.id}/task")
    assert text(page, ".blocked") == "Approve You are involved in this case, so someone else must do this."
    page.goto(f"instances/{held.id}/task")
    assert "Reject director has claimed this task." in text(page, ".blocked")
    assert page.locator("#actions button").count() == 0
    page = open_as("lawyer", f"/instances/{lease.id}/task")
    assert "Clear “Draft is linked” is not yet met. It is once “Link to the draft” is filled in." in text(
        page, ".blocked"
    )
    assert "Agree Only someone with the role manager can do this." in text(page, ".blocked")

    press(page.locator("#details"), "Edit")
    assert page.get_by_label("Value").count() == 0
    page.get_by_label("Link to the draft").fill("https://example.com/draft")
    press(page, "Save")
    page.get_by_label("High").check()
    press(page, "Clear")
    assert engine.history(lease.id)[-1].input == {"risk": "high"}


def test_votes_are_counted_and_a_task_can_be_handed_over(engine, open_as):
    lease, desk = contract(engine), buy(engine)
    page = open_as("manager", f"/instances/{lease.id}/task")
    press(page, "Vote: Agree")
    assert "You voted for “Agree”. Sample: a lease is still in Review. 1 of 2 votes." in text(page)
    page.goto(f"instances/{lease.id}/task")
    assert "You have voted. 1 of 2 votes so far: manager." in text(page, ".blocked")

    page.goto(f"instances/{desk.id}/task")
    press(page, "Claim")
    page.locator("summary", has_text="Hand over").click()
    page.get_by_label("Their id").fill("director")
    press(page, "Hand over")
    assert "You assigned “Review” to director." in text(page)
    page = open_as("operator", f"/instances/{desk.id}/task")
    press(page, "Release")
    assert "You released “Review”." in text(page)


def test_a_stale_decision_is_refused_and_what_was_typed_is_kept(engine, open_as):
    lease = contract(engine)
    page = open_as("manager", f"/instances/{lease.id}/task")
    page.locator("summary", has_text="Withdraw").click()
    page.get_by_label("Why").fill("Too small\nto matter")
    engine.edit(lease.id, {"value": "99000"}, actor=PEOPLE["director"])
    press(page, "Withdraw")
    alert = text(page, "[role=alert]")
    assert "This case changed while you had it open" in alert
    assert "director edited the details, just now Value: 99,000 (was 12,000.00)" in alert
    assert engine.get(lease.id).stage == "review"
    press(page, "Withdraw")
    assert engine.history(lease.id)[-1].input == {"why": "Too small\nto matter"}


def test_the_second_of_two_people_and_one_after_the_deadline_are_told_kindly(engine, clock, open_as):
    first, second = buy(engine), buy(engine, by="director")
    page = open_as("manager", f"/instances/{first.id}/task")
    engine.fire(first.id, "reject", actor=PEOPLE["director"])
    press(page, "Approve")
    assert "Someone else may have taken it or decided it already" in text(page)
    assert engine.get(first.id).stage == "rejected"

    page = open_as("lead", f"/instances/{second.id}/task")
    clock.jump("8d")
    assert "Its time in this stage has run out." in page.request.get(page.url).text()
    press(page, "Approve")
    assert "The deadline “Expire” passed" in text(page, "[role=alert]")
    assert engine.get(second.id).stage == "lapsed"


def test_sending_a_form_twice_does_it_once(engine, open_as):
    def send_twice(page, button):
        return page.get_by_role("button", name=button).evaluate("""async ({form}) => {
            const body = new URLSearchParams(new FormData(form));
            const send = () => fetch(form.getAttribute("action"), {method: "POST", body});
            return [...await Promise.all([send(), send()]), await send()].map(reply => reply.status);
        }""")

    page = open_as("manager", "/workflows/every-kind/start")
    assert send_twice(page, "Start") == [200] * 3
    [case] = engine.list("every-kind")
    page.get_by_label("Essay").fill("Second thoughts")
    press(page, "Start")
    assert "You had already sent this form" in text(page, "[role=alert]")
    page.goto(f"instances/{case.id}/edit")
    page.get_by_label("Essay").fill("Once")
    assert send_twice(page, "Save") == [200] * 3
    assert causes(engine, case) == ["start", "edit"]
    desk = buy(engine)
    page.goto(f"instances/{desk.id}/task")
    assert send_twice(page, "Approve") == [200] * 3
    assert causes(engine, desk) == ["start", "success", "action"]


def test_the_console_runs_on_an_async_engine_and_postgres(postgres_url, clock, loop, site, open_as):
    engine = AsyncEngine(postgres_url, [sample.contracts], clock=clock)
    awaited = Awaited(engine, loop)
    lease = contract(awaited)
    site.mount(engine)
    page = open_as("lead")
    press(page, "Sample: a lease")
    press(page, "Vote: Agree")
    for path in "instances", f"instances/{lease.id}", "workflows", "workflows/contracts", "incidents":
        assert page.goto(path).status == 200
    assert awaited.history(lease.id)[-1].cause == "vote"
    awaited.close()
