"""A family and data become a fit. Refits on other rows or terms start from one."""

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from pathlib import Path

import numpy as np

from bayeslogit import labels
from bayeslogit.blocks import Array, one_blas_thread
from bayeslogit.data import Outcome, RowBlock, Table, groups, prepare
from bayeslogit.data.missing import GivenTokens
from bayeslogit.data.survey import Survey, as_survey
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.families import AnyFamily, Options, Ratios, choose_family, surveyed, with_groups
from bayeslogit.families.rowwise import Rowwise
from bayeslogit.labels import Label
from bayeslogit.likelihood import binomial
from bayeslogit.model.fitted import Facts, Fitted, Preferences, Study, SurveyFacts, TrainingData
from bayeslogit.model.inference import Bayesian, Profile, Sandwich, Wald
from bayeslogit.model.model import Model
from bayeslogit.model.unmodelled import unmodelled_groups
from bayeslogit.posterior.draws import Sampling
from bayeslogit.reading import File
from bayeslogit.reading.source import Data

type Shares = Mapping[Label, float] | None

CASE_CONTROL = Notice(
    "case_control",
    "The sample is case-control: odds ratios hold, but intercepts and probabilities aren't absolute risks.",
)
MANY_LEVELS, THIN_REFERENCE = 5, 100  # with more levels and fewer observations, the reference may be an accident


@dataclass(frozen=True)
class Arguments:
    """The arguments of `bl.mle` after the formula and the data."""

    model: str = "auto"
    link: str = "logit"
    event: Label | None = None
    reference: Mapping[str, Label] | None = None
    order: Sequence[Label] | None = None
    trials: str | None = None
    weights: str | None = None
    matched: str | None = None
    survey: Survey | None = None
    clusters: str | None = None
    na_values: GivenTokens = None
    covariance: str = "mle"
    shares: Shares = None
    case_control: bool = False

    def table(self, formula: str, data: Data) -> Table:
        return prepare(
            formula, data,
            event=self.event, reference=self.reference, order=self.order, trials=self.trials, weights=self.weights,
            matched=self.matched, survey=as_survey(self.survey, self.clusters), na_values=self.na_values,
        )  # fmt: skip

    def options(self, table: Table) -> Options:
        return Options(self.covariance, known_shares(self.shares, table.spec.outcome))

    def as_source(self) -> dict[str, str]:
        """Those that weren't left at their defaults."""
        typed = {one.name: (repr(getattr(self, one.name)), repr(one.default)) for one in fields(self)}
        return {name: given for name, (given, default) in typed.items() if given != default}


def _row_constants(block: RowBlock) -> Array:
    mixed = block.take((block.counts > 0).all(axis=1))
    repeats = 1 if mixed.repeats is None else mixed.repeats
    choices = repeats * binomial.log_choose(mixed.trials / repeats, mixed.counts[:, 1] / repeats)
    return np.array([choices.sum(), (mixed.counts * np.log(mixed.counts / mixed.trials[:, None])).sum()])


def _survey_facts(table: Table) -> SurveyFacts | None:
    if table.strata is None:
        return None
    observed, weighted = table.sample.observed, table.sample.trials
    effective = float(weighted.sum() ** 2 / (weighted**2 / observed.sum(axis=1)).sum())
    return SurveyFacts(int(table.strata.max()) + 1, len(table.strata), tuple(observed.sum(axis=0).tolist()), effective)


def _facts(table: Table) -> Facts:
    constants = table.blocks.total(_row_constants) if table.spec.outcome.trials else np.zeros(2)
    log_choose, saturated = constants.tolist()
    n_sets = len(np.unique(table.sample.structure.get("set", ())))
    if n_sets and table.totals.sum() > table.n_rows:
        saturated = np.nan  # given a set's total, no model fits its counts exactly
    totals = tuple(table.totals.tolist())
    n_groups = {name: int(groups.codes(table.sample, name).max()) + 1 for name in table.spec.levels}
    return Facts(
        table.n_rows, table.n_read, table.dropped, totals, table.source, log_choose, saturated, n_sets,
        table.mean_offset, n_groups, groups.outer_factors(table.spec, table.sample), _survey_facts(table),
    )  # fmt: skip


def known_shares(shares: Shares, outcome: Outcome) -> tuple[float, ...] | None:
    """`shares=` in the order of the classes."""
    if shares is None:
        return None
    example = f"Give a positive share for each of {listing(outcome.classes)}, with a sum of 1."
    if not isinstance(shares, Mapping) or not all(
        isinstance(share, Real) and float(share) > 0 for share in shares.values()
    ):
        raise InputError(f"shares= is {shares!r}. {example}")
    found = {labels.find(label, outcome.classes, f"class of '{outcome.name}' called"): s for label, s in shares.items()}
    total = sum(found.values())
    if len(found) != len(outcome.classes) or not abs(total - 1) <= 0.011:  # thirds get typed as 0.33
        raise InputError(f"shares= is {shares!r}. {example}")
    return tuple(float(found[k] / total) for k in range(len(found)))


def _thin_references(table: Table) -> Iterator[Notice]:
    """Among many levels, the alphabet can pick one against which every comparison is noisy."""
    for name, predictor in table.spec.predictors.items():
        if predictor.levels and len(predictor.levels) > MANY_LEVELS and not table.blocks.remote:
            trials = np.bincount(table.sample.values[name], table.sample.trials, len(predictor.levels))
            if trials[0] < min(trials.max() / 10, THIN_REFERENCE):
                yield Notice(
                    "small_reference",
                    f"The reference level of '{name}', '{predictor.levels[0]}', has only {trials[0]:,.0f} "
                    "observations, so every odds ratio against it is noisy. The commonest is "
                    f"'{predictor.levels[trials.argmax()]}': choose it with reference=.",
                )


@one_blas_thread
def maximised(table: Table, family: AnyFamily, options: Options) -> Fitted:
    problem = family.prepare(table, options)
    estimate, surface = family.maximise(problem)
    mle = Profile(estimate, surface) if surface else Wald(estimate)
    if table.spec.survey and isinstance(family, Rowwise):
        estimate = surveyed.design_based(family, problem, estimate)
        mle = Sandwich(estimate, estimate.design) if estimate.design else Wald(estimate)
    notices = (
        *table.notices,
        *family.aliasing_notices(table.spec, problem.standardisation),
        *_thin_references(table),
    )
    return Fitted(
        Model(family, table.spec, problem.standardisation),
        Study(_facts(table), table, notices),
        mle,
        training_data=TrainingData(problem, surface),
    )


@one_blas_thread
def with_posterior(fit: Fitted, sampling: Sampling) -> Fitted:
    training = fit.training("Sampling")
    posterior = fit.family.sample(training.problem, fit.estimate, sampling)
    if fit.spec.survey and isinstance(fit.family, Rowwise):
        posterior = surveyed.moved(fit.family, training.problem, posterior, sampling)
    return replace(fit, bayesian=Bayesian(posterior), training_data=replace(training, sampling=sampling))


def origin_of(data: Data) -> Path | None:
    return Path(data).expanduser().resolve() if isinstance(data, str | os.PathLike) else None


def _reading_call(data: Data, source: str | None) -> dict[str, str]:
    given = vars(data).items() if isinstance(data, File) else ()
    options = [f"{name}={value!r}" for name, value in given if name != "path" and value is not None]
    return {"data": f"bl.read({source!r}, {', '.join(options)})"} if options else {}


def _order_notices(request: Arguments, table: Table) -> Iterator[Notice]:
    outcome = table.spec.outcome
    if str(request.model).lower() == "auto" and outcome.order and len(outcome.classes) > 2:
        yield Notice(
            "ordered_outcome",
            f"Softmax regression takes no account of the order of '{outcome.name}'. If its classes are ranks, "
            'model="ordinal" gives one odds ratio for each predictor.',
        )


def fit_model(formula: str, data: Data, request: Arguments, sampling: Sampling | None) -> Fitted:
    family = choose_family(request.model, link=request.link)  # a misspelt name shouldn't wait for a large file
    if request.case_control and (family.ratios is Ratios.AVERAGED or family.cumulative):
        raise InputError(
            "A case-control sample keeps its odds ratios only under the logit link, and of one class against another. "
            f"So {family.title} would be wrong: use logistic or softmax regression."
        )
    table = request.table(formula, data)
    family = choose_family(request.model, len(table.totals), request.link, bool(request.matched))
    if table.spec.groups:
        family = with_groups(family, table.spec)
        if request.case_control:
            raise InputError(
                "Choosing rows by their outcome distorts the spread of groups, so case_control= is refused."
            )
    if request.case_control and table.spec.is_weighted:
        raise InputError(
            "Sampling weights already undo how cases were chosen. Leave out case_control=, or the weights."
        )
    options = request.options(table)
    if sampling:  # refuse what is too large before any work on it
        family.refuse(table.spec, options)
        family.lengths(table, sampling)
    fit, case_control = maximised(table, family, options), bool(request.case_control) and family.scores_rows
    call = replace(request, model=family.name, link="logit").as_source() | _reading_call(data, table.source)
    notices = (*fit.study.notices, *[CASE_CONTROL] * case_control, *_order_notices(request, table))
    with one_blas_thread:
        estimate = family.checked(fit.training("A fit").problem, fit.estimate)
        if check := unmodelled_groups(fit):
            said = () if check.ok else (Notice("unmodelled_groups", check.message),)
            estimate = replace(estimate, checks=(*estimate.checks, check), notices=estimate.notices + said)
    fit = replace(
        fit,
        model=replace(fit.model, case_control=case_control),
        study=replace(fit.study, notices=notices, call=call),
        mle=replace(fit.mle, estimate=estimate),
        preferences=Preferences(labels=table.titles),
        origin=origin_of(data),
    )
    return with_posterior(fit, sampling) if sampling else fit


def new_seed(seed: int | None) -> int:
    """An unseeded fit gets a seed all the same, so that its report can say how to repeat it."""
    return secrets.randbelow(2**31) if seed is None else seed


def refit(fit: Fitted, table: Table, sampling: Sampling | None) -> Fitted:
    """The same model on other rows or terms."""
    again = maximised(table, fit.family, fit.training("A refit").problem.options)
    return with_posterior(again, sampling) if sampling else again
