"""Odds ratios and risks in sentences. They describe associations, and never claim a cause."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeslogit.fitting import Record
from bayeslogit.interpret import profiles
from bayeslogit.interpret.population import known_shares
from bayeslogit.interpret.predictions import predict
from bayeslogit.interpret.profiles import Contrast
from bayeslogit.interpret.ratios import MLE, POSTERIOR
from bayeslogit.interpret.withholding import withheld_notes
from bayeslogit.interpret.wording import Naming, chance, percent_parts, plain, point_parts, ratio_parts, series


def headline_columns(record: Record) -> list[str]:
    return POSTERIOR if record.posterior else MLE


def interval_name(record: Record) -> str:
    return "95% credible interval" if record.posterior else "95% confidence interval"


def is_step(record: Record, one: Contrast) -> bool:
    """Whether it reads as "per so much", and not as one value against another."""
    predictor = record.spec.predictors[one.predictor]
    between_two = record.summaries[one.predictor].two_valued and one.value == predictor.high
    return one.step is not None and not between_two and record.family.linear and one.predictor not in dict(one.stratum)


def caption(record: Record, one: Contrast, naming: Naming) -> str:
    """The comparison in a few words, for a table or an axis."""
    name = one.predictor
    if is_step(record, one):
        text = f"{naming.column(name)}, per {naming.step(name, one.step or 1)}"
    else:
        text = f"{naming.level(name, one.value)} vs {naming.level(name, one.base)}"
        text = text if naming.has_label(name, one.value) else f"{naming.column(name)}: {text}"
    others = [pair for pair in one.stratum if pair[0] != name]
    return f"{text} | {naming.settings(others)}" if others else text


def captions(record: Record, compared: Sequence[Contrast], naming: Naming) -> list[str]:
    """One for each row of the odds ratios."""
    texts = [caption(record, one, naming) for one in compared]
    return texts if len(record.classes) == 2 else [f"{label}: {text}" for label in record.classes[1:] for text in texts]


def why_withheld(record: Record, compared: Sequence[Contrast], table: pd.DataFrame, naming: Naming) -> list[str]:
    """A sentence for each reason that some of the table's odds ratios are withheld."""
    reasons, named = table.attrs["withheld"], zip(table.index, captions(record, compared, naming), strict=True)
    return withheld_notes({text: reasons[label] for label, text in named if label in reasons})


def _held(record: Record, one: Contrast, naming: Naming, at: object) -> str:
    in_model = {
        name
        for term in record.spec.terms
        if record.standardisation.kept[term.columns].any()
        for name in term.predictors
    }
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


def ratio_sentence(record: Record, one: Contrast, k: int, row: Any, naming: Naming, at: object = None) -> str:
    """`row` is that comparison's row of the odds ratios, for class k."""
    value, lower, upper = (float(row[column]) for column in headline_columns(record))
    strata = [pair for pair in one.stratum if pair[0] != one.predictor]
    opening = f"{(where := naming.where(strata))[0].upper()}{where[1:]}, the" if strata else "The"
    what = f"odds ratio of {naming.odds_of(k)} for {caption(record, one, naming)}"
    if row["withheld"]:
        return f"The {what} is withheld: {row['withheld']}."
    if np.isnan(value) or not 0 < value < np.inf:
        return f"The data gives no finite {what}."
    if lower == upper == 1:
        return f"The formula fixes the {what} at 1."
    texts, held = ratio_parts(value, lower, upper), _held(record, one, naming, at)
    limits, name = f"({interval_name(record)} {texts[1]} to {texts[2]})", one.predictor
    if one.step and is_step(record, one):
        ways = ("earlier", "later") if record.spec.predictors[name].is_date else ("lower", "higher")
        more = f"{naming.step(name, abs(one.step), counted=True)} {ways[one.step > 0]}"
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
    return sentence + reversal(record, row)


def reversal(record: Record, row: Mapping[str, float]) -> str:
    """Says so where a crude ratio is clearly on one side of 1, and the adjusted estimate is on the other."""
    if "crude_mle" not in row or not record.family.linear:  # a ratio at one profile may differ without confounding
        return ""
    columns = headline_columns(record)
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


def ratio_sentences(
    record: Record, compared: Sequence[Contrast], table: pd.DataFrame, naming: Naming, at: object = None
) -> list[str]:
    """One for each row of the table, and none if the diagnostics failed."""
    if not record.trusted:
        return []
    rows = table.assign(withheld=[table.attrs["withheld"].get(label, "") for label in table.index])
    return [
        ratio_sentence(record, compared[i % len(compared)], 1 + i // len(compared), row, naming, at)
        for i, row in enumerate(rows.to_dict("records"))
    ]


def share_sentences(record: Record, naming: Naming) -> list[str]:
    """All that a model with no predictors can say."""
    if record.case_control:
        return []
    row = predict(record, pd.DataFrame(index=[0])).iloc[0]
    said = []
    for k in range(len(record.classes) == 2, len(record.classes)):
        value, lower, upper = percent_parts(*(row[f"{kind}[{record.classes[k]}]"] for kind in ("p", "lower", "upper")))
        said.append(f"The probability of {naming.event(k)} is {value} ({interval_name(record)} {lower} to {upper}).")
    return said


def risk_sentence(record: Record, name: str, values: Sequence[Any], table: pd.DataFrame, k: int, naming: Naming) -> str:
    """The value whose risk differs most from the first's, from one class's table of risks."""
    columns, first = headline_columns(record), plain(values[0])
    gaps = [abs(table.loc[f"difference[{plain(value)}]", columns[0]]) for value in values[1:]]
    if not record.trusted or np.isnan(gaps).all():
        return ""
    furthest = values[1 + int(np.nanargmax(gaps))]
    last = plain(furthest)
    before, after = (percent_parts(*table.loc[f"risk[{value}]", columns])[0] for value in (first, last))
    gap, lower, upper = point_parts(*table.loc[f"difference[{last}]", columns])
    others = ", with the other predictors as observed," if len(record.spec.predictors) > 1 else ","
    over = "the data, reweighted to the known class shares" if known_shares(record) is not None else "the data"
    return (
        f"Averaged over {over}{others} the model puts the risk of {naming.event(k)} at {before} for "
        f"{naming.setting(name, values[0])} and {after} for {naming.setting(name, furthest)}: a difference of {gap} "
        f"percentage points ({interval_name(record)} {lower} to {upper})."
    )
