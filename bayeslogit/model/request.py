"""What a user asks for becomes a fit."""

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path

from bayeslogit import labels
from bayeslogit.blocks import one_blas_thread
from bayeslogit.data import Outcome, Table, prepare
from bayeslogit.data.copies import completed_copies, is_copies
from bayeslogit.data.missing import GivenTokens
from bayeslogit.data.survey import Survey, as_survey
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.families import Options, Ratios, choose_family, with_groups
from bayeslogit.imputation.covariates import CovariateModel
from bayeslogit.labels import Label
from bayeslogit.model import imputing, pooling
from bayeslogit.model.fitted import Fitted, Preferences
from bayeslogit.model.fitting import maximised, with_posterior
from bayeslogit.model.unmodelled import unmodelled_groups
from bayeslogit.posterior.draws import Sampling
from bayeslogit.reading import File
from bayeslogit.reading.source import Data

type Shares = Mapping[Label, float] | None

LEAST_IMPUTATIONS, MAX_IMPUTATIONS = 20, 100_000
CASE_CONTROL = Notice(
    "case_control",
    "The sample is case-control: odds ratios hold, but intercepts and probabilities aren't absolute risks.",
)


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
    missing: str = "drop"
    auxiliary: Sequence[str] | None = None
    imputations: int | None = None
    seed: int = 0  # of an MLE's imputations

    def __post_init__(self) -> None:
        Sampling(seed=self.seed)  # checks it
        if self.imputations is None:
            return
        if self.missing != "impute":
            raise InputError('imputations= goes with missing="impute".')
        if not isinstance(self.imputations, Integral) or not LEAST_IMPUTATIONS <= self.imputations <= MAX_IMPUTATIONS:
            raise InputError(
                f"imputations is {self.imputations!r}. Give a whole number from {LEAST_IMPUTATIONS} to "
                f"{MAX_IMPUTATIONS:,}, or leave it out to have it chosen."
            )

    def table(self, formula: str, data: Data) -> Table:
        return prepare(
            formula, data,
            event=self.event, reference=self.reference, order=self.order, trials=self.trials, weights=self.weights,
            matched=self.matched, survey=as_survey(self.survey, self.clusters), na_values=self.na_values,
            missing=self.missing, auxiliary=self.auxiliary,
        )  # fmt: skip

    def options(self, table: Table) -> Options:
        return Options(self.covariance, known_shares(self.shares, table.spec.outcome))

    def as_source(self) -> dict[str, str]:
        """Those that weren't left at their defaults."""
        typed = {one.name: (repr(getattr(self, one.name)), repr(one.default)) for one in fields(self)}
        return {name: given for name, (given, default) in typed.items() if given != default}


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
    if (request.missing == "impute" or is_copies(data)) and (family.generative or request.matched):
        raise InputError(
            f"Imputations are for logistic, softmax and ordinal regression, and not for "
            f"{'matched sets' if request.matched else family.title}. Fit one table, and its rows with gaps are dropped."
        )
    tables = completed_copies(data, partial(request.table, formula)) if is_copies(data) else []
    table = tables[0] if tables else request.table(formula, data)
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
    if table.gaps:
        fit = imputing.with_imputations(
            table, family, sampling, sampling.seed if sampling else request.seed, request.imputations
        )
    elif tables:
        fit = imputing.over_copies(tables, family, sampling)
    else:
        fit = maximised(table, family, options)
        if table.imputes:  # new rows may still have gaps
            fit = replace(fit, model=replace(fit.model, covariate_model=CovariateModel.of(table, [table.sample])))
    case_control = bool(request.case_control) and family.scores_rows
    call = replace(request, model=family.name, link="logit").as_source() | _reading_call(data, table.source)
    notices = (*fit.study.notices, *[CASE_CONTROL] * case_control, *_order_notices(request, table))
    with one_blas_thread:
        one = pooling.on_one_table(fit)
        checked = family.checked(one.training("A fit").problem, replace(one.estimate, notices=()))
        estimate = replace(fit.estimate, checks=checked.checks, notices=fit.estimate.notices + checked.notices)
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
    return with_posterior(fit, sampling) if sampling and not fit.posterior else fit


def new_seed(seed: int | None) -> int:
    """An unseeded fit gets a seed all the same, so that its report can say how to repeat it."""
    return secrets.randbelow(2**31) if seed is None else seed
