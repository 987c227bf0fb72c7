"""The command that proves a workflow, and the short proof that `check` makes."""

from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from stagework.cli.display import write_diagram
from stagework.cli.failures import ExitCode, UsageError
from stagework.cli.options import Option, WorkflowName, usage
from stagework.cli.session import Session
from stagework.cli.terminal import Terminal
from stagework.diagrams import SUFFIXES
from stagework.values.durations import counted

if TYPE_CHECKING:
    from stagework.verify import Verification

_STYLES = {"proved": "green", "refuted": "bold red", "unknown": "yellow"}
_STATUSES = {"refuted": ExitCode.FAILED, "unknown": ExitCode.UNDECIDED, "proved": ExitCode.OK}  # the first one wins


def has_solver() -> bool:
    return find_spec("z3") is not None


@usage("FILE...")
def verify(
    session: Session,
    workflow: WorkflowName = None,
    time_limit: Annotated[str, Option("--time-limit", metavar="DURATION", help="For each workflow.")] = "60s",
    diagram: Annotated[
        Path | None, Option("--diagram", metavar="PATH", help="Draw the first example: .svg, .dot, .mmd or .md.")
    ] = None,
    pytest: Annotated[Path | None, Option("--pytest", metavar="PATH", help="Write the examples as tests.")] = None,
) -> ExitCode:
    """It looks at every input, person, handler result and timing, and runs no handler. It exits with 0 if all is
    proved, 1 if anything is refuted, and otherwise 8.
    """
    if not has_solver():
        raise UsageError("Proofs need the Z3 solver. Install it with: pip install 'stagework[verify]'")
    if diagram and diagram.suffix.lower() not in SUFFIXES:
        raise UsageError(f"No format has the suffix {diagram.suffix!r}. Use .svg, .dot, .mmd or .md.")
    if not (names := [session.workflow(workflow).name] if workflow else session.source.roots()):
        raise UsageError("There is no workflow in FILE.")
    results = []
    for name in names:
        results.append(result := proof_of(session, name, f"{time_limit}s" if time_limit.isdecimal() else time_limit))
        session.terminal.say(
            *headline(result), (f" ({counted(result.situations, 'situation')}, {result.seconds:.1f} s)", "dim")
        )
        print_answers(session.terminal, result)
        _print_proof(session.terminal, result)
    _write(session, results, diagram, pytest)
    verdict = next(one for one in _STATUSES if any(result.verdict == one for result in results))
    session.terminal.result({"verdict": verdict, "workflows": [result.to_dict() for result in results]})
    return _STATUSES[verdict]


def proof_of(session: Session, name: str, time_limit: timedelta | str) -> "Verification":
    from stagework.verify import verify as prove  # only the extra has the solver

    workflows = session.workflows
    with session.terminal.progress(f"Proving {name}") as update:
        return prove(workflows[name], children=workflows.values(), time_limit=time_limit, progress=update)


def headline(result: "Verification") -> list[tuple[str, str] | str]:
    return [(result.workflow, "bold"), ": ", (result.verdict, _STYLES[result.verdict])]


def print_answers(terminal: Terminal, result: "Verification") -> None:
    for example in result.examples:
        is_rule = example.fault == "broken"
        claim = f"The rule {example.name!r} can be broken" if is_rule else f"It can get stuck in {example.name!r}"
        terminal.say("  - ", (f"{claim}:", "bold"))
        for number, step in enumerate(example.steps, 1):
            terminal.say(f"      {number}. {step}")
    for name, reason in result.dead.items():
        terminal.say("  - ", (f"{name} can never be taken. ", "bold"), reason)
    for question, reason in result.unknown.items():
        terminal.say("  - ", (f"Unknown: {question}. ", "yellow"), reason)


def _print_proof(terminal: Terminal, result: "Verification") -> None:
    if result.verdict != "proved":
        return
    terminal.say("  Every instance can reach an end, and every action, transition and timeout can be taken.")
    for rule in result.rules:
        terminal.say(f"  No run breaks the rule {rule!r}.")
    terminal.say(("  This assumes:", "dim"))
    for assumption in result.assumptions:
        terminal.say((f"  - {assumption}", "dim"))


def _write(session: Session, results: "list[Verification]", diagram: Path | None, pytest: Path | None) -> None:
    from stagework.verify import as_pytest

    if not (examples := [example for result in results for example in result.examples]):
        if diagram or pytest:
            session.terminal.remark("There is no example, so no file was written.")
        return
    if diagram:
        format = SUFFIXES[diagram.suffix.lower()]
        write_diagram(diagram, format, examples[0].diagram(format))
    if pytest:
        pytest.write_text(as_pytest(examples, *session.files), encoding="utf-8")
    for path in filter(None, (diagram, pytest)):
        session.terminal.remark(f"Wrote {path}.")
