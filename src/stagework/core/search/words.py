"""The words of a text, without case or accents, and the texts of an instance that a search looks in."""

import unicodedata
from collections.abc import Iterator

from stagework.core.instance.state import Values
from stagework.definition.graph import Graph

MAX_TEXT = 200  # characters, up to which a value is short
# A text field with one of these names says what its instance is called, the earlier name first.
NAMING = ("title", "name", "subject", "summary", "headline", "label", "purpose", "description")

# Letters that people type as plain ones, though Unicode does not divide them into a letter and an accent.
_PLAIN = {"æ": "ae", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "ł": "l", "ø": "o", "œ": "oe", "þ": "th"}


class _Spellings(dict[int, str]):
    """What each character is replaced by, worked out when it is first met."""

    def __missing__(self, code: int) -> str:
        folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(code)).casefold())
        spelling = "".join(map(_spelling, folded))
        if code <= 0xFFFF:  # so that the table stays small, whatever it is sent
            self[code] = spelling
        return spelling


def _spelling(char: str) -> str:
    category = unicodedata.category(char)
    if category in ("Mn", "Cf"):  # an accent, or something invisible such as a soft hyphen
        return ""
    if category[0] not in "LMN":
        return " "
    if "\u3040" <= char <= "\u9fff" or "\U00020000" <= char <= "\U0003ffff":
        # Chinese and Japanese have no spaces, so each character counts as a word.
        return f" {char} "
    return _PLAIN.get(char, char)


_SPELLINGS = _Spellings()


def words_of(text: str) -> list[str]:
    """The runs of letters and digits."""
    return text.translate(_SPELLINGS).split()


def short_texts(graph: Graph, key: str | None, fields: Values) -> Iterator[tuple[str, str]]:
    """Each text that is searched, with its field's name. The key has the name ""."""
    if key:
        yield "", key
    # Without a key or such a field, the first text input is the name. No value decides which, since it may be hidden.
    needs_name = not key and graph.fields.keys().isdisjoint(NAMING)
    for name, node in graph.fields.items():
        shape = node.shape
        if not shape.rules.is_free_text:
            continue
        is_input = node.input == "anyone" and not shape.choices and name not in graph.people_fields
        is_name = name in NAMING or (needs_name and is_input)
        needs_name = needs_name and not is_input
        if type(text := fields.get(name)) is str and (is_name or (shape.kind == "string" and len(text) <= MAX_TEXT)):
            yield name, text[:MAX_TEXT]
