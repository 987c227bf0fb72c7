"""Each library's connection behind one blocking interface, so that one story runs on them all."""

import inspect
import sqlite3
import sys
from functools import partial

import psycopg
import sqlalchemy
from django.db import transaction
from psycopg.rows import dict_row
from sqlalchemy import orm
from sqlalchemy.ext import asyncio as aio

from tests.store.shop import address
from tests.support.django_app import use_database


class Driver:
    """With `autocommit`, the library opens no transaction by itself, and `begin` does so."""

    awaits = autocommit = False

    def __init__(self, loop):
        self.loop = loop

    def done(self, result):
        async def wait():
            return await result

        return self.loop.wait(wait()) if inspect.isawaitable(result) else result

    def statement(self, connection, text):
        """Starts to run it: an asynchronous library's result is still to be awaited."""
        return connection.execute(text)

    def execute(self, text):
        self.done(self.statement(self.connection, text))

    def begin(self):
        if self.autocommit:
            self.execute("begin")

    def commit(self):
        self.execute("commit") if self.autocommit else self.done(self.connection.commit())

    def rollback(self):
        self.execute("rollback") if self.autocommit else self.done(self.connection.rollback())

    def close(self):
        self.done(self.connection.close())


class Sqlite3(Driver):
    def __init__(self, url, loop, **options):
        super().__init__(loop)
        self.connection = sqlite3.connect(address(url), check_same_thread=False, **options)
        self.connection.row_factory, self.connection.text_factory = lambda cursor, row: {"row": row}, bytes
        self.autocommit = options.get("autocommit", "isolation_level" in options)


class Psycopg(Driver):
    def __init__(self, url, loop, awaits=False, autocommit=False, isolation=None):
        super().__init__(loop)
        self.awaits, self.autocommit = awaits, autocommit
        kind = psycopg.AsyncConnection if awaits else psycopg.Connection
        cursors = psycopg.AsyncRawCursor if awaits else psycopg.ClientCursor
        options = {"autocommit": autocommit, "row_factory": dict_row, "cursor_factory": cursors}
        self.connection = self.done(kind.connect(address(url), **options))
        self.done(self.connection.set_isolation_level(isolation))


class SQLAlchemy(Driver):
    def __init__(self, url, loop, driver, session, autocommit=False):
        super().__init__(loop)
        self.awaits, self.autocommit = driver in ("aiosqlite", "asyncpg", "psycopg_async"), autocommit
        create = aio.create_async_engine if self.awaits else sqlalchemy.create_engine
        options = {"isolation_level": "AUTOCOMMIT"} if autocommit else {}
        self.engine = create(url.partition("?")[0].replace("://", f"+{driver}://"), **options)
        if session:
            self.connection = (aio.AsyncSession if self.awaits else orm.Session)(self.engine)
        else:
            self.connection = self.done(self.engine.connect())

    def statement(self, connection, text):
        return connection.execute(sqlalchemy.text(text))

    def close(self):
        super().close()
        self.done(self.engine.dispose())


class Django(Driver):
    def __init__(self, url, loop, autocommit=True):
        super().__init__(loop)
        self._database, self.autocommit = use_database(url), autocommit
        self.connection = self._database.__enter__()
        self.connection.set_autocommit(autocommit)
        self._block = transaction.atomic()

    def statement(self, connection, text):
        with connection.cursor() as cursor:
            cursor.execute(text)

    def begin(self):
        if self.autocommit:
            self._block.__enter__()

    def commit(self):
        self._block.__exit__(None, None, None) if self.autocommit else self.connection.commit()

    def rollback(self):
        self._block.__exit__(Exception, None, None) if self.autocommit else self.connection.rollback()

    def close(self):
        while self.connection.in_atomic_block:
            self.rollback()
        self.connection.close()
        self._database.__exit__(None, None, None)


def _sqlalchemy(*drivers):
    return {
        f"sqlalchemy-{driver}-{kind}": partial(
            SQLAlchemy, driver=driver, session=kind == "session", autocommit=kind == "autocommit"
        )
        for driver in drivers
        for kind in ("session", "connection", "autocommit")
    }


_DJANGO = {"django": Django, "django-manual": partial(Django, autocommit=False)}
DRIVERS = {
    "sqlite": {
        "legacy": Sqlite3,
        "isolation-none": partial(Sqlite3, isolation_level=None),
        **_sqlalchemy("pysqlite", "aiosqlite"),
        **_DJANGO,
    },
    "postgres": {
        "psycopg": Psycopg,
        "psycopg-autocommit": partial(Psycopg, autocommit=True),
        "psycopg-repeatable-read": partial(Psycopg, isolation=psycopg.IsolationLevel.REPEATABLE_READ),
        "psycopg-async": partial(Psycopg, awaits=True),
        "psycopg-async-autocommit": partial(Psycopg, awaits=True, autocommit=True),
        **_sqlalchemy("psycopg", "asyncpg"),
        "sqlalchemy-psycopg2-session": partial(SQLAlchemy, driver="psycopg2", session=True),
        "sqlalchemy-pg8000-session": partial(SQLAlchemy, driver="pg8000", session=True),
        "sqlalchemy-pg8000-autocommit": partial(SQLAlchemy, driver="pg8000", session=False, autocommit=True),
        "sqlalchemy-psycopg_async-session": partial(SQLAlchemy, driver="psycopg_async", session=True),
        **_DJANGO,
    },
}
if sys.version_info >= (3, 12):
    DRIVERS["sqlite"]["autocommit-true"] = partial(Sqlite3, autocommit=True)
    DRIVERS["sqlite"]["autocommit-false"] = partial(Sqlite3, autocommit=False, isolation_level=None)
