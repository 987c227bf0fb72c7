"""Files. A field holds a file's name, size and digest, and the content is kept apart."""

from collections.abc import Mapping
from typing import Any

from stagework.errors import InvalidInput
from stagework.values.files import MAX_SIZE, File, is_file_value, safe_name
from stagework.values.plain import BadValue
from stagework.values.shapes.kinds.containers import object_schema
from stagework.values.shapes.shape import Kind, Shape


class Attachment(Kind, name="file"):
    family = "object"
    noun = "a file"
    schema = object_schema(
        _type={"const": "file"},
        name={"type": "string", "minLength": 1},
        size={"type": "integer", "minimum": 0, "maximum": MAX_SIZE},
        sha256={"type": "string", "pattern": "^[0-9a-f]{64}$"},
    ) | {"additionalProperties": False}
    formats = ("file",)
    json_types = frozenset({"object"})
    keys = frozenset()
    control = "file"
    is_brief = False

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        file = File.from_value(value)
        try:
            return file.to_value() | {"name": safe_name(file.name)}
        except InvalidInput as error:
            raise BadValue(error.message) from None

    def for_code(self, stored: Any) -> Any:
        return File.from_value(stored) if is_file_value(stored) else stored

    def parts(self, shape: Shape) -> Mapping[str, Shape]:
        return {"name": Shape("string"), "size": Shape("integer"), "sha256": Shape("string")}

    def words(self, shape: Shape, stored: Any) -> str | None:
        return describe_file(stored) if is_file_value(stored) else None


def describe_file(stored: dict[str, Any]) -> str:
    return f"{stored['name']} ({_size_in_words(stored['size'])})"


def _size_in_words(size: int) -> str:
    if size < 1 << 10:
        return "1 byte" if size == 1 else f"{size:,} bytes"
    return f"{size / (1 << 10):,.0f} kB" if size < 1 << 20 else f"{size / (1 << 20):.1f} MB"
