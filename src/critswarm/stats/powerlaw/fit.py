"""The whole fit, from counts to result."""

import math

import numpy as np
from numpy.typing import ArrayLike

from critswarm.stats.powerlaw.bootstrap import goodness_of_fit, resampled_interval
from critswarm.stats.powerlaw.checks import check_settings, checked_counts
from critswarm.stats.powerlaw.likelihood import likelihood_interval
from critswarm.stats.powerlaw.result import PowerLawFit
from critswarm.stats.powerlaw.rivals import Contest
from critswarm.stats.powerlaw.sample import Sample
from critswarm.stats.powerlaw.tail import RELIABLE, fit_tail


def fit_power_law(
    counts: ArrayLike,
    *,
    xmin: int | None = None,
    xmax: int | None = None,
    censored: ArrayLike | None = None,
    bootstrap: int = 0,
    seed: int = 0,
    resample: bool = True,
) -> PowerLawFit:
    """Fit P(x) ∝ x^-exponent to the counts from `xmin` to `xmax`.

    `xmin` is estimated unless given. `censored` marks the counts that are only lower bounds.
    `bootstrap` is the number of simulated samples behind the p-value, and 0 skips it.
    `resample=False` saves 199 refits where the interval is not wanted: it then takes an estimated
    `xmin` as known, and is too narrow.

    Raises `TooLittleData` if the sample cannot support a fit, and `UserError` for invalid input.
    """
    check_settings(xmin, xmax, bootstrap, seed)
    values, flags = checked_counts(counts, censored)
    positive = values > 0
    sample = Sample.tally(values[positive], flags[positive], math.inf if xmax is None else float(xmax))
    tail = fit_tail(sample, xmin)
    inside = (values >= tail.xmin) & (values <= sample.xmax)
    # Separate streams, so that the interval does not depend on the size of the bootstrap.
    for_interval, for_p_value = np.random.default_rng(seed).spawn(2)

    low, high = likelihood_interval(sample, tail.xmin)
    # The likelihood knows nothing of the error in an estimated xmin, or in estimated censoring weights.
    conditional = xmin is None or bool(sample.beyond > 0 and flags[inside].any())
    if conditional and resample:
        lowest, highest = resampled_interval(sample, xmin, for_interval)
        low, high = min(low, lowest), max(high, highest)

    decades = math.log10(values[inside].max() / tail.xmin)
    complete, dropped = int((inside & ~flags).sum()), int((~positive).sum())
    above, bounds = int((values > sample.xmax).sum()), int(sample.censored.sum())
    # A bound outside the range has no term in the likelihood, nor has one that is sure to end above xmax.
    weighed = (sample.values[: sample.stop] >= tail.xmin) & (sample.censored_within > 0)
    entered = int(sample.censored[: sample.stop][weighed].sum())
    notes = (
        (dropped, f"{_were(dropped, 'zero')} left out."),
        (above, f"{_were(above, 'value')} above xmax, and left out."),
        (entered, f"{_were(entered, 'value')} censored, and entered as a lower bound only."),
        (
            complete < RELIABLE,
            f"The fit rests on {complete} complete values; a reliable one needs {RELIABLE}.",
        ),
        (decades < 1, "The tail spans less than one decade, too little to tell a power law from other laws."),
        (0 < bootstrap < 100, "The p-value is coarse: it needs a bootstrap of 100 or more."),
        (conditional and not resample, "The interval was not resampled, and is too narrow."),
    )
    contest = Contest(sample, tail)
    return PowerLawFit(
        exponent=tail.exponent,
        low=low,
        high=high,
        interval="resampling" if conditional and resample else "likelihood",
        xmin=int(tail.xmin),
        xmax=None if xmax is None else int(xmax),
        n=sample.size,
        n_tail=int(inside.sum()),
        decades=decades,
        ks_distance=tail.distance,
        p_value=goodness_of_fit(sample, tail, xmin, bootstrap, for_p_value) if bootstrap else None,
        bootstrap=int(bootstrap),
        dropped=dropped,
        above_xmax=above,
        censored=bounds,
        lognormal=contest.lognormal(),
        exponential=contest.exponential(),
        notes=tuple(note for applies, note in notes if applies),
    )


def _were(count: int, noun: str) -> str:
    return f"1 {noun} was" if count == 1 else f"{count:,} {noun}s were"
