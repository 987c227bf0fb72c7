"""Everything that can happen next in a situation, each as a function that makes it happen in a `Run`.

Repairs are left out: `move`, `abort`, `retry`, `migrate`, `reset_activity`, an operator's hand-over, and all that
`SYSTEM` does.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from typing import Any

from msgspec.structs import replace

from stagework.core import commands
from stagework.core.fields.inputs import starting_fields
from stagework.core.instance.actor import Actor
from stagework.core.instance.state import Failure, Job, State, Values
from stagework.core.operations.outcomes import Result
from stagework.core.tasks.inboxes import open_tasks
from stagework.core.tasks.permissions import require_allowed
from stagework.core.tasks.rights import asks_who
from stagework.core.variables import roster_of
from stagework.definition.graph import ActionNode, EveryNode, FieldNode, Graph, Input, RuleNode, StageNode, Write
from stagework.groq import nodes as n
from stagework.verify.conditions.logic import any_json
from stagework.verify.conditions.paths import Abandoned, Path
from stagework.verify.conditions.symbols import Unread
from stagework.verify.logic.regions import NOTHING
from stagework.verify.logic.terms import Term
from stagework.verify.model.class_blind_spots import names_in_class
from stagework.verify.model.clock import Clock
from stagework.verify.model.inputs import is_scalar
from stagework.verify.model.model import Model, question_name
from stagework.verify.model.renaming import ROOT
from stagework.verify.model.run import Call, Run
from stagework.verify.model.situations import Situation
from stagework.verify.model.symbolic_graphs import NOW
from stagework.verify.model.usage import EVERY_NAME, has

Offer = Callable[[Run], None]
KEY = "example"  # of the instance, so that a message can be sent to it before it starts
_FAILURE = "Failure"  # the type of an error that no route names


def callable_in(graph: Graph, stage: StageNode) -> list[ActionNode]:
    own = [action for action in stage.all_actions() if not action.when]
    return own + [action for name, action in graph.actions.items() if name not in stage.actions]


class Offers:
    def __init__(self, model: Model) -> None:
        self.model, self.usage, self.callers = model, model.usage, model.callers
        self.clock = Clock(model)
        self._leaving: dict[int, bool] = {}

    def of(self, situation: Situation) -> Iterator[Offer]:
        if not situation.family.members:
            yield from () if situation.has_ended else [self.start]
            return
        members = situation.family.members.values()
        for state in members:
            yield from (partial(self._in_time, offer) for offer in self._commands(state))
            for timer in self._stage(state).timers if state.status == "running" else ():
                if isinstance(timer, EveryNode):
                    yield partial(self._repeat, state.id, timer)
                elif not timer.is_target and (timer.field or timer.count or state.stage in timer.paused_in):
                    yield partial(self.clock.fire_early, id=state.id, timer=timer)
        if any(self.clock.timeouts(state) or self.clock.window(state) is not None for state in members):
            yield self.clock.fire_next
        if self.model.is_timed:
            yield self.clock.wait

    def _stage(self, state: State) -> StageNode:
        return self.model.graphs[state.version].stages[state.stage]

    def _in_time(self, offer: Offer, run: Run) -> None:
        self.clock.require_not_overdue(run)
        offer(run)

    def _commands(self, state: State) -> Iterator[Offer]:
        id, graph, stage = state.id, self.model.graphs[state.version], self._stage(state)
        yield from (partial(self.conclude, id, job) for job in state.jobs if job.due_at is not None)
        if state.undo:
            yield partial(self.undo, id)
        if state.status != "running":
            return
        yield from (partial(self.fire, id, action) for action in callable_in(graph, stage))
        yield from self._edits(state, graph, stage)
        if any(trigger.roles or asks_who(trigger.filter) or asks_who(trigger.when) for trigger in stage.triggers):
            yield partial(self.refresh, id)
        cascade = [stage.transitions, stage.triggers, stage.join, stage.branches, stage.rules if state.incident else ()]
        if state.incident or any(
            one.documents or one.dataset_types != frozenset() for one in self.usage.conditions(cascade)
        ):
            yield partial(self.refresh, id)
        if state.visit.holders or state.visit.handovers:
            yield partial(self.release, id)
        if self.callers.reads_holders and stage.kind == "manual":
            yield partial(self.hand_over, id)
        elif stage.kind == "manual" and (state.undo or self.usage.are_unsteady(stage.rules)):
            yield partial(self._hand_over_and_back, id)

    # Starting.

    def start(self, run: Run) -> None:
        path, graph, given = run.path, self.model.root, dict[str, Any]()
        if self.model.is_timed:
            path.now = Term.of(path.variable("time", "real"))
            path.wishes.append(path.space.compare(path.now, "==", Term()))
        actor = self.callers.starter(path, graph)
        path.memory["starter"] = actor and actor.id
        first = self.usage.of([graph.start_requirements, [node.seed for node in graph.fields.values()]]).fields
        wanted = self.usage.tracked & (
            first | self.usage.watched | self.usage.reads_in(graph.name, graph.initial).fields
        )
        of_class = names_in_class(self.model.workflows[0])
        for name, node in graph.fields.items():
            if node.input != "never" and name in wanted:
                # To give the value that a constant seed has is as good as to give none.
                may_differ = not isinstance(node.seed.tree, n.Literal) if node.seed else not node.shape.nullable
                if node.required or not (may_differ and (node.seed or name not in of_class) and path.either()):
                    given[name] = self.model.inputs.for_field(path, name, node.shape, required=node.required)
            elif node.required:
                given[name] = Unread(node.shape)
        run.note_given(graph.version, given)
        why = "it looks inside a list or an object of the context. Give that in a field"
        context = {name: any_json(name, why) for name in self.model.context_names if name != EVERY_NAME}
        fields = starting_fields(self.model.programs[graph.version], given)
        run.apply_for(
            commands.Start(graph.version, fields, context, KEY, instance=ROOT, actor=actor),
            run.record("start", ROOT, given, actor=actor, context=context or None),
        )

    # Actions.

    def fire(self, id: str, action: ActionNode, run: Run) -> None:
        state, graph = run.family[id], run.graph(id)
        run.attempted = question_name(graph, state.stage, action.name, action.activity) if id == ROOT else None
        is_noted = self.callers.is_noted(graph, state.stage, action)
        run.allows_stand_ins |= is_noted
        if action.by or action.exclude or action.quorum or asks_who(action.filter):
            actor = self._allowed(id, action, is_noted, run)
        else:
            actor = self.callers.performer(run.path, graph, state, state.stage, action)
        params = self.params(run, graph, action)
        run.path.forgotten = frozenset()
        run.apply_for(
            commands.Fire(action.name, action.activity, params, instance=id, actor=actor),
            run.record("fire", id, action.name, *filter(None, [params]), activity=action.activity, actor=actor),
        )

    def _allowed(self, id: str, action: ActionNode, is_noted: bool, run: Run) -> Actor | None:
        """Someone who may perform the action, so that no input is tried for one who is refused anyway."""
        turn, among = run.turn(id), None
        symbolic = turn.graph.action(turn.state.stage, action.activity, action.name)
        is_about_caller = asks_who(action.by) or asks_who(action.exclude)
        if action.by and not is_about_caller and (roster := roster_of(turn, symbolic)).named is not None:
            among = list(dict.fromkeys([*roster.principals, *(one.to for one in roster.handovers)]))
            run.principals = None if turn.state.messages else among
        graph, state = run.graph(id), turn.state
        turn.actor = self.callers.performer(run.path, graph, state, state.stage, action, None if is_noted else among)
        right = require_allowed(turn, symbolic)
        if right and id == ROOT and self._leaves_tasks_behind(state, action):
            run.path.forgotten = run.source.passing - right.people
        return turn.actor

    def _leaves_tasks_behind(self, state: State, action: ActionNode) -> bool:
        """Whether the action ends the visit, and nothing on its way out asks whom the tasks were with."""
        if id(action) not in self._leaving:
            reads = self.usage.of([action.ops, action.routes, action.spawn, *self.usage.parts(RuleNode)]).variables
            is_blind = reads.isdisjoint(("managerOf", "assignee", "assigned"))
            self._leaving[id(action)] = bool(action.routes) and not action.quorum and is_blind
        return self._leaving[id(action)] and not state.messages

    def params(self, run: Run, graph: Graph, action: ActionNode) -> Values:
        path, inputs, read = run.path, self.model.inputs, self.usage.of_action(action).params
        given: Values = {}
        for name, one in action.inputs.items():
            is_read = has(read, name)
            if not (is_read or (one.field and name in self.usage.tracked)):
                given |= {name: Unread(one.shape)} if one.required else {}
            elif one.required or self._stands_for_omission(path, action, one, is_read) or path.either():
                make = inputs.any if is_read else inputs.for_field
                given[name] = make(path, name, one.shape, required=one.required, blank=not (one.required and one.field))
        run.note_given(graph.version, {name: value for name, value in given.items() if action.inputs[name].field})
        return given

    def _stands_for_omission(self, path: Path, action: ActionNode, one: Input, is_read: bool) -> bool:
        """Whether to leave an input out is the same as to give it null, or its field's present value."""
        if not (one.shape.nullable and is_scalar(one.shape)) or one.name in path.explorer.people_fields:
            return False
        is_copied = any(isinstance(op, Write) and op.param == one.name for op in action.ops)
        return not (is_copied or (one.field and (is_read or self.model.validated)))

    def undo(self, id: str, run: Run) -> None:
        undo = run.family[id].undo
        assert undo
        roles = run.graph(id).action(undo.stage, undo.activity, undo.action).roles
        actor = self.callers.anyone(run.path, [roles], is_looked_at=False)
        if (link := run.family[id].link) and link.on_exit != "abort":
            parent = run.family[link.ancestors[-1]]
            if parent.visit.number != link.visit:  # the model does not keep which of the two moved first
                run.family.put(replace(parent, visit=replace(parent.visit, entered_at=NOW - 1)))
                run.path.doubts.append("a child's move cannot be undone if its parent has moved since")
        run.apply_for(commands.Undo(instance=id, actor=actor), run.record("undo", id, actor=actor))

    def refresh(self, id: str, run: Run) -> None:
        actor = self.callers.anyone(run.path, [], is_looked_at=False)
        run.apply_for(commands.Refresh(instance=id, actor=actor), run.record("refresh", id, actor=actor))

    # Edits.

    def _edits(self, state: State, graph: Graph, stage: StageNode) -> Iterator[Offer]:
        """One field at a time, and together those that a condition would otherwise see halfway."""
        if not self.usage.editable & self.usage.tracked:
            return
        wanted = (
            self.usage.tracked
            if state.link
            else self.usage.watched | self.usage.reads_in(graph.name, stage.name).fields
        )
        scopes = [
            (None, graph.fields),
            (None, stage.fields),
            *((one.name, one.fields) for one in stage.activities.values()),
        ]
        fields = [
            (activity, node)
            for activity, nodes in scopes
            for node in nodes.values()
            if node.editable and node.name in wanted & self.usage.tracked
        ]
        yield from (partial(self.edit, state.id, [one]) for one in fields)
        rules = [stage.editable, *((node.editable, node.visible) for _, node in fields)]
        moving = [stage.transitions, stage.triggers, stage.join, [timer.count for timer in self.clock.timeouts(state)]]
        votes = [(action.quorum, action.by, action.exclude) for action in stage.all_actions() if action.quorum]
        seen = self.usage.of([rules, stage.rules, moving, votes]).fields
        if state.incident:
            seen = self.usage.tracked
        seen |= {timer.field.name for timer in self.clock.timeouts(state) if timer.field}
        together = [(activity, node) for activity, node in fields if node.name in seen]
        for size in range(2, len(together) + 1):
            yield from (partial(self.edit, state.id, list(some)) for some in combinations(together, size))

    def edit(self, id: str, fields: list[tuple[str | None, FieldNode]], run: Run) -> None:
        path, graph, stage = run.path, run.graph(id), self._stage(run.family[id])
        rules = [
            rule for _, one in fields for rule in (one.editable, one.visible, stage.editable.get(one.name)) if rule
        ]
        is_looked_at = any(asks_who(rule.when) for rule in rules)
        actor = self.callers.anyone(path, [rule.roles for rule in rules], is_looked_at=is_looked_at)
        if any(node.visible and (node.visible.when or is_looked_at) for _, node in fields) and path.either():
            actor, path.is_irregular = None, True  # nothing is hidden from the application itself
        changes = {node.name: self.model.inputs.for_field(path, node.name, node.shape) for _, node in fields}
        run.note_given(graph.version, changes)
        activity, node = fields[0] if len(fields) == 1 else (None, None)
        scope = node.scope if node and _is_hidden_by_name(stage, node) else None
        run.apply_for(
            commands.Edit(changes, "set", activity, scope, instance=id, actor=actor),
            run.record("edit", id, changes, activity=activity, scope=scope, actor=actor),
        )

    # Handing over.

    def hand_over(self, id: str, run: Run) -> None:
        """Elsewhere a stand-in is tried in its place, who gets the same right and leaves the same trace."""
        path, tasks = run.path, open_tasks(run.turn(id))
        activity = path.choose(list(tasks))
        roles = [action.roles for action in tasks[activity]]
        actor = self.callers.actor(path, path.anyone(), roles, is_looked_at=False)
        if path.either():
            command: commands.Command = commands.Claim(activity, instance=id, actor=actor)
            return run.apply_for(command, run.record("claim", id, activity=activity, actor=actor))
        if run.family[id].visit.handovers.get(activity or ""):
            path.explorer.assume_that("A task is not handed on again before it has been given back.")
            raise Abandoned
        command = commands.Assign(Actor(to := path.anyone()), activity, instance=id, actor=actor)
        return run.apply_for(command, run.record("assign", id, to, activity=activity, actor=actor))

    def _hand_over_and_back(self, id: str, run: Run) -> None:
        """Whoever gets the task, that has the rules tested and ends the chance to undo."""
        self.hand_over(id, run)
        self.release(id, run)

    def release(self, id: str, run: Run) -> None:
        visit = run.family[id].visit
        having = [*visit.holders.items(), *((task, one.to) for task, some in visit.handovers.items() for one in some)]
        task, person = run.path.choose(list(dict.fromkeys(having)))
        actor = self.callers.actor(run.path, person, [], is_looked_at=False)
        command = commands.Release(task or None, instance=id, actor=actor)
        run.apply_for(command, run.record("release", id, activity=task or None, actor=actor))

    # Handlers.

    def _repeat(self, id: str, timer: EveryNode, run: Run) -> None:
        state = run.family[id]
        matters = state.undo or run.changeable(state, timer.place)
        if not matters or any(job.place == timer.place for job in state.jobs):
            raise Abandoned
        self.clock.fire_early(run, id, timer)

    def conclude(self, id: str, job: Job, run: Run) -> None:
        state, graph, path = run.family[id], run.graph(id), run.path
        has_way_on = job.name in graph.watched_effects if job.kind == "effect" else self._stage(state).on_error
        if job.kind in ("stage", "effect") and has_way_on and path.either():
            return self._fail(id, job, run)
        if job.kind == "effect":
            return self._complete(id, job, run)
        changes = {} if job.kind == "compensate" else run.changes(state, job.place)
        call = run.record("finish", id, job.name, *filter(None, [changes]))
        run.apply(commands.Conclude(job.number, job.name, Result("done", changes), NOW, instance=id))
        if job.kind != "compensate":
            run.calls.append(call)
        elif not any(one.kind == "compensate" for member in run.family.members.values() for one in member.jobs):
            run.calls.append(Call("compensate"))  # all at once, since the model keeps only some of the steps
        return None

    def _complete(self, id: str, job: Job, run: Run) -> None:
        effect, is_read = run.graph(id).effects[job.name], "effects" in self.usage.all.variables
        shapes = effect.outputs if is_read and run.path.either() else {}
        outputs = {name: self.model.inputs.any(run.path, name, shape) for name, shape in shapes.items()}
        if job.place not in self.usage.outside_effects:
            command: commands.Command = commands.Conclude(
                job.number, job.name, Result("done", outputs), NOW, instance=id
            )
            return run.apply_for(command, run.record("finish", id, job.name, *filter(None, [outputs])))
        changes = run.changes(run.family[id], job.place)
        command = commands.CompleteEffect(job.name, False, outputs, changes, instance=id)
        return run.apply_for(command, run.record("complete_effect", id, job.name, outputs, changes=changes))

    def _fail(self, id: str, job: Job, run: Run) -> None:
        """If nothing deals with the error, the handler is taken to be retried until it works."""
        path, state = run.path, run.family[id]
        named = sorted(
            {name for edge in self._stage(state).on_error for name in edge.on} if job.kind == "stage" else ()
        )
        types = path.choose([(_FAILURE,), *((name,) for name in named), *([tuple(named)] if len(named) > 1 else [])])
        kind: Any = types[0]
        code: Any = "handler-failed"
        if "error" in self.usage.all.variables:
            kind, code = path.scalar("type", "text", NOTHING), path.scalar("code", "text", NOTHING)
            path.wishes.append(path.space.compare(kind.term, "==", path.explorer.code(types[0])))
            path.wishes.append(path.space.compare(code.term, "==", path.explorer.code("handler-failed")))
        call = run.record("fail", id, job.name, kind, bases=types if kind is not types[0] or types[1:] else None)
        if code != "handler-failed":
            call.keywords["code"] = code
        result = Result("failed", error=Failure(code, kind, ""), error_types=(*types, "Exception", "BaseException"))
        run.apply_for(commands.Conclude(job.number, job.name, result, NOW, instance=id), call)
        run.is_pointless = any(one.number == job.number for one in run.family[id].jobs)


def _is_hidden_by_name(stage: StageNode, node: FieldNode) -> bool:
    """Whether an inner field of the same name is what an edit would otherwise mean."""
    inner = [stage.fields, *(activity.fields for activity in stage.activities.values())]
    return node.scope != "activity" and any(nodes.get(node.name, node) is not node for nodes in inner)
