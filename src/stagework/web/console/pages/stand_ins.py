"""Choosing a stand-in: one's own, or as an operator, anyone's."""

from datetime import datetime

from starlette.responses import Response

from stagework.errors import InvalidInput, StageworkError
from stagework.values.plain import BadValue
from stagework.web.console.case import FormError, form_error
from stagework.web.console.memory import Confirmation
from stagework.web.console.page_request import PageRequest
from stagework.web.console.single_values import require_full_year
from stagework.web.console.typing_habits import person_id
from stagework.web.translation import _


def show(page: PageRequest) -> Response:
    try:
        asked = (page.asked("person") or "").strip()
        return _page(page, person_id(page.names, asked) if asked else page.access.actor.id, None)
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
            _choose(page, person)
    except StageworkError as error:
        return _page(page, person, form_error(page, error))
    done = Confirmation(_("The stand-in has ended.") if page.sent("do") == "end" else _("The stand-in is saved."))
    return page.go(page.url("stand-in", person=None if person == page.access.actor.id else person), done)


def _choose(page: PageRequest, person: str) -> None:
    """The engine refuses the same, but in the words of its arguments."""
    to, since, until = person_id(page.names, page.needed("to")), _instant(page, "since"), _instant(page, "until")
    if to == person:
        raise InvalidInput(_("Nobody can be their own stand-in. Choose someone else."))
    if until and until <= page.times.now:
        raise InvalidInput(_("The time in “Until” has passed. Choose a later one, or leave it empty."))
    if until and since and until <= since:
        raise InvalidInput(_("“Until” must be later than “From”."))
    page.access.delegate(person, to, since=since, until=until)


def _instant(page: PageRequest, name: str) -> datetime | None:
    if (text := page.sent(name)) is None:
        return None
    try:
        moment = page.times.instant(text)
        require_full_year(moment.year)
    except BadValue as fault:
        raise InvalidInput(str(fault)) from None
    return moment
