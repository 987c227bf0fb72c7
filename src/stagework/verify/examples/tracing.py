"""The shortest series of moves that brings an instance into some region of some situation."""

from collections import defaultdict

from stagework.verify.logic.regions import EVERYTHING, NOTHING, Region
from stagework.verify.model.moves import Move
from stagework.verify.model.situations import Situation
from stagework.verify.search import Regions, Search

LONGEST = 1200  # moves


class Tracer:
    """Finds shortest runs. It keeps what each number of moves first reaches, so that questions share one search."""

    def __init__(self, search: Search, *, certain: bool) -> None:
        self._search, self._certain = search, certain
        self._layers: list[Regions] = [{search.start: EVERYTHING}]
        self._seen = dict(self._layers[0])
        self._into: dict[Situation, dict[Move, None]] = defaultdict(dict)

    def trace(self, goals: Regions) -> tuple[list[Move], Situation] | None:
        """The moves, and the situation that they lead to."""
        for depth in range(LONGEST):
            if depth == len(self._layers) and not self._extend():
                break
            for situation, region in self._layers[depth].items():
                if situation in goals and not self._search.is_empty(found := region & goals[situation]):
                    moves = self._way_to(situation, found, depth)
                    return None if moves is None else (moves, situation)
        return None

    def _extend(self) -> bool:
        search, layer = self._search, Regions()
        for source, region in self._layers[-1].items():
            search.large.space.pulse(0)
            for move in search.moves.found.get(source, ()):
                if (target := move.target) is None or (self._certain and not move.is_certain):
                    continue
                image = search.large.after(region, move.change)
                if not search.is_empty(image - self._seen.get(target, NOTHING)):
                    layer[target] = layer.get(target, NOTHING) | image
                    self._into[target][move] = None
        for target, region in layer.items():
            self._seen[target] = self._seen.get(target, NOTHING) | region
        self._layers += [layer] if layer else []
        return bool(layer)

    def _way_to(self, situation: Situation, region: Region, depth: int) -> list[Move] | None:
        search, way = self._search, []
        for layer in reversed(self._layers[:depth]):
            for move in sorted(self._into[situation], key=lambda one: (not one.is_certain, len(one.calls))):
                if move.source in layer:
                    earlier = search.large.before(region, move.change) & layer[move.source]
                    if not search.is_empty(earlier):
                        break
            else:
                return None
            way.append(move)
            situation, region = move.source, earlier
        return way[::-1]
