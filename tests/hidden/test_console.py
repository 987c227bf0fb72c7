"""What the console offers to a reader from whom a field is hidden."""

import re

import pytest
from starlette.testclient import TestClient

from stagework import Action, Actor, Engine, F, Field, Route, Stage, Var, Workflow
from stagework.web import create_app

review = Workflow(
    "review",
    fields=[Field("salary", type=int), Field("grade", type=int)],
    stages=[Stage("open", roles="clerk", actions=[Action("clear", to="done")]), Stage("done")],
)
offer = Workflow(
    "offer",
    fields=[
        Field("salary", type=int, visible=["hr"]),
        Field("grade", type=int),
        Field("wish", type=int, visible=Var.actor.id == Var.starter.id),
    ],
    stages=[Stage("reviewing", branches=[review], on_success="done"), Stage("done")],
)


@pytest.mark.parametrize("path", ["/", "/instances", "/reports"])
@pytest.mark.parametrize("roles", [[], ["hr"]])
def test_nobody_is_offered_to_sort_filter_or_split_by_a_field_that_their_roles_hide(sqlite_url, path, roles):
    with Engine(sqlite_url, [offer]) as engine:
        engine.start(offer, {"salary": 4711, "grade": 3})
        client = TestClient(create_app(engine, lambda request: Actor("ops", ["operator", "clerk", *roles])))
        for query, others in (
            ({"workflow": "offer"}, {"grade", "wish"}),
            ({"workflow": "review"}, {"grade"}),
            ({}, {"grade", "wish"}),
        ):
            page = client.get(path, params=query).text
            offered = set(re.findall(r'(?:<option value="-?|name="m..\.)(salary|grade|wish)"', page))
            assert offered == (others | {"salary"} if roles else others), query


def test_a_case_names_its_hidden_fields_and_words_a_route_without_their_values(sqlite_url):
    approve = Action("approve", roles="clerk", to=[Route("done", when=F.salary < 100)])
    fields = [Field("salary", type=int, visible=["hr"])]
    pay = Workflow("pay", fields=fields, stages=[Stage("open", actions=[approve]), Stage("done")])
    with Engine(sqlite_url, [pay]) as engine:
        id = engine.start(pay, {"salary": 918273645}).id
        page = TestClient(create_app(engine, lambda request: Actor("cat", ["clerk"]))).get(f"/instances/{id}/task").text
    assert "Hidden from you: Salary" in page and "keeps no details" not in page
    assert "Possible only when “Salary” is less than 100." in page
    assert "918273645" not in page.replace(",", "")
