"""One PostgreSQL schema that serves test after test, since making the tables costs more than most tests do.

Each test gets it empty and under a new name, so nothing that an earlier test left running can reach it. If a test has
changed the tables themselves, or still holds a lock on them, the next one gets new tables.
"""

import psycopg

from stagework import Engine

TABLES = "select relname from pg_class where relnamespace = %s::regnamespace and relkind = 'r'"
# A catalog's row gets a new `xmin` whenever it changes.
SHAPE = """
with own as (select oid, xmin from pg_class where relnamespace = %(schema)s::regnamespace)
select array_agg(xmin::text order by xmin::text) from (
    select xmin from own
    union all select xmin from pg_attribute where attrelid = any (array(select oid from own))
    union all select xmin from pg_trigger where tgrelid = any (array(select oid from own))
    union all select xmin from pg_proc where pronamespace = %(schema)s::regnamespace
) as rows
"""


class ReusedSchema:
    def __init__(self, server):
        self._server = server
        self._connection = self._name = self._shape = None
        self._first_rows = {}  # by table, as JSON

    def prepare(self, name):
        """Have a schema of this name, with Stagework's tables as they are when new."""
        try:
            if self._name and self._read_shape() == self._shape:
                return self._empty_as(name)
        except psycopg.Error:
            pass  # the last test ended our connection, dropped the schema or left a lock
        self._create(name)

    def close(self):
        if self._connection:
            self._connection.close()

    def _read_shape(self):
        return self._connection.execute(SHAPE, {"schema": self._name}).fetchone()

    def _create(self, name):
        self.close()
        self._connection = psycopg.connect(self._server, autocommit=True, options="-c lock_timeout=100")
        with Engine(f"{self._server}?schema={name}") as engine:
            engine.upgrade()
        self._name = name
        self._shape = self._read_shape()
        self._first_rows = {
            table: self._connection.execute(f"select json_agg(one)::text from {name}.{table} as one").fetchone()[0]
            for (table,) in self._connection.execute(TABLES, [name]).fetchall()
        }

    def _empty_as(self, name):
        tables = {f"{name}.{table}": rows for table, rows in self._first_rows.items()}
        statements = [f"alter schema {self._name} rename to {name}", f"lock table {', '.join(tables)}"]
        for table, rows in tables.items():
            statements.append(f"delete from {table}")
            if rows:
                statements.append(f"insert into {table} select * from json_populate_recordset(null::{table}, '{rows}')")
        self._connection.execute("; ".join(statements))  # one transaction
        self._name = name
