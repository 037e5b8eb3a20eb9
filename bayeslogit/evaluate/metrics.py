"""How good a set of predicted probabilities is. Written once, for every model and every source of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError, Notice
from bayeslogit.estimation.profile import Z95
from bayeslogit.evaluate.curves import Scores, wilson
from bayeslogit.fitting import Record
from bayeslogit.interpret.predictions import check_threshold, decide, log_mean_proba, scorer, usable_rows
from bayeslogit.likelihood.categorical import against_rest
from bayeslogit.tables import Piece

WORK, LEAST_DRAWS = 4e8, 250  # rows x draws, past which the draws are thinned
TIES, REMOTE_TIES = 10, 3  # decimals of log-odds that are kept: all but rounding, or few enough to gather from Dask
TRAINING = "training rows"


def cost_threshold(false_positive: float, false_negative: float) -> float:
    """The probability from which calling the event has the lower expected cost."""
    if not all(isinstance(cost, Real) and 0 < cost < np.inf for cost in (false_positive, false_negative)):
        raise InputError(f"The costs are {false_positive!r} and {false_negative!r}. Give two positive numbers.")
    return false_positive / (false_positive + false_negative)


def mean_and_error(values: Array, counts: Array) -> tuple[float, float]:
    """The mean over trials, and its standard error."""
    return _from_moments(_moments(values, counts))


def _moments(values: Array, counts: Array) -> Array:
    seen = counts > 0
    return np.array([counts[seen] @ values[seen] ** power for power in range(3)])


def _from_moments(moments: Array) -> tuple[float, float]:
    n, mean = moments[0], moments[1] / moments[0]
    return float(mean), float(np.sqrt(max(moments[2] / n - mean**2, 0) / (n - 1))) if n > 1 else np.nan


def cell_counts(counts: Array) -> Array:
    """One row for each cell that has trials, in the order of `np.nonzero`, holding those trials alone."""
    row, k = np.nonzero(counts)
    return np.eye(counts.shape[1])[k] * counts[row, k][:, None]


class Tally(NamedTuple):
    """All that the metrics need of some rows. Tallies of blocks add up."""

    confusion: Array
    losses: Array  # moments of the log loss and of the Brier score
    class_losses: Array  # the sum of log losses in each true class
    scores: list[Scores]  # for the event, or for each of over two classes


def tally(log_proba: Array, counts: Array, threshold: float = 0.5, decimals: int = TIES) -> Tally:
    """From log probabilities and counts, both (rows, classes)."""
    proba, classes = np.exp(log_proba), counts.shape[1]
    called = decide(proba, threshold)
    confusion = np.array([np.bincount(called, trials, classes) for trials in counts.T], float)
    brier = ((proba**2).sum(axis=1, keepdims=True) - 2 * proba + 1) / (2 if classes == 2 else 1)
    log_odds, trials = against_rest(log_proba).round(decimals), counts.sum(axis=1)
    scores = [Scores.tally(log_odds[:, k], counts[:, k], trials - counts[:, k]) for k in range(classes == 2, classes)]
    losses = np.array([_moments(-log_proba, counts), _moments(brier, counts)])
    return Tally(confusion, losses, -(counts * log_proba).sum(axis=0), scores)


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Metrics with their uncertainty. With over two classes, rates and curves are of each class against the rest."""

    classes: tuple[Any, ...]
    counted: Tally
    threshold: float
    source: str  # which rows: "training rows", "new rows", or how they were held out
    notices: tuple[Notice, ...] = ()

    @property
    def confusion(self) -> pd.DataFrame:
        """True classes in rows."""
        counts = self.counted.confusion
        axes = (pd.Index(self.classes, name=name) for name in ("true", "predicted"))
        return pd.DataFrame(counts if (counts % 1).any() else counts.astype(int), *axes)

    @cached_property
    def _rates(self) -> dict[str, Array]:
        counts = self.counted.confusion
        hits, true, called, total = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0), counts.sum()
        passed = total - true - called + hits
        rates = {
            "sensitivity": wilson(hits, true),
            "specificity": wilson(passed, total - true),
            "positive_predictive_value": wilson(hits, called),
            "negative_predictive_value": wilson(passed, total - called),
        }
        return {name: rate[:, len(self.classes) == 2 :] for name, rate in rates.items()}

    def _rate(self, name: str) -> Any:
        values = self._rates[name][0]
        return float(values[0]) if len(values) == 1 else pd.Series(values, self.classes, name=name)

    def _curve(self, make: Callable[[Scores], pd.DataFrame]) -> pd.DataFrame:
        curves = [make(scores) for scores in self.counted.scores]
        return curves[0] if len(curves) == 1 else pd.concat(curves, keys=self.classes, names=["class", None])

    @property
    def accuracy(self) -> float:
        return float(self.counted.confusion.trace() / self.counted.confusion.sum())

    @property
    def sensitivity(self) -> Any:
        return self._rate("sensitivity")

    @property
    def specificity(self) -> Any:
        return self._rate("specificity")

    @property
    def positive_predictive_value(self) -> Any:
        return self._rate("positive_predictive_value")

    @property
    def negative_predictive_value(self) -> Any:
        return self._rate("negative_predictive_value")

    @property
    def log_loss(self) -> float:
        return _from_moments(self.counted.losses[0])[0]

    @property
    def brier(self) -> float:
        """The event's squared error; with over two classes, the sum of all the classes'."""
        return _from_moments(self.counted.losses[1])[0]

    @property
    def gain(self) -> tuple[float, float]:
        """How much lower the log loss is than that of the class shares alone, with its paired standard error."""
        trials, (n, total, squares) = self.counted.confusion.sum(axis=1), self.counted.losses[0]
        base = -np.log(np.where(trials > 0, trials / n, 1))
        second = trials @ base**2 - 2 * base @ self.counted.class_losses + squares
        return _from_moments(np.array([n, trials @ base - total, second]))

    @cached_property
    def _auc(self) -> Array:
        """Averaging the classes' errors bounds that of their mean, whatever their correlation."""
        areas = np.array([scores.auc() for scores in self.counted.scores])
        defined = areas[~np.isnan(areas[:, 0])]
        return defined.mean(axis=0) if len(defined) else areas[0]

    @property
    def auc(self) -> float:
        """With over two classes, the mean over those present."""
        return float(self._auc[0])

    @property
    def roc(self) -> pd.DataFrame:
        return self._curve(Scores.roc)

    @property
    def precision_recall(self) -> pd.DataFrame:
        return self._curve(Scores.precision_recall)

    @property
    def calibration(self) -> pd.DataFrame:
        """Observed against predicted shares, in bins of about equal size."""
        return self._curve(Scores.calibration)

    def decision_curve(self, thresholds: ArrayLike | None = None) -> pd.DataFrame:
        """The net benefit of acting on the model at each threshold, beside that of acting on everyone."""
        points = np.arange(1, 100) / 100 if thresholds is None else np.atleast_1d(np.asarray(thresholds, float))
        if not ((points > 0) & (points < 1)).all():
            raise InputError("A decision curve's thresholds must lie strictly between 0 and 1.")
        return self._curve(partial(Scores.decision_curve, thresholds=points))

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every metric with its 95% limits, which allow for the sampling of these rows."""

        def normal(value: float, error: float, least: float = -np.inf, most: float = np.inf) -> Array:
            return np.clip(value + Z95 * np.array([0, -error, error]), least, most)

        counts, (log_loss, brier) = self.counted.confusion, map(_from_moments, self.counted.losses)
        rows = {
            "log_loss": normal(*log_loss, 0),
            "brier": normal(*brier, 0),
            "auc": normal(self.auc, self._auc[1], 0, 1),
        }
        rows["accuracy"] = wilson(counts.trace(), counts.sum())
        for at, scores in enumerate(self.counted.scores):
            label = "" if len(self.classes) == 2 else f"[{self.classes[at]}]"
            rows |= {name + label: rate[:, at] for name, rate in self._rates.items()}
            shift, slope = scores.recalibration()
            rows |= {f"calibration_shift{label}": normal(*shift), f"calibration_slope{label}": normal(*slope)}
        return pd.DataFrame(list(rows.values()), pd.Index(rows, name=self.source), ["value", "lower", "upper"])

    def __repr__(self) -> str:
        rule = f"threshold {self.threshold:g}" if len(self.classes) == 2 else "likeliest class"
        caution = " (optimistic: the model was fitted to them)" if self.source == TRAINING else ""
        heading = f"On {self.counted.confusion.sum():,.0f} {self.source}{caution}; {rule}"
        table = self.table.rename_axis(None).to_string(float_format="{:.4f}".format)
        return "\n\n".join([*map(str, self.notices), heading, table, self.confusion.to_string()])


def _tally_piece(record: Record, parameters: Array, threshold: float, decimals: int, piece: Piece) -> Tally:
    piece = piece.take(piece.counts.any(axis=1))
    return tally(log_mean_proba(record, parameters, piece), piece.counts, threshold, decimals)


def _total(tallies: Sequence[Tally]) -> Tally:
    *sums, scores = zip(*tallies, strict=True)
    confusion, losses, class_losses = (np.sum(parts, axis=0) for parts in sums)
    return Tally(confusion, losses, class_losses, [Scores.merged(list(parts)) for parts in zip(*scores, strict=True)])


def evaluate(record: Record, data: object = None, threshold: float = 0.5) -> Evaluation:
    threshold = check_threshold(threshold)
    notices: tuple[Notice, ...] = ()
    if data is None:
        rows, n_rows = record.training("evaluate() without data").table.pieces, record.facts.n_rows
    else:
        rows, notices = usable_rows(record, data, labelled=True)
        n_rows = rows.total(len)
    parameters = record.draws(max(WORK / max(n_rows, 1), LEAST_DRAWS))
    work = partial(_tally_piece, scorer(record), parameters, threshold, REMOTE_TIES if rows.remote else TIES)
    counted = _total(rows.gather(work, "Scoring rows"))
    if not counted.confusion.sum():
        raise InputError(" ".join(["There are no rows to evaluate.", *map(str, notices)]))
    failed = record.notices[: not record.trusted]
    return Evaluation(record.classes, counted, threshold, TRAINING if data is None else "new rows", (*failed, *notices))
