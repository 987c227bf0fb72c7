"""What a field, a param or an effect's output may hold."""

from stagework.values.shapes.reading import TYPE_NAMES, read_shape
from stagework.values.shapes.shape import KINDS, Choice, Shape, unwrapped

__all__ = ["KINDS", "TYPE_NAMES", "Choice", "Shape", "read_shape", "unwrapped"]
