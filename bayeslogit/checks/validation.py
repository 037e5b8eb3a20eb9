"""Whether a model's probabilities still hold on new data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayeslogit.blocks import Array
from bayeslogit.checks.shift import predictor_shift, shift_check
from bayeslogit.errors import Check, InputError, Notice
from bayeslogit.evaluate.curves import Scores
from bayeslogit.evaluate.given_rows import evaluate
from bayeslogit.evaluate.intervals import deviance
from bayeslogit.evaluate.metrics import TRAINING, Evaluation
from bayeslogit.evaluate.original import original_performance
from bayeslogit.interpret.new_rows import new_rows
from bayeslogit.interpret.wording import auc_parts, count, number, percent
from bayeslogit.model import Fitted
from bayeslogit.model.fitted import Performance
from bayeslogit.model.request import origin_of
from bayeslogit.reading.source import Data

VERDICT, AUC_MATTERS = "Verdict", 0.05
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


class Validated(NamedTuple):
    evaluation: Evaluation | None  # None if the rows have no outcome
    shift: pd.DataFrame
    checks: list[Check]
    discrimination: Check | None
    verdict: Check
    notices: tuple[Notice, ...]
    source: str | None  # the file's name
    original: Performance | None

    @property
    def grounds(self) -> list[Check]:
        """Of the verdict."""
        return [*self.checks, self.discrimination] if self.discrimination else self.checks


def _discrimination_check(evaluation: Evaluation, original: Performance | None) -> Check:
    """A fall counts if it's beyond the chance of both samples, and large enough to matter."""
    name, (value, lower, upper) = "Discrimination", evaluation.table.loc["auc"]
    if np.isnan(lower) or evaluation.source == TRAINING:
        return Check(name, None, "These rows can't show how well it tells new cases apart.")
    said = f"The AUC is {auc_parts(value, lower, upper)[0]}"
    if original and not np.isnan((before := original.figures["auc"])[1]):
        said += f", and was {auc_parts(*before)[0]} on {original.source}"
        if before[0] - value > max(np.hypot(before[0] - before[1], upper - value), AUC_MATTERS):
            return Check(name, False, f"{said}: it tells the outcomes apart clearly less well.")
    if lower <= 0.5:
        return Check(name, False if upper < 0.5 + 2 * AUC_MATTERS else None, f"{said}: not clearly better than chance.")
    return Check(name, True, f"{said}.")


def _verdict(calibration: Check, shift: Check, discrimination: Check) -> Check:
    moved = " The new rows differ from those that it was fitted to." * (shift.ok is False)
    if discrimination.ok is False:
        return Check(
            VERDICT, False, f"Don't use the model on rows like these: it tells their outcomes apart poorly.{moved}"
        )
    if calibration.ok is False:
        return Check(
            VERDICT,
            False,
            f"Recalibrate the model before using it on rows like these: its probabilities are off.{moved}",
        )
    if not (calibration.ok and discrimination.ok):
        return Check(VERDICT, None, f"These rows can't show whether the model holds.{moved}")
    return Check(VERDICT, True, f"The model holds on these rows, as far as they can show.{moved}")


def validate(fit: Fitted, data: Data, threshold: float) -> Validated:
    """Without an outcome column, only the predictors' drift."""
    rows = new_rows(fit, data, labelled=None, with_gaps=True)
    source = origin.name if (origin := origin_of(data)) else None
    if len(rows.totals) > 1:
        evaluation, original = evaluate(fit, data, threshold), original_performance(fit)
        shift = predictor_shift(fit, data)
        calibration, moved, apart = (
            _calibration_check(evaluation),
            shift_check(shift),
            _discrimination_check(evaluation, original),
        )
        verdict = _verdict(calibration, moved, apart)
        return Validated(evaluation, shift, [calibration, moved], apart, verdict, evaluation.notices, source, original)
    if not rows.n_rows:
        raise InputError(" ".join(["There are no rows to check.", *map(str, rows.notices)]))
    moved = shift_check(shift := predictor_shift(fit, data))
    said = f"These rows have no '{fit.spec.outcome.name}', so only their drift is checked. {moved}"
    return Validated(None, shift, [moved], None, Check(VERDICT, moved.ok, said), rows.notices, source, None)
