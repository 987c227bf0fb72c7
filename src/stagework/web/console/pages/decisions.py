"""One decision on many tasks. Each applies only if its case is as its row in the inbox showed it."""

from typing import NamedTuple

import msgspec
from starlette.responses import Response

from stagework.definition.graph import ActionNode
from stagework.errors import InvalidInput, StageworkError
from stagework.web.console.case import Case, FormError, form_error
from stagework.web.console.forms import action_form
from stagework.web.console.memory import Confirmation
from stagework.web.console.merging import sent
from stagework.web.console.page_request import PageRequest
from stagework.web.console.wording import find_action
from stagework.web.translation import _, ngettext

MOST_PICKS = 200


class Pick(NamedTuple):
    id: str
    stage: str
    activity: str | None
    etag: str
    actions: tuple[str, ...]
    name: str


def show(page: PageRequest) -> Response:
    return page.go(page.back or page.url())


def _picks(page: PageRequest) -> list[Pick]:
    try:
        picks = [msgspec.json.decode(text, type=Pick) for text in dict.fromkeys(sent(page.form, "pick"))]
    except msgspec.DecodeError:
        picks = []
    if not 0 < len(picks) <= MOST_PICKS:
        raise InvalidInput(_("Choose from 1 to %(most)s tasks in your inbox first.", most=MOST_PICKS))
    return picks


def decide(page: PageRequest) -> Response:
    """An action that takes input is asked for it first, once for all the tasks."""
    chosen, name = _picks(page), page.needed("action")
    picks = [pick for pick in chosen if name in pick.actions]
    cases = {pick: case for pick in picks if (case := Case.if_visible(page, pick.id))}
    actions: dict[Pick, ActionNode] = {
        pick: action
        for pick, case in cases.items()
        if (action := find_action(case.graph, pick.stage, pick.activity, name))
    }
    given, title = {}, next((action.title for action in actions.values()), name)
    if asking := next((pick for pick, action in actions.items() if action.inputs), None):
        form, refusal = action_form(page, cases[asking].graph, actions[asking], {}), None
        try:
            given = form.given(page.form) if page.sent("asked") else {}
        except StageworkError as error:
            refusal = form_error(page, error)
        if refusal or not page.sent("asked"):
            status = refusal.status if refusal else 200
            return page.render("decide.html", status, title=title, picks=picks, form=form, form_error=refusal)
    refused: list[tuple[Pick, FormError]] = []
    for pick in picks:
        params = {key: value for key, value in given.items() if pick in actions and key in actions[pick].inputs}
        key = f"{page.needed('once')}-{pick.activity or ''}"
        try:
            page.access.fire(pick.id, name, params, activity=pick.activity, expect=pick.etag, idempotency_key=key)
        except StageworkError as error:
            refused.append((pick, _refusal(page, cases.get(pick), error)))
    unfit = FormError(409, _("This task does not offer you “%(action)s”.", action=title))
    refused += [(pick, unfit) for pick in chosen if name not in pick.actions]
    headline = ngettext(
        "You chose “%(action)s” for %(num)s task.",
        "You chose “%(action)s” for %(num)s tasks.",
        len(chosen) - len(refused),
        action=title,
    )
    if not refused:
        return page.go(page.back or page.url(), Confirmation(headline))
    return page.render("decided.html", 409, title=title, headline=headline, refused=refused, total=len(chosen))


def _refusal(page: PageRequest, case: Case | None, error: StageworkError) -> FormError:
    refusal = form_error(page, error)
    if case is None:
        return FormError(409, _("It is no longer waiting for you. Someone else may have taken it or decided it."))
    if error.code == "conflict":
        return FormError(409, _("It has changed since your inbox showed it."))
    return refusal
