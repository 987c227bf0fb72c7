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


def reference(record: Model) -> dict[str, str]:
    """The value of a reference field, such as a workflow's subject, for a saved record."""
    if not isinstance(record, Model) or record.pk is None:
        raise InvalidInput("A reference needs a record of a Django model that has been saved.")
    return {"type": (record._meta.concrete_model or type(record)).__name__.lower(), "id": str(record.pk)}


def find(kind: str, id: str) -> Any:
    """A record, or None if there is no such model or row."""
    try:
        return model._default_manager.filter(pk=id).first() if (model := _model(kind)) else None
    except (ValueError, ValidationError, OverflowError):  # no primary key looks like that
        return None


def loaders_for(workflows: Iterable[Workflow[Any]]) -> dict[str, Records]:
    """The loaders for the types that these workflows' fields name. No other model can be read through a reference."""
    models = {kind: _model(kind) for workflow in workflows for kind in _types_in(workflow)}
    return {kind: Records(partial(find, kind), model._default_manager.all) for kind, model in models.items() if model}


def _types_in(workflow: Workflow[Any]) -> Iterator[str]:
    for field in workflow.graph.all_fields():
        yield from field.shape.types or field.shape.member.types
    for child in workflow.children:
        yield from _types_in(child)


def _model(kind: str) -> Any:
    """The one model of that name. Where several apps have one, the type is written as `shop.order`."""
    named = [model for model in apps.get_models() if kind in (model._meta.model_name, model._meta.label_lower)]
    return named[0] if len(named) == 1 else None
