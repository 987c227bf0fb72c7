"""What a field, a param or an effect's output may hold."""

from stagework.values.shapes.kinds import KINDS
from stagework.values.shapes.shape import Choice, Shape

__all__ = ["KINDS", "Choice", "Shape"]
