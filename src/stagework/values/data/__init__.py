"""A workflow's `data` class: between its objects and the stored JSON fields."""

from stagework.values.data.data_class import DataClass, declaration_of
from stagework.values.data.snapshot import Snapshot

__all__ = ["DataClass", "Snapshot", "declaration_of"]
