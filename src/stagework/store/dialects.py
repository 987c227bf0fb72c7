"""The named SQL in `sql/`, and the batches, as each database reads them.

In the files, `-- name: NAME [DIALECT]` heads a statement, `:x` is a parameter and `{macro argument}` is expanded from
the tables below. Lists travel as one JSON text, so every driver gets only text and numbers.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from msgspec import json

from stagework.store.batches import NUMBERS, Batch, Row
from stagework.store.rows import EVENT, INSTANCE

Statement = tuple[str, dict[str, Any] | list[Row]]  # with one set of named parameters, or many rows of them
Writes = Sequence[tuple[Batch, list[Row]]]

SQL = files(__package__) / "sql"


@cache
def _named() -> dict[str, str]:
    text = "".join(file.read_text(encoding="utf-8") for file in SQL.iterdir() if file.is_file())
    parts = re.split(r"^-- name: (.+)\n", text, flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


class Dialect:
    name: str

    def __init__(self, macros: dict[str, str]) -> None:
        self._macros = {"instance": INSTANCE, "event": EVENT, **macros}
        self._queries: dict[str, str] = {}
        self._batches: dict[Batch, str] = {}

    def expand(self, template: str) -> str:
        bare = re.sub(r"^--.*\n", "", template, flags=re.M).strip().removesuffix(";")
        return re.sub(r"\{(\w+) ?(\w*)\}", lambda found: self._macros[found[1]].replace("@", found[2]), bare)

    def query(self, name: str) -> str:
        if name not in self._queries:
            self._queries[name] = self.expand(_named().get(f"{name} {self.name}") or _named()[name])
        return self._queries[name]

    def batch(self, batch: Batch) -> str:
        if batch not in self._batches:
            self._batches[batch] = self.expand(self._render(batch))
        return self._batches[batch]

    def _render(self, batch: Batch) -> str:
        values = self._values((*batch.columns, *batch.where))
        pairs = list(zip((*batch.columns, *batch.where), values, strict=True))
        table, source = f"{{t}}{batch.table} as old", self._source(batch.verb)
        if batch.verb == "insert":
            pairs += [("slot", "{slot}")] * batch.slotted
            names, given = (", ".join(side) for side in zip(*pairs, strict=True))
            return f"insert into {table} ({names}) {source.replace('...', given)} {batch.conflict}"
        changed, keys = pairs[: len(batch.columns)], pairs[len(batch.columns) :]
        sets = ", ".join(f"{c} = coalesce({v}, old.{c})" if c in batch.kept else f"{c} = {v}" for c, v in changed)
        head = f"update {table} set {sets}" if changed else f"delete from {table}"
        return f"{head} {source} where " + " and ".join(f"old.{column} = {value}" for column, value in keys)

    def _values(self, columns: tuple[str, ...]) -> list[str]:
        raise NotImplementedError

    def _source(self, verb: str) -> str:
        raise NotImplementedError

    def statements(self, writes: Writes, notify: bool) -> Iterator[Statement]:
        raise NotImplementedError


class SQLiteDialect(Dialect):
    """Tables share the application's file, so they carry a prefix. A batch is one statement, run for each row."""

    name = "sqlite"

    def __init__(self) -> None:
        super().__init__(
            {
                "t": "stagework_",
                "i": "stagework_",
                "key": "text",
                "clustered": " without rowid",
                "each": "json_each(:@)",
                "in": "in (select value from json_each(:@))",
                "json": "@",
                "time": "strftime('%Y-%m-%d %H:%M:%f', @ / 1e6, 'unixepoch')",
                "now": "null",  # the process's clock is the database's
                "slot": "0",
                "lock": "",
                "skip_locked": "",
            }
        )

    def _values(self, columns: tuple[str, ...]) -> list[str]:
        return ["?"] * len(columns)

    def _source(self, verb: str) -> str:
        return "values (...)" if verb == "insert" else ""

    def statements(self, writes: Writes, notify: bool) -> Iterator[Statement]:
        return ((self.batch(batch), rows) for batch, rows in writes)


class PostgresDialect(Dialect):
    """Tables have a schema of their own. All of a commit's batches are one statement, and so one round trip."""

    name = "postgresql"
    MAX_PAYLOAD = 1 << 25  # far below the 256 MB of a jsonb value

    def __init__(self, schema: str, notify: bool) -> None:
        each = "jsonb_array_elements_text(cast(cast(:@ as text) as jsonb))"
        super().__init__(
            {
                "schema": schema,
                "t": f'"{schema}".',
                "i": "",
                "key": 'text collate "C"',
                "clustered": "",
                "each": each,
                "in": f"= any(array(select {each}))",
                "json": "cast(@ as jsonb)",
                "time": "to_timestamp(@ / 1e6)",
                "now": "cast(extract(epoch from clock_timestamp()) * 1000000 as bigint)",
                "slot": "pg_backend_pid()",
                "lock": "for update",
                "skip_locked": "for update skip locked",
            }
        )
        self._notify = f"pg_notify('{schema}', '')" if notify else "1"

    def _values(self, columns: tuple[str, ...]) -> list[str]:
        return [f"cast(r ->> {n} as bigint)" if name in NUMBERS else f"r ->> {n}" for n, name in enumerate(columns)]

    def _source(self, verb: str) -> str:
        rows = "jsonb_array_elements(cast(cast(:rows as text) as jsonb)) as r"
        return {"insert": f"select ... from {rows}", "update": f"from {rows}", "delete": f"using {rows}"}[verb]

    def statements(self, writes: Writes, notify: bool) -> Iterator[Statement]:
        params = {f"p{n}": json.encode(rows).decode() for n, (_, rows) in enumerate(writes)}
        if sum(map(len, params.values())) > self.MAX_PAYLOAD and any(len(rows) > 1 for _, rows in writes):
            for batch, rows in writes:
                for half in filter(None, (rows[: len(rows) // 2], rows[len(rows) // 2 :])):
                    yield from self.statements([(batch, half)], notify)
            return
        steps = (f"w{n} as ({self.batch(batch).replace(':rows', f':p{n}')})" for n, (batch, _) in enumerate(writes))
        yield f"with {', '.join(steps)} select {self._notify if notify else 1}", params
