"""The error for text that is not a valid query."""

from typing import Any

from stagework.errors import StageworkError

_MARGIN = 50  # characters shown on each side of the caret


class GroqSyntaxError(StageworkError):
    """The text is not a query that can run. `reason` says why, and `position` is the offset in `text` at fault."""

    code = "groq-syntax"

    def __init__(self, reason: str, text: str, position: int) -> None:
        self.reason = reason
        self.text = text
        self.position = position
        self.line = text.count("\n", 0, position) + 1
        self.column = position - text.rfind("\n", 0, position)
        super().__init__(f"{reason} (line {self.line}, column {self.column})\n{caret(text, position)}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, self.text, self.position)


def caret(text: str, position: int) -> str:
    """Two lines: the text around `position`, safe to print, and a caret under that character."""
    before = text[:position].rpartition("\n")[2]
    after = text[position:].partition("\n")[0]
    if len(before) > _MARGIN:
        before = "…" + before[-_MARGIN:]
    if len(after) > _MARGIN:
        after = after[:_MARGIN] + "…"
    shown = "".join(char if char.isprintable() else " " for char in before + after)
    return f"    {shown.rstrip()}\n    {' ' * len(before)}^"
