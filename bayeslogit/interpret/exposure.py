"""One predictor's effect by every measure, crude and adjusted, and how much confounding would explain it away."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError
from bayeslogit.families.links import Cloglog
from bayeslogit.interpret import ratios, risks
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import Contrast, Plan
from bayeslogit.interpret.predictor_values import known_predictor
from bayeslogit.interpret.sentences import caption, without_strata
from bayeslogit.interpret.withholding import why_no_risks
from bayeslogit.interpret.wording import plain
from bayeslogit.model import Fitted

ROWS = 20_000  # that risks are averaged over


class Compared(NamedTuple):
    """Two values of the exposure, for one event."""

    caption: str
    contrast: Contrast
    k: int  # the class; in an ordinal model, it or a higher one
    event: str


def comparisons(fit: Fitted, plan: Plan, name: str, naming: Naming) -> list[Compared]:
    own = [one for one in plan.contrasts if one.predictor == known_predictor(fit.spec, name)]
    alone = dict.fromkeys(without_strata(one) for one in own)
    found = []
    for k in range(1, len(fit.classes)):
        event = naming.or_higher(k) if fit.family.cumulative and len(fit.classes) > 2 else naming.event(k)
        of_class = f", for {event}" * (len(fit.classes) > 2)
        found += [Compared(caption(one, naming) + of_class, one, k, event) for one in alone]
    return found


def e_value(value: float, lower: float, upper: float) -> Array:
    """VanderWeele and Ding's (2017), for a risk ratio; and for its limit that is nearer to 1, as the lower one."""
    nearer = 1.0 if lower <= 1 <= upper else lower if lower > 1 else upper
    with np.errstate(divide="ignore"):
        sizes = np.exp(np.abs(np.log([value, nearer])))
    return np.append(sizes + np.sqrt(sizes * (sizes - 1)), np.nan)


def _measures(fit: Fitted, plan: Plan, each: list[Compared], interval: str, risky: bool) -> Iterator[pd.DataFrame]:
    """For each comparison, with a row for each measure."""
    columns, by_values = [title for inference in fit.inferences() for title in inference.columns], {}
    for _, one, k, _ in each:
        rows, moderated = (
            {},
            any(term.predictors != (one.predictor,) for term in fit.spec.terms if one.predictor in term.predictors),
        )
        if not moderated:
            table = (own := ratios.log_ratios(fit, [one], plan.held)).table([""], interval)
            rows["odds_ratio"] = table.iloc[min(k, len(table)) - 1][columns]
            if isinstance(fit.family, Cloglog):  # its coefficients are logs of these
                coefficient = fit.model.differences(own.signs @ own.design)
                rows["hazard_ratio"] = own.table([""], interval, quantity=coefficient).iloc[0][columns]
        if risky and fit.can_score:
            if (values := (one.base, one.value)) not in by_values:
                by_values[values] = risks.risks(fit, one.predictor, values, fit.training("Risks").some_rows(ROWS)[0])
            table = by_values[values] if len(fit.classes) == 2 else by_values[values].xs(fit.classes[k])
            lead, base, value = "cumulative_" * (fit.family.cumulative and len(fit.classes) > 2), *map(plain, values)
            rows |= {
                title: table.loc[lead + row, columns]
                for title, row in {
                    "risk_reference": f"risk[{base}]",
                    "risk_exposed": f"risk[{value}]",
                    "risk_ratio": f"ratio[{value}]",
                    "risk_difference": f"difference[{value}]",
                    "averaged_odds_ratio": f"odds_ratio[{value}]",
                }.items()
            }
        yield pd.DataFrame(rows, columns).T.astype(float)


def _with_the_rest(table: pd.DataFrame) -> pd.DataFrame:
    """The number needed to treat, whose limits are the reciprocals of the difference's; and the E-value."""
    more, ratio = {}, next((row for row in ("risk_ratio", "odds_ratio") if row in table.index), None)
    if "risk_difference" in table.index:
        with np.errstate(divide="ignore"):
            more["number_needed_to_treat"] = 1 / table.loc["risk_difference"].to_numpy().reshape(-1, 3)[:, [0, 2, 1]]
    if ratio:
        more["e_value"] = np.array([e_value(*three) for three in table.loc[ratio].to_numpy().reshape(-1, 3)])
    return pd.concat([table, *(pd.DataFrame([x.ravel()], [row], table.columns) for row, x in more.items())])


def effects(fit: Fitted, plan: Plan, name: str, interval: str, naming: Naming) -> pd.DataFrame:
    """Indexed by comparison and measure."""
    each, risky = comparisons(fit, plan, name, naming), not why_no_risks(fit, naming)
    if not fit.model.standardisation.kept[
        [j for t in fit.spec.terms if name in t.predictors for j in range(t.columns.start, t.columns.stop)]
    ].any():
        within = " within the matched sets" * bool(fit.spec.matched)
        raise InputError(
            f"The data can't estimate the effect of '{name}': it's constant{within}, or other predictors determine it."
        )
    interval = "wald" if fit.facts.imputation else interval
    crude = _measures(ratios.crude_fit(fit, (name,)), plan, each, interval, risky)
    tables = {}
    for one, adjusted, alone in zip(each, _measures(fit, plan, each, interval, risky), crude, strict=True):
        whole, alone = _with_the_rest(adjusted), _with_the_rest(alone).reindex(columns=adjusted.columns)
        order = [*(row for row in alone.index if row not in whole.index), *whole.index]
        tables[one.caption] = pd.concat([whole, alone.add_prefix("crude_")], axis=1).reindex(order)
    return pd.concat(tables, names=["comparison", "measure"])
