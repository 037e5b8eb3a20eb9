"""A model's performance when it was fitted, which is kept to set beside any validation."""

from contextlib import suppress

from bayeslogit.errors import InputError
from bayeslogit.evaluate.given_rows import evaluate
from bayeslogit.evaluate.refits import evaluate_held_out
from bayeslogit.model import Fitted, remembered
from bayeslogit.model.fitted import Performance

REFITTED_WORK = 2e7  # rows x parameters², up to which five refits take under a second


@remembered
def original_performance(fit: Fitted) -> Performance | None:
    """From folds where those are quick, and else from the training rows. A file of format version 1 has none."""
    if not (training := fit.training_data):
        return fit.performance
    if not (fit.family.scores_rows and fit.can_score and fit.trusted):
        return None
    found, slow = None, fit.spec.groups or fit.facts.imputation or training.table.blocks.remote
    if not slow and fit.estimate.exists and fit.facts.n_rows * fit.estimate.n_parameters**2 <= REFITTED_WORK:
        with suppress(InputError):  # some fold has no MLE
            found = evaluate_held_out(fit.without_posterior(), fit.preferences.threshold)
    found = found or evaluate(fit.without_posterior() if fit.estimate.exists else fit, None, fit.preferences.threshold)
    return Performance(found.source, found.threshold, {name: row for name, *row in found.table.itertuples()})
