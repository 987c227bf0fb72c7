"""A remedy that is written for Python comes with the way to follow it on the command line."""

from pathlib import Path

import pytest

FLOW = """
from stagework import Action, Activity, Field, Param, Refused, Stage, Transition, Workflow

def decline(fields):
    raise Refused("Pass `actor=`, since it is required.")

signing = [Activity(name, actions=[Action("sign", status="done")]) for name in ("legal", "finance")]
actions = [Action("note", params=[Param("text", type=str, required=True)]), Action("ask", run=decline)]
deal = Workflow(
    "deal",
    fields=[Field("name", type=str, required=True)],
    stages=[Stage("open", activities=signing, actions=actions, transitions=[Transition("done")]), Stage("done")],
)
"""


@pytest.mark.parametrize(
    ("line", "exit_code", "why", "hint"),
    [
        ("start deal.py", 2, "inputs-missing", "NAME=VALUE"),
        ("fire a note", 2, "inputs-missing", "NAME=VALUE"),
        ("fire a note --param text=x", 2, None, "NAME=VALUE"),
        ("fire a sign", 5, "action-ambiguous", "--activity"),
        ("edit a name=x", 5, "field-not-editable", "--system"),
        ("fire deal.py a ask", 5, None, None),  # the application's words are not searched for ours
    ],
)
def test_a_hint_follows_from_the_reason(cli, line, exit_code, why, hint):
    Path("deal.py").write_text(FLOW)
    cli("start deal.py name=x --key a")
    error = cli.json(line, exit_code)["error"]
    assert error.get("why", {}).get("code") == why
    assert hint in error["hint"] if hint else "hint" not in error


def test_an_incident_has_its_hint_too(cli):
    Path("leave.yaml").write_text(
        "name: leave\nstages:\n- {name: open, by: $starter.manager, actions: [{name: grant, to: done}]}\n- name: done\n"
    )
    assert "On the command line" in cli("start leave.yaml --key a --as ann").out
    assert cli.json("show a")["incident"]["why"]["code"] == "no-directory"
