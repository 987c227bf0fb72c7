"""A small Django application, set up once a process when this package is imported.

The `django_db` fixture points the default alias at the test's `url`, and creates the tables of `models`.
"""

from contextlib import contextmanager

import django
import psycopg
from django.apps import apps
from django.conf import settings
from django.db import connections

settings.configure(
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", __name__],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    SECRET_KEY="only for tests",
    USE_TZ=True,
)
django.setup()


def _settings_for(url):
    if url.startswith("sqlite:///"):
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": url.removeprefix("sqlite:///").partition("?")[0]}
    parts = psycopg.conninfo.conninfo_to_dict(url.partition("?")[0])
    named = {name.upper(): parts.get(name, "") for name in ("user", "password", "host", "port")}
    return {"ENGINE": "django.db.backends.postgresql", "NAME": parts["dbname"], **named}


def _point_at(database):
    """Other threads that have used the alias keep their old connection."""
    connections["default"].close()
    del connections["default"]
    connections.settings["default"] = connections.configure_settings({"default": database})["default"]


@contextmanager
def use_database(url):
    """Gives `django.db.connection`."""
    models = list(apps.get_app_config("django_app").get_models())
    _point_at(_settings_for(url))
    with connections["default"].schema_editor() as editor:
        for model in models:
            editor.create_model(model)
    try:
        yield django.db.connection
    finally:
        with connections["default"].schema_editor() as editor:
            for model in reversed(models):
                editor.delete_model(model)
        _point_at({"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"})
