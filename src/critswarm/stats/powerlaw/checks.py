"""Refuse what is not a sample of counts, and say which value is at fault."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray

from critswarm.errors import UserError
from critswarm.stats.powerlaw.law import Floats

LARGEST = 10**15
"""Above about this, floats no longer tell neighbouring integers apart."""


def checked_counts(counts: ArrayLike, censored: ArrayLike | None) -> tuple[Floats, NDArray[np.bool_]]:
    try:
        values = np.asarray(counts, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise UserError(f"counts must be a list of numbers: {error}") from error
    if values.ndim != 1:
        raise UserError(f"counts must be a flat list, not an array of shape {values.shape}")
    for fault, found in (
        ("NaN", np.isnan(values)),
        ("infinite", np.isinf(values)),
        ("negative", values < 0),
        ("fractional", values != np.floor(values)),
        ("above the limit of 10^15", values > LARGEST),
    ):
        if found.any():
            i = int(found.argmax())
            raise UserError(f"counts[{i}] is {fault} ({values[i]}): counts are whole numbers, 0 or more")
    flags = np.zeros(values.size, dtype=bool) if censored is None else np.asarray(censored)
    if flags.shape != values.shape or not np.isin(flags, (0, 1)).all():
        raise UserError(f"censored must hold one true or false for each of the {values.size} counts")
    return values, flags.astype(bool)


def check_settings(xmin: int | None, xmax: int | None, bootstrap: int, seed: int) -> None:
    settings = (("xmin", xmin, 1), ("xmax", xmax, 1), ("bootstrap", bootstrap, 0), ("seed", seed, 0))
    for name, value, least in settings:
        if value is not None and not (isinstance(value, int | Integral) and value >= least):
            raise UserError(f"{name} must be a whole number, {least} or more, not {value!r}")
    if max(xmin or 1, xmax or 1) > LARGEST:
        raise UserError("xmin and xmax must be at most 10^15")
    if xmin is not None and xmax is not None and xmax < xmin:
        raise UserError(f"xmax ({xmax}) is below xmin ({xmin})")
