"""Finding the rows that one INSERT, UPDATE or DELETE writes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import (
    Alias,
    BindParameter,
    ClauseElement,
    Column,
    Connection,
    UniqueConstraint,
    false,
    select,
    true,
)
from sqlalchemy.exc import InvalidRequestError

from stagework.integrations.sqlalchemy.schema import Schema, among, is_changing
from stagework.integrations.statements import Key, StatementCheck, chunks

Row = dict[str, Any]  # by the columns' keys
Selection = tuple[Any, dict[str, Any]]  # a condition on a table, and its parameters

UPSERT = re.compile(r"\bON (CONFLICT|DUPLICATE KEY)\b|\bINSERT OR\b", re.IGNORECASE)


def written_tables(context: Any) -> list[Any]:
    main = _main_write(context)
    return [_table_of(write) for write in ([] if main is None else [main]) + _nested_writes(context)]


def _main_write(context: Any) -> Any:
    is_write = context.isinsert or context.isupdate or context.isdelete
    if not is_write:
        return None
    statement = getattr(context.invoked_statement, "_resolved", context.invoked_statement)  # a lambda's
    statement = getattr(statement, "element", statement)  # as in `select(Model).from_statement(update(Model))`
    return statement if statement.is_dml else None


def _nested_writes(context: Any) -> list[Any]:
    return [cte.element for cte in getattr(context.compiled, "ctes", None) or () if cte.element.is_dml]


def _target_of(write: Any) -> Any:
    """A bulk write of a model that spans tables is run once for each, and only a mark says which."""
    marks = write._annotations
    return marks.get("_emit_update_table", marks.get("_emit_insert_table", write.table))


def _table_of(write: Any) -> Any:
    table = _target_of(write)._deannotate()  # the ORM marks its own copy
    return table.element if isinstance(table, Alias) else table


class Statement:
    def __init__(self, connection: Connection, schema: Schema, context: Any, parameters: list[dict[str, Any]]) -> None:
        self._connection, self._schema, self._context, self._parameters = connection, schema, context, parameters
        self._write = _main_write(context)
        self._table: Any = None if self._write is None else _table_of(self._write)
        # Its queries go to the statement's own schema.
        self._schemas = context.execution_options.get("schema_translate_map")
        self._execute = partial(connection.execute, execution_options={"schema_translate_map": self._schemas})
        self._check = StatementCheck(connection, self._execute)
        self._rows: list[Row] = []  # those that it inserts
        self._matched: set[Key] = set()  # the stored rows that it may write
        self._matches = 0  # counting a row once for each set of parameters
        self._followed: set[tuple[Any, Key]] = set()  # foreign keys, each with a value that it refers to

    def prepare(self) -> None:
        """Lock the rows that the statement will write, and read those that are guarded."""
        for write in _nested_writes(self._context):
            self._refuse_if_guarded(_table_of(write), "Make the write a statement of its own, outside WITH.")
        if self._write is None:
            return
        if self._connection.dialect.name == "sqlite":  # a transaction that has read cannot wait for the write lock
            schemas: Any = {"schema_translate_map": self._schemas, "render_schema_translate": bool(self._schemas)}
            nothing = self._table.delete().where(false()).compile(self._connection, **schemas)
            self._connection.exec_driver_sql(str(nothing))
        if self._write.is_insert:
            self._prepare_insert()
            return
        condition = true() if self._write.whereclause is None else self._write.whereclause
        selections = [(condition, parameters) for parameters in self._parameters]
        self._watch(self._table, selections, deletes=self._write.is_delete, is_target=True)

    def verify(self, result: Any) -> None:
        """Raise `GuardDenied` unless the guards allow what the statement did."""
        if self._write is not None and self._write.is_insert:
            self._note_inserted(result)
        elif self._write is not None and result.rowcount > self._matches:
            self._refuse_if_guarded(self._table, "More rows came to match it while it ran. Run it again.")
        self._check.verify()

    def _refuse_if_guarded(self, table: Any, cause: str) -> None:
        for model in self._schema.reached_from(table):
            self._check.refuse_if_guarded(model, cause)

    # Stored rows.

    def _watch(self, table: Any, selections: list[Selection], *, deletes: bool, is_target: bool = False) -> None:
        """Note the selected rows, the records whose links they are, and the rows that cascades reach."""
        models, owners = self._schema.models[table], self._schema.owners[table]
        cascades = [one for one in self._schema.cascades[table] if self._sets_off(one, deletes=deletes)]
        groups = [model.key_columns(table) for model in models] + [owner.link_columns for owner in owners]
        groups += [[element.column for element in constraint.elements] for constraint in cascades]
        columns = list(dict.fromkeys([*table.primary_key, *(column for group in groups for column in group)]))
        rows = self._lock(_target_of(self._write) if is_target else table, columns or list(table.columns), selections)

        def values(wanted: list[Any]) -> list[Key]:
            return list(dict.fromkeys(tuple(row[column.key] for column in wanted) for row in rows))

        if is_target:
            self._matches = len(rows)
            self._matched = {key for model in models for key in values(model.key_columns(table))}
        for model in models:
            self._check.before(model, values(model.key_columns(table)), updates=is_target and self._write.is_update)
        for owner in owners:
            self._watch_owners(owner, values(owner.link_columns))
        for constraint in cascades:
            self._follow(constraint, values([element.column for element in constraint.elements]), deletes=deletes)
        if is_target and self._write.is_update:  # links may move to other records
            self._watch_new_owners(self._context.compiled_parameters)

    def _sets_off(self, constraint: Any, *, deletes: bool) -> bool:
        if deletes:
            return is_changing(constraint.ondelete)
        assigned = {*self._context.compiled_parameters[0], *self._computed()}
        return is_changing(constraint.onupdate) and any(one.column.key in assigned for one in constraint.elements)

    def _follow(self, constraint: Any, referred: list[Key], *, deletes: bool) -> None:
        referred = [value for value in referred if (constraint, value) not in self._followed]
        self._followed.update((constraint, value) for value in referred)
        if referred:
            selections = _selecting([element.parent for element in constraint.elements], referred)
            self._watch(constraint.table, selections, deletes=deletes and constraint.ondelete.upper() == "CASCADE")

    def _watch_owners(self, owner: Any, referred: list[Key]) -> None:
        table = owner.own_columns[0].table
        keys = self._stored_keys(table, owner.model.key_columns(table), _selecting(owner.own_columns, referred))
        self._check.before(owner.model, keys)

    def _watch_new_owners(self, rows: list[Row]) -> None:
        for owner in self._schema.owners[self._table]:
            if any(column.key in self._computed() for column in owner.link_columns):
                self._check.refuse_if_guarded(owner.model, "Give the keys of the linked records as plain values.")
            self._watch_owners(owner, _complete(rows, owner.link_columns))

    def _stored_keys(self, table: Any, columns: list[Any], selections: list[Selection]) -> list[Key]:
        return [tuple(row.values()) for row in self._lock(table, columns, selections)]

    def _lock(self, table: Any, columns: list[Any], selections: list[Selection]) -> list[Row]:
        """Rows are locked before the guards are asked, so that two writers of one row queue up holding nothing."""
        names = [column.key for column in columns]
        query = select(*(table.c[name] for name in names)).with_for_update(key_share=True, of=table)
        return [
            dict(zip(names, row, strict=True))
            for condition, parameters in selections
            for row in self._execute(query.where(condition), parameters)
        ]

    # New rows.

    def _prepare_insert(self) -> None:
        self._rows = list(self._given_rows())
        self._watch_new_owners(self._rows)
        if not UPSERT.search(self._context.statement):
            return
        selections = []
        for columns in self._unique_keys():
            if not all(isinstance(one, Column) and one.key not in self._computed() for one in columns):
                self._refuse_if_guarded(self._table, "Its conflicts depend on an SQL expression. Update, then insert.")
            elif given := [one for one in columns if not self._is_defaulted(one)]:  # the rest may have any value
                selections += _selecting(given, _complete(self._rows, given))
            elif self._conflict_target() and not all(one.primary_key for one in columns):
                self._refuse_if_guarded(self._table, "Its conflicts depend on a default in SQL. Give that value.")
        self._watch(self._table, selections, deletes="OR REPLACE" in self._context.statement.upper(), is_target=True)

    def _is_defaulted(self, column: Any) -> bool:
        """Whether the database works out a new row's value for this column."""
        has_default = column.server_default is not None or column.default is not None
        return has_default and any(column.key not in row for row in self._rows)

    def _given_rows(self) -> Iterator[Row]:
        """The plain values of each row that is to be inserted."""
        write = self._write
        if write.select is not None:
            for row in self._execute(write.select, self._parameters[0]):
                yield dict(zip(write._select_names, row, strict=False))
            return
        for parameters in self._context.compiled_parameters:
            rows: defaultdict[int, Row] = defaultdict(dict, {0: {}})
            for name, value in parameters.items():
                found = None if name in self._table.c else re.fullmatch(r"(.+)_m(\d+)", name)  # in a list of VALUES
                key, number = (found[1], int(found[2])) if found else (name, 0)
                if key in self._table.c:
                    rows[number][key] = value
            yield from rows.values()

    def _computed(self) -> set[str]:
        """The keys of the columns that the statement gives an SQL expression, or a parameter of another name."""
        rows = [getattr(self._write, "_values", None) or {}]
        rows += [row for group in getattr(self._write, "_multi_values", ()) for row in group]
        return {
            str(getattr(column, "key", column))
            for row in rows
            for column, value in (row.items() if isinstance(row, dict) else zip(self._table.c, row, strict=False))
            if isinstance(value, ClauseElement) and not (isinstance(value, BindParameter) and value.unique)
        }

    def _unique_keys(self) -> list[list[Any]]:
        table = self._table
        keys = [list(one) for one in table.constraints if isinstance(one, UniqueConstraint)]
        keys += [list(index.expressions) for index in table.indexes if index.unique]
        if target := self._conflict_target():
            keys = [[table.c.get(getattr(one, "key", one) or "", one) for one in target]]
        return [columns for columns in (list(table.primary_key), *keys) if columns]

    def _conflict_target(self) -> Any:
        return getattr(self._write._post_values_clause, "inferred_target_elements", None)

    def _note_inserted(self, result: Any) -> None:
        table, rows = self._table, self._rows
        names = [column.key for column in table.primary_key]
        with suppress(InvalidRequestError):  # it has a RETURNING of its own
            if len(generated := result.inserted_primary_key_rows) == len(rows) and not self._matched:
                known = (zip(names, key, strict=True) for key in generated)
                rows = [row | {n: v for n, v in key if v is not None} for row, key in zip(rows, known, strict=True)]
        for model in self._schema.models[table]:
            columns = model.key_columns(table)
            # Read back, since a key may be given in another spelling than the stored one, which guards go by.
            stored = self._stored_keys(table, columns, _selecting(columns, _complete(rows, columns)))
            self._check.inserted(model, [key for key in stored if key not in self._matched])
            if model.mapper.local_table is table:
                without_keys = [row for row in rows if not _complete([row], columns) and _is_of(model.mapper, row)]
                self._check.inserted_without_keys(model, [_attributes(model.mapper, row) for row in without_keys])


def _selecting(columns: list[Any], values: list[Key]) -> list[Selection]:
    return [(among(columns, part), {}) for part in chunks(values)]


def _complete(rows: list[Row], columns: list[Any]) -> list[Key]:
    """The values of these columns, from the rows that have them all."""
    values = (tuple(row.get(column.key) for column in columns) for row in rows)
    return [value for value in values if None not in value]


def _is_of(mapper: Any, row: Row) -> bool:
    """Whether a new row is of this class, where several share its table."""
    return not mapper.single or row.get(mapper.polymorphic_on.key) == mapper.polymorphic_identity


def _attributes(mapper: Any, row: Row) -> dict[str, Any]:
    return {name: row[column.key] for name, column in mapper.columns.items() if column.key in row}
