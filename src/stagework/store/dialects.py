"""Queries and batches, as each database reads them.

In our SQL, `:x` is a parameter and `{macro argument}` is expanded from the tables below. The commonest are
`{t}`, which goes before a table's name, and `{in ids}`, which tests against the list in the parameter `ids`.
Lists travel as one JSON text, so every driver gets only text and numbers.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from textwrap import dedent
from typing import Any

from msgspec import json

from stagework.store.batches import ADD_TO_FEED, NUMBERS, Batch, Row
from stagework.store.rows import EVENT, INSTANCE, LARGE

Params = dict[str, Any] | list[Row] | None  # one set of named parameters, or many rows of them
Statement = tuple[str, Params]
Batches = Sequence[tuple[Batch, list[Row]]]


PARAMETER = r"(?<![:\w]):([a-z]\w*)"


@dataclass(frozen=True, eq=False)
class Query:
    """A statement for both databases, or one for each."""

    shared: str = ""
    sqlite: str = ""
    postgresql: str = ""


class Dialect(ABC):
    name: str

    def __init__(self, macros: dict[str, str]) -> None:
        self._macros = {"instance": INSTANCE, "event": EVENT, **macros}
        self._macros["bulk"] = f"(select fields from {macros['t']}bulk where instance = i.id)"
        self._macros |= _macros_of_sizes(macros["bytes"], macros["t"])
        self._queries: dict[Query, str] = {}
        self._batches: dict[Batch, str] = {}

    def expand(self, template: str) -> str:
        """The SQL without its comment lines, and with its macros replaced."""
        bare = re.sub(r"^--.*\n", "", dedent(template), flags=re.M).strip().removesuffix(";")
        return re.sub(r"\{(\w+) ?(\w*)\}", lambda found: self._macros[found[1]].replace("@", found[2]), bare)

    def query(self, query: Query) -> str:
        if query not in self._queries:
            self._queries[query] = self.expand(getattr(query, self.name) or query.shared)
        return self._queries[query]

    def batch(self, batch: Batch) -> str:
        if batch not in self._batches:
            self._batches[batch] = self.expand(self._render(batch))
        return self._batches[batch]

    @abstractmethod
    def _render(self, batch: Batch) -> str:
        """A batch's statement, with its macros still in it."""

    @abstractmethod
    def statements(self, writes: Batches, notify: bool, *, silent: bool) -> Iterator[Statement]:
        """The statements that write these batches. With `notify` they also tell workers, where that can be done.

        New events are announced to whoever has asked. A `silent` transaction sends no notification of either kind.
        """


def _macros_of_sizes(bytes_of: str, prefix: str) -> dict[str, str]:
    """An instance's size in bytes, and its columns with a null for each that is large."""
    fields, state, bulk = (bytes_of.replace("@", text) for text in ("i.fields", "i.state", "b.fields"))
    from_bulk = f"from {prefix}bulk as b where instance = i.id"
    small = INSTANCE.replace("i.fields", f"case when {fields} < {LARGE} then i.fields end")
    small = small.replace("i.state", f"case when {state} < {LARGE} then i.state end")
    return {
        "size": f"{fields} + {state} + coalesce((select {bulk} {from_bulk}), 0)",
        "small_instance": f"{small}, (select b.fields {from_bulk} and {bulk} < {LARGE})",
    }


def _assignments(batch: Batch, values: dict[str, str]) -> str:
    return ", ".join(
        f"{name} = coalesce({values[name]}, old.{name})" if name in batch.kept else f"{name} = {values[name]}"
        for name in batch.columns
    )


def _matches(batch: Batch, values: dict[str, str]) -> str:
    return " and ".join(f"old.{name} = {values[name]}" for name in batch.where)


@lru_cache(maxsize=512)
def pyformat(sql: str) -> str:
    """The SQL with parameters as psycopg spells them."""
    return re.sub(PARAMETER, r"%(\1)s", sql.replace("%", "%%"))


class SQLiteDialect(Dialect):
    """SQLite's SQL. Tables share the application's file, so they carry a prefix. A batch is run for each row."""

    name = "sqlite"
    ROWS_AT_ONCE = 32  # in one insert, which then keeps its place in the table and its indexes

    def __init__(self) -> None:
        super().__init__(
            {
                "t": "stagework_",
                "i": "stagework_",
                "key": "text",
                "binary": "blob",
                "clustered": " without rowid",
                "only_given": "",
                "or_replace": "",
                "compress_quickly": "select 1 where 0",
                "each": "json_each(:@)",
                "in": "in (select value from json_each(:@))",
                "json": "@",
                "first_line": "substr(@, 1, instr(@ || char(10), char(10)) - 1)",
                "pages_read": "0",
                "coverage_pages_read": "0",
                "bytes": "length(cast(@ as blob))",
                "actor": "json_extract(@, '$.actor.id')",  # an older SQLite cannot open a file whose views use ->>
                "time": "strftime('%Y-%m-%d %H:%M:%f', @ / 1e6, 'unixepoch')",
                "now": "null",  # the process's clock is the database's
                "page": "limit :limit",
                "lock": "",
                "skip_locked": "",
            }
        )
        self._inserts_of_many: dict[Batch, str] = {}

    def _render(self, batch: Batch, rows: int = 1) -> str:
        values = dict.fromkeys((*batch.columns, *batch.where), "?") | batch.computed.get(self.name, {})
        table = f"{{t}}{batch.table} as old"
        match batch.verb:
            case "insert":
                names, given = ", ".join(values), ", ".join(values.values())
                return f"insert into {table} ({names}) values {', '.join([f'({given})'] * rows)} {batch.conflict}"
            case "update":
                return f"update {table} set {_assignments(batch, values)} where {_matches(batch, values)}"
            case "delete":
                return f"delete from {table} where {_matches(batch, values)}"

    def statements(self, writes: Batches, notify: bool, *, silent: bool) -> Iterator[Statement]:
        for batch, rows in writes:
            # A row of the feed takes its position from the one before, which its own statement would not see.
            if len(rows) >= self.ROWS_AT_ONCE and batch.verb == "insert" and batch is not ADD_TO_FEED:
                if batch not in self._inserts_of_many:
                    self._inserts_of_many[batch] = self.expand(self._render(batch, self.ROWS_AT_ONCE))
                values = [chain.from_iterable(rows)] * (self.ROWS_AT_ONCE * len(batch.columns))
                yield self._inserts_of_many[batch], list(zip(*values, strict=False))
                rows = rows[len(rows) - len(rows) % self.ROWS_AT_ONCE :]
            if rows:
                yield self._batches.get(batch) or self.batch(batch), rows


class PostgresDialect(Dialect):
    """PostgreSQL's SQL. Tables have a schema of their own, and all of a commit's batches are one statement."""

    name = "postgresql"
    MAX_PAYLOAD = 1 << 23  # far below the 256 MB of a jsonb value

    def __init__(self, schema: str, notify: bool) -> None:
        each = "jsonb_array_elements_text(cast(cast(:@ as text) as jsonb))"
        micros = "cast(extract(epoch from {}) * 1000000 as bigint)".format
        super().__init__(
            {
                "schema": schema,
                "t": f'"{schema}".',
                "i": "",
                "key": 'text collate "C"',
                "binary": "bytea",
                "clustered": "",
                "only_given": " where @ is not null",
                "or_replace": "or replace ",
                # The default method takes most of a step's time once the fields are large. Not every build has lz4.
                "compress_quickly": f'do $$ begin alter table "{schema}".instances alter fields set compression lz4; '
                f'alter table "{schema}".bulk alter fields set compression lz4; '
                f'alter table "{schema}".events alter detail set compression lz4; '
                "exception when feature_not_supported then null; end $$",
                "each": each,
                "in": f"= any(array(select {each}))",
                "json": "cast(@ as jsonb)",
                "first_line": "split_part(@, chr(10), 1)",
                "bytes": "octet_length(@)",  # it does not read the value
                "pages_read": f"pg_stat_get_xact_blocks_fetched(cast('\"{schema}\".jobs' as regclass)) + "
                f"pg_stat_get_xact_blocks_fetched(cast('\"{schema}\".instances' as regclass))",
                "coverage_pages_read": "pg_stat_get_xact_blocks_fetched("
                f"cast('\"{schema}\".search_coverage_pkey' as regclass))",
                "actor": "cast(@ as jsonb) -> 'actor' ->> 'id'",
                "time": "to_timestamp(@ / 1e6)",
                "now": micros("clock_timestamp()"),
                # Not told the size of a page, the planner follows an index. Else it may sort all that match.
                "page": "limit (select cast(:limit as bigint))",
                "lock": "for update",
                "skip_locked": "for update skip locked",
            }
        )
        # It says when its transaction began, since its jobs may be due from then. `queue_heads` needs to know.
        began = micros("transaction_timestamp()")
        self._notify = f"pg_notify('{schema}', '@' || {began})" if notify else "1"
        watched = f'from "{schema}".feed_state where id = 1 and watched_until > {self._macros["now"]}'
        self._announce = f", (select pg_notify('{schema}', 'feed') {watched})" if notify else ""
        self._together = lru_cache(maxsize=512)(self._render_together)

    def _render(self, batch: Batch) -> str:
        """A batch's statement, whose rows arrive as one JSON array of arrays."""
        values = {
            name: f"cast(r ->> {n} as bigint)" if name in NUMBERS else f"r ->> {n}"
            for n, name in enumerate((*batch.columns, *batch.where))
        } | batch.computed.get(self.name, {})
        if "slot" in values:
            values["slot"] += " + pg_backend_pid()"
        table, rows = f"{{t}}{batch.table} as old", "jsonb_array_elements(cast(cast(:rows as text) as jsonb)) as r"
        # A plain `=` would let the planner loop over the table, and not over the rows, if it last saw the table empty.
        keys = values | {name: f"any(array[{values[name]}])" for name in batch.where[:1]}
        match batch.verb:
            case "insert":
                names, given = ", ".join(values), ", ".join(values.values())
                return f"insert into {table} ({names}) select {given} from {rows} {batch.conflict}"
            case "update":
                return f"update {table} set {_assignments(batch, values)} from {rows} where {_matches(batch, keys)}"
            case "delete":
                return f"delete from {table} using {rows} where {_matches(batch, keys)}"

    def statements(self, writes: Batches, notify: bool, *, silent: bool) -> Iterator[Statement]:
        batches, rows_of_each = zip(*writes, strict=True)
        payloads = [*map(json.encode, rows_of_each)]
        if sum(map(len, payloads)) <= self.MAX_PAYLOAD:
            sql, names = self._together(batches, notify, silent)
            yield sql, dict(zip(names, map(bytes.decode, payloads), strict=True))
            return
        del payloads
        for batch, rows in writes:
            sql, [name] = self._together((batch,), notify, silent)
            for part in self._parts(rows):
                yield sql, {name: part.decode()}

    def _render_together(self, batches: tuple[Batch, ...], notify: bool, silent: bool) -> tuple[str, list[str]]:
        """One statement for these batches, and the name of each one's parameter."""
        steps = (f"w{n} as ({self.batch(batch).replace(':rows', f':p{n}')})" for n, batch in enumerate(batches))
        hints = f"{self._notify if notify else 1}{self._announce if ADD_TO_FEED in batches else ''}"
        return f"with {', '.join(steps)} select {1 if silent else hints}", [f"p{n}" for n in range(len(batches))]

    def _parts(self, rows: list[Row]) -> Iterator[bytes]:
        """The rows as JSON arrays of about MAX_PAYLOAD bytes."""
        part: list[bytes] = []
        size = 0
        for n, row in enumerate(rows, 1):
            part.append(json.encode(row))
            size += len(part[-1])
            if size >= self.MAX_PAYLOAD or n == len(rows):
                yield b"[%b]" % b",".join(part)
                part, size = [], 0
