"""The example project, through its own `manage.py` and a real server."""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.integrations.test_django_database import database  # noqa: F401
from tests.support.fronts import eventually

EXAMPLE = Path(__file__).parents[2] / "examples/django_shop"
SETTINGS = """
from mysite.settings import *
DATABASES["default"] = {database!r}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
STAGEWORK |= {options!r}
"""
PEOPLE = """
from django.core.management import call_command
from django.contrib.auth.models import Group, User
call_command("migrate", verbosity=0)
User.objects.create_superuser("root", password="secret", first_name="Rita", last_name="Root")
mia = User.objects.create_user("mia", "mia@example.com", "secret", is_staff=True, first_name="Mia", last_name="Berg")
mia.groups.add(Group.objects.create(name="managers"))
call_command("stagework", "upgrade")
from django.db import connection
print(connection.Database.__name__)
"""


class Project:
    def __init__(self, folder, database, **options):  # noqa: F811
        self.folder = shutil.copytree(EXAMPLE, folder / "site", ignore=shutil.ignore_patterns("*.db*"))
        self.configure(database, **options)
        self.environment = os.environ | {"DJANGO_SETTINGS_MODULE": "chosen"}

    def configure(self, database, **options):  # noqa: F811
        (self.folder / "chosen.py").write_text(SETTINGS.format(database=database, options=options))

    def manage(self, *words):
        command = [sys.executable, "manage.py", *words]
        done = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    @contextmanager
    def served(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        command = [sys.executable, "manage.py", "runserver", "--noreload", address]
        with subprocess.Popen(command, cwd=self.folder, env=self.environment) as server:

            def is_up():
                assert server.poll() is None
                with suppress(httpx.ConnectError):
                    return httpx.get(f"http://{address}/static/admin/css/base.css", trust_env=False).is_success

            try:
                eventually(is_up)
                yield f"http://{address}"
            finally:
                server.terminate()


@contextmanager
def browser(site, user):
    """Goes to the console as a stranger, and signs in where it is sent."""
    with httpx.Client(base_url=site, headers={"origin": site}, follow_redirects=True, trust_env=False) as client:
        login = client.get("/flows/")
        assert (login.url.path, login.url.params["next"]) == ("/admin/login/", "/flows/")
        assert submit(client, login.url, username=user, password="secret").url.path == "/flows/"
        yield client


def submit(client, url, **values):
    return client.post(url, data={"csrfmiddlewaretoken": client.cookies["csrftoken"], **values})


def test_an_order_goes_from_the_admin_through_the_console_to_a_worker(database, tmp_path):  # noqa: F811
    on_postgres = "postgresql" in database["ENGINE"]
    project = Project(tmp_path, database | {"ATOMIC_REQUESTS": on_postgres})
    if on_postgres:
        assert "stagework.W001" in project.manage("check")
        project.configure(database | {"ATOMIC_REQUESTS": True}, DRIVER="psycopg2")
    said = project.manage("shell", "-c", PEOPLE)
    assert "is up to date" in said  # `migrate` has made the tables
    assert said.endswith("psycopg2\n" if on_postgres else "sqlite3.dbapi2\n")

    with project.served() as site, browser(site, "root") as root, browser(site, "mia") as mia:
        assert httpx.get(f"{site}/flows/api/me", trust_env=False).status_code == 401
        assert [one.get("/flows/api/me").json()["operator"] for one in (root, mia)] == [True, False]
        assert mia.get("/flows/console.css").headers["content-type"].startswith("text/css")
        assert mia.get("/flows/nowhere").status_code == 404
        submit(root, "/admin/shop/order/add/", item="Desk", total="400")

        inbox = mia.get("/flows").text
        assert "Desk for 400.00 EUR" in inbox
        id = re.search(r"/flows/instances/(\w{24})", inbox)[1]
        page, api = mia.get(f"/flows/instances/{id}").text, f"/flows/api/instances/{id}"
        assert "Rita Root" in page
        assert "/admin/shop/order/1/change/" in page

        denied = submit(root, "/admin/shop/order/1/change/", item="Gold desk", total="9000")
        assert (denied.status_code, denied.url.path) == (200, "/admin/shop/order/1/change/")
        assert re.search('errorlist nonfield.*under-review.*value="Gold desk"', denied.text, re.S)
        assert "under-review" in submit(root, "/admin/shop/order/1/delete/", post="yes").text
        bulk = submit(root, "/admin/shop/order/", action="delete_selected", _selected_action="1", post="yes")
        assert "under-review" in bulk.text

        quote = os.urandom(1_500_000)
        attached = mia.patch(api, files={"changes.quote": ("quote.pdf", quote)})
        assert attached.is_success, attached.text
        assert mia.get(f"{api}/files/quote").content == quote
        with mia.stream("GET", "/flows/api/feed/stream") as stream:
            assert id in next(line for line in stream.iter_lines() if line.startswith("data:"))
        assert mia.get(f"{api}/wait", params={"stage": "shipped", "timeout": 0.05}).json()["reached"] is False

        mail = project.manage("stagework", "worker", "--once")
        assert re.search(
            f"From: shop@example.com.*To: mia@example.com.*Desk for 400.00 EUR.*/instances/{id}", mail, re.S
        )
        assert mia.post(f"{api}/actions/approve", json={}, headers={"origin": "https://example.org"}).status_code == 403
        assert mia.post(f"{api}/actions/approve", json={}).json()["stage"] == "shipping"
        saved = submit(root, "/admin/shop/order/1/change/", item="Oak desk", total="400")
        assert saved.url.path == "/admin/shop/order/"
        assert "Oak desk for 400.00 EUR" in root.get(f"/flows/instances/{id}").text


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_the_projects_own_tests_pass(database, tmp_path):  # noqa: F811
    assert "Ran 1 test" in Project(tmp_path, database).manage("test", "--noinput")
