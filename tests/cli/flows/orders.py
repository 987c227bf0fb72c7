"""A class with the types that a CSV cell cannot show by itself."""

from datetime import date, datetime, time
from decimal import Decimal

from pydantic import BaseModel, Field

from stagework import Action, Stage, Workflow


class Address(BaseModel):
    city: str
    zip: str = ""


class Order(BaseModel):
    customer_name: str = Field(alias="client")
    total: Decimal = Decimal(0)
    count: int = 1
    paid: bool = False
    due: date | None = None
    placed: datetime | None = None
    opens: time | None = None
    tags: list[str] = []
    weights: list[float] = []
    address: Address | None = None
    extras: dict[str, int] = {}


orders = Workflow("orders", data=Order, stages=[Stage("open", actions=[Action("close", to="done")]), Stage("done")])
