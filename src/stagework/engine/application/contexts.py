"""Keeping what one job sets in a context variable, or in the decimal context, from every other job."""

import decimal
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context

# For each worker that the code runs in, the ids of the jobs that it holds. A handler's own calls can nest them.
_workers: ContextVar[tuple[Collection[str], ...]] = ContextVar("stagework_workers", default=())


def fresh_context(original: Context | None = None) -> Context:
    """A copy of a context, by default the current one, in which nothing that is done changes the original."""
    context = copy_context() if original is None else original.copy()
    context.run(_copy_decimal_context)
    return context


def _copy_decimal_context() -> None:
    """Copy decimal's context. It is a mutable object in a context variable, so a copied context would share it."""
    decimal.setcontext(decimal.getcontext().copy())


@contextmanager
def as_worker(held: Collection[str]) -> Iterator[None]:
    """Inside, the application's code runs for one instance after another, and not for a caller of its own."""
    token = _workers.set((*_workers.get(), held))
    try:
        yield
    finally:
        _workers.reset(token)


def in_worker() -> bool:
    return bool(_workers.get())


def held_by_own_workers() -> frozenset[str]:
    """The ids of the jobs that may be unable to end before the present code has returned."""
    return frozenset().union(*_workers.get())
