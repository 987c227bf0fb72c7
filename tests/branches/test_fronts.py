"""Branches over HTTP, in the console and on the command line."""

from pathlib import Path

from tests.branches.kit import parent, review
from tests.cli.conftest import cli  # noqa: F401
from tests.web.clients import mounted

FLOW = parent(review("budget", roles="manager"), review("wording", roles="editor"))


def test_a_branchs_people_act_on_it_and_see_how_far_its_parent_is(sqlite_url):
    with mounted(sqlite_url, workflows=[FLOW]) as site:
        case = site.ann.post("/instances", {"workflow": "parent"}, 201)
        budget, wording = sorted(site.ann.ids(parent=case["id"]))
        site.mia.fire({"id": budget}, "clear")
        explained = site.eve.read(case, "/explain")
        assert [(one["name"], one["completed"]) for one in explained["branches"]] == [("budget", 1), ("wording", 0)]
        page = site.http.get(f"/instances/{case['id']}", headers={"x-user": "ann"})
        assert (page.status_code, wording in page.text) == (200, True)


def test_a_script_acts_in_the_branch_that_allows_it(cli):  # noqa: F811
    Path("flow.py").write_text("from tests.branches.test_fronts import FLOW")
    result = cli.json("run flow.py --do 'clear --as eve --role editor'")
    assert [one["stages"] for one in result["branches"]] == [{"open": 1}, {"cleared": 1}]
    assert cli.json(f"run flow.py --resume {result['id']} --do 'clear --as mia --role manager'")["stage"] == "done"


def test_the_timeline_shows_a_join_as_one_and_as_nobodys_doing(cli):  # noqa: F811
    Path("flow.py").write_text("from tests.branches.test_fronts import FLOW")
    out = cli("run flow.py --do 'clear --as eve --role editor' --do 'clear --as mia --role manager'").out
    assert "branches of parts joined  " in out
    assert "ran parts" not in out


def test_the_console_does_not_count_the_parts_of_a_single_branch(sqlite_url):
    with mounted(sqlite_url, workflows=[FLOW]) as site:
        case = site.ann.post("/instances", {"workflow": "parent"}, 201)
        page = site.http.get(f"/instances/{case['id']}", headers={"x-user": "ann"}).text
    assert "“Budget” began" in page
    assert "1 part" not in page
