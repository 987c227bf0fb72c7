"""The one rule for which of an instance's fields a reader sees.

A field with `visible=` is hidden from every actor who fails that test, operators included. Only the application, with
no actor or as `SYSTEM`, sees all. The test is made on the instance as it is now, and holds for its past too. It is made
for the instance's own version and for the newest, so hiding a field takes effect at once, and showing one at migration.
For a field that the newest has dropped, the last version that had it stands in.
"""

from collections.abc import Iterator, Mapping

from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import Program
from stagework.core.instance.state import State
from stagework.definition.conditions import truthy
from stagework.definition.graph import EditRule, Graph

Hidden = frozenset[str]  # names of fields. A name is hidden in every scope that has it

NOTHING_HIDDEN: Hidden = frozenset()


class FieldRule:
    def __init__(self, programs: Mapping[str, Program], newest: Mapping[str, Program]) -> None:
        """`programs` are by version, and `newest` by workflow."""
        self._programs, self._newest = programs, newest

    def hidden(self, actor: Actor | None, state: State) -> Hidden:
        """The fields of this instance that the actor does not see."""
        if actor is None or actor.kind == "system":
            return NOTHING_HIDDEN
        failed = [name for name, test in self._tests(state) if not _passes(test, actor, state)]
        if state.link:
            failed += [name for name, roles in state.link.hidden.items() if set(roles).isdisjoint(actor.roles)]
        return frozenset((*failed, *state.dropped_hidden))

    def restricted(self, state: State) -> Hidden:
        """The fields of this instance that some actor may not see."""
        inherited = state.link.hidden if state.link else ()
        return frozenset((*(name for name, _ in self._tests(state)), *inherited, *state.dropped_hidden))

    def roles_that_see(self, state: State) -> dict[str, frozenset[str]]:
        """For each restricted field, the roles that are enough to see it. With a condition, none is."""
        limits = [
            (name, test.roles.holders if test.roles and not test.when else ()) for name, test in self._tests(state)
        ]
        limits += [*(state.link.hidden.items() if state.link else ()), *((name, ()) for name in state.dropped_hidden)]
        roles: dict[str, frozenset[str]] = {}
        for name, holders in limits:
            roles[name] = roles.get(name, frozenset(holders)).intersection(holders)
        return roles

    def hidden_anywhere(self, actor: Actor | None, workflow: str, below: tuple[str, ...] = ()) -> Hidden:
        """The fields that the actor may not see in some instance of a workflow, as far as its versions are loaded.

        `below` are the branches on whose behalf it is asked, since old and new versions together may form a circle.
        """
        if actor is None or actor.kind == "system":
            return NOTHING_HIDDEN
        graphs = [program.graph for program in list(self._programs.values()) if program.graph.name == workflow]
        own = (name for graph in graphs for name in _not_by_role(graph, actor))
        return frozenset((*own, *self._hidden_by_parents(actor, graphs, below)))

    def mostly_hidden(self, actor: Actor, graph: Graph) -> Hidden:
        """The fields that the actor's roles hide in this newest version, or that it takes hidden from a parent."""
        return hidden_in_every_instance(graph, actor).union(self._hidden_by_parents(actor, [graph], ()))

    def _hidden_by_parents(self, actor: Actor, graphs: list[Graph], below: tuple[str, ...]) -> Iterator[str]:
        """The fields of these versions that, in a branch, may have taken a value hidden from the actor."""
        for parent in [program.graph for program in list(self._programs.values()) if program.graph.spawns]:
            for branch in () if parent.name in below else parent.all_branches():
                if graphs and branch.workflow == graphs[0].name:
                    hidden = self.hidden_anywhere(actor, parent.name, (*below, branch.workflow))
                    fields = (field for graph in graphs for field in graph.fields.values() if not field.visible)
                    yield from (field.name for field in fields if not hidden.isdisjoint(branch.sources_of(field)))

    def _tests(self, state: State) -> tuple[tuple[str, EditRule], ...]:
        own, newest = self._programs.get(state.version), self._newest.get(state.workflow)
        tests = own.graph.restricted + own.hidden_later if own else ()
        return tests + newest.graph.restricted if newest and newest is not own else tests


def sees_in_every_instance(graph: Graph, field: str, actor: Actor | None) -> bool:
    """Whether, by this version, the actor's roles alone show them the field."""
    return actor is None or actor.kind == "system" or field not in _not_by_role(graph, actor)


def hidden_in_every_instance(graph: Graph, actor: Actor) -> Hidden:
    """The fields that the actor's roles alone hide, if this is the newest version."""
    lacking = (name for name, test in graph.restricted if not _has_role(test, actor))
    return NOTHING_HIDDEN if actor.kind == "system" else frozenset(lacking)


def _not_by_role(graph: Graph, actor: Actor) -> Iterator[str]:
    return (name for name, test in graph.restricted if test.when or not _has_role(test, actor))


def _has_role(test: EditRule, actor: Actor) -> bool:
    return test.roles is None or not test.roles.holders.isdisjoint(actor.roles)


def _passes(test: EditRule, actor: Actor, state: State) -> bool:
    if not _has_role(test, actor):
        return False
    if test.when is None:
        return True
    starter = state.starter and {"kind": state.starter["kind"], "id": state.starter["id"]}
    variables = {"fields": state.fields, "stage": state.stage, "context": state.context, "starter": starter or None}
    variables |= {"actor": actor.to_dict(), "attributes": actor.attributes, "identity()": actor.id}
    return truthy(test.when.evaluate(variables))
