"""What a purchase holds."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated

from pydantic import Field

from stagework import File


@dataclass
class Line:
    item: str
    quantity: Annotated[int, Field(gt=0)]
    price: Annotated[Decimal, Field(gt=0, decimal_places=2)]


@dataclass
class Purchase:
    title: str
    supplier: str
    cost_centre: str
    lines: list[Line]
    quote: File
    software: bool = False
    total: Decimal = Decimal(0)
    approvers: list[str] = field(default_factory=list)
    order_number: str | None = None
    reason: str | None = None
