"""Numbers, dates and texts in the browser's locale."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from babel.messages.pofile import write_po
from starlette.testclient import TestClient

from stagework import InvalidInput
from stagework.web import create_app, texts
from stagework.web.console.locales import LocalTimes, accepted
from tests.console import sample, screenshots
from tests.console.browsing import press, text
from tests.console.test_forms import control


def times(header):
    return LocalTimes(datetime.now(UTC), ZoneInfo("UTC"), accepted(header)[0])


@pytest.mark.parametrize(
    ("header", "readings"),
    [
        ("de-DE", {"2.000": "2000", "19,90": "19.90", "-1.234,5": "-1234.5", "19.90": None, "0.500": None}),
        ("en-US", {"2,000": "2000", "19.90": "19.90", "1,50": None, ".5": "0.5", "1,2,3": None, "-": None}),
        ("fr", {"1 234,50": "1234.50", "19.90": "19.90", "12.500": None}),
        ("de-CH", {"1'234.50": "1234.50", "19,90": None}),
        ("xx, en-IN;q=0.5, de;q=0.1", {"12,34,567.5": "1234567.5", "NaN": None, "1_000": None}),
        ("de-XY", {"2.000": "2000"}),
    ],
)
def test_a_number_is_read_as_its_locale_writes_it_or_refused(header, readings):
    local = times(header)
    assert {typed: local.read_number(typed) for typed in readings} == readings
    for number in "-12345678901234567890123456789012.10", "0.001", "1000":
        for grouped in True, False:
            assert local.read_number(local.number(Decimal(number), grouped=grouped)) == number


def test_a_german_browser_in_a_zone_with_an_old_name(engine, open_as):
    page = open_as("employee", "/workflows/every-kind/start", locale="de-DE", timezone_id="Asia/Calcutta")
    page.get_by_text("Times are in Asia/Calcutta.").wait_for()
    typed = {
        "numbers": "2.000",
        "money": "12.500,90",
        "ratio": "19.90",
        "day": "0027-03-04",
        "moment": "2030-07-01T09:30",
    }
    for name, value in typed.items():
        control(page, name).fill(value)
    press(page, "Start")
    assert text(page, ".fault") == "Enter a number. Write it like 1.234,50. Enter the year with all four digits."
    control(page, "ratio").fill("19,9")
    control(page, "day").fill("2027-03-04")
    press(page, "Start")
    [case] = engine.list()
    assert [case.fields[name] for name in typed] == [
        [2000],
        "12500.90",
        19.9,
        "2027-03-04",
        "2030-07-01T09:30:00+05:30",
    ]
    assert "Ratio 19,9 Money 12.500,90 Day 04.03.2027 Moment 01.07.2030, 09:30" in text(page, "#details")
    press(page.locator("#details"), "Edit")
    assert control(page, "money").input_value() == "12500,90"


def write_catalog(folder, translate):
    catalog = texts.template()
    catalog.locale = "de"
    for message in [*catalog][1:]:
        message.string = tuple(map(translate, message.id)) if message.pluralizable else translate(message.id)
    (folder := folder / "de/LC_MESSAGES").mkdir(parents=True)
    with (folder / "stagework.po").open("wb") as file:
        write_po(file, catalog)


def test_every_text_that_a_page_asks_for_is_in_the_template(engine, supplier, tmp_path, monkeypatch):
    write_catalog(tmp_path, lambda source: f"«{source}»")
    cases = sample.two_weeks(engine, supplier)
    app = create_app(engine, lambda request: sample.PEOPLE.get(request.headers["who"]), translations=tmp_path)
    missing = set()

    class Missing:
        def gettext(self, source, *plural):
            return missing.add(source) or source

        ngettext = gettext

    app.site.catalogs._by_language["de"].add_fallback(Missing())
    with TestClient(app, headers={"Accept-Language": "de-AT, en;q=0.5"}) as client:
        pages = {
            name: client.get(path.format(**cases), headers={"who": who}).text
            for name, (who, path) in screenshots.FULL.items()
        }
        english = client.get("/", headers={"who": "lead", "Accept-Language": "en, de;q=0.5"}).text
    assert missing == set()
    assert '<html lang="de"' in pages["inbox"] and "<h1>«Inbox»</h1>" in pages["inbox"] and "«" not in english
    assert re.search(r"«Due in \d+ Tagen»", pages["inbox"])
    assert "«Only someone with the role legal can do this.»" in pages["vote"]


def test_a_catalog_that_cannot_be_used_is_refused_at_once(engine, tmp_path):
    with pytest.raises(InvalidInput, match="There is no catalog"):
        create_app(engine, lambda request: None, translations=tmp_path)
    (folder := tmp_path / "de/LC_MESSAGES").mkdir(parents=True)
    (folder / "stagework.po").write_text('#, python-format\nmsgid "Due %(when)s"\nmsgstr "Bis %(wann)s"\n')
    with pytest.raises(InvalidInput, match="wann"):
        create_app(engine, lambda request: None, translations=tmp_path)
