"""SVG elements and icons. There are no ids, styles or scripts, so any number of diagrams can share a strict page."""

from html import escape

# Strokes on a grid of 16.
_PERSON = "M8 2a3 3 0 1 1 0 6a3 3 0 1 1 0-6M2.5 14.5c0-3 2.2-4 5.5-4s5.5 1 5.5 4"
_BOLT = "M9.2 1.5L3 9.2h4.4l-.6 5.3L13 6.8H8.6z"
_ICONS = {
    "automatic": _BOLT,
    "work": _BOLT,
    "manual": _PERSON,
    "roles": _PERSON,
    "wait": "M3.5 2h9M3.5 14h9M4.8 2v2.5L11.2 11.5V14M11.2 2v2.5L4.8 11.5V14",
    "terminal": "M3.5 14.5V2h9.5l-2.2 3.5L13 9H3.5",
    "anywhere": "M8 2v12M2.8 5l10.4 6M2.8 11l10.4-6",
    "timer": "M8 1.7a6.3 6.3 0 1 1 0 12.6a6.3 6.3 0 1 1 0-12.6M8 4.8V8l2.3 1.6",
    "rule": "M8 1.6l5.4 2v4c0 3.2-2.2 5.6-5.4 6.8C4.8 13.2 2.6 10.8 2.6 7.6v-4z",
    "retry": "M13.5 9A5.6 5.6 0 1 1 12.8 5M13.4 1.6v3.8H9.6",
    "limit": "M2.5 12.5a6.2 6.2 0 1 1 11 0M8 10l2.8-3.6",
    "activity": "M2.5 2.5h11v11h-11zM5.3 8.2l2 2l3.5-4.2",
    "action": "M6.5 4l4 4l-4 4",
    "join": "M3 2v2.5L8 9l5-4.5V2M8 2v12",
    "more": "M4 9h.1M8 9h.1M12 9h.1",
}


def element(tag: str, *children: str, **attributes: str | float | None) -> str:
    """An element round `children`, which are markup. An attribute's `_` is a `-`, and one that is None is left out."""
    written = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(value) if isinstance(value, str) else number(value)}"'
        for name, value in attributes.items()
        if value is not None
    )
    return f"<{tag}{written}>{''.join(children)}</{tag}>" if children else f"<{tag}{written}/>"


def number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def text(
    words: str, x: float, middle: float, size: float, colour: str, *, bold: bool = False, centred: bool = False
) -> str:
    return element(
        "text",
        escape(words),
        x=x,
        y=middle + size * 0.35,
        font_size=size,
        font_weight="bold" if bold else None,
        text_anchor="middle" if centred else None,
        fill=colour,
    )


def icon(name: str, left: float, middle: float, size: float, colour: str) -> str:
    transform = f"translate({number(left)} {number(middle - size / 2)}) scale({size / 16:.3g})"
    return element("path", d=_ICONS[name], transform=transform, stroke=colour, stroke_width=1.5)
