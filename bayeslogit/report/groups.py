"""The report's section on how much the groups differ."""

import pandas as pd

from bayeslogit.interpret import across_groups, variation
from bayeslogit.interpret.coefficients import affordable_interval
from bayeslogit.interpret.group_effects import each_effect
from bayeslogit.interpret.wording import Naming, percent_parts, ratio_parts, ratio_text
from bayeslogit.limits import NAMED_GROUP
from bayeslogit.model import Fitted
from bayeslogit.plots import groups
from bayeslogit.report import text
from bayeslogit.report.findings import SENTENCES, Findings, Section
from bayeslogit.report.render import picture


def _in_words(fit: Fitted, name: str, table: pd.DataFrame, naming: Naming) -> str:
    k, factor = across_groups.middle_cut(fit) + 1, naming.grouping(name)
    low, high = percent_parts(*across_groups.low_and_high_risks(fit, name))
    event = naming.or_higher(k) if fit.family.cumulative else naming.event()
    mix = "For the same mix of observations, the" if fit.spec.inputs else "The"
    said = (
        f"{mix} risk of {event} runs from about {low} in a low group of {factor} to {high} in a high one. "
        "One group in ten lies beyond each."
    )
    if (row := f"median_odds_ratio({name})") in table.index:
        columns = [f"posterior_{x}" for x in fit.headline.columns] if fit.posterior else fit.headline.columns
        value, lower, upper = ratio_parts(*table.loc[row, columns])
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
        "sentences": [_in_words(fit, name, table, naming) for name in fit.spec.levels],
        "table": text.variation_texts(table),
        "scale": fit.family.scale,
        "has_icc": table.index.str.startswith("icc(").any(),
        "pictures": [
            picture(
                groups.group_effects(fit, name, effect.column, naming=naming),
                f"The groups of {naming.grouping(name)} in order of their effect, with 95% intervals.",
            )
            for name in fit.spec.levels
            for effect in each_effect(fit, name)
        ],
        "unnamed": NAMED_GROUP * (not all(levels.may_be_named.all() for levels in fit.spec.levels.values())),
        "ratios": _beside_the_population(found),
        "cut": naming.or_higher(across_groups.middle_cut(fit) + 1) if len(fit.classes) > 2 else "",
    }
