"""The application's say in what actors see. `create_app` sets it for the calls that it makes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from stagework.core.instance.actor import Actor
from stagework.core.tasks.handover import OPERATOR
from stagework.engine.views import Instance

Visible = Callable[[Actor, Instance[Any]], bool | Awaitable[bool | None] | None]


@dataclass(frozen=True, slots=True)
class Viewing:
    operator_role: str = OPERATOR
    visible: Visible | None = None  # it answers before the default rule, or gives None to leave it to that
    bounds_pages: bool = False  # by bytes and by work too, as `paging.py` says, since strangers ask for them
