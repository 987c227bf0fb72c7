"""The parser's place among the tokens, and how deeply it is nested there."""

from collections.abc import Callable
from typing import NoReturn, TypeVar

from stagework.groq.errors import GroqSyntaxError
from stagework.groq.lexer import Token, tokenize
from stagework.groq.values import MAX_DEPTH

HINTS = {
    "and": "Write && for 'and'.",
    "or": "Write || for 'or'.",
    "not": "Write !(…) for 'not'.",
    "is": "Write == or != to compare, with null too.",
    "=>": "A pair belongs in select() or in an object.",
    "order": "Write array | order(key) to sort.",
    "asc": "It belongs in order().",
    "desc": "It belongs in order().",
}
"""Remedies for words that are out of place."""

_T = TypeVar("_T")


class Cursor:
    """Takes a query's tokens one by one. `token` is the next."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = tokenize(text)
        self.at = 0
        self.token = self.tokens[0]
        self.end = 0  # of the last token taken
        self.depth = 0  # brackets and prefixes now open

    def take(self) -> Token:
        token = self.token
        self.end = token.end
        if token.kind != "end":
            self.at += 1
            self.token = self.tokens[self.at]
        return token

    def accept(self, kind: str) -> Token | None:
        return self.take() if self.token.kind == kind else None

    def expect(self, kind: str) -> Token:
        if self.token.kind != kind:
            self.unexpected({"end": "an operator or the end", "name": "a name"}.get(kind, repr(kind)))
        return self.take()

    def comes(self, *kinds: str) -> bool:
        return kinds == tuple(token.kind for token in self.tokens[self.at : self.at + len(kinds)])

    def unexpected(self, wanted: str) -> NoReturn:
        found = "the end" if self.token.kind == "end" else repr(self.token.text[:30])
        hint = HINTS.get(self.token.text) or (HINTS["not"] if self.tokens[self.at - 1].text == "not" else "")
        self.fail(f"Expected {wanted}, but found {found}. {hint}".rstrip(), self.token.start)

    def fail(self, reason: str, position: int) -> NoReturn:
        raise GroqSyntaxError(reason, self.text, position)

    def open(self, kind: str) -> int:
        """Takes a token that starts a level of nesting."""
        start = self.expect(kind).start
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.fail(f"The text is nested more than {MAX_DEPTH} levels deep. Flatten it.", start)
        return start

    def close(self, kind: str) -> None:
        self.expect(kind)
        self.depth -= 1

    def listed(self, brackets: str, item: Callable[[], _T]) -> tuple[_T, ...]:
        self.open(brackets[0])
        items = []
        while self.token.kind != brackets[1]:
            items.append(item())
            if not self.accept(","):
                break
        self.close(brackets[1])
        return tuple(items)
