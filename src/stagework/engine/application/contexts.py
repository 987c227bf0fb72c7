"""Keeping what one job sets in a context variable, or in the decimal context, from every other job."""

import decimal
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context

_in_worker = ContextVar("stagework_in_worker", default=False)


def fresh_context(original: Context | None = None) -> Context:
    """A copy of a context, by default the current one, in which nothing that is done changes the original."""
    context = copy_context() if original is None else original.copy()
    context.run(_copy_decimal_context)
    return context


def _copy_decimal_context() -> None:
    """Copy decimal's context. It is a mutable object in a context variable, so a copied context would share it."""
    decimal.setcontext(decimal.getcontext().copy())


@contextmanager
def as_worker() -> Iterator[None]:
    """Inside, the application's code runs for one instance after another, and not for a caller of its own."""
    token = _in_worker.set(True)
    try:
        yield
    finally:
        _in_worker.reset(token)


def in_worker() -> bool:
    return _in_worker.get()
