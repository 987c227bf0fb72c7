"""The directory, and stand-ins."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated

from msgspec import to_builtins

from stagework.cli.display import moment
from stagework.cli.failures import UsageError
from stagework.cli.options import Option, usage
from stagework.cli.session import Session
from stagework.cli.who import Who
from stagework.core.instance.actor import with_tenant


@usage("[FILE] [TEXT]")
def people(session: Session) -> None:
    """TEXT is a part of a name, an address or an id. For example: stagework people --people staff.csv"""
    text = next(iter(session.arguments), "")
    if session.offline_engine.people is None:
        raise UsageError("There is no directory. Give --people, or a FILE whose Engine has `people=`.")
    terminal, found = session.terminal, session.names.search(text)
    if terminal.as_json:
        return terminal.results(
            with_tenant(one) | {key: getattr(one, key) for key in ("name", "email", "manager", "attributes")}
            for one in found
        )
    if not found:
        return terminal.say("Nobody fits.")
    rows = [
        (one.id, one.name or "-", one.email or "-", session.names(one.manager or "-"), ", ".join(one.roles))
        for one in found
    ]
    terminal.table(rows, ("ID", "NAME", "EMAIL", "MANAGER", "ROLES"))


@usage("[FILE] USER [STAND_IN]")
def delegate(
    session: Session,
    who: Who,
    since: Annotated[str | None, Option(metavar="TIME", help="From this time, and not from now.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Up to this time, as in 2030-01-31T09:00Z.")] = None,
    end: Annotated[bool, Option("--end", help="End the stand-in that USER has.")] = False,
) -> None:
    """STAND_IN then sees and does the tasks that name USER. Without STAND_IN, it shows who does.

    For example: stagework delegate max bob --until 2030-01-31T09:00Z
    """
    names, engine = session.arguments, session.engine
    user, *stand_in = map(session.names.id_of, names)
    if end and stand_in:
        raise UsageError("Give a STAND_IN or --end, not both.")
    if (since or until) and not stand_in:
        raise UsageError("--since and --until go with a STAND_IN. Name one after USER.")
    if end or stand_in:
        period = {"since": _instant(since, "--since"), "until": _instant(until, "--until")}
        found = engine.delegate(user, None if end else stand_in[0], actor=who.actor(session), **period)
    else:
        found = engine.stand_in(user, actor=who.actor(session))
    line = f"{session.names(user)} has no stand-in."
    if found:
        ending = f"{moment(found.until)} UTC" if found.until else "further notice"
        line = f"{session.names(found.to)} stands in for {session.names(user)}"
        line += f" from {moment(found.since)} UTC until {ending}."
    session.terminal.result(to_builtins(found), line)


def _instant(text: str | None, option: str) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError):
        if (at := datetime.fromisoformat(text)).tzinfo:
            return at
    raise UsageError(f"{option} takes a time with its zone, as in 2030-01-31T09:00Z or 2030-01-31T09:00+01:00.")
