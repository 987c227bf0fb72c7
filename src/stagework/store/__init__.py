"""Where instances are kept. It holds no rules: SQLite and PostgreSQL differ only in locking, claiming and waking."""

import os
import re
from urllib.parse import unquote

from stagework.errors import InvalidInput, suggest
from stagework.store.database import Database
from stagework.store.sqlite import SQLite

FORMS = "Use 'sqlite:///file.db' or 'postgresql://user:password@host/name'."
TIMEOUT = 30


def open_database(url: str | os.PathLike[str]) -> Database:
    """From a URL, or the path of a SQLite file. Nothing connects until it is used. No error quotes a password."""
    if not isinstance(url, str | os.PathLike) or not (text := os.fspath(url)):
        raise InvalidInput(f"Name the database. {FORMS}")
    found = re.fullmatch(r"(\w+)(?:\+\w+)?://([^?]*)\??(.*)", text.strip(), flags=re.S)
    if found is None:
        if re.search(r"://|^(sqlite|postgres)\w*:|(^|\s)(host|dbname|user|password) *=|\0", text):
            raise InvalidInput(f"That is no URL. {FORMS}")
        return SQLite(text, TIMEOUT)
    scheme, address, query = found.groups()
    options = dict(pair.partition("=")[::2] for pair in query.split("&") if pair)  # still percent-encoded
    if scheme == "sqlite":
        return _sqlite(address, options)
    if scheme in ("postgres", "postgresql"):
        return _postgres(address, options)
    raise InvalidInput(f"Stagework cannot use {scheme!r} databases. {suggest(scheme, ['sqlite', 'postgresql'])}")


def _sqlite(address: str, options: dict[str, str]) -> Database:
    if address and not address.startswith("/"):
        raise InvalidInput(f"A SQLite URL has three slashes before the path: 'sqlite:///{address}'.")
    timeout = _positive(options, "timeout", TIMEOUT)
    if options:
        name = min(options)
        raise InvalidInput(f"A SQLite URL has no option {name!r}. {suggest(name, ['timeout'])}")
    return SQLite(address[1:], timeout)


def _postgres(address: str, options: dict[str, str]) -> Database:
    try:
        from stagework.store.postgres import Postgres
    except ImportError as error:
        remedy = 'pip install "stagework[postgres]"'
        raise InvalidInput(f"PostgreSQL needs an extra: {remedy}", code="missing-extra") from error
    schema, listen = unquote(options.pop("schema", "stagework")), unquote(options.pop("listen", ""))
    if (notify := options.pop("notify", "on")) not in ("on", "off"):
        raise InvalidInput(f"The URL's 'notify' is 'on' or 'off', not {notify!r}.")
    pool_size, timeout = _positive(options, "pool_size", 20), _positive(options, "timeout", TIMEOUT)
    rest = "&".join(f"{name}={value}" for name, value in options.items())
    return Postgres(f"postgresql://{address}?{rest}", schema, notify == "on", listen, pool_size, timeout)


def _positive(options: dict[str, str], name: str, default: int) -> int:
    text = options.pop(name, str(default))
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise InvalidInput(f"The URL's {name!r} must be a whole number from 1 to 999999, not {text!r}.")
    return int(text)
