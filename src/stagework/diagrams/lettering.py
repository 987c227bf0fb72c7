"""Measures and wraps text without a font at hand, by the widths that Helvetica, Arial and Liberation Sans share."""

import re
from unicodedata import category, east_asian_width, normalize

FONTS = "Helvetica, Arial, 'Liberation Sans', sans-serif"

# In ems, rounded up.
_WIDTHS = {
    character: width
    for width, characters in {
        0.23: "ijl'",
        0.28: " ftI.,:;!/\\[]|",
        0.36: 'r()-{}`"',
        0.5: "cksvxyzJ*^",
        0.56: "abdeghnopquL0123456789#$?_",
        0.61: "FTZ+<=>~",
        0.67: "ABEKPSVXY&",
        0.73: "wCDHNRU",
        0.78: "GOQ",
        0.84: "mM",
        1.02: "W@%…",
    }.items()
    for character in characters
}
_BOLD = 0.045  # what bold adds to an average letter
# Where text may break, the best first. The last is also how Chinese and Japanese break, having no spaces.
_BREAKS = re.compile(r"[^ ]+ ?"), re.compile(r".[^_/.-]*[_/.-]* ?"), re.compile(r".[、。)」]* ?")


def width(text: str, size: float, *, bold: bool = False) -> float:
    ems = [_WIDTHS.get(character) or _unlisted(character) for character in text]
    return size * (sum(ems) + bold * _BOLD * sum(0 < em < 1 for em in ems))


def _unlisted(character: str) -> float:
    """Other scripts come from fonts that we cannot know, so these err on the wide side."""
    kind = category(character)
    if kind in ("Mn", "Me", "Cf"):
        return 0
    if kind == "So":
        return 1.28
    if east_asian_width(character) in "WF":
        return 1.02
    return _WIDTHS.get(normalize("NFD", character)[0]) or (0.64 if kind in ("Ll", "Lo", "Mc") else 0.9)


def wrap(text: str, size: float, limit: float, *, bold: bool = False) -> list[str]:
    """The text in as few lines as fit `limit`, of about equal length."""
    parts = [text]
    for pattern in _BREAKS:
        parts = [
            piece
            for part in parts
            for piece in (pattern.findall(part) if width(part.rstrip(), size, bold=bold) > limit else [part])
        ]
    pieces = [(part, width(part, size, bold=bold)) for part in parts if part]
    lines = _fill(pieces, limit)
    if len(lines) > 1:
        for narrower in range(int(sum(length for _, length in pieces) / len(lines)), int(limit), 6):
            if len(even := _fill(pieces, narrower)) == len(lines):
                return even
    return lines


def _fill(pieces: list[tuple[str, float]], limit: float) -> list[str]:
    lines: list[str] = []
    used = 0.0
    for piece, length in pieces:
        if not lines or (length and used + length > limit):  # an accent stays with its letter
            lines.append("")
            used = 0
        lines[-1] += piece
        used += length
    return [line.rstrip() for line in lines]
