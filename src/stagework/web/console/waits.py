"""What a case waits for, from whom and until when, and why an action is blocked: its explanation in everyday words."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from stagework.core import reasons
from stagework.core.reading.explanation import OpenTask, Option
from stagework.definition.conditions import Condition
from stagework.definition.document.specs import title_of
from stagework.definition.graph import compensation_place
from stagework.errors import Reason
from stagework.web.console import conditions, wording
from stagework.web.console.case import Case
from stagework.web.translation import _, ngettext

# These are worded from the explanation's tasks, transitions and timers, which say more than their reasons do.
_WORDED_APART = {
    one.code for one in (reasons.WAIT_TASK, reasons.WAIT_CONDITION, reasons.WAIT_TIMER, reasons.WAIT_ESCALATION)
}


@dataclass(frozen=True, slots=True)
class Wait:
    icon: str
    text: str
    at: datetime | None = None
    task: OpenTask | None = None


def waits(case: Case) -> list[Wait]:
    found = [_task(case, task) for task in case.explanation.tasks]
    found += [
        _other(case, why, text)
        for why, text in zip(case.explanation.waits, case.explanation.waiting_for, strict=True)
        if why.code not in _WORDED_APART
    ]
    return list(dict.fromkeys([*found, *_transitions(case), *_timers(case)]))


def whom(case: Case, task: OpenTask) -> str:
    if task.holder == case.page.access.actor.id:
        return _("you")
    return case.page.names(task.holder) if task.holder else wording.audience(task, case.page.names)


def _task(case: Case, task: OpenTask) -> Wait:
    text = _("%(task)s waits for %(who)s.", task=task.title, who=whom(case, task))
    return Wait("person", text, case.explanation.deadline, task)


def _step_title(case: Case, place: str) -> str:
    graph, name = case.graph, place.rpartition(".")[2]
    if undone := next((step for step in graph.compensated if compensation_place(step) == place), None):
        return _("Undoing %(step)s", step=_step_title(case, undone))
    effect = next((effect for effect in graph.effects.values() if effect.place == place), None)
    if effect or name in graph.stages:
        return (effect or graph.stages[name]).title
    return wording.timer_title(graph, case.stage.name, name)


def _other(case: Case, why: Reason, written: str) -> Wait:
    params, times = why.params, case.page.times
    step = _step_title(case, params["place"]) if "place" in params else ""
    at = datetime.fromisoformat(params["at"]) if params.get("at") else None
    incident = case.instance.incident
    match why.code:
        case reasons.WAIT_WORKER.code if at and params.get("attempt"):
            text = _(
                "“%(step)s” failed, and gets attempt %(attempt)s %(when)s.",
                step=step,
                attempt=params["attempt"],
                when=times.relative(at),
            )
            return Wait("automatic", text, at)
        case reasons.WAIT_WORKER.code if at:
            return Wait("automatic", _("“%(step)s” runs by itself %(when)s.", step=step, when=times.relative(at)), at)
        case reasons.WAIT_WORKER.code | reasons.WAIT_CODE.code:
            return Wait("automatic", _("“%(step)s” runs by itself, and has not finished yet.", step=step))
        case reasons.WAIT_EFFECT.code:
            return Wait("automatic", _("“%(step)s” waits for another system to finish it.", step=step))
        case reasons.WAIT_INCIDENT.code if case.split_vote:
            return Wait("incidents", wording.split_vote(case.split_vote))
        case reasons.WAIT_INCIDENT.code if incident and incident.code == reasons.NOBODY_CAN_ACT.code:
            return Wait("incidents", _("It waits for an operator, since nobody can do its task."))
        case reasons.WAIT_RETRY.code | reasons.WAIT_INCIDENT.code:
            return Wait("incidents", _("It waits for an operator, since a step failed."))
        case reasons.WAIT_RECORD.code:
            return Wait("incidents", _("The record in “%(field)s” cannot be found.", field=title_of(params["field"])))
        case reasons.WAIT_CHILDREN.code:
            text = ngettext(
                "%(num)s case that it started is in progress.",
                "%(num)s cases that it started are in progress.",
                params["count"],
            )
            return Wait("cases", text)
        case reasons.WAIT_BRANCHES.code:
            text = _(
                "It waits for its branches: %(done)s of %(total)s complete.",
                done=times.number(params["completed"]),
                total=times.number(params["total"]),
            )
            enough = _("It goes on when %(needed)s are.", needed=params["needed"]) if params.get("needed") else ""
            return Wait("workflows", f"{text} {enough}".strip())
        case reasons.WAIT_ROLLBACK.code:
            return Wait("automatic", _("Its earlier steps are being undone."))
        case reasons.WAIT_LATE.code:
            return Wait("automatic", _("“%(step)s” was still running, and its outcome is not yet known.", step=step))
        case reasons.WAIT_TIME.code:
            return Wait("clock", _("It may move on when a set time comes."), at)
    if step and "limit" in params:
        return Wait("clock", _("“%(step)s” waits its turn, since only so many may run.", step=step), at)
    return Wait("info", _("It waits for %(what)s", what=case.page.names.sentence(why, written)), at)


def _in_words(case: Case, condition: Condition | None, activity: str | None = None) -> str | None:
    fields = case.graph.visible_fields(case.stage.name, activity)
    return conditions.in_words(condition, fields, case.page.times) if condition else None


def _transitions(case: Case) -> Iterator[Wait]:
    for edge, explained in zip(case.stage.transitions, case.explanation.transitions, strict=False):
        if not explained.holds:
            condition = _in_words(case, edge.when) or _("its conditions are met")
            stage = wording.stage_title(case.graph, edge.to)
            yield Wait("workflows", _("It moves to %(stage)s once %(condition)s.", stage=stage, condition=condition))


def _timers(case: Case) -> Iterator[Wait]:
    times, stage = case.page.times, case.stage
    for timer in case.explanation.timers:
        when = times.relative(timer.due_at) if timer.due_at > times.now else _("any moment now")
        title = wording.timer_title(case.graph, stage.name, timer.name)
        to = timer.to and wording.stage_title(case.graph, timer.to)
        if to and stage.kind == "manual":
            text = _("It moves to %(stage)s %(when)s, unless it has moved on.", stage=to, when=when)
        elif to:
            text = _("It moves to %(stage)s %(when)s.", stage=to, when=when)
        elif wording.escalates(stage, timer.name):
            text = _("It goes to someone else %(when)s, unless it has moved on.", when=when)
        elif timer.is_target and timer.due_at < times.now:
            text = _("“%(timer)s” was due %(when)s.", timer=title, when=times.relative(timer.due_at))
        else:
            text = _("“%(timer)s” is due %(when)s.", timer=title, when=when)
        yield Wait("clock", text, timer.due_at)
    for name in case.explanation.paused_timers:
        yield Wait(
            "clock", _("“%(timer)s” is paused in this stage.", timer=wording.timer_title(case.graph, stage.name, name))
        )


def why_blocked(case: Case, option: Option) -> str:
    """The engine quotes a condition as code, so those refusals are worded from the definition."""
    code = option.why and option.why.code
    action = wording.find_action(case.graph, case.stage.name, option.activity, option.name)
    if action and code in (reasons.FILTER_UNMET.code, reasons.NO_ROUTE.code):
        ways = [action.filter] if code == reasons.FILTER_UNMET.code else [route.when for route in action.routes]
        texts = [_in_words(case, way, option.activity) for way in ways]
        condition = wording.either(filter(None, texts)) if all(texts) else None
        return (
            _("Possible only when %(condition)s.", condition=condition) if condition else _("Not possible at present.")
        )
    if option.why and option.activity and code == reasons.REQUIREMENT_UNMET.code:
        for requirement in case.stage.activities[option.activity].requirements:
            if requirement.name == option.why.params["requirement"]:
                condition = _in_words(case, requirement.when, option.activity)
                unmet = _("“%(requirement)s” is not yet met.", requirement=requirement.title)
                return " ".join([unmet, _("It is once %(condition)s.", condition=condition)]) if condition else unmet
    return case.page.names.sentence(option.why, option.reason or "")
