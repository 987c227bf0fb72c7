"""Whether a stage's join holds, may yet hold, or cannot. It is read from the parent's counts, and from no child."""

from typing import Any, Literal

from stagework.core import reasons
from stagework.core.instance.children import BranchProgress, branch_progress
from stagework.core.instance.turn import Turn
from stagework.core.variables import Variables, evaluate, readings
from stagework.definition.conditions import Condition, truthy
from stagework.definition.conditions.counts import could_come_true
from stagework.errors import Reason, StageworkError

Verdict = Literal["holds", "waits", "fails"]


def progress(turn: Turn) -> list[BranchProgress]:
    """The progress of each branch of the stage that has been opened."""
    state = turn.state
    opened = (node for name, node in turn.stage.branches.items() if name in state.visit.branches)
    return [branch_progress(state, node.name, node.workflow) for node in opened]


def needed(turn: Turn, branches: list[BranchProgress]) -> int | float | None:
    """How many children must complete. None if the join is a condition, or an expression without a value."""
    join = turn.stage.join
    if isinstance(join, Condition):
        count = evaluate(turn, join) if join.shape.family == "number" else None
        return count if isinstance(count, int | float) else None
    return sum(branch.total for branch in branches) if join is None else join


def verdict(turn: Turn) -> Verdict:
    join, branches = turn.stage.join, progress(turn)
    completed = sum(branch.completed for branch in branches)
    unfinished = sum(branch.running + branch.waiting for branch in branches)
    if (count := needed(turn, branches)) is not None:
        return "holds" if completed >= count else "waits" if completed + unfinished >= count else "fails"
    assert isinstance(join, Condition)
    if truthy(evaluate(turn, join)):
        return "holds"
    variables = Variables(turn, join)
    if unfinished:
        return "waits" if could_come_true(join.tree, variables) else "fails"
    return "waits" if any(at > turn.now for at in join.wake_times(variables)) else "fails"


def failure(turn: Turn) -> StageworkError:
    branches = progress(turn)
    aborted = sum(branch.aborted for branch in branches)
    return reasons.JOIN_FAILED(stage=turn.state.stage, aborted=aborted, **_standing(turn, branches))


def wait(turn: Turn) -> Reason | None:
    """What an explanation says of the branches, if any is unfinished."""
    branches = progress(turn)
    names = [branch.name for branch in branches if branch.running or branch.waiting]
    return reasons.WAIT_BRANCHES.reason(names=names, **_standing(turn, branches)) if names else None


def _standing(turn: Turn, branches: list[BranchProgress]) -> dict[str, Any]:
    join = turn.stage.join
    return {
        "total": sum(branch.total for branch in branches),
        "completed": sum(branch.completed for branch in branches),
        "needed": join if isinstance(join, int) else None,
        "readings": readings(turn, join) if isinstance(join, Condition) else None,
    }
