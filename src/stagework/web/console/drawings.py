"""A workflow's diagram for the console, with its conditions in everyday words where they have such words."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from stagework.definition.conditions import Condition
from stagework.definition.graph import Graph
from stagework.diagrams import Drawing
from stagework.diagrams.picture import Caption, Picture, picture_of, printable
from stagework.web.console.conditions import in_words
from stagework.web.console.page_request import PageRequest


def drawing(page: PageRequest, graph: Graph) -> Drawing:
    """Laying it out is costly, so it is kept for each way of wording it."""
    wording = f"{page.language} {page.times.locale} {page.times.zone.key}"
    return page.access.drawing(
        graph, wording, lambda: Drawing(_reworded(picture_of(graph, "down"), _rewording(page, graph)))
    )


def _conditions(graph: Graph) -> Iterator[tuple[Condition | None, bool]]:
    """The conditions that a diagram shows, and whether each is a test. The others give people."""
    for action in graph.all_actions():
        yield from ((action.when, True), (action.filter, True), (action.by, False), (action.exclude, False))
    for stage in graph.stages.values():
        yield from ((edge.when, True) for edge in stage.edges)
        yield from ((branch.when, True) for branch in stage.branches.values())
        yield from ((rule.holds, True) for rule in stage.rules)
        yield from ((timer.assign, False) for timer in stage.timeouts)


def _rewording(page: PageRequest, graph: Graph) -> Callable[[str], str]:
    """A picture has only texts, in which a condition's label follows one of a few words."""
    plain = {
        printable(condition.label): printable(words)
        for condition, is_test in _conditions(graph)
        if condition and (words := in_words(condition, graph.fields, page.times, is_test=is_test))
    }
    labels = "|".join(map(re.escape, sorted(plain, key=len, reverse=True)))
    pattern = re.compile(rf"(\b(?:if|when|by|to) |: )({labels})(?=$|[,;)])")
    return lambda text: pattern.sub(lambda found: found[1] + plain[found[2]], text) if plain else text


def _reworded(picture: Picture, reword: Callable[[str], str]) -> Picture:
    def captions(some: tuple[Caption, ...]) -> tuple[Caption, ...]:
        return tuple(Caption(reword(one.text), tuple(map(reword, one.details))) for one in some)

    boxes = (
        replace(
            box, notes=tuple(replace(one, text=reword(one.text)) for one in box.notes), branches=captions(box.branches)
        )
        for box in picture.boxes
    )
    arrows = (replace(arrow, captions=captions(arrow.captions)) for arrow in picture.arrows)
    return replace(picture, boxes=tuple(boxes), arrows=tuple(arrows))
