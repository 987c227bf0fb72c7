"""The search boxes of the list and of the inbox."""

from tests.console import sample
from tests.console.browsing import press, text
from tests.console.test_overseeing import names


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    press(page, "Find")
    return names(page)


def test_cases_and_tasks_are_found_by_their_words_within_the_present_view(engine, supplier, open_as):
    sample.two_weeks(engine, supplier)
    page = open_as("operator", "/instances?status=running")
    assert len(search(page, "PRINT pap")) == 3
    press(page.get_by_label("Status"), "Finished")
    assert (page.get_by_role("searchbox").input_value(), names(page)) == ("PRINT pap", [])
    assert search(page, '"><b>monitors') == []
    page = open_as("manager")
    assert len(names(page)) > len(found := search(page, "banner")) == 1
    assert "banner" in found[0]
    assert search(page, "nothing") == []
    assert "No task matches" in text(page)
