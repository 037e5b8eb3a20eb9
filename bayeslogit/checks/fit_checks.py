"""Predictive checks that a model of classes can fail, each as a verdict in words."""

from dataclasses import dataclass

import numpy as np

from bayeslogit.checks.influence import STANDS_OUT, influential_rows
from bayeslogit.checks.normality import normal_effects
from bayeslogit.checks.residuals import Rates, Residuals, residuals
from bayeslogit.data.merging import patterns
from bayeslogit.errors import Check, InputError
from bayeslogit.evaluate.dependence import COPIED, WEIGHTED, batches, pearson
from bayeslogit.evaluate.splits import Units
from bayeslogit.families.grouped import GROUPED
from bayeslogit.interpret.predictor_values import is_discrete
from bayeslogit.interpret.wording import number, series
from bayeslogit.model import Fitted
from bayeslogit.posterior.walls import wild_value

__all__ = ["checks", "influential_rows", "residuals"]

LEVEL = 0.005  # of each check, shared among its groupings
MATTERS = 0.03  # misfit in log-odds, so about 3% in the odds, that is too small to act on however sure
DISPERSED = 1.2  # a ratio of variances, either way, from which intervals are off by about a tenth
TINY = "So many observations show a misfit {}, but it's only about {:.1%} in the odds."


@dataclass(frozen=True)
class Misfit(Check):
    """A failed check of the rates."""

    places: tuple[tuple[str, ...], ...]  # the predictors that make each grouping at fault


def _verdict(name: str, tables: list[Rates], tried: int, untested: str, passed: str, where: str, failed: str) -> Check:
    """`where` has a place for the groupings at fault, and `failed` one for that."""
    if not (tables := [one for one in tables if len(one.table) > 1]):
        return Check(name, None, untested)
    clear = sorted((one for one in tables if one.chance < LEVEL / tried), key=lambda one: (one.chance, -one.size))
    large = [one for one in clear if one.size > MATTERS]
    place = where.format(series(dict.fromkeys(one.name for one in large or clear)))
    if large:
        return Misfit(name, False, failed.format(place), tuple(dict.fromkeys(one.predictors for one in large)))
    return Check(name, True, TINY.format(place, max(0.001, *(one.size for one in clear))) if clear else passed)


def _calibration(found: Residuals) -> Check:
    return _verdict(
        "LOO calibration",
        found.calibration,
        len(found.calibration),
        "Every row gets the same probability.",
        "Left-out probabilities agree with the observed rates within chance, from the lowest to the highest.",
        "in some ranges of probability",
        "Left-out probabilities miss the observed rates {}. Don't use them as risks until that is mended.",
    )


def _binned(found: Residuals) -> Check:
    remedy = (
        "A transformation may help, or a regression with a curve."
        if found.fit.family.generative
        else "Try a curve, such as cr(x, df=4), a polynomial or a logarithm."
    )
    return _verdict(
        "Binned residuals",
        found.along_predictors,
        len(found.along_predictors),
        "The model has no numeric predictor to bin.",
        "Residuals show no pattern beyond chance along any numeric predictor.",
        "along {}",
        "Residuals follow a pattern {}. " + remedy,
    )


def _groups(found: Residuals) -> Check:
    remedy = (
        "A regression with an interaction may fit better." if found.fit.family.generative else "Try an interaction."
    )
    if any(notice.code == "proportional_odds" for notice in found.fit.notices):
        remedy = "The likely cause is that the odds aren't proportional."
    levels = any(is_discrete(found.fit.covariates, name) for name in found.parts)
    tried = ["by level"] * levels + ["in every pair of predictors"] * (len(found.parts) > 1)
    return _verdict(
        "Rates by group",
        found.by_group,
        found.n_groupings,
        "The model has no levels, or pairs of predictors, to compare.",
        f"Observed rates agree with the model's within chance, {series(tried)}.",
        "in groups of {}",
        "Observed rates differ from the model's {}. " + remedy,
    )


def _dispersion(found: Residuals, units: Units) -> Check:
    name, left = "Overdispersion", found.left
    proba = np.zeros_like(left.block.counts)
    proba[left.row] = found.fitted
    spec = found.fit.spec
    if any(len(levels) > units.max() for levels in spec.levels.values()):
        return Check(name, None, "Each row has an effect of its own, which takes up any overdispersion.")
    # Groups' effects use up some of the scatter too.
    spread = pearson(left.block, units, proba, round(left.n_parameters(1, None)) if spec.groups else len(spec.columns))
    if np.isnan(spread.ratio):
        return Check(name, None, "Too few rows have several trials, beyond those that the coefficients use up.")
    ratio = f"Counts vary {number(spread.ratio, 2, [1])} times as much as independent trials would"
    if LEVEL < spread.chance_of_more < 1 - LEVEL:
        return Check(name, True, f"{ratio}, which is within chance for so many rows.")
    if spread.ratio > DISPERSED:
        cause = "Trials within a row may not be independent, or a term is missing."
        if found.fit.family.name in GROUPED:
            cause += " To allow for that, number the rows in a column, such as batch, and add (1 | batch)."
        return Check(name, False, f"{ratio}, so the intervals for odds ratios and risks are too narrow. {cause}")
    if spread.ratio < 1 and spec.groups:
        return Check(name, True, f"{ratio}, once each group has its own effect.")
    if spread.ratio < 1 / DISPERSED:
        cause = "The counts may have been smoothed, rounded or fixed by design, and then the intervals are too wide."
        return Check(name, False, f"{ratio}: too little for chance. {cause}")
    return Check(name, True, f"{ratio}. That is more than chance explains, but it changes intervals by under a tenth.")


def _copies(found: Residuals) -> Check:
    _, factor, cause = found.left.dependence
    remedy = (
        "If each is one case entered again, keep one of them; if they are visits of one person, add (1 | person)."
        if cause == COPIED
        else "They should be frequencies."
    )
    return Check(
        "Repeated rows", False, f"{cause}, so intervals are about {number(factor**0.5, 2)} times too narrow. {remedy}"
    )


def _influence(fit: Fitted) -> Check:
    if (rows := influential_rows(fit)).empty:
        return Check("Influential rows", True, "No single row stands out for how far it moves the posterior.")
    wild = wild_value(fit.training("A check").table)
    return Check(
        "Influential rows",
        False,
        f"{len(rows):,} {'row has' if len(rows) == 1 else 'rows have'} outsized influence: leaving one out moves the "
        f"posterior by up to about {number(rows['influence'].iloc[0], 2)} standard deviations. "
        f"{wild or 'Check them for errors.'} In Python, fit.influential_rows() lists them.",
    )


def _influence_of_sets(fit: Fitted) -> Check:
    if fit.facts.n_sets <= STANDS_OUT**2:  # none can then be so many times the typical one
        return Check("Influential sets", None, "There are too few sets for one to stand out.")
    if (rows := influential_rows(fit)).empty:
        return Check("Influential sets", True, "No single set stands out for how far it moves the posterior.")
    return Check(
        "Influential sets",
        False,
        f"Leaving out one set moves the posterior by up to about {number(rows['influence'].iloc[0], 2)} standard "
        f"deviations. {wild_value(fit.training('A check').table) or 'Check such sets for errors.'} In Python, "
        "fit.influential_rows() lists their rows.",
    )


def _is_saturated(found: Residuals) -> bool:
    fit, block = found.fit, found.left.block
    return not fit.family.generative and bool(patterns(block).max() < fit.model.standardisation.kept.sum())


def checks(fit: Fitted) -> list[Check]:
    if not fit.trusted:
        raise InputError(f"Predictive checks need a posterior that can be trusted. {fit.notices[0]}")
    found = residuals(fit)
    if not fit.family.scores_rows:
        return [_binned(found), _groups(found), _influence_of_sets(fit)]
    if fit.spec.survey:
        message = "This rests on leaving out single rows, so it's withheld for a survey or clusters."
        withheld = (Check(name, None, message) for name in ("LOO calibration", "Influential rows"))
        return [_binned(found), _groups(found), *withheld, *fit.estimate.checks]
    tied, batched = found.left.dependence, batches(found.left.block, fit.spec.outcome)
    if tied.cause in (COPIED, WEIGHTED) and tied.factor > DISPERSED and not fit.spec.outcome.trials:
        spread = [_copies(found)]
    else:
        spread = [] if batched is None else [_dispersion(found, batched)]
    of_fit = [_calibration(found), _binned(found), _groups(found)]
    if _is_saturated(found):
        untested = "The model has a coefficient for each combination of the predictors, so it can't miss."
        of_fit = [Check(one.name, None, untested) if one.ok else one for one in of_fit]
    return [
        *of_fit,
        *spread,
        *([normal_effects(fit)] if fit.spec.groups else []),
        _influence(fit),
        *fit.estimate.checks,
    ]
