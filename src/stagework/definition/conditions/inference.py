"""Works out the shape of every node of a tree, and rewrites the tree so that values compare as their types do."""

from collections.abc import Callable, Mapping
from decimal import Decimal

from stagework.definition.conditions import operations
from stagework.definition.conditions.comparisons import noun
from stagework.definition.conditions.counts import by_child_groups
from stagework.definition.conditions.environment import MAP, NUMBER
from stagework.definition.conditions.source import Source, Typed
from stagework.definition.conditions.typed import verdict
from stagework.definition.declare.variables import ANY, BOOLEAN, BUILT_IN, STRING, list_of
from stagework.errors import suggest
from stagework.groq import nodes as n
from stagework.values.plain import MAX_DIGITS, show
from stagework.values.shapes import Shape

_LITERALS = {bool: BOOLEAN, int: NUMBER, float: NUMBER, str: STRING}
_ROW_MARKS = ("_key", "_type")

# An actor without roles is stored without the key. Conditions read an empty list, so that `in` gives false, not null.
_ROLES = n.Call("coalesce", (n.Name("roles"), n.Array(())))


def manager_by_id(manager_of: Callable[[str], object], id: object) -> object:
    return manager_of(id) if isinstance(id, str) else None


# A person's manager is not stored with them. It is looked up, and only if a condition reads it.
_MANAGER = n.Native(manager_by_id, (n.Variable("managerOf"), n.Name("id")))
_WORKED_OUT = {"roles": _ROLES, "manager": _MANAGER}


def add_types(source: Source) -> None:
    """Fills `source.typed`. The bodies of the predicates that it reads must be typed already."""
    _Inference(source).visit(source.tree)


class _Inference:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.env = source.env
        self.rows: list[Shape] = []  # what `@` is in each enclosing scope, outermost first

    def visit(self, node: n.Node) -> n.Node:
        if isinstance(node, n.Traversal):
            typed = self.traversal(node)
        elif isinstance(node, n.Order):
            typed = self.order(node)
        elif isinstance(node, n.Selector):  # it picks places in a document, of which nothing is known
            typed = Typed(self.in_scope(node, ANY), ANY)
        else:
            typed = self.combine(node, n.rebuild(node, self.visit))
        self.source.typed[id(node)] = typed
        return typed.node

    def combine(self, node: n.Node, tree: n.Node) -> Typed:
        """`tree` is `node` with its children rewritten."""
        source = self.source
        match node, tree:
            case n.Literal() as literal, _:
                return self.literal(literal)
            case n.Variable(name), _:
                return self.variable(node, name)
            case n.Name(name), _:
                shape = self.attribute(self.row(0), name, node, "A row")
                return Typed(_worked_out(self.row(0), name) or node, shape)
            case n.This(), _:
                return Typed(node, self.row(0))
            case n.Parent(levels), _:
                return Typed(node, self.row(levels))
            case n.Everything(), _:
                return Typed(node, list_of(ANY))
            case n.Compare() as parsed, n.Compare() as rebuilt:
                return operations.compare(source, parsed, rebuilt)
            case n.Arithmetic() as parsed, n.Arithmetic() as rebuilt:
                return operations.arithmetic(source, parsed, rebuilt)
            case n.And() | n.Or() | n.Unary("!"), _:
                for term in n.children(node):
                    self.check_boolean(term)
                return Typed(tree, BOOLEAN)
            case n.Unary() as parsed, n.Unary() as rebuilt:
                return operations.sign(source, parsed, rebuilt)
            case n.Call() as parsed, n.Call() as rebuilt:
                return operations.call(source, parsed, by_child_groups(rebuilt) or rebuilt)
            case n.Array(items), _:
                return Typed(tree, list_of(operations.common([source.of(item) for item in items])))
            case n.Object(), _:
                return Typed(tree, MAP)
        return Typed(tree, ANY)

    def literal(self, node: n.Literal) -> Typed:
        if node.value is not None or not node.source:
            return Typed(node, _LITERALS.get(type(node.value), ANY))
        # GROQ reads a number too large for a double as null. A field can hold such an int, so here it counts.
        if node.source.lstrip("+-").isdigit() and len(node.source) <= MAX_DIGITS + 1:
            return Typed(n.Literal(int(node.source)), NUMBER)
        self.source.report(node, f"The number {self.source.quote(node)} is too large.", "Write a smaller one.")
        return Typed(n.Literal(0), ANY)

    def variable(self, node: n.Node, name: str) -> Typed:
        if body := self.source.predicates.get(name):
            return Typed(n.Native(verdict, (tested(body),)), BOOLEAN)
        if name in ("fields", "params"):
            return Typed(node, MAP)
        if name == "effects":
            return Typed(node, self.env.effects)
        if name in ("acted", "approvals"):
            return Typed(node, self.env.acted)
        if name == "row":
            return Typed(node, self.env.row or ANY)
        return Typed(node, BUILT_IN[name].shape if name in BUILT_IN else ANY)

    def row(self, levels_up: int) -> Shape:
        return self.rows[-1 - levels_up] if levels_up < len(self.rows) else ANY

    def in_scope(self, node: n.Node, row: Shape) -> n.Node:
        self.rows.append(row)
        tree = n.rebuild(node, self.visit)
        self.rows.pop()
        return tree

    def check_boolean(self, term: n.Node) -> None:
        shape = self.source.of(term).shape
        if shape.family not in ("boolean", "any"):
            message = f"{self.source.quote(term)} is {noun(shape)}, which &&, || and ! take for null."
            self.source.warn(term, message, "Compare it with something, or test it with defined(…) or is_null().")

    def order(self, node: n.Order) -> Typed:
        base = self.visit(node.base)
        shape = self.source.of(node.base).shape
        keys = []
        for key in node.keys:
            self.in_scope(key, shape.member)
            family = self.source.of(key.value).shape.family
            value = operations.converted(self.source, key.value, family)
            keys.append(n.SortKey(n.Native(_sortable, (value,)) if family == "decimal" else value, key.descending))
        return Typed(n.Order(base, tuple(keys)), list_of(shape.member))

    def traversal(self, node: n.Traversal) -> Typed:
        base = self.visit(node.base)
        shape = self.source.of(node.base).shape
        is_open = False  # the last step gave a list, and an attribute now applies to each of its members
        is_mapped = False  # so the result is a list of `shape`
        steps = []
        for index, step in enumerate(node.steps):
            member = shape.member if shape.is_list else ANY
            if isinstance(step, n.Filter | n.Projection):
                is_row = isinstance(step, n.Projection) and not is_open
                steps.append(self.in_scope(step, shape if is_row else member))
            else:
                steps.append(n.rebuild(step, self.visit))
            self.source.typed[id(step)] = Typed(steps[-1], ANY)
            if isinstance(step, n.Each | n.Filter | n.Slice):
                shape, is_open = list_of(member), True
            elif isinstance(step, n.Projection):
                shape = list_of(ANY) if is_open else ANY
            elif isinstance(step, n.Element):
                shape, is_open = member, False
            else:
                shape, is_mapped, is_open = member if is_open else shape, is_mapped or is_open, False
                if isinstance(step, n.Attribute) and (value := _worked_out(shape, step.name)):
                    steps.insert(-1, n.Projection(n.Object((n.KeyValue(step.name, value),))))
                shape = self.step(node, index, shape, step) if isinstance(step, n.Attribute) else ANY
        if is_mapped and not is_open:
            shape = list_of(shape)
        return Typed(n.Traversal(base, tuple(steps)), shape)

    def step(self, node: n.Traversal, index: int, holder: Shape, step: n.Attribute) -> Shape:
        if index == 0 and isinstance(node.base, n.Variable) and node.base.name in self.env.variables:
            if node.base.name == "params":
                return self.declared(self.env.params, step, "param")
            if node.base.name == "fields":
                shape = self.declared(self.env.fields, step, "field")
                return MAP if shape.is_reference and self.env.load_documents else shape
        return self.attribute(holder, step.name, step, self.source.quote(n.Node(start=node.start, end=step.start)))

    def declared(self, shapes: Mapping[str, Shape], step: n.Attribute, what: str) -> Shape:
        if step.name not in shapes:
            message = f"There is no {what} {show(step.name)} that {self.env.what} can read here."
            is_param = what == "field" and self.env.params and step.name in ("params", *self.env.params)
            remedy = "A param is read as Var.params.name, or $params.name." if is_param else suggest(step.name, shapes)
            self.source.report(step, message, remedy)
        return shapes.get(step.name, ANY)

    def attribute(self, holder: Shape, name: str, node: n.Node, subject: str) -> Shape:
        if holder.kind == "actor" and name == "manager":
            return holder
        parts = holder.rules.parts(holder)
        if holder.family == "any" or holder.kind == "map" or (holder.family == "object" and not parts):
            return parts.get(name, holder.member)
        if holder.family == "object":
            if name in parts or name in _ROW_MARKS:
                return parts.get(name, STRING)
            known = [*parts, "manager"] if holder.kind == "actor" else list(parts)
            self.source.report(node, f"{subject} has no sub-field {show(name)}.", suggest(name, known))
        else:
            remedies = {
                "list": f"Write [0].{name} for that of its first member, or [].{name} for those of all.",
                "duration": 'Compare it with duration("3d") or a timedelta, or divide it by one.',
            }
            message = f"{subject} is {noun(holder)}, which has no sub-field {show(name)}."
            self.source.report(node, message, remedies.get(holder.family, "Compare the value itself."))
        return ANY


def tested(source: Source) -> n.Node:
    """The typed tree of a whole text, such that a decimal or a duration of zero is falsy, though stored as text."""
    tree, shape = source.of(source.tree)
    is_amount = shape.family == "decimal" or (shape.family == "duration" and not source.env.value)
    return operations.converted(source, source.tree, shape.family) if is_amount else tree


def _worked_out(holder: Shape, name: str) -> n.Node | None:
    """The tree for an attribute of a person that is not simply read from the value."""
    return _WORKED_OUT.get(name) if holder.kind == "actor" else None


def _sortable(value: object) -> object:
    return float(value) if isinstance(value, Decimal) else value
