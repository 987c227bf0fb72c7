"""FILE in all its forms, and where it and the database may be named."""

import json
import sys
from pathlib import Path
from textwrap import dedent

import pytest

TWO = """
    from stagework import Action, Stage, Workflow

    def make(name):
        return Workflow(name, stages=[Stage("open", actions=[Action("close", to="closed")]), Stage("closed")])

    first, others = make("alpha"), [make("beta")]
"""

APPLICATION = """
    from stagework import Action, AsyncEngine, Field, Stage, Workflow
    from stagework.testing import ManualClock

    def real(data):
        raise AssertionError("This handler was replaced.")

    async def fake(data):
        data["by"] = "fake"

    async def roles(user):
        return ["boss"] if user == "mia" else []

    flow = Workflow("flow", fields=[Field("by", type=str), Field("order", type="doc.ref", types=["order"])], stages=[
        Stage("work", run=real, on_success="sign"),
        Stage("sign", actions=[Action("sign", to="done", roles=["boss"], filter="$fields.order.paid")]),
        Stage("done"),
    ])
    engine = AsyncEngine(
        "sqlite:///own.db", [flow], {"flow.work": fake}, {"order": {"7": {"paid": True}}}, ManualClock(), roles=roles
    )
"""


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(dedent(text), encoding="utf-8")


def test_a_file_can_be_named_in_any_way_and_in_any_place(cli, monkeypatch):
    loans = Path("loans.py").read_text()
    write("shop/__init__.py", "")
    write("shop/rules.py", loans)
    write("shop/flows.py", "from .rules import loans")
    for awkward in ("my loans.v2.py", "json.py", "deep/er/my-loans.py", "OLD.PY"):
        write(awkward, loans)
    lines = [
        *(f"start {file} name=Ada" for file in ("loans", "loans:loans", "./loans.py:loans", "shop.flows")),
        *(f"start name=Ada {file}" for file in ("shop/flows.py", "'my loans.v2.py'", "json.py", "deep/er/my-loans.py")),
        "OLD.PY start name=Ada",
        "-f loans start name=Ada",
        "--json --db stagework.db start loans.py loans name=Ada",
    ]
    for line in lines:
        assert cli.json(line)["stage"] == "scoring"
    monkeypatch.setenv("STAGEWORK_FILE", "loans.py")
    assert cli.json("worker --once") == {"done": len(lines)}
    assert sys.modules["json"] is json


def test_a_key_that_looks_like_a_module_is_a_key(cli):
    for key in ("loans", "loans.first", "code:red"):
        cli(f"start posts.yaml --key {key}")
        assert cli.json(f"show {key}")["key"] == key
    assert cli.json("abort code:red")["status"] == "aborted"


def test_the_option_beats_the_environment(cli, monkeypatch):
    monkeypatch.setenv("STAGEWORK_DB", "sqlite:///env.db")
    cli("start posts.yaml --key env")
    cli("--db list start posts.yaml --key option")
    assert [cli.json(line)[0]["key"] for line in ("list", "--db list list")] == ["env", "option"]
    assert not Path("stagework.db").exists()


def test_one_of_several_workflows_is_chosen(cli):
    write("two.py", TWO)
    assert "alpha, beta" in cli("start two.py", 2).err
    assert "Did you mean 'alpha'?" in cli("start two.py alfa", 4).err
    assert "Did you mean 'first'?" in cli("start two.py:frist", 3).err
    for line in ("two.py beta", "two.py -w beta", "two.py:beta", "two:others"):
        assert cli.json(f"start {line} --key k")["workflow"] == "beta"
    assert cli.json("start two:first --key k")["workflow"] == "alpha"
    assert "--workflow" in cli("show k", 2).err
    assert cli.json("fire k close -w beta")["workflow"] == "beta"
    assert "Completed" in cli("run two.py", typed=["gamma", "beta", "close"]).out


def test_an_engine_gives_its_handlers_records_roles_and_database_but_not_its_clock(cli):
    write("application.py", APPLICATION)
    result = cli.json("run application.py order=7 --key k")
    assert (result["stage"], result["fields"]["by"]) == ("sign", "fake")
    assert not result["started_at"].startswith("2030-01-01")
    assert cli.json("fire k sign --as mia --role boss --db own.db", 5)["error"]["code"] == "missing-code"
    cli("fire application k sign --as bob", 5)
    assert cli.json("fire k sign --as mia application.py")["stage"] == "done"
    cli("start application.py --db other.db")
    assert {path.name for path in Path().glob("*.db")} == {"own.db", "other.db"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x = 1\ndef f():\n    return {}['k']\nf()", ["raised KeyError: 'k'", 'bad.py", line 3, in f']),
        ("x = 1\ndef f(:", ["SyntaxError", 'bad.py", line 2']),
        ("import nowhere_at_all", ["No module named 'nowhere_at_all'", "line 1"]),
        ("import sys\nsys.exit(0)", ["exits while it loads", "line 2"]),
        ("x = 1", ["has no workflow"]),
        (
            TWO + "    again = Workflow('alpha', stages=[Stage('a', actions=[Action('x', to='b')]), Stage('b')])",
            ["Two"],
        ),
        (
            "from stagework import *\nWorkflow('w', stages=[Stage('a', run=print, on_success='bb'), Stage('b')])",
            ["line 2"],
        ),
    ],
)
def test_a_file_that_cannot_be_loaded_shows_only_its_own_lines(cli, text, words):
    write("bad.py", text)
    err = cli("run bad.py", 3).err
    assert all(word in err for word in words), err
    assert "importlib" not in err
    assert "stagework/cli" not in err


def test_a_missing_file_gets_a_suggestion(cli):
    assert "Did you mean 'loans.py'?" in cli("run lons.py", 3).err
    assert "Did you mean 'loans.py'?" in cli("run lons", 3).err
    assert "cannot be read" in cli("run post.yaml", 3).err
    assert "Name the FILE" in cli("run", 2).err
