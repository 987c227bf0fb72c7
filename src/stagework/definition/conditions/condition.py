"""`compile_condition`, and the `Condition` that it gives."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from stagework import groq
from stagework.definition.conditions import reads
from stagework.definition.conditions.clock import instants_in, wake_tree
from stagework.definition.conditions.environment import Environment
from stagework.definition.conditions.inference import add_types, tested
from stagework.definition.conditions.names import check_names
from stagework.definition.conditions.operations import EXTRA_FUNCTIONS
from stagework.definition.conditions.source import Source, problem
from stagework.definition.conditions.typed import truthy
from stagework.definition.conditions.wording import Explainer, label
from stagework.errors import Problem
from stagework.groq import nodes as n


class Condition:
    """A compiled condition or computed value. It holds no state of an evaluation, so threads may share it."""

    def __init__(self, text: str, source: Source) -> None:
        tree = tested(source)
        nodes = list(n.walk(tree))
        env = source.env
        self.text = text
        self.tree = tree  # as it is evaluated, with its conversions
        self.evaluate: Callable[[Any], Any] = groq.compile(tree)
        self.shape = source.of(source.tree).shape
        self.variables = reads.variables_read(nodes)
        self.fields = reads.members_read(nodes, "fields", env.fields)
        loaded = sorted(self.fields & env.fields.keys()) if env.load_documents else []
        self.documents = tuple(name for name in loaded if env.fields[name].is_reference)
        self.looks_into = reads.looked_into(nodes)
        self.dataset_types = reads.dataset_types(nodes)
        self.constant = truthy(tree.value) if isinstance(tree, n.Literal) and tree.value is not None else None
        self.source = source
        self._instants = groq.compile(wake_tree(source)) if "now" in self.variables else None

    @cached_property
    def label(self) -> str:
        """The condition in a few words, for people: `score >= 5`."""
        return label(self.source, self.source.tree)

    def reads_field(self, name: str) -> bool:
        """Whether the condition may read a field of this name: through `$fields`, or in the whole of a scope."""
        if name in self.fields:
            return True
        is_indirect = not self.variables.isdisjoint(("stored", "activities"))
        texts = [self.text, *(body.text for body in self.source.predicates.values())]
        return is_indirect and any(re.search(rf"\b{name}\b", text) for text in texts)

    def wake_times(self, variables: Any) -> list[int]:
        """Every instant, past ones too, at which the value may change through `$now` alone. In order."""
        return sorted(set(instants_in(self._instants(variables)))) if self._instants else []

    def reasons(self, variables: Any) -> list[str]:
        """The parts that decide the present value, each with what it read: `score >= 5: score is 3`."""
        return list(dict.fromkeys(self._explainer.of(self.source.tree, variables)))

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.source)

    def __repr__(self) -> str:
        return f"<Condition {self.label}>"


def compile_condition(text: str, env: Environment, path: str, problems: list[Problem]) -> Condition:
    """Compiles a text for its place.

    Faults are added to `problems`, never raised. Text that cannot be parsed gives a condition that is null.
    """
    found: list[Problem] = []
    try:
        condition = Condition(text, _analysed(text, env, path, found))
    except RecursionError:  # the parser bounds each text, but not a deep predicate inside a deep condition
        found.append(Problem(path, "The condition is nested too deeply.", "Split it up."))
        condition = Condition(text, _analysed("null", env, path, found))
    # `F` writes an operand of == twice, so one mistake can be met at two places.
    problems += {fault.message: fault for fault in found}.values()
    return condition


def _analysed(text: str, env: Environment, path: str, problems: list[Problem], within: str = "") -> Source:
    try:
        tree = groq.parse(text, functions=EXTRA_FUNCTIONS)
    except groq.GroqSyntaxError as error:
        problems.append(problem(path, within, text, error.position, error.reason))
        tree = n.Literal(None, end=len(text))
    source = Source(text, tree, env, path, problems, within)
    check_names(source)
    for node in () if within else n.walk(tree):
        if isinstance(node, n.Variable) and node.name in env.predicates and node.name not in source.predicates:
            body = env.predicates[node.name]
            source.predicates[node.name] = _analysed(body, replace(env, value=False), path, problems, node.name)
    add_types(source)
    return source
