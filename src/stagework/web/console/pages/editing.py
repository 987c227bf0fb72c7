"""Editing a case's details. An edit is merged with what colleagues have changed since its page was opened."""

from starlette.responses import Response

from stagework.core import reasons
from stagework.definition.graph import FieldNode
from stagework.errors import NotAvailable, StageworkError
from stagework.web.console.case import Case, confirmation
from stagework.web.console.forms import Form, edit_form
from stagework.web.console.page_request import PageRequest
from stagework.web.translation import _

ATTEMPTS = 3  # at merging, if the case keeps changing between the merge and the write


def _forms(case: Case) -> dict[tuple[str | None, str], Form]:
    """The page's forms, by activity and scope, since fields in different scopes may share a name."""
    nodes: dict[tuple[str | None, str], list[FieldNode]] = {}
    for one in () if case.is_moving else case.explanation.editable:
        nodes.setdefault((one.activity, one.field.scope), []).append(one.field)
    return {place: edit_form(case.page, case.graph, own, case.fields(place[0])) for place, own in nodes.items()}


def show(page: PageRequest) -> Response:
    case = Case.asked_for(page)
    return case.render("edit.html", forms=_forms(case))


def edit(page: PageRequest, attempts: int = ATTEMPTS) -> Response:
    case, activity, scope = Case.asked_for(page), page.sent("activity"), page.needed("scope")
    forms = _forms(case)
    form = forms.get((activity, scope), Form({}))
    try:
        if not form.covers(page.form):
            form.fill(page.form)
            raise NotAvailable(_("Some of these details can no longer be edited."))
        if changes := form.changes(page.form):
            how = page.how()
            # After a move it is the sent etag, which is refused: the person must first see where the case now is.
            if page.sent("visit") == str(case.instance.visit):
                how["expect"] = case.instance.etag
            page.access.edit(case.id, changes, activity=activity, scope=scope, **how)
    except StageworkError as error:
        if error.why and error.why.code == reasons.STALE.code and attempts > 1:
            return edit(page, attempts - 1)
        return case.render("edit.html", case.form_error(form.blame(error)), forms=forms)
    edited = Case.if_visible(page, case.id)
    if edited is None:
        return page.go(page.back or page.url(), confirmation(page, None))
    # The script asks to stay if another of the page's forms has been typed in.
    steps = ["edit"] if page.sent("stay") else ["task"] if edited.needs_me else []
    return page.go(edited.url(*steps), confirmation(page, edited))
