"""Conditions and computed values: GROQ, checked against the place where it stands, and typed by the fields' shapes.

`names` checks what the text reads, `typer` works out types and rewrites the tree to respect them, and `comparisons`
finds those that cannot hold. `clock`, `reads` and `wording` each answer one question about the result.
"""

from stagework.definition.conditions.condition import Condition, compile_condition
from stagework.definition.conditions.site import BUILT_IN, Site
from stagework.definition.conditions.typed import truthy

__all__ = ["BUILT_IN", "Condition", "Site", "compile_condition", "truthy"]
