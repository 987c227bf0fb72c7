"""Incidents by the exception's type and the place."""

import json
import sqlite3
from contextlib import closing

import psycopg
import pytest
from starlette.testclient import TestClient

from stagework import Action, Actor, Effect, Field, Forbidden, Stage, Workflow
from stagework.cli import main
from stagework.web import create_app
from tests.sagas.kit import trip


def fail(data):
    raise {"key": KeyError, "net": ConnectionError}[data["how"]]("failed")


def mail(_):
    raise ConnectionError("no mail")


shop = Workflow(
    "shop",
    fields=[Field("how", type=str)],
    stages=[
        Stage("open", actions=[Action("go", to="charge", effects=[Effect("mail", run=mail)])]),
        Stage("charge", run=fail, on_success="done"),
        Stage("done"),
    ],
)


def troubled(engine):
    ids = [engine.fire(engine.start(shop, {"how": how}), "go").id for how in ("key", "net", "net")]
    engine.run_due()
    return ids


def groups(engine, **reader):
    return [(one.place, one.error_type, one.count) for one in engine.incidents(**reader)]


def test_they_are_grouped_listed_and_retried_by_type_and_place(url, engine_of):
    engine = engine_of(shop, url=url)
    key, *net = troubled(engine)
    of_mail, of_key = ("shop.mail", "ConnectionError", 3), ("shop.charge", "KeyError", 1)
    assert groups(engine) == [of_mail, ("shop.charge", "ConnectionError", 2), of_key]
    assert [one.failure.message for one in engine.incidents()[:2]] == ["no mail", "failed"]
    assert engine.get(key).incident.type == "KeyError"
    assert [one.id for one in engine.list(error_type=ConnectionError, place="shop.charge")] == net
    assert engine.list(error_type="KeyError").total == 1
    with pytest.raises(Forbidden):
        engine.list(error_type="KeyError", actor=Actor("ann"))
    assert engine.retry_incidents(error_type=ConnectionError, place="shop.charge") == 2
    assert groups(engine) == [of_mail, of_key]


def test_the_view_shows_the_code(url, engine_of):
    troubled(engine_of(shop, url=url))
    if url.startswith("sqlite"):
        connection, view = sqlite3.connect(url.removeprefix("sqlite:///")), "stagework_instance_view"
    else:
        server, schema = url.rsplit("schema=", 1)
        connection, view = psycopg.connect(server[:-1]), f"{schema}.instance_view"
    with closing(connection):
        assert connection.execute(f"select distinct incident from {view}").fetchall() == [("handler-failed",)]


def test_a_job_without_a_worker_needs_attention(engine_of, log):
    engine = engine_of(trip(log))
    assert not engine.status().needs_attention
    engine.start("trip")
    status = engine.status()
    assert status.needs_attention
    assert [one.place for one in status.backlog if one.needs_attention] == ["trip.flight"]


def test_over_http(engine_of, log, sqlite_url):
    engine = engine_of(shop, trip(log), url=sqlite_url)
    key, *_ = troubled(engine)
    booked = [engine.start("trip", inline=True).id for _ in range(2)]
    app = create_app(engine, authenticate=lambda _: Actor("ops", ["operator"]))
    with TestClient(app) as http:
        [*_, group] = http.get("/api/incidents").json()["items"]
        chosen = {"error_type": group["error_type"], "place": group["place"]}
        assert [one["id"] for one in http.get("/api/instances", params=chosen).json()["items"]] == [key]
        assert http.post("/api/incidents/retry", json=chosen).json() == {"count": 1}
        for id, rollback in zip(booked, (True, False), strict=True):
            aborted = http.post(f"/api/instances/{id}/abort", json={"reason": "Ill", "rollback": rollback})
            assert aborted.json()["rolling_back"] is rollback


def test_in_the_console(engine_of, log, sqlite_url):
    engine = engine_of(trip(log), url=sqlite_url)
    id = engine.start("trip", inline=True).id
    app, path = create_app(engine, authenticate=lambda _: Actor("ops", ["operator"])), f"/instances/{id}/repair"
    with TestClient(app, headers={"sec-fetch-site": "same-origin"}) as http:
        for steps in "reverse", "leave":
            assert f'name="steps" value="{steps}"' in http.get(path).text
            form = {"do": "abort", "steps": steps, "reason": "Ill", "etag": engine.get(id).etag, "once": steps}
            assert http.post(path, data=form).status_code == 200
            assert engine.get(id).rolling_back == (steps == "reverse")


def test_on_the_command_line(engine_of, log, sqlite_url, capsys, monkeypatch, tmp_path):
    def run(line):
        assert main([*line.split(), "--db", sqlite_url, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    engine = engine_of(shop, trip(log), url=sqlite_url)
    key, *_ = troubled(engine)
    assert [one["id"] for one in run("list --error-type KeyError")] == [key]
    engine.move(key, "done")
    assert run("retry --place shop.mail --yes")["done"] == 3
    assert run(f"abort {engine.start('trip', inline=True).id}")["rolling_back"]
    assert not run(f"abort {engine.start('trip', inline=True).id} --no-rollback")["rolling_back"]
