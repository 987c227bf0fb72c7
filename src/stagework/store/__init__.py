"""Where instances are kept. It holds no rules: SQLite and PostgreSQL differ only in locking, claiming and waking."""

import os
import re
from urllib.parse import parse_qsl, quote, urlencode

from stagework.errors import InvalidInput, suggest
from stagework.store.database import Database
from stagework.store.sqlite import SQLite


def open_database(url: str | os.PathLike[str]) -> Database:
    """From a URL, or the path of a SQLite file. Nothing connects until it is used."""
    if not isinstance(url, str | os.PathLike) or not os.fspath(url):
        raise InvalidInput("Name the database: 'sqlite:///file.db' or 'postgresql://user:password@host/name'.")
    found = re.fullmatch(r"(\w+)(?:\+\w+)?://([^?]*)\??(.*)", os.fspath(url), flags=re.S)
    if found is None:
        if re.match(r"(sqlite|postgres)\w*:|(host|dbname|user)=", os.fspath(url)):
            raise InvalidInput("That is no URL. Use 'sqlite:///file.db' or 'postgresql://user:password@host/name'.")
        return SQLite(os.fspath(url), timeout=30)
    scheme, address, options = found[1], found[2], dict(parse_qsl(found[3]))
    timeout = _positive(options, "timeout", 30)
    if scheme == "sqlite":
        if address and not address.startswith("/"):
            raise InvalidInput(f"A SQLite URL has three slashes before the path: 'sqlite:///{address}'.")
        for name in options:
            raise InvalidInput(f"A SQLite URL has no option {name!r}. {suggest(name, ['timeout'])}")
        return SQLite(address[1:], timeout)
    if scheme not in ("postgres", "postgresql"):
        raise InvalidInput(f"Stagework cannot use {scheme!r} databases. {suggest(scheme, ['sqlite', 'postgresql'])}")
    try:
        from stagework.store.postgres import Postgres
    except ImportError as error:
        raise InvalidInput(
            'PostgreSQL needs an extra: pip install "stagework[postgres]"', code="missing-extra"
        ) from error
    schema, notify = options.pop("schema", "stagework"), options.pop("notify", "on") not in ("off", "false", "0")
    pool_size = _positive(options, "pool_size", 20)
    rest = f"?{urlencode(options, quote_via=quote)}" if options else ""
    return Postgres(f"postgresql://{address}{rest}", schema, notify, pool_size, timeout)


def _positive(options: dict[str, str], name: str, default: int) -> int:
    text = options.pop(name, str(default))
    if not text.isdecimal() or not int(text):
        raise InvalidInput(f"The URL's {name!r} must be a whole number above zero, not {text!r}.")
    return int(text)
