"""`serve`, in a process of its own."""

import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from stagework import Engine, InvalidInput, StageworkError
from stagework.web import create_app, serve
from stagework.web.login import Login
from tests.support.fronts import eventually
from tests.web.servers import running
from tests.web.workflows import ALL

SCRIPT = """
import sys, stagework, stagework.web
from tests.web.workflows import ALL
stagework.web.serve(getattr(stagework, sys.argv[1])(sys.argv[2], ALL), port=0, dev=True, names=['Flows.example'])
print("stopped")
"""


@contextmanager
def client(address, **options):
    with httpx.Client(base_url=address, trust_env=False, verify=False, timeout=30, **options) as http:
        yield http


@pytest.mark.parametrize(
    ("kind", "database", "stop"), [("Engine", "sqlite", signal.SIGINT), ("AsyncEngine", "postgres", signal.SIGTERM)]
)
def test_it_serves_works_and_stops_cleanly(request, kind, database, stop):
    command = [sys.executable, "-c", SCRIPT, kind, request.getfixturevalue(f"{database}_url")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=request.config.rootpath, **pipes) as process:
        try:
            address, token = re.search(
                r"(http://127\.0\.0\.1:\d+)/\?token=(\S{40,})", process.stdout.readline()
            ).groups()
            with client(address) as http:
                assert http.get("/api/instances", headers={"host": "flows.example"}).status_code == 401
                http.headers["authorization"] = f"Bearer {token}"
                body = {"workflow": "expense", "data": {"what": "taxi", "amount": 1}}
                path = http.post("/api/instances", json=body).headers["location"]
                http.post(f"{path}/actions/submit")
                assert http.post(f"{path}/actions/approve").status_code == 403
                http.post(
                    f"{path}/actions/approve", headers={"Stagework-Actor": "mia", "Stagework-Roles": "a, manager"}
                )
                eventually(lambda: http.get(path).json()["stage"] == "settling")
                process.send_signal(stop)  # with a connection still open
                assert (*process.communicate(timeout=30), process.returncode) == ("stopped\n", "", 0)
        finally:
            process.kill()


def test_the_token_opens_it_as_a_link_or_a_bearer(sqlite_url):
    login = Login()
    assert login.token != Login().token
    with Engine(sqlite_url, ALL) as engine, running(create_app(engine, login)) as address, client(address) as http:
        for wrong in ({}, {"authorization": "Bearer"}, {"authorization": b"Bearer \xff"}):
            refused = http.get("/api/me", headers=wrong)
            assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
        assert http.get("/").status_code == http.get("/?token=wrong").status_code == 401
        assert http.get(f"/api/me?token={login.token}").status_code == 401

        welcome = http.get(f"/?token={login.token}")
        assert (welcome.status_code, welcome.headers["location"]) == (303, "/")
        assert {"HttpOnly", "SameSite=lax"} < set(welcome.headers.get_list("set-cookie")[0].split("; "))
        assert http.get("/api/me").json()["operator"] is True

        assert http.get("/api/me", headers={"Stagework-Actor": "mia"}).status_code == 403
        http.cookies.set(f"stagework-actor-{http.base_url.port}", "id=mia")
        assert http.get("/api/me").json()["id"] == "operator"
        for host, status in {
            "localhost:1": 200,
            "[::1]:1": 200,
            "other.example": 421,
            "localhost.example": 421,
        }.items():
            bearer = {"host": host, "authorization": f"Bearer {login.token}"}
            assert http.get("/api/me", headers=bearer).status_code == status


def test_it_says_why_it_cannot_listen(sqlite_url):
    engine = Engine(sqlite_url, ALL)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(StageworkError, match=r"in use.*--port"):
        serve(engine, port=taken.getsockname()[1])
    with pytest.raises(InvalidInput, match="loopback"):
        serve(engine, "0.0.0.0", 0, dev=True)
    with pytest.raises(InvalidInput, match="65535"):
        serve(engine, port=70_000)


def test_a_missing_extra_is_named():
    script = "import sys; sys.modules['starlette'] = None; import stagework.web"
    assert (
        'pip install "stagework[web]"'
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
