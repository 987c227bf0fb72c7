"""From the stored document to the `Graph`, reporting each name or type that does not fit on the way."""

from stagework.definition.compile.stages import lower

__all__ = ["lower"]
