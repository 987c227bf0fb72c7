"""The arcs from a situation: each way through each step that can be taken there."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from stagework.core.instance.history import Cause
from stagework.definition.graph import Graph
from stagework.errors import StageworkError
from stagework.verify.conditions.paths import Abandoned, BeyondBounds, Impossible, NamesPeople, NotModelled, Path
from stagework.verify.conditions.rounding import Roundings
from stagework.verify.logic.regions import EVERYTHING, NOTHING, Region
from stagework.verify.logic.terms import Term, Variable
from stagework.verify.model.messages import MOST_MESSAGES, Early, after_messages, lack_votes, passed_by
from stagework.verify.model.model import Model, question_name
from stagework.verify.model.offers import Offer, Offers
from stagework.verify.model.renaming import ROOT
from stagework.verify.model.run import Call, Run
from stagework.verify.model.situations import Situation

_TAKING = frozenset({Cause.ACTION, Cause.TRIGGER, Cause.TRANSITION, Cause.TIMEOUT, Cause.ESCALATE})


@dataclass(frozen=True, eq=False, slots=True)
class Change:
    """What an arc does to the variables. Many arcs do the same, and share one."""

    guard: Region  # over the source's variables, the inputs and the unknowns
    values: dict[Variable, Term | Region]  # of the target's variables that it sets
    kept: int  # and those that it leaves as they are
    inputs: int
    unknowns: int


@dataclass(eq=False, slots=True)
class Arc:
    source: Situation
    target: Situation | None  # None if it is refused, or cannot be followed
    change: Change
    choice: tuple[Hashable, ...]  # the offer, and then each answer that the outside world gave
    doubts: tuple[str, ...]  # why a real instance might not be able to make it, besides the unknowns
    unknowns: tuple[str, ...]
    broken: tuple[str, ...]
    taken: frozenset[str]
    gap: str | None  # why it cannot be followed
    is_open: bool  # it can be made, but where it leads is not known
    is_impossible: bool  # an unknown has come out as it never does
    # For an example.
    calls: list[Call]
    people: dict[int, int]  # the target's numbers, by the step's
    memory: dict[Hashable, Any]
    now: Term
    products: list[tuple[Term, Term, Term]]
    roundings: Roundings
    wishes: list[Region]

    @property
    def is_certain(self) -> bool:
        return not (self.doubts or self.unknowns)


def taken_in(graph: Graph, stage: str, events: Iterable[Any]) -> set[str]:
    """The actions, transitions and timeouts in an instance's events, which begin in `stage`."""
    found = set()
    for event in events:
        if event.cause in _TAKING:
            activity = event.activity if event.cause in (Cause.ACTION, Cause.TRIGGER) else None
            found.add(question_name(graph, stage, event.name, activity))
        stage = event.to_stage or stage
    return found


class Arcs:
    def __init__(self, model: Model) -> None:
        self.model, self._offers = model, Offers(model)
        self.found: dict[Situation, list[Arc]] = {}
        self.refusals: dict[str, set[str]] = defaultdict(set)  # by action, the codes with which it was refused
        self._changes: dict[Hashable, Change] = {}

    def of(self, source: Situation) -> list[Arc]:
        if source not in self.found:
            arcs: dict[Hashable, Arc] = {}
            for offer in self._offers.of(source):
                pending: list[tuple[Early, ...]] = [()]
                for messages in pending:
                    passed: dict[Early, None] = {}
                    step = partial(after_messages, messages, self._offers, offer) if messages else offer
                    for arc in self.model.explorer.every_way(partial(self._arc, source, step, passed), source.people):
                        key = arc.target, arc.change, arc.taken, arc.broken, arc.doubts, arc.gap, arc.is_open
                        # Of two that do the same, the one with fewer preparations makes the better example.
                        known = arcs.setdefault((key, arc.choice if arc.unknowns else None), arc)
                        if len(arc.calls) < len(known.calls) and not arc.unknowns:
                            arcs[key, None] = arc
                    if len(messages) < MOST_MESSAGES:
                        pending += [(*messages, one) for one in passed]
                    elif lack_votes(messages, source, self.model):
                        pending.append((*messages, messages[0]))
            self.found[source] = list(arcs.values())
        return self.found[source]

    def _arc(self, source: Situation, offer: Offer, passed: dict[Early, None], path: Path) -> Arc:
        model, run = self.model, Run(self.model, source, path)
        target, gap, values, people, taken = None, None, {}, {}, set()
        is_open = is_impossible = False
        try:
            offer(run)
            passed |= dict.fromkeys(passed_by(run, self._offers))
            if not run.is_pointless:
                taken = taken_in(model.root, source.stage, (event for id, event in run.events if id == ROOT))
                target, renaming = model.situations.after(path, run.family, self._offers.clock.after(run))
                values, people = renaming.values, renaming.people
        except StageworkError as refusal:
            if run.attempted:
                self.refusals[run.attempted].add(refusal.code)
            passed |= dict.fromkeys(passed_by(run, self._offers))
        except NotModelled as error:
            gap = str(error)
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, AssertionError) as error:
            # The core has looked inside a symbol in some way that the model does not provide for.
            gap = f"The step cannot be followed for all values at once ({type(error).__name__}: {error})."
        except BeyondBounds:
            is_open = True
        except Impossible:
            is_impossible = True
        except NamesPeople as found:
            if (name := found.args[0]) not in model.explorer.people_fields and name not in ("", "?"):
                raise
            gap = f"A person's id comes from a value that is not modelled{f', in {name!r}' * name.isidentifier()}."
        if not (target or gap or is_open or is_impossible or path.broken):
            raise Abandoned
        if path.is_irregular or source is model.situations.start:
            values[model.irregular] = EVERYTHING if path.is_irregular else NOTHING
        change = self._change(path, {model.irregular: Term.of(model.irregular)} | values)
        unknowns = tuple(dict.fromkeys(why for one, why in path.unknowns.items() if one.bit & change.unknowns))
        return Arc(
            source,
            target,
            change,
            (offer, *path.choices),
            tuple(dict.fromkeys(path.doubts)),
            unknowns,
            tuple(dict.fromkeys(path.broken)),
            frozenset(taken),
            gap,
            is_open or gap is not None,
            is_impossible,
            run.calls,
            people,
            path.memory,
            path.now,
            path.products,
            path.roundings,
            path.wishes,
        )

    def _change(self, path: Path, values: dict[Variable, Term | Region]) -> Change:
        changed = {one: new for one, new in values.items() if not (isinstance(new, Term) and new.variable is one)}
        kept = sum(one.bit for one in values if one not in changed)
        key = path.condition, kept, *((one, new.key if isinstance(new, Term) else new) for one, new in changed.items())
        if key not in self._changes:
            mentions = path.condition.mentions
            for value in changed.values():
                mentions |= value.mentions
            unknowns = sum(one.bit for one in path.unknowns) & mentions
            self._changes[key] = Change(path.condition, changed, kept, path.inputs & mentions, unknowns)
        return self._changes[key]
