"""The demo, and the two examples that the README points to."""

import subprocess
import sys
from decimal import Decimal
from pathlib import Path

from examples.hiring import Candidate, hiring
from stagework import Actor, Forbidden, Workflow
from tests.engine.kit import MIA, moves, refused
from tests.support.fronts import advance

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_demo_tells_the_same_story_twice(tmp_path):
    command = [sys.executable, "-X", "utf8", EXAMPLES / "demo.py"]
    first, second = (subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True) for _ in "12")
    assert (first.stderr, second.stderr) == ("", "")
    assert len(first.stdout) == len(second.stdout)  # only the dates may differ, at midnight
    for words in "attempt 1 fails", "attempt 2 succeeds", "mia: approve", "'expire' fires", "paid_out", "Forbidden: '":
        assert words in first.stdout
    assert (tmp_path / "stagework-demo.db").read_bytes().startswith(b"SQLite")


def test_hiring_screens_and_leaves_its_own_faults_to_a_person(make_engine):
    engine = make_engine(hiring)
    started = engine.start_many(
        hiring, [Candidate("Ada", 3, ["Python", "SQL"]), Candidate("Bob", 3), Candidate("Cy", -1)]
    )
    advance(engine, "1m")
    assert [(one.stage, one.data.score) for one in engine.list()] == [
        ("interview", 5),
        ("rejected", 3),
        ("interview", None),
    ]
    assert engine.fire(started[0].id, "offer", actor=MIA).stage == "hired"


def test_an_expense_passes_through_all_four_kinds_of_stage(make_engine):
    expenses = Workflow.load(EXAMPLES / "expenses.yaml")
    assert ({stage.kind for stage in expenses.stages}, expenses.findings()) == (
        {"automatic", "manual", "wait", "terminal"},
        [],
    )
    engine = make_engine(expenses)
    small, large = engine.start_many(expenses, [{"amount": Decimal(n)} for n in ("100", "100.01")], actor=MIA)
    advance(engine)
    with refused(engine, large, Forbidden, "barred"):
        engine.fire(large.id, "approve", actor=MIA)
    with refused(engine, large, Forbidden):
        engine.fire(large.id, "withdraw", actor=Actor("max"))
    engine.fire(large.id, "approve", actor=Actor("max", roles=["manager"]))
    advance(engine, "1d")
    assert [to for _, _, to in moves(engine, small)] == ["cooling-off", "paying", "paid"]
    assert [to for _, _, to in moves(engine, large)] == ["review", "cooling-off", "paying", "paid"]
    assert engine.get(small).fields["payment"] != engine.get(large).fields["payment"]
