"""What keyboards and pasting add to text without the person meaning it. Free text is never tidied."""

from stagework.engine.application.names import Names

# Marks of direction and of line breaking. Joiners are not among them, since they are part of some names.
_UNSEEN = "\u00ad\u061c\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"
_WITHOUT_UNSEEN = str.maketrans("", "", _UNSEEN)
# Unicode's own normal forms would go too far, and read "5²" as 52.
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
# The last three are what the keys for the signs give while a Japanese keyboard writes kana.
_SIGNS = str.maketrans("\u2019\u2212\u30fc\u3001\u3002", "'--,.")


def as_seen(text: str) -> str:
    """Text as a page shows it: without invisible marks, and with one plain space between words."""
    return " ".join(text.translate(_WITHOUT_UNSEEN).split())


def plain_signs(text: str) -> str:
    """A figure, such as a number or a date, with the signs of ASCII in place of their look-alikes."""
    return as_seen(text).translate(_FULL_WIDTH | _SIGNS)


def person_id(names: Names, text: str) -> str:
    """The id of the person who was typed. Text that fits nobody is tried again as it looks."""
    id = names.id_of(text)
    if as_seen(text) in ("", text.strip()) or names.name(id):
        return id
    return tidied if names.name(tidied := names.id_of(as_seen(text))) else id
