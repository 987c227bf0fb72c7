"""What a field, a param or an effect's output may hold."""

from stagework.definition.shapes.kinds import KINDS
from stagework.definition.shapes.shape import Choice, Shape

__all__ = ["KINDS", "Choice", "Shape"]
