"""Acting on a case, and editing its details."""

from dataclasses import dataclass, field
from typing import cast

from starlette.responses import Response

from stagework.core.explanation import OpenTask, Option
from stagework.definition.graph import ActionNode, FieldNode, Scope
from stagework.errors import InvalidInput, NotAvailable, StageworkError
from stagework.web.console.case import Case
from stagework.web.console.forms import Form, action_form, edit_form
from stagework.web.console.page_request import PageRequest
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

    task: OpenTask | None
    description: str = ""
    offers: list[Offer] = field(default_factory=list)


def show(page: PageRequest) -> Response:
    return _task_page(page, {})


def _task_page(page: PageRequest, sent: Forms, error: StageworkError | None = None) -> Response:
    case = Case.asked_for(page)
    form_error = error and case.form_error(error)
    panels = [] if case.is_moving else _panels(case, sent)
    return page.render(
        "task.html", form_error.status if form_error else 200, case=case, panels=panels, form_error=form_error
    )


def _panels(case: Case, sent: Forms) -> list[Panel]:
    stage, others = case.stage, Panel(None)
    panels = {
        task.activity: Panel(task, (stage.activities[task.activity] if task.activity else stage).description)
        for task in case.explanation.tasks
    }
    for option in case.explanation.actions:
        action = find_action(case.graph, stage.name, option.activity, option.name)
        panel = others if action is case.graph.actions.get(option.name) else panels.get(option.activity)
        if action and panel:
            again = sent.get((option.activity, option.name)) if case.page.sent("stage") == stage.name else None
            panel.offers.append(Offer(option, again or _form(case, action), again is not None))
    mine_first = sorted(panels.values(), key=lambda panel: not any(offer.option.allowed for offer in panel.offers))
    return [panel for panel in (*mine_first, others) if panel.offers]


def _form(case: Case, action: ActionNode) -> Form:
    return action_form(case.page, case.graph, action, case.fields(action.activity))


def act(page: PageRequest) -> Response:
    id, activity, access = page.request.path_params["id"], page.sent("activity"), page.access
    sent: Forms = {}
    try:
        match command := page.sent("do"):
            case "action":
                _fire(page, Case(page, access.get(id)), activity, sent)
            case "claim":
                access.claim(id, activity, **page.how())
            case "release":
                access.release(id, activity, **page.how())
            case "assign":
                access.assign(id, page.names.id_of(page.needed("to")), activity, **page.how())
            case "undo":
                access.undo(id, **page.how())
            case _:
                raise InvalidInput("The form does not say what to do. Open the page again.")
    except StageworkError as error:
        if isinstance(error, InvalidInput):
            for form in sent.values():
                error = form.blame(error)
        return _task_page(page, sent, error)
    if page.sent("back") == "inbox":
        return page.redirect(after=page.sent("after"))
    case = Case.if_visible(page, id)
    if case and (command == "undo" or (command != "release" and case.needs_me)):
        return page.redirect("instances", id, "task", done=id)
    return page.redirect(done=id)


def _fire(page: PageRequest, case: Case, activity: str | None, sent: Forms) -> None:
    """The action is that of the stage which the page showed, so that a second click makes the very same call."""
    action = find_action(case.graph, page.needed("stage"), activity, page.needed("action"))
    if action is None:
        raise NotAvailable("That is no longer possible: the workflow has changed.")
    form = sent[activity, action.name] = _form(case, action)
    page.access.fire(case.id, action.name, form.given(page.form), activity=activity, **page.how())


def _edit_forms(case: Case) -> dict[tuple[str | None, str], Form]:
    """By activity and scope, since fields in different scopes may share a name."""
    nodes: dict[tuple[str | None, str], list[FieldNode]] = {}
    for one in () if case.is_moving else case.explanation.editable:
        nodes.setdefault((one.activity, one.field.scope), []).append(one.field)
    return {place: edit_form(case.page, case.graph, own, case.fields(place[0])) for place, own in nodes.items()}


def show_edit(page: PageRequest) -> Response:
    case = Case.asked_for(page)
    return page.render("edit.html", case=case, forms=_edit_forms(case), form_error=None)


def edit(page: PageRequest) -> Response:
    case, activity, scope = Case.asked_for(page), page.sent("activity"), page.needed("scope")
    forms = _edit_forms(case)
    form = forms.get((activity, scope), Form({}))
    try:
        if not form.covers(page.form):
            raise NotAvailable("Some of these details can no longer be edited.")
        if changes := form.changes(page.form):
            page.access.edit(case.id, changes, activity=activity, scope=cast(Scope, scope), **page.how())
    except StageworkError as error:
        form_error = case.form_error(form.blame(error) if isinstance(error, InvalidInput) else error)
        return page.render("edit.html", form_error.status, case=case, forms=forms, form_error=form_error)
    edited = Case.if_visible(page, case.id)
    if edited is None:
        return page.redirect()
    return page.redirect("instances", case.id, *["task"] if edited.needs_me else [], done=case.id if changes else None)
