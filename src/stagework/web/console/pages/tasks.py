"""Acting on a case."""

from dataclasses import dataclass, field

from starlette.responses import Response

from stagework.core.reading.explanation import OpenTask, Option
from stagework.definition.graph import ActionNode
from stagework.errors import NotAvailable, StageworkError
from stagework.web.console.case import Case, confirmation
from stagework.web.console.forms import Form, action_form
from stagework.web.console.page_request import PageRequest
from stagework.web.console.pages import inbox
from stagework.web.console.typing_habits import person_id
from stagework.web.console.waits import why_blocked
from stagework.web.console.wording import find_action
from stagework.web.translation import _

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
    form_error = case.form_error(error) if error else None
    panels = [] if case.is_moving else _panels(case, sent)
    return case.render("task.html", form_error, panels=panels, why_blocked=why_blocked)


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
    # The task of the inbox's row comes first, and then the others that are open to the reader.
    asked = case.page.asked("activity")
    order = sorted(panels, key=lambda name: (name != asked, not any(one.option.allowed for one in panels[name].offers)))
    return [panel for panel in (*(panels[name] for name in order), others) if panel.offers]


def _form(case: Case, action: ActionNode) -> Form:
    return action_form(case.page, case.graph, action, case.fields(action.activity))


def act(page: PageRequest) -> Response:
    id, activity, access = page.request.path_params["id"], page.sent("activity"), page.access
    sent: Forms = {}
    command = page.sent("do")
    # Afterwards the task may have left the inbox, and with it the place from which to go on.
    following = inbox.following(page, id, activity) if command == "action" and page.asked("then") else None
    try:
        match page.command("action", "claim", "release", "assign", "undo"):
            case "action":
                _fire(page, Case(page, access.get(id)), activity, sent)
            case "claim":
                access.claim(id, activity, **page.how())
            case "release":
                access.release(id, activity, **page.how())
            case "assign":
                access.assign(id, person_id(page.names, page.needed("to")), activity, **page.how())
            case "undo":
                access.undo(id, **page.how())
    except StageworkError as error:
        for form in sent.values():
            error = form.blame(error)
        return _task_page(page, sent, error)
    case, address = Case.if_visible(page, id), following or page.back or page.url()
    stays = not (following or page.sent("from") == "inbox" or command == "release")
    if case and (command == "undo" or (stays and case.needs_me)):
        address = case.url("task", activity=activity if command == "claim" else None)
    return page.go(address, confirmation(page, case))


def _fire(page: PageRequest, case: Case, activity: str | None, sent: Forms) -> None:
    """The action is that of the stage which the page showed, so that a second click makes the very same call."""
    action = find_action(case.graph, page.needed("stage"), activity, page.needed("action"))
    if action is None:
        raise NotAvailable(_("That is no longer possible: the workflow has changed."))
    form = sent[activity, action.name] = _form(case, action)
    page.access.fire(case.id, action.name, form.given(page.form), activity=activity, **page.how())
