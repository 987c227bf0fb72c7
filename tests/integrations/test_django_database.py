"""A real Django project whose engine is on `DjangoDatabase`, driven by Django's own commands and ours."""

import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    if request.param == "sqlite":
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db", "TEST": {"NAME": "test.db"}}
    server, name = request.getfixturevalue("postgres_server"), f"shop_{secrets.token_hex(6)}"

    def execute(sql):
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(sql)

    execute(f"create database {name}")
    request.addfinalizer(lambda: execute(f"drop database {name} with (force)"))
    parts = psycopg.conninfo.conninfo_to_dict(server)
    named = {one.upper(): parts.get(one, "") for one in ("user", "password", "host", "port")}
    return {"ENGINE": "django.db.backends.postgresql", "NAME": name, **named}


def test_a_project_passes_its_own_tests_and_a_worker_serves_it(database, tmp_path):
    shutil.copytree(Path(__file__).with_name("django_project"), tmp_path / "shop")
    (tmp_path / "settings.py").write_text(f"from shop.base import *\nDATABASES = {{'default': {database!r}}}")

    (tmp_path / "manual.py").write_text("from settings import *\nDATABASES['default']['AUTOCOMMIT'] = False")

    def run(*command, settings="settings", fails=False):
        environment = os.environ | {"DJANGO_SETTINGS_MODULE": settings}
        done = subprocess.run(
            [sys.executable, "-m", *command], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stdout + done.stderr

    run("django", "migrate", "--run-syncdb")
    run("django", "shell", "-c", "from shop.flows import *; pay(place_order())")
    assert "Ran 9 tests" in run("django", "test", "shop.checks", "--noinput")
    assert "reserving" in run("stagework", "list", "shop.flows")  # the tests' work was on their own database
    worker = "from shop.flows import *; import stagework; stagework.Worker(engine)"
    for command in ("stagework", "worker", "shop.flows", "--once"), ("django", "shell", "-c", worker):
        assert "AUTOCOMMIT off" in run(*command, settings="manual", fails=True)
    run("stagework", "worker", "shop.flows", "--once")
    run("django", "shell", "-c", "from shop.models import Order; assert Order.objects.get().shipments == 1")
