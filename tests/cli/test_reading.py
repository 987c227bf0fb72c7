import json
import re
import sys
from pathlib import Path
from shlex import quote

import pytest

from stagework.cli.failures import ExitCode
from stagework.cli.program import COMMANDS


def test_show_tells_the_state_the_fields_the_waits_and_the_timeline(cli):
    id = cli.json("run loans.py name=Ada --key ada --do 'extend by=1 --as bob'")["id"]
    out = cli(f"show {id}").out
    for line in (
        "Running in review",
        r"months +13",
        "'expire' is due .* leads to refused",
        r"extend by bob +by=1, months=13",
    ):
        assert re.search(line, out), out
    assert re.search(r"audit +needs FILE", out)
    assert "2 earlier events" in cli("show ada --limit 1").out
    actions = {one["name"]: one for one in cli.json("show ada loans.py --as mia --role manager")["actions"]}
    assert all(one["allowed"] for one in actions.values())
    assert (actions["approve"]["leads_to"], actions["extend"]["inputs"][0]["required"]) == ("granted", True)


def test_a_table_is_paged_and_a_script_gets_everything(cli):
    cli("start posts.yaml --from -", stdin=b"{}\n" * 60)
    cli("start loans.py name=Ada")
    ids = cli("list posts --ids").out.split()
    assert [one["id"] for one in cli.json("list -w posts")] == ids
    assert len(ids) == 60
    first = cli("list posts")
    assert (len(first.out.splitlines()), f"--after {ids[49]}" in first.err) == (51, True)
    assert [line.split()[0] for line in cli(f"list posts --after {ids[49]}").out.splitlines()[1:]] == ids[50:]
    assert cli.json("list posts.yaml:posts --newest -n 2 --ids") == ids[:-3:-1]
    assert cli.json("list --stage live") == []
    cli("list psots", 4)


@pytest.mark.parametrize(
    "line",
    ["list", "show x", "inbox x", "status", "export", "check loans.py --db", "fire x y", "abort --all", "diagram x"],
)
def test_only_a_command_that_starts_something_makes_a_database(cli, line):
    assert cli.json(line, 7)["error"]["code"] == "no-database"
    assert not list(Path().glob("*.db*"))


def test_reading_makes_no_tables(cli, url):
    Path("test.db").touch()
    for _ in range(2):
        assert "stagework db upgrade" in cli(f"list --db '{url}'", 7).err


def test_users_text_stays_text(cli, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    text = "[bold]:smile:[/x]\x1b]0;owned\x07\x9b2J\u202e\r\nError: forged"
    shown = r"[bold]:smile:[/x]\x1b]0;owned\x07\x9b2J\u202e\r\nError: forged"
    word = quote(text)
    results = [
        cli(f"run loans.py name={word} --key {word} --do waive --as {word}"),
        cli(f"edit {word} reason={word} --reason {word}"),
        cli(f"show {word}"),
        cli("list"),
        cli(f"inbox {word} -w posts -f posts.yaml"),
        cli(f"fire {word} {word}", 5),
        cli("start loans.py --from -", 1, stdin=json.dumps({text: 1}).encode()),
    ]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    results.append(cli("export"))
    for result in results:
        printed = re.sub(r"\x1b\[[0-9;?]*[mhlKA]", "", result.out + result.err)
        assert shown[:18] in printed
        assert not re.search("[\x1b\x07\x9b\u202e]|^Error: forged", printed, re.M)
    assert shown in results[2].out
    assert cli.json("list")[0]["fields"]["name"] == text


@pytest.mark.parametrize("command", [name for group in COMMANDS.values() for name in group])
def test_every_command_has_help_and_is_in_the_manual(cli, command):
    out = cli(f"{command} --help").out
    assert out.startswith(f"Usage: stagework {command} ")
    assert "--json" in out
    assert f"`{command}" in (Path(__file__).parents[2] / "docs/cli.md").read_text(encoding="utf-8")


def test_a_command_is_confined_to_the_tenant_that_it_names(cli):
    ours, theirs = (cli.json(f"run loans.py name=Ada --key ada --tenant {name}")["id"] for name in ("acme", "globex"))
    assert cli("list --ids").out.split() == [ours, theirs]
    assert cli("list --ids --tenant acme").out.split() == [ours]
    assert [task["id"] for task in cli.json("inbox mia --role manager --tenant globex")] == [theirs]
    assert cli.json("show ada --tenant globex")["tenant"] == "globex"
    assert cli.json("show ada", ExitCode.CONFLICT)["error"]["why"]["code"] == "key-ambiguous"
    assert cli.json(f"abort {theirs} --tenant acme", ExitCode.NOT_FOUND)["error"]["code"] == "not-found"


def test_an_escalation_and_a_priority_are_each_shown_once(cli):
    Path("flow.yaml").write_text(
        "name: flow\nstages:\n- name: open\n  actions: [{name: close, to: done}]\n"
        "  timers: [{name: nudge, after: 2d, assign: '\"boss\"'}]\n- name: done\n"
    )
    out = cli("start flow.yaml --priority 3").out
    assert (out.count("'nudge'"), out.count("priority 3")) == (1, 1)
    assert "hands the task to someone else" in out
