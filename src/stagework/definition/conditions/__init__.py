"""Conditions and computed values: GROQ, checked against the place where it stands, and typed by the fields' shapes.

`names` checks what the text reads, `inference` works out types and rewrites the tree to respect them, and
`comparisons` finds those that cannot hold. `clock`, `reads` and `wording` each answer one question about the result.
"""

from stagework.definition.conditions.condition import Condition, compile_condition
from stagework.definition.conditions.environment import Environment
from stagework.definition.conditions.typed import truthy

__all__ = ["Condition", "Environment", "compile_condition", "truthy"]
