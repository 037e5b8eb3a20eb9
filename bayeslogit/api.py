"""The functions that users start from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bayeslogit import storage
from bayeslogit.comparisons import Comparison
from bayeslogit.data.copies import is_copies
from bayeslogit.data.missing import GivenTokens
from bayeslogit.data.survey import Survey
from bayeslogit.errors import InputError
from bayeslogit.evaluate import folds as folding
from bayeslogit.evaluate import matched as matched_sets
from bayeslogit.evaluate import refits
from bayeslogit.evaluate.advice import advice, nested_tests
from bayeslogit.evaluate.ranking import by_loo
from bayeslogit.labels import Label
from bayeslogit.model.request import Arguments, Shares, fit_model, new_seed, origin_of
from bayeslogit.outputs import Destination
from bayeslogit.posterior.draws import Sampling
from bayeslogit.posterior.priors import GivenPrior
from bayeslogit.reading.source import Data
from bayeslogit.results import MLE, Fit, Result


def mle(
    formula: str,
    data: Data,
    *,
    model: str = "auto",
    link: str = "logit",
    event: Label | None = None,
    reference: Mapping[str, Label] | None = None,
    order: Sequence[Label] | None = None,
    trials: str | None = None,
    weights: str | None = None,
    matched: str | None = None,
    survey: Survey | None = None,
    clusters: str | None = None,
    na_values: GivenTokens = None,
    missing: str = "drop",
    auxiliary: Sequence[str] | None = None,
    imputations: int | None = None,
    covariance: str = "mle",
    shares: Shares = None,
    case_control: bool = False,
    seed: int = 0,
) -> MLE:
    """Fit by maximum likelihood alone. PyMC isn't imported.

    Parameters
    ----------
    formula
        R-style, such as `"low ~ age + smoke * race"`.
    data
        A path, a pandas, polars or Dask frame, or a dict of arrays. Or a list of those: copies of one table that were
        imputed elsewhere, whose results are pooled.
    model
        "logistic", "softmax", "ordinal", "lda" or "qda". "auto" is logistic for two classes or a given `event`, else
        softmax.
    link
        For two classes: "logit", "probit" or "cloglog". The last two give odds ratios averaged over the rows.
    event
        The outcome whose odds are modelled. With over two classes, it's set against the rest.
    reference
        The reference level by column, the outcome's included.
    order
        The classes from lowest to highest, unless numbers, codes or an ordered categorical give that.
    trials
        The column of trials, when the outcome counts successes.
    weights
        The column of frequencies. If they aren't whole numbers, they are taken as sampling weights.
    matched
        The column of matched sets, for the exact conditional likelihood.
    survey
        A `bl.Survey`: sampling weights, strata, clusters and a subset, for design-based uncertainty.
    clusters
        The column of clusters, such as patients. It's the same as a survey with those alone.
    na_values
        The tokens that mean missing, in place of the default ones; or a dict of further ones by column.
    missing
        "drop" leaves out the rows with a gap in a predictor. "impute" keeps them, and pools over imputations.
    auxiliary
        Columns that aren't in the model, but help to impute.
    imputations
        How many to make. By default, enough to keep their Monte Carlo error near a fortieth of a standard error.
    covariance
        For LDA and QDA: "mle" divides by n, and "unbiased" by the degrees of freedom.
    shares
        For LDA and QDA: known class shares, for a sample that was balanced by design.
    case_control
        The sample fixed the share of events by design, so absolute risks are withheld.
    seed
        The same seed gives the same imputations.
    """
    request = Arguments(
        model=model, link=link, event=event, reference=reference, order=order, trials=trials, weights=weights,
        matched=matched, survey=survey, clusters=clusters, na_values=na_values, missing=missing, auxiliary=auxiliary,
        covariance=covariance, shares=shares, case_control=case_control, imputations=imputations, seed=seed,
    )  # fmt: skip
    return MLE(fit_model(formula, data, request, None))


def fit(
    formula: str,
    data: Data,
    *,
    model: str = "auto",
    link: str = "logit",
    event: Label | None = None,
    reference: Mapping[str, Label] | None = None,
    order: Sequence[Label] | None = None,
    trials: str | None = None,
    weights: str | None = None,
    matched: str | None = None,
    survey: Survey | None = None,
    clusters: str | None = None,
    na_values: GivenTokens = None,
    missing: str = "drop",
    auxiliary: Sequence[str] | None = None,
    imputations: int | None = None,
    covariance: str = "mle",
    shares: Shares = None,
    case_control: bool = False,
    prior: GivenPrior = None,
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
) -> Fit:
    """Fit by maximum likelihood and in PyMC, and check the draws.

    Parameters
    ----------
    formula, data, model, link, event, reference, order, trials, weights, matched, survey, clusters, na_values
        As in `mle`.
    missing, auxiliary, imputations, covariance, shares, case_control
        As in `mle`.
    prior
        For regressions: one of `bl.priors`, a PyMC distribution from `.dist()`, or a dict of those by coefficient.
    sampler
        "auto" takes the quickest exact route; "nuts" insists on NUTS.
    draws
        Draws in each chain. A fit that fails its diagnostics may take up to four times as many.
    chains
        The number of chains.
    seed
        The same seed gives the same draws and imputations.
    """
    sampling = Sampling(prior, sampler, draws, chains, new_seed(seed))
    request = Arguments(
        model=model, link=link, event=event, reference=reference, order=order, trials=trials, weights=weights,
        matched=matched, survey=survey, clusters=clusters, na_values=na_values, missing=missing, auxiliary=auxiliary,
        covariance=covariance, shares=shares, case_control=case_control, imputations=imputations,
    )  # fmt: skip
    return Fit(fit_model(formula, data, request, sampling))


def load(path: Destination) -> Fit | MLE:
    """Open a saved `Fit` or `MLE`. It predicts as the original did, and PyMC isn't imported.

    Parameters
    ----------
    path
        A file that `.save` or `--save` wrote.
    """
    fitted = storage.load(path)
    return Fit(fitted) if fitted.posterior else MLE(fitted)


def compare(fits: Mapping[str, Result]) -> Comparison:
    """Rank fits of the same outcome on the same rows by leave-one-out log p(y | x), and test any that are nested.

    MLEs, surveys and fits with imputations are ranked by five folds instead.

    Parameters
    ----------
    fits
        Two or more, by the names that the ranking should give them.
    """
    if not isinstance(fits, Mapping) or not all(isinstance(one, Result) for one in fits.values()):
        raise InputError('bl.compare takes fits by name, as in {"small": fit, "large": other}.')
    each = {str(name): one._fitted for name, one in fits.items()}
    refitted = not all(fitted.has_one_likelihood and fitted.posterior for fitted in each.values())
    by_sets = any(fitted.spec.matched for fitted in each.values())
    ranking = (matched_sets.by_loo if by_sets else refits.compare if refitted else by_loo)(each)
    sizes = {name: fitted.estimate.n_parameters for name, fitted in each.items()}
    ranking = replace(ranking, advice=advice(ranking, sizes), tests=nested_tests(each))
    return Comparison(ranking, [fitted.origin for fitted in each.values()])


def cross_validate(
    formula: str,
    data: Data,
    models: Sequence[str] | None = None,
    folds: int = 10,
    seed: int | None = None,
    *,
    link: str = "logit",
    event: Label | None = None,
    reference: Mapping[str, Label] | None = None,
    order: Sequence[Label] | None = None,
    trials: str | None = None,
    weights: str | None = None,
    matched: str | None = None,
    survey: Survey | None = None,
    clusters: str | None = None,
    na_values: GivenTokens = None,
    missing: str = "drop",
    auxiliary: Sequence[str] | None = None,
    covariance: str = "mle",
    shares: Shares = None,
    prior: GivenPrior = None,
    draws: int = 1000,
    chains: int = 4,
) -> Comparison:
    """Score each model's MLE and posterior on the same stratified folds, and rank them by log loss.

    Parameters
    ----------
    formula, data
        As in `mle`.
    models
        By default "logistic", "lda", "qda" and "knn"; and "ordinal" where `order` is given, or over two classes have an
        offset. With over two classes, "logistic" stands for softmax.
    folds
        How many. Groups, clusters and matched sets are held out whole.
    seed
        The same seed gives the same folds and draws.
    link, event, reference, order, trials, weights, matched, survey, clusters, na_values, missing, auxiliary
        As in `mle`.
    covariance, shares, prior, draws, chains
        As in `fit`.
    """
    sampling = Sampling(prior, "auto", draws, chains, new_seed(seed))
    request = Arguments(
        event=event, reference=reference, order=order, trials=trials, weights=weights,
        matched=matched, survey=survey, clusters=clusters, na_values=na_values, missing=missing, auxiliary=auxiliary,
        covariance=covariance, shares=shares,
    )  # fmt: skip
    if is_copies(data):
        raise InputError(refits.IMPUTED_ELSEWHERE)
    table = request.table(formula, data)
    options = request.options(table)
    if models is None:
        ordinal = len(table.totals) > 2 and bool(order is not None or table.spec.offsets)
        models = ("logistic", *["ordinal"] * ordinal, "lda", "qda", "knn")
    scheme = matched_sets if matched else folding
    ranking = scheme.cross_validate(table, models, folds, options, sampling, link)
    return Comparison(replace(ranking, advice=advice(ranking, {})), [origin_of(data)])
