"""Odds ratios and risks in sentences. They describe associations, and never claim a cause."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeslogit.fitting import Record
from bayeslogit.interpret import profiles
from bayeslogit.interpret.predictions import predict
from bayeslogit.interpret.profiles import Comparison
from bayeslogit.interpret.ratios import MLE, POSTERIOR
from bayeslogit.interpret.wording import Naming, chance, percent, plain, points, ratio_parts, series


def headline_columns(record: Record) -> list[str]:
    return POSTERIOR if record.posterior else MLE


def interval_name(record: Record) -> str:
    return "95% credible interval" if record.posterior else "95% confidence interval"


def is_step(record: Record, one: Comparison) -> bool:
    """Whether it reads as "per so much", and not as one value against another."""
    predictor = record.spec.predictors[one.predictor]
    between_two = record.summaries[one.predictor].two_valued and one.value == predictor.high
    return one.step is not None and not between_two and record.family.linear and one.predictor not in dict(one.stratum)


def caption(record: Record, one: Comparison, naming: Naming) -> str:
    """The comparison in a few words, for a table or an axis."""
    name = one.predictor
    if is_step(record, one):
        text = f"{naming.column(name)}, per {naming.amount(name, one.step)}"
    else:
        text = f"{naming.level(name, one.value)} vs {naming.level(name, one.base)}"
        text = text if naming.has_label(name, one.value) else f"{naming.column(name)}: {text}"
    others = [pair for pair in one.stratum if pair[0] != name]
    return f"{text} | {naming.settings(others)}" if others else text


def captions(record: Record, compared: Sequence[Comparison], naming: Naming) -> list[str]:
    """One for each row of the odds ratios."""
    texts = [caption(record, one, naming) for one in compared]
    return texts if len(record.classes) == 2 else [f"{label}: {text}" for label in record.classes[1:] for text in texts]


def _held(record: Record, one: Comparison, naming: Naming, at: object) -> str:
    in_model = {name for term in record.spec.terms if record.basis.kept[term.columns].any() for name in term.predictors}
    others = [name for name in record.spec.predictors if name in in_model - {one.predictor, *dict(one.stratum)}]
    if not others:
        return ""
    if len(others) > 5:
        where = "" if record.family.linear else " at the stated profile"
        return f", holding the {len(others)} other predictors fixed{where}"
    if record.family.linear:
        return f", holding {series(map(naming.column, others))} fixed"
    held = profiles.held_at(record, at)
    return f", holding fixed {naming.settings((name, held[name]) for name in others)}"


def ratio_sentence(record: Record, one: Comparison, k: int, row: Any, naming: Naming, at: object = None) -> str:
    """`row` is that comparison's row of the odds ratios, for class k."""
    value, lower, upper = (float(row[column]) for column in headline_columns(record))
    strata = [pair for pair in one.stratum if pair[0] != one.predictor]
    opening = f"{(where := naming.where(strata))[0].upper()}{where[1:]}, the" if strata else "The"
    if np.isnan(value) or not 0 < value < np.inf:
        what = caption(record, one, naming)
        return f"The data gives no finite odds ratio of {naming.odds_of(k)} for {what}."
    texts, held = ratio_parts(value, lower, upper), _held(record, one, naming, at)
    limits, name = f"({interval_name(record)} {texts[1]} to {texts[2]})", one.predictor
    if one.step and is_step(record, one):
        more = f"{naming.amount(name, abs(one.step))} {'higher' if one.step > 0 else 'lower'}"
        finding = f"are {texts[0]} times as high {limits} when {naming.column(name)} is {more}"
    else:
        value_side, base_side = (naming.setting(name, x) for x in (one.value, one.base))
        finding = f"for {value_side} are {texts[0]} times the odds for {base_side} {limits}"
    sentence = f"{opening} odds of {naming.odds_of(k)} {finding}{held}."
    if record.posterior:
        side, probability = ("above", row["p_above_1"]) if value >= 1 else ("below", 1 - row["p_above_1"])
        sentence += f" The probability that this odds ratio is {side} 1 is {chance(probability)}."
    if lower < 1 < upper:
        sentence += " The interval allows both lower and higher odds."
    return sentence + reversal(row)


def reversal(row: Any) -> str:
    """Says so where crude and adjusted ratios point opposite ways, and at least one of them clearly."""
    if "crude_mle" not in row:
        return ""
    columns = POSTERIOR if np.isfinite(row.get("crude_median", np.nan)) or not 0 < row["mle"] < np.inf else MLE
    if columns[0] not in row:
        return ""
    adjusted = [row[column] for column in columns]
    crude = [
        row.get(f"crude_{column}", row[f"crude_{plain_mle}"]) for column, plain_mle in zip(columns, MLE, strict=True)
    ]
    if not (adjusted[0] > 1 > crude[0] or adjusted[0] < 1 < crude[0]) or all(
        x[1] < 1 < x[2] for x in (adjusted, crude)
    ):
        return ""
    before, after = ratio_parts(crude[0], adjusted[0])
    return (
        f" The crude and adjusted odds ratios point in opposite directions: {before} on its own, then {after} with "
        "the other predictors held fixed. The groups compared also differ in those predictors."
    )


def ratio_sentences(
    record: Record, compared: Sequence[Comparison], table: pd.DataFrame, naming: Naming, at: object = None
) -> list[str]:
    """One for each row of the table, and none if the diagnostics failed."""
    if not record.trusted:
        return []
    return [
        ratio_sentence(record, compared[i % len(compared)], 1 + i // len(compared), row, naming, at)
        for i, row in enumerate(table.to_dict("records"))
    ]


def share_sentences(record: Record, naming: Naming) -> list[str]:
    """All that a model with no predictors can say."""
    if record.case_control:
        return []
    row = predict(record, pd.DataFrame(index=[0])).iloc[0]
    return [
        f"The probability of {naming.event(k)} is {percent(row[f'p[{label}]'])} ({interval_name(record)} "
        f"{percent(row[f'lower[{label}]'])} to {percent(row[f'upper[{label}]'])})."
        for k, label in enumerate(record.classes)
        if k or len(record.classes) > 2
    ]


def risk_sentence(record: Record, name: str, values: Sequence[Any], table: pd.DataFrame, k: int, naming: Naming) -> str:
    """The value whose risk differs most from the first's, from one class's table of risks."""
    columns, first = headline_columns(record), plain(values[0])
    gaps = [abs(table.loc[f"difference[{plain(value)}]", columns[0]]) for value in values[1:]]
    if not record.trusted or np.isnan(gaps).all():
        return ""
    furthest = values[1 + int(np.nanargmax(gaps))]
    last = plain(furthest)
    before, after = (percent(table.loc[f"risk[{value}]", columns[0]]) for value in (first, last))
    gap, lower, upper = map(points, table.loc[f"difference[{last}]", columns])
    others = ", with the other predictors as observed," if len(record.spec.predictors) > 1 else ","
    return (
        f"Averaged over the data{others} the model puts the risk of {naming.event(k)} at {before} for "
        f"{naming.setting(name, values[0])} and {after} for {naming.setting(name, furthest)}: a difference of {gap} "
        f"percentage points ({interval_name(record)} {lower} to {upper})."
    )
