"""Cross-validation of every model, by MLE and posterior, on the same stratified folds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError, Notice, unknown
from bayeslogit.evaluate.knn import MAX_POINTS, Neighbours, fit_neighbours
from bayeslogit.evaluate.metrics import cell_counts
from bayeslogit.evaluate.ranking import Entry, Ranking, rank
from bayeslogit.families import FAMILIES, Family, Options, choose_family
from bayeslogit.families.family import refuse_remote
from bayeslogit.fitting import Record, maximised, with_posterior
from bayeslogit.interpret.predictions import log_mean_proba
from bayeslogit.posterior.draws import Sampling
from bayeslogit.progress import progress
from bayeslogit.tables import Piece, Table

BASELINE = "knn"
SCORING_DRAWS = 1000


def _units(counts: Array) -> NDArray[np.int64]:
    """Fractional weights aren't counts of anything. Split, such a row would be scored by its own copies."""
    return (counts > 0 if (counts % 1).any() else counts).astype(np.int64)


def held_out(counts: Array, folds: int, rng: np.random.Generator) -> Iterator[Array]:
    """Each fold's counts. Trials are dealt out class by class, so a row of counts is split between folds."""
    units = _units(counts)
    left, sizes, dealt = units.copy(), [], 0
    for total in units.sum(axis=0):  # each class's remainder starts where the last one's ended
        sizes.append(total // folds + ((np.arange(folds) - dealt) % folds < total % folds))
        dealt += total
    for fold in np.transpose(sizes):
        taken = np.column_stack(
            [rng.multivariate_hypergeometric(n, size) for n, size in zip(left.T, fold, strict=True)]
        )
        left -= taken
        yield counts * (taken / np.maximum(units, 1))


def _contenders(models: Sequence[str] | str, classes: int) -> dict[str, Family[Any] | None]:
    """With over two classes, a two-class regression gives way to its many-class form."""
    chosen: dict[str, Family[Any] | None] = {}
    for model in [models] if isinstance(models, str) else models:
        if (name := str(model).lower()) not in (*FAMILIES, BASELINE):
            raise unknown("model", model, [*FAMILIES, BASELINE])
        family = FAMILIES.get(name)
        family = choose_family("auto", classes) if family and family.binary and classes > 2 else family
        chosen[family.name if family else name] = family
    if not chosen:
        raise InputError("models= is empty. Name at least one.")
    return chosen


def _check(table: Table, folds: object) -> None:
    refuse_remote(table, "Cross-validation")
    units = _units(table.sample.counts).sum(axis=0)
    if not isinstance(folds, Integral) or not 2 <= int(folds) <= min(int(units.sum()), 1000):
        raise InputError(f"folds is {folds!r}. Give a whole number from 2 to {min(units.sum(), 1000):,.0f}.")
    if units.min() < 2:
        outcome = table.spec.outcome
        raise InputError(
            f"'{outcome.name}' is '{outcome.classes[units.argmin()]}' only once, so one fold couldn't learn it. "
            "Merge it with another, or leave its row out."
        )
    if units.max() >= 1e9:
        raise InputError("Folds can split at most a billion trials of a class.")


def _score(fit: Record | Neighbours, training: Table, tested: Piece) -> dict[str, Array | None]:
    """Each method's log probabilities for the tested rows; None where it has no answer to be trusted."""
    if isinstance(fit, Neighbours):
        return {"": fit.log_proba(training.spec.design(tested.values, len(tested)))}
    mle = replace(fit, posterior=None)
    return {
        "mle": log_mean_proba(mle, mle.draws(), tested) if mle.estimate.exists else None,
        "posterior": log_mean_proba(fit, fit.draws(SCORING_DRAWS), tested) if fit.trusted else None,
    }


def _whole_fits(
    table: Table, contenders: dict[str, Family[Any] | None], options: Options, sampling: Sampling
) -> dict[str, Record | Neighbours]:
    return {name: _fit(family, table, options, sampling) for name, family in contenders.items()}


def _fit(family: Family[Any] | None, table: Table, options: Options, sampling: Sampling) -> Record | Neighbours:
    """`prior=` is for regressions, and `covariance=` and `shares=` for generative models."""
    if family is None:
        return fit_neighbours(table.spec.design(table.sample.values, table.n_rows), table.sample.counts)
    mle = maximised(table, family, options if family.generative else Options())
    return with_posterior(mle, replace(sampling, prior=None) if family.generative else sampling)


def _entries(model: str, by_fold: list[dict[str, Array | None]], notices: list[Notice]) -> Iterator[Entry]:
    for method in by_fold[0]:
        scored = [part for fold in by_fold if (part := fold[method]) is not None]
        name, missing = f"{model} {method}".strip(), len(by_fold) - len(scored)
        if missing:
            code, trouble = (
                ("folds_without_mle", "has no MLE") if method == "mle" else ("diagnostics", "FAILED ITS DIAGNOSTICS")
            )
            notices.append(
                Notice(code, f"{model} {trouble} in {missing} of {len(by_fold)} folds, so {name} isn't ranked.")
            )
        counts = {"folds_without_mle": missing * (method == "mle"), "folds_failed": missing * (method != "mle")}
        yield Entry(
            name,
            model,
            None if missing else np.concatenate(scored),
            {"model": model, "method": method or model, **counts},
        )


def cross_validate(
    table: Table, models: Sequence[str] | str, folds: int, options: Options, sampling: Sampling
) -> Ranking:
    _check(table, folds)
    contenders, classes, notices = (
        _contenders(models, len(table.totals)),
        table.spec.outcome.classes,
        list(table.notices),
    )
    scores: dict[str, list[dict[str, Array | None]]] = {name: [] for name in contenders}
    rng, counts, refusals = np.random.default_rng(sampling.seed), [], {}
    with progress("Cross-validating", folds) as reach:
        for fold, held in enumerate(held_out(table.sample.counts, folds, rng), 1):
            row, training = np.nonzero(held)[0], table.with_counts(table.sample.counts - held)
            counts.append(cell_counts(held))
            each = replace(sampling, seed=int(rng.integers(2**31)))
            for name in list(scores):
                try:
                    scores[name].append(
                        _score(_fit(contenders[name], training, options, each), training, table.sample.take(row))
                    )
                except InputError as error:  # one model's limits needn't cost the comparison of the others
                    refusals[name] = error
                    del scores[name], contenders[name]
            reach(fold)
    if not scores:
        raise next(iter(refusals.values()))
    entries = [entry for name, by_fold in scores.items() for entry in _entries(name, by_fold, notices)]
    entries += [Entry(name, name, None, {"model": name}) for name in refusals]
    notices += [Notice("not_fitted", f"{name} isn't ranked. {error}") for name, error in refusals.items()]
    if BASELINE in scores and table.n_rows > MAX_POINTS:
        notices.append(Notice("knn_sample", f"KNN draws its neighbours from at most {MAX_POINTS:,} training rows."))
    notices.sort(key=lambda notice: notice.code != "diagnostics")
    ranked, winner, verdict, evaluations = rank(entries, np.concatenate(counts), classes, "held-out rows")
    method = f"{folds}-fold stratified cross-validation, seed {sampling.seed}"
    trusted = all(notice.code != "diagnostics" for notice in notices)
    fits = partial(_whole_fits, table, contenders, options, sampling)
    return Ranking(ranked, winner, verdict, method, evaluations, tuple(notices), table, trusted, fits)
