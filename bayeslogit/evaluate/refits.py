"""How well a model predicts from refits without some of its rows: for new groups or clusters, and with imputations."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import Array, one_blas_thread
from bayeslogit.errors import InputError
from bayeslogit.evaluate.folds import WholeGroups, each_fold, pooled, scored_fold
from bayeslogit.evaluate.metrics import Evaluation
from bayeslogit.evaluate.pooling import Fold
from bayeslogit.evaluate.ranking import KNOWN_GROUPS, Entry, Ranking, evaluation_of, rank, same_rows
from bayeslogit.evaluate.splits import Units
from bayeslogit.interpret.variation import known_grouping
from bayeslogit.model import Fitted, remembered
from bayeslogit.model.fitting import refit, with_posterior
from bayeslogit.progress import tracked

FOLDS = 5
IMPUTED_ELSEWHERE = (
    "Tables that were imputed elsewhere can't be scored out of sample, since every row's outcome may have gone into "
    'them. Give the one table with its gaps, and missing="impute".'
)


class HeldOut(NamedTuple):
    folds: list[Fold]
    source: str
    whole: WholeGroups | None
    units: Units | None  # of each cell, if whole groups were held out

    @property
    def counts(self) -> Array:
        return np.concatenate([fold.counts for fold in self.folds])


@remembered
@one_blas_thread
def _folds(fit: Fitted, name: str | None) -> HeldOut:
    """Whole groups of that factor, or a survey's clusters, or else rows.

    Each refit is the MLE, which predicts much as a posterior does. Where there is none, it's a posterior.
    """
    table, folds, rows = fit.training("Scoring held-out rows").observed, [], []
    if fit.facts.imputation and not table.gaps:
        raise InputError(IMPUTED_ELSEWHERE)
    whole = WholeGroups.of(table, name) if name or table.spec.survey else None
    source = whole.source if whole else "held-out rows" + " of known groups" * bool(table.spec.groups)
    count, rng = min(FOLDS, whole.n_groups if whole else FOLDS), np.random.default_rng(0)
    splits = each_fold(table, count, rng, whole and whole.units, fit.family)
    for split in tracked("Scoring held-out rows", splits, count):
        again = refit(fit, split.training.without_design(), None)
        again = with_posterior(again, fit.sampling) if fit.sampling and not again.estimate.exists else again
        if not (again.can_score and again.trusted):
            raise InputError(f"Without some {source}, the model has no fit to predict them from.")
        folds.append(scored_fold(again, table, split, whole.factors if whole else ()))
        rows.append(np.nonzero(split.held)[0])
    return HeldOut(folds, source, whole, whole and whole.units[np.concatenate(rows)])


def evaluate_held_out(fit: Fitted, threshold: float, name: str | None = None) -> Evaluation:
    held, table = _folds(fit, name), fit.training("Scoring held-out rows").observed
    by_design = fit.model.case_control
    found = evaluation_of(pooled(held.folds), held.counts, table, held.source, 1, by_design, held.units, threshold)
    return replace(found, notices=() if fit.trusted else fit.notices[:1])


def evaluate_new_groups(fit: Fitted, name: str | None, threshold: float) -> Evaluation:
    known_grouping(fit, name)
    return evaluate_held_out(fit, threshold, WholeGroups.of(fit.training("Scoring new groups").observed, name).name)


def compare(fits: Mapping[str, Fitted]) -> Ranking:
    """MLEs, or fits of one survey or with imputations, on the same folds."""
    if len({fit.spec.survey for fit in fits.values()}) > 1 or len({fit.classes for fit in fits.values()}) > 1:
        raise InputError(
            "An MLE, or a fit with a survey or imputations, ranks only against others with the same design, and "
            "the same order of "
            "classes."
        )
    rows, each = same_rows(fits), {name: _folds(fit, None) for name, fit in fits.items()}
    entries, held = [Entry(name, name, pooled(own.folds), {}) for name, own in each.items()], next(iter(each.values()))
    by_design = any(fit.model.case_control for fit in fits.values())
    table, winner, verdict, evaluations = rank(entries, held.counts, rows, held.source, 1, by_design, held.units)
    method = f"{len(held.folds)}-fold {'weighted ' * rows.spec.is_weighted}cross-validation of the MLE"
    method += f", that keeps each {held.whole.each} together" if held.whole else ""
    method += ", imputing within folds" * any(bool(fit.facts.imputation) for fit in fits.values())
    notices = (KNOWN_GROUPS,) * any(bool(fit.spec.groups) for fit in fits.values())
    return Ranking(table, winner, verdict, method, evaluations, notices, rows, True, dict(fits).copy)
