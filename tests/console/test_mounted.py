"""A console inside an application: beneath a path, behind its cookie, on PostgreSQL, and when those fail."""

from urllib.parse import parse_qs, urlsplit

import httpx
from starlette.responses import RedirectResponse

from stagework import Engine, StoreError
from stagework.web import create_app
from stagework.web.access import Access
from stagework.web.login import Login
from tests.console import sample
from tests.console.browsing import PHONE, press, refresh, text
from tests.console.sample import contract


def sign_in(request):
    """The application's own page, at which everyone is the manager."""
    response = RedirectResponse(request.query_params["next"], 303)
    response.set_cookie("who", "manager")
    return response


def test_a_form_outlasts_an_expired_sign_in_and_an_outage(postgres_url, clock, site, open_as, monkeypatch):
    with Engine(postgres_url, [sample.contracts], clock=clock) as engine:
        lease = contract(engine, key="C-7")
        site.mount(engine, name="Acme", sign_in_url="/sign-in?app=1", case_url=lambda case: f"/leases/{case.key}")
        site.app.add_route("/sign-in", sign_in)
        page = open_as("nobody", "/instances?find=lease&status=running")
        link = urlsplit(page.get_by_role("link", name="Sign in").get_attribute("href"))
        assert parse_qs(link.query) == {"app": ["1"], "next": ["/back/office/instances?find=lease&status=running"]}
        press(page, "Sign in")
        press(page, "Sample: a lease")
        assert page.title() == "Sample: a lease · Acme"
        assert page.get_by_role("link", name="Open in Acme").get_attribute("href") == "/leases/C-7"

        press(page.locator("#details"), "Edit")
        page.get_by_label("Title").fill("A better name")
        page.context.clear_cookies(name="who")
        press(page, "Save")
        assert "Nothing was saved." in text(page, "[role=alert]") and "Title A better name" in text(page, ".typed")
        press(page, "Sign in")
        assert page.get_by_label("Title").input_value() == "A better name"

        def locked(*args, **how):
            raise StoreError("The database is locked.", code="store-unavailable")

        with monkeypatch.context() as patch:
            patch.setattr(Access, "edit", locked)
            press(page, "Save")
        assert "Nothing was saved." in text(page, "[role=alert]")
        press(page, "Send it again")
        assert engine.get(lease.id).fields["title"] == "A better name"


def test_a_form_outlasts_a_server_that_does_not_answer(engine, site, open_as):
    path = f"/instances/{contract(engine).id}/edit"
    page = open_as("manager", path, viewport=PHONE)
    page.get_by_label("Title").fill("Kept")
    page.route("**/edit", lambda route: route.abort())
    refresh(page)
    assert "The server does not answer." in text(page, "#trouble")
    page.route("**/edit", lambda route: route.fulfill(status=502, body="A proxy's own page"))
    press(page, "Save")
    page.unroute("**/edit")
    site.visit(page, "manager", path)
    assert page.get_by_label("Title").input_value() == "Kept" and "has not been saved" in text(page, ".draft")


def test_a_link_to_a_case_is_a_web_address_or_nothing(engine, site, open_as):
    site.mount(engine, case_url=lambda case: case.fields["title"])
    page = open_as("manager", f"/instances/{contract(engine, 'javascript:alert(1)').id}")
    assert page.get_by_role("link", name="Open in").count() == 0


def test_signing_in_keeps_the_query_and_signing_out_ends_a_copied_cookie(engine, site):
    site.app = create_app(engine, login := Login())
    with httpx.Client(base_url=site.origin, headers={"Origin": site.origin}) as client:
        assert 'value="/instances?find=a+b"' in client.get("/instances?find=a b").text
        welcome = client.post("/login", data={"token": login.token, "next": "/instances?find=a+b"})
        assert welcome.headers["location"] == "/instances?find=a+b"
        copy = {"Cookie": welcome.headers.get_list("set-cookie")[0].partition(";")[0]}
        assert httpx.get(site.origin, headers=copy).status_code == 200
        client.post("/logout")
        assert httpx.get(site.origin, headers=copy).status_code == 401
