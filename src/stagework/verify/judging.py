"""From what the search found to the answers. A fault is reported only once a real engine has shown it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from stagework.definition.graph import RuleNode
from stagework.engine.views import Instance
from stagework.errors import StageworkError
from stagework.verify.conditions.rounding import ROUNDING
from stagework.verify.dead_parts import Part, parts_to_take, why_dead
from stagework.verify.examples.example import Example, Fault, play
from stagework.verify.examples.replay import Replay
from stagework.verify.examples.tracing import Tracer
from stagework.verify.examples.values import Script, script_for
from stagework.verify.logic.regions import EVERYTHING, NOTHING, Region
from stagework.verify.model.arcs import Arc
from stagework.verify.model.clock import TIMING
from stagework.verify.results import Verification
from stagework.verify.search import Regions, Search

Shows = Callable[[Replay, Instance[Any] | None], bool]
Shown = tuple[Script, Replay]
_OTHER_WEEKDAYS = (0, -1, -4)  # an example begins on a Tuesday if it can, and then on a Monday and a Friday
_CHECKED = (TIMING, ROUNDING)  # the unknowns whose outcome an example does show
_COUNTER = "a counter takes more values than are tried. Declare its `max` under `validation`"


class Judge:
    """Each method fills in `result`, and may be cut short by an exception."""

    def __init__(self, search: Search, result: Verification) -> None:
        self.search, self.model, self.result = search, search.arcs.model, result
        self._tracers = [Tracer(search, certain=True), Tracer(search, certain=False)]
        self._regular = ~self.model.explorer.space.flag(self.model.irregular)
        self._doubt = ""  # why the latest search for an example found none
        self.gaps = self.model.blind_spots()
        for arc in search.found():
            if arc.gap and search.can_make(arc, surely=False):
                self.gaps.setdefault(f"what follows {arc.source.stage or 'the start'}", arc.gap)
        result.unknown |= self.gaps
        result.rules = list(dict.fromkeys(rule.name for rule in self.model.usage.parts(RuleNode)))

    def rules(self) -> None:
        breaking: dict[str, list[Arc]] = defaultdict(list)
        for arc in self.search.found():
            for rule in arc.broken if arc.broken and self.search.can_make(arc, surely=False) else ():
                breaking[rule].append(arc)
        for rule, arcs in breaking.items():
            if shown := self._making(arcs, partial(_breaks, rule)):
                self.result.broken[rule] = self._example("broken", rule, shown)
            else:
                self.result.unknown[f"rule {rule}"] = f"It may be broken, but {self._doubt}."

    def ends(self) -> None:
        search = self.search
        doubtful = self._without(search.surely_ending()) if search.is_complete else None
        if doubtful == {} or self.model.blind_spots():
            return
        hopeless = self._without(search.possibly_ending())
        for stage in (stage for stage in self.model.root.stages if stage in (doubtful or hopeless)):
            self._doubt = self._why_uncertain(stage)
            if stage in hopeless and (shown := self._reaching(hopeless[stage], partial(_is_in, stage))):
                shown[1].story.append(f"Nothing but a repair can take it from {stage!r} to an end.")
                self.result.stuck[stage] = self._example("stuck", stage, shown)
            elif not self.gaps:
                self.result.unknown[f"stuck in {stage}"] = f"An instance may be stuck there, but {self._doubt}."

    def _without(self, ending: Regions) -> dict[str, Regions]:
        """By stage, where an instance can be outside these regions."""
        found: dict[str, Regions] = defaultdict(dict)
        for situation, region in self.search.possible.items():
            if situation.family.members and not situation.has_ended and situation in self.search.arcs.found:
                left = (region & self._regular) - ending.get(situation, NOTHING)
                if not self.search.is_empty(left):
                    found[situation.stage][situation] = left
        return dict(found)

    def _why_uncertain(self, stage: str) -> str:
        arcs = sorted(self.search.found(), key=lambda arc: arc.source.stage != stage)
        return next((why for arc in arcs for why in (*arc.unknowns, *arc.doubts)), self._beyond_bounds())

    def _beyond_bounds(self) -> str:
        if self.model.inputs.cut_decisions and not self.search.was_widened:
            return f"more people than are tried may perform {min(self.model.inputs.cut_decisions)!r}. Use a `quorum`"
        return _COUNTER

    def parts(self) -> None:
        """Judge which parts can be taken. A certain arc shows that one can, or else a replay does."""
        search, parts = self.search, parts_to_take(self.model.root)
        taking: dict[str, list[Arc]] = defaultdict(list)
        for arc in search.found():
            for name in arc.taken:
                taking[name].append(arc)
        live = {name for name, arcs in taking.items() if any(search.can_make(arc, surely=True) for arc in arcs)}
        for name, part in parts.items():
            if name in live:
                continue
            if not (arcs := [arc for arc in taking[name] if search.can_make(arc, surely=False)]):
                self._dead(name, part)
            elif shown := self._making(arcs, partial(_takes, name)):
                live |= shown[1].taken
            else:
                self.result.unknown[f"dead {name}"] = f"It may be possible to take it, but {self._doubt}."

    def _dead(self, name: str, part: Part) -> None:
        if not self.gaps:
            reached = {situation.stage for situation in self.search.possible}
            self.result.dead[name] = why_dead(part, reached, self.search.arcs.refusals[name])

    # Examples.

    def _making(self, arcs: list[Arc], shows: Shows) -> Shown | None:
        """An example that ends in one of these arcs."""
        search, goals, by_source = self.search, Regions(), defaultdict(list)
        for arc in sorted(arcs, key=lambda one: (not one.is_certain, len(one.calls))):
            by_source[arc.source].append(arc)
        for tracer, manner in self._attempts():
            for source, some in by_source.items():
                goals[source] = NOTHING
                for arc in some if tracer is self._tracers[1] else (one for one in some if one.is_certain):
                    goals[source] |= search.large.before(manner, arc.change)
            if found := tracer.trace(goals):
                for last in by_source[found[1]][:50]:
                    if shown := self._played([*found[0], last], manner, shows):
                        return shown
                    # A deadline that has passed already needs no wait: a real engine takes it with the step before.
                    is_timer = last.calls and last.calls[-1].method == "wait_for"
                    if is_timer and (shown := self._played(found[0], search.large.before(manner, last.change), shows)):
                        return shown
        return None

    def _reaching(self, goals: Regions, shows: Shows) -> Shown | None:
        """A replay shows the stage, but not whether a value that is not modelled has come out as it was taken to."""
        for tracer in self._tracers:
            if found := tracer.trace(goals):
                arcs, situation = found
                unknowns = [why for arc in arcs for why in arc.unknowns if why not in _CHECKED and not arc.products]
                if unknowns:
                    self._doubt = unknowns[0]
                elif shown := self._played(arcs, goals[situation], shows, is_strict=True):
                    return shown
        return None

    def _attempts(self) -> Iterator[tuple[Tracer, Region]]:
        """The plainest kind of example comes first."""
        self._doubt = _COUNTER
        for tracer in self._tracers:
            yield from ((tracer, manner) for manner in (self._regular, EVERYTHING))

    def _played(self, arcs: list[Arc], goal: Region, shows: Shows, *, is_strict: bool = False) -> Shown | None:
        doubts = [why for arc in arcs for why in (*arc.unknowns, *arc.doubts)]
        self.model.explorer.space.pulse(0)
        if (script := script_for(self.model, arcs, goal, is_strict=is_strict)) is None:
            self._doubt = doubts[0] if doubts else self._doubt
            return None
        for days in _OTHER_WEEKDAYS if TIMING in doubts else (0,):
            try:
                shifted = replace(script, begins=script.begins + timedelta(days=days))
                replay, instance = play(shifted, self.model.workflows)
                if shows(replay, instance):
                    return shifted, replay
                self._doubt = doubts[0] if doubts else "the example that was found took another course on a real engine"
            except StageworkError as error:
                self._doubt = doubts[0] if doubts else f"a real engine refused the example: {error.message.rstrip('.')}"
        return None

    def _example(self, fault: Fault, name: str, shown: Shown) -> Example:
        script, replay = shown
        return Example(fault, name, replay.story, replay.trail, script, self.model.workflows)


def _breaks(rule: str, replay: Replay, instance: Instance[Any] | None) -> bool:
    return rule in replay.broken


def _is_in(stage: str, replay: Replay, instance: Instance[Any] | None) -> bool:
    return instance is not None and (instance.stage, instance.status) == (stage, "running")


def _takes(name: str, replay: Replay, instance: Instance[Any] | None) -> bool:
    return name in replay.taken
