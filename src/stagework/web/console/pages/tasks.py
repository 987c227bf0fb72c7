"""Acting on a case, and editing its details."""

from dataclasses import dataclass, field
from typing import cast

from starlette.responses import Response

from stagework.core.explanation import OpenTask, Option
from stagework.definition.graph import ActionNode, FieldNode, Scope
from stagework.errors import InvalidInput, NotAvailable, StageworkError
from stagework.web.console.case import Case
from stagework.web.console.exchange import Exchange
from stagework.web.console.forms import Form, action_form, edit_form
from stagework.web.console.wording import find_action

Forms = dict[tuple[str | None, str], Form]  # by activity and action


@dataclass(frozen=True, slots=True)
class Offer:
    option: Option
    form: Form
    was_sent: bool


@dataclass(slots=True)
class Panel:
    """A task and its actions. Those that the whole workflow offers belong to no task."""

    duty: OpenTask | None
    description: str = ""
    offers: list[Offer] = field(default_factory=list)


def show(x: Exchange) -> Response:
    return _task_page(x, {})


def _task_page(x: Exchange, sent: Forms, error: StageworkError | None = None) -> Response:
    case = Case.asked_for(x)
    setback = error and case.setback(error)
    panels = [] if case.is_moving else _panels(case, sent)
    return x.render("task.html", setback.status if setback else 200, case=case, panels=panels, setback=setback)


def _panels(case: Case, sent: Forms) -> list[Panel]:
    stage, others = case.stage, Panel(None)
    panels = {
        duty.activity: Panel(duty, (stage.activities[duty.activity] if duty.activity else stage).description)
        for duty in case.explanation.tasks
    }
    for option in case.explanation.actions:
        action = find_action(case.graph, stage.name, option.activity, option.name)
        panel = others if action is case.graph.actions.get(option.name) else panels.get(option.activity)
        if action and panel:
            again = sent.get((option.activity, option.name)) if case.x.sent("stage") == stage.name else None
            panel.offers.append(Offer(option, again or _form(case, action), again is not None))
    mine_first = sorted(panels.values(), key=lambda panel: not any(offer.option.allowed for offer in panel.offers))
    return [panel for panel in (*mine_first, others) if panel.offers]


def _form(case: Case, action: ActionNode) -> Form:
    return action_form(action, case.fields(action.activity), case.x.times)


def act(x: Exchange) -> Response:
    id, activity, access = x.request.path_params["id"], x.sent("activity"), x.access
    sent: Forms = {}
    try:
        match deed := x.sent("do"):
            case "action":
                _fire(x, Case(x, access.get(id)), activity, sent)
            case "claim":
                access.claim(id, activity, **x.how())
            case "release":
                access.release(id, activity, **x.how())
            case "assign":
                access.assign(id, x.needed("to").strip(), activity, **x.how())
            case "undo":
                access.undo(id, **x.how())
            case _:
                raise InvalidInput("The form does not say what to do. Open the page again.")
    except StageworkError as error:
        if isinstance(error, InvalidInput):
            for form in sent.values():
                error = form.blame(error)
        return _task_page(x, sent, error)
    if x.sent("back") == "inbox":
        return x.redirect(after=x.sent("after"))
    case = Case.if_visible(x, id)
    if case and (deed == "undo" or (deed != "release" and case.needs_me)):
        return x.redirect("instances", id, "task", done=id)
    return x.redirect(done=id)


def _fire(x: Exchange, case: Case, activity: str | None, sent: Forms) -> None:
    """The action is that of the stage which the page showed, so that a second click makes the very same call."""
    action = find_action(case.graph, x.needed("stage"), activity, x.needed("action"))
    if action is None:
        raise NotAvailable("That is no longer possible: the workflow has changed.")
    form = sent[activity, action.name] = _form(case, action)
    x.access.fire(case.id, action.name, form.given(x.form), activity=activity, **x.how())


def _edit_forms(case: Case) -> dict[tuple[str | None, str], Form]:
    """By activity and scope, since fields in different scopes may share a name."""
    nodes: dict[tuple[str | None, str], list[FieldNode]] = {}
    for one in () if case.is_moving else case.explanation.editable:
        nodes.setdefault((one.activity, one.field.scope), []).append(one.field)
    return {place: edit_form(own, case.fields(place[0]), case.x.times) for place, own in nodes.items()}


def show_edit(x: Exchange) -> Response:
    case = Case.asked_for(x)
    return x.render("edit.html", case=case, forms=_edit_forms(case), setback=None)


def edit(x: Exchange) -> Response:
    case, activity, scope = Case.asked_for(x), x.sent("activity"), x.needed("scope")
    forms = _edit_forms(case)
    form = forms.get((activity, scope), Form({}))
    try:
        if not form.covers(x.form):
            raise NotAvailable("Some of these details can no longer be edited.")
        if changes := form.changes(x.form):
            x.access.edit(case.id, changes, activity=activity, scope=cast(Scope, scope), **x.how())
    except StageworkError as error:
        setback = case.setback(form.blame(error) if isinstance(error, InvalidInput) else error)
        return x.render("edit.html", setback.status, case=case, forms=forms, setback=setback)
    edited = Case.if_visible(x, case.id)
    if edited is None:
        return x.redirect()
    return x.redirect("instances", case.id, *["task"] if edited.needs_me else [], done=case.id if changes else None)
