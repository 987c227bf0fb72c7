"""Schedules on the command line and over HTTP."""

from pathlib import Path

from tests.cli.conftest import cli
from tests.schedules.kit import nightly
from tests.web.clients import mounted

__all__ = ["cli"]

FLOW = """
name: nightly
fields: [{name: fee, type: number, input: true}]
schedule: {cron: "0 2 * * *", zone: Europe/Berlin, data: {fee: 1.5}, catch_up: latest}
stages: [{name: open, actions: [{name: close, to: closed}]}, {name: closed}]
"""


def test_the_command_line(cli):
    Path("flow.yaml").write_text(FLOW)
    cli("worker flow.yaml --once")
    assert cli.json("run-schedule flow.yaml")["fields"] == {"fee": 1.5}
    cli("pause-schedule flow.yaml --reason audit")
    assert "paused: audit" in cli("status flow.yaml --strict").out
    cli("resume-schedule flow.yaml nightly")
    table = cli("schedules flow.yaml").out
    assert table.startswith("WORKFLOW") and "active" in table
    assert [one["paused"] for one in cli.json("schedules flow.yaml")] == [False]
    assert cli.json("drop-schedule flow.yaml --yes") == {"dropped": "nightly"}


def test_http(sqlite_url, clock):
    with mounted(sqlite_url, clock, workflows=[nightly(data={"region": "north"})]) as site:
        site.ann.get("/schedules", 403)
        site.ann.post("/schedules/nightly/drop", status=403)
        site.ann.post("/schedules/nightly/run", status=403)
        site.ops.post("/schedules/nihgtly/pause", status=404)
        site.ops.post("/schedules/nightly/pause", {"tenant": "acme"}, 404)
        site.ops.post("/schedules/nightly/pause", {"reason": "audit"}, 204)
        [paused] = site.ops.get("/schedules")["items"]
        assert (paused["paused_by"], paused["reason"], paused["next_at"]) == ("ops", "audit", None)
        assert site.ops.post("/schedules/nightly/run", status=201)["fields"] == {"region": "north"}
        site.ops.post("/schedules/nightly/resume", status=204)
        assert site.ops.get("/status")["schedules"][0]["next_at"] == "2030-01-01T02:00:00Z"
        site.ops.post("/schedules/nightly/drop", status=204)
        assert site.ops.get("/schedules")["items"][0]["since"] is None
