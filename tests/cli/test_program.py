"""Finding the command, reading its options, and writing to streams of every kind."""

import io
import sys
from pathlib import Path

import pytest

from stagework.cli import main


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("lst --help", "'list'"),
        ("--db prod lst", "'list'"),
        ("reset_activity ada write", "'reset-activity'"),
        ("db", "db upgrade"),
        ("db --db x.db upgrade", "db upgrade"),
        ("list --limit many", "whole number from 1"),
        ("list --limit 0", "whole number from 1"),
    ],
)
def test_a_slip_is_refused_with_its_remedy(cli, line, remedy):
    error = cli.json(line, 2)["error"]
    assert (error["code"], remedy in error["message"]) == ("usage", True)
    assert remedy in cli(line, 2).err


def test_help_and_the_version_need_no_command(cli):
    assert cli("db --help").out == cli("db upgrade --help").out
    assert cli("--version").out.split() == ["stagework", cli.json("--version")["version"]]


def test_the_value_of_an_option_is_not_taken_for_the_command(cli):
    id = cli.json("--tenant status start posts.yaml")["id"]
    assert cli.json("--tenant status list --ids") == [id]


def test_an_argument_in_another_encoding_is_named_unless_it_is_a_path(cli):
    assert r"b'name=Zo\xeb'" in cli.json("start loans.py name=Zo\udceb", 2)["error"]["message"]
    cli("diagram loans.py -o Zo\udceb.dot")
    assert Path("Zo\udceb.dot").exists()


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_stream_that_was_closed_at_the_start_changes_no_exit_code(cli, monkeypatch, stream):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, None)
        codes = [main(line.split()) for line in ("start posts.yaml --json", "list", "show nobody")]
        getattr(sys, stream).close()
    assert codes == [0, 0, 4]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="Only Linux has a device that is always full.")
def test_a_full_disk_is_one_line_of_error(cli, spawn):
    cli("start posts.yaml")
    with Path("/dev/full").open("w") as full:
        processes = [spawn(line, stdout=full) for line in ("list", "list --json")]
    assert [(len(one.communicate()[1].splitlines()), one.returncode) for one in processes] == [(1, 1)] * 2


def test_a_stream_without_unicode_gets_plain_arrows_and_columns_that_line_up(cli, monkeypatch):
    Path("people.csv").write_text("id,name,email\nli,李,li@example.com\nzo,Zoë,zo@example.com\n", encoding="utf-8")
    cli("start posts.yaml --key a")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert [main(["people", "--people", "people.csv"]), main(["show", "a"])] == [0, 0]
    header, *lines = stdout.buffer.getvalue().decode("cp1252").splitlines()
    rows = {line[header.index("EMAIL") :].split()[0]: line.split()[1] for line in lines[:2]}
    assert rows == {"li@example.com": r"\u674e", "zo@example.com": "Zoë"}
    assert lines[-1].endswith("-> draft")
