"""The commands that work on definitions."""

from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from stagework import diagrams
from stagework.cli.commands import proving
from stagework.cli.display import write_diagram
from stagework.cli.failures import ExitCode, LoadError, UsageError, described, print_error
from stagework.cli.options import Option, WorkflowName, usage
from stagework.cli.session import Session
from stagework.cli.source import Source, is_module
from stagework.cli.terminal import Terminal
from stagework.definition.graph import Graph
from stagework.diagrams import SUFFIXES, Direction, Format
from stagework.engine.upkeep_views import Check
from stagework.errors import DefinitionError, Problem
from stagework.values.durations import counted

_PROOF_TIME = timedelta(seconds=4)  # for all the workflows together


@usage("FILE...")
def check(
    session: Session,
    live: Annotated[bool, Option("--live", help="The same as --db with no value: the usual database.")] = False,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 on what is legal but suspect, too.")] = False,
    verify: Annotated[bool, Option(help="Also try to prove each workflow, for a few seconds.")] = True,
) -> ExitCode:
    """With --db it also compares the code with the running instances, and exits with 1 if any would be stranded,
    lack its code or no longer fit its data class. It writes nothing. With the extra `verify`, it also exits with 1
    if it finds a run that would break a rule.
    """
    terminal = session.terminal
    if faults := _faults(session):
        problems = [asdict(one) for fault in faults for one in getattr(fault, "problems", ())]
        terminal.result(
            {"ok": False, "error": described(faults[0]), "errors": [*map(described, faults)], "problems": problems}
        )
        for fault in [] if terminal.as_json else faults:
            print_error(fault, terminal)
        return ExitCode.DEFINITION
    findings = {name: workflow.findings() for name, workflow in session.workflows.items()}
    proofs, roots = {}, session.source.roots()  # a child is proved as a part of its parent
    for name, suspects in findings.items():
        _print_findings(terminal, session.workflows[name].graph, suspects)
        if verify and name in roots and proving.has_solver():
            proofs[name] = proof = proving.proof_of(session, name, _PROOF_TIME / len(roots))
            if proof.verdict != "proved":
                terminal.say(*proving.headline(proof), ", by a short search. `stagework verify` makes a full one.")
                proving.print_answers(terminal, proof)
    compared = _compare(session) if live or session.db is not None else None
    ok = (compared is None or compared.ok) and not (strict and any(findings.values()))
    ok &= not any(proof.broken or (strict and proof.verdict == "refuted") for proof in proofs.values())
    workflows: list[dict[str, Any]] = [
        {"name": name, "version": session.workflows[name].version, "findings": [*map(asdict, suspects)]}
        | ({"proof": proofs[name].to_dict()} if name in proofs else {})
        for name, suspects in findings.items()
    ]
    terminal.result({"ok": ok, "workflows": workflows, "instances": compared and compared.to_dict()})
    return ExitCode.OK if ok else ExitCode.FAILED


def _faults(session: Session) -> list[Exception]:
    """Load FILE, and return the faults of every file, not only of the first that has any."""
    session.source = Source()
    faults: list[Exception] = []
    for file in session.files:
        try:
            session.source.add(file)
        except (DefinitionError, LoadError) as fault:
            faults.append(fault)
    return faults


def _print_findings(terminal: Terminal, graph: Graph, findings: list[Problem]) -> None:
    verdict = (counted(len(findings), "finding"), "yellow") if findings else ("no problems", "green")
    terminal.say((graph.name, "bold"), f": {counted(len(graph.stages), 'stage')}, version {graph.version}, ", verdict)
    for finding in findings:
        for number, line in enumerate(str(finding).split("\n")):
            terminal.say("    " if number else "  - ", line)


def _compare(session: Session) -> Check:
    terminal = session.terminal
    with terminal.progress("Checking instances") as update:
        report = session.engine.check(progress=update)
    verdict = (
        ("all fit" if report.checked else "nothing to compare", "green") if report.ok else ("not all fit", "bold red")
    )
    terminal.say((session.database, "bold"), f": {counted(report.checked, 'running instance')}, ", verdict)
    for finding in report.findings:
        terminal.say("  - ", str(finding))
    for name, count in report.unchecked.items():
        terminal.say((f"  Not checked: {counted(count, 'running instance')} of {name}, which FILE lacks.", "yellow"))
    return report


@usage("[FILE] [WORKFLOW]")
def diagram(
    session: Session,
    workflow: WorkflowName = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="PATH", help="Write a file: .svg, .dot, .mmd or .md.")
    ] = None,
    format: Annotated[Format | None, Option(help="Default: by the file's suffix, else mermaid.")] = None,
    direction: Annotated[Direction, Option(help="Right suits a slide.")] = "down",
) -> None:
    """Without FILE, it draws the newest version of WORKFLOW in the database."""
    graph = _graph(session, workflow)
    suffix = output.suffix.lower() if output else ".mmd"
    if (format := format or SUFFIXES.get(suffix)) is None:
        raise UsageError(f"No format has the suffix {suffix!r}. Use .svg, .dot, .mmd or .md, or give --format.")
    children = [one.graph for one in session.workflows.values()] if session.files else []
    text = diagrams.diagram(graph, format, direction=direction, children=children).rstrip("\n") + "\n"
    if output:
        write_diagram(output, format, text)
        session.terminal.result({"workflow": graph.name, "format": format, "output": str(output)}, f"Wrote {output}.")
    elif session.terminal.as_json:
        session.terminal.result({"workflow": graph.name, "format": format, "diagram": text})
    else:
        session.terminal.data_stream().write(text)


def _graph(session: Session, workflow: str | None) -> Graph:
    if session.arguments and not session.files and session.db is None and is_module(session.arguments[0]):
        session.files.append(session.arguments.pop())
    name = session.named_workflow(workflow)
    if session.files:
        return session.workflow(name).graph
    if name is None:
        raise UsageError("Name the FILE that has the workflow, or a WORKFLOW in the database.")
    return session.engine.graph(name)
