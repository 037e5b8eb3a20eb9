"""Whether a model's probabilities still hold on new data."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayeslogit.blocks import Array
from bayeslogit.checks.shift import predictor_shift, shift_check
from bayeslogit.errors import Check
from bayeslogit.evaluate.curves import Scores
from bayeslogit.evaluate.intervals import deviance
from bayeslogit.evaluate.metrics import TRAINING, Evaluation
from bayeslogit.interpret.wording import count, number, percent

__all__ = ["predictor_shift", "validation_checks"]

LEVEL = 0.02  # shared among the level, the slope and the shape of each class's probabilities
MATTERS = 0.03  # in log-odds: a smaller fault is no fault, however sure
EXCUSED = 0.07  # in log-odds: the fit's own sampling error is allowed for up to this, or up to the new rows' own
LEAST_EXPECTED = 3  # events, and others, below which probabilities that pass have hardly been tested


def _beyond_chance(statistic: Array, information: Array, size_ratio: float, level: float) -> bool:
    """For chi-squareds on 1 df each. `size_ratio` is the new rows' number over the training rows'."""
    allowance = np.minimum(size_ratio, 1 + EXCUSED**2 * information) + (MATTERS / 3) ** 2 * information
    return bool(chdtrc(np.size(statistic), np.sum(statistic / (1 + allowance))) < level)


def _faults(scores: Scores, evaluation: Evaluation, level: float) -> list[str]:
    size_ratio, (shift, slope) = evaluation.n_trials / evaluation.fitted_to, scores.recalibration()
    if evaluation.by_design:  # the level is that of the sample's design
        scores = replace(scores, weight=float(np.exp(-np.nan_to_num(shift[0]))))
    seen, n, expected, variance = scores.sums(np.zeros(len(scores.events), np.intp))
    found, effect = [], evaluation.dependence
    misfit = deviance(seen, n, expected, variance) / effect
    if not evaluation.by_design and _beyond_chance(misfit, variance / effect, size_ratio, level):
        figures = f"{count(seen[0])} seen where {count(expected[0])} were expected"
        found.append(f"too {'high' if seen < expected else 'low'} on average ({figures})")
    value, error = slope
    if error > 0 and _beyond_chance(((value - 1) / error) ** 2, error**-2, size_ratio, level):
        kind = "too timid" if value > 1 else "too extreme" if value > 0 else "the wrong way round"
        found.append(f"{kind} (calibration slope {number(value, marks=[1])})")
    by_bin = scores.sums(scores.bins())
    misfits = deviance(*by_bin) / effect
    if not found and _beyond_chance(misfits, by_bin[3] / effect, size_ratio, level):
        worst = scores.calibration().iloc[int(misfits.argmax())]
        example = f"where the model says {percent(worst['predicted'])}, {percent(worst['observed'])} is observed"
        found.append("off in some ranges" + ("" if evaluation.by_design else f" ({example})"))
    return found


def _calibration_check(evaluation: Evaluation) -> Check:
    name, every = "Calibration", evaluation.scores
    if evaluation.source == TRAINING:
        return Check(name, None, "These are the rows that the model was fitted to, so they can't validate it.")
    sentences = []
    for label, scores in zip(evaluation.classes[-len(every) :], every, strict=True):
        if faults := _faults(scores, evaluation, LEVEL / 3 / len(every)):
            sentences.append(f"probabilities{f' of {label}' * (len(every) > 1)} are {', and '.join(faults)}")
    if sentences:
        return Check(name, False, f"On the new rows, {'; '.join(sentences)}.")
    totals = [scores.sums(np.zeros(len(scores.events), np.intp)) for scores in every]
    if max(min(expected[0], n[0] - expected[0]) for _, n, expected, _ in totals) < LEAST_EXPECTED or (
        evaluation.by_design and not evaluation.totals.all()
    ):
        return Check(name, None, "The new rows are too few, in one class or another, to judge it.")
    level = ", apart from their level, which the design sets" * evaluation.by_design
    level += ", given the known class shares" * (evaluation.weights is not None)
    return Check(name, True, f"On the new rows, probabilities are not clearly off the observed rates{level}.")


def validation_checks(evaluation: Evaluation, shift: pd.DataFrame) -> list[Check]:
    return [_calibration_check(evaluation), shift_check(shift)]
