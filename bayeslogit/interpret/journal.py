"""The table that journals print: counts by level, reference rows, and crude beside adjusted odds ratios."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock
from bayeslogit.errors import unknown
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import Contrast, Plan, Stratum
from bayeslogit.interpret.predictor_values import coded, is_discrete
from bayeslogit.interpret.ratios import MLE, POSTERIOR, p_values, stated_profile
from bayeslogit.interpret.sentences import why_withheld
from bayeslogit.interpret.wording import p_value_text, percent, plain, ratio_text, series
from bayeslogit.model import Fitted

RATIOS = {
    "Crude OR, MLE": [f"crude_{column}" for column in MLE],
    "Crude OR, posterior": [f"crude_{column}" for column in POSTERIOR],
    "Adjusted OR, MLE": MLE,
    "Adjusted OR, posterior": POSTERIOR,
}
WEIGHTED, P_VALUE = "Events, weighted", "p, MLE"
PARTS = ("counts", "crude", "adjusted", "mle", "posterior", "p")
REFERENCE = "1 (reference)"

INTERVALS = {
    "profile": "profile-likelihood",
    "wald": "Wald (delta-method)",
    "design": "design-based",
    "pooled": "pooled",
}

type Line = tuple[str, str, Stratum | None, int | str]  # predictor, level, rows counted, and its ratios


def counts_in(groups: Sequence[Sequence[tuple[str, Any]]], block: RowBlock) -> Array:
    """Shape (groups, without and with any sampling weights, classes)."""
    counts, observed = np.zeros((len(groups), 2, block.counts.shape[1])), block.observed
    for i, group in enumerate(groups):
        inside = np.ones(len(block), bool)
        for name, code in group:
            inside &= block.values[name] == code
        counts[i] = inside @ observed, inside @ block.counts
    return counts


def _lines(fit: Fitted, compared: Sequence[Contrast], naming: Naming) -> Iterator[Line]:
    """A line's ratios are the position of a comparison, or fixed text."""
    for name, group in groupby(enumerate(compared), lambda item: item[1].predictor):
        items = list(group)
        discrete = is_discrete(fit.covariates, name) and not items[0][1].is_step
        if discrete:
            base = items[0][1].base
            yield name, naming.level(name, base), ((name, base),), REFERENCE
        for _, strata in groupby(items, lambda item: replace(item[1], stratum=())):
            first, one = (some := list(strata))[0]
            own: Stratum = ((name, one.value),) if discrete else ()
            level = naming.level(name, one.value) + ("" if discrete else f" vs {naming.amount(name, one.base)}")
            level = f"per {naming.step(name, one.step or 1)}" if one.is_step else level
            level = "per doubling" if one.doubles else level
            moderated = any(other != name for other, _ in one.stratum)
            yield name, level, own, "by stratum" if moderated else first
            for i, one in some if moderated else ():
                others = tuple(pair for pair in one.stratum if pair[0] != name)
                countable = all(is_discrete(fit.covariates, other) for other, _ in others)
                text = f"{level}, {naming.where(others)}"
                yield name, text, (*own, *others) if countable else None, i


def chosen(frame: pd.DataFrame, parts: Sequence[str] | None) -> pd.DataFrame:
    """With these kinds of column. Naming neither crude nor adjusted keeps both, and so for MLE and posterior."""
    if parts is None:
        return frame
    asked = {str(part).lower() for part in ([parts] if isinstance(parts, str) else parts)}
    for part in asked - set(PARTS):
        raise unknown("kind of column called", part, PARTS)
    for pair in ({"crude", "adjusted"}, {"mle", "posterior"}):
        asked |= set() if asked & pair else pair

    def kinds(title: str) -> set[str]:
        if title in RATIOS:
            return set(title.lower().replace(" or,", "").split())
        return set() if title in ("Outcome", "Predictor", "Level") else {"p" if title == P_VALUE else "counts"}

    return frame[[title for title in frame if kinds(title) <= asked]]


def journal_frame(fit: Fitted, plan: Plan, ratios: pd.DataFrame, naming: Naming) -> pd.DataFrame:
    """Every cell is text. With over two classes there is a block for each class against the reference."""
    compared = plan.contrasts
    lines, spec = list(_lines(fit, compared, naming)), fit.spec
    groups = [[(name, coded(spec, name, [x])[0]) for name, x in line[2] or ()] for line in lines]
    counts = fit.training("The table").observed.blocks.total(partial(counts_in, groups))
    shown = {title: ratios[columns].to_numpy() for title, columns in RATIOS.items() if columns[0] in ratios}
    chances = p_values(fit, plan, "profile" if ratios.attrs["interval"] == "profile" else "wald")
    rows, by_class = [], fit.family.cumulative and len(fit.classes) > 2
    counted = [
        *([f"n: {naming.level(spec.outcome.name, label)}" for label in fit.classes] if by_class else ["Events"]),
        "Total",
    ]
    for k in range(1, fit.model.n_equations + 1):
        for (name, level, group, cell), (count, weighted) in zip(lines, counts, strict=True):
            row = {"Outcome": naming.odds_of(k), "Predictor": naming.column(name), "Level": level}
            sums = [count[k], count.sum()] if "Events" in counted else [*count, count.sum()]
            row |= {title: "" if group is None else plain(float(n)) for title, n in zip(counted, sums, strict=True)}
            row[WEIGHTED] = "" if group is None or not weighted.any() else percent(weighted[k] / weighted.sum())
            for title, values in shown.items():
                row[title] = cell if isinstance(cell, str) else ratio_text(*values[(k - 1) * len(compared) + cell])
            row[P_VALUE] = "" if isinstance(cell, str) else p_value_text(chances[(k - 1) * len(compared) + cell])
            rows.append(row)
    columns = ["Outcome", "Predictor", "Level", *counted, *[WEIGHTED] * (fit.spec.is_weighted and not by_class), *shown]
    columns += [P_VALUE] * bool(np.isfinite(chances).any())
    return pd.DataFrame(rows, columns=columns if naming.compared_classes else columns[1:])


def _of_imputations(fit: Fitted) -> str:
    if not (facts := fit.facts.imputation):
        return ""
    counted = "leave out the rows that lack that predictor" if facts.filled else "are those of the first table"
    return f"Gaps were imputed {facts.count:,} times, and the MLE is pooled by Rubin's rules. Counts {counted}."


def footnote(fit: Fitted, plan: Plan, ratios: pd.DataFrame, naming: Naming, titles: Sequence[str]) -> str:
    """For a table with these columns."""
    has = {word: any(word in title for title in titles) for word in ("OR, MLE", "posterior", "Crude", P_VALUE)}
    profile = stated_profile(fit, plan, naming)
    moderated = any(other != one.predictor for one in plan.contrasts for other, _ in one.stratum)
    interval, level = INTERVALS[ratios.attrs["interval"]], f"{100 * fit.mle.level:.6g}%"
    groups = list(dict.fromkeys(naming.column(group.term.name) for group in fit.spec.groups))
    parts = [
        "" if fit.trusted else "DIAGNOSTICS FAILED: don't use the posterior columns.",
        f"Odds ratios (OR) of {naming.outcome()}, from {fit.family.title}.",
        f"From lowest to highest, the classes are {series(map(str, fit.classes), 50)}." * fit.family.cumulative,
        f"MLE: {'weighted ' * fit.spec.is_weighted}maximum-likelihood estimate with its {level} {interval} interval."
        * has["OR, MLE"],
        "The p-value is from the test that matches the MLE's interval." * has[P_VALUE],
        f"Posterior: median with its {level} equal-tailed credible interval." * has["posterior"],
        "It's a pseudo-posterior, moved to the design-based covariance." * bool(has["posterior"] and fit.spec.survey),
        _of_imputations(fit),
        "Counts are unweighted." * fit.spec.is_weighted,
        f"Crude ratios come from each predictor alone{', within its strata' * moderated}; adjusted ones hold the "
        "others fixed." * has["Crude"],
        "Each compares the odds of two average risks, with the predictor set to each value in every row."
        * naming.averaged,
        f"Both compare rows within a set of {naming.column(fit.spec.matched)}." if fit.spec.matched else "",
        f"Both allow for Normal effects of {series(groups)}." if groups else "",
        f"Both include the offset, {fit.spec.offset_text}." if fit.spec.offsets else "",
        f"The adjusted ones are stated at {profile}." if profile else "",
        "A dash marks what is withheld, or can't be estimated." if ratios[MLE[0]].isna().any() else "",
        *why_withheld(plan, ratios, naming),
    ]
    return " ".join(filter(None, parts))
