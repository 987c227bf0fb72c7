"""The options in a URL that SQLAlchemy reads too: which ones are only its driver's, and which it spells otherwise."""

import math
import re
from contextlib import suppress
from urllib.parse import quote, unquote

Options = dict[str, str]  # the values are still percent-encoded

# These tune a driver's connections, and say nothing about which database it is.
SQLITE_DRIVERS = {"cache", "cached_statements", "check_same_thread", "detect_types", "isolation_level"}
POSTGRES_DRIVERS = {
    "async_fallback",
    "command_timeout",
    "max_cacheable_statement_size",
    "max_cached_statement_lifetime",
    "plugin",
    "prepare_threshold",
    "prepared_statement_cache_size",
    "statement_cache_size",
    "tcp_keepalive",
}
LIBPQ_NAMES = {"ssl": "sslmode", "database": "dbname"}


def read_options(query: str) -> Options:
    """A URL's query. Several hosts become one list, as libpq wants them."""
    options: Options = {}
    for name, _, value in (pair.partition("=") for pair in query.split("&") if pair):
        options[name] = f"{options[name]},{value}" if name == "host" and name in options else value
    return options


def for_sqlite(path: str, options: Options) -> tuple[str, Options]:
    """A SQLite URL's path and options, without what only SQLAlchemy understands."""
    options = {name: value for name, value in options.items() if name not in SQLITE_DRIVERS}
    if options.pop("uri", "").lower() in ("true", "1", "yes", "on"):
        path = re.sub(r"^file(:|%3A)(//(localhost)?(?=/))?", "", path)
        if options.get("mode") in ("rw", "rwc", "memory") and options.pop("mode") == "memory":
            path = ":memory:"
    with suppress(KeyError, ValueError, OverflowError):
        options["timeout"] = str(math.ceil(float(options["timeout"])))
    return path, options


def for_libpq(options: Options) -> Options:
    """A PostgreSQL URL's options, as libpq spells them."""
    options = {LIBPQ_NAMES.get(name, name): value for name, value in options.items() if name not in POSTGRES_DRIVERS}
    if socket := options.pop("unix_sock", None):  # pg8000 names the socket itself
        options["host"] = quote(unquote(socket).replace("/.s.PGSQL.", ":"), safe="")
    hosts = [_split_port(host) for host in unquote(options.get("host", "")).split(",")]
    if any(port for _, port in hosts):
        options["host"] = ",".join(quote(name, safe="") for name, _ in hosts)
        options["port"] = ",".join(port for _, port in hosts)
    return options


def _split_port(host: str) -> tuple[str, str]:
    found = re.fullmatch(r"([^:]*):(\d+)", host)  # an IPv6 address has more colons
    return (found[1], found[2]) if found else (host, "")
