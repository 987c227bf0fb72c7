"""Asserting why a call is refused."""

from contextlib import contextmanager

import pytest


@contextmanager
def refused(kind, code, /, **params):
    """The block raises an error of this class, whose reason has this code and at least these parameters."""
    with pytest.raises(kind) as raised:
        yield raised
    why = raised.value.why
    assert (why.code, {name: why.params.get(name) for name in params}) == (code, params)
