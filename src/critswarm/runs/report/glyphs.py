"""The outlines of the characters in a page's figures. assets/pdf.js writes a PDF's text with them."""

from collections.abc import Iterable
from typing import TypedDict

from matplotlib.font_manager import findfont, get_font
from matplotlib.path import Path

_UNITS_PER_EM = 1000
_POINTS_PER_INCH = 72
_FIXED_POINT_ONE = 65536
_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}


class Glyph(TypedDict):
    """A character's width, and its outline as an SVG path with y upwards, in thousandths of the font size."""

    width: int
    outline: str


def glyphs(characters: Iterable[str]) -> dict[str, Glyph]:
    """Each of the characters in the font that the figures are laid out in."""
    font = get_font(findfont("DejaVu Sans"))
    font.set_size(_UNITS_PER_EM, _POINTS_PER_INCH)
    found = {}
    for character in sorted(characters):
        shown = character if font.get_char_index(ord(character)) else "\N{REPLACEMENT CHARACTER}"
        width = font.load_char(ord(shown)).linearHoriAdvance / _FIXED_POINT_ONE
        found[character] = Glyph(width=round(width), outline=_outline(Path(*font.get_path())))
    return found


def _outline(path: Path) -> str:
    words = []
    for points, code in path.iter_segments(simplify=False):
        if code in _COMMANDS:
            words += [_COMMANDS[code], *(f"{value:z.0f}" for value in points)]
    return " ".join(words)
