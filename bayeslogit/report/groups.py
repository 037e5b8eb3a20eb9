"""The report's section on how much the groups differ."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeslogit.interpret import across_groups, variation
from bayeslogit.interpret.coefficients import affordable_interval
from bayeslogit.interpret.group_effects import each_effect, effect_columns
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.wording import number, percent_parts, ratio_parts, ratio_text
from bayeslogit.limits import NAMED_GROUP
from bayeslogit.model import Fitted
from bayeslogit.plots import groups
from bayeslogit.report import text
from bayeslogit.report.findings import SENTENCES, Findings, Section
from bayeslogit.report.render import picture


def _figures(fit: Fitted, table: pd.DataFrame, row: str) -> list[float]:
    return table.loc[row, [f"posterior_{x}" if fit.posterior else x for x in fit.headline.columns]].tolist()


def _slope_in_words(found: Findings, name: str, column: str, spread: float) -> str:
    naming, reach = found.naming, -ndtri(across_groups.BEYOND) * spread
    step = next((abs(x.step) for x in found.plan.contrasts if x.predictor == column and x.is_step and x.step), None)
    what = f"{naming.column(column)} (per {naming.step(column, step)})" if step else naming.column(column)
    if not found.fit.model.constant_ratios:
        change = f"the slope is {number(reach * (step or 1))} below the average in a low group, and as far above it"
    else:
        low, high = ratio_parts(*np.exp(np.array([-reach, reach]) * (step or 1)))
        change = f"the odds ratio is {low} times the typical one in a low group, and {high} times it"
    return f"Groups of {naming.grouping(name)} differ in how much {what} matters: {change} in a high one."


def _in_words(found: Findings, name: str, table: pd.DataFrame) -> Iterator[str]:
    fit, naming = found.fit, found.naming
    for column in effect_columns(fit, name):
        spread, _, upper = _figures(fit, table, f"sd({column} | {name})")
        if not spread:
            what = "" if column == "Intercept" else f" in how much {naming.column(column)} matters"
            yield (
                f"Groups of {naming.grouping(name)} differ no more than by chance{what}, though the data allows a "
                f"standard deviation of up to {number(upper)}."
            )
        elif column == "Intercept":
            yield _levels_in_words(fit, name, table, naming)
        else:
            yield _slope_in_words(found, name, column, spread)


def _levels_in_words(fit: Fitted, name: str, table: pd.DataFrame, naming: Naming) -> str:
    k, factor = across_groups.middle_cut(fit) + 1, naming.grouping(name)
    low, high = percent_parts(*across_groups.low_and_high_risks(fit, name))
    event = naming.or_higher(k) if fit.family.cumulative else naming.event()
    mix = "For the same mix of observations, the" if fit.spec.inputs else "The"
    said = (
        f"{mix} risk of {event} runs from {'about ' * low[0].isdigit()}{low} in a low group of {factor} to {high} in a "
        "high one. One group in ten lies beyond each."
    )
    if (row := f"median_odds_ratio({name})") in table.index:
        value, lower, upper = ratio_parts(*_figures(fit, table, row))
        outer = [naming.grouping(other) for other in fit.facts.outer_factors[name] if other != name]
        said += (
            f" Of two groups{f' in the same {outer[-1]}' if outer else ''} picked at random, the higher typically "
            f"has {value} times the odds of the lower ({fit.headline.interval_name} {lower} to {upper}): the median "
            "odds ratio."
        )
    return said


def _beside_the_population(found: Findings) -> pd.DataFrame | None:
    if not (rows := found.leading(SENTENCES)):
        return None
    columns, population = found.fit.headline.columns, across_groups.population_ratios(found.fit, found.plan)
    both = {
        "Within a group": found.table[columns],
        "Averaged over groups": population[[f"population_{x}" for x in columns]],
    }
    texts = {title: [ratio_text(*row) for row in table.to_numpy()[rows]] for title, table in both.items()}
    return pd.DataFrame(texts, [found.captions[i] for i in rows])


def group_section(found: Findings) -> Section | None:
    fit, naming = found.fit, found.naming
    if not (fit.spec.groups and fit.can_score and fit.trusted):
        return None
    table = variation.group_variation(fit, affordable_interval(fit))
    return {
        "sentences": [said for name in fit.spec.levels for said in _in_words(found, name, table)],
        "table": text.variation_texts(table),
        "scale": fit.family.scale,
        "has": {kind: table.index.str.startswith(f"{kind}(").any() for kind in ("icc", "cor")},
        "has_intercept": table.index.str.startswith("sd(Intercept").any(),
        "pictures": [
            picture(
                groups.group_effects(fit, name, effect.column, naming=naming),
                f"The groups of {naming.grouping(name)} in order of their effect, with 95% intervals.",
            )
            for name in fit.spec.levels
            for effect in each_effect(fit, name)
            if _figures(fit, table, f"sd({effect.column} | {name})")[0]
        ],
        "unnamed": NAMED_GROUP * (not all(levels.may_be_named.all() for levels in fit.spec.levels.values())),
        "ratios": _beside_the_population(found),
        "cut": naming.or_higher(across_groups.middle_cut(fit) + 1) if len(fit.classes) > 2 else "",
    }
