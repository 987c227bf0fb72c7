"""The fixture for rules that need only one kind of engine."""

from tests.model.conftest import local

__all__ = ["local"]
