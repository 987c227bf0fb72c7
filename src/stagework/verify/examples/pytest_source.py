"""Examples as the source of pytest tests, which fail for as long as the workflow has the fault."""

import re
from collections.abc import Sequence
from typing import Any

from stagework.core.instance.actor import Actor
from stagework.values.files import File
from stagework.verify.conditions.scales import ORIGIN
from stagework.verify.examples.values import Script

_DOCSTRING = '"""Runs that `stagework verify` found. Each test fails for as long as the workflow has its fault."""'


def module_source(tests: Sequence[str], files: Sequence[str]) -> str:
    body = "\n\n".join(tests)
    ours = ", ".join(name for name in ("Actor", "File", "StageworkError") if re.search(rf"\b{name}[()]", body))
    lines = [_DOCSTRING, "", "from contextlib import suppress"]
    lines += ["from datetime import datetime"] if "datetime.fromisoformat(" in body else []
    lines += ["", f"from stagework import {ours}", "from stagework.cli import load_workflows"]
    lines += [f"from stagework.verify import Replay{', verify' if 'in verify(' in body else ''}"]
    return "\n".join([*lines, "", f"WORKFLOWS = load_workflows({', '.join(map(repr, files))})", "", "", body])


def source_of_test(workflow: str, fault: str, name: str, steps: Sequence[str], script: Script) -> str:
    """A mended workflow may refuse one of the calls, and the run then ends there."""
    title = re.sub(r"\W+", "_", f"{workflow} {'keeps' if fault == 'broken' else 'is not stuck in'} {name}", flags=re.A)
    options = [f"WORKFLOWS[{workflow!r}]", "children=WORKFLOWS.values()", f"roles={list(script.roles)!r}"]
    options += [f"begins=datetime.fromisoformat({script.begins.isoformat()!r})"] if script.begins != ORIGIN else []
    lines = [f"def test_{title}():", *(f"    # {' '.join(step.split())}" for step in steps)]
    lines += [f"    replay = Replay({', '.join(options)})", "    with replay, suppress(StageworkError):"]
    for method, args, keywords in script.calls:
        given = [*map(_source, args), *(f"{key}={_source(value)}" for key, value in keywords.items())]
        lines.append(f"        replay.{method}({', '.join(given)})")
    if fault == "broken":
        lines.append(f"    assert {name!r} not in replay.broken")
    else:
        lines.append(f"    if replay.stages[-1:] == [{name!r}]:")
        lines.append(f"        assert {name!r} not in verify(replay.workflow, children=WORKFLOWS.values()).stuck")
    return "\n".join(lines) + "\n"


def _source(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_source(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_source, value))}]"
    if isinstance(value, Actor):
        options = {
            "roles": list(value.roles),
            "attributes": value.attributes,
            "kind": value.kind.removeprefix("person"),
        }
        return f"Actor({', '.join([repr(value.id), *(f'{key}={one!r}' for key, one in options.items() if one)])})"
    return f'File({value.name!r}, b"text")' if isinstance(value, File) else repr(value)
