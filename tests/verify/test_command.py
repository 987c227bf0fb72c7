"""`stagework verify`, the proof in `check`, and the project's own examples."""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from stagework.cli import load_workflows, main
from stagework.verify import verify

EXAMPLES = Path(__file__).parents[2] / "examples"
HOLE, MENDED = (str(EXAMPLES / name) for name in ("payment_with_hole.py", "payment.py"))
FILES = sorted(
    path for path in EXAMPLES.iterdir() if path.suffix in (".py", ".yaml") and path.name != "expense_rules.py"
)


def run(capsys, *words):
    with pytest.raises(SystemExit) as end:
        sys.exit(main(list(words)))
    return end.value.code or 0, capsys.readouterr().out


@pytest.mark.parametrize("path", [path for path in FILES if str(path) != HOLE], ids=lambda path: path.name)
def test_every_example_is_proved(path):
    workflows = load_workflows(str(path)).values()
    for workflow in workflows:
        result = verify(workflow, children=workflows)
        assert result.verdict == "proved", (workflow.name, result.unknown, result.dead, *map(str, result.examples))
    assert workflows


def test_the_django_example_is_proved(monkeypatch):
    """No handler runs, so its models need not be set up."""
    monkeypatch.setitem(sys.modules, "shop.models", SimpleNamespace(Order=None))
    assert verify(runpy.run_path(str(EXAMPLES / "django_shop/shop/flows.py"))["approval"]).verdict == "proved"


def test_the_three_verdicts_have_three_statuses(capsys):
    status, out = run(capsys, "verify", MENDED)
    assert status == 0 and "No run breaks the rule 'two-people'" in out and "Repairs are left out" in out
    status, out = run(capsys, "verify", HOLE, "--json")
    [result] = json.loads(out)["workflows"]
    assert (status, result["verdict"]) == (1, "refuted")
    assert result["broken"]["two-people"]["stages"] == ["manager", "director"]
    status, out = run(capsys, "verify", MENDED, "--time-limit", "1us")
    assert status == 8 and "cut short" in out


def test_check_fails_on_a_rule_that_can_be_broken(capsys):
    status, out = run(capsys, "check", HOLE)
    assert status == 1 and "performs 'confirm'" in out
    assert run(capsys, "check", HOLE, "--no-verify")[0] == run(capsys, "check", MENDED)[0] == 0


@pytest.mark.parametrize(
    ("suffix", "mark"), [("mmd", "style s_director stroke"), ("dot", "penwidth=3"), ("svg", "</svg>")]
)
def test_an_example_is_drawn(capsys, tmp_path, suffix, mark):
    run(capsys, "verify", HOLE, "--diagram", str(path := tmp_path / f"hole.{suffix}"))
    assert mark in path.read_text()


def test_a_written_test_fails_until_the_workflow_is_mended(capsys, tmp_path):
    run(capsys, "verify", HOLE, "--pytest", str(test := tmp_path / "test_flow.py"))
    written = {}
    exec(test.read_text(), written)
    with pytest.raises(AssertionError):
        written["test_payment_with_hole_keeps_two_people"]()
    written["WORKFLOWS"]["payment-with-hole"] = load_workflows(MENDED)["payment"]
    written["test_payment_with_hole_keeps_two_people"]()
