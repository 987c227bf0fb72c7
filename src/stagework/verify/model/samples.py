"""A value that fits a shape, for where any will do."""

from datetime import date, timedelta
from typing import Any
from uuid import UUID

from stagework.values.files import File
from stagework.values.shapes import Shape


def sample(shape: Shape, variant: int = 0) -> Any:
    """Different variants give different values, as far as the shape has any."""
    if shape.choices:
        return shape.choices[variant % len(shape.choices)].value
    if shape.is_list:
        return [sample(shape.member, variant + number) for number in range(max(int(shape.min or 0), 1))]
    if shape.rules.is_number:
        lowest = 1 if shape.min is None else max(shape.min, 1)
        return lowest + variant if shape.max is None else min(lowest + variant, shape.max)
    if shape.is_reference:
        return {"type": (*shape.types, "record")[0], "id": str(variant + 1)}
    day = date(2030, 6, 1) + timedelta(days=variant)
    by_kind = {
        "url": f"https://example.com/{variant}",
        "actor": {"kind": "person", "id": f"someone-{variant}"},
        "member": {"type": "user", "id": f"someone-{variant}"},
        "file": File(f"file-{variant}.txt", b"text"),
        "map": {f"key-{variant}": sample(shape.item)} if shape.item else {"key": variant},
    }
    by_family = {
        "boolean": variant % 2 == 0,
        "uuid": str(UUID(int=variant + 1, version=4)),
        "date": day.isoformat(),
        "datetime": f"{day.isoformat()}T09:00:00Z",
        "time": f"{(9 + variant) % 24:02}:00:00",
        "duration": f"P{variant + 1}D",
    }
    if shape.kind in by_kind or shape.family in by_family:
        return by_kind.get(shape.kind, by_family.get(shape.family))
    if shape.family == "object":
        parts = [name for name, part in shape.fields.items() if part.required] or list(shape.fields)[:1]
        return {name: sample(shape.fields[name], variant) for name in parts}
    text = f"text {variant + 1}" if variant else "some text"
    return text.rjust(int(shape.min or 0), "x")[-int(shape.max) if shape.max else 0 :]
