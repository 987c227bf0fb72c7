"""Several statements in one round trip, on one of our own connections, through psycopg's libpq interface.

psycopg's own pipeline writes each statement separately. A process that froze between two of them would keep its locks,
since the server counts a transaction as idle only once the pipeline has ended.
"""

import re
from collections import deque
from functools import lru_cache
from itertools import count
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


class Pipeline:
    """`send` once or more, `advance` for as long as something is `awaited`, and take the `rows`. It never waits."""

    def __init__(self, connection: psycopg.BaseConnection[Any], prepares: bool) -> None:
        self._connection, self._pgconn, self._room = connection, connection.pgconn, MOST_PREPARED if prepares else 0
        self._encoding, self._transformer = connection.info.encoding, Transformer(connection)
        self.awaited = 0  # what the socket must be ready for, until all the results are in
        self.torn = False  # an exception, such as Ctrl-C, has left us out of step with libpq for good
        self._prepared: dict[str, bytes] = {}
        self._numbers = count()
        self._expected: deque[deque[str | None]] = deque()  # by sending, the SQL that each result prepares, if any
        self._results: list[PGresult] = []

    def send(self, statements: list[Statement]) -> None:
        pgconn = self._pgconn
        if self.torn or pgconn.status == ConnStatus.BAD:
            raise psycopg.OperationalError(LOST)
        if (encoding := self._connection.info.encoding) != self._encoding:  # the application's code has set it
            self._encoding, self._transformer = encoding, Transformer(self._connection)
        bound = [self._bind(*statement) for statement in statements]
        self.torn = True
        if not self.awaited:
            self._results = []
            pgconn.enter_pipeline_mode()
            self.awaited = EVENT_READ
        self._expected.append(expected := deque[str | None]())
        for sql, values in bound:
            name = self._prepared.get(sql)
            if name is None and len(self._prepared) < self._room and (values or sql.startswith("select")):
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
        self.torn = False

    def forget_prepared(self) -> None:
        self._prepared.clear()

    def _bind(self, sql: str, params: Any) -> tuple[str, list[bytes | None]]:
        if not params:
            return sql, []
        sql, names = _numbered(sql)
        values = [None if params[name] is None else str(params[name]).encode(self._encoding) for name in names]
        if any(value and 0 in value for value in values):  # libpq would cut the text short there
            raise psycopg.DataError("Text cannot hold a NUL character")
        return sql, values

    def advance(self) -> None:
        pgconn, self.torn = self._pgconn, True
        try:
            pgconn.consume_input()
        except psycopg.OperationalError:
            self._raise_first_error()  # the server may have said why it hung up
            raise
        self._flush()
        between = False
        while self.awaited and not pgconn.is_busy():
            after_gap, between = between, (result := pgconn.get_result()) is None
            if result is None:
                if after_gap:  # one None parts two statements' results; a second means that no more will come
                    self._raise_first_error()
                    raise psycopg.OperationalError(LOST)
                continue
            self._receive(result)
        self.torn = False

    def _receive(self, result: PGresult) -> None:
        if result.status == ExecStatus.PIPELINE_SYNC:
            self._expected.popleft()
            if not self._expected:
                self._pgconn.exit_pipeline_mode()
                self.awaited = 0
            return
        preparing = self._expected[0].popleft() if self._expected[0] else None  # an error may come unasked
        if preparing and result.status == ExecStatus.COMMAND_OK:
            return
        self._prepared.pop(preparing or "", None)
        self._results.append(result)

    def _flush(self) -> None:
        self.awaited = EVENT_READ | EVENT_WRITE if self._pgconn.flush() else EVENT_READ

    def rows(self) -> list[list[Row]]:
        """Of each statement."""
        self._raise_first_error()
        found, results, self._results = [], self._results, []
        for result in results:
            self._transformer.set_pgresult(result)
            found.append(self._transformer.load_rows(0, result.ntuples, tuple) if result.ntuples else [])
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


@lru_cache(maxsize=512)
def _numbered(sql: str) -> tuple[str, list[str]]:
    """With parameters as the server spells them, and their names in that order."""
    names = list(dict.fromkeys(re.findall(PARAMETER, sql)))
    return re.sub(PARAMETER, lambda found: f"${names.index(found[1]) + 1}", sql), names
