"""How the rows that were left out for their gaps differ from those that were used."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayeslogit.blocks import Array
from bayeslogit.data import Table, groups
from bayeslogit.data.incomplete import Incomplete
from bayeslogit.errors import Check
from bayeslogit.evaluate.curves import Scores
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.wording import percent, series
from bayeslogit.labels import shown_classes
from bayeslogit.limits import NAMED_GROUP

NAME = "Missing values"
LEVEL = 0.02  # for the outcome; and again, shared among the predictors
MATTERS = 0.1  # a standardised difference; for the outcome, also a relative one
MOST_ROWS = 20_000  # for a crude odds ratio
MANY = 0.1  # the share of observations whose return would narrow intervals by 5%


class Side(NamedTuple):
    """One column, among the rows used or those left out."""

    mean: float
    variance: float
    size: float  # the observations that it's known for

    @staticmethod
    def of(x: Array, weights: Array, observations: Array) -> "Side":
        known = ~np.isnan(x) & (weights > 0)
        if not known.any():
            return Side(np.nan, np.nan, 0)
        mean = float(np.average(x[known], weights=weights[known]))
        variance = float(np.average((x[known] - mean) ** 2, weights=weights[known]))
        return Side(mean, variance, float(observations[known].sum()))


class Difference(NamedTuple):
    column: str
    level: int | None  # the code of the level or class whose share this is; None for a mean
    # That is -1 for the levels that no row used has.
    used: Side
    dropped: Side
    effect: float  # how many observations say as much as one independent one
    other_slope: float = 1.0  # the chance of a crude odds ratio so unlike that in the rows used

    @property
    def standardised(self) -> float:
        spread = np.sqrt((self.used.variance + self.dropped.variance) / 2)
        return float((self.dropped.mean - self.used.mean) / spread) if spread else 0.0

    @property
    def chance(self) -> float:
        """Fisher's exact test of shares, or a t test of means."""
        from scipy import stats

        sides = (self.used, self.dropped)
        means, sizes = np.array([x.mean for x in sides]), np.maximum([x.size / self.effect for x in sides], 2)
        if self.level is not None:
            (used, seen), total = (means * sizes).round(), sizes.round()
            law = stats.hypergeom(total.sum(), used + seen, total[1])
            return float(2 * min(law.cdf(seen), law.sf(seen - 1)))
        pooled = np.average([x.variance for x in sides], weights=sizes)
        return float(
            2 * stats.t.sf(abs(means[1] - means[0]) / np.sqrt(pooled * (1 / sizes).sum() or 1), sizes.sum() - 2)
        )


def of_outcome(table: Table, left: Incomplete) -> list[Difference]:
    """Each class's share; or with two, the event's."""
    block, totals, found = table.sample, left.counts.sum(axis=1), []
    for k in shown_classes(len(table.totals)):
        ours, theirs = block.counts[:, k] / block.trials, left.counts[:, k] / np.where(totals > 0, totals, np.nan)
        sides = Side.of(ours, block.trials, block.observed.sum(axis=1)), Side.of(theirs, totals * left.weights, totals)
        used, dropped = (side._replace(variance=side.mean * (1 - side.mean)) for side in sides)
        found.append(
            Difference(table.spec.outcome.name, k, used, dropped, groups.design_effect(table.spec, block, ours))
        )
    return found if found[0].dropped.size >= NAMED_GROUP else []


def _other_slope(table: Table, left: Incomplete, ours: Array, theirs: Array) -> float:
    """Of the commonest class but the first, against the others. The predictor is in standard deviations."""
    k, block, slopes = 1 + int(table.totals[1:].argmax()), table.sample, []
    effect = groups.design_effect(
        table.spec, block, ours * (block.counts[:, k] / block.trials - table.totals[k] / table.totals.sum())
    )
    weighted = left.counts * (left.weights / (left.weights.mean() or 1))[:, None]
    for x, counts in ((ours, block.counts), (theirs, weighted)):
        rows = np.flatnonzero(~np.isnan(x) & counts.any(axis=1))
        rows = rows[:: 1 + len(rows) // MOST_ROWS]
        events, others = counts[rows, k] / effect, (counts[rows].sum(axis=1) - counts[rows, k]) / effect
        slopes.append(Scores.tally(x[rows], events, others, 1).recalibration()[1])
    (first, second), errors = np.transpose(slopes)
    return float(2 * ndtr(-abs(second - first) / np.hypot(*errors))) if abs(second - first) > 2 * MATTERS else 1.0


def of_predictors(table: Table, left: Incomplete) -> Iterator[Difference]:
    """A mean; or the share of the second of two levels, or of the level that differs most."""
    block, weights = table.sample, left.observations * left.weights
    sizes = block.observed.sum(axis=1), left.observations
    if table.spec.outcome.trials:  # the trials of a row share its predictors
        sizes = np.ones(len(block)), np.minimum(left.observations, 1)
    for name, predictor in table.spec.predictors.items():
        ours, theirs, level, summary = block.values[name], left.values[name], None, table.summaries[name]
        if sizes[1][known := ~np.isnan(theirs)].sum() < NAMED_GROUP:  # so few could give a row away
            continue
        if predictor.levels:
            shares = np.bincount(theirs[known].astype(int) + 1, weights[known], len(predictor.levels) + 1)
            gaps = np.abs(shares / shares.sum() - np.array([0, *(summary.shares or ())]))
            level = 1 if len(predictor.levels) == 2 and not shares[0] else int(gaps.argmax()) - 1
            ours, theirs = ours == level, np.where(known, theirs == level, np.nan)
        elif summary.two_valued:
            level, ours, theirs = 1, ours == predictor.high, np.where(known, theirs == predictor.high, np.nan)
        used, dropped = Side.of(ours.astype(float), block.trials, sizes[0]), Side.of(theirs, weights, sizes[1])
        standard = [(x - used.mean) / (np.sqrt(used.variance) or 1) for x in (ours, theirs)]
        yield Difference(name, level, used, dropped, summary.design_effect, _other_slope(table, left, *standard))


def differences(table: Table, left: Incomplete) -> list[tuple[Difference, bool]]:
    """Each with whether it's both beyond chance and large enough to matter. The outcome comes first."""
    outcome, predictors, found = of_outcome(table, left), list(of_predictors(table, left)), []
    for one in outcome:
        relative = abs(one.dropped.mean - one.used.mean) / min(one.used.mean, 1 - one.used.mean)
        found.append((one, one.chance < LEVEL / len(outcome) and max(relative, abs(one.standardised)) > MATTERS))
    for one in predictors:
        tried = len(predictors) * max(len(table.spec.predictors[one.column].levels or ()) - 1, 1)
        found.append((one, one.chance < LEVEL / tried and abs(one.standardised) > MATTERS))
    return found


def verdict(
    table: Table, left: Incomplete, found: list[tuple[Difference, bool]], naming: Naming, imputing: bool
) -> Check:
    """Odds ratios are biased only if gaps go with the outcome; average risks, also if they go with a predictor.

    With `imputing`, the rows left out are those that imputing can't keep.
    """
    remedy = "" if imputing else ", and imputing the gaps could change them"
    clear, labelled = [one for one, differs in found if differs], left.counts.sum()
    outcome = [one for one in clear if one.column not in table.spec.predictors]
    share, said = labelled / (labelled + table.sample.observed.sum()), []
    if outcome:
        one = max(outcome, key=lambda x: abs(x.standardised))
        said.append(
            f"The rows left out differ in their outcome: {naming.event(one.level or 0)} in "
            f"{percent(one.dropped.mean)} of them, against {percent(one.used.mean)} of those used. So these results "
            f"may not hold for all the rows{remedy}."
        )
    compared = [one for one, _ in found if one.column in table.spec.predictors]
    if tilted := [naming.column(one.column) for one in compared if one.other_slope < LEVEL / len(compared)]:
        said.append(
            f"In the rows left out, the outcome goes differently with {series(tilted)}. So the odds ratios here may "
            f"be biased{remedy}."
        )
    if others := [naming.column(one.column) for one in clear if one not in outcome]:
        said.append(
            f"They also differ in {series(others)}."
            if said
            else f"The rows left out differ from those used in {series(others)}, so averages such as risks may not "
            "hold for all the rows. The odds ratios still do, unless being left out also depends on the outcome."
        )
    alike = not said
    if alike:
        said.append(
            "The rows left out don't clearly differ from those used, in what is known of them."
            if found
            else "Too little is known of the rows left out to compare them with those used."
        )
    if share > MANY and not imputing:
        said.append(
            f"They hold {share:.0%} of the known outcomes, so imputing could narrow intervals by up to "
            f"{1 - np.sqrt(1 - share):.0%}."
        )
    elif not labelled:
        said.append("All of them lack the outcome, which is never imputed.")
    return Check(NAME, alike and not share > MANY if found else None, " ".join(said))
