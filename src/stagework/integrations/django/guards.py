"""Guards on Django's models.

Signals miss `update`, the bulk methods, related managers and `SET_NULL`. But every write of the ORM is run by one of
three compilers, so the check goes around those.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache, wraps
from typing import Any

from django.db import models, transaction
from django.db.models import QuerySet
from django.db.models.constants import OnConflict
from django.db.models.sql import DeleteQuery, InsertQuery, Query, UpdateQuery, compiler

from stagework.engine.base import BaseEngine
from stagework.errors import GuardDenied, InvalidInput
from stagework.integrations.django import admin_errors
from stagework.integrations.enforcement import Enforcement, GiveWay, Who
from stagework.integrations.statements import Key, Model, StatementCheck, chunks

_active: list[Enforcement] = []


def enforce_guards(
    engine: BaseEngine,
    *models: type[models.Model],
    type: str | None = None,
    actor: Who | None = None,
    same_database: bool = True,
) -> Enforcement:
    """Check every write to these models, their proxies and their subclasses. Call it in `AppConfig.ready`.

    A record's type is its model's name in lower case, unless `type` says. `actor` is a function that gives the present
    actor. The check joins Django's transaction; pass `same_database=False` if the engine's database is another.
    """
    tables = [_table_of(model) for model in models]
    _install()
    return Enforcement(engine, tables, type, actor, same_database, _active)


def _table_of(model: Any) -> Any:
    """The model that has a proxy's table, or else the model itself."""
    if models.Model not in getattr(model, "__mro__", ())[1:]:
        raise InvalidInput(f"{model!r} is not a Django model. Give the class: enforce_guards(engine, Article).")
    return model._meta.concrete_model or model


@cache
def _install() -> None:
    kinds: tuple[Any, ...] = compiler.SQLInsertCompiler, compiler.SQLUpdateCompiler, compiler.SQLDeleteCompiler
    for kind in kinds:
        kind.execute_sql = _checked(kind.execute_sql)
    module: Any = transaction
    module.mark_for_rollback_on_error = _sparing_denials(module.mark_for_rollback_on_error)
    admin_errors.install(_active)


def _checked(execute_sql: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(execute_sql)
    def execute(self: Any, *arguments: Any, **options: Any) -> Any:
        while _active and (statement := _Statement(self.query, self.connection)).matters():
            try:
                with transaction.atomic(using=self.connection.alias):
                    statement.prepare()
                    result = execute_sql(self, *arguments, **options)
                    if isinstance(self.query, InsertQuery):
                        statement.note_inserted(self.returning_fields or [], result)
                    statement.check.verify()
                    return result
            except GiveWay as guard:
                guard.wait()
        return execute_sql(self, *arguments, **options)

    return execute


def _sparing_denials(mark_for_rollback: Callable[..., AbstractContextManager[None]]) -> Callable[..., Any]:
    """Django spoils the enclosing `atomic` block when a lone statement fails. A denied one is undone already."""

    @contextmanager
    def mark(*arguments: Any, **options: Any) -> Iterator[None]:
        with mark_for_rollback(*arguments, **options):
            try:
                yield
            except GuardDenied as error:
                denial = error
            else:
                return
        raise denial

    return mark


class _DjangoModel(Model):
    def __init__(self, enforcement: Enforcement, model: Any) -> None:
        super().__init__(enforcement, [one.__name__ for one in (model, *model._meta.get_parent_list())])
        self._model = model

    def read(self, connection: Any, keys: list[Key]) -> dict[Key, Mapping[str, Any]]:
        meta, wanted = self._model._meta, [_pk(key) for key in keys]
        rows = _rows(self._model, connection).filter(pk__in=wanted).values()
        found = {tuple(row[field.attname] for field in _key_fields(meta)): row for row in rows}
        for field in meta.many_to_many:
            owner, other = field.m2m_field_name(), field.m2m_reverse_field_name()
            for row in found.values():
                row[field.name] = []
            links = _rows(field.remote_field.through, connection).filter(**{f"{owner}__pk__in": wanted})
            for pk, linked in sorted(links.values_list(f"{owner}__pk", other), key=str):
                if (pk,) in found:
                    found[pk,][field.name].append(linked)
        return found


class _Statement:
    """One INSERT, UPDATE or DELETE, and the enforced models that it bears on."""

    def __init__(self, query: Any, connection: Any) -> None:
        self._query, self._connection = query, connection
        self._table = query.model._meta.concrete_model
        self._existing: set[Key] = set()  # the rows that an insert may run into
        self.check = StatementCheck(connection)
        self.models = _enforced(self._table)
        # If the table holds many-to-many links: the models that they belong to, each with the foreign key to it.
        self.owners = [
            (model, link)
            for link in self._table._meta.concrete_fields
            if link.many_to_one and _is_owners_link(link)
            for model in _enforced(link.related_model._meta.concrete_model)
        ]

    def matters(self) -> bool:
        return bool(self.models or self.owners)

    def prepare(self) -> None:
        """Lock the rows that the statement will write, and read those that are guarded."""
        query, connection = self._query, self._connection
        if connection.vendor == "sqlite":  # a transaction that has read cannot wait for the write lock
            with connection.cursor() as cursor:
                cursor.execute(f"delete from {connection.ops.quote_name(self._table._meta.db_table)} where 0")
        if isinstance(query, InsertQuery):
            keys = self._keys_in_conflict()
            self._existing = set(keys)
        else:
            matching: Any = QuerySet(query.model, query.chain(Query), connection.alias).order_by().values("pk")
            keys = self._lock(pk__in=matching)
        is_update = isinstance(query, UpdateQuery)
        for model in self.models:
            self.check.before(model, keys, updates=is_update, saves=is_update)
        for model, link in self.owners:
            self.check.before(model, self._owner_keys(link, keys))
        if connection.vendor != "sqlite" and not isinstance(query, InsertQuery):
            query.add_filter("pk__in", [_pk(key) for key in keys])  # rows that come to match later are not checked

    def note_inserted(self, returned_fields: list[Any], returned_rows: list[Any]) -> None:
        if not self.models:
            return
        query, pks, without_keys = self._query, [], []
        for number, instance in enumerate(query.objs):
            values = {field.attname: getattr(instance, field.attname) for field in query.fields}
            if len(returned_rows) == len(query.objs):
                returned = zip(returned_fields, returned_rows[number] or (), strict=False)
                values |= {field.attname: value for field, value in returned}
            key = tuple(values.get(field.attname) for field in _key_fields(self._table._meta))
            if None in key:
                without_keys.append(values)
            else:
                pks.append(_pk(key))
        # Read back, since a key may be given in another spelling than the stored one, which guards go by.
        keys = [key for part in chunks(pks) for key in self._lock(pk__in=part) if key not in self._existing]
        for model in self.models:
            self.check.inserted(model, keys)
        for model in _enforced(self._table, subclasses=False):
            self.check.inserted_without_keys(model, without_keys)

    def _keys_in_conflict(self) -> list[Key]:
        """At least the stored rows that an insert with `ignore_conflicts` or `update_conflicts` may run into."""
        query = self._query
        if not query.on_conflict:
            return []
        keys = self._lock(pk__in=[instance.pk for instance in query.objs if instance.pk is not None])
        if query.on_conflict == OnConflict.UPDATE:
            keys += self._lock(**{f"{field.attname}__in": self._given(field) for field in query.unique_fields})
        return keys

    def _owner_keys(self, link: Any, keys: list[Key]) -> list[Key]:
        """The records that these links belong to, or will."""
        links = _rows(self._table, self._connection)
        owners = self._given(link)
        for part in chunks(keys):
            owners += links.filter(pk__in=[_pk(key) for key in part]).values_list(link.attname, flat=True)
        rows = _rows(link.related_model, self._connection).values_list("pk")
        return [key for part in chunks(set(owners)) for key in rows.filter(**{f"{link.target_field.name}__in": part})]

    def _given(self, field: Any) -> list[Any]:
        """The values that the statement writes to a field."""
        query = self._query
        if isinstance(query, DeleteQuery):
            return []
        if isinstance(query, InsertQuery):
            return [getattr(instance, field.attname) for instance in query.objs]
        values = [getattr(value, "pk", value) for written, _, value in query.values if written == field]
        if not any(hasattr(value, "resolve_expression") for value in values):
            return values
        return list(_rows(field.related_model, self._connection).values_list(field.target_field.name, flat=True))

    def _lock(self, **conditions: Any) -> list[Key]:
        rows = _rows(self._table, self._connection).filter(**conditions)
        rows = rows.select_for_update(no_key=self._connection.features.has_select_for_no_key_update)
        return list(rows.values_list(*(field.attname for field in _key_fields(self._table._meta))))


def _enforced(table: Any, *, subclasses: bool = True) -> list[Model]:
    """The enforced models that keep columns in this model's table."""
    family = [table]
    for model in family if subclasses else ():
        family += [one for one in model.__subclasses__() if one not in family]
    concrete = [model for model in family if model._meta.concrete_model is model]
    return [_DjangoModel(one, model) for one in _active for model in concrete if issubclass(model, one.models)]


def _is_owners_link(link: Any) -> bool:
    """Whether a foreign key leads from a many-to-many table to the model that declares the relation."""
    return any(
        field.remote_field.through is link.model and field.m2m_field_name() == link.name
        for field in link.related_model._meta.many_to_many
    )


def _rows(model: Any, connection: Any) -> Any:
    """All of a model's rows, whatever its managers hide."""
    return QuerySet(model, using=connection.alias).order_by()


def _key_fields(meta: Any) -> list[Any]:
    return list(getattr(meta, "pk_fields", [meta.pk]))  # Django 5.2 brought composite keys


def _pk(key: Key) -> Any:
    return key if len(key) > 1 else key[0]
