"""Text to tokens."""

import re
from typing import NamedTuple

from stagework.groq.errors import GroqSyntaxError

MAX_BYTES = 64 * 1024

_TOKEN = re.compile(
    r"""
    (?: [\t\n\v\f\r\ \x85\xa0]+ | //[^\n]* )*+
    (?: (?P<name> [A-Za-z_]\w* )
      | (?P<variable> \$[A-Za-z_]\w* )
      | (?P<number> \d+ (?:\.\d+)? (?:[eE][+-]?\d+)? )
      | (?P<string> "(?:[^"\\]+|\\.)*+" | '(?:[^'\\]+|\\.)*+' )
      | (?P<symbol> \.{1,3} | [=!<>]= | => | -> | && | \|\|? | \*\*? | ::? | [-+/%!<>@^,()\[\]{}] )
      | (?P<end> \Z )
      | (?P<stray> . )
    )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ESCAPE = re.compile(
    r"""\\(?: u (?P<high> [dD][89abAB][0-9a-fA-F]{2} ) \\u (?P<low> [dD][c-fC-F][0-9a-fA-F]{2} )
            | u (?P<point> [0-9a-fA-F]{4} | \{[0-9a-fA-F]+\} )
            | . )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = dict(zip("'\"\\/bfnrt", "'\"\\/\b\f\n\r\t", strict=True))
_STRAYS = {
    "=": "Write == to compare.",
    "&": "Write && for 'and'.",
    "$": "A variable is a $ and a name, as in $limit.",
    '"': "This string never ends.",
    "'": "This string never ends.",
}


class Token(NamedTuple):
    """One word or sign of a query. `kind` is name, variable, number, string, end, or the symbol itself."""

    kind: str
    text: str
    start: int
    end: int


def tokenize(text: str) -> list[Token]:
    """The tokens of a query, the last being its end."""
    try:
        size = len(text[: MAX_BYTES + 1].encode())
    except UnicodeEncodeError as error:
        raise GroqSyntaxError("A lone surrogate is not a character.", text, error.start) from None
    if size > MAX_BYTES:
        raise GroqSyntaxError(f"The text is longer than {MAX_BYTES // 1024} KiB. Shorten it.", text, 0)
    if declaration := re.match(r"\s*(fn)\s+\w+::", text):
        raise GroqSyntaxError("Custom functions are not supported.", text, declaration.start(1))

    tokens = []
    for found in _TOKEN.finditer(text):
        kind = str(found.lastgroup)
        word = found[kind]
        if kind == "stray":
            raise GroqSyntaxError(f"Unexpected {word!r}. {_STRAYS.get(word, '')}".rstrip(), text, found.start(kind))
        tokens.append(Token(word if kind == "symbol" else kind, word, *found.span(kind)))
        if kind == "end":
            break
    return tokens


def string_value(token: Token, text: str) -> str:
    """What a string token of `text` stands for."""

    def unescape(found: re.Match[str]) -> str:
        if found["high"]:
            return bytes.fromhex(found["high"] + found["low"]).decode("utf-16-be")
        if found["point"]:
            point = int(found["point"].strip("{}"), 16)
            if point <= 0x10FFFF and not 0xD800 <= point <= 0xDFFF:
                return chr(point)
            reason = "This escape is not a Unicode character."
        elif found[0][1] in _ESCAPES:
            return _ESCAPES[found[0][1]]
        else:
            reason = r"Unknown escape. Write \\ for a backslash."
        raise GroqSyntaxError(reason, text, token.start + 1 + found.start())

    body = token.text[1:-1]
    return _ESCAPE.sub(unescape, body) if "\\" in body else body


def number_value(token: Token) -> int | float | None:
    """What a number token stands for: an exact int if it is written as one, and null if it overflows."""
    value = float(token.text)
    if value == float("inf"):
        return None
    return int(token.text.lstrip("0") or "0") if token.text.isdigit() else value
