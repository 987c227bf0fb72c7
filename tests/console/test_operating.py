"""The operator's pages and the report, read as plain HTML. `test_pages.py` has them in a browser."""

import html
import re
from datetime import UTC, datetime

import pytest
from starlette.testclient import TestClient

from examples import console as company
from stagework import Action, Engine, Field, Limit, Retry, Schedule, Stage, Subscription, Workflow
from stagework.web import create_app
from tests.console import sample
from tests.console.browsing import text
from tests.console.sample import PEOPLE, buy

MARKUP = "<b id=mine>"


class Reader:
    def __init__(self, engine, actor=PEOPLE["operator"]):
        self.http = TestClient(create_app(engine, lambda request: actor), headers={"origin": "http://testserver"})

    def get(self, path, status=200):
        return self._words(self.http.get(path), status)

    def post(self, path, status=200, **form):
        return self._words(self.http.post(path, data=form), status)

    def _words(self, reply, status):
        assert reply.status_code == status, reply.text
        assert MARKUP not in reply.text
        self.html = reply.text.partition("<main")[2]
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.html)).split())

    def links(self, pattern):
        """Each link of the last page whose address has the pattern, with its text."""
        found = re.findall(rf'<a [^>]*href="([^"]*{pattern}[^"]*)"[^>]*>(.*?)</a>', self.html, re.S)
        return [(html.unescape(address), words) for address, words in found]

    def hidden(self, name):
        return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', self.html)[1])


def release(url, clock, first, **options):
    stages = [Stage(first, run=lambda fields: None, on_success="done", **options), Stage("done")]
    return Engine(url, [Workflow("order", stages=stages)], clock=clock)


def test_every_count_of_a_report_leads_to_just_its_cases(engine, supplier):
    sample.two_weeks(engine, supplier)
    buy(engine, MARKUP, team="sales")
    reader = Reader(engine)
    shown = reader.get("/reports?workflow=purchases&by=team")
    for words in "Started 31", "% in Review", "Split by Team", "Age of what waits", "Expire":
        assert words in shown
    counts = {address: int(words) for address, words in reader.links("reports/cases") if words.isdecimal()}
    counts |= {
        html.unescape(address): int(count)
        for address, count in re.findall(r'href="([^"]*)" aria-label="[^"]*: (\d+)"', reader.html)
    }
    assert {re.search(r"figure=(\w+)", one)[1] for one in counts} >= {"started", "moves", "waiting", "met", "missed"}
    for address, count in sorted(counts.items())[::2]:
        reader.get(address)
        assert (address, len(reader.links("/instances/"))) == (address, min(count, 30))
    assert "Team: Sales" in reader.get("/reports?workflow=purchases&by=team&group=sales")
    assert "Started 2" in reader.get("/reports?workflow=purchases&by=team&group=sales")


def test_a_report_is_of_the_readers_cases_and_says_what_it_cannot_do(engine):
    buy(engine)
    assert "Nothing happened" in Reader(engine, PEOPLE["lawyer"]).get("/reports?workflow=purchases")
    reader = Reader(engine, PEOPLE["employee"])
    assert "Export" not in reader.get("/reports?workflow=purchases&by=gone") and "Started 1" in reader.get(
        "/reports?workflow=purchases"
    )
    assert "ends before it begins" in reader.get("/reports?workflow=purchases&from=2030-03-09&to=2030-03-01")
    reader.get("/reports?workflow=purchases&from=0001-01-01&to=9999-12-31")
    for query in "from=soon", "days=0":
        reader.get(f"/reports?{query}", 422)
    for query in "figure=all", "figure=started&stage=review", "since=never":
        reader.get(f"/reports/cases?workflow=purchases&{query}", 422)
    for tab in "", "/schedules", "/limits", "/subscriptions", "/versions":
        reader.get(f"/operating{tab}", 403)
    for tab in "schedules", "subscriptions", "versions":
        reader.post(f"/operating/{tab}", 403, workflow="purchases", name="erp", do="migrate")


def test_each_kind_of_error_is_a_cause_and_a_retry_promises_nothing(sqlite_url, clock):
    def fail(fields):
        raise (KeyError if fields["n"] else ConnectionError)(MARKUP)

    stages = [Stage("send", run=fail, retry=Retry(attempts=1), on_success="done"), Stage("done")]
    with Engine(sqlite_url, [Workflow("job", fields=[Field("n", type=int)], stages=stages)], clock=clock) as engine:
        engine.start_many("job", [{"n": n} for n in (0, 0, 1)])
        engine.run_due()
        reader = Reader(engine)
        assert re.search("2 cases ConnectionError.*1 case KeyError", reader.get("/incidents"))
        shown = reader.post("/incidents", workflow="job", error_type="KeyError")
        assert "1 case gets another try" in shown and "2 cases ConnectionError" in shown
        assert "Nothing is stuck" not in reader.post("/incidents")
        assert "nothing to try again" in reader.post("/incidents")
        assert "nothing to try again" not in reader.get("/incidents")


def test_cases_whose_step_was_renamed_are_shown_and_moved(sqlite_url, clock):
    with release(sqlite_url, clock, "pack") as old:
        case = old.start("order")
    with release(sqlite_url, clock, "wrap") as engine:
        reader = Reader(engine)
        assert "Order: Pack 1 case No worker can run this step" in reader.get("/incidents")
        assert "has no code for its step" in reader.get(f"/instances/{case.id}")
        assert "1 case is in a stage that this version does not have" in reader.get("/workflows/order")
        assert "They cannot finish" in reader.get("/operating/versions")
        assert "1 case cannot move" in reader.post("/operating/versions", workflow="order", do="try")
        form = {"workflow": "order", "stage.pack": "wrap"}
        assert "1 case would move" in reader.post("/operating/versions", **form, do="try")
        assert engine.get(case).stage == "pack"
        assert "You moved 1 case" in reader.post("/operating/versions", **form, do="migrate")
        assert "No worker is running, and 1 step or timer is due" in reader.get("/operating")
        engine.run_due()
        assert "Nothing is stuck" in reader.get("/incidents")


def test_a_renamed_stage_keeps_its_cases_and_its_stays(sqlite_url, clock):
    def version(first, last, was=((), ())):
        stages = [Stage(first, was=was[0], actions=[Action("close", to=last)]), Stage(last, was=was[1])]
        return Engine(sqlite_url, [Workflow("ticket", stages=stages)], clock=clock)

    with version("open", "done") as old:
        closed, *_ = old.start_many("ticket", [{}] * 3)
        clock.jump("3d")
        old.fire(closed, "close")
    with version("triage", "closed", was=("open", "done")) as engine:
        reader = Reader(engine)
        for _ in "before", "after":
            assert "Triage Needs a person 2 3 days Closed An end 1" in reader.get("/workflows/ticket")
            reader.get(reader.links("stage=triage")[0][0])
            assert len(reader.links("/instances/")) == 2
            engine.migrate("ticket")


def test_a_schedule_is_paused_resumed_and_run_and_a_limit_says_what_it_holds_back(sqlite_url, clock):
    stages = [Stage("call", run=lambda fields: None, limit=Limit("erp", rate="1/h"), on_success="done"), Stage("done")]
    with Engine(
        sqlite_url, [Workflow("nightly", schedule=Schedule("0 2 * * *"), stages=stages)], clock=clock
    ) as engine:
        engine.run_due()
        reader, path = Reader(engine), "/operating/schedules"
        assert "At 02:00 every day (UTC) On time" in reader.get(path)
        assert "operator paused it just now" in reader.post(path, workflow="nightly", do="pause")
        assert "On time" in reader.post(path, workflow="nightly", do="resume")
        for once in "a", "a", "b":
            reader.post(path, workflow="nightly", do="run", once=once)
        assert (len(engine.list()), engine.run_due()) == (2, 1)
        assert "Holding steps back" in reader.get("/operating/limits")
        assert "Nothing was changed" in reader.post(path, 404, workflow="gone", do="pause")
        clock.jump("1d")
        assert "is not starting its cases" in reader.get("/incidents")


def test_a_subscriptions_event_is_skipped_only_as_its_page_showed_it(engine, sqlite_url, clock):
    subscriptions, path = [Subscription(MARKUP, run=lambda event: 1 / 0, causes=["start"])], "/operating/subscriptions"
    with Engine(sqlite_url, subscriptions=subscriptions, clock=clock) as subscriber:
        subscriber.run_due()
        first, second = buy(engine, "First"), buy(engine, "Second")
        subscriber.run_due()
        reader = Reader(engine)
        assert "Failing ZeroDivisionError" in reader.get(path) and first.id in reader.html
        form = {"name": MARKUP, "failed_on": reader.hidden("failed_on")}
        reader.post(path, **form, do="skip")
        subscriber.run_due()
        assert "has moved on" in reader.post(path, 422, **form, do="skip") and second.id in reader.html
        assert "There are no subscriptions" in reader.post(path, **form, do="drop")


def test_a_wide_diagram_is_drawn_large_enough_to_read(sqlite_url, site, open_as):
    ends = [f"end-number-{n}" for n in range(12)]
    stages = [Stage("open", actions=[Action(end, to=end) for end in ends]), *map(Stage, ends)]
    with Engine(sqlite_url, [Workflow("wide", stages=stages)]) as engine:
        site.mount(engine)
        page = open_as("operator", "/workflows/wide")
        scale = "one => one.getBoundingClientRect().width / one.getAttribute('width')"
        assert page.locator(".stagework-diagram").evaluate(scale) >= 0.75
        page.get_by_label("Full size").check()
        assert page.locator(".stagework-diagram").evaluate(scale) == pytest.approx(1)
        assert "End number 11" in text(page, "table")


def test_the_sample_company_has_something_on_every_page(sqlite_url):
    company.fill(sqlite_url, datetime(2030, 3, 8, 15, tzinfo=UTC), days=10)
    with company.engine_for(sqlite_url, company.ManualClock(datetime(2030, 3, 8, 15, tzinfo=UTC))) as engine:
        reader = Reader(engine)
        for path, words in {
            "/reports?workflow=purchase": "Where the time goes",
            "/incidents": "cases are stuck",
            "/operating/schedules": "Reconciliation",
            "/operating/limits": "suppliers",
            "/operating/subscriptions": "accounting Failing",
            "/operating/versions": "on another version",
        }.items():
            assert words in reader.get(path)
