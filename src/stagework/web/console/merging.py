"""Puts what one person typed into controls that show the present values, which a colleague may have changed.

A page sends back `marks`: a short digest of what each of its controls showed at first. Comparing those with what was
sent, and with what the controls show now, tells who changed what. Where both changed one thing, the control gets
what was typed and a `collision`, and nothing is saved until the person has seen that.
"""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from hashlib import sha256

from starlette.datastructures import FormData

from stagework.engine.display.headings import clipped, words
from stagework.values.files import File
from stagework.web.console.controls import MAX_ROWS, Control, plain_breaks
from stagework.web.translation import _

Marks = dict[str, list[str]]  # by control: the digest of the whole, and for a list, then that of each member
MOST_MEMBERS = 200  # of a list that is merged member by member


def sent(form: FormData, name: str) -> list[str]:
    return [plain_breaks(text) for text in form.getlist(name) if isinstance(text, str) and text.strip()]


def _digest(*texts: str) -> str:
    filled = [text.splitlines() for text in texts if text.strip()]
    return sha256(json.dumps(filled).encode()).hexdigest()[:12] if filled else ""


def _members(control: Control, texts: list[str]) -> list[str]:
    return texts if control.widget == "checkboxes" else [*filter(None, map(str.strip, "".join(texts).split("\n")))]


def marks(control: Control) -> Marks:
    """A control that is empty has none."""
    found: Marks = {}
    for part in control.walk():
        if part.is_row and isinstance(part.value, dict):
            found[part.name] = [_digest(str(part.value.get("_key", "")))]
        elif whole := _digest(*part.shown, *(file["sha256"] for _label, file in part.files)):
            members = _members(part, part.shown) if part.widget in ("lines", "checkboxes") else []
            found[part.name] = [whole, *(map(_digest, members) if len(members) <= MOST_MEMBERS else ())]
    return found


def read_marks(text: str | None, control: Control) -> Marks:
    """A form that came without them is taken to have shown the present values."""
    try:
        found = json.loads(text or "")
        if all(type(some) is list and some and all(type(one) is str for one in some) for some in found.values()):
            return dict(found)
    except (ValueError, AttributeError, RecursionError):
        pass
    return marks(control)


def fill(control: Control, form: FormData, was: Marks, name: str | None = None) -> None:
    """`name` is what the control was called on the page that was sent, where its row may have had another number."""
    name = name or control.name
    if control.widget == "group":
        for key, part in control.parts.items():
            fill(part, form, was, f"{name}.{key}")
    elif control.widget == "rows" and name not in form:
        _fill_rows(control, form, was)
    elif control.widget == "rows" or _row_names(name, form):
        # A list has grown too long for rows, or short enough, so the two forms of it cannot be compared.
        control.collision = _("Someone else changed this list while you had it open. Make your change again.")
    elif control.widget == "file":
        control.typed = [file["sha256"] for _label, file in control.files if file["sha256"] in sent(form, name)]
        control.added = _files(form, name)
        if control.added and not control.shape.is_list and was.get(name) != marks(control).get(control.name):
            control.collision = _collision(control)
    else:
        _fill_text(control, sent(form, name), was.get(name, [""]))


def _files(form: FormData, name: str) -> list[File]:
    values: list[object] = [*form.getlist(name)]
    return [value for value in values if isinstance(value, File)]


def _collision(control: Control) -> str:
    theirs = clipped(words(control.shape, control.named_value, control.times), 300)
    text = _("Someone else changed this to “%(value)s” while you had it open.", value=theirs)
    return " ".join([text, _("Send the form again to use your answer.")])


def _fill_text(control: Control, mine: list[str], was: list[str]) -> None:
    first, *members = was
    if _digest(*mine) == first:
        return
    control.typed = mine
    if _digest(*control.shown) in (first, _digest(*mine)):
        return
    ours, theirs = _members(control, mine), _members(control, control.shown)
    can_merge = (members or not first) and max(map(len, (members, ours, theirs))) <= MOST_MEMBERS
    if control.widget == "checkboxes" and can_merge:
        both = {*ours} & {*theirs}
        control.typed = [
            one for one in sorted({*ours, *theirs}, key=_position) if one in both or _digest(one) not in members
        ]
    elif control.widget == "lines" and can_merge and (lines := _merged_lines(members, ours, theirs)) is not None:
        control.typed = ["\n".join(lines)] if lines else []
    else:
        control.collision = _collision(control)


def _position(text: str) -> tuple[int, str]:
    return len(text), text


def _edits(base: list[str], lines: list[str]) -> Iterator[tuple[int, int, tuple[str, ...]]]:
    """Each range of the base's digests that was replaced, and the lines that took its place."""
    for kind, start, end, first, last in SequenceMatcher(None, base, [*map(_digest, lines)], False).get_opcodes():
        if kind != "equal":
            yield start, end, tuple(lines[first:last])


def _merged_lines(base: list[str], ours: list[str], theirs: list[str]) -> list[str] | None:
    """The lines with both people's changes. None if both changed the same line."""
    texts = {_digest(line): line for line in (*ours, *theirs)}
    merged: list[str] = []
    done, added = 0, set[str]()
    for start, end, lines in sorted(
        dict.fromkeys([*_edits(base, theirs), *_edits(base, ours)]), key=lambda edit: edit[:2]
    ):
        if start < done:
            return None
        merged += [texts[digest] for digest in base[done:start]] + [line for line in lines if line not in added]
        done, added = end, added | {*lines}
    return merged + [texts[digest] for digest in base[done:]]


def _row_names(name: str, keys: FormData | Marks) -> list[str]:
    pattern = re.compile(re.escape(name) + r"\[(0|[1-9][0-9]{0,2})\]")
    numbers = {int(found[1]) for key in keys if (found := pattern.match(key))}
    return [f"{name}[{n}]" for n in sorted(numbers)]


def _cells(name: str, all_marks: Marks) -> dict[str, str]:
    """A row's digests, by the rest of each control's name. That of its `_key` is under ""."""
    return {key[len(name) :]: some[0] for key, some in all_marks.items() if key.startswith(name) and some[0]}


def _paired(old: dict[str, dict[str, str]], new: dict[str, dict[str, str]]) -> dict[str, str]:
    """For each present row, the row that it was: one that is equal, or has its key, or else is the most alike.

    A wrong guess would put a change into another row. So a row that is as like one as another stays unpaired, unless
    no row has moved.
    """
    pairs: dict[str, str] = {}
    for name, cells in new.items():
        equal = [one for one in old if old[one] == cells and one not in pairs.values()]
        if equal:
            pairs[name] = name if name in equal else equal[0]
    is_in_place = old.keys() == new.keys() and all(name == old_name for name, old_name in pairs.items())
    likeness = {
        (name, old_name): len(new[name].items() & old[old_name].items())
        for name in new.keys() - pairs.keys()
        for old_name in old.keys() - pairs.values()
        if new[name].get("") == old[old_name].get("")
    }
    for (name, old_name), shared in likeness.items():
        rivals = [likeness.get((name, other), 0) for other in old if other != old_name]
        rivals += [likeness.get((other, old_name), 0) for other in new if other != name]
        best = max(rivals, default=0)
        if shared > best or (shared == best and is_in_place and name == old_name):
            pairs[name] = old_name
    return pairs


def _fill_rows(control: Control, form: FormData, was: Marks) -> None:
    rows = {key: row for key, row in control.parts.items() if row.value is not None}
    old = {name: _cells(name, was) for name in _row_names(control.name, was)[:MAX_ROWS]}
    new = {row.name: _cells(row.name, marks(row)) for row in rows.values()}
    pairs, given = _paired(old, new), _row_names(control.name, form)
    kept = {}
    for key, row in rows.items():
        old_name = pairs.get(row.name)
        if old_name in given:
            fill(row, form, was, old_name)
        elif old_name and old[old_name] == new[row.name]:
            continue  # this person removed it
        elif old_name:
            row.collision = _("Someone else changed this row, which you had removed. Remove it again, or keep it.")
        kept[key] = row
    for n, name in enumerate((name for name in given if name not in pairs.values()), len(control.value or ())):
        row = control.row(n)
        fill(row, form, {}, name)
        if name in old:  # a colleague removed it
            if _typed_cells(row) == {key: digest for key, digest in old[name].items() if key}:
                continue
            row.collision = _("Someone else removed this row, which you had changed. Remove it too, or keep it.")
        kept[str(n)] = row
    control.parts, control.lost_rows = kept, not rows.keys() <= kept.keys()


def _typed_cells(row: Control) -> dict[str, str]:
    return {part.name[len(row.name) :]: digest for part in row.walk() if (digest := _digest(*part.typed))}
