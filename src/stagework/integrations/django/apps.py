"""The app, for INSTALLED_APPS."""

from typing import Any

from django.apps import AppConfig
from django.db import connections
from django.db.models.signals import post_migrate

from stagework.engines import Engine
from stagework.integrations.django import drivers
from stagework.integrations.django.database import DjangoDatabase
from stagework.integrations.django.project import get_engine


class StageworkConfig(AppConfig):
    name = "stagework.integrations.django"
    label = "stagework"
    verbose_name = "Stagework"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        drivers.apply_choice()  # before any app's models are imported, which loads the database's backend

    def ready(self) -> None:
        post_migrate.connect(_upgrade, sender=self)


def _upgrade(using: str, **_: Any) -> None:
    """`manage.py migrate` creates or upgrades our tables too."""
    database: Any = connections[using]
    if database.vendor == "sqlite" and database.is_in_memory_db():  # tests that do not use Stagework may have one
        return
    location = get_engine().arguments["url"]
    if isinstance(location, DjangoDatabase) and location.alias == using:
        with Engine(location) as engine:  # whose connections end here, or a test runner could not drop its database
            engine.upgrade()
