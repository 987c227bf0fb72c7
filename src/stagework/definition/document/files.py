"""Reads a JSON or YAML file into plain values, and remembers which line each place is on."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stagework.definition.document.numbers import number_from
from stagework.definition.document.paths import child, labelled
from stagework.definition.document.schema import MAX_STAGES, TOO_MANY_STAGES
from stagework.definition.document.size import MAX_NESTING, MAX_SIZE, TOO_BIG, TOO_DEEP, Unreadable
from stagework.definition.document.specs import camel
from stagework.errors import DefinitionError, Problem
from stagework.values.plain import show

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_DIGITS = re.compile(r"[-+.\d_eE]+")  # a YAML float other than .inf and .nan
_MERGE = object()
_SLIPS = {
    "^```": "Remove the Markdown fence (```) round the document.",
    r"^ *\xa0|:\xa0": "Replace the no-break spaces, as in text copied from a web page, with plain ones.",
    r"^[ \t]*(//|/\*)": "Remove the comment. Only YAML has comments, which begin with #.",
}


@dataclass
class _OpenContainer:
    """A mapping or list that is being read. In a mapping, `key` holds a key that still waits for its value."""

    value: Any
    key: list[Any] = field(default_factory=list)


class DocumentFile:
    """A JSON or YAML file, with its content as `document`.

    Both formats are read as a flat run of events, so no input can overflow the stack.
    """

    def __init__(self, path: Path) -> None:
        self.problems: list[Problem] = []
        self._lines: dict[tuple[int, Any], int] = {}  # by the identity of a container, and a key or index in it
        self._documents: list[Any] = []
        self._open = [_OpenContainer(self._documents)]
        self._merges = 0
        try:
            (self._read_json if path.suffix.lower() == ".json" else self._read_yaml)(_text_of(path))
            filled = [index for index, document in enumerate(self._documents) if document is not None]
            if len(filled) != 1:
                message = f"The file holds {len(filled) or 'no'} documents."
                raise Unreadable(message, "Put one workflow in each file, with at least `name` and `stages`.")
        except Unreadable as error:
            raise DefinitionError([error.problem], str(path)) from None
        self.document = self._documents[filled[0]]
        self._first_line = self._lines[id(self._documents), filled[0]]

    def located(self, problems: list[Problem]) -> list[Problem]:
        """The problems with their lines, in the order of the file. A place that is not written takes its parent's."""
        lines = dict(self._places(self.document, "", set()))
        found = []
        for problem in problems:
            path = problem.path
            while path and path not in lines:
                path = path[: max(path.rfind("."), path.rfind("["), 0)]
            line = lines.get(path, self._first_line)
            found.append((line, replace(problem, path=f"{problem.path} (line {line})")))
        return self.problems + [problem for _, problem in sorted(found, key=lambda entry: entry[0])]

    def _places(self, value: Any, path: str, seen: set[int]) -> Iterator[tuple[str, int]]:
        if id(value) in seen:  # an alias: what is inside takes the line of the alias itself
            return
        seen.add(id(value))
        if isinstance(value, dict):
            for key, item in value.items():
                if line := self._lines.get((id(value), key)):
                    yield child(path, str(key)), line
                    yield child(path, camel(str(key))), line
                    yield from self._places(item, child(path, camel(str(key))), seen)
        elif isinstance(value, list):
            for index, (where, item) in enumerate(labelled(path, value)):
                yield where, self._lines[id(value), index]
                yield from self._places(item, where, seen)

    def _add(self, value: Any, line: int) -> None:
        parent = self._open[-1]
        if isinstance(parent.value, list):
            if len(parent.value) == MAX_STAGES and self._is_in_stages():  # reading the rest could take a minute
                raise Unreadable(*TOO_MANY_STAGES, line)
            self._lines[id(parent.value), len(parent.value)] = line
            parent.value.append(value)
        elif parent.key:
            parent.value[parent.key.pop()] = value
        elif isinstance(value, dict | list):
            raise Unreadable("A key must be text.", "Put quotes round text that has braces or brackets.", line)
        else:
            if value in parent.value:
                first = self._lines[id(parent.value), value]
                message = f"The key {show('<<' if value is _MERGE else value)} is given twice, first on line {first}."
                self.problems.append(Problem(f"line {line}", message, "Remove one."))
            self._lines[id(parent.value), value] = line
            parent.key.append(value)

    def _begin(self, container: Any, line: int) -> None:
        if len(self._open) > MAX_NESTING:
            raise Unreadable(*TOO_DEEP, line)
        self._add(container, line)
        self._open.append(_OpenContainer(container))

    def _end(self) -> None:
        mapping = self._open.pop().value
        if isinstance(mapping, dict) and _MERGE in mapping:
            bases = mapping.pop(_MERGE)
            for base in bases if isinstance(bases, list) else [bases]:
                if not isinstance(base, Mapping):
                    line = self._lines[id(mapping), _MERGE]
                    raise Unreadable("Only a mapping can be merged.", "Write `<<: *anchor`.", line)
                self._merges += 16 * len(base)
                if self._merges > MAX_SIZE:
                    raise Unreadable(*TOO_BIG)
                mapping |= {key: item for key, item in base.items() if key not in mapping}

    def _read_json(self, text: str) -> None:
        if not text.strip():
            return
        try:
            json.loads(text, parse_float=number_from)
        except json.JSONDecodeError as error:
            usual = f"Check the quotes, commas and brackets at column {error.colno}. No comma follows a last entry."
            remedy = _slip_near(text, error.lineno) or usual
            raise Unreadable(f"This is not valid JSON: {error.msg.lower()}.", remedy, error.lineno) from None
        except RecursionError:
            raise Unreadable(*TOO_DEEP) from None
        except ValueError:
            raise Unreadable("A number has too many digits.", "Write it as text.") from None
        line, decode = 1, json.JSONDecoder(parse_float=number_from).raw_decode
        for match in _JSON_TOKEN.finditer(text):  # again, for the lines and the repeated keys that `json` forgets
            if (token := match[0]) == "\n":
                line += 1
            elif token in "{[":
                self._begin({} if token == "{" else [], line)
            elif token in "}]":
                self._end()
            else:
                self._add(decode(token)[0], line)

    def _read_yaml(self, text: str) -> None:
        from ruamel.yaml import YAML, events
        from ruamel.yaml.error import YAMLError

        yaml = YAML(typ="safe", pure=True)
        anchors: dict[str, Any] = {}
        line = 1
        try:
            for event in yaml.parse(text):
                line = event.start_mark.line + 1
                if isinstance(event, events.AliasEvent):
                    if event.anchor not in anchors:
                        remedy = f"Define &{event.anchor} above, or put text that begins with * in quotes."
                        raise Unreadable(f"There is no anchor {show(event.anchor)}.", remedy, line)
                    self._add(anchors[event.anchor], line)
                elif isinstance(event, events.CollectionEndEvent):
                    self._end()
                elif isinstance(event, events.ScalarEvent):
                    anchors[event.anchor] = _scalar(yaml, event, line, is_key=self._wants_key())
                    self._add(anchors[event.anchor], line)
                elif isinstance(event, events.CollectionStartEvent):
                    _check_tag(event.tag, line)
                    anchors[event.anchor] = {} if isinstance(event, events.MappingStartEvent) else []
                    self._begin(anchors[event.anchor], line)
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            reason = getattr(error, "problem", None) or str(error).splitlines()[0]
            line = mark.line + 1 if mark else line
            usual = "Indent with spaces, and put quotes round text that has ': ' or ' #', or begins with a sign."
            raise Unreadable(f"This is not valid YAML: {reason}.", _slip_near(text, line) or usual, line) from None
        except AssertionError:  # how ruamel.yaml refuses a version that it does not know
            raise Unreadable("This version of YAML is unknown.", "Remove the %YAML line, or write 1.2.", line) from None

    def _is_in_stages(self) -> bool:
        root = self._documents[-1]
        return isinstance(root, dict) and root.get("stages") is self._open[-1].value

    def _wants_key(self) -> bool:
        parent = self._open[-1]
        return isinstance(parent.value, dict) and not parent.key


def _text_of(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_SIZE + 1)
    except OSError as error:
        raise Unreadable(f"The file cannot be read: {error.strerror}.", "Check the path.") from None
    except UnicodeDecodeError:
        raise Unreadable("The file is not UTF-8 text.", "Save it with the encoding UTF-8.") from None
    if len(text) > MAX_SIZE:
        raise Unreadable(*TOO_BIG)
    return text


def _slip_near(text: str, line: int) -> str | None:
    """The remedy for a common slip on the line at which a parser gave up, or on the one before."""
    near = "\n".join(text.split("\n", line)[max(line - 2, 0) : line])
    return next((remedy for pattern, remedy in _SLIPS.items() if re.search(pattern, near, re.MULTILINE)), None)


def _check_tag(tag: str | None, line: int) -> None:
    """YAML takes the `!` of an unquoted `! $fields.done` for a tag, and would drop the negation without a word."""
    if tag is not None and not re.fullmatch("tag:yaml.org,2002:(str|int|float|bool|null|map|seq)", tag):
        raise Unreadable(f"YAML reads {show(tag)} as a tag.", "Put text that begins with ! in quotes.", line)


def _scalar(yaml: Any, event: Any, line: int, *, is_key: bool) -> Any:
    """Keys and dates stay the text that was written: only the field that a date is for knows what it means."""
    from ruamel.yaml.nodes import ScalarNode

    _check_tag(event.tag, line)
    kind = str(event.tag or yaml.resolver.resolve(ScalarNode, event.value, event.implicit)).rpartition(":")[2]
    if is_key or kind not in ("int", "float", "bool", "null"):
        return _MERGE if is_key and kind == "merge" else event.value
    try:
        if kind == "float" and _DIGITS.fullmatch(event.value):
            return number_from(event.value.replace("_", ""))
        return getattr(yaml.constructor, f"construct_yaml_{kind}")(ScalarNode(None, event.value))
    except (ValueError, LookupError):
        raise Unreadable(f"{show(event.value)} is not a usable {kind}.", "Put it in quotes.", line) from None
