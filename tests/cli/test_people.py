"""The file of `--people`, and names, stand-ins and hand-overs on the command line."""

import json
from pathlib import Path

import httpx
import pytest

STAFF = """id,name,email,manager,roles
007,Ann Lee,ann@example.com,max,
max,Max Müller,max@example.com,,"board, legal"
bea,Bea Roy,bea@example.com,max,board
cat,Cat Diaz,cat@example.com,max,
"""
CONTRACT = "from tests.support.office import contract\n"
ANN = {"kind": "person", "id": "007", "name": "Ann Lee", "email": None, "manager": "max", "attributes": {}}
MAX = ANN | {"id": "max", "name": "Max Müller", "manager": None, "roles": ["board", "legal"]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "\ufeffID;Full Name;Reports To;Groups;Desk\r\n"
                  "007;Ann Lee;max müller;;4\r\nmax;Max Müller;;board,legal;5\r\n"),
        ("a.tsv", "id\tusername\tFirst name\tSurname\tmanager\troles\tactive\n007\ta\tAnn\tLee\tmax\t\tyes\n"
                  "max\tm\tMax\tMüller\t\tboard;legal\t\nold\to\tO\tO\t\t\tno\n"),
        ("a.yaml", "- {id: 007, name: Ann Lee, manager: max}\n"
                   "- {id: max, name: Max Müller, manager: ~, roles: [board, legal]}"),
        ("a.yml", "people:\n  007: &ann {name: Ann Lee, manager: max}\n"
                  "  max: {<<: *ann, name: Max Müller, manager: , roles: 'board, legal'}"),
    ],
)  # fmt: skip
def test_a_file_of_people_is_read_as_it_was_saved(cli, name, text):
    Path(name).write_bytes(text.encode())
    assert cli.json(f"people --people {name}") == [ANN, MAX]


@pytest.mark.parametrize("indent", [None, "\t"])
def test_json_is_read_as_programs_write_it(cli, indent):
    person = {"id": "y", "name": "𠮷田 Zoë", "attributes": {"desk": ["🌵", r"\ud83c\udf35"]}}
    Path("a.json").write_text(json.dumps([person], indent=indent))
    [read] = cli.json("people --people a.json")
    assert {key: read[key] for key in person} == person


@pytest.mark.parametrize(
    ("name", "text", "code", "place"),
    [
        ("a.csv", "id,manager\nann,mx\nmax,\n", "manager-unknown", "Line 2"),
        ("a.csv", "id,name,manager\nann,,Sam\na,Sam,\nb,Sam,\n", "manager-unknown", "'a' or 'b'"),
        ("a.csv", "id,name\nann,Ann\nann,Anna\n", "person-repeated", "Line 3"),
        ("a.csv", "id,manger\nann,\n", "invalid-input", "'manager'"),
        ("a.csv", "name,email\nAnn,\n", "wrong-header", "'id'"),
        ("a.csv", "", "wrong-format", "id,name,manager"),
        ("a.yaml", "ann:\nann: {name: Ann}\n", "person-repeated", "Line 2"),
        ("a.yaml", "- id: ann\n  id: max\n", "invalid-input", "Line 2"),
        ("a.yaml", "- id: ann\n  rols: [a]\n", "invalid-input", "'roles'"),
        ("a.yaml", "- id: [ann\n", "invalid-input", "YAML"),
        ("a.yaml", "", "invalid-input", "nobody"),
    ],
)
def test_a_faulty_file_of_people_is_refused_whole(cli, name, text, code, place):
    Path(name).write_text(text)
    error = cli.json(f"people --people {name}", 2)["error"]
    assert (error["code"], place in error["message"]) == (code, True)


@pytest.fixture
def office(cli, monkeypatch):
    Path("staff.csv").write_text(STAFF, encoding="utf-8")
    Path("office.py").write_text(CONTRACT)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=":")
    cli("start office.py title=Lease signers=bea,cat --key lease --as 'Ann Lee' --people staff.csv")


def test_names_stand_ins_and_hand_overs(cli, office, monkeypatch):
    monkeypatch.setenv("STAGEWORK_PEOPLE", "staff.csv")
    assert "Waiting for Max Müller" in cli("show lease").out
    assert "Max Müller" in cli("fire lease endorse --as cat", 5).err
    cli("fire lease endorse --as mx", 2)
    assert cli.json("delegate max cat --as cat", 5)["error"]["why"]["code"] == "not-own-stand-in"
    cli("delegate max cat --until 2099-01-01", 2)
    assert cli.json("delegate max 'Cat Diaz' --as max --until 2099-01-01T00:00Z")["to"] == "cat"
    assert [task["key"] for task in cli.json("inbox cat")] == ["lease"]
    assert "endorse by Cat Diaz on behalf of Max Müller" in cli("fire lease endorse --as cat").out
    cli("delegate max --end")
    assert cli.json("delegate max") is None
    assert "Bea Roy (asked, through Max Müller), Cat Diaz (later)" in cli("assign lease 'Max Müller' --as bea").out
    assert "Bea Roy (asked), Cat Diaz (later)" in cli("claim lease --as bea").out


def test_run_asks_who_starts_a_workflow_that_goes_by_its_starter(cli, office):
    cli("run office.py title=Van signers=bea --key van --people staff.csv", typed=["Ann Lee", "endorse", "max", "q"])
    assert cli.stages()["van"] == "signing"


def test_dev_mode_offers_the_people_of_the_file(office, spawn):
    link = spawn("serve office.py --people staff.csv --dev --port 0").stdout.readline().split()[-1]
    address, _, token = link.partition("/?token=")
    with httpx.Client(base_url=address, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http:
        assert "Bea Roy" in http.get("/actor").text
        http.post("/actor", data={"id": "Max Müller"})
        assert http.get("/api/me").json()["roles"] == ["board", "legal"]
        assert len(http.get("/api/inbox").json()["items"]) == 1
        assert http.get("/api/me", headers={"Stagework-Actor": "bea"}).json()["roles"] == ["board"]
