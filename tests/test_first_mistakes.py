"""The errors that a newcomer meets first name the remedy that fits."""

import asyncio
import subprocess
import sys

import pytest

from stagework import (
    Action,
    AsyncEngine,
    DefinitionError,
    Engine,
    InvalidInput,
    Match,
    NotAvailable,
    Stage,
    Var,
    Workflow,
)


def review(**options):
    return Workflow("review", stages=[Stage("open", actions=[Action("clear", to="done")], **options), Stage("done")])


def test_a_misspelt_manager_is_suggested():
    with pytest.raises(DefinitionError, match="Did you mean 'manager'"):
        Engine("sqlite://", [review(by=Var.starter.manger)])


def test_a_bare_function_for_notices_is_shown_inside_notify():
    with pytest.raises(InvalidInput, match=r"Notify\(your_function"):
        Engine("sqlite://", [review()], notify=print)


def test_a_branchs_action_on_its_parent_points_to_the_branch():
    trip = Workflow("trip", stages=[Stage("reviews", branches=[review()], on_success="done"), Stage("done")])
    with Engine("sqlite://", [trip]) as engine, pytest.raises(NotAvailable, match="belongs to a branch"):
        engine.fire(engine.start(trip), "clear")


def test_mcp_without_any_extra_names_its_own(tmp_path):
    program = "import sys; sys.modules.update(mcp=None, starlette=None); from stagework.cli import main; main()"
    command = [sys.executable, "-c", program, "mcp", "flow.py", "--as", "bot"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "stagework[mcp]" in ran.stderr


def test_a_field_given_as_a_keyword_is_shown_in_its_dict():
    flow = review()
    engine, awaited = Engine("sqlite://", [flow]), AsyncEngine("sqlite://", [flow])
    with pytest.raises(InvalidInput, match=r"no keyword 'city'.* data=\{'city': …\}"):
        engine.start(flow, city="Oslo")
    with pytest.raises(TypeError, match=r"params=\{'note': …\}"):
        asyncio.run(awaited.bind(flow).clear(Match("review", key="a"), note="Fine"))
    with pytest.raises(InvalidInput, match="Did you mean 'actor'"):
        engine.start(flow, actr=None)


def test_a_rate_in_place_of_a_limit_is_one_problem():
    with pytest.raises(DefinitionError, match="a limit needs a name too") as caught:
        Workflow("mail", stages=[Stage("send", run=print, limit="5/s", on_success="done"), Stage("done")])
    assert len(caught.value.problems) == 1
