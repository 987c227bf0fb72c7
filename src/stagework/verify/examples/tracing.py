"""The shortest series of arcs that brings an instance into some region of some situation."""

from collections import defaultdict

from stagework.verify.logic.regions import EVERYTHING, NOTHING, Region
from stagework.verify.model.arcs import Arc
from stagework.verify.model.situations import Situation
from stagework.verify.search import Regions, Search

LONGEST = 1200  # arcs


class Tracer:
    """Finds shortest runs. It keeps what each number of arcs first reaches, so that questions share one search."""

    def __init__(self, search: Search, *, certain: bool) -> None:
        self._search, self._certain = search, certain
        self._layers: list[Regions] = [{search.start: EVERYTHING}]
        self._seen = dict(self._layers[0])
        self._into: dict[Situation, dict[Arc, None]] = defaultdict(dict)

    def trace(self, goals: Regions) -> tuple[list[Arc], Situation] | None:
        """The arcs, and the situation that they lead to."""
        for depth in range(LONGEST):
            if depth == len(self._layers) and not self._extend():
                break
            for situation, region in self._layers[depth].items():
                if situation in goals and not self._search.is_empty(found := region & goals[situation]):
                    arcs = self._way_to(situation, found, depth)
                    return None if arcs is None else (arcs, situation)
        return None

    def _extend(self) -> bool:
        search, layer = self._search, Regions()
        for source, region in self._layers[-1].items():
            search.large.space.pulse(0)
            for arc in search.arcs.found.get(source, ()):
                if (target := arc.target) is None or (self._certain and not arc.is_certain):
                    continue
                image = search.large.after(region, arc.change)
                if not search.is_empty(image - self._seen.get(target, NOTHING)):
                    layer[target] = layer.get(target, NOTHING) | image
                    self._into[target][arc] = None
        for target, region in layer.items():
            self._seen[target] = self._seen.get(target, NOTHING) | region
        self._layers += [layer] if layer else []
        return bool(layer)

    def _way_to(self, situation: Situation, region: Region, depth: int) -> list[Arc] | None:
        search, way = self._search, []
        for layer in reversed(self._layers[:depth]):
            for arc in sorted(self._into[situation], key=lambda one: (not one.is_certain, len(one.calls))):
                if arc.source in layer:
                    earlier = search.large.before(region, arc.change) & layer[arc.source]
                    if not search.is_empty(earlier):
                        break
            else:
                return None
            way.append(arc)
            situation, region = arc.source, earlier
        return way[::-1]
