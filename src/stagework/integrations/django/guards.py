"""Guards on Django's models.

Signals miss `update`, the bulk methods, related managers and `SET_NULL`. But every write of the ORM is run by one of
three compilers, so the check goes around those.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache, cached_property, wraps
from typing import Any

from django.db import models, transaction
from django.db.models import QuerySet
from django.db.models.constants import OnConflict
from django.db.models.sql import DeleteQuery, InsertQuery, Query, UpdateQuery, compiler

from stagework.engine.base import BaseEngine
from stagework.errors import GuardDenied, InvalidInput
from stagework.integrations.django import admin_errors
from stagework.integrations.django.records import key_fields, models_named_in
from stagework.integrations.enforcement import Enforcement, GiveWay, Who
from stagework.integrations.statements import Key, Model, StatementCheck, chunks

_active: list[Any] = []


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
    return _DjangoEnforcement(engine, tables, type, actor, same_database, _active)


class _DjangoEnforcement(Enforcement):
    @cached_property
    def named_models(self) -> dict[str, Any]:
        """By type. A workflow may call a table by a proxy's name, or by a label such as `shop.order`."""
        return models_named_in(self._engine.workflows.values())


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
        if hasattr(kind, "execute_returning_sql"):  # Django 6 saves expressions and generated fields with it
            kind.execute_returning_sql = _checked_if_returning(kind.execute_returning_sql)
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


def _checked_if_returning(execute_sql: Callable[..., Any]) -> Callable[..., Any]:
    """With no fields to return, it goes through the compiler's `execute_sql`, which is checked."""
    checked = _checked(execute_sql)

    @wraps(execute_sql)
    def execute(self: Any, returning_fields: Any) -> Any:
        return (checked if returning_fields else execute_sql)(self, returning_fields)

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
    def __init__(self, enforcement: _DjangoEnforcement, model: Any) -> None:
        lineage = [model, *model._meta.get_parent_list()]
        named = [kind for kind, one in enforcement.named_models.items() if _table_of(one) in lineage]
        super().__init__(enforcement, [one.__name__ for one in lineage], named)
        self._model = model

    def own_keys(self, connection: Any, table: Any, keys: list[Key]) -> list[Key]:
        """The keys of the records that have these rows of a table. Of several parents, only one shares its key."""
        if all(step.join_field.primary_key for step in self._model._meta.get_path_to_parent(table)):
            return keys
        rows, column = _rows(self._model, connection).values_list("pk"), table._meta.pk.attname
        return [key for part in chunks(map(_pk, keys)) for key in rows.filter(**{f"{column}__in": part})]

    def read(self, connection: Any, keys: list[Key]) -> dict[Key, Mapping[str, Any]]:
        meta, wanted = self._model._meta, [_pk(key) for key in keys]
        rows = _rows(self._model, connection).filter(pk__in=wanted).values()
        found = {tuple(row[field.attname] for field in key_fields(meta)): row for row in rows}
        for field in meta.many_to_many:
            owner, other = field.m2m_field_name(), field.m2m_reverse_field_name()
            lists = {row[field.model._meta.pk.attname]: row.setdefault(field.name, []) for row in found.values()}
            links = _rows(field.remote_field.through, connection).filter(**{f"{owner}__pk__in": list(lists)})
            for pk, linked in sorted(links.values_list(f"{owner}__pk", other), key=str):
                lists.get(pk, []).append(linked)
        return found


class _Statement:
    """One INSERT, UPDATE or DELETE, and the enforced models that it bears on."""

    def __init__(self, query: Any, connection: Any) -> None:
        self._query, self._connection = query, connection
        self._table = query.model._meta.concrete_model
        self._existing: set[Key] = set()  # the rows that an insert may run into
        self.check = StatementCheck(connection, connection)
        self._followed: set[tuple[Any, Key]] = set()  # foreign keys, each with a deleted row that it may refer to

    def matters(self) -> bool:
        return _is_watched(self._table, deletes=isinstance(self._query, DeleteQuery))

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
            keys = self._lock(self._table, pk__in=matching)
        self._watch(self._table, keys, deletes=isinstance(query, DeleteQuery))
        if connection.vendor != "sqlite" and not isinstance(query, InsertQuery):
            query.add_filter("pk__in", [_pk(key) for key in keys])  # rows that come to match later are not checked

    def _watch(self, table: Any, keys: list[Key], *, deletes: bool) -> None:
        """Note these rows, the records whose links they are, and the rows that the database's own cascades reach."""
        connection, is_update = self._connection, isinstance(self._query, UpdateQuery)
        for model in _enforced(table):
            self.check.before(model, model.own_keys(connection, table, keys), updates=is_update, saves=is_update)
        for model, link in _owners(table):
            owners = self._owner_keys(link, keys)
            self.check.before(model, model.own_keys(connection, _table_of(link.related_model), owners))
        for link, cascades in _database_cascades(table) if deletes else ():
            fresh = [key for key in keys if (link, key) not in self._followed]
            self._followed.update((link, key) for key in fresh)
            if fresh and _is_watched(link.model, deletes=cascades):
                referring = [{f"{link.name}__pk__in": part} for part in chunks(map(_pk, fresh))]
                found = [key for condition in referring for key in self._lock(link.model, **condition)]
                self._watch(link.model, found, deletes=cascades)

    def note_inserted(self, returned_fields: list[Any], returned_rows: list[Any]) -> None:
        if not (enforced := _enforced(self._table)):
            return
        query, pks, without_keys = self._query, [], []
        for number, instance in enumerate(query.objs):
            values = {field.attname: getattr(instance, field.attname) for field in query.fields}
            if len(returned_rows) == len(query.objs):
                returned = zip(returned_fields, returned_rows[number] or (), strict=False)
                values |= {field.attname: value for field, value in returned}
            key = tuple(values.get(field.attname) for field in key_fields(self._table._meta))
            if None in key:
                without_keys.append(values)
            else:
                pks.append(_pk(key))
        # Read back, since a key may be given in another spelling than the stored one, which guards go by.
        stored = [key for part in chunks(pks) for key in self._lock(self._table, pk__in=part)]
        keys = [key for key in stored if key not in self._existing]
        for model in enforced:
            self.check.inserted(model, model.own_keys(self._connection, self._table, keys))
        for model in _enforced(self._table, subclasses=False):
            self.check.inserted_without_keys(model, without_keys)

    def _keys_in_conflict(self) -> list[Key]:
        """At least the stored rows that an insert with `ignore_conflicts` or `update_conflicts` may run into."""
        query = self._query
        if not query.on_conflict:
            return []
        keys = self._lock(self._table, pk__in=[instance.pk for instance in query.objs if instance.pk is not None])
        if query.on_conflict == OnConflict.UPDATE:
            unique = {f"{field.attname}__in": self._given(field) for field in query.unique_fields}
            keys += self._lock(self._table, **unique)
        return keys

    def _owner_keys(self, link: Any, keys: list[Key]) -> list[Key]:
        """The records that these links belong to, or will."""
        links = _rows(link.model, self._connection)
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

    def _lock(self, table: Any, /, **conditions: Any) -> list[Key]:
        rows = _rows(table, self._connection).filter(**conditions)
        rows = rows.select_for_update(no_key=self._connection.features.has_select_for_no_key_update)
        return list(rows.values_list(*(field.attname for field in key_fields(table._meta))))


def _is_watched(table: Any, *, deletes: bool) -> bool:
    """Whether a write to a table could change an enforced record."""
    reached = [(table, deletes)]
    for one, is_deleted in reached:  # which grows
        if _enforced(one) or _owners(one):
            return True
        if is_deleted:
            reached += {(link.model, cascades) for link, cascades in _database_cascades(one)}.difference(reached)
    return False


def _database_cascades(table: Any) -> list[tuple[Any, bool]]:
    """The foreign keys to a table that the database itself follows on a deletion, and whether each then deletes.

    Django 6.1 brought these, as `DB_CASCADE` and the like. For any other `on_delete`, it runs a statement of its own.
    """
    relations = (one for one in table._meta.get_fields(include_hidden=True) if isinstance(one, models.ManyToOneRel))
    operations = ((one.field, getattr(one.on_delete, "operation", None)) for one in relations)
    return [(link, operation == "CASCADE") for link, operation in operations if operation]


def _owners(table: Any) -> list[tuple[_DjangoModel, Any]]:
    """If a table holds many-to-many links: the models that they belong to, each with the foreign key to it."""
    links = [link for link in table._meta.concrete_fields if link.many_to_one and _is_owners_link(link)]
    return [(model, link) for link in links for model in _enforced(_table_of(link.related_model))]


def _enforced(table: Any, *, subclasses: bool = True) -> list[_DjangoModel]:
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


def _pk(key: Key) -> Any:
    return key if len(key) > 1 else key[0]
