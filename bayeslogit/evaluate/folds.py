"""Cross-validation of every model, by MLE and posterior, on the same stratified folds."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock, Table, groups
from bayeslogit.data.gaps import filled_at_random
from bayeslogit.errors import InputError, Notice, unknown
from bayeslogit.evaluate.dependence import Dependence, batches, copies, dependence
from bayeslogit.evaluate.knn import MAX_POINTS, Neighbours, fit_neighbours
from bayeslogit.evaluate.pooling import Fold, reference_rows
from bayeslogit.evaluate.ranking import ALIKE, Entry, Ranking, Scored, rank
from bayeslogit.evaluate.splits import MAX_TRIALS, Units, held_out, whole_counts
from bayeslogit.evaluate.tallies import cell_counts
from bayeslogit.families import FAMILIES, AnyFamily, Options, choose_family, with_groups
from bayeslogit.families.grouped import GROUPED
from bayeslogit.families.working import refuse_remote
from bayeslogit.imputation.covariates import CovariateModel
from bayeslogit.interpret.population import class_weights, in_the_sample, known_shares
from bayeslogit.interpret.predictions import log_mean_proba, over_gaps
from bayeslogit.interpret.wording import series
from bayeslogit.model import Fitted
from bayeslogit.model.fitting import maximised, with_posterior
from bayeslogit.model.imputing import for_a_fold, with_imputations
from bayeslogit.posterior.draws import Sampling
from bayeslogit.progress import progress

BASELINE = "knn"
SCORING_DRAWS = 1000
LEAST_GROUPS = 3

type Answers = dict[str, Fold | None]  # by method; None where it has no answer to be trusted


class WholeGroups(NamedTuple):
    """A factor whose groups are held out whole, or a survey's clusters."""

    name: str
    units: Units
    factors: list[str]  # it and those within it, whose groups are then new
    kind: str = "group"

    @property
    def n_groups(self) -> int:
        return int(self.units.max()) + 1

    @property
    def each(self) -> str:
        return f"{self.kind} of {self.name}" if self.name else "row"

    @property
    def source(self) -> str:
        return f"held-out {self.kind}s of {self.name}" if self.name else "held-out rows"

    @staticmethod
    def of(table: Table, name: str | None = None) -> "WholeGroups":
        """By default, the formula's first that lies within no other."""
        if survey := table.spec.survey:
            return WholeGroups(
                survey.clusters or "", np.unique(table.sample.clusters, return_inverse=True)[1], [], "cluster"
            )
        outer = groups.outer_factors(table.spec, table.sample)
        name = name or next(name for name in outer if len(outer[name]) == min(map(len, outer.values())))
        found = WholeGroups(name, groups.codes(table.sample, name), [x for x in outer if name in outer[x]])
        if found.n_groups < LEAST_GROUPS:
            raise InputError(
                f"With one of the {found.n_groups} groups of '{name}' held out, no spread could be learnt."
            )
        return found


def contenders_named(
    models: Sequence[str] | str, classes: int, link: str, matched: bool = False
) -> dict[str, AnyFamily | None]:
    """With over two classes, "logistic" gives way to softmax. The link applies to it alone."""
    chosen: dict[str, AnyFamily | None] = {}
    for model in [models] if isinstance(models, str) else models:
        if (name := str(model).lower()) not in (*FAMILIES, BASELINE):
            raise unknown("model", model, [*FAMILIES, BASELINE])
        family = choose_family("auto", classes, link, matched) if name == "logistic" else FAMILIES.get(name)
        chosen[family.name if family else name] = family
    if not chosen:
        raise InputError("models= is empty. Name at least one.")
    return chosen


def _check(table: Table, folds: object) -> None:
    refuse_remote(table, "Cross-validation")
    units = whole_counts(table.sample.counts).sum(axis=0)
    if not isinstance(folds, Integral) or not 2 <= int(folds) <= min(int(units.sum()), 1000):
        raise InputError(f"folds is {folds!r}. Give a whole number from 2 to {min(units.sum(), 1000):,.0f}.")
    if units.min() < 2:
        outcome = table.spec.outcome
        raise InputError(
            f"'{outcome.name}' is '{outcome.classes[units.argmin()]}' only once, so one fold couldn't learn it. "
            "Merge it with another, or leave its row out."
        )
    if units.max() >= MAX_TRIALS:
        raise InputError("Folds can split at most a billion trials of a class.")


def _plain_regression(table: Table) -> AnyFamily:
    """Softmax takes no offset, and no groups."""
    ranked = len(table.totals) > 2 and bool(table.spec.offsets or table.spec.groups)
    return with_groups(choose_family("ordinal" if ranked else "auto", len(table.totals)), table.spec)


class Split(NamedTuple):
    held: Array  # counts
    training: Table  # with gaps, several completions in one
    single: Table  # one completion
    covariates: CovariateModel | None  # for the held-out rows' gaps


def each_fold(
    table: Table, folds: int, rng: Generator, units: Units | None, family: AnyFamily | None
) -> Iterator[Split]:
    """Any gaps are imputed within the fold, so as to agree with this family."""
    for held in held_out(table.sample.counts, folds, rng, units):
        if not (training := table.with_counts(table.sample.counts - held)).totals.all():
            raise InputError("One fold holds every row of a class, so the others can't learn it. Use more folds.")
        if table.gaps:  # with numbers of its own, so that the folds are the same with gaps or without
            yield Split(held, *for_a_fold(training, family or _plain_regression(table), np.random.default_rng(0)))
        else:
            yield Split(held, training, training, None)


def _dependence(table: Table, folds: int) -> Dependence:
    """Judged by the plain regression. Units stay whole only if there are enough to learn the model without some."""
    table = table.with_rows(filled_at_random(table.spec, table.sample)) if table.gaps else table
    block, columns = table.sample, len(table.spec.columns)
    batched, copied = batches(block, table.spec.outcome), copies(block, columns)
    if batched is None and copied is None:
        return Dependence()
    mle = maximised(table, _plain_regression(table), Options())
    if mle.estimate.parameters is None:
        return Dependence()
    found = dependence(
        block, np.exp(log_mean_proba(mle.model, mle.estimate.parameters[None], block)), columns, batched, copied
    )
    if found.units is None:
        return found
    with_each_class = min(len(np.unique(found.units[trials > 0])) for trials in block.counts.T)
    enough = found.units.max() + 1 >= max(folds, 2 * columns) and with_each_class > 1
    return found if enough else found._replace(units=None)


def scored_fold(fit: Fitted | Neighbours, table: Table, split: Split, new: Collection[str]) -> Fold:
    """Of a fold's cells and of the reference rows, as probabilities for a row of this sample. The groups of the `new`
    factors are taken to be unknown."""

    def log_proba(rows: RowBlock) -> Array:
        if isinstance(fit, Neighbours):
            return over_gaps(split.covariates, lambda x: fit.log_proba(table.spec.design(x.values, len(x))), rows)
        weights, draws = class_weights(known_shares(fit), table.totals), fit.draws_with_effects(SCORING_DRAWS)
        model = replace(fit.model, covariate_model=split.covariates)
        return in_the_sample(log_mean_proba(model, draws, groups.as_new(rows, new)), weights)

    tested = table.sample.take(np.nonzero(split.held)[0])
    return Fold(log_proba(tested), cell_counts(split.held), log_proba(reference_rows(table.sample)))


def _score(fit: Fitted | Neighbours, table: Table, split: Split, new: Collection[str]) -> Answers:
    fold = partial(scored_fold, table=table, split=split, new=new)
    if isinstance(fit, Neighbours):
        return {"": fold(fit)}
    return {
        "mle": fold(fit.without_posterior()) if fit.estimate.exists else None,
        "posterior": fold(fit) if fit.trusted else None,
    }


def _whole_fits(
    table: Table, contenders: dict[str, AnyFamily | None], options: Options, sampling: Sampling, independent: bool
) -> dict[str, Fitted | Neighbours]:
    if table.gaps:  # only regressions pool their imputations
        usable = {name: x for name, x in contenders.items() if x and not x.generative}
        tables = {name: table if name in GROUPED else table.without_groups() for name in usable}
        return {
            name: with_imputations(tables[name], with_groups(family, tables[name].spec), sampling, sampling.seed)
            for name, family in usable.items()
        }
    return {name: _fit(family, table, options, sampling, independent) for name, family in contenders.items()}


def _fit(
    family: AnyFamily | None, table: Table, options: Options, sampling: Sampling, independent: bool
) -> Fitted | Neighbours:
    """`prior=` is for regressions, and `covariance=` and `shares=` for generative models."""
    if family is None and table.spec.offsets:
        raise InputError("KNN has no linear predictor to add an offset to.")
    if family is None:
        return fit_neighbours(table.spec.design(table.sample.values, table.n_rows), table.sample.counts, independent)
    table = (table if family.name in GROUPED else table.without_groups()).without_design()
    mle = maximised(table, with_groups(family, table.spec), options if family.generative else Options())
    return with_posterior(mle, replace(sampling, prior=None) if family.generative else sampling)


def pooled(folds: list[Fold]) -> Scored:
    log_proba, counts = np.concatenate([fold.held for fold in folds]), np.concatenate([fold.counts for fold in folds])
    common = np.log(np.mean([np.exp(fold.reference) for fold in folds], axis=0).clip(1e-300))
    return Scored(log_proba, log_proba[counts > 0], folds, common)


def _entries(model: str, by_fold: list[Answers], notices: list[Notice]) -> Iterator[Entry]:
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
            None if missing else pooled(scored),
            {"model": model, "method": method or model, **counts},
        )


def cross_validate(
    table: Table, models: Sequence[str] | str, folds: int, options: Options, sampling: Sampling, link: str
) -> Ranking:
    _check(table, folds)
    contenders, notices = contenders_named(models, len(table.totals), link), list(table.notices)
    whole = WholeGroups.of(table) if table.spec.groups or table.spec.survey else None
    tied, by_design = Dependence(whole.units) if whole else _dependence(table, folds), options.shares is not None
    if whole:
        folds = min(folds, whole.n_groups)
        if blind := [name for name in contenders if table.spec.groups and name not in GROUPED]:
            message = (
                f"{series(blind)} can't have group effects, so {'they are' if blind[1:] else 'it is'} fitted without."
            )
            notices.append(Notice("without_groups", message))
    independent = tied.units is None
    notices += [*tied.notices, *[ALIKE] * by_design]
    scores: dict[str, list[Answers]] = {name: [] for name in contenders}
    rng, counts, rows, refusals = np.random.default_rng(sampling.seed), [], [], {}
    with progress("Cross-validating", folds) as reach:
        for fold, split in enumerate(each_fold(table, folds, rng, tied.units, None), 1):
            counts.append(cell_counts(split.held))
            rows.append(np.nonzero(split.held)[0])
            each = replace(sampling, seed=int(rng.integers(2**31)))
            for name, family in list(contenders.items()):
                try:  # a row's other completions would be its nearest neighbours
                    fit = _fit(family, split.training if family else split.single, options, each, independent)
                    scores[name].append(_score(fit, table, split, whole.factors if whole else ()))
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
    source, units = (whole.source, whole.units[np.concatenate(rows)]) if whole else ("held-out rows", None)
    ranked, winner, verdict, evaluations = rank(
        entries, np.concatenate(counts), table, source, tied.factor, by_design, units
    )
    together = (
        "" if independent else f" that keeps {f'each {whole.each}' if whole else 'dependent observations'} together"
    )
    within = ", imputing within folds" * bool(table.gaps)
    method = f"{folds}-fold stratified cross-validation{together}{within}, seed {sampling.seed}"
    trusted = all(notice.code != "diagnostics" for notice in notices)
    fits = partial(_whole_fits, table, contenders, options, sampling, independent)
    return Ranking(ranked, winner, verdict, method, evaluations, tuple(notices), table, trusted, fits)
