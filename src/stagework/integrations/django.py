"""Guards for Django: `save` and `delete` raise `GuardDenied` on a guarded record."""

from collections.abc import Collection
from typing import Any

from django.apps import apps
from django.db import connections
from django.db.models import Model
from django.db.models.signals import pre_delete, pre_save

from stagework.engine.facade import BaseEngine
from stagework.errors import InvalidInput
from stagework.integrations.enforcement import Enforcement, Who, record_of

__all__ = ["Enforcement", "enforce_guards"]


def enforce_guards(
    engine: BaseEngine,
    *models: type[Model],
    type: str | None = None,
    actor: Who | None = None,
    same_database: bool = True,
) -> Enforcement:
    """Check every write to these models, their proxies and their subclasses. Call it in `AppConfig.ready`.

    A record's type is its model's name in lower case, unless `type` says. `actor` is a function that gives the present
    actor. The check joins Django's transaction; pass `same_database=False` if the engine's database is another.
    """
    hooks = _Hooks(engine, models, type, actor, same_database)
    for model in models:
        if Model not in getattr(model, "__mro__", ())[1:]:
            raise InvalidInput(f"{model!r} is not a Django model. Give the class: enforce_guards(engine, Article).")
    tables = tuple(model._meta.concrete_model or model for model in models)
    for model in {*models, *apps.get_models()}:
        if issubclass(model, tables):
            hooks.install(model)
    return hooks


class _Hooks(Enforcement):
    def install(self, model: type[Model]) -> None:
        """By sender, since a receiver for all would slow the deletion of every model."""
        for signal in pre_save, pre_delete:
            signal.connect(self._on_write, sender=model, weak=False)
            self._hooks.callback(signal.disconnect, self._on_write, sender=model)

    def _on_write(
        self, signal: object, instance: Model, using: str, update_fields: Collection[str] | None = None, **_: Any
    ) -> None:
        meta, key = instance._meta, instance.pk if isinstance(instance.pk, tuple) else [instance.pk]

        def describe() -> tuple[str, Any, Any]:
            row = type(instance)._base_manager.using(using).filter(pk=instance.pk)
            stored = None if None in key else row.values().first()
            before = stored and record_of(stored)
            if signal is pre_delete:
                return "delete", before, None
            written = {}
            for field in meta.concrete_fields:
                is_saved = update_fields is None or field.name in update_fields or field.attname in update_fields
                if is_saved and not getattr(field, "generated", False):
                    value = getattr(instance, field.attname)
                    if hasattr(value, "resolve_expression"):  # F("views") + 1
                        written[field.attname] = row.values_list(value, flat=True).first() if stored else None
                    else:
                        written[field.attname] = None if value is None else field.to_python(value)
            return "update" if stored else "create", before, (before or {}) | record_of(written)

        # A guard on a type covers the rows of its subclasses too.
        owners = [meta.concrete_model or type(instance), *meta.get_parent_list()]
        for owner in owners[:1] if self._type else dict.fromkeys(owners):
            self._require_allowed(owner.__name__, key, describe, connections[using])
