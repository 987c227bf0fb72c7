"""The user's code that a document names: its handlers and its data class. None of this reaches the stored form."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from pathlib import Path
from types import FunctionType
from typing import Any

from stagework.definition.document.fields import FIELD
from stagework.definition.document.problems import ProblemLog
from stagework.definition.document.scalars import check_handler
from stagework.definition.document.specs import ABSENT, BadPart, Json
from stagework.definition.document.walk import compensations_of, effects_of, handler_keys
from stagework.errors import DefinitionError, suggest
from stagework.values.data import DataClass
from stagework.values.plain import BadValue
from stagework.values.shapes import read_shape

Handlers = dict[str, Callable[..., Any]]


def bind_handlers(
    workflow: Json, given: Mapping[str, Callable[..., Any]], folder: Path | None, log: ProblemLog
) -> Handlers:
    """Finds the function for each place, and leaves a name for it in the document. `folder` is its file's."""
    bound: Handlers = {}
    formerly: Handlers = {}
    former_names = {stage["name"]: stage.get("was", ()) for stage in workflow["stages"]}
    effects = {effect.path for effect in effects_of(workflow)}
    keyed = list(handler_keys(workflow))
    for found, key in keyed:
        names, path, node = found
        is_effect = path in effects
        try:
            keys = [found.place, node["name"]] if is_effect and key == "run" else [found.place]
            handler = _handler(node.get(key), given, keys, folder)
        except BadPart as fault:
            log.add(f"{path}.{key}", *fault.args)
            continue
        if handler is None:
            continue
        bound[found.place] = handler
        for former in former_names[names[1]] if path.startswith("stages") and not is_effect else ():
            formerly[".".join((names[0], former, *names[2:]))] = handler
    for names, path, node in compensations_of(workflow):
        if "run" not in node and not (path in effects and ".".join(names[:-1]) in bound):
            message = "`compensate` undoes what `run` did, and there is no `run` here."
            log.add(f"{path}.compensate", message, "Add `run`, or move `compensate` to the step that has it.")
    _name_functions([(found.place, found.node, key) for found, key in keyed if callable(found.node.get(key))])
    return formerly | bound


def bind_data(workflow: Json, folder: Path | None, log: ProblemLog) -> DataClass | None:
    """Reads the data class, and puts its fields before the document's own, which may refine them."""
    if "data" not in workflow:
        return None
    named = workflow.pop("data")
    try:
        data_class = DataClass(_imported(named, folder) if isinstance(named, str) else named)
    except BadPart as fault:
        log.add("data", *fault.args)
        return None
    except BadValue as fault:
        log.add(f"data.{fault.path}".rstrip("."), "The class cannot be used as data.", fault.message)
        return None
    except DefinitionError as error:
        log.problems += [replace(problem, path=f"data.{problem.path}") for problem in error.problems]
        return None
    if reference := _reference(data_class.cls):
        workflow["data"] = reference
    nodes = (FIELD.read(node, f"data.{node['name']}", log) for node in data_class.field_documents())
    unrefined = {node["name"]: node for node in nodes if node is not ABSENT}
    fields, others = dict(unrefined), []
    for node in workflow.get("fields", ()):
        if node["name"] in unrefined:
            fields[node["name"]] = _refined(unrefined.pop(node["name"]), node, log)
        elif "type" in node or node["name"] in fields:
            others.append(node)
        else:
            message = f"{data_class.cls.__name__} has no such field, and a field of its own needs a `type`."
            log.add(f"fields[{node['name']}]", message, suggest(node["name"], fields))
            others.append(node | {"type": "json"})
    workflow["fields"] = [*fields.values(), *others]
    return data_class


def same_handler(one: Any, other: Any) -> bool:
    """Whether two handlers do the same. A function that is made twice, from the same code and objects, does."""
    if isinstance(one, FunctionType) and isinstance(other, FunctionType) and one.__code__ == other.__code__:
        return list(map(id, _objects_of(one))) == list(map(id, _objects_of(other)))
    return bool(one == other)


def _objects_of(function: FunctionType) -> Iterator[Any]:
    """What a function's behaviour depends on, besides its code."""
    yield function.__globals__
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # the enclosing function has not set that variable yet
            yield cell


def _refined(own: Json, refinement: Json, log: ProblemLog) -> Json:
    path = f"fields[{own['name']}]"
    if refinement.get("initialValue") == {"type": "input"}:
        refinement = {"input": True} | {key: part for key, part in refinement.items() if key != "initialValue"}
    if refinement.get("initialValue", own.get("initialValue")) != own.get("initialValue"):
        log.add(f"{path}.initialValue", "The data class gives this field's default.", "Set the default there.")
    if refinement.get("type", own["type"]) == own["type"]:
        return own | refinement
    plainer = {key: part for key, part in own.items() if key not in ("fields", "of", "item")} | refinement
    old, new = (read_shape(node, path, []) for node in (own, plainer))
    is_spelt_so = old.family == "string" and "string" in new.rules.json_types
    if old.family != new.family and "any" not in (old.family, new.family) and not is_spelt_so:
        message = f"The data class holds {old.rules.noun} here, but this type is {new.rules.noun}."
        log.add(f"{path}.type", message, "Change the annotation: a reference is a dict, assignees are a list.")
    return plainer


def _handler(
    run: Any, given: Mapping[str, Callable[..., Any]], keys: list[str], folder: Path | None
) -> Callable[..., Any] | None:
    if callable(run):
        return run  # type: ignore[no-any-return]
    for key in (run, *keys):
        if isinstance(key, str) and key in given:
            check_handler(given[key])
            return given[key]
    if isinstance(run, str) and ":" in run:
        check_handler(imported := _imported(run, folder))
        return imported  # type: ignore[no-any-return]
    return None


def _imported(reference: str, folder: Path | None) -> Any:
    module_name, _, attribute = reference.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), *attribute.split("."))):
        raise BadPart(f"{reference[:200]!r} does not name code.", "Write 'module:name', as in 'shop.billing:charge'.")
    found = _module(module_name, folder)
    for step in attribute.split("."):
        if not hasattr(found, step):
            public = [name for name in dir(found) if not name.startswith("_")]
            raise BadPart(f"{module_name!r} has no {attribute!r}.", suggest(step, public))
        found = getattr(found, step)
    return found


def _module(name: str, folder: Path | None) -> Any:
    """Imports a module, looking first in `folder`."""
    if name not in sys.modules:
        invalidate_caches()  # the module may be newer than this process
    top = name.partition(".")[0]
    if folder and top in sys.modules and (beside := PathFinder.find_spec(top, [str(folder)])) and beside.origin:
        present = getattr(sys.modules[top], "__file__", None)
        if present is None or Path(present).resolve() != Path(beside.origin).resolve():
            message = f"Another module named {top!r} is already imported, and would run in place of {beside.origin}."
            raise BadPart(message, "Rename one of them, or pass the functions in `handlers`.")
    entries = [str(folder)] if folder else []
    sys.path[:0] = entries
    try:
        return import_module(name)
    except Exception as error:
        message = f"Importing {name!r} failed with {type(error).__name__}: {error}."
        raise BadPart(message, "Fix that, or put the module beside the file or on the import path.") from error
    finally:
        for entry in entries:
            sys.path.remove(entry)


def _reference(code: Any) -> str | None:
    """The `module:name` that imports this very object, if there is one."""
    module, name = getattr(code, "__module__", None), getattr(code, "__qualname__", "")
    found = reduce(lambda owner, step: getattr(owner, step, None), name.split("."), sys.modules.get(module or ""))
    return f"{module}:{name}" if found is code else None


def _name_functions(nodes: list[tuple[str, Json, str]]) -> None:
    """A function that cannot be imported goes by its own name, or by its place if that name would mislead."""
    functions = {id(node[key]): node[key] for _, node, key in nodes}
    uses = Counter(getattr(function, "__name__", "") for function in functions.values())
    for place, node, key in nodes:
        own = getattr(node[key], "__name__", "")
        node[key] = _reference(node[key]) or (own if own.isidentifier() and uses[own] == 1 else place)
