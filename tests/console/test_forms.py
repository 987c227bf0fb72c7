"""Every kind of value goes into a form and comes back as it was meant."""

from dataclasses import dataclass
from datetime import date

import pydantic

from stagework import SYSTEM, Action, Activity, Engine, F, Field, Refused, Stage, Transition, Workflow
from stagework.values.shapes import KINDS
from tests.console import sample
from tests.console.browsing import press, text
from tests.console.sample import PEOPLE, contract

UUID = "12345678-1234-5678-1234-567812345678"
# By control: what is typed, and what is stored for someone in Berlin.
TYPED = {
    "line": (" As typed ", "As typed"),
    "essay": ("\nTwo\nlines", "\nTwo\nlines"),
    "link": ("https://example.com/a?b=c", "https://example.com/a?b=c"),
    "ratio": ("-0.25", -0.25),
    "whole": ("7", 7),
    "money": ("12345678901234567890.10", "12345678901234567890.10"),
    "share": ("0", 0),
    "day": ("2030-12-24", "2030-12-24"),
    "moment": ("2030-07-01T09:30", "2030-07-01T09:30:00+02:00"),
    "hour": ("17:45", "17:45:00"),
    "length": ("1h 30m", "PT1H30M"),
    "token": (UUID, UUID),
    "anything": ('{"a": [1, null]}', {"a": [1, None]}),
    "person": ("mia", {"kind": "person", "id": "mia"}),
    "owners": ("mia\nrole:legal", [{"type": "user", "id": "mia"}, {"type": "role", "role": "legal"}]),
    "record": ("42", {"type": "order", "id": "42"}),
    "records": ("order:1\ninvoice:2", [{"type": "order", "id": "1"}, {"type": "invoice", "id": "2"}]),
    "prices": ('{"tea": 2.5}', {"tea": 2.5}),
    "numbers": ("1\n\n 2 ", [1, 2]),
}


def control(page, name):
    return page.locator(f'[name="field.{name}"]')


def in_berlin(open_as, path):
    """The first page tells the server the browser's zone, and loads again."""
    page = open_as("employee", path, timezone_id="Europe/Berlin")
    page.get_by_text("Times are in Europe/Berlin.").wait_for()
    return page


def test_the_sample_has_every_family_of_shape():
    shapes = [node.shape for node in sample.every_kind.graph.fields.values()]
    assert {shape.rules.noun for shape in shapes} == {kind.noun for kind in KINDS.values() if kind.is_declarable}


def test_every_kind_is_typed_stored_and_shown(engine, open_as):
    page = in_berlin(open_as, "/workflows/every-kind/start")
    for name, (typed, _) in TYPED.items():
        control(page, name).fill(typed)
    page.get_by_role("group", name="Flag").get_by_label("No", exact=True).check()
    page.get_by_label("Floor").select_option(label="0")
    for choice in "Large", "Red", "Blue":
        page.get_by_label(choice).check()
    control(page, "part.label").fill("Lid")
    for _ in range(2):
        page.get_by_role("button", name="Add a row").click()
    control(page, "parts[0].label").fill("Bolt")
    page.get_by_role("group", name="Row 3").get_by_label("Label").fill("Nut")
    page.get_by_role("group", name="Row 3").get_by_label("Count").fill("4")
    press(page, "Start")

    [case] = engine.list("every-kind")
    assert case.fields == {name: stored for name, (_, stored) in TYPED.items()} | {
        "scan": None,
        "flag": False,
        "floor": 0,
        "size": "large",
        "colours": ["red", "blue"],
        "part": {"label": "Lid"},
        "parts": [{"label": "Bolt"}, {"label": "Nut", "count": 4}],
    }
    details = text(page, "#details")
    for shown in "Moment 1 Jul 2030, 09:30", "Flag No", "Length 1 hour 30 minutes", "Share 0%", "Record Order 42":
        assert shown in details
    assert "12,345,678,901,234,567,890.10" in details

    press(page.locator("#details"), "Edit")
    press(page, "Save")
    assert len(engine.history(case.id)) == 1
    page.goto(f"instances/{case.id}/edit")
    for name in [*TYPED, "part.label", "parts[0].label"]:
        control(page, name).fill("")
    press(page, "Save")
    left = {name: value for name, value in engine.get(case.id).fields.items() if value not in (None, [])}
    assert left.keys() == {"flag", "floor", "size", "colours", "parts"}
    assert left["parts"] == [{"label": "Nut", "count": 4}]


def test_faults_stand_beside_their_controls_with_what_was_typed(engine, open_as):
    page = in_berlin(open_as, "/workflows/every-kind/start")
    wrong = {
        "whole": ("11", "Enter a whole number from 1 to 10."),
        "money": ("1,50", "Write it like 1,234.50."),
        "moment": ("2030-03-31T02:30", "The clocks in Europe/Berlin skip that time."),
        "length": ("soon", "such as 3 days"),
        "anything": ("{oops", "not valid JSON"),
        "numbers": ("1\ntwo", "Enter a whole number."),
        "parts[0].count": ("1.5", "Enter a whole number."),
        "parts[0].label": ("", "Fill this in."),
    }
    for name, (typed, _) in wrong.items():
        control(page, name).fill(typed)
    control(page, "essay").fill("Kept")
    page.get_by_label("Green").check()
    press(page, "Start")
    assert "Nothing was saved" in text(page, "[role=alert]")
    assert page.locator("[aria-invalid]").count() == len(wrong)
    for name, (typed, fault) in wrong.items():
        assert control(page, name).input_value() == typed
        assert fault in text(page, f'[id="{control(page, name).get_attribute("aria-describedby").split()[-1]}"]')
    assert page.locator("[autofocus]").get_attribute("name") == "field.whole"
    assert control(page, "essay").input_value() == "Kept"
    assert page.get_by_label("Green").is_checked()
    assert engine.list("every-kind") == []


def test_what_is_left_empty_or_untouched_keeps_its_exact_value(engine, open_as):
    rows = [{"_key": "a", "label": "Bolt", "count": 1}]
    given = {"line": "Old", "moment": "2030-07-01T09:30:59.5+05:45", "parts": rows}
    case = engine.start("every-kind", given, actor=PEOPLE["employee"])
    page = open_as("employee", f"/instances/{case.id}/task")
    assert control(page, "moment").input_value() == "2030-07-01T03:45"
    control(page, "line").fill("")
    page.get_by_label("Yes").check()
    press(page, "Revise")
    assert engine.get(case.id).fields == case.fields | {"flag": True}
    page.goto(f"instances/{case.id}/edit")
    control(page, "parts[0].count").fill("2")
    press(page, "Save")
    assert engine.history(case.id)[-1].changes == {"parts": [{"_key": "a", "label": "Bolt", "count": 2}]}


def test_a_second_try_at_an_edit_keeps_a_colleagues_change(engine, open_as):
    lease = contract(engine)
    page = open_as("manager", f"/instances/{lease.id}/edit")
    page.get_by_label("Value").fill("much")
    engine.edit(lease.id, {"title": "Renamed"}, actor=SYSTEM)
    press(page, "Save")
    assert "This case changed while you had it open" in text(page, "[role=alert]")
    assert page.get_by_label("Title").input_value() == "Renamed"
    page.get_by_label("Value").fill("5")
    press(page, "Save")
    assert engine.get(lease.id).fields == lease.fields | {"title": "Renamed", "value": "5"}


def test_fields_that_share_a_name_are_edited_apart(sqlite_url, site, open_as):
    note = Field("note", type=str, editable=True)
    check = Activity("check", fields=[note], actions=[Action("pass", status="done")])
    stages = [Stage("open", activities=[check], transitions=[Transition("closed")]), Stage("closed")]
    with Engine(sqlite_url, [Workflow("notes", fields=[note], stages=stages)]) as engine:
        site.mount(engine)
        id = engine.start("notes").id
        page = open_as("operator", f"/instances/{id}/edit")
        forms = {title: page.locator("form", has_text=title) for title in ("Details", "Check")}
        for title, form in forms.items():
            form.get_by_label("Note").fill(f"In {title}")
        for form in forms.values():  # saving one keeps what was typed in the other
            press(form, "Save")
        case = engine.get(id)
    assert (case.fields, case.activity_fields) == ({"note": "In Details"}, {"check": {"note": "In Check"}})


def test_a_data_classs_own_rules_and_an_actions_refusal_reach_the_form(sqlite_url, site, open_as):
    @dataclass
    class Leg:
        to: str
        day: date | None

    @dataclass
    class Wishes:
        meal: str | None
        seat: str = "any"

    class Trip(pydantic.BaseModel):
        code: str = pydantic.Field(pattern="^[A-Z]+$")
        legs: list[Leg]
        notes: list[str]
        extras: dict[str, int]
        wishes: Wishes

    def book(trip):
        raise Refused("No seats are left.")

    stages = [Stage("open", actions=[Action("book", run=book, to="booked")]), Stage("booked")]
    with Engine(sqlite_url, [Workflow("trips", data=Trip, stages=stages)]) as engine:
        site.mount(engine)
        page = open_as("employee", "/workflows/trips/start")
        control(page, "code").fill("abc")
        control(page, "legs[0].to").fill("Oslo")
        press(page, "Start")
        assert "pattern" in text(page, ".control:has([aria-invalid]) .fault")
        control(page, "code").fill("ABC")
        press(page, "Start")
        assert engine.list("trips")[0].data == Trip(
            code="ABC", legs=[Leg("Oslo", None)], notes=[], extras={}, wishes=Wishes(None)
        )
        press(page, "See the actions")
        press(page, "Book")
        assert text(page, "[role=alert]") == "Nothing was saved. No seats are left."


def test_defaults_are_shown_a_fault_is_at_its_row_and_commas_part_people(sqlite_url, site, open_as):
    class Line(pydantic.BaseModel):
        code: str = pydantic.Field(pattern="^[A-Z]+$")

    class Order(pydantic.BaseModel):
        lines: list[Line]
        reviewers: list[str]
        copies: int = 2
        wrapped: bool | None = True

    fields = [Field("copies", input=True), Field("wrapped", input=True)]
    stages = [Stage("open", by=F.reviewers, actions=[Action("pass", to="done")]), Stage("done")]
    with Engine(sqlite_url, [Workflow("orders", data=Order, fields=fields, stages=stages)]) as engine:
        site.mount(engine)
        page = open_as("employee", "/workflows/orders/start")
        assert control(page, "copies").input_value() == "2" and page.get_by_label("Yes").is_checked()
        page.get_by_label("No answer").check()
        control(page, "reviewers").fill("mia, bob")
        for code in "A", "b":  # after a first row that stays empty
            page.get_by_role("button", name="Add a row").click()
            page.keyboard.type(code)
        press(page, "Start")
        assert text(page, ".row:has(.fault)") == "Row 2 Remove row 2 Code That does not follow the expected pattern."
        page.get_by_role("button", name="Remove row 2").click()
        press(page, "Start")
        assert engine.list()[0].data == Order(lines=[Line(code="A")], reviewers=["mia", "bob"], wrapped=None)
