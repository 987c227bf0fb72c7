"""Django's models as the records that reference fields point at. A record's type is its model's name in lower case."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db.models import Model

from stagework.definition import Workflow
from stagework.engine.application.records import Records
from stagework.errors import InvalidInput
from stagework.integrations.statements import id_of


def reference(record: Model) -> dict[str, str]:
    """The value of a reference field, such as a workflow's subject, for a saved record."""
    if not isinstance(record, Model) or record.pk is None:
        raise InvalidInput("A reference needs a record of a Django model that has been saved.")
    # Guards go by the key as the database gives it. A new record still has it as it was typed, such as a UUID's hex.
    key = tuple(field.to_python(getattr(record, field.attname)) for field in key_fields(record._meta))
    return {"type": (record._meta.concrete_model or type(record)).__name__.lower(), "id": id_of(key)}


def key_fields(meta: Any) -> list[Any]:
    return list(getattr(meta, "pk_fields", [meta.pk]))  # Django 5.2 brought composite keys


def find(kind: str, id: str) -> Any:
    """A record, or None if there is no such model or row."""
    if not (model := _model(kind)):
        return None
    names = [field.attname for field in key_fields(model._meta)]
    try:
        return model._default_manager.filter(**dict(zip(names, id.split(",", len(names) - 1), strict=True))).first()
    except (ValueError, ValidationError, OverflowError):  # no primary key looks like that
        return None


def loaders_for(workflows: Iterable[Workflow[Any]]) -> dict[str, Records]:
    """The loaders for the types that these workflows name. No other model can be read through a reference."""
    models = models_named_in(workflows)
    return {kind: Records(partial(find, kind), model._default_manager.all) for kind, model in models.items()}


def models_named_in(workflows: Iterable[Workflow[Any]]) -> dict[str, Any]:
    """By type, the models that these workflows' fields name."""
    return {kind: model for workflow in workflows for kind in _types_in(workflow) if (model := _model(kind))}


def _types_in(workflow: Workflow[Any]) -> Iterator[str]:
    for field in workflow.graph.all_fields():
        yield from field.shape.types or field.shape.member.types
    for child in workflow.children:
        yield from _types_in(child)


def _model(kind: str) -> Any:
    """The one model of that name. Where several apps have one, the type is written as `shop.order`."""
    named = [model for model in apps.get_models() if kind in (model._meta.model_name, model._meta.label_lower)]
    return named[0] if len(named) == 1 else None
