import json
import sqlite3
from contextlib import closing
from pathlib import Path

NEXT = """
from stagework import Action, Field, Stage, Workflow

posts = Workflow("posts", fields=[Field("headline", type=str)], stages=[
    Stage("writing", actions=[Action("submit", to="live")]), Stage("live"),
])

def rename(fields):
    return {"headline": fields["title"].upper()}
"""


def test_check_lists_every_problem_of_every_file(cli):
    Path("a.yaml").write_text(Path("posts.yaml").read_text().replace("to: live", "to: lve").replace("[rating]", "[r]"))
    Path("b.json").write_text("{")
    err = cli("check a.yaml loans.py b.json", 3).err
    for words in ("(line 19)", "Did you mean 'live'?", "(line 22)", "not valid JSON"):
        assert words in err
    report = cli.json("check a.yaml b.json", 3)
    assert (report["ok"], len(report["errors"])) == (False, 2)
    assert cli("check posts.yaml").out.endswith("no problems\n")
    assert not Path("stagework.db").exists()


def test_a_finding_fails_only_a_strict_check(cli):
    Path("a.yaml").write_text(
        Path("posts.yaml").read_text().replace("- {to: live}", "- {to: live, when: true}\n      - {to: archived}")
    )
    assert "is shadowed by" in cli("check a.yaml").out
    assert len(cli.json("check a.yaml --strict", 1)["workflows"][0]["findings"]) == 2


def test_check_counts_the_instances_that_a_deploy_would_strand(cli):
    cli("start loans.py --from -", stdin=b'{"name": "a"}\n' * 3)
    assert "3 running instances, all fit" in cli("check loans.py --db").out
    Path("next.py").write_text(Path("loans.py").read_text().replace('"scoring"', '"rating"'))
    cli("check next.py")
    findings = cli.json("check next.py --db stagework.db", 1)["instances"]["findings"]
    assert ("stranded", "scoring", 3) in [(one["kind"], one["stage"], one["count"]) for one in findings]
    assert "scoring" in cli("check --db next.py", 1).out
    assert "Not checked: 3 running instances of loans" in cli("check posts.yaml --db").out


def test_migrate_tries_asks_and_moves(cli):
    cli("start posts.yaml title=one --key a")
    cli("start posts.yaml title=two --key b")
    Path("next.py").write_text(NEXT)
    assert "2 instances in 'draft' cannot move" in cli("migrate next.py --dry-run", 1).out
    command = "migrate next.py --stage draft=writing --data rename"
    assert "Would migrate 2 instances" in cli(f"{command} --dry-run").out
    assert "--yes" in cli(command, 2).err
    assert "Did you mean 'rename'?" in cli(f"{command}d", 3).err
    cli("migrate next.py --stage draft", 2)
    assert cli.stages() == {"a": "draft", "b": "draft"}
    assert "Migrated 2 instances" in cli(command, typed=["y"]).out
    assert [(one["stage"], one["fields"]["headline"]) for one in cli.json("list")] == [
        ("writing", "ONE"),
        ("writing", "TWO"),
    ]
    assert "Migrated 0 instances" in cli(f"{command} --yes").out


def test_export_prune_and_erase(cli):
    for key in "abc":
        cli(f"start posts.yaml title=Zoë --key {key}")
    cli("move a archived")
    rows = [json.loads(line) for line in cli("export").out.splitlines()]
    assert [(row["key"], row["fields"]["title"], len(row["history"])) for row in rows][:2] == [
        ("a", "Zoë", 2),
        ("b", "Zoë", 1),
    ]
    assert cli.json("export posts --status running --no-history -o out.jsonl")["exported"] == 2
    assert len(Path("out.jsonl").read_bytes().splitlines()) == 2
    assert "the database itself" in cli("export -o stagework.db", 2).err
    assert "Deleted 0" in cli("prune --older-than 90d").out
    assert "Would delete 1 finished instance." in cli("prune --older-than 0s --dry-run").out
    cli("prune --older-than 0s", 2)
    cli("prune --older-than soon --yes", 2)
    cli("erase b", 2, typed=["no"])
    assert len(cli.stages()) == 3
    assert cli.json("prune --before 2999-01-01 --yes")["deleted"] == 1
    assert cli.json("erase b --yes") == {"erased": 1}
    assert cli.stages() == {"c": "draft"}


def test_db_upgrade_makes_the_tables_once(cli, url):
    first, again = (cli.json(f"--db '{url}' db upgrade") for _ in range(2))
    assert (first["before"], again["before"]) == (0, first["after"])
    assert cli.json(f"list --db '{url}'") == []


def test_the_printed_sql_makes_a_database_that_works(cli):
    script = cli("db upgrade --sql").out
    assert not Path("stagework.db").exists()
    with closing(sqlite3.connect("stagework.db")) as connection:
        connection.executescript(script)
    assert "up to date" in cli("db upgrade").out


def test_a_diagram_takes_its_format_from_the_suffix(cli):
    mermaid = cli("diagram loans.py").out
    for name, start in {
        "a.svg": "<svg",
        "a.dot": "digraph",
        "a.mmd": mermaid,
        "a.md": f"```mermaid\n{mermaid}```",
    }.items():
        cli(f"diagram loans -o {name}")
        assert Path(name).read_text(encoding="utf-8").startswith(start)
    assert "--format" in cli("diagram loans.py -o a.png", 2).err
    assert "No such file" in cli("diagram loans.py -o nowhere/a.svg", 1).err
    cli("start loans.py name=Ada")
    assert cli.json("diagram loans --db stagework.db")["diagram"] == mermaid
