"""Where instances are kept. It holds no rules: SQLite and PostgreSQL differ only in locking, claiming and waking."""

import os
import re
from urllib.parse import unquote

from stagework.errors import InvalidInput, suggest
from stagework.store.database import Database
from stagework.store.sqlite import SQLite
from stagework.store.urls import Options, for_libpq, for_sqlite, read_options

FORMS = "Use 'sqlite:///file.db' or 'postgresql://user:password@host/name'."
TIMEOUT = 30


def open_database(url: str | os.PathLike[str]) -> Database:
    """The database at a URL or a SQLite file's path. Nothing connects until it is used. No error quotes a password."""
    if not isinstance(url, str | os.PathLike) or not (text := os.fspath(url)):
        raise InvalidInput(f"Name the database. {FORMS}")
    found = re.fullmatch(r"(\w+)(\+\w+)?://([^?]*)\??(.*)", text.strip(), flags=re.S)
    if found is None:
        if re.search(r"://|^(sqlite|postgres)\w*:|(^|\s)(host|dbname|user|password) *=|\0", text):
            raise InvalidInput(f"That is no URL. {FORMS}")
        return SQLite(text, TIMEOUT)
    scheme, driver, address, query = found.groups()
    # A URL that names a driver is SQLAlchemy's, which writes a space as "+". To libpq that is a plus sign.
    options = read_options(query.replace("+", "%20") if driver else query)
    if scheme == "sqlite":
        return _sqlite(address, options)
    if scheme in ("postgres", "postgresql"):
        return _postgres(address, for_libpq(options))
    raise InvalidInput(f"Stagework cannot use {scheme!r} databases. {suggest(scheme, ['sqlite', 'postgresql'])}")


def _sqlite(address: str, options: Options) -> Database:
    if address and not address.startswith("/"):
        raise InvalidInput(f"A SQLite URL has three slashes before the path: 'sqlite:///{address}'.")
    path, options = for_sqlite(address[1:], options)
    timeout = _positive(options, "timeout", TIMEOUT)
    if options:
        name = min(options)
        raise InvalidInput(f"A SQLite URL has no option {name!r}. {suggest(name, ['timeout'])}")
    is_literal = os.path.exists(path)  # noqa: PTH110 - Path.exists raises for a folder that we may not search
    return SQLite(path if is_literal else unquote(path), timeout)


def _postgres(address: str, options: Options) -> Database:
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


def _positive(options: Options, name: str, default: int) -> int:
    text = options.pop(name, str(default))
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise InvalidInput(f"The URL's {name!r} must be a whole number from 1 to 999999, not {text!r}.")
    return int(text)
