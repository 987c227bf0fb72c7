"""The console's words for the parts of a workflow. Those for refusals and notes are in `core/reasons.py`."""

from collections.abc import Iterable

from stagework.core import reasons
from stagework.core.instance.state import Failure
from stagework.core.reading.explanation import OpenTask
from stagework.definition.document.specs import title_of
from stagework.definition.graph import ActionNode, Graph, StageNode
from stagework.engine.application.names import Names
from stagework.web.translation import N_, _

STATUSES = {"running": N_("In progress"), "completed": N_("Finished"), "aborted": N_("Stopped")}
KINDS = {
    "automatic": N_("Runs by itself"),
    "manual": N_("Needs a person"),
    "wait": N_("Waits"),
    "terminal": N_("An end"),
}
ACTIVITY_STATUSES = {"done": N_("done"), "skipped": N_("skipped"), "failed": N_("failed")}


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def either(texts: Iterable[str]) -> str:
    return f" {_('or')} ".join(texts)


def audience(task: OpenTask, names: Names) -> str:
    roles = [_("anyone with the role %(roles)s", roles=either(task.roles))] if task.roles else []
    named = either([*map(names, task.users), *roles])
    if not named and all_voted(task):
        return _("a decision")
    return named or (_("anyone") if task.anyone else _("someone who is not named yet"))


def cause(failure: Failure, is_operator: bool, names: Names) -> str:
    """A failure's text is withheld from all but operators, and from those too if a field is hidden from them."""
    if is_operator and failure.why and failure.why.code == reasons.NOBODY_CAN_ACT.code:
        return _(
            "Nobody can do “%(task)s”: %(shortfall)s. "
            "Change who is asked, or correct the directory and try again, or move the case under Repair.",
            task=failure.why.params["task"],
            shortfall=failure.why.params["shortfall"],
        )
    if not (failure.why and failure.why.code == reasons.STEP_FAILED.code):
        return str(failure) if is_operator else names.sentence(failure.why, failure.message)
    if failure.code == reasons.NOBODY_CAN_ACT.code:
        return _("Nobody can do its task. An operator can hand it to someone, or move the case on.")
    if is_operator:
        return _(
            "A step failed (%(code)s). Its error may quote a field that is hidden from you: “stagework show” has it.",
            code=failure.code,
        )
    return names.sentence(failure.why, failure.message)


def split_vote(task: OpenTask) -> str:
    if task.in_order:
        return _("The votes on “%(task)s” are split. An operator can move the case on.", task=task.title)
    return _(
        "The votes on “%(task)s” are split. A voter can change their vote, or an operator can move the case on.",
        task=task.title,
    )


def all_voted(task: OpenTask) -> bool:
    return bool(task.parts) and all(part.status == "voted" for part in task.parts)


def listed(ids: Iterable[str], names: Names) -> str:
    return ", ".join(map(names, ids))


def standing(task: OpenTask, reader: str, names: Names) -> str:
    """Whom a task is with. Its holder may have claimed it, or been given it."""
    if task.given_to and task.claimable:
        return _("You handed this over to %(who)s.", who=names(task.given_to))
    if task.given_to:
        return _("You handed your part over to %(who)s.", who=names(task.given_to))
    if task.received_from:
        return _("You have this in place of %(who)s.", who=names(task.received_from))
    if all_voted(task):
        return _("All have voted.")
    if task.holder == reader:
        return _("This is with you, so nobody else can act on it.")
    return _("With %(who)s.", who=names(task.holder)) if task.holder else _("For %(who)s.", who=audience(task, names))


def holding_button(task: OpenTask, reader: str, is_operator: bool, can_act: bool) -> tuple[str, str] | None:
    """The call by which the reader can take a task or give it up, and its label."""
    if task.given_to:
        return "claim", _("Take back")
    if task.received_from:
        return "release", _("Give back")
    if task.holder:
        return ("release", _("Release")) if task.holder == reader or is_operator else None
    return ("claim", _("Claim")) if task.claimable and can_act else None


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
    return any(one.name == timer and one.assign for one in stage.timeouts)


def timer_title(graph: Graph, stage: str, name: str) -> str:
    timers = (*(graph.stages[stage].timers if stage in graph.stages else ()), *graph.timers)
    return next((timer.title for timer in timers if timer.name == name), title_of(name))
