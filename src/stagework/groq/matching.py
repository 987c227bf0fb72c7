"""Wildcard matching of words (`match`) and of dotted names (`in path(...)`). Neither ever backtracks."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

# Words are defined by what parts them, since `\w` would cut a word at each combining mark and drop symbols.
_BREAKS = r"""\s!"#$%&()+,\-/:;<=>?@\[\\\]^`{|}~\xa1\xab\xbb\xbf\u2010-\u2018\u201a-\u2027\u3001\u3002"""
_WORD = re.compile(f"[^{_BREAKS}*]+")
_TERM = re.compile(f"[^{_BREAKS}]+")


def _split(text: str, pattern: re.Pattern[str]) -> list[str]:
    """Dots and apostrophes count only inside a word."""
    folded = unicodedata.normalize("NFC", text.casefold()).replace("\u2019", "'")
    return [word for found in pattern.findall(folded) if (word := found.strip(".'"))]


def _fits(word: str, parts: list[str]) -> bool:
    """Whether the word is these parts with anything between them. The earliest place for a part is always the best."""
    at, end = len(parts[0]), len(word) - len(parts[-1])
    if at > end or not word.startswith(parts[0]) or not word.endswith(parts[-1]):
        return False
    for index in range(1, len(parts) - 1):
        at = word.find(parts[index], at, end)
        if at < 0:
            return False
        at += len(parts[index])
    return True


def word_matcher(patterns: Any) -> Callable[[Any], bool]:
    """The test `value match patterns`, prepared once for many values."""
    patterns = patterns if isinstance(patterns, list) else [patterns]
    if not all(type(pattern) is str for pattern in patterns):
        return lambda value: False
    terms = set(_split(" ".join(patterns), _TERM))
    exact = {term for term in terms if "*" not in term}
    wild = [re.split(r"\*+", term) for term in terms - exact]

    def matches(value: Any) -> bool:
        if isinstance(value, list):
            value = " ".join([member for member in value if type(member) is str])
        if type(value) is not str or not terms:
            return False
        words = set(_split(value, _WORD))
        for parts in wild:
            for word in words:
                if _fits(word, parts):
                    break
            else:
                return False
        return exact <= words

    return matches


def in_path(name: str, pattern: str) -> bool:
    """Whether a dotted name fits a pattern in which `*` is one segment and `**` is one or more."""
    # Bit n of `reached` says that the segments so far can fill the first n parts of the pattern.
    takes: dict[str, int] = {}
    parts = pattern.split(".")
    for index, part in enumerate(parts, 1):
        takes[part] = takes.get(part, 0) | 1 << index
    repeats = takes.get("**", 0)
    wild = repeats | takes.get("*", 0)
    reached = 1
    for segment in name.split("."):
        reached = (reached << 1) & (wild | takes.get(segment, 0)) | reached & repeats
    return bool(reached >> len(parts))
