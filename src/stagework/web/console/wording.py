"""The engine speaks to programmers. These are its names and messages for someone who only uses the console."""

import re
from collections.abc import Callable

from stagework.core.explanation import ExplainedTransition, OpenTask
from stagework.definition.document.specs import title_of
from stagework.definition.graph import ActionNode, Graph
from stagework.values.durations import counted

STATUSES = {"running": "In progress", "completed": "Finished", "aborted": "Stopped"}
KINDS = {"automatic": "Runs by itself", "manual": "Needs a person", "wait": "Waits", "terminal": "An end"}

_NAME = r"""['"](.*?)['"]"""
_Reword = Callable[..., str]
# For refusals that share a code, or whose details matter to the reader. The first that matches is used.
_REWORDINGS: list[tuple[str, _Reword]] = [
    (r".* needs the role (.*), which .*", lambda roles: f"Only someone with the role {_bare(roles)} can do this."),
    (rf"(?:This task is held by )?{_NAME}(?:\. | has already claimed).*", lambda who: f"{who} has claimed this task."),
    (r".* is barred from .*", lambda: "You are involved in this case, so someone else must do this."),
    (r".* bars (.*), which is unset.*", lambda field: f"Nobody can do this until {field} is filled in."),
    (
        rf"Requirement {_NAME} is not met \((.*)\)\.",
        lambda name, why: f"“{title_of(name)}” is not yet met ({why}).",
    ),
    (
        rf"Workflow .* cannot start: requirement {_NAME} is not met(.*)",
        lambda name, why: f"It cannot start, because “{title_of(name)}” is not met{why}",
    ),
    (r".* is not (?:allowed|editable) now \((.*)\)\.", lambda why: f"Not possible at present ({why})."),
    (r"No route of .* matches: (.*)\. Add .*", lambda tried: f"No next stage fits these details (tried {tried})."),
    (r"Activity .* is already (\w+)[.,].*", lambda status: f"This task is already {status}."),
    (r"This stage (?:does not offer|has no) .*", lambda: "That is no longer possible: the case has moved on."),
    (r"The time for undoing .*", lambda: "The time for undoing that has passed."),
    (r"Spawned (\d+) and adopted .*", lambda count: f"It started {counted(int(count), 'related case')}."),
]
_BY_CODE = {
    "finished": "This case has already ended.",
    "not-undoable": "That can no longer be undone.",
    "missing-code": "This server lacks the code for this step. Tell an operator.",
}


def _bare(names: str) -> str:
    return re.sub(_NAME, r"\1", names)


def plainly(message: str, code: str | None = None) -> str:
    """A message that has no other wording is shown as it is."""
    for pattern, reword in _REWORDINGS:
        if found := re.fullmatch(pattern, message, re.DOTALL):
            return reword(*found.groups())
    return _BY_CODE.get(code or "", message)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def audience(duty: OpenTask) -> str:
    if duty.users:
        return " or ".join(duty.users)
    return f"anyone with the role {' or '.join(duty.roles)}" if duty.roles else "anyone"


def condition(passage: ExplainedTransition) -> str:
    if passage.condition.removeprefix("$") == "allActivitiesDone":
        return "once every task is done"
    return f"when {passage.condition}"


def stage_title(graph: Graph, name: str) -> str:
    """A past event, or a tally, may name a stage of another version."""
    return graph.stages[name].title if name in graph.stages else title_of(name)


def task_title(graph: Graph, stage: str, activity: str | None) -> str:
    if activity is None:
        return stage_title(graph, stage)
    node = graph.stages[stage].activities.get(activity) if stage in graph.stages else None
    return node.title if node else title_of(activity)


def find_action(graph: Graph, stage: str, activity: str | None, name: str) -> ActionNode | None:
    """A past event, or a stale form, may name one that this version does not have."""
    try:
        return graph.action(stage, activity, name)
    except KeyError:
        return None


def action_title(graph: Graph, stage: str, activity: str | None, name: str) -> str:
    action = find_action(graph, stage, activity, name)
    return action.title if action else title_of(name)


def timer_title(graph: Graph, stage: str, name: str) -> str:
    timers = graph.stages[stage].timers if stage in graph.stages else ()
    return next((timer.title for timer in timers if timer.name == name), title_of(name))
