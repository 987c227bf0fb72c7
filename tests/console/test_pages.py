"""What holds for every page: text stays text, controls have names, a phone needs no sideways scroll."""

import httpx
import pytest

from stagework import Action, Actor, Engine, Field, Param, Stage, Workflow
from stagework.engine.calls import inboxes
from stagework.web import create_app
from stagework.web.login import Login
from tests.console import sample, screenshots
from tests.console.browsing import AXE, PHONE, press, text

AUDIT = """() => {
  const faults = [], all = selector => [...document.querySelectorAll(selector)];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("It scrolls sideways.");
  if (all("h1").length !== 1) faults.push("It needs one h1.");
  const ids = all("[id]").map(one => one.id);
  if (new Set(ids).size < ids.length) faults.push("An id is repeated.");
  for (const one of all("input:not([type=hidden]), select, textarea"))
    if (!one.labels.length && !one.ariaLabel) faults.push(`${one.name} has no label.`);
  return faults;
}"""
MARKUP = "</textarea></title>\"'><b id=mine>{{ 7 * 7 }} {0} &amp;" + "w" * 60
RUN_AXE = """async () => (await axe.run({resultTypes: ["violations"]})).violations
  .map(({id, nodes}) => `${id}: ${nodes[0].html.slice(0, 200)} ${nodes[0].failureSummary}`)"""


def test_every_page_passes_axe_and_fits_a_phone(engine, supplier, site, open_as):
    if not AXE.exists():
        pytest.skip("Install npm (apt-get install npm), and run `make axe`.")
    page, faults = open_as("lead", viewport=PHONE), {}
    page.add_init_script(path=AXE)

    def audit(name):
        if found := page.evaluate(AUDIT) + page.evaluate(RUN_AXE):
            faults[name] = found

    screenshots.gallery(page, site, engine, supplier, audit)
    assert faults == {}


def test_what_people_and_definitions_say_stays_text(sqlite_url, site, open_as, monkeypatch):
    def fail(fields):
        raise ValueError(fields["name"])

    said = {"title": MARKUP, "description": MARKUP}
    fields = [
        Field(name, type=kind, input=True, editable=True, **said) for name, kind in [("name", str), ("b", "text")]
    ]
    go = Action(MARKUP, to="failing", params=[Param("pick", type=str, options=[MARKUP], **said)], **said)
    stages = [Stage("open", actions=[go], roles=[MARKUP], **said), Stage("failing", run=fail, on_success="end")]
    workflow = Workflow("odd", fields=fields, stages=[*stages, Stage("end")], **said)
    monkeypatch.setitem(sample.PEOPLE, "odd", actor := Actor(MARKUP, [MARKUP, "operator"]))
    with Engine(sqlite_url, [workflow]) as engine:
        site.mount(engine)
        first, second = (engine.start("odd", {"name": MARKUP, "b": MARKUP}, key=MARKUP + n, actor=actor) for n in "12")
        engine.fire(second.id, MARKUP, {"pick": MARKUP}, actor=actor, reason=MARKUP)
        engine.run_due()
        page = open_as("odd")
        page.set_viewport_size(PHONE)
        tabs = [f"instances/{case.id}{tab}" for case in (first, second) for tab in ("", "/task", "/edit", "/repair")]
        for path in ".", "instances", "workflows", "workflows/odd", "workflows/odd/start", "incidents", "actor", *tabs:
            assert page.goto(path).status == 200
            assert MARKUP[:50] in text(page), path
            assert (path, page.locator("#mine").count(), page.evaluate(AUDIT)) == (path, 0, [])
        page.goto(f"instances/{first.id}/edit")
        assert page.locator("textarea").input_value() == page.locator("[name='field.name']").input_value() == MARKUP
        page.goto(f"instances/{first.id}/task")
        press(page.locator("#actions"), "<b id=mine>")
        assert engine.get(first.id).stage == "failing"


def test_signing_in_switching_person_and_signing_out(engine, site, open_as):
    desk, login = sample.buy(engine), Login(dev=True)
    page = open_as("nobody")
    site.app = create_app(engine, login)
    page.goto(f"/instances/{desk.id}")
    page.get_by_label("Link or token").fill("an old token")
    press(page, "Sign in")
    assert "not this server's token" in text(page, "[role=alert]")
    page.get_by_label("Link or token").fill(f"{site.origin}/?token={login.token}")
    press(page, "Sign in")
    assert text(page, "h1") == "Sample: a desk"
    press(page, "Switch person")
    press(page, "As manager")
    assert "Sample: a desk" in text(page, ".rows")
    press(page, "Switch person")
    page.get_by_label("Their id").fill("Zoë")
    page.get_by_label("Their roles").fill("legal, operator")
    press(page.locator("main"), "Switch")
    assert text(page, ".me strong") == "Zoë"
    assert page.get_by_role("link", name="Incidents").count() == 1
    press(page, "Switch person")
    press(page, "Sign out")
    assert page.goto("/incidents").status == 401

    site.app = create_app(engine, login := Login())
    with httpx.Client(base_url=site.origin, headers={"Origin": site.origin}) as client:
        assert client.post("/login", data={"token": login.token, "next": "//a\\b"}).headers["location"] == "/a%5Cb"
        assert "Switch" not in client.get("/actor").text
        assert client.post("/actor", data={"id": "manager"}).status_code == 403


def test_wrong_addresses_broken_forms_and_failures_get_a_page_and_change_nothing(engine, site, monkeypatch):
    lease = sample.contract(engine, draft="https://example.com/")
    case, seal = f"/instances/{lease.id}", {"etag": lease.etag, "once": "1", "stage": "review"}
    clear = seal | {"do": "action", "activity": "legal-check", "action": "clear"}
    site.mount(engine)
    origin = {"Origin": site.origin}
    with httpx.Client(
        base_url=site.home, headers=origin, cookies={"who": "lawyer", "stagework_zone": "Mars"}
    ) as client:
        for status, path, form in [
            (404, "/nothing", None),
            (404, "/login", None),
            (404, "/workflows/nothing", None),
            (404, "/instances?workflow=contracts&stage=nothing", None),
            (422, "/?after=nothing", None),
            (422, "/instances?status=nothing", None),
            (422, f"{case}?before=nothing", None),
            (200, f"{case}?before=1&done=1", None),
            (200, "/?done=nothing", None),
            (200, "/instances?find=nothing", None),
            (405, "/instances", seal),
            (422, case, seal),
            (422, f"{case}/task", seal),
            (422, f"{case}/task", clear),
            (422, f"{case}/task", clear | {"field.risk": "9"}),
            (422, f"{case}/task", clear | {"field.risk": "0", "etag": ""}),
            (422, f"{case}/task", clear | {"field.risk": "0", "field.remarks": "\0"}),
            (409, f"{case}/task", clear | {"action": "nothing"}),
            (403, f"{case}/task", clear | {"activity": "budget", "action": "agree"}),
            (409, f"{case}/edit", seal | {"scope": "workflow", "was.value": "", "field.value": "1"}),
            (403, f"{case}/repair", seal | {"do": "abort"}),
            (403, "/incidents", seal),
        ]:
            reply = client.request("POST" if form else "GET", path, data=form)
            assert (path, form, reply.status_code, "</html>" in reply.text) == (path, form, status, True)
        monkeypatch.setattr(inboxes, "tasks_of", lambda *args, **how: 1 / 0)
        reply = client.get("/")
    assert (reply.status_code, "went wrong on the server" in reply.text, "division" in reply.text) == (500, True, False)
    assert len(engine.history(lease.id)) == 1
