"""Refusals and notes that anyone can meet are in everyday words."""

from starlette.testclient import TestClient

from stagework import Action, Actor, Engine, Guard, Stage, Var, Workflow
from stagework.web import create_app

sign = Action("sign", to="done", roles="clerk")
lease = Workflow(
    "lease",
    stages=[
        Stage("reserve-unit", run=lambda data: None, compensate=lambda data: None, on_success="open"),
        Stage("open", actions=[sign], guards=[Guard("on-hold", id_refs=Var.self)]),
        Stage("done"),
    ],
)


def test_a_guard_and_steps_that_were_not_undone(sqlite_url):
    with Engine(sqlite_url, [lease]) as engine:
        client = TestClient(create_app(engine, lambda request: Actor("cat", ["clerk", "operator"])))
        id = engine.start(lease).id
        engine.run_due()
        assert "not allowed during this stage of “Lease” (On hold)." in client.get(f"/instances/{id}/task").text
        engine.abort(id, reason="Withdrawn", rollback=False)
        assert "These steps were not undone: “Reserve unit”." in client.get(f"/instances/{id}").text
