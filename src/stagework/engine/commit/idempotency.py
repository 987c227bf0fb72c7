"""Applying a call only once for its key, and telling a repeat from another call under the same key."""

from collections.abc import Collection
from hashlib import sha256
from typing import Any

from msgspec import Struct, json

from stagework.core import commands, reasons
from stagework.core.commands import Command
from stagework.core.instance.checks import checked
from stagework.core.instance.state import UniqueValue, Values
from stagework.definition.graph import Graph
from stagework.engine.commit.unit import Unit
from stagework.store import queries
from stagework.store.queries.keys import NOBODY, StoredKey
from stagework.values.nested_files import without_files
from stagework.values.plain import same


class Key(Struct, gc=False):
    """A business key or an idempotency key, with what it takes to recognise a repeat of its call."""

    scope: str  # for a call on an instance, its id
    text: str
    digest: str | None = None  # of a call on an instance. A start is compared with its first event instead
    given: Collection[str] = ()  # the fields that a start's caller gave, as against defaults
    tenant: str | None = None  # of a start
    name: queries.keys.Name = ("", "")  # as it is stored, which follows from the rest

    def __post_init__(self) -> None:
        self.name = queries.keys.of_tenant((self.scope, self.text), self.tenant)


def digest_of(command: Command) -> str:
    request = [*map(_as_json, command.request()), command.actor and command.actor.id]
    return sha256(json.encode(request, order="sorted")).hexdigest()[:32]


def _as_json(part: Any) -> Any:
    """Named values are taken one by one, so that the limit on nesting is the same as without a key."""
    if not isinstance(part, dict):
        return checked("input", None, part, "invalid-input")
    return {
        _as_json(name): checked(name[:100], None, value, "invalid-input") for name, value in without_files(part).items()
    }


class UsedKeys:
    """The keys of one batch that an earlier call has used, or an earlier member of the batch."""

    def __init__(self) -> None:
        self.found: dict[tuple[str, str], StoredKey] = {}
        self._repeated_starts: list[tuple[Key, commands.Start]] = []

    async def load(self, unit: Unit, wanted: list[tuple[Key, Command]]) -> None:
        """A call on an instance holds its lock. A start has none, so it inserts its key, for which a rival waits."""
        new = {key.name: command.instance for key, command in reversed(wanted) if isinstance(command, commands.Start)}
        await queries.keys.reserve(unit.transaction, new)
        expected = {key.name: None for key, _ in wanted} | new
        stored = await queries.keys.read_unexpected(unit.transaction, expected)
        if awaited := {name: new[name] for name, key in stored.items() if key.instance == NOBODY and name in new}:
            stored |= await _take_awaited(unit, awaited, wanted)
        self.found = {name: key for name, key in stored.items() if key.instance != new.get(name)}

    def is_repeat(self, unit: Unit, key: Key, command: Command) -> bool:
        """Whether the call has been made before. Another call under its key is a `Conflict`."""
        if (earlier := self.found.get(key.name)) is None:
            return False
        if isinstance(command, commands.Start):
            self._repeated_starts.append((key, command))
        elif earlier.digest != key.digest:
            raise reasons.KEY_REUSED(key=key.text).about(key.scope, unit.states[key.scope].stage)
        return True

    def use(self, unit: Unit, key: Key, command: Command, match: UniqueValue | None = None) -> None:
        self.found[key.name] = StoredKey(command.instance, key.digest)
        if key.digest:  # a start's is stored already
            unit.pending.keys.append((command.instance, key.text, key.digest, match))

    def owner(self, key: Key | None) -> str | None:
        """The id of the instance that has this key."""
        return stored.instance if key and (stored := self.found.get(key.name)) else None

    async def check_repeated_starts(self, unit: Unit) -> None:
        """Load the instances that were started before, and refuse a repeat whose input differs."""
        repeats, self._repeated_starts = self._repeated_starts, []
        if not repeats:
            return
        await unit.flush()
        ids = [self.found[key.name].instance for key, _ in repeats]
        firsts = await queries.events.first(unit.transaction, ids)
        if len(await unit.read(ids)) < len(ids) or len(firsts) < len(set(ids)):
            raise reasons.KEY_BEING_ERASED()
        for (key, start), id in zip(repeats, ids, strict=True):
            state = unit.states[id]
            data = unit.programs[start.version].data
            fields, _ = data.split_hints(start.fields) if data else (start.fields, None)
            differing = _differences(unit.programs[state.version].graph, fields, key.given, firsts[id].fields)
            if (
                start.actor and (firsts[id].actor or {}).get("id") != start.actor.id
            ):  # who could guess at a hidden value
                hidden = unit.runtime.catalog.field_rule.hidden(start.actor, state)
                differing = [name for name in differing if name not in hidden]
            differing += [] if same(state.context, start.context) else ["context"]
            if differing:
                raise reasons.KEY_INPUT_DIFFERS(key=key.text, differing=differing).about(id, state.stage)


async def _take_awaited(
    unit: Unit, awaited: dict[tuple[str, str], str], wanted: list[tuple[Key, Command]]
) -> dict[tuple[str, str], StoredKey]:
    """Take the keys for which messages wait, or whose instance has just been erased. Returns who has each now."""
    await queries.keys.take_free(unit.transaction, {name: StoredKey(id, None) for name, id in awaited.items()})
    stored = await queries.keys.read(unit.transaction, list(awaited))
    for key, start in wanted:
        is_ours = key.name in stored and stored[key.name].instance == start.instance
        if is_ours and isinstance(start, commands.Start) and start.key is not None:
            value = UniqueValue(unit.programs[start.version].graph.name, start.tenant, "", key.text)
            await unit.unique.load_messages(value, start.instance)
    return stored


def _differences(graph: Graph, fields: Values, given: Collection[str], first: Values) -> list[str]:
    """The fields in which a start differs from the first. A computed default differs every time, so is left out."""
    found = []
    for name, node in graph.fields.items():
        if name in given:
            value = fields[name]
        elif node.seed and not node.lenient and not node.seed.variables and node.seed.dataset_types == frozenset():
            value = checked(name, node.shape, node.seed.evaluate({}))
        elif node.seed is None and fields.get(name) is None:
            value = node.shape.empty()
        else:
            continue
        if name in first and not node.shape.equal(first[name], value):
            found.append(name)
    return found
