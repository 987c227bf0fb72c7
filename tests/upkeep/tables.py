"""A look at a test's database from outside, as an application or a DBA has it."""

import sqlite3
from contextlib import closing, contextmanager

import psycopg


def is_sqlite(url):
    return url.startswith("sqlite")


def schema_of(url):
    return url.rpartition("schema=")[2]


def server_of(url):
    return url.rpartition("schema=")[0][:-1]


def prefix(url):
    return "stagework_" if is_sqlite(url) else f"{schema_of(url)}."


@contextmanager
def connect(url):
    """A connection that commits at the end of the block."""
    if is_sqlite(url):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection, connection:
            yield connection
    else:
        with psycopg.connect(server_of(url), prepare_threshold=None) as connection:
            yield connection


def dump(url):
    """Every row, by table."""
    with connect(url) as connection:
        if is_sqlite(url):
            listing = "select substr(name, 11) from sqlite_master where type = 'table' and name like 'stagework%'"
        else:
            listing = f"select tablename from pg_tables where schemaname = '{schema_of(url)}'"
        names = sorted(name for (name,) in connection.execute(listing).fetchall())
        return {
            name: sorted(connection.execute(f"select * from {prefix(url)}{name}").fetchall(), key=repr)
            for name in names
        }


def mentions(url, text):
    """The tables in which some row has this text."""
    return {name for name, rows in dump(url).items() if text in repr(rows)}
