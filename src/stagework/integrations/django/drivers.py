"""Which PostgreSQL driver Django uses.

Django takes psycopg 3 whenever that is installed, and Stagework's own connections need it. So a project on psycopg2
would change drivers by installing Stagework. It is told so, and may keep psycopg2 for Django's connections.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import connections

from stagework.integrations.django.options import option

_BACKEND = "django.db.backends.postgresql"


def apply_choice() -> None:
    """Django chooses as it first imports its backend, so for psycopg2 that is done here with psycopg 3 out of sight."""
    if (driver := option("DRIVER")) not in (None, "psycopg", "psycopg2"):
        raise ImproperlyConfigured(f'STAGEWORK["DRIVER"] is "psycopg" or "psycopg2", not {driver!r}.')
    if driver != "psycopg2":
        return
    modules: dict[str, Any] = sys.modules
    hidden = {name: modules.pop(name) for name in list(modules) if name.partition(".")[0] == "psycopg"}
    modules["psycopg"] = None  # which makes its import fail
    try:
        if not import_module(f"{_BACKEND}.psycopg_any").is_psycopg3:
            import_module(f"{_BACKEND}.base")
            return
    finally:
        del modules["psycopg"]
        modules.update(hidden)
    remedy = 'Put "stagework.integrations.django" first in INSTALLED_APPS.'
    raise ImproperlyConfigured(f"Django chose psycopg 3 before Stagework could have it keep psycopg2. {remedy}")


def check_driver(**_: Any) -> list[checks.CheckMessage]:
    """A system check, which `runserver`, `migrate` and `check` print."""
    if option("DRIVER") or not any(database.vendor == "postgresql" for database in connections.all()):
        return []
    if not (find_spec("psycopg2") and import_module(f"{_BACKEND}.psycopg_any").is_psycopg3):
        return []
    message = "Django is using psycopg 3, which Stagework needs, although psycopg2 is installed."
    hint = (
        'To keep Django on psycopg2, install the app "stagework.integrations.django" and set '
        'STAGEWORK = {"DRIVER": "psycopg2"}. To accept psycopg 3, set it to "psycopg", or uninstall psycopg2.'
    )
    return [checks.Warning(message, hint=hint, id="stagework.W001")]
