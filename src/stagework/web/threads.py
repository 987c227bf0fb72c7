"""Where a request's blocking work is done: in the server's pool of threads, unless its host has a thread for it."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, ParamSpec, TypeVar

from starlette import concurrency

P = ParamSpec("P")
T = TypeVar("T")

blocking_calls: ContextVar[Callable[[Callable[[], Any]], Awaitable[Any]]] = ContextVar(
    "stagework_blocking_calls", default=concurrency.run_in_threadpool
)


async def run_in_threadpool(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    result: T = await blocking_calls.get()(partial(function, *args, **kwargs))
    return result
