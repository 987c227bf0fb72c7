import json
from pathlib import Path

import pytest

ROWS = [{"key": "a", "name": "Zoë", "amount": "10.10"}, {"key": 2, "name": "李\u2028雷", "tags": ["x"]}]
CLEAN = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def test_values_are_read_by_their_fields(cli):
    typed = "name=007 amount=19.90 months=6 secured=yes starts=2031-02-03 tags=a.py,b reason=x=y"
    assert cli.json(f"start loans.py {typed}")["fields"] == {
        "name": "007",
        "amount": "19.90",
        "months": 6,
        "secured": True,
        "starts": "2031-02-03",
        "tags": ["a.py", "b"],
        "reason": "x=y",
        "scored_by": None,
    }


def test_values_can_be_json(cli):
    Path("one.txt").write_text('\ufeff{"name": "Zoë"}\r\n', encoding="utf-8")
    for values in ("--data @one.txt", "--data -", """'{"name": "Zoë"}'""", """name:='"Zoë"'"""):
        started = cli.json(f"""start loans.py {values} tags:='["a,b"]'""", stdin='{"name": "Zoë"}'.encode())
        assert (started["fields"]["name"], started["fields"]["tags"]) == ("Zoë", ["a,b"])


@pytest.mark.parametrize("amount", ["19.90", "12345678901234567.89"])
def test_a_decimal_in_json_keeps_every_digit(cli, amount):
    row = f'{{"name": "Ada", "amount": {amount}}}'
    cli(f"start loans.py name=Ada amount:={amount}")
    cli(f"start loans.py --data '{row}'")
    cli("start loans.py --from -", stdin=row.encode())
    assert [one["fields"]["amount"] for one in cli.json("list")] == [amount] * 3


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ("name=Ada months=six secured=maybe", "secured: Expected"),
        ("name=Ada mnths=6", "Did you mean 'months'?"),
        ("name=Ada name=Bob", "given twice"),
        ("""--data '{"name": "a", "name": "b"}'""", "given twice"),
        ("""name=Ada tags='[{"a": 1, "a": 2}]'""", "given twice"),
        ("--data [1]", "Expected a JSON object"),
        ("--data '{name: 1}'", "not valid JSON"),
        ("--data @nowhere", "cannot be read"),
        ("--from nowhere", "cannot be read"),
    ],
)
def test_a_bad_value_is_named_and_nothing_is_written(cli, values, words):
    assert words in cli(f"start loans.py {values}", 2).err
    assert not Path("stagework.db").exists()


def test_a_key_starts_once(cli):
    first = cli.json("start loans.py name=Ada --key ada")
    again = cli("start loans.py name=Ada --key ada").out
    assert first["id"] in again
    assert "already" in again
    assert cli.json("start loans.py name=Bob --key ada", 6)["error"]["code"] == "key-conflict"


@pytest.mark.parametrize(
    "saved",
    [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), "\n" + CLEAN.replace("\n", " \n\t\n"), CLEAN.rstrip()],
    ids=["clean", "bom", "crlf", "blank-lines", "no-last-newline"],
)
def test_lines_as_people_save_them_give_the_same_instances(cli, saved):
    Path("rows.jsonl").write_bytes(saved.encode())
    assert cli.json("start loans.py --from rows.jsonl months=3")["started"] == 2
    found = [(one["key"], *map(one["fields"].get, ("name", "amount", "months"))) for one in cli.json("list")]
    assert found == [("a", "Zoë", "10.10", 3), ("2", "李\u2028雷", "500", 3)]


def test_bad_lines_are_reported_by_number_and_a_rerun_starts_only_the_mended(cli, url):
    lines = [json.dumps({"id": n, "name": f"n{n}"}).encode() for n in range(1, 521)]
    bad = {
        2: (b'{"id": 2, "nmae": "x"}', "Did you mean 'name'?"),
        3: (b'{"id": 3, "name": "a", "name": "b"}', "given twice"),
        4: (b'{"id": 4, "name": "Zo\xeb"}', "not UTF-8"),
        5: (b'{"id": 5, "name": ', "not valid JSON"),
        6: (b'{"name": "x"}', "key, and is missing"),
        7: (b'{"id": 1, "name": "another"}', "a different name"),
        8: (b"[" * 100_000, "nested"),
        9: (b'{"id": 9, "name": "' + b"x" * 9 * 2**20 + b'"}', "over 4 MiB"),
        510: (b'{"id": 510, "name": "x", "months": NaN}', "months"),
    }
    command = f"start loans.py --from - --key-field id --db '{url}'"
    report = cli.json(command, 1, stdin=b"\n".join(bad.get(n, [line])[0] for n, line in enumerate(lines, 1)))
    assert (report["started"], report["existing"], report["failed"]) == (511, 0, 9)
    assert [error["line"] for error in report["errors"]] == list(bad)
    for error in report["errors"]:
        assert bad[error["line"]][1] in error["message"]
    assert "Started 9 instances of loans. 511 existed already." in cli(command, stdin=b"\n".join(lines)).out


def test_rows_without_keys_come_with_a_warning_against_a_rerun(cli):
    result = cli("start loans.py --from -", 1, stdin=b'{"name": "Ada"}\n\n{"name": 5}\n')
    assert result.err.startswith("Line 3: name: ")
    assert "would start twice" in result.out


def test_inline_runs_the_steps_that_follow(cli):
    assert cli.json("start loans.py name=Ada amount=5")["fields"]["scored_by"] is None
    assert cli.json("start loans.py name=Ada amount=5 --inline")["fields"]["scored_by"] is not None


def test_a_priority_is_given_as_an_option(cli):
    assert cli.json("start loans.py name=Ada --priority -7")["priority"] == -7
