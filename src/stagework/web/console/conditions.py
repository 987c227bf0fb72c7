"""A workflow's conditions in everyday words, with the titles of its fields. Not every condition has such words."""

from stagework.definition.conditions import Condition
from stagework.definition.conditions.source import Source
from stagework.definition.conditions.wording import unguarded
from stagework.definition.document.specs import title_of
from stagework.definition.graph import FieldNode
from stagework.engine.display.headings import ANYTHING, words
from stagework.engine.display.times import Times
from stagework.groq import nodes as n
from stagework.values.shapes import Shape
from stagework.web.translation import N_, _

_COMPARISONS = {
    "==": N_("%(left)s is %(right)s"),
    "!=": N_("%(left)s is not %(right)s"),
    "<": N_("%(left)s is less than %(right)s"),
    "<=": N_("%(left)s is at most %(right)s"),
    ">": N_("%(left)s is more than %(right)s"),
    ">=": N_("%(left)s is at least %(right)s"),
    "in": N_("%(left)s is among %(right)s"),
}
_IN_TIME = {
    **dict.fromkeys(("<", "<="), N_("%(left)s is before %(right)s")),
    **dict.fromkeys((">", ">="), N_("%(left)s is after %(right)s")),
}
_TESTS = {
    "allActivitiesDone": N_("every task is done"),
    "anyActivityFailed": N_("a task has failed"),
    "assigned": N_("the task is assigned to you"),
}
_VALUES = {
    "actor": N_("the person who acts"),
    "starter": N_("the starter"),
    "assignee": N_("its holder"),
    "now": N_("the present time"),
}


class _Unspeakable(Exception):
    """The condition has a part that only a programmer could read."""


def in_words(condition: Condition, fields: dict[str, FieldNode], times: Times, *, is_test: bool = True) -> str | None:
    """A clause, such as "Amount is more than 1,000". For one that gives a value, a noun, such as "the starter"."""
    speaker, tree = _Speaker(condition.source, fields, times), condition.source.tree
    try:
        return speaker.test(tree) if is_test else speaker.value(tree)
    except _Unspeakable:
        return None


class _Speaker:
    def __init__(self, source: Source, fields: dict[str, FieldNode], times: Times) -> None:
        self.source, self.fields, self.times = source, fields, times

    def test(self, node: n.Node, *, is_inner: bool = False) -> str:
        match node := unguarded(self.source, node):
            case n.And(terms) | n.Or(terms):
                joint = _("and") if isinstance(node, n.And) else _("or")
                text = f" {joint} ".join([self.test(term, is_inner=True) for term in terms])
                return f"({text})" if is_inner else text
            case n.Variable(name) if name in _TESTS:
                return _(_TESTS[name])
            case n.Variable(name) if name in self.source.predicates:
                return _("“%(rule)s” holds", rule=title_of(name))
            case n.Call("defined", (value,)):
                return _("%(field)s is filled in", field=self.value(value))
            case n.Unary("!", n.Call("defined", (value,))):
                return _("%(field)s is empty", field=self.value(value))
            case n.Unary("!", n.Traversal() as value):
                return _(_COMPARISONS["=="], left=self.value(value), right=_("No"))
            case n.Unary("!", operand):
                return _("it is not so that %(condition)s", condition=self.test(operand, is_inner=True))
            case n.Compare(op, left, right) if op in _COMPARISONS:
                shape = self.source.of(left).shape
                text = _IN_TIME[op] if op in _IN_TIME and shape.family in ("date", "datetime") else _COMPARISONS[op]
                return _(text, left=self.value(left), right=self.value(right, shape))
        return _(_COMPARISONS["=="], left=self.value(node), right=_("Yes"))

    def value(self, node: n.Node, shape: Shape = ANYTHING) -> str:
        """`shape` is that of the value with which it is compared."""
        match node:
            case n.Literal(value):
                return words(shape, value, self.times)
            case n.Array(items):
                return ", ".join([self.value(item, shape) for item in items])
            case n.Call("dateTime" | "decimal" | "duration", (inner,)):
                return self.value(inner, shape)
            case n.Call("count", (inner,)):
                return _("the number of %(things)s", things=self.value(inner))
            case n.Variable(name) | n.Traversal(n.Variable(name), (n.Attribute("id"),)) if name in _VALUES:
                return _(_VALUES[name])
            case n.Traversal(n.Variable(name), (n.Attribute("manager"),)) if name in _VALUES:
                return _("the manager of %(person)s", person=_(_VALUES[name]))
            case n.Traversal(n.Variable("acted" | "approvals"), (n.Attribute(action),)):
                return _("those who chose “%(action)s”", action=title_of(action))
            case n.Traversal(
                n.Variable("branches"), (n.Filter(n.Compare("==", n.Name("stage"), n.Literal(str(stage)))),)
            ):
                return _("branches in “%(stage)s”", stage=title_of(stage))
            case n.Traversal(n.Variable("fields"), steps):
                names = [step.name for step in steps if isinstance(step, n.Attribute)]
                if len(names) == len(steps) and names[0] in self.fields:
                    parts = [title_of(name) for name in names[1:] if name != "id"]
                    return "“" + ": ".join([self.fields[names[0]].title, *parts]) + "”"
        raise _Unspeakable
