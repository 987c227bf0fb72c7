"""Pictures of the console, with sample data.

python -m tests.console.screenshots          # the README's, docs/images/console.png
python -m tests.console.screenshots FOLDER   # every page, empty and full, on a desktop and a phone
"""

import logging
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from stagework import Engine
from stagework.testing import ManualClock
from stagework.web import create_app
from stagework.web.login import Login
from tests.console import office, sample
from tests.console.browsing import DESKTOP, PHONE, chromium, serving

README = Path(__file__).parents[2] / "docs/images/console.png"
EMPTY = {
    "inbox": ("lead", "/"),
    "cases": ("lead", "/instances"),
    "workflows": ("employee", "/workflows"),
    "workflow": ("lead", "/workflows/contracts"),
    "incidents": ("lead", "/incidents"),
    "reports": ("employee", "/reports"),
    "operating": ("lead", "/operating"),
    "start": ("employee", "/workflows/purchases/start"),
    "every-kind": ("employee", "/workflows/every-kind/start"),
    "401": ("nobody", "/"),
    "403": ("employee", "/incidents"),
    "404": ("employee", "/instances/0"),
}
FULL = {
    "inbox": ("lead", "/"),
    "cases": ("lead", "/instances"),
    "workflows": ("lead", "/workflows"),
    "workflow": ("lead", "/workflows/purchases"),
    "incidents": ("lead", "/incidents"),
    "reports": ("lead", "/reports?workflow=purchases&by=team"),
    "report-cases": ("lead", "/reports/cases?workflow=purchases&figure=stays&stage=review"),
    "task": ("lead", "/instances/{review}/task"),
    "vote": ("manager", "/instances/{vote}/task"),
    "edit": ("manager", "/instances/{vote}/edit"),
    "case": ("lead", "/instances/{review}"),
    "family": ("lead", "/instances/{signing}"),
    "stuck": ("lead", "/instances/{stuck}"),
    "repair": ("lead", "/instances/{stuck}/repair"),
    "every-kind": ("employee", "/instances/{kinds}"),
    "edit-every-kind": ("employee", "/instances/{kinds}/edit"),
    "filtered": ("lead", "/?workflow=purchases&sort=-price&min.price=100"),
    "stand-in": ("lead", "/stand-in"),
    "account": ("manager", "/actor"),
}


def shoot(page, folder, name):
    for device, size in ("desktop", DESKTOP), ("phone", PHONE):
        page.set_viewport_size(size)
        page.screenshot(path=folder / f"{device}-{name}.png", full_page=True)


def gallery(page, site, engine, supplier, see):
    """Calls `see` with the name of each page, while that is open."""

    def look(name):
        page.wait_for_load_state()
        see(name)

    site.mount(engine, sign_in_url="/sign-in")
    for name, (who, path) in EMPTY.items():
        assert site.visit(page, who, path).status == (int(name) if name.isdigit() else 200), name
        look(f"empty-{name}")
    cases = sample.two_weeks(engine, supplier)
    for name, (who, path) in FULL.items():
        assert site.visit(page, who, path.format(**cases)).status == 200, name
        look(name)
    site.visit(page, "manager", "/instances/{vote}/edit".format(**cases))
    page.get_by_label("Value").fill("a lot")
    page.get_by_role("button", name="Save").click()
    look("fault")
    site.visit(page, "manager", "/instances/{vote}/task".format(**cases))
    engine.edit(cases["vote"], {"value": "9900.00"}, actor=sample.PEOPLE["director"])
    page.get_by_role("button", name="Vote: Agree").click()
    look("stale")
    site.visit(page, "lead", "/instances/{review}/task".format(**cases))
    page.get_by_role("button", name="Approve").click()
    look("done")
    site.visit(page, "lead", "/")
    page.get_by_label("Choose all").check()
    look("chosen")
    page.get_by_role("button", name="Reject").click()
    look("many")
    page.get_by_role("button", name="Reject").click()
    look("many-refused")
    site.visit(page, "employee", "/instances/{kinds}/edit".format(**cases))
    page.get_by_label("Essay").fill("A sample of what was typed.")
    engine.edit(cases["kinds"], {"essay": "A colleague's text."}, actor=sample.PEOPLE["director"])
    page.get_by_role("button", name="Save").click()
    look("collision")
    page.context.clear_cookies(name="who")
    page.get_by_role("button", name="Save").click()
    look("signed-out")
    login = Login(dev=True)
    site.app = create_app(engine, login)
    page.goto("/")
    look("sign-in")
    page.goto(f"/?token={login.token}")
    page.goto("/actor")
    look("switch")
    with Engine(
        engine.arguments["url"], office.WORKFLOWS, clock=engine.clock, people=[*office.PEOPLE.values()]
    ) as other:
        site.mount(other, office.PEOPLE, name="Example Ltd", case_url=lambda case: "/orders/1")
        for name, prepare in ("branches", office.in_reviews), ("chain", office.at_the_board):
            site.visit(page, "ann", f"/instances/{prepare(other)}")
            look(name)


def main(folder=None):
    logging.getLogger("stagework").setLevel(logging.CRITICAL)  # the sample's failures are meant
    supplier = sample.Supplier()
    workflows = [sample.purchases(supplier), sample.contracts, sample.every_kind]
    with (
        TemporaryDirectory() as scratch,
        Engine(f"sqlite:///{scratch}/sample.db", workflows, clock=ManualClock(sample.MONDAY)) as engine,
        serving() as site,
        chromium() as browser,
    ):
        site.mount(engine)
        page = site.open_tab(browser, device_scale_factor=1 if folder else 1.5)
        if folder:
            gallery(page, site, engine, supplier, partial(shoot, page, Path(folder)))
        else:
            site.visit(page, "lead", "/instances/{review}".format(**sample.two_weeks(engine, supplier)))
            page.screenshot(path=README)


if __name__ == "__main__":
    main(*sys.argv[1:])
