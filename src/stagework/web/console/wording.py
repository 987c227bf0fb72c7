"""The console's words for the parts of a workflow. Those for refusals and notes are in `core/reasons.py`."""

from collections.abc import Iterable

from stagework.core.explanation import ExplainedTransition, OpenTask
from stagework.definition.document.specs import title_of
from stagework.definition.graph import ActionNode, Graph, StageNode, TimeoutNode
from stagework.engine.application.names import Names

STATUSES = {"running": "In progress", "completed": "Finished", "aborted": "Stopped"}
KINDS = {"automatic": "Runs by itself", "manual": "Needs a person", "wait": "Waits", "terminal": "An end"}


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def audience(task: OpenTask, names: Names) -> str:
    if task.users:
        return " or ".join(map(names, task.users))
    return f"anyone with the role {' or '.join(task.roles)}" if task.roles else "anyone"


def listed(ids: Iterable[str], names: Names) -> str:
    return ", ".join(map(names, ids))


def standing(task: OpenTask, reader: str, names: Names) -> str:
    """Whom a task is with."""
    if task.given_to:
        return f"You handed {'this' if task.claimable else 'your part'} over to {names(task.given_to)}."
    if task.received_from:
        return f"You have this in place of {names(task.received_from)}."
    if task.holder == reader:
        return "You have claimed this, so nobody else can act on it."
    return f"Claimed by {names(task.holder)}." if task.holder else f"For {audience(task, names)}."


def holding_button(task: OpenTask, reader: str, is_operator: bool, can_act: bool) -> tuple[str, str] | None:
    """The call by which the reader can take a task or give it up, and its label."""
    if task.given_to:
        return "claim", "Take back"
    if task.received_from:
        return "release", "Give back"
    if task.holder:
        return ("release", "Release") if task.holder == reader or is_operator else None
    return ("claim", "Claim") if task.claimable and can_act else None


def condition(transition: ExplainedTransition) -> str:
    if transition.condition.removeprefix("$") == "allActivitiesDone":
        return "once every task is done"
    return f"when {transition.condition}"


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


def escalates(stage: StageNode, timer: str) -> bool:
    return any(one.name == timer and isinstance(one, TimeoutNode) and one.assign for one in stage.timers)


def timer_title(graph: Graph, stage: str, name: str) -> str:
    timers = graph.stages[stage].timers if stage in graph.stages else ()
    return next((timer.title for timer in timers if timer.name == name), title_of(name))
