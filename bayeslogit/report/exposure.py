"""The report's sections on one predictor: its effect by each measure, who has it, and its subgroups."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bayeslogit.errors import InputError
from bayeslogit.interpret import describing, exposure, ratios, sentences
from bayeslogit.interpret.coefficients import affordable_interval
from bayeslogit.interpret.exposure import Compared
from bayeslogit.interpret.plan import moderators
from bayeslogit.interpret.predictor_values import is_discrete
from bayeslogit.interpret.subgroups import subgroups
from bayeslogit.interpret.wording import (
    capitalised,
    count,
    number,
    p_value_text,
    percent_parts,
    point_parts,
    ratio_parts,
    ratio_text,
    series,
    with_limits,
)
from bayeslogit.plots import effects
from bayeslogit.report import summary
from bayeslogit.report.findings import Findings, Section
from bayeslogit.report.render import picture

TOLD = 3  # comparisons that the summary spells out


def description(found: Findings, by: str) -> pd.DataFrame:
    """With too many groups, it's of all the rows together."""
    try:
        return describing.as_text(describing.describe(found.fit, by, found.naming))
    except InputError:
        return describing.as_text(describing.describe(found.fit, None, found.naming))


def _needed(value: float, lower: float, upper: float) -> str:
    """Where the difference may be zero, the number may be endless, and of either sign."""
    if not np.isfinite(value):
        return "–"
    way, (low, high) = "more" if value > 0 else "fewer", sorted(np.abs([lower, upper]))
    limits = f"{number(low, 2)} to {number(high, 2)}"
    if not lower * upper > 0:
        limits = f"may be one {'fewer' if value > 0 else 'more'}"
    return f"{number(abs(value), 2)} for one {way} ({limits})"


def _cell(measure: str, three: Sequence[float]) -> str:
    if np.isnan(three[0]):
        return "–"
    if measure == "e_value":
        return f"{number(three[0])} (limit {number(three[1])})"
    if measure == "number_needed_to_treat":
        return _needed(*three)
    if measure.endswith("ratio"):
        return ratio_text(*three)
    return with_limits((point_parts if measure == "risk_difference" else percent_parts)(*three))


def _heading(found: Findings, one: Compared) -> str:
    if one.contrast.is_step:
        return one.caption
    sides = "{}, against {}".format(*found.naming.both(one.contrast.predictor, one.contrast.value, one.contrast.base))
    return capitalised(f"{one.event}: {sides}" if len(found.fit.classes) > 2 else sides)


def _table(found: Findings, one: Compared, own: pd.DataFrame) -> pd.DataFrame:
    exposed, reference = (
        found.naming.among(one.contrast.predictor, x) for x in (one.contrast.value, one.contrast.base)
    )
    titles = {
        "odds_ratio": "Odds ratio" + f", against {found.naming.event(0)}" * bool(found.naming.compared_classes),
        "hazard_ratio": "Hazard ratio",
        "risk_reference": f"Risk {reference}",
        "risk_exposed": f"Risk {exposed}",
        "risk_ratio": "Risk ratio",
        "risk_difference": "Risk difference, points",
        "averaged_odds_ratio": "Odds ratio of those risks",
        "number_needed_to_treat": "Number needed to treat",
        "e_value": "E-value",
    }
    columns = found.fit.headline.columns
    crude = [f"crude_{x}" for x in (columns if own[f"crude_{columns[0]}"].count() else ratios.MLE)]
    cells = [[_cell(measure, row[side].tolist()) for side in (columns, crude)] for measure, row in own.iterrows()]
    return pd.DataFrame(cells, [titles[measure] for measure in own.index], ["Adjusted", "Crude"])


def _three(found: Findings, own: pd.DataFrame, measure: str) -> list[float]:
    return own.reindex([measure])[found.fit.headline.columns].iloc[0].tolist()


def _of_risks(found: Findings, one: Compared, own: pd.DataFrame) -> Iterator[str]:
    difference = _three(found, own, "risk_difference")
    if np.isnan(difference[0]):
        return
    sides = found.naming.both(one.contrast.predictor, one.contrast.value, one.contrast.base)
    risks = [percent_parts(*_three(found, own, measure))[0] for measure in ("risk_exposed", "risk_reference")]
    gap, lower, upper = point_parts(*difference)
    adjusted = "For the same mix of the other predictors, the" if len(found.fit.spec.predictors) > 1 else "The"
    said = (
        f"{adjusted} risk of {one.event} is {risks[0]} {sides[0]}, and {risks[1]} {sides[1]}: a difference of {gap} "
        f"percentage points ({found.fit.headline.interval_name} {lower} to {upper})."
    )
    if difference[1] * difference[2] > 0:
        said += f" That is about one {'more' if difference[0] > 0 else 'fewer'} in every {abs(1 / difference[0]):,.0f}."
    yield said


def _found(found: Findings, name: str, each: list[Compared], table: pd.DataFrame) -> Iterator[str]:
    fit, naming = found.fit, found.naming
    rows = [i for i in range(len(found.table)) if found.owner(i) == name]
    if endless := [i for i in rows if summary.has_no_size(found, i)]:
        yield from (summary.from_the_counts(found, i) for i in endless[:TOLD])
        return
    own, brief = (
        summary.evidence(found)[name],
        sentences.ratio_sentences(fit, found.plan, found.table, naming, brief=True),
    )
    outcome = naming.odds_of() if len(fit.classes) == 2 else naming.column(fit.spec.outcome.name)
    single = len(each) == (len(fit.classes) - 1 if fit.family.cumulative else 1)  # so it has one direction
    limits = [
        _three(found, table.loc[one.caption], m)[1:] for one in each for m in ("odds_ratio", "averaged_odds_ratio")
    ]
    first = next((pair for pair in limits if not np.isnan(pair[0])), None)
    if not (own.rows or first):
        yield from found.withheld or [f"The data gives no estimate for {naming.column(name)} in this model."]
        return
    if single and first:
        clear, way = not first[0] <= 1 <= first[1], "higher" if first[0] > 1 else "lower"
        way += f" {'odds' if len(fit.classes) == 2 else 'classes'} of {outcome}"
    else:
        clear, way = own.of_nothing < summary.CLEAR, outcome
    if own.elsewhere and own.of_nothing < summary.CLEAR:
        yield from (f"In this data, {naming.column(name)} goes with {outcome}.", own.elsewhere)
        return
    one = each[0].contrast
    measured = (one.is_step or not is_discrete(fit.covariates, name)) and (name, one.value) not in naming.bands
    said = f"In this data, {naming.column(name)} goes with {way}."
    if single and first and measured:
        side = "higher" if np.diff(np.array([one.base, one.value], float)) > 0 else "lower"
        said = f"In this data, a {side} value of {naming.column(name)} goes with {way}."
    elif single and first and not naming.among(name, one.value).startswith("with "):
        more = f"there are {way}" if len(fit.classes) == 2 else f"{outcome} tends to be {way.split()[0]}"
        said = f"In this data, {more} {naming.among(name, one.value)}."
    yield (said if clear else f"This data doesn't clearly show whether {naming.column(name)} goes with {outcome}.")
    if own.rows and (len(rows) > TOLD or len(rows) > len(each)):
        yield summary.of_predictor(found, name, own, brief)
    else:
        yield from (brief[i] for i in rows[:TOLD])


def _confounding(found: Findings, own: pd.DataFrame) -> str:
    value, limit, _ = _three(found, own, "e_value")
    if not 1 < limit < np.inf:
        return ""
    rare = " That takes the outcome to be rare." * bool(np.isnan(_three(found, own, "risk_ratio")[0]))
    return (
        f"To explain this away, something unmeasured would need a risk ratio of {ratio_parts(value)[0]} with both the "
        f"exposure and the outcome; or of {ratio_parts(limit)[0]} to make it unclear.{rare}"
    )


def _notes(found: Findings, name: str, own: pd.DataFrame) -> Iterator[str]:
    """On what these tables hold."""
    spec, column = found.fit.spec, found.naming.column(name)
    kept = (
        ["the groups"] * bool(spec.groups)
        + ["the matched sets"] * bool(spec.matched)
        + ["the offset"] * bool(spec.offsets)
    )
    yield f"Crude figures allow only for {series(kept)}." if kept else f"Crude figures use {column} alone."
    if others := series(map(found.naming.column, moderators(spec, name))):
        yield f"There is no one adjusted odds ratio, since the model lets it depend on {others}."
    if has_risks := not np.isnan(_three(found, own, "risk_ratio")[0]):
        yield f"Adjusted risks set {column} to each value in every row, keep the other predictors, and average."
        yield "The number needed to treat is one over the risk difference."
    if "hazard_ratio" in own.index:
        yield "The hazard ratio compares the rates at which a first event happens. This link makes it the same for all."
    if "e_value" in own.index:
        yield (
            f"The E-value is the risk ratio that something unmeasured would need, with both {column} and the outcome, "
            "to explain the result away. Its limit would make the result unclear."
            + " From an odds ratio, it takes the outcome to be rare."
            * (not has_risks)
        )


def _arm(events: float, size: float) -> str:
    return count(size) if np.isnan(events) else f"{count(events)} / {count(size)}"


def _subgroups(found: Findings, name: str, by: Sequence[str]) -> Section:
    fit, naming = found.fit, found.naming
    table, captions = subgroups(fit, found.plan, name, by, affordable_interval(fit), naming)
    several, labels = len({sentences.without_strata(one) for _, one, _ in captions}) > 1, []
    for _, one, subgroup in captions:
        strata = [naming.setting(other, value) for other, value in one.stratum if other != name]
        lead = f"{sentences.caption(sentences.without_strata(one), naming)} | " * several
        labels.append(lead + series([*strata, subgroup]))
    if table.index.nlevels > 1:
        labels = [f"{label[0]}: {text}" for label, text in zip(table.index, labels, strict=True)]
    columns = [column for column, _, _ in captions]
    chances = dict(zip(columns, table["p_interaction"], strict=True))
    beside = {"Exposed": [_arm(*row) for row in table[["events_exposed", "n_exposed"]].to_numpy()]}
    if table["n_reference"].any():
        beside["Reference"] = [_arm(*row) for row in table[["events_reference", "n_reference"]].to_numpy()]
    else:
        beside = {"Events / all": beside["Exposed"]}
    beside["p"] = [p_value_text(chances[x]) if columns.index(x) == i else "" for i, x in enumerate(columns)]
    series_of = {kind: x for kind, x in effects.ratio_series(table).items() if x.notna().any(axis=None)}
    shown = series_of or effects.ratio_series(table)
    figure = effects.forest_of(labels, shown, effects.ratio_title(naming), beside=beside)
    differ = [naming.column(x) for x, p in chances.items() if p < summary.CLEAR / len(chances)]
    allowing = ", allowing for how many were tried" * (len(chances) > 1)
    cells = {"Odds ratio": [ratio_text(*row) for row in next(iter(shown.values())).to_numpy()], **beside}
    return {
        "verdict": f"The odds ratio clearly differs by {series(differ)}."
        if differ
        else f"The odds ratio doesn't clearly differ by {' or '.join(map(naming.column, chances))}{allowing}.",
        "differ": bool(differ),
        "counts": f"Counts are {'events over' if table['events_exposed'].count() else 'of'} observations"
        + ", where the columns are known; the odds ratios use imputed values too" * bool(fit.facts.imputation),
        "picture": picture(figure, "A forest plot of the odds ratio in each subgroup, as in the table."),
        "table": pd.DataFrame(cells, labels),
    }


def exposure_section(found: Findings, name: str | None, by: Sequence[str]) -> Section | None:
    if name is None:
        return None
    fit, naming = found.fit, found.naming
    section: Section = {"name": naming.column(name), "described": description(found, name), "tables": {}}
    section |= {"found": [], "size": [], "confounding": "", "subgroups": None}
    if not fit.trusted:
        return section
    table = exposure.effects(fit, found.plan, name, affordable_interval(fit), naming)
    each = exposure.comparisons(fit, found.plan, name, naming)
    endless = any(summary.has_no_size(found, i) for i in range(len(found.table)) if found.owner(i) == name)
    sizes = [said for one in each[:TOLD] for said in _of_risks(found, one, table.loc[one.caption])]
    split = _subgroups(found, name, by) if by else None
    differing = (
        [f"{split['verdict']} So one figure for everyone is only an average."] if split and split["differ"] else []
    )
    return section | {
        "tables": {_heading(found, one): _table(found, one, table.loc[one.caption]) for one in each[:12]},
        "notes": " ".join(_notes(found, name, table.loc[each[0].caption])),
        "found": [*_found(found, name, each, table), *differing],
        "size": [] if endless else sizes,
        "confounding": _confounding(found, table.loc[each[0].caption]) if len(each) == 1 and not endless else "",
        "subgroups": split,
    }
