"""Several statements in one round trip, on one of our own connections, through psycopg's libpq interface.

psycopg's own pipeline mode makes a single call about a fifth slower. It also writes each statement separately, and a
process that froze between two would keep its locks: the server counts a transaction as idle only after a pipeline.
"""

import asyncio
import math
import re
import selectors
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache
from itertools import count, repeat
from operator import contains
from selectors import EVENT_READ, EVENT_WRITE
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from stagework.store.batches import Row
from stagework.store.dialects import PARAMETER, Statement

LOST = "the connection is lost"
NOT_PREPARED = "26000"
MOST_PREPARED = 200  # each keeps its plan in the server's memory
CANCEL_TIMEOUT = 5  # seconds for which the server is asked to stop a statement
LOOK_AGAIN = 0.1  # seconds; over TLS, an older libpq can hold input that the socket no longer shows

# Unlike epoll, neither keeps a descriptor that a fork would share.
Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Pipeline:
    def __init__(self, connection: Any, prepares: bool) -> None:
        self._connection, self._pgconn = connection, connection.pgconn
        self._awaits = isinstance(connection, psycopg.AsyncConnection)
        self._encoding, self._transformer = connection.info.encoding, Transformer(connection)
        self._encoding_name = self._pgconn.parameter_status(b"client_encoding")  # as the server spells it
        self._selector = Selector()
        self._selector.register(self._pgconn.socket, EVENT_READ)
        self._awaited = 0  # the events that the socket must be ready for, until all the results are in
        self._torn = False  # an exception, such as Ctrl-C, has left us out of step with libpq for good
        self._waiting = False  # stays true if an exception interrupts the wait for results
        self._most_prepared = MOST_PREPARED if prepares else 0
        self._prepared: dict[str, bytes] = {}
        self._numbers = count()
        self._expected: deque[deque[str | None]] = deque()  # by sending, the SQL that each result prepares, if any
        self._results: list[PGresult] = []
        self.rolled_back = False  # whether the last statement that was run ended in a rollback

    @property
    def unanswered(self) -> int:
        """How many sendings have results outstanding."""
        return len(self._expected)

    def is_out_of_step(self) -> bool:
        """Whether an exception has kept us from learning what became of some statements."""
        return self._torn or self._waiting

    async def run(self, statements: list[Statement]) -> list[list[Row]]:
        """The rows of each statement. It also waits for those that were sent before, and raises their error."""
        self.send(statements)
        self._waiting = True
        await self._drain()
        self._waiting = False
        return self._rows()[-len(statements) :]

    async def interrupt(self) -> None:
        """Stop what is still on its way, which may be waiting for a lock with a commit behind it."""
        if not (self._awaited or self.is_out_of_step()):
            return
        deadline = time.monotonic() + CANCEL_TIMEOUT
        try:
            with suppress(psycopg.Error):
                # The server ignores a request that comes between two statements, so we keep asking.
                while self._awaited and not self._connection.closed and time.monotonic() < deadline:
                    cancelling = self._connection.cancel_safe(timeout=CANCEL_TIMEOUT)
                    if self._awaits:
                        await cancelling
                    if self._torn:
                        break
                    await self._drain(time.monotonic() + LOOK_AGAIN)
        finally:
            self._waiting = False
            if self._awaited or self._torn:
                self._pgconn.finish()

    async def _drain(self, until: float = math.inf) -> None:
        while self._awaited and time.monotonic() < until:
            if self._awaits:
                await _ready_on_loop(self._pgconn.socket, self._awaited)
            else:
                self._selector.modify(self._pgconn.socket, self._awaited)
                self._selector.select(LOOK_AGAIN)
            self._advance()

    def send(self, statements: list[Statement]) -> None:
        """Have the server begin on these statements. It does not wait."""
        pgconn = self._pgconn
        if self._torn or pgconn.status == ConnStatus.BAD:
            raise psycopg.OperationalError(LOST)
        if (spelling := pgconn.parameter_status(b"client_encoding")) != self._encoding_name:  # by user code
            self._encoding, self._transformer = self._connection.info.encoding, Transformer(self._connection)
            self._encoding_name = spelling
        bound = [self._bind(*statement) for statement in statements]
        self._torn = True
        if not self._awaited:
            self._results = []
            pgconn.enter_pipeline_mode()
            self._awaited = EVENT_READ
        self._expected.append(expected := deque[str | None]())
        for sql, values in bound:
            name = self._prepared.get(sql)
            if name is None and len(self._prepared) < self._most_prepared and (values or sql.startswith("select")):
                name = self._prepared[sql] = b"stagework_%d" % next(self._numbers)
                pgconn.send_prepare(name, sql.encode(self._encoding))
                expected.append(sql)
            if name:
                pgconn.send_query_prepared(name, values)
            else:
                pgconn.send_query_params(sql.encode(self._encoding), values)
            expected.append(None)
        try:
            pgconn.pipeline_sync()
        except psycopg.OperationalError as error:  # psycopg words every failure as "not in pipeline mode"
            raise psycopg.OperationalError(pgconn.get_error_message(self._encoding)) from error
        self._flush()
        self._torn = False

    def forget_prepared(self) -> None:
        self._prepared.clear()

    def _bind(self, sql: str, params: Any) -> tuple[str, list[bytes | None]]:
        if not params:
            return sql, []
        sql, names = _numbered(sql)
        values = [None if params[name] is None else str(params[name]).encode(self._encoding) for name in names]
        if any(map(contains, filter(None, values), repeat(0))):  # libpq would cut the text short there
            raise psycopg.DataError("Text cannot hold a NUL character")
        return sql, values

    def _advance(self) -> None:
        pgconn, self._torn = self._pgconn, True
        try:
            pgconn.consume_input()
        except psycopg.OperationalError:
            self._raise_first_error()  # the server may have said why it hung up
            raise
        self._flush()
        after_gap = False
        while self._awaited and not pgconn.is_busy():
            result = pgconn.get_result()
            if result is not None:
                self._receive(result)
            elif after_gap:  # one None parts two statements' results; a second means that no more will come
                self._raise_first_error()
                raise psycopg.OperationalError(LOST)
            after_gap = result is None
        self._torn = False

    def _receive(self, result: PGresult) -> None:
        if result.status == ExecStatus.PIPELINE_SYNC:
            self._expected.popleft()
            if not self._expected:
                self._pgconn.exit_pipeline_mode()
                self._awaited = 0
            return
        preparing = self._expected[0].popleft() if self._expected[0] else None  # an error may come unasked
        if preparing and result.status == ExecStatus.COMMAND_OK:
            return
        self._prepared.pop(preparing or "", None)
        self._results.append(result)

    def _flush(self) -> None:
        self._awaited = EVENT_READ | EVENT_WRITE if self._pgconn.flush() else EVENT_READ

    def _rows(self) -> list[list[Row]]:
        self._raise_first_error()
        found, results, self._results = [], self._results, []
        self.rolled_back = results[-1].command_status == b"ROLLBACK"
        for result in results:
            if length := result.ntuples:
                self._transformer.set_pgresult(result)
            found.append(self._transformer.load_rows(0, length, tuple) if length else [])
        self._transformer.set_pgresult(None)
        return found

    def _raise_first_error(self) -> None:
        for result in self._results:
            if result.status == ExecStatus.FATAL_ERROR:
                state = (result.error_field(DiagnosticField.SQLSTATE) or b"").decode()
                if state == NOT_PREPARED:  # the application's code has discarded them unseen
                    self.forget_prepared()
                error = error_from_result(result, self._encoding)
                raise error if state else psycopg.OperationalError(str(error))


async def _ready_on_loop(socket: int, events: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(socket, ready.set)
    timer = loop.call_later(LOOK_AGAIN, ready.set)
    if events & EVENT_WRITE:
        loop.add_writer(socket, ready.set)
    try:
        await ready.wait()
    finally:
        timer.cancel()
        loop.remove_reader(socket)
        if events & EVENT_WRITE:
            loop.remove_writer(socket)


@lru_cache(maxsize=512)
def _numbered(sql: str) -> tuple[str, list[str]]:
    """The SQL with parameters as the server spells them, and their names in that order."""
    names = list(dict.fromkeys(re.findall(PARAMETER, sql)))
    return re.sub(PARAMETER, lambda found: f"${names.index(found[1]) + 1}", sql), names
