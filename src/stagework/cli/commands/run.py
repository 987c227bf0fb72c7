"""Takes one instance as far as it will go: by its handlers, by a script of actions, and by the person at the prompt."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Annotated, Any

from stagework.cli import display, shapes
from stagework.cli.failures import ExitCode, UsageError
from stagework.cli.options import Context, Key, Option, WorkflowName, usage
from stagework.cli.prompt import Prompt, ask_values
from stagework.cli.session import Session
from stagework.cli.steps import Step, require_actions
from stagework.cli.values import parsed
from stagework.cli.who import Who, actor_called
from stagework.core.instance.actor import Actor
from stagework.core.reading.explanation import Explanation
from stagework.definition.graph import Graph
from stagework.engine.calls.arguments import is_id
from stagework.engine.views import Instance
from stagework.errors import StoreError

SHORT_WAIT = timedelta(seconds=15)  # what is due this soon after a start or an action is waited for without asking
POLL_SECONDS = 0.1


@usage("FILE [WORKFLOW] [NAME=VALUE...]")
def run(
    session: Session,
    who: Who,
    workflow: WorkflowName = None,
    key: Key = None,
    context: Context = None,
    resume: Annotated[
        str | None, Option("--resume", "--instance", metavar="INSTANCE", help="Go on with this one, by id or key.")
    ] = None,
    script: Annotated[
        list[str] | None,
        Option(
            "--do",
            "--fire",
            "--action",
            metavar="'ACTION [NAME=VALUE...]'",
            help="Perform this, with no prompt. Repeat it for each step; one may have its own --as and --role.",
        ),
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Wait for timers, however long they take.")] = False,
    ask: Annotated[bool, Option("--prompt/--no-prompt", help="Ask what to do, if there is a terminal.")] = True,
) -> ExitCode:
    """It starts an instance, runs the handlers that are due and shows each move. Time is real: it can wait for a timer,
    and never skips one.

    For example: stagework run hiring.py name=Ada --do offer --as mia --role manager
    """
    terminal = session.terminal
    if session.arguments and is_id(session.arguments[0]):
        resume = session.arguments.pop()
    name = session.named_workflow(workflow)
    steps = [Step.of(text, who) for text in script or ()]
    terminal.interactive = terminal.interactive and ask and not steps
    session.may_create = resume is None
    if resume is None:
        instance = _started(session, name, steps, key, parsed(context or (), {}), who.actor(session))
    elif session.values or key or context:
        raise UsageError("An instance that is resumed has its values already. To change them, use `stagework edit`.")
    else:
        instance = session.instance(resume, name)
        session.workflow(instance.workflow)
        require_actions(session.engine.graph(instance), steps, (one.graph for one in session.workflows.values()))
    display.print_title(terminal, instance)
    runner = _Runner(session, instance.id, who.actor(session))
    try:
        with _without_logs():
            runner.advance(steps, wait)
    except KeyboardInterrupt:
        terminal.remark()
        terminal.remark(f"Stopped. To go on: {session.command_line('run', '--resume', instance.id)}")
        raise
    return runner.print_outcome()


def _started(
    session: Session, name: str | None, steps: list[Step], key: str | None, context: dict[str, Any], actor: Actor | None
) -> Instance[Any]:
    terminal, roots = session.terminal, session.source.roots()
    while name is None and len(roots) > 1 and terminal.interactive:
        answer = terminal.ask(f"Which workflow ({', '.join(roots)})", roots[0])
        name = answer if answer in roots else None
    workflow = session.workflow(name)
    require_actions(workflow.graph, steps, (one.graph for one in session.workflows.values()))
    values = parsed(session.values, shapes.of_fields(workflow.graph))
    if key is not None and not values and (existing := session.engine.find(workflow, key)):
        return existing
    if terminal.interactive:
        while actor is None and _goes_by_starter(workflow.graph):
            actor = actor_called(session, starter) if (starter := terminal.ask("  Who is starting it")) else None
        missing = [field for field in workflow.graph.fields.values() if field.required and field.name not in values]
        values |= ask_values(terminal, missing)
    return session.engine.start(workflow, values, key=key, context=context, actor=actor)


def _goes_by_starter(graph: Graph) -> bool:
    """Whether the workflow asks or bars its starter, so that it needs one."""
    people = (one for action in graph.all_actions() for one in (action.names, action.exclude))
    return any(one and "starter" in one.variables for one in people)


@contextmanager
def _without_logs() -> Iterator[None]:
    """The timeline shows each failure, so logging's last resort need not."""
    logger, handler = logging.getLogger("stagework"), logging.NullHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class _Runner:
    """Runs one instance's due work, performs the scripted or chosen actions, and prints its events."""

    def __init__(self, session: Session, id: str, actor: Actor | None) -> None:
        self._session, self._engine, self._terminal = session, session.engine, session.terminal
        self._id = id
        self._prompt = Prompt(session, actor)
        [last] = self._engine.history(id, limit=1, newest_first=True)
        self._shown = max(last.seq - 20, 0)

    def advance(self, steps: list[Step], wait: bool) -> None:
        """Move the instance on, until it ends, the user quits, or it would have to wait for long."""
        interactive = self._terminal.interactive
        wait_until = datetime.now(UTC) + SHORT_WAIT
        while True:
            self._work()
            instance, explanation = self._read()
            due, is_manual = explanation.next_at, explanation.kind == "manual"
            is_soon = due is not None and due <= wait_until and not is_manual
            worth_waiting = is_soon or (due is not None and wait and not (interactive and is_manual))
            is_offered = bool(steps) and any(option.name == steps[0].action for option in explanation.actions)
            if steps and not is_offered and (branch := self._branch_for(steps[0], explanation)):
                self._perform(branch, steps.pop(0))
            elif is_offered or (steps and not worth_waiting):
                self._perform(instance, steps.pop(0))
            elif worth_waiting:
                self._wait(due)
                continue
            elif not (interactive and instance.status == "running" and self._ask(instance, explanation)):
                return
            wait_until = datetime.now(UTC) + SHORT_WAIT

    def _branch_for(self, step: Step, parent: Explanation) -> Instance[Any] | None:
        """The oldest running branch, or branch of one, in which the step's actor may perform its action."""
        actor, names = step.who.actor(self._session), {branch.workflow for branch in parent.branches}
        children = self._engine.list(parent=parent.instance, status="running") if names else []
        for child in sorted((one for one in children if one.workflow in names), key=attrgetter("id")):
            explanation = self._session.explain(child, actor)
            if any(option.name == step.action and option.allowed for option in explanation.actions):
                return child
            if inner := self._branch_for(step, explanation):
                return inner
        return None

    def _ask(self, instance: Instance[Any], explanation: Explanation) -> bool:
        """Show the prompt once. Returns whether the user wants to go on."""
        choice = self._prompt.offer(instance, explanation)
        if choice == "wait":
            with suppress(KeyboardInterrupt):  # back to the prompt
                self._wait(explanation.next_at)
        return choice != "quit"

    def print_outcome(self) -> ExitCode:
        session, terminal = self._session, self._terminal
        instance, explanation = self._read()
        running = instance.status == "running"
        if terminal.as_json:
            terminal.result(display.explained(instance, explanation, self._engine.history(instance)))
        if not (running and terminal.interactive):  # else the prompt has just shown it
            terminal.say()
            display.print_state(session, instance, explanation)
            display.print_fields(session, instance)
            display.print_actions(session, self._engine.graph(instance), explanation, self._prompt.actor is None)
            display.print_incident(terminal, instance.incident)
        terminal.say()
        terminal.say((f"It is kept in {session.database}.", "dim"))
        if running:
            script = ["--do", "ACTION"] if explanation.actions and not terminal.interactive else []
            terminal.say(("To go on: ", "dim"), session.command_line("run", "--resume", instance.id, *script))
        return ExitCode.FAILED if instance.incident else ExitCode.OK

    def _read(self) -> tuple[Instance[Any], Explanation]:
        return self._engine.get(self._id), self._session.explain(self._id, self._prompt.actor)

    def _perform(self, instance: Instance[Any], step: Step) -> None:
        inputs = shapes.of_inputs(self._engine.graph(instance), instance.stage, step.action, step.activity)
        actor = step.who.actor(self._session)
        self._engine.fire(instance.id, step.action, parsed(step.values, inputs), activity=step.activity, actor=actor)

    def _work(self) -> bool:
        """Run what is due, while a thread shows each move as it is made. Returns whether there was any."""
        before, finished = self._shown, threading.Event()

        def follow() -> None:
            with suppress(StoreError, BrokenPipeError):  # the main thread meets these too
                while not finished.wait(POLL_SECONDS):
                    self._show_new_events()

        self._show_new_events()
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            self._engine.run_due()
        finally:
            finished.set()
            follower.join()
        self._show_new_events()
        return self._shown > before

    def _show_new_events(self) -> None:
        if events := self._engine.history(self._id, after=self._shown):
            self._shown = events[-1].seq
            display.print_events(self._session, self._engine.get(self._id), events, dated=False)

    def _wait(self, due: datetime | None) -> None:
        """Wait until `due`, or until something happens to the instance, here or in another process."""
        if due is None or due - datetime.now(UTC) > timedelta(seconds=2):
            until = f"until {display.moment(due)} UTC, {display.relative(due)}" if due else "for something to happen"
            self._terminal.say((f"  Waiting {until}. Ctrl-C stops waiting.", "dim"))
        while True:
            left = (due - datetime.now(UTC)).total_seconds() if due else math.inf
            time.sleep(min(max(left, POLL_SECONDS), 5 * POLL_SECONDS))
            if self._work() or (due and due <= datetime.now(UTC)):
                return
