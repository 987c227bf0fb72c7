"""A workflow's diagram for the console, with its conditions in everyday words where they have such words."""

from stagework.definition.graph import Graph
from stagework.diagrams import Drawing
from stagework.diagrams.picture import Words, picture_of
from stagework.web.console.conditions import in_words
from stagework.web.console.page_request import PageRequest


def drawing(page: PageRequest, graph: Graph) -> Drawing:
    """The diagram, laid out. That is costly, so it is kept for each way of wording it."""
    words = Words(
        test=lambda condition: in_words(condition, graph.fields, page.times) or condition.label,
        people=lambda condition: in_words(condition, graph.fields, page.times, is_test=False) or condition.label,
        children=tuple(page.access.workflows.values()),
    )
    wording = f"{page.language} {page.times.locale} {page.times.zone.key}"
    return page.access.drawing(graph, wording, lambda: Drawing(picture_of(graph, "down", words)))
