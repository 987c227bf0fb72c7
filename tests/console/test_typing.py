"""Text as keyboards and pasting really give it."""
# ruff: noqa: RUF001

import pytest

from stagework import Action, Field, Stage, Workflow
from stagework.web.console.single_values import advice
from tests.console.browsing import press, text
from tests.console.test_forms import control
from tests.console.test_locales import times
from tests.console.test_people import office, people  # noqa: F401
from tests.support.office import LEASE, PEOPLE, contract


@pytest.mark.parametrize(
    ("header", "typed", "number"),
    [
        ("ja", "１２，５００．５", "12500.5"),
        ("ja", "－３", "-3"),
        ("ja", "ー１、２００。５", "-1200.5"),
        ("ja", "１，５", None),
        ("ja", "5²", None),
        ("ja", "1万", None),
        ("de", "\u202a1\u2007200,50\u202c\u200b", "1200.50"),
        ("de", "1\t2", None),
    ],
)
def test_a_number_is_read_as_it_looks_or_refused(header, typed, number):
    assert times(header).read_number(typed) == number


def test_figures_and_links_are_tidied_and_free_text_is_not(engine, open_as):
    page = open_as("employee", "/workflows/every-kind/start", locale="ja-JP")
    line = "Ａ\u00a0\u200bＢ，"
    typed = {
        "line": line,
        "numbers": "１\n２，０００",
        "length": "３ｈ\u3000３０ｍ",
        "link": "https://example.com/a\u200b",
    }
    for name, value in typed.items():
        control(page, name).fill(value)
    press(page, "Start")
    [case] = engine.list()
    assert [case.fields[name] for name in typed] == [line, [1, 2000], "PT3H30M", "https://example.com/a"]


def test_a_pasted_name_finds_its_person_wherever_one_is_asked_for(open_as, office):  # noqa: F811
    pasted = "\u200eDan \u00a0Roy\u200b"
    page = open_as("u1", "/workflows/contract/start")
    page.get_by_label("Title").fill("Lease")
    page.locator("textarea").fill(pasted)
    press(page, "Start")
    assert office.list()[0].fields["signers"] == ["u5"]

    id = office.start(contract, LEASE, actor=PEOPLE["u1"]).id
    page = open_as("u2", f"/instances/{id}/task")
    page.locator("summary", has_text="Hand over").click()
    page.get_by_label("Their name").fill(pasted)
    press(page, "Hand over")
    assert [task.id for task in office.inbox(PEOPLE["u5"])] == [id]

    page = open_as("u2", "/stand-in")
    page.get_by_label("Who stands in").fill(pasted)
    press(page, "Save")
    assert office.stand_in("u2").to == "u5"


@pytest.mark.parametrize(
    ("to", "since", "until", "named"),
    [
        ("Max Müller", "", "", "stand-in"),
        ("Dan Roy", "", "2020-01-01T10:00", "“Until”"),
        ("Dan Roy", "2040-01-02T10:00", "2040-01-01T10:00", "“From”"),
    ],
)
def test_a_stand_in_is_refused_in_the_words_of_the_form(open_as, office, to, since, until, named):  # noqa: F811
    page = open_as("u2", "/stand-in", locale="de-DE")  # a tab of its own, since what was refused stays as a draft
    typed = {"#to": to, "#since": since, "#until": until}
    for selector, value in typed.items():
        page.fill(selector, value)
    press(page, "Save")
    assert named in text(page, ".notice") and "`" not in text(page, ".notice")
    assert {selector: page.input_value(selector) for selector in typed} == typed
    assert office.stand_in("u2") is None


def test_a_whole_bound_is_shown_without_decimals():
    stages = [Stage("open", actions=[Action("close", to="closed")]), Stage("closed")]
    flow = Workflow("w", fields=[Field("n", type=float, validation={"min": 0.0, "max": 2.5})], stages=stages)
    assert "from 0 to 2,5" in advice(flow.graph.fields["n"].shape, times("de"))
