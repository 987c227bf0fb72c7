"""Text, and the ids of people and records."""

from typing import Any, ClassVar
from urllib.parse import urlsplit
from uuid import UUID

from stagework.values.plain import plain
from stagework.values.shapes.shape import Choice, Kind, Mismatch, Shape


def checked_text(value: Any) -> str:
    if not isinstance(value, str):
        raise Mismatch
    return str(plain(value))


class String(Kind, name="string"):
    family = "string"
    noun = "text"
    schema = {"type": "string"}
    as_is: ClassVar[type | None] = str
    keys = frozenset({"options", "validation"})
    bound_keywords = ("minLength", "maxLength")
    length_unit = "characters"
    is_free_text = True

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        return checked_text(value)

    def parse(self, shape: Shape, text: str) -> Any:
        return text


class LongText(String, name="text"):
    control = "textarea"
    is_brief = False


class Url(String, name="url"):
    noun = "a URL such as https://example.com/"
    schema = {"type": "string", "format": "uri"}
    as_is = None
    is_free_text = False
    control = "url"
    is_brief = False

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        text = checked_text(value)
        parts = urlsplit(text)
        is_located = parts.hostname or (parts.scheme in ("mailto", "tel") and parts.path)
        runs_code = parts.scheme in ("javascript", "vbscript", "data")  # a page may link to this value
        if not parts.scheme or runs_code or not is_located or " " in text or not text.isprintable():
            raise Mismatch
        return text

    def parse(self, shape: Shape, text: str) -> Any:
        return text.strip()


def one_of(*values: str) -> Shape:
    return Shape("string", choices=tuple(Choice(value, value) for value in values))


ID = Shape("string")  # told from other text by identity, since the application may have the id as a number
ID_SCHEMA = {"type": ["string", "integer"], "minLength": 1}
NAME_SCHEMA = {"type": "string", "minLength": 1}


def checked_id(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | UUID) or value == "":
        raise Mismatch
    return str(plain(value))
