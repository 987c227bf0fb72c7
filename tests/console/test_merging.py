"""Two people's edits of one case: what does not collide is merged, and what does is shown before it is saved."""

import shutil

import pytest

from stagework import SYSTEM
from tests.console.browsing import press, text
from tests.console.firefox import firefox
from tests.console.sample import PEOPLE, contract
from tests.console.test_forms import control

BOLT, NUT, PIN = ({"label": label, "count": n} for n, label in enumerate(["Bolt", "Nut", "Pin"], 1))


@pytest.fixture
def editing(engine, open_as):
    """`editing(**fields)` gives a case with its Edit page open, and a function for a colleague's edits."""

    def editing(**fields):
        id = engine.start("every-kind", fields, actor=PEOPLE["employee"]).id
        page = open_as("employee", f"/instances/{id}/edit")
        return id, page, lambda **changes: engine.edit(id, changes, actor=PEOPLE["director"])

    return editing


def test_parts_rows_lines_and_choices_are_merged(engine, editing):
    lid = {"label": "Lid", "count": 1}
    id, page, colleague = editing(part=lid, parts=[BOLT, NUT, PIN], numbers=[1, 2, 3], colours=["red"])
    control(page, "part.label").fill("Cap")
    control(page, "parts[1].count").fill("5")
    page.get_by_role("button", name="Remove row 3").click()
    page.get_by_role("button", name="Add a row").click()
    control(page, "parts[3].label").fill("Mine")
    control(page, "numbers").fill("1\n7\n2\n3")
    page.get_by_label("Blue").check()
    rows = [NUT | {"label": "Big nut"}, PIN, {"label": "Theirs"}]
    colleague(part=lid | {"count": 9}, parts=rows, numbers=[1, 2, 4], colours=["green"])
    press(page, "Save")
    fields = engine.get(id).fields
    assert fields["part"] == {"label": "Cap", "count": 9}
    assert fields["parts"] == [{"label": "Big nut", "count": 5}, {"label": "Theirs"}, {"label": "Mine"}]
    assert (fields["numbers"], fields["colours"]) == ([1, 7, 2, 4], ["green", "blue"])
    assert "Since you last looked director edited the details" in text(page, ".news")


def test_a_collision_saves_nothing_until_it_has_been_seen(engine, editing):
    id, page, colleague = editing(line="Old", parts=[BOLT, {"label": "Nut", "count": 2}])
    control(page, "line").fill("Mine")
    control(page, "parts[0].count").fill("5")
    page.get_by_role("button", name="Remove row 2").click()
    colleague(line="Theirs")
    theirs = colleague(parts=[{"label": "Nut", "count": 3}], essay="A note").fields
    press(page, "Save")
    assert engine.get(id).fields == theirs
    for change in "Line: Theirs (was Old)", "Essay: A note (was not set)":
        assert change in text(page, "[role=alert]")
    for note in "changed this to “Theirs”", "changed this row, which you had removed", "removed this row":
        assert note in text(page, ".collision")
    press(page, "Save")
    assert engine.get(id).fields == theirs | {"line": "Mine", "parts": [*theirs["parts"], BOLT | {"count": 5}]}


def test_a_change_is_not_put_into_a_row_that_may_be_another(engine, editing):
    id, page, colleague = editing(parts=[BOLT, BOLT | {"label": "Nut"}])
    control(page, "parts[0].count").fill("5")
    theirs = colleague(parts=[BOLT | {"label": "Big nut"}]).fields
    press(page, "Save")
    assert engine.get(id).fields == theirs and "removed this row" in text(page, ".collision")


def test_back_restores_only_what_was_typed(engine, editing):
    """Playwright runs Chromium without its back/forward cache."""
    id, page, colleague = editing(size="small", essay="Old", parts=[BOLT])
    page.get_by_role("button", name="Add a row").click()
    control(page, "parts[1].label").fill("Mine")
    press(page, "Inbox")
    colleague(size="large", essay="New", parts=[PIN, BOLT])
    page.go_back()
    assert page.get_by_label("Large").is_checked() and control(page, "essay").input_value() == "New"
    assert control(page, "parts[1].label").input_value() == "Mine" and "has not been saved" in text(page, ".draft")
    control(page, "line").fill("Title")
    press(page, "Save")
    fields = engine.get(id).fields
    assert (fields["size"], fields["essay"], fields["parts"]) == ("large", "New", [PIN, BOLT, {"label": "Mine"}])
    page.goto(f"instances/{id}/edit")
    assert page.locator(".draft").count() == 0


def test_start_back_start_makes_one_case(engine, open_as):
    page = open_as("employee", "/workflows/contracts/start")
    page.get_by_label("Title").fill("Lease")
    page.get_by_label("Value").fill("much")
    press(page, "Start")
    page.get_by_label("Value").fill("5")
    press(page, "Start")
    for steps in 1, 2:
        for _ in range(steps):
            page.go_back()
        assert "You have already sent this form." in text(page, ".draft")
        press(page, "Start")
        assert len(engine.list("contracts")) == 1
    page.goto("workflows/contracts/start")
    assert page.get_by_label("Title").input_value() == ""


def test_what_was_typed_is_shown_when_a_colleague_has_decided_first(engine, open_as):
    lease = contract(engine)
    page = open_as("lawyer", f"/instances/{lease.id}/task")
    page.locator("summary", has_text="Withdraw").click()
    page.get_by_label("Why").fill("A long explanation")
    engine.abort(lease.id, actor=SYSTEM)
    press(page, "Withdraw")
    assert text(page, "[role=alert]") == "Nothing was saved. What you had typed Why A long explanation"


def test_back_in_firefox_restores_only_what_was_typed(engine, site, tmp_path_factory):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Install Firefox (apt-get install firefox-esr).")
    id = engine.start("every-kind", {"size": "small", "essay": "Old"}, actor=PEOPLE["employee"]).id
    site.mount(engine, {None: PEOPLE["employee"]})
    with firefox(program, tmp_path_factory.mktemp("firefox")) as browser:
        browser.send("Navigate", url=site.home)  # which may load twice, to tell its time zone
        browser.send("Navigate", url=f"{site.home}instances/{id}/edit")
        browser.on("[name='field.line']", "ElementSendKeys", text="Mine")
        browser.send("Navigate", url=site.home)
        engine.edit(id, {"size": "large", "essay": "New"}, actor=PEOPLE["director"])
        browser.send("Back")
        assert browser.on("[name='field.essay']", "GetElementProperty", name="value") == "New"
        browser.on(".button.primary", "ElementClick")
        browser.send("SetTimeouts", implicit=30_000)
        assert "You edited the details." in browser.on("#confirmation", "GetElementText")
    assert engine.history(id)[-1].changes == {"line": "Mine"}
