"""A workflow's `data` class: between its objects and the stored JSON fields."""

from stagework.values.data.data_class import DataClass, declaration_of

__all__ = ["DataClass", "declaration_of"]
