"""`python -m stagework.web.texts` prints every text of the console, as a gettext template for translators."""

import sys
from pathlib import Path

from babel.messages import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import write_po

from stagework.core.wording import WORDINGS

_SOURCES = [("**.py", "python"), ("**.html", "jinja2.ext:babel_extract")]
_KEYWORDS = {"_": None, "N_": None, "say": None, "gettext": None, "ngettext": (1, 2)}
_OPTIONS = {"**.html": {"trimmed": "true", "newstyle_gettext": "true", "silent": "false"}}


def template() -> Catalog:
    catalog, package = (
        Catalog(project="Stagework", header_comment="# The texts of the console."),
        Path(__file__).parents[1],
    )
    for folder in "web", "engine/display":
        for path, line, text, *_ in extract_from_dir(package / folder, _SOURCES, _OPTIONS, _KEYWORDS):
            catalog.add(text, locations=[(f"{folder}/{path}", line)])
    for code, wording in WORDINGS.items():
        if wording.console:
            advice = f"The reason {code}. Keep what is in braces. A part in angle brackets is optional."
            catalog.add(wording.console.source, auto_comments=[advice])
    return catalog


if __name__ == "__main__":
    write_po(sys.stdout.buffer, template())
