"""Checkpoints on SQLite: none may race a commit, and the log stays short all the same."""

import _sqlite3
import ctypes
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from stagework import Action, Engine, Field, Stage, Workflow
from stagework.store.sqlite import checkpoints
from tests.store.shop import Children, address

VERSION = sqlite3.sqlite_version_info
HAS_WAL_RESET_BUG = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}.get(VERSION[:2], (3, 51, 3)) > VERSION
FILE_POINTER, METHODS, UNFETCH = 7, 19, 18  # from sqlite3.h: a file control, and the layout of sqlite3_io_methods
Unfetch = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)

notes = Workflow(
    "notes",
    fields=[Field("text", type="string")],
    stages=[Stage("open", actions=[Action("close", to="closed")]), Stage("closed")],
)
HALF_A_MEGABYTE = [{"text": "x" * 100_000}] * 5


class Rival:
    """A writer that does, at each checkpoint of a watched connection, what SQLite's WAL-reset bug needs.

    It completes a checkpoint just before that one, and commits just after that one has read the log's header.
    """

    def __init__(self, path):
        self.path, self.races, self.acknowledged = path, 0, 0
        self._connection = sqlite3.connect(path, timeout=0, isolation_level=None)
        self._connection.executescript(
            "pragma journal_mode = wal; pragma wal_autocheckpoint = 0; create table rival (n)"
        )
        self._in_checkpoint, self._kept_alive = False, []

    def watch(self, connection):
        """SQLite calls the file's xUnfetch at just that moment, so the connection gets one of ours."""
        handle = ctypes.c_void_p.from_address(id(connection) + object.__basicsize__)
        file = ctypes.c_void_p()
        library = ctypes.CDLL(getattr(_sqlite3, "__file__", None))
        library.sqlite3_file_control(handle, b"main", FILE_POINTER, ctypes.byref(file))
        pointer = ctypes.c_void_p.from_address(file.value)
        methods = (ctypes.c_void_p * METHODS)(*(ctypes.c_void_p * METHODS).from_address(pointer.value))
        original = Unfetch(methods[UNFETCH])
        replacement = Unfetch(lambda *arguments: self._after_header() or original(*arguments))
        methods[UNFETCH] = ctypes.cast(replacement, ctypes.c_void_p)
        pointer.value = ctypes.addressof(methods)
        self._kept_alive += [methods, replacement]
        connection.set_trace_callback(self._before_statement)
        return connection

    def _before_statement(self, sql):
        self._in_checkpoint = "wal_checkpoint" in sql
        if self._in_checkpoint:
            self._connection.execute("pragma wal_checkpoint").fetchall()
            with suppress(sqlite3.OperationalError):
                self._connection.execute("begin immediate")

    def _after_header(self):
        if self._in_checkpoint:
            self.races += 1
            with suppress(sqlite3.OperationalError):
                self.write()

    def write(self):
        self._connection.execute("insert into rival values (randomblob(3000))")
        self._connection.commit()
        self.acknowledged += 1

    def finish(self):
        """Whether the file holds every acknowledged row, once the log has been copied into it."""
        self._connection.execute("pragma wal_checkpoint(truncate)").fetchall()
        self._connection.close()
        with closing(sqlite3.connect(self.path)) as fresh, suppress(sqlite3.DatabaseError):
            is_sound = fresh.execute("pragma integrity_check").fetchall() == [("ok",)]
            return is_sound and fresh.execute("select count(*) from rival").fetchall() == [(self.acknowledged,)]
        return False


def test_the_forced_race_loses_commits_to_a_plain_checkpoint_where_sqlite_has_the_bug(tmp_path):
    rival = Rival(tmp_path / "plain.db")
    with closing(rival.watch(sqlite3.connect(rival.path, timeout=0))) as plain:
        plain.execute("select * from rival").fetchall()
        for _ in range(10):
            rival.write()
        plain.execute("pragma wal_checkpoint(restart)").fetchall()
    assert rival.races == 1
    assert rival.finish() != HAS_WAL_RESET_BUG


def test_the_forced_race_loses_nothing_to_the_engines_checkpoints(sqlite_url, monkeypatch):
    rival, connect = Rival(address(sqlite_url)), sqlite3.connect
    with monkeypatch.context() as patch, Engine(sqlite_url, [notes]) as engine:
        patch.setattr(checkpoints, "SHORTEST_GAP", 0)
        patch.setattr(sqlite3, "connect", lambda *given, **options: rival.watch(connect(*given, **options)))
        for _ in range(100):
            engine.start(notes)
            rival.write()
    assert rival.races
    assert rival.acknowledged == 100  # none of its commits got in during a checkpoint
    assert rival.finish()
    with Engine(sqlite_url) as engine:
        assert engine.counts("notes") == {"open": 100}


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_the_log_stays_short_under_writers_and_a_reader_that_never_pause(sqlite_url):
    log = Path(address(sqlite_url) + "-wal")

    def work(number):
        with Engine(sqlite_url, [notes]) as engine:
            if number:
                return max(engine.start_many(notes, HALF_A_MEGABYTE) and log.stat().st_size for _ in range(40))
            while engine.counts(notes)["open"] < 601:
                engine.list(limit=20)
            return 0

    with Engine(sqlite_url, [notes]) as engine:
        engine.start(notes)
        longest = max(Children(4, work).results())
    assert longest < 40 << 20  # of the 120 MB written


def test_the_log_stays_short_for_a_caller_that_makes_no_checkpoints(sqlite_url):
    log = Path(address(sqlite_url) + "-wal")
    with Engine(sqlite_url, [notes]) as engine, closing(sqlite3.connect(address(sqlite_url))) as connection:
        connection.execute("pragma wal_autocheckpoint = 0")
        connection.execute("pragma journal_size_limit = 16000000")
        for _ in range(40):
            with connection:
                engine.start_many(notes, HALF_A_MEGABYTE, connection=connection)
            assert log.stat().st_size < 20 << 20
