"""Asks the person at the terminal what to do with an instance, and does it."""

import dataclasses
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal

from msgspec.structs import replace

from stagework.cli import display
from stagework.cli.failures import is_refusal, print_error
from stagework.cli.session import Session
from stagework.cli.terminal import Part, Terminal
from stagework.cli.values import split_names, typed
from stagework.cli.who import actor_called
from stagework.core.instance.actor import Actor
from stagework.core.reading.explanation import Explanation, Option
from stagework.definition.graph import ActionNode, FieldNode, Input
from stagework.engine.views import Instance
from stagework.errors import suggest
from stagework.values.plain import BadValue

MAX_CHILDREN = 9

Choice = Literal["acted", "wait", "quit"]
MenuItem = tuple[list[Part], Callable[[], object] | Choice]  # a row of the menu, which begins with its name


def ask_values(terminal: Terminal, wanted: Iterable[Input | FieldNode]) -> dict[str, Any]:
    """Ask for each value until it fits. One that is optional may be left out."""
    values = {}
    for one in wanted:
        while text := _answer(terminal, one):
            try:
                values[one.name] = typed(one.shape, text)
                break
            except BadValue as fault:
                terminal.remark("  ", (str(fault), "red"))
    return values


def _answer(terminal: Terminal, one: Input | FieldNode) -> str:
    question = f"  {one.title} ({one.shape.describe()}{'' if one.required else ', optional'})"
    while not (text := terminal.ask(question)) and one.required:
        terminal.remark("  ", ("This one is required.", "red"))
    return text


class Prompt:
    def __init__(self, session: Session, actor: Actor | None) -> None:
        self._session, self._engine, self._terminal = session, session.engine, session.terminal
        self.actor = actor
        self._described: Instance[Any] | None = None

    def offer(self, instance: Instance[Any], explanation: Explanation) -> Choice:
        """Show the menu, and do what is chosen. If the instance has moved on meanwhile, it refuses that."""
        terminal, menu = self._terminal, self._menu(instance, explanation)
        self._describe(instance, explanation)
        terminal.say()
        terminal.table(([(key, "cyan"), *row] for key, (row, _) in menu.items()), indent="  ")
        try:
            chosen = self._choose(menu)
            if isinstance(chosen, str):
                return chosen
            chosen()
        except EOFError:
            terminal.say()
            return "quit"
        except Exception as error:
            if not is_refusal(error):
                raise
            print_error(error, terminal, hint=False)
        return "acted"

    def _describe(self, instance: Instance[Any], explanation: Explanation) -> None:
        """Print the instance's state, if it is new. The fields are shown once, since the timeline has each change."""
        terminal, before = self._terminal, self._described
        self._described = instance
        if instance != before:
            terminal.say()
            display.print_state(self._session, instance, explanation)
            if before is None:
                display.print_fields(self._session, instance)
            display.print_incident(terminal, instance.incident)

    def _choose(self, menu: dict[str, MenuItem]) -> Callable[[], object] | Choice:
        names = {row[0][0]: key for key, (row, _) in reversed(menu.items())}
        while True:
            answer = self._terminal.ask(f"Choose, as {self.actor.name or self.actor.id}" if self.actor else "Choose")
            if (key := names.get(answer, answer.lower())) in menu:
                return menu[key][1]
            if answer:
                self._terminal.remark((f"Type a number, a letter or a name. {suggest(answer, names)}", "red"))

    def _menu(self, instance: Instance[Any], explanation: Explanation) -> dict[str, MenuItem]:
        engine, actions = self._engine, self._actions(instance, explanation)
        for child in engine.list(parent=instance, status="running", limit=MAX_CHILDREN):
            actions += self._actions(child, self._session.explain(child, self.actor))
        menu: dict[str, MenuItem] = {str(number): entry for number, entry in enumerate(actions, 1)}

        def add(name: str, note: str, what: Callable[[], object] | Choice) -> None:
            menu[name[0]] = [(name, "bold"), "", (note, "dim")], what

        if instance.incident:
            add("retry", "try again", partial(engine.retry, instance, actor=self.actor))
        if explanation.editable:
            names = ", ".join(one.field.name for one in explanation.editable)
            add("edit", f"change {names}", partial(self._edit, instance, explanation))
        if explanation.undo_to:
            add("undo", f"go back to {explanation.undo_to}", partial(engine.undo, instance, actor=self.actor))
        if actions:
            add("as", "act as someone else" if self.actor else "say who is acting", self._identify)
        due = explanation.next_at
        add("wait", f"for what is due {display.relative(due)}" if due else "for another process to move it", "wait")
        add("quit", "the instance is kept", "quit")
        return menu

    def _actions(self, instance: Instance[Any], explanation: Explanation) -> list[MenuItem]:
        entries: list[MenuItem] = []
        for option in explanation.actions:
            node = self._engine.graph(instance).action(explanation.stage, option.activity, option.name)
            whose = [f"of {instance.workflow} {instance.id}"] if instance.parent else []
            row = display.option_row(self._session.names, option, node, self.actor is None, *whose)
            entries.append((row, partial(self._fire, instance, option, node)))
        return entries

    def _fire(self, instance: Instance[Any], option: Option, node: ActionNode) -> None:
        if option.code == "not-allowed" or (self.actor and self.actor.id in option.votes):
            self._identify(node.roles.declared[:1] if node.roles else ())
            options = self._session.explain(instance, self.actor).actions
            option = next((one for one in options if (one.name, one.activity) == (node.name, node.activity)), option)
        # For an action that is not allowed there is nothing to ask: the call says why.
        params = ask_values(self._terminal, option.inputs) if option.allowed else {}
        self._engine.fire(instance, option.name, params, activity=option.activity, actor=self.actor)

    def _identify(self, likely: Iterable[str] = ()) -> None:
        while not (name := self._terminal.ask("  Who is acting")):
            pass
        known = actor_called(self._session, name)
        if self._session.person(known.id):
            self.actor = known
            return
        roles = self._terminal.ask("  Their roles", ", ".join(known.roles or likely))
        self.actor = dataclasses.replace(known, roles=tuple(split_names([roles])))

    def _edit(self, instance: Instance[Any], explanation: Explanation) -> None:
        for activity in dict.fromkeys(one.activity for one in explanation.editable):
            fields = [replace(one.field, required=False) for one in explanation.editable if one.activity == activity]
            if changes := ask_values(self._terminal, fields):
                instance = self._engine.edit(instance, changes, activity=activity, actor=self.actor)
