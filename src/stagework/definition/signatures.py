"""How to call the application's functions, whatever they are wrapped in: decorators, partials, methods or objects."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from inspect import Parameter
from types import MethodType
from typing import Any, Literal

Function = Callable[..., Any]
Passing = Literal["position", "ctx", "context"] | None  # as the second argument, by that keyword, or not at all

_POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD


def is_async(function: Function) -> bool:
    """Whether a call only makes a coroutine. A `def` wrapper may block, so it does not count, whatever it wraps."""
    while isinstance(function, partial):
        function = function.func
    return asyncio.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def context_passing(handler: Function) -> Passing:
    """How a handler takes `ctx`."""
    parameters, decorated = _parameters(handler)
    if second := _second(parameters):
        if second.name in ("ctx", "context"):
            return "position"
        # One with a default, as in `lambda data, n=n:`, is the function's own. So is one that a decorator may supply.
        if second.default is second.empty and (not decorated or _suggests_context(second)):
            return "position"
    for name in "ctx", "context":
        if any(one.name == name and one.default in (one.empty, None) for one in parameters[1:]):
            return name
    return None


def takes_connection(loader: Function) -> bool:
    """Whether a loader of records takes a connection after the id."""
    second = _second(_parameters(loader)[0])
    return second is not None and (second.default is second.empty or second.name == "connection")


def can_be_handler(handler: Function) -> bool:
    """Whether a function takes the arguments that a handler is given, and needs no more."""
    try:
        inner, decorated = _unwrap(handler)
        signature = inspect.signature(inner, follow_wrapped=False)
    except (TypeError, ValueError):  # some built-in callables do not say
        return True
    passing = context_passing(handler)
    arguments = (None, None) if passing == "position" else (None,)
    keywords = {passing: None} if passing in ("ctx", "context") else {}
    try:
        (signature.bind_partial if decorated else signature.bind)(*arguments, **keywords)
    except TypeError:
        return False
    return True


def _second(parameters: list[Parameter]) -> Parameter | None:
    return parameters[1] if len(parameters) > 1 and parameters[1].kind in _POSITIONAL else None


def _suggests_context(parameter: Parameter) -> bool:
    name = parameter.name.lower()
    return name in ("c", "_") or "ctx" in name or "context" in name or "Context" in str(parameter.annotation)


def _parameters(function: Function) -> tuple[list[Parameter], bool]:
    """The parameters that our arguments reach, and whether they pass through a decorator on the way."""
    inner, decorated = _unwrap(function)
    return _own_parameters(inner) or [], decorated


def _own_parameters(function: Function) -> list[Parameter] | None:
    try:
        return list(inspect.signature(function, follow_wrapped=False).parameters.values())
    except (TypeError, ValueError):
        return None


def _unwrap(function: Function) -> tuple[Function, bool]:
    """A function without the decorators that only pass on `*args`, and whether it had any.

    A wrapper that names its own parameters stays, since it says better than what it wraps how it is to be called.
    """
    if isinstance(function, partial):
        inner, decorated = _unwrap(function.func)
        return partial(inner, *function.args, **function.keywords), decorated
    if isinstance(function, MethodType):
        inner, decorated = _unwrap(function.__func__)
        return MethodType(inner, function.__self__), decorated
    if (wrapped := getattr(function, "__wrapped__", None)) and _passes_arguments_on(function):
        return _unwrap(wrapped)[0], True
    if inspect.isfunction(call := type(function).__call__) and not inspect.isclass(function):
        return _unwrap(MethodType(call, function))
    return function, False


def _passes_arguments_on(wrapper: Function) -> bool:
    parameters = _own_parameters(wrapper)
    if parameters is None:
        return True
    kinds = {one.name: one.kind for one in parameters}
    return Parameter.VAR_POSITIONAL in kinds.values() and not kinds.keys() & {"ctx", "context"}
