"""The templates of a notice's subject, text and HTML. They are `string.Template`s, so they need no other library."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from string import Template

from stagework.errors import InvalidInput, suggest

PARTS = ("subject", "txt", "html")
VARIABLES = ("name", "workflow", "title", "headline", "message", "details", "link", "label", "button", "count")
_OURS = Path(__file__).parent / "defaults"


class Templates:
    """Ours, and in their place any in the application's directory. All are read and checked at once."""

    def __init__(self, directory: str | os.PathLike[str] | None, kinds: Iterable[str]) -> None:
        if directory is not None and not Path(directory).is_dir():
            raise InvalidInput(f"Notify: `templates` takes a directory, and {str(directory)!r} is none.")
        known = [f"{name}.{part}" for name in ("notice", "digest", *kinds) for part in PARTS]
        self._templates: dict[str, str] = {}  # as format strings, which are filled far sooner
        for folder in [_OURS] if directory is None else [_OURS, Path(directory)]:
            for file in folder.iterdir():
                if file.name in known:
                    self._templates[file.name] = _read(file)
                elif file.suffix[1:] in PARTS:
                    raise InvalidInput(f"Notify: no template is called {file.name!r}. {suggest(file.name, known)}")

    def fill(self, name: str, part: str, values: Mapping[str, str]) -> str:
        """`name` is a kind, or "digest". The values must already be escaped for the part."""
        template = self._templates.get(f"{name}.{part}") or self._templates[f"notice.{part}"]
        return template.format_map(values)


def _read(file: Path) -> str:
    try:
        template = Template(file.read_text(encoding="utf-8"))
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"Notify: the template {file.name} cannot be read as UTF-8: {error}") from None
    if not template.is_valid():
        raise InvalidInput(f"Notify: the template {file.name} has a stray $. Write $$ for a dollar sign.")
    for name in template.get_identifiers():
        if name not in VARIABLES:
            raise InvalidInput(f"Notify: the template {file.name} has no ${name} to use. {suggest(name, VARIABLES)}")
    # Text from UTF-8 has no surrogates, so two of those can stand for the variables' braces while others are doubled.
    marked = template.substitute({name: f"\ud800{name}\ud801" for name in VARIABLES})
    return marked.translate({0xD800: "{", 0xD801: "}", ord("{"): "{{", ord("}"): "}}"})
