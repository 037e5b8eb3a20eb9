"""How well a model predicts for groups or clusters that it has never seen, from refits without some of them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayeslogit.blocks import one_blas_thread
from bayeslogit.errors import InputError
from bayeslogit.evaluate.folds import WholeGroups, pooled, scored_fold
from bayeslogit.evaluate.metrics import Evaluation
from bayeslogit.evaluate.pooling import Fold
from bayeslogit.evaluate.ranking import Entry, Ranking, evaluation_of, rank, same_rows
from bayeslogit.evaluate.splits import Units, held_out
from bayeslogit.interpret.variation import known_grouping
from bayeslogit.model import Fitted, remembered
from bayeslogit.model.fitting import refit, with_posterior

FOLDS = 5


@remembered
@one_blas_thread
def _folds(fit: Fitted, name: str | None) -> tuple[WholeGroups, list[Fold], Units]:
    """Each refit is the MLE, which predicts much as a posterior does. Where there is none, it's a posterior."""
    table = fit.training("Scoring new groups").table
    whole, folds, rows = WholeGroups.of(table, name), [], []
    for held in held_out(table.sample.counts, min(FOLDS, whole.n_groups), np.random.default_rng(0), whole.units):
        if not (training := table.with_counts(table.sample.counts - held)).totals.all():
            raise InputError(f"One fold of {whole.source} has every row of a class, so the others can't learn it.")
        again = refit(fit, training.without_design(), None)
        again = with_posterior(again, fit.sampling) if fit.sampling and not again.estimate.exists else again
        if not (again.can_score and again.trusted):
            raise InputError(f"Without some {whole.source}, the model has no fit to predict them from.")
        folds.append(scored_fold(again, table, held, whole.factors))
        rows.append(np.nonzero(held)[0])
    return whole, folds, whole.units[np.concatenate(rows)]


def evaluate_held_out(fit: Fitted, name: str | None, threshold: float) -> Evaluation:
    whole, folds, units = _folds(fit, name)
    counts, table = np.concatenate([fold.counts for fold in folds]), fit.training("Scoring new groups").table
    found = evaluation_of(pooled(folds), counts, table, whole.source, 1, fit.model.case_control, units, threshold)
    return replace(found, notices=() if fit.trusted else fit.notices[:1])


def evaluate_new_groups(fit: Fitted, name: str | None, threshold: float) -> Evaluation:
    known_grouping(fit, name)
    return evaluate_held_out(fit, name, threshold)


def by_clusters(fits: Mapping[str, Fitted]) -> Ranking:
    """Fits of one survey, on the same folds."""
    if len({fit.spec.survey for fit in fits.values()}) > 1 or len({fit.classes for fit in fits.values()}) > 1:
        raise InputError(
            "A survey's fit ranks only against others with the same design, and the same order of classes."
        )
    rows, held = same_rows(fits), {name: _folds(fit, None) for name, fit in fits.items()}
    whole, folds, units = next(iter(held.values()))
    entries = [Entry(name, name, pooled(own), {}) for name, (_, own, _) in held.items()]
    counts, by_design = (
        np.concatenate([fold.counts for fold in folds]),
        any(x.model.case_control for x in fits.values()),
    )
    table, winner, verdict, evaluations = rank(entries, counts, rows, whole.source, 1, by_design, units)
    method = f"{len(folds)}-fold weighted cross-validation of the MLE, that keeps each {whole.each} together"
    return Ranking(table, winner, verdict, method, evaluations, (), rows, True, dict(fits).copy)
