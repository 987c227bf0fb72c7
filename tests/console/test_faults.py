"""A fault in a part of a value is shown at that part's own control."""

import json
from typing import Annotated

import pydantic
import pytest

from stagework import Action, Engine, Field, Param, Stage, Var, Workflow
from tests.console.browsing import press, text
from tests.console.test_forms import control

Even = Annotated[int, pydantic.Field(multiple_of=2)]
ODD = "Input should be a multiple of 2."


class Line(pydantic.BaseModel):
    code: str
    prices: dict[str, Even] = {}
    sizes: list[Even] = []

    @pydantic.model_validator(mode="after")
    def is_sold(self):
        if self.code == "gone":
            raise ValueError("code: none is left")
        return self


class Order(pydantic.BaseModel):
    lines: list[Line]


def opened(*actions):
    return [Stage("open", actions=list(actions)), Stage("done")]


orders = Workflow(
    "orders",
    data=Order,
    fields=[Field("lines", editable=True)],
    stages=opened(Action("send", to="done", accept="lines")),
)


def faults(page):
    """What each control that is marked as faulty says, by its name."""
    return page.evaluate("""() => Object.fromEntries([...document.querySelectorAll("[aria-invalid]")]
      .map(one => [one.name, document.getElementById(`${one.id}-fault`).textContent]))""")


@pytest.fixture
def engine(sqlite_url, clock):
    with Engine(sqlite_url, [orders], clock=clock) as engine:
        yield engine


@pytest.mark.parametrize(("form", "button"), [("edit", "Save"), ("task", "Send")])
def test_a_fault_is_at_its_control_whatever_its_key_or_its_message_looks_like(engine, open_as, form, button):
    order = engine.start(orders, {"lines": [{"code": "a"}, {"code": "b"}]})
    page = open_as("lead", f"/instances/{order.id}/{form}")
    for key in "unit price", "0.code", "net: gross":
        control(page, "lines[1].prices").fill(json.dumps({key: 3}))
        press(page, button)
        assert faults(page) == {"field.lines[1].prices": f"[{key!r}]: {ODD}"}
    control(page, "lines[1].prices").fill("")
    control(page, "lines[0].sizes").fill("2\n3")
    press(page, button)
    assert faults(page) == {"field.lines[0].sizes": f"Entry 2: {ODD}"}
    control(page, "lines[0].sizes").fill("")
    control(page, "lines[1].code").fill("gone")
    press(page, button)
    assert faults(page) == {} and text(page, ".row > .fault") == "Code: none is left."
    assert engine.get(order.id).fields == order.fields


def test_an_input_that_its_field_refuses_is_at_its_control(sqlite_url, site, open_as):
    def parts(item):
        return [Field("code", type=str), Field("prices", type="map", item=item)]

    send = Action(
        "send", to="done", params=[Param("lines", type="array", of=parts("json"))], set={"lines": Var.params.lines}
    )
    quotes = Workflow("quotes", fields=[Field("lines", type="array", of=parts(int))], stages=opened(send))
    with Engine(sqlite_url, [quotes]) as engine:
        site.mount(engine)
        page = open_as("lead", f"/instances/{engine.start(quotes).id}/task")
        page.get_by_role("button", name="Add a row").click()  # after a first row that stays empty
        control(page, "lines[1].prices").fill('{"net: 1.5 kg": "low"}')
        press(page, "Send")
        assert faults(page) == {"field.lines[1].prices": "['net: 1.5 kg']: Expected a whole number, not 'low'."}
