"""The public name for drawing a compiled definition. The drawing itself is in `stagework.diagrams`."""

from stagework.diagrams import diagram

__all__ = ["diagram"]
