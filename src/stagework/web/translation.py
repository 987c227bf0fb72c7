"""The console's texts in the reader's language, from the application's gettext catalogs.

`_` and `ngettext` take the same arguments in Python and in templates: `_("Due in %(span)s", span=span)`.
A text is always formatted, so a percent sign in it is written twice.
"""

from collections.abc import Iterable
from contextvars import ContextVar
from gettext import GNUTranslations, NullTranslations
from io import BytesIO
from os import PathLike
from pathlib import Path

from babel.messages.mofile import write_mo
from babel.messages.pofile import PoFileError, read_po

from stagework.errors import InvalidInput

DOMAIN = "stagework"
SOURCE_LANGUAGE = "en"
_UNTRANSLATED = NullTranslations()
# Each page is made in a context of its own, so its catalog need not be passed to every function that has words.
_catalog: ContextVar[NullTranslations] = ContextVar("catalog", default=_UNTRANSLATED)


class Catalogs:
    """The catalogs in `FOLDER/LANGUAGE/LC_MESSAGES/stagework.po`, or `.mo`. They are read once."""

    def __init__(self, folder: str | PathLike[str] | None) -> None:
        self._by_language = {SOURCE_LANGUAGE: _UNTRANSLATED}
        if folder is None:
            return
        # Of two files for one language the later wins, which is the `.po` that people edit.
        paths = sorted(Path(folder).glob(f"*/LC_MESSAGES/{DOMAIN}.[mp]o"))
        if not paths:
            raise InvalidInput(f"There is no catalog in {str(folder)!r}. Put one at de/LC_MESSAGES/{DOMAIN}.po there.")
        self._by_language |= {path.parents[1].name.replace("-", "_").lower(): _read(path) for path in paths}

    def activate(self, wanted: Iterable[str]) -> str:
        """Use the first of these locales, such as `de_AT`, that has a catalog. Gives the language that was chosen."""
        names = (name for locale in wanted for name in _with_fallbacks(locale))
        language = next((name for name in names if name.lower() in self._by_language), SOURCE_LANGUAGE)
        _catalog.set(self._by_language[language.lower()])
        return language


def _with_fallbacks(locale: str) -> list[str]:
    language, *rest = locale.split("_")
    return [locale, *(f"{language}_{part}" for part in rest), language]


def _read(path: Path) -> GNUTranslations:
    try:
        with path.open("rb") as file:
            if path.suffix == ".mo":
                return GNUTranslations(file)
            catalog = read_po(file, abort_invalid=True)
        for message, faults in catalog.check():
            raise ValueError(f"in the translation of {message.id!r}, {faults[0]}")
        write_mo(compiled := BytesIO(), catalog)
        return GNUTranslations(BytesIO(compiled.getvalue()))
    except (OSError, ValueError, PoFileError) as error:
        raise InvalidInput(f"The catalog {str(path)!r} cannot be used: {error}. Mend it or remove it.") from None


def translated(text: str) -> str:
    """A text as the catalog has it, not yet formatted."""
    return _catalog.get().gettext(text) if text else text


def translated_plural(singular: str, plural: str, count: int) -> str:
    return _catalog.get().ngettext(singular, plural, count)


def _(text: str, /, **values: object) -> str:
    return translated(text) % values


def ngettext(singular: str, plural: str, count: int, /, **values: object) -> str:
    """The count is `%(num)s` in the texts."""
    return translated_plural(singular, plural, count) % {"num": count, **values}


def N_(text: str) -> str:
    """Marks a constant for the catalog. Whoever shows it passes it to `_`."""
    return text
