"""Odds ratios and risks in sentences. They describe associations, and never claim a cause."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import Contrast, Plan
from bayeslogit.interpret.population import known_shares
from bayeslogit.interpret.predictions import predict
from bayeslogit.interpret.predictor_values import Profile
from bayeslogit.interpret.ratios import MLE
from bayeslogit.interpret.withholding import withheld_notes
from bayeslogit.interpret.wording import (
    AVERAGED,
    WITHIN_A_GROUP,
    capitalised,
    chance,
    percent_parts,
    plain,
    point_parts,
    ratio_parts,
    series,
)
from bayeslogit.labels import shown_classes
from bayeslogit.model import Fitted


def caption(one: Contrast, naming: Naming) -> str:
    """The comparison in a few words, for a table or an axis."""
    name = one.predictor
    if one.doubles:
        text = f"{naming.column(name)}, per doubling"
    elif one.is_step:
        text = f"{naming.column(name)}, per {naming.step(name, one.step or 1)}"
    else:
        text = f"{naming.level(name, one.value)} vs {naming.level(name, one.base)}"
        text = text if naming.has_label(name, one.value) else f"{naming.column(name)}: {text}"
    others = [pair for pair in one.stratum if pair[0] != name]
    return f"{text} | {naming.settings(others)}" if others else text


def without_strata(one: Contrast) -> Contrast:
    return replace(one, stratum=tuple(pair for pair in one.stratum if pair[0] == one.predictor))


def captions(plan: Plan, naming: Naming) -> list[str]:
    """One for each row of the odds ratios."""
    texts = [caption(one, naming) for one in plan.contrasts]
    return [f"{label}: {text}" for label in naming.compared_classes for text in texts] or texts


def why_withheld(plan: Plan, table: pd.DataFrame, naming: Naming) -> list[str]:
    """A sentence for each reason that some of the table's odds ratios are withheld."""
    reasons, named = table.attrs["withheld"], zip(table.index, captions(plan, naming), strict=True)
    return withheld_notes({text: reasons[label] for label, text in named if label in reasons})


def _held(fit: Fitted, one: Contrast, naming: Naming, held: Profile) -> str:
    in_model = {
        name
        for term in fit.spec.terms
        if fit.model.standardisation.kept[term.columns].any()
        for name in term.predictors
    }
    others = [name for name in fit.spec.predictors if name in in_model - {one.predictor, *dict(one.stratum)}]
    offset = ["the offset"] * bool(fit.spec.offsets)
    if not others and not offset:
        return ""
    if naming.averaged:
        return f", with {series([*map(naming.column, others), *offset], others='other predictors')} as observed"
    if len(others) > 5:
        where = " at the stated profile" if fit.model.ratios_at_a_profile else ""
        return f", holding the {len(others)} other predictors fixed{where}"
    if not fit.model.ratios_at_a_profile:
        return f", holding {series([*map(naming.column, others), *offset])} fixed"
    return f", {naming.where([(name, held[name]) for name in others])}"


def ratio_sentence(
    fit: Fitted, one: Contrast, k: int, row: pd.Series, naming: Naming, plan: Plan, brief: bool = False
) -> str:
    """`row` is that comparison's row of the odds ratios, for class k."""
    value, lower, upper = (float(row[column]) for column in fit.headline.columns)
    strata = [pair for pair in one.stratum if pair[0] != one.predictor]
    within = ["within a matched set"] * bool(fit.spec.matched)
    if fit.spec.groups:
        of_groups = fit.covariates.summaries[one.predictor].of_groups
        within.append("between groups that are otherwise alike" if of_groups else WITHIN_A_GROUP)
    lead = ", ".join([*([naming.where(strata)] if strata else []), *[AVERAGED] * naming.averaged, *within, "the"])
    opening = capitalised(lead)
    what = f"odds ratio of {naming.odds_of(k)} for {caption(one, naming)}"
    if row["withheld"]:
        return f"The {what} is withheld: {row['withheld']}."
    if fit.estimate.parameters is None and not fit.posterior:
        return f"This model has no MLE, so it gives no {what}."
    if np.isnan(value) or not 0 < value < np.inf:
        return f"The data gives no finite {what}."
    if lower == upper == 1:
        return f"The formula fixes the {what} at 1."
    texts, held = ratio_parts(value, lower, upper), _held(fit, one, naming, plan.held)
    limits, name = f"({fit.headline.interval_name} {texts[1]} to {texts[2]})", one.predictor
    if one.doubles:
        finding = f"are {texts[0]} times as high {limits} when {naming.column(name)} is twice as high"
    elif one.step and one.is_step:
        ways = ("earlier", "later") if fit.spec.predictors[name].is_date else ("lower", "higher")
        more = f"{naming.step(name, abs(one.step), counted=True)} {ways[one.step > 0]}"
        finding = f"are {texts[0]} times as high {limits} when {naming.column(name)} is {more}"
    else:
        value_side, base_side = naming.both(name, one.value, one.base)
        finding = f"are {texts[0]} times as high {value_side} as {base_side} {limits}"
    sentence = f"{opening} odds of {naming.odds_of(k)} {finding}{held}."
    if fit.posterior and not brief:
        side, probability = ("above", row["p_above_1"]) if value >= 1 else ("below", 1 - row["p_above_1"])
        sentence += f" The probability that this odds ratio is {side} 1 is {chance(probability)}."
    if lower < 1 < upper:
        sentence += " The interval allows both lower and higher odds."
    return sentence + reversal(fit, row)


def reversal(fit: Fitted, row: Mapping[str, float]) -> str:
    """Says so where a crude ratio is clearly on one side of 1, and the adjusted estimate is on the other."""
    if "crude_mle" not in row or fit.model.ratios_at_a_profile:  # such a ratio may differ without confounding
        return ""
    columns = fit.headline.columns
    # A large report has only the crude MLE.
    crude = [row[f"crude_{column}"] for column in (columns if f"crude_{columns[0]}" in row else MLE)]
    adjusted = [row[column] for column in columns]
    if not (crude[1] > 1 > adjusted[0] > 0 or crude[2] < 1 < adjusted[0] < np.inf):
        return ""
    unsure = ", though that interval includes 1" if adjusted[1] < 1 < adjusted[2] else ""
    return (
        f" The crude and adjusted estimates point in opposite directions: {ratio_parts(*crude)[0]} on its own, then "
        f"{ratio_parts(*adjusted)[0]} with the other predictors held fixed{unsure}. The groups compared also differ in "
        "those predictors."
    )


def ratio_sentences(fit: Fitted, plan: Plan, table: pd.DataFrame, naming: Naming, brief: bool = False) -> list[str]:
    """One for each row of the table, and none if the diagnostics failed."""
    if not fit.trusted:
        return []
    rows = table.assign(withheld=[table.attrs["withheld"].get(label, "") for label in table.index])
    return [
        ratio_sentence(
            fit, plan.contrasts[i % len(plan.contrasts)], 1 + i // len(plan.contrasts), row, naming, plan, brief
        )
        for i, row in enumerate(rows.to_dict("records"))
    ]


def share_sentences(fit: Fitted, naming: Naming) -> list[str]:
    """All that a model with no predictors can say."""
    if fit.model.case_control or fit.spec.inputs:
        return []
    row = predict(fit, pd.DataFrame(index=[0])).iloc[0]
    said = []
    for k in shown_classes(len(fit.classes)):
        value, lower, upper = percent_parts(*(row[f"{kind}[{fit.classes[k]}]"] for kind in ("p", "lower", "upper")))
        said.append(
            f"The probability of {naming.event(k)} is {value} ({fit.headline.interval_name} {lower} to {upper})."
        )
    return said


def risk_sentence(
    fit: Fitted, name: str, values: Sequence[Any], table: pd.DataFrame, event: str, naming: Naming
) -> str:
    """The value whose risk differs most from the first's, from one class's table of risks."""
    columns, first = fit.headline.columns, plain(values[0])
    gaps = [abs(table.loc[f"difference[{plain(value)}]", columns[0]]) for value in values[1:]]
    if not fit.trusted or np.isnan(gaps).all():
        return ""
    furthest = values[1 + int(np.nanargmax(gaps))]
    last = plain(furthest)
    before, after = (percent_parts(*table.loc[f"risk[{value}]", columns])[0] for value in (first, last))
    gap, lower, upper = point_parts(*table.loc[f"difference[{last}]", columns])
    sides = naming.both(name, values[0], furthest)
    unchanged = ["the other predictors"] * (len(fit.spec.predictors) > 1) + ["the offset"] * bool(fit.spec.offsets)
    others = (
        f", with {series(unchanged)} as observed{' or imputed' * bool(fit.facts.imputation)}," if unchanged else ","
    )
    over = "the data, reweighted to the known class shares" if known_shares(fit) is not None else "the data"
    over = "the population that the weights stand for" if fit.spec.is_weighted else over
    over += " and over the groups" * bool(fit.spec.groups)
    return (
        f"Averaged over {over}{others} the model puts the risk of {event} at {before} {sides[0]} and {after} "
        f"{sides[1]}: a difference of {gap} "
        f"percentage points ({fit.headline.interval_name} {lower} to {upper})."
    )
