"""An axis's label and ticks."""

import math
import re
from collections.abc import Sequence

from matplotlib import ticker
from matplotlib.axis import Axis

_TYPESET = {
    "s / N^(1/σ)": r"$s\,/\,N^{1/\sigma}$",
    "s^τ · P(s; N)": r"$s^{\tau_s}\,P(s;\,N)$",
}
"""The labels that are drawn as formulas. Any other is plain text, since it may come from a user's file."""


def label_axis(axis: Axis, label: str, *, integers: bool = False, ticks: Sequence[float] = ()) -> None:
    """Label an axis whose limits are final, and give it `ticks`, or else a few round values."""
    axis.set_label_text(_TYPESET.get(label) or printable(label), parse_math=label in _TYPESET)
    low, high = axis.get_view_interval()
    log = axis.get_scale() == "log"
    locator = _log_locator(math.log10(high / low)) if log else _linear_locator(integers)
    # Making ticks is the costliest part of a figure, so those out of view are not made.
    values = ticks or [value for value in locator.tick_values(low, high) if _in_view(value, low, high)]
    # The ticks of a linear axis all take the same form, which its largest value decides.
    largest = max(abs(low), abs(high))
    axis.set_major_locator(ticker.FixedLocator(values))
    axis.set_major_formatter(ticker.FixedFormatter([_tick_text(v, v if log else largest) for v in values]))
    axis.set_minor_locator(ticker.NullLocator())


def tick_texts(axis: Axis) -> list[str]:
    return axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))


def printable(text: str) -> str:
    """The text with "?" for each control character, which an SVG file cannot hold, and τ_s as τₛ."""
    text = re.sub(r"\b([τγ])_s\b", "\\1\N{LATIN SUBSCRIPT SMALL LETTER S}", text)
    return "".join(character if character.isprintable() else "?" for character in text)


def _linear_locator(integers: bool) -> ticker.Locator:
    return ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=integers)


def _log_locator(decades: float) -> ticker.Locator:
    """The fewer decades are in view, the more ticks each gets."""
    if decades > 2.5:
        return ticker.LogLocator(subs=(1,), numticks=9)
    if decades > 0.8:
        return ticker.LogLocator(subs=(1, 2, 5), numticks=9)
    return ticker.LogLocator(subs=(1, 1.5, 2, 3, 5, 7), numticks=9)


def _in_view(value: float, low: float, high: float) -> bool:
    return low <= value <= high or math.isclose(value, low) or math.isclose(value, high)


def _tick_text(value: float, magnitude: float) -> str:
    """The value written out, or as in 2e−5 where `magnitude` is very small or very large."""
    if value == 0 or 1e-3 <= magnitude < 1e6:
        text = f"{value:z,.7g}"
    else:
        mantissa, _, power = f"{value:.2e}".partition("e")
        text = f"{float(mantissa):g}e{int(power)}"
    return text.replace("-", "−")
