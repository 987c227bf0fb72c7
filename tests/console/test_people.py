"""Names, pickers, chains and stand-ins, in a browser."""

import re

import pytest

from stagework import Action, Engine, Field, Stage, Var, Workflow
from stagework.testing import advance
from tests.console.browsing import press, text
from tests.support.office import LEASE, PEOPLE, Counted, contract


@pytest.fixture
def people():
    return Counted()


@pytest.fixture
def office(open_as, site, sqlite_url, clock, people):
    with Engine(sqlite_url, [contract], clock=clock, people=people) as engine:
        site.mount(engine, PEOPLE)
        yield engine


def test_people_are_picked_by_name(open_as, office):
    page = open_as("u1", "/workflows/contract/start")
    page.get_by_label("Title").fill("Lease")
    page.locator("textarea").fill("cat diaz")
    finder = page.get_by_label("Find a person for Signers")
    finder.fill("dan")
    page.wait_for_selector("option[value='Dan Roy (u5)']", state="attached")
    finder.fill("Dan Roy (u5)")
    page.get_by_label("Contact").fill("Sam Kim")
    press(page, "Start")
    assert "Choose one of Sam Kim (u6), Sam Kim (u7)." in text(page, ".fault")
    page.get_by_label("Contact").fill("Sam Kim (u7)")
    press(page, "Start")
    [started] = office.list()
    assert (started.fields["signers"], started.fields["contact"]["id"]) == (["u4", "u5"], "u7")
    assert "Signers Cat Diaz Dan Roy Contact Sam Kim" in text(page, "#details")
    assert "Manager waits for Max Müller." in text(page, "#next")


def test_a_stand_in_acts_and_a_part_in_a_chain_is_handed_over_and_taken_back(open_as, office, people):
    id = office.start(contract, LEASE, actor=PEOPLE["u1"]).id
    page = open_as("u2")
    press(page, "Your stand-in")
    page.get_by_label("Who stands in").fill("Dan Roy")
    press(page, "Save")
    assert "Dan Roy stands in" in text(page)
    page = open_as("u5")
    press(page.locator(".tasks li > div"), "Lease")
    press(page, "Endorse")

    page = open_as("u3", f"/instances/{id}/task")
    assert "Dan Roy chose “Endorse” on behalf of Max Müller" in text(page)
    page.locator("summary", has_text="Hand over").click()
    page.get_by_label("Their name").fill("u6")
    press(page, "Hand over")
    page = open_as("u3", f"/instances/{id}/task")
    assert text(page, ".parts") == "Bea <b>Bold</b>: asked now, through Sam Kim Cat Diaz: asked later"
    press(page, "Take back")
    press(page, "Vote: Sign")

    people.asked.clear()
    page = open_as("u2", f"/instances/{id}")
    assert text(page, ".parts") == "Bea <b>Bold</b>: voted for “Sign” Cat Diaz: asked now"
    assert len(people.asked) == len(set(people.asked))
    people.is_down = True
    assert "u5 chose “Endorse” on behalf of u2" in text(open_as("u2", f"/instances/{id}"))


def test_an_operator_ends_anyones_stand_in_and_an_escalation_says_where_it_went(open_as, office):
    id = office.start(contract, LEASE, actor=PEOPLE["u1"]).id
    office.delegate("u2", "u5")
    assert "This is not open to you" in text(open_as("u1", "/stand-in?person=u2"))
    page = open_as("ops", "/stand-in")
    page.get_by_label("Who is away").fill("Max Müller")
    press(page, "Show their stand-in")
    press(page, "End it")
    assert office.stand_in("u2") is None
    advance(office, "2d")
    assert "“Manager” went to Bea <b>Bold</b>" in text(open_as("u1", f"/instances/{id}"), "#history")


def test_a_stuck_case_says_what_to_do_even_to_an_operator_from_whom_a_field_is_hidden(open_as, site, sqlite_url):
    def pay(fields):
        raise ValueError(fields["iban"])

    stages = [Stage("review", by=Var.starter.manager, actions=[Action("approve", to="paying")])]
    stages += [Stage("paying", run=pay, on_success="paid"), Stage("paid")]
    payment = Workflow("payment", fields=[Field("iban", type=str, visible=["finance"])], stages=stages)
    with Engine(sqlite_url, [payment], people=PEOPLE.values()) as engine:
        site.mount(engine, PEOPLE)
        id = engine.start(payment, {"iban": "DE02"}, actor=PEOPLE["ops"]).id
        page = open_as("ops", f"/instances/{id}")
        assert "Nobody can do its task" in text(page, ".notice.bad")
        assert not re.search("anyone|step failed", text(page))
        engine.assign(id, "u2", actor=PEOPLE["ops"])
        engine.fire(id, "approve", actor=PEOPLE["u2"])
        engine.run_due()
        for path in (f"/instances/{id}", "/instances", "/incidents"):
            shown = text(open_as("ops", path))
            assert ("handler-failed" in shown, "stagework show" in shown, "DE02" in shown) == (True, True, False)
