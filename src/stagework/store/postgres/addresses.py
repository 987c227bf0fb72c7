"""A URL as connection parameters. libpq's own errors quote the URL, and so its password."""

import os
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
    # A server that vanishes without a word is noticed in 15 seconds, and not after the system's two hours.
    "keepalives_idle": 6,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
# With several hosts there is another to turn to, so one that is silent is given up sooner: in 5 seconds.
FAILOVER_DEFAULTS = DEFAULTS | {
    "connect_timeout": 3,
    "keepalives_idle": 2,
    "keepalives_interval": 1,
    "target_session_attrs": "read-write",
    "tcp_user_timeout": 5_000,
}
# The server in turn frees the locks of a client that has vanished, in 15 seconds.
SERVER_KEEPALIVES = (
    "set tcp_keepalives_idle = 6; set tcp_keepalives_interval = 3; set tcp_keepalives_count = 3; "
    "set tcp_user_timeout = 15000"
)
PER_HOST = ("host", "hostaddr", "port")  # each may be a list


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
        given: dict[str, Any] = conninfo_to_dict(url.removesuffix("?"))
    except (psycopg.Error, UnicodeError):
        raise unreadable from None
    stated = _from_environment() | given
    has_several_hosts = "," in stated.get("host", "") or "," in stated.get("hostaddr", "")
    defaults = FAILOVER_DEFAULTS if has_several_hosts else DEFAULTS
    return {name: value for name, value in defaults.items() if name not in stated} | given


def _from_environment() -> dict[str, str]:
    """What libpq's own variables say of the hosts, and of how to choose among them."""
    variables = {
        "connect_timeout": "PGCONNECT_TIMEOUT",
        "host": "PGHOST",
        "hostaddr": "PGHOSTADDR",
        "target_session_attrs": "PGTARGETSESSIONATTRS",
    }
    return {name: os.environ[variable] for name, variable in variables.items() if variable in os.environ}


def preferring(parameters: dict[str, Any], host: str, port: int) -> dict[str, Any]:
    """The parameters, with this one of their hosts in the first place."""
    lists = {name: str(parameters[name]).split(",") for name in PER_HOST if "," in str(parameters.get(name))}
    ports = lists.get("port")
    for n, listed in enumerate(lists.get("host", [])):
        if listed == host and (ports is None or ports[n] in ("", str(port))):
            return parameters | {name: ",".join([items.pop(n), *items]) for name, items in lists.items()}
    return parameters
