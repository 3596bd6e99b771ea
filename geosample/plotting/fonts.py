"""Fallback fonts for text that matplotlib's default font cannot draw, such as Japanese."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.text import Text


def add_fallbacks(artist: Artist) -> None:
    """Give each text in `artist` the installed fonts that it needs. rcParams are not changed."""
    for text in artist.findobj(Text):
        if not text.get_text().isascii():
            families = list(text.get_fontfamily())
            needed = (_family_with(character, *families) for character in text.get_text())
            text.set_fontfamily(list(dict.fromkeys([*families, *filter(None, needed)])))


@cache
def _family_with(character: str, *preferred: str) -> str | None:
    """An installed font family for a character that the `preferred` families lack."""
    if not character.isprintable() or any(_has(family, character) for family in preferred):
        return None
    return next((family for family in _installed_families() if _has(family, character)), None)


def _has(family: str, character: str) -> bool:
    path = font_manager.findfont(font_manager.FontProperties(family=[family]))
    return bool(font_manager.get_font(path).get_char_index(ord(character)))


@cache
def _installed_families() -> list[str]:
    """The families that have a regular style, with proportional sans-serif ones first."""
    manager = font_manager.fontManager
    # Matplotlib caches its list of fonts, and does not notice those that are installed later.
    for path in sorted({*font_manager.findSystemFonts()} - {f.fname for f in manager.ttflist}):
        with suppress(OSError, RuntimeError, ValueError):  # Bitmap fonts and damaged files.
            manager.addfont(path)
    regular = (f.name for f in manager.ttflist if f.style == "normal" and f.weight == 400)
    # The "Last Resort" font has a placeholder box for every character.
    names = [name for name in dict.fromkeys(regular) if not name.startswith("Last Resort")]
    return sorted(names, key=lambda name: ("Sans" not in name, "Mono" in name))
