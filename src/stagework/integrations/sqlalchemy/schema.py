"""Which enforced models a write to a table bears on."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import ForeignKeyConstraint, bindparam, inspect, select, tuple_
from sqlalchemy.orm import Mapper, aliased

from stagework.integrations.enforcement import Enforcement
from stagework.integrations.statements import Key, Model

CHANGING = ("CASCADE", "SET NULL", "SET DEFAULT")  # the foreign keys' actions that write the referring rows


class MappedModel(Model):
    def __init__(self, enforcement: Enforcement, mapper: Mapper[Any]) -> None:
        super().__init__(enforcement, [one.class_.__name__ for one in mapper.iterate_to_root()])
        self.mapper = mapper
        self.links = [one for one in mapper.relationships if one.secondary is not None and not one.viewonly]

    def key_columns(self, table: Any) -> list[Any]:
        """The columns that hold the primary key in one of the model's tables."""
        attributes = (self.mapper.get_property_by_column(column) for column in self.mapper.primary_key)
        columns = [next((one for one in attribute.columns if one.table is table), None) for attribute in attributes]
        return list(table.primary_key) if any(one is None for one in columns) else columns

    def read(self, execute: Callable[[Any], Any], keys: list[Key]) -> dict[Key, Mapping[str, Any]]:
        mapper = self.mapper
        key, names = _key_attributes(mapper, mapper.class_), [one.key for one in mapper.column_attrs]
        rows = execute(select(*key, *(getattr(mapper.class_, one) for one in names)).where(among(key, keys)))
        found: dict[Key, Any] = {tuple(row[: len(key)]): dict(zip(names, row[len(key) :], strict=True)) for row in rows}
        for link in self.links:
            for record in found.values():
                record[link.key] = []
            other = aliased(link.mapper)
            query = select(*key, *_key_attributes(link.mapper, other)).select_from(mapper.class_)
            query = query.join(getattr(mapper.class_, link.key).of_type(other)).where(among(key, list(found)))
            for row in sorted(execute(query), key=str):
                linked = row[len(key) :]
                found[row[: len(key)]][link.key].append(linked[0] if len(linked) == 1 else list(linked))
        return found


def _key_attributes(mapper: Mapper[Any], entity: Any) -> list[Any]:
    return [getattr(entity, mapper.get_property_by_column(column).key) for column in mapper.primary_key]


def among(columns: Sequence[Any], values: Sequence[Key]) -> Any:
    """The condition that the columns hold one of these rows of values, which are typed as a write types them."""
    target, wanted = (columns[0], [value for (value,) in values]) if len(columns) == 1 else (tuple_(*columns), values)
    return target.in_(bindparam(None, wanted, type_=target.type, expanding=True))


class Owner(NamedTuple):
    """A model that the rows of a many-to-many table belong to."""

    model: MappedModel
    own_columns: list[Any]
    link_columns: list[Any]  # which refer to those


class Schema:
    """By table: the models stored in it, those whose links it holds, and the foreign keys that pass its changes on."""

    def __init__(self, models: list[MappedModel]) -> None:
        self.models: defaultdict[Any, list[MappedModel]] = defaultdict(list)
        self.owners: defaultdict[Any, list[Owner]] = defaultdict(list)
        self.cascades: defaultdict[Any, list[ForeignKeyConstraint]] = defaultdict(list)
        for model in models:
            for table in model.mapper.tables:
                self.models[table].append(model)
            for link in model.links:
                own, linking = zip(*link.synchronize_pairs, strict=True)
                self.owners[link.secondary].append(Owner(model, list(own), list(linking)))
        tables = list({*self.models, *self.owners})
        for table in tables:  # which grows
            for constraint in getattr(table, "foreign_key_constraints", ()):
                if is_changing(constraint.ondelete) or is_changing(constraint.onupdate):
                    self.cascades[constraint.referred_table].append(constraint)
                    if constraint.referred_table not in tables:
                        tables.append(constraint.referred_table)
        self._tables = set(tables)

    def matters(self, table: Any) -> bool:
        return table in self._tables

    def reached_from(self, table: Any) -> list[MappedModel]:
        """Every model that a write to the table could change."""
        tables = [table]
        for one in tables:  # which grows
            tables += {constraint.table for constraint in self.cascades[one]}.difference(tables)
        return [model for one in tables for model in (*self.models[one], *(owner.model for owner in self.owners[one]))]


def is_changing(action: str | None) -> bool:
    return (action or "").upper() in CHANGING


def schema_of(enforcements: tuple[Enforcement, ...]) -> Schema:
    """The schema as it is now, since classes may be mapped after `enforce_guards`."""
    registries = [
        (enforcement, (inspect(model, raiseerr=False) or model).registry.mappers)
        for enforcement in enforcements
        for model in enforcement.models
    ]
    return _schema(frozenset(registries))


@lru_cache(maxsize=1)
def _schema(registries: frozenset[tuple[Enforcement, frozenset[Mapper[Any]]]]) -> Schema:
    return Schema(
        [
            MappedModel(enforcement, mapper)
            for enforcement, mappers in registries
            for mapper in mappers
            if issubclass(mapper.class_, enforcement.models)
        ]
    )
