"""A URL as connection parameters. libpq's own errors quote the URL, and so its password."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from stagework.errors import InvalidInput, suggest

OUR_OPTIONS = ("listen", "notify", "pool_size", "schema", "timeout")
DEFAULTS = {
    "client_encoding": "utf8",
    "connect_timeout": 10,
    "fallback_application_name": "stagework",
    # A server that vanishes without a word is noticed within a minute, and not after the system's two hours.
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}


def parameters_of(url: str) -> dict[str, Any]:
    unreadable = InvalidInput(
        "That PostgreSQL URL cannot be read. Use postgresql://user:password@host/name, "
        "and percent-encode any of @ / ? % in the password."
    )
    address, _, query = url.partition("?")
    names = [pair.partition("=")[0] for pair in query.split("&") if pair]
    if re.search(r"://.*[@/].*@", address) or ("@" in query and not re.search(r"://.*[@/]", address)):
        raise unreadable  # a piece of the password would be taken for the host, or for an option
    known = [option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()]
    for name in names:
        if name not in known and name.isidentifier():
            raise InvalidInput(f"A PostgreSQL URL has no option {name!r}. {suggest(name, [*OUR_OPTIONS, *known])}")
    try:
        return DEFAULTS | conninfo_to_dict(url.removesuffix("?"))
    except (psycopg.Error, UnicodeError):
        raise unreadable from None
