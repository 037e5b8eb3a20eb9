"""How well a model predicts for groups that it has never seen, from refits without some of them."""

from dataclasses import replace

import numpy as np

from bayeslogit.blocks import one_blas_thread
from bayeslogit.errors import InputError
from bayeslogit.evaluate.folds import WholeGroups, pooled, scored_fold
from bayeslogit.evaluate.metrics import Evaluation
from bayeslogit.evaluate.pooling import Fold
from bayeslogit.evaluate.ranking import evaluation_of
from bayeslogit.evaluate.splits import Units, held_out
from bayeslogit.interpret.variation import known_grouping
from bayeslogit.model import Fitted, remembered
from bayeslogit.model.fitting import refit, with_posterior

FOLDS = 5


@remembered
@one_blas_thread
def _folds(fit: Fitted, name: str | None) -> tuple[str, list[Fold], Units]:
    """Each refit is the MLE, which predicts much as a posterior does. Where there is none, it's a posterior."""
    table = fit.training("Scoring new groups").table
    whole, folds, rows = WholeGroups.of(table, name), [], []
    for held in held_out(table.sample.counts, min(FOLDS, whole.n_groups), np.random.default_rng(0), whole.units):
        if not (training := table.with_counts(table.sample.counts - held)).totals.all():
            raise InputError(f"A few groups of '{whole.name}' hold every row of a class, so the others can't learn it.")
        again = refit(fit, training, None)
        again = with_posterior(again, fit.sampling) if fit.sampling and not again.estimate.exists else again
        if not (again.can_score and again.trusted):
            raise InputError(f"Without some groups of '{whole.name}', the model has no fit to predict them from.")
        folds.append(scored_fold(again, table, held, whole.factors))
        rows.append(np.nonzero(held)[0])
    return whole.name, folds, whole.units[np.concatenate(rows)]


def evaluate_new_groups(fit: Fitted, name: str | None, threshold: float) -> Evaluation:
    known_grouping(fit, name)
    name, folds, units = _folds(fit, name)
    counts, table = np.concatenate([fold.counts for fold in folds]), fit.training("Scoring new groups").table
    found = evaluation_of(pooled(folds), counts, table, f"held-out groups of {name}", 1, False, units, threshold)
    return replace(found, notices=() if fit.trusted else fit.notices[:1])
