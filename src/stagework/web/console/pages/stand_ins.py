"""Choosing a stand-in: one's own, or as an operator, anyone's."""

from datetime import datetime

from starlette.responses import Response

from stagework.errors import InvalidInput, StageworkError
from stagework.values.plain import BadValue
from stagework.web.console.case import FormError, form_error
from stagework.web.console.page_request import PageRequest


def show(page: PageRequest) -> Response:
    try:
        asked = (page.asked("person") or "").strip()
        return _page(page, page.names.id_of(asked) if asked else page.access.actor.id, None)
    except InvalidInput as error:
        return _page(page, page.access.actor.id, form_error(page, error))


def _page(page: PageRequest, person: str, refusal: FormError | None) -> Response:
    status, stand_in = refusal.status if refusal else 200, page.access.stand_in(person)
    return page.render("stand_in.html", status, person=person, stand_in=stand_in, form_error=refusal)


def change(page: PageRequest) -> Response:
    person = page.needed("person")
    try:
        if page.sent("do") == "end":
            page.access.delegate(person, None)
        else:
            to = page.names.id_of(page.needed("to"))
            page.access.delegate(person, to, since=_instant(page, "since"), until=_instant(page, "until"))
    except StageworkError as error:
        return _page(page, person, form_error(page, error))
    return page.redirect("stand-in", person=None if person == page.access.actor.id else person)


def _instant(page: PageRequest, name: str) -> datetime | None:
    try:
        return page.times.instant(text) if (text := page.sent(name)) else None
    except BadValue as fault:
        raise InvalidInput(str(fault)) from None
