"""The first screen's account of what was found."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from bayeslogit.blocks import Array
from bayeslogit.interpret import journal, ratios, sentences
from bayeslogit.interpret.curvature import curvature
from bayeslogit.interpret.plan import Contrast
from bayeslogit.interpret.predictor_values import coded, grid, is_curved, is_discrete
from bayeslogit.interpret.wording import count, ratio_parts, series
from bayeslogit.model import Fitted
from bayeslogit.report.findings import FEW_LEVELS, HEADLINES, Findings

CLEAR, DRAWS, CURVE_POINTS = 0.05, 1000, 13


class Evidence(NamedTuple):
    """For one predictor: the chances of so much if it had no effect, and if that were the same in each stratum."""

    rows: list[int]  # of the odds ratios
    of_nothing: float
    of_sameness: float
    elsewhere: str = ""  # for a curve that none of those rows does justice to: where it moves most clearly


def _wald(draws: Array) -> Array:
    """The degrees of freedom and the statistic, that some quantities are all zero, from their draws."""
    if not (draws := draws[:, draws.std(axis=0) > 1e-12]).size:
        return np.zeros(2)
    draws = draws / draws.std(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(draws.T)))
    own = variances > 1e-3
    return np.array([own.sum(), ((draws.mean(axis=0) @ axes[:, own]) ** 2 / variances[own]).sum()])


def _chance(test: Array) -> float:
    return float(chdtrc(*test)) if (test > 0).all() else 1.0


def _is_finite(found: Findings, row: int) -> bool:
    return bool(0 < found.table.iloc[row][found.fit.headline.columns[0]] < np.inf)


def has_many_levels(fit: Fitted, name: str) -> bool:
    return len(fit.spec.predictors[name].levels or ()) > FEW_LEVELS + 1


def _bends(fit: Fitted, name: str) -> bool:
    return is_curved(fit.covariates, name) and not curvature(fit.covariates, name).stepped


def has_no_size(found: Findings, row: int) -> bool:
    """Its MLE is infinite, so any finite figure comes from the prior."""
    return found.table["mle"].iloc[row] in (0, np.inf)


def _along_a_curve(found: Findings, name: str, parameters: Array) -> tuple[float, str]:
    """A curve may be flat between the quartiles, and steep beyond them."""
    fit, plan = found.fit, found.plan
    first = next(one for one in found.compared if one.predictor == name)
    low, *_, high = points = grid(fit.covariates, name, CURVE_POINTS)
    digits = -int(np.floor(np.log10((high - low) / CURVE_POINTS / 2)))
    values = [x for x in (round(x, digits) for x in points) if low <= x <= high and x != plan.held[name]]
    stratum = tuple(pair for pair in first.stratum if pair[0] != name)
    contrasts = [Contrast(name, name, plan.held[name], x, stratum) for x in values]
    every = ratios.log_ratios(fit, contrasts, plan.held)
    with np.errstate(all="ignore"):
        draws = np.nan_to_num(every.quantity.at(parameters), posinf=0, neginf=0) * every.stated.ravel()
    clearest = int(np.argmax(np.abs(draws.mean(axis=0)) / np.maximum(draws.std(axis=0), 1e-12)))
    (k, at) = divmod(clearest, len(contrasts))
    row = every.only(at).table([""], "wald").assign(withheld="").iloc[k]
    said = sentences.ratio_sentence(fit, contrasts[at], 1 + k, row, found.naming, plan, brief=True)
    return _chance(_wald(draws)), f"The odds follow a curve along {found.naming.column(name)}. {said}"


def evidence(found: Findings) -> dict[str, Evidence]:
    """The clearest first."""
    fit, each = found.fit, {}
    every, draws = ratios.log_ratios(fit, found.compared, found.plan.held), np.zeros((2, len(found.table)))
    parameters = None
    if fit.posterior or fit.estimate.parameters is not None:
        parameters = fit.headline.simulated()[:, : fit.model.layout.size]
        parameters = parameters[:: max(len(parameters) // DRAWS, 1)]
        with np.errstate(all="ignore"):
            draws = np.nan_to_num(every.quantity.at(parameters), posinf=0, neginf=0)
    for name in found.predictors:
        rows = [i for i in sorted(found.order) if found.owner(i) == name and _is_finite(found, i)]
        firsts: dict[tuple[int, str], int] = {}
        for i in rows:
            firsts.setdefault((found.class_of(i), found.contrast(i).name), i)
        bases = [firsts[found.class_of(i), found.contrast(i).name] for i in rows]
        whole, between = _wald(draws[:, rows]), _wald(draws[:, rows] - draws[:, bases])
        # What the strata share is tested too, or an idle interaction would dilute a clear effect.
        each[name] = Evidence(rows, min(_chance(whole), _chance(whole - between)), _chance(between))
        if parameters is not None and fit.can_score and rows and each[name].of_nothing >= CLEAR and _bends(fit, name):
            chance, said = _along_a_curve(found, name, parameters)
            each[name] = each[name]._replace(of_nothing=chance, elsewhere=said) if chance < CLEAR else each[name]
    return dict(sorted(each.items(), key=lambda item: item[1].of_nothing))


def from_the_counts(found: Findings, row: int) -> str:
    """For a ratio with no finite MLE: why, and what to report instead."""
    fit, naming, one = found.fit, found.naming, found.contrast(row)
    k, (value, lower, upper) = found.class_of(row), found.table.iloc[row][ratios.MLE]
    why = "The predictors tell some outcomes apart perfectly"
    if is_discrete(fit.covariates, one.predictor) and not (fit.family.cumulative or fit.spec.matched):
        strata = [pair for pair in one.stratum if is_discrete(fit.covariates, pair[0])]
        sides = [[(one.predictor, x), *strata] for x in (one.value, one.base)]
        groups = [[(name, coded(fit.spec, name, [x])[0]) for name, x in side] for side in sides]
        counts = fit.training("A report").observed.blocks.total(partial(journal.counts_in, groups))[:, 0]
        for side, own in zip(sides, counts, strict=True):
            if own.sum() and own[k] in (0, own.sum()):
                why = f"{'All' if own[k] else 'None of the'} {count(own.sum())} {naming.where(side)} "
                why += f"{'were cases' if own[k] else 'was a case'} of {naming.event(k)}"
                break
    limit = lower if value else upper
    bound = (
        f"Report that it's {'at least' if value else 'at most'} {ratio_parts(limit)[0]} (95% limit), with the counts."
    )
    return f"{why}, so the odds ratio for '{found.captions[row]}' has no finite estimate. " + (
        bound if 0 < limit < np.inf else "Report the counts, and no ratio."
    )


def _span(found: Findings, rows: list[int]) -> str:
    low, high = ratio_parts(*found.table.iloc[rows][found.fit.headline.columns[0]].agg(["min", "max"]))
    return f"from {low} to {high}"


def of_predictor(found: Findings, name: str, own: Evidence, brief: list[str]) -> str:
    """Of the term as a whole. One row stands for it only where that row can't be a lucky one."""
    naming, column = found.naming, found.naming.column(name)
    best = min(own.rows, key=found.order.index)
    one = found.contrast(best)
    others = series(dict.fromkeys(naming.column(other) for other, _ in one.stratum if other != name))
    if has_many_levels(found.fit, name):
        levels = found.fit.spec.predictors[name].levels or ()
        differ = "differ" if own.of_nothing < CLEAR else "don't clearly differ"
        return (
            f"The odds of {naming.odds_of() if len(found.fit.classes) == 2 else 'the classes'} {differ} between the "
            f"{len(levels):,} levels of {column}. With so many, the highest and the lowest are partly luck."
        )
    if own.elsewhere or not others:
        return own.elsewhere or brief[best]
    alike = [i for i in own.rows if found.class_of(i) == found.class_of(best)]
    alike = [i for i in alike if found.contrast(i).name == one.name]
    if own.of_sameness < CLEAR:
        return (
            f"How much {column} matters depends on {others}: its odds ratio runs {_span(found, alike)}. {brief[best]}"
        )
    what = "{}, against {},".format(*naming.both(name, one.value, one.base))
    if one.is_step or one.doubles:
        what = f"for {sentences.caption(sentences.without_strata(one), naming)},"
    return (
        f"The odds ratio of {naming.odds_of(found.class_of(best))} {what} runs "
        f"{_span(found, alike)}, by "
        f"{others}. The data doesn't clearly show that it depends on {others}, so no one of those should be "
        "singled out."
    )


def headlines(found: Findings) -> tuple[list[str], list[str]]:
    """With no exposure: a sentence for each of the clearest terms, and those terms' predictors."""
    fit, naming = found.fit, found.naming
    if not fit.trusted:
        return [], []
    if not found.compared:
        return sentences.share_sentences(fit, naming), []
    brief, each = sentences.ratio_sentences(fit, found.plan, found.table, naming, brief=True), evidence(found)
    endless = {found.owner(i): i for i in sorted(found.order, reverse=True) if has_no_size(found, i)}
    endless = {name: i for name, i in endless.items() if not has_many_levels(fit, name)}
    each = {name: own for name, own in each.items() if own.rows and name not in endless}
    clear, said, named, told = (
        [name for name in each if each[name].of_nothing < CLEAR],
        list[str](),
        list[str](),
        set[str](),
    )
    for name in clear or list(each)[:1]:
        partners = {other for i in each[name].rows for other, _ in found.contrast(i).stratum}
        if len(said) < HEADLINES and not (partners & told and each[name].of_sameness < CLEAR):  # one interaction, once
            said, named = [*said, of_predictor(found, name, each[name], brief)], [*named, name]
            told.add(name)
    if each and not clear and not endless:
        said[0] = f"No predictor clearly goes with the outcome. This comes nearest. {said[0]}"
    reverses = (i for i in found.order if sentences.reversal(fit, found.table.iloc[i].to_dict()))
    said += [brief[i] for i in reverses if found.owner(i) not in {*named, *endless} and found.clarity[i] > 0][:1]
    said += [from_the_counts(found, i) for i in list(endless.values())[: 1 + (len(fit.classes) == 2)]]
    if more := [naming.column(name) for name in clear if name not in named]:
        said.append(f"There is more: {series(more)} also clearly go{'es' * (len(more) == 1)} with the outcome.")
    if not said and not found.withheld:
        said.append("The data gives no finite odds ratio for this model. A Bayesian fit, or fewer terms, would.")
    return said + found.withheld, named
