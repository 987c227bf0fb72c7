"""A MkDocs hook for links to the repository's other files, such as the examples, which the site does not have."""

import re

OUTSIDE = re.compile(r"\[([^\]]+)\]\(\.\./([^)#]+)[^)]*\)")


def on_page_markdown(markdown, **_):
    """Give the file's path in place of the link."""
    return OUTSIDE.sub(_as_text, markdown)


def _as_text(link):
    text, path = link.groups()
    return f"`{path}`" if text.strip("`/") == path.strip("/") else f"{text} (`{path}`)"
