"""The report's sections on what the model says: odds ratios, risks, and the MLE against the posterior."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeslogit.blocks import Array
from bayeslogit.checks import prior_checks
from bayeslogit.errors import InputError
from bayeslogit.estimation.profile_likelihood import Z95
from bayeslogit.interpret import marginals, methods, ratios, risks, sentences
from bayeslogit.interpret.coefficients import affordable_interval, coefficients
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import Contrast, Plan
from bayeslogit.interpret.population import known_shares
from bayeslogit.interpret.predictor_values import is_curved, is_discrete, spread_out
from bayeslogit.interpret.term_tests import curve_tests, term_tests
from bayeslogit.interpret.withholding import why_no_risks
from bayeslogit.interpret.wording import (
    number,
    p_value_text,
    percent_parts,
    plain,
    point_parts,
    ratio_text,
    row_name,
    series,
    with_limits,
)
from bayeslogit.labels import shown_classes
from bayeslogit.model import Fitted
from bayeslogit.plots import densities, effects
from bayeslogit.report import text
from bayeslogit.report.export import journal_table
from bayeslogit.report.render import Picture, picture

HEADLINES, SENTENCES, PANELS, RISK_TABLES, FOREST_ROWS = 3, 20, 6, 12, 120
FEW_LEVELS = 4
RISK_ROWS, CURVE_ROWS, RISK_VALUES, TEST_WORK = 10_000, 1000, 12, 3e9

type Section = dict[str, Any]


@dataclass(frozen=True)
class Findings:
    """The odds ratios, worked out once for all the sections."""

    fit: Fitted
    naming: Naming
    plan: Plan

    @property
    def compared(self) -> list[Contrast]:
        return self.plan.contrasts

    @cached_property
    def captions(self) -> list[str]:
        return sentences.captions(self.plan, self.naming)

    @cached_property
    def table(self) -> pd.DataFrame:
        return ratios.with_crude(self.fit, self.plan, affordable_interval(self.fit))

    @cached_property
    def sentences(self) -> list[str]:
        return sentences.ratio_sentences(self.fit, self.plan, self.table, self.naming)

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        return prior_checks.prior_sensitivity(self.fit)

    @cached_property
    def withheld(self) -> list[str]:
        return sentences.why_withheld(self.plan, self.table, self.naming)

    def contrast(self, row: int) -> Contrast:
        """The table goes through every contrast for each class in turn."""
        return self.compared[row % len(self.compared)]

    def class_of(self, row: int) -> int:
        return 1 + row // len(self.compared)

    def owner(self, row: int) -> str:
        return self.contrast(row).predictor

    @cached_property
    def clarity(self) -> Array:
        """Each ratio's distance from 1 in standard errors, less what the best of many would reach by luck."""
        owners = pd.Series([self.owner(i) for i in range(len(self.table))], dtype=str)
        rivals = owners.map(owners.value_counts()).to_numpy(float)
        with np.errstate(divide="ignore", invalid="ignore"):
            value, lower, upper = np.log(self.table[self.fit.headline.columns].to_numpy().T)
            errors = np.where(value > 0, value - lower, upper - value) / Z95
            return np.abs(value) / errors - (-ndtri(0.025 / rivals) - Z95) * (rivals > FEW_LEVELS)

    @cached_property
    def order(self) -> list[int]:
        """Rows of the table that aren't withheld, the clearest first."""
        ranked = np.argsort(-self.clarity, kind="stable").tolist()
        return [i for i in ranked if self.table.index[i] not in self.table.attrs["withheld"]]

    def leading(self, most: int) -> list[int]:
        """The clearest rows, in the table's order. A predictor gets over a third only if there is room."""
        rows = pd.DataFrame({"owner": [self.owner(i) for i in self.order]}, self.order)
        crowding = rows.groupby("owner").cumcount() >= most / 3
        return sorted(crowding.sort_values(kind="stable").index[:most])

    @cached_property
    def predictors(self) -> list[str]:
        """In that order."""
        return list(dict.fromkeys([*map(self.owner, self.order), *(one.predictor for one in self.compared)]))

    @cached_property
    def marginals(self) -> list[marginals.Marginal]:
        """In that order."""
        place = {self.table.index[i]: rank for rank, i in enumerate(self.order)}
        found = marginals.marginals(self.fit, self.plan, self.naming)
        return sorted(found, key=lambda one: place.get(one.label, 0))

    def forest(self, most: int) -> Picture | None:
        if not (rows := self.leading(most)):
            return None
        labels, title = [self.captions[i] for i in rows], effects.ratio_title(self.naming)
        values = self.table.iloc[rows][self.fit.headline.columns].to_numpy()
        read_out = [f"{label}: {ratio_text(*row)}" for label, row in zip(labels[:12], values, strict=False)]
        figure = effects.forest_of(labels, effects.ratio_series(self.table.iloc[rows]), title)
        return picture(figure, f"Forest plot. {title}. {'; '.join(read_out)}.")


def _curves(found: Findings) -> list[Picture]:
    """A curved predictor's odds ratio, in each of the first few strata of a discrete moderator."""
    fit, pictures = found.fit, []
    bent = [name for name in found.predictors if not is_discrete(fit.covariates, name)]
    for name in [name for name in bent if is_curved(fit.covariates, name) or fit.model.ratios_at_a_profile][:PANELS]:
        strata = dict.fromkeys(one.stratum for one in found.compared if one.predictor == name)
        for stratum in list(strata)[:3]:
            held = found.plan.held | {other: x for other, x in stratum if other != name}
            alt = f"The odds ratio along {found.naming.column(name)}, against a reference value, with a 95% band."
            curve = ratios.odds_ratio_curve(fit, name, replace(found.plan, held=held))
            if (curve[fit.headline.columns[0]].dropna() != 1).sum() > 1:  # else it's withheld, or the formula fixes it
                pictures.append(picture(effects.curve_of(fit, name, curve, found.naming), alt))
    return pictures


def odds_ratio_section(found: Findings) -> Section:
    fit, naming, interval = found.fit, found.naming, affordable_interval(found.fit)
    if not found.compared:
        return {"journal": None}
    pairs, ratio_table = found.plan.stratum_pairs, None
    if pairs:
        labels = [f"{sentences.caption(one, naming)}, against {naming.settings(first.stratum)}" for one, first in pairs]
        ratio_table = text.relabelled(text.ratio_texts(ratios.interaction_ratios(fit, found.plan, interval)), labels)
    quoted = "Adjusted OR, posterior" if fit.posterior else "Adjusted OR, MLE"
    stepped = {one.predictor: one for one in found.compared if one.is_step}
    chosen = [name for name in stepped if name not in found.plan.own_steps]
    return {
        "journal": (journal := journal_table(fit, found.plan, found.table, naming)),
        # On a phone, only the ratio that the sentences quote is beside its row's name.
        "minor": [x for x in journal.frame if x not in ("Outcome", "Predictor", "Level", quoted)],
        "steps": series(
            [
                f"{naming.step(name, stepped[name].step or 1, counted=True)} for {naming.column(name)}"
                for name in chosen
            ],
            8,
        ),
        "forest": found.forest(FOREST_ROWS) if len(found.order) > 12 else None,
        "sentences": [found.sentences[i] for i in found.leading(SENTENCES)] if found.sentences else [],
        "total": len(found.order),
        "interactions": ratio_table,
        "curves": _curves(found) if fit.can_score and fit.trusted else [],
    }


def _risk_rows(fit: Fitted, name: str, values: list[Any], table: pd.DataFrame, naming: Naming) -> list[list[str]]:
    columns, rows = fit.headline.columns, []
    for at, value in enumerate(map(plain, values)):
        risk = with_limits(percent_parts(*table.loc[f"risk[{value}]", columns]))
        against = ["reference", "reference"]
        if at:
            against[0] = with_limits(point_parts(*table.loc[f"difference[{value}]", columns]))
            against[1] = ratio_text(*table.loc[f"ratio[{value}]", columns])
        rows.append([naming.column(name), naming.level(name, values[at]), risk, *against])
    return rows


def risk_section(found: Findings) -> Section:
    fit, naming = found.fit, found.naming
    if reason := why_no_risks(fit, naming):
        return {"withheld": f"Withheld. {reason}"}
    obstacles = {
        "the diagnostics failed": not fit.trusted,
        "the MLE doesn't exist": not fit.can_score,
        "the model has no predictors": not found.compared,
    }
    if any(obstacles.values()):
        return {"withheld": f"Not shown, because {series(cause for cause, holds in obstacles.items() if holds)}."}
    classes, size = (
        len(fit.classes),
        max(1, fit.model.layout.size // fit.model.n_equations // 50) * (len(fit.classes) - 1),
    )
    (block, note), (few, curve_note) = (
        fit.training("Risks").some_rows(max(most // size, 200)) for most in (RISK_ROWS, CURVE_ROWS)
    )
    rows, said, stated, names = [], [], [], found.predictors[: RISK_TABLES if classes <= 5 else 3]
    for name in names:
        values = spread_out(fit.covariates, name, found.plan.at.get(name))
        if (
            len(values) > RISK_VALUES
            and (shares := fit.covariates.summaries[name].shares)
            and len(shares) == len(values)
        ):
            note += f" Of {naming.column(name)}'s {len(values)} levels, the reference and the commonest are shown."
            values = [values[i] for i in sorted({0, *np.argsort(shares)[1 - RISK_VALUES :]})]
        table = risks.risks(fit, name, values, block, quick=True)
        stated += [name] * bool(table[fit.headline.columns[0]].count())
        parts = {k: table if classes == 2 else table.xs(fit.classes[k]) for k in shown_classes(classes)}
        events = {k: naming.event(k) for k in parts}
        rows += [
            [naming.level(fit.spec.outcome.name, fit.classes[k]), *row]
            for k in parts
            for row in _risk_rows(fit, name, values, parts[k], naming)
        ]
        if fit.family.cumulative and classes > 2:
            parts = {k: parts[k].filter(like="cumulative_", axis=0) for k in range(1, classes)}
            parts = {k: part.rename(index=lambda label: label.removeprefix("cumulative_")) for k, part in parts.items()}
            events = {k: naming.or_higher(k) for k in parts}
            for k in range(1, classes - 1):  # the highest class is there already
                rows += [
                    [naming.or_higher(k, briefly=True), *row] for row in _risk_rows(fit, name, values, parts[k], naming)
                ]
        spreads = {k: part[fit.headline.columns[0]][: len(values)].std() for k, part in parts.items()}
        k = max(spreads, key=spreads.__getitem__)
        said.append(sentences.risk_sentence(fit, name, values, parts[k], events[k], naming))
    titles = ["Class", "Predictor", "Set to", "Risk", "Risk difference, points", "Risk ratio"]
    drawn = [name for name in stated if len(fit.spec.predictors[name].levels or ()) <= 30][:PANELS]
    pictures = []
    for name in drawn:
        with suppress(InputError):  # it's withheld all along the predictor
            alt = f"Average risk against {naming.column(name)}, with 95% intervals."
            pictures.append(picture(effects.risk(fit, name, few, naming), alt))
    return {
        "withheld": "",
        "table": pd.DataFrame(rows, columns=titles).drop(columns="Class" if classes == 2 else []),
        "sentences": {name: sentence for name, sentence in zip(names, said, strict=True) if sentence},
        "pictures": pictures,
        "note": note,
        "reweighted": known_shares(fit) is not None,
        "dashes": any("–" in row for row in rows),
        "curve_note": curve_note,
        "shown": len(names),
        "total": len(fit.spec.predictors),
    }


def _agreement(found: Findings) -> str:
    """From the same figures as the check of the prior, so that the two never disagree."""
    fit = found.fit
    if not fit.estimate.exists:
        return "The MLE doesn't exist; the notes in the summary say why."
    if not (fit.posterior and fit.trusted and (gaps := found.sensitivity["shift"].abs()).notna().any()):
        return ""
    what = "odds ratios" if found.compared else "estimates"
    gap = f"{number(gaps.max(), 2, [prior_checks.MOVED])} posterior standard deviations, for {row_name(gaps.idxmax())}"
    if found.sensitivity["leans_on_prior"].any():
        return f"The prior matters here. The MLE's and the posterior's {what} differ by up to {gap}."
    if gaps.max() <= prior_checks.MOVED:
        return f"The MLE and the posterior agree: the largest gap between their {what} is {gap}."
    return f"The MLE's and the posterior's {what} differ by up to {gap}, as the likelihood is lopsided."


def _test_texts(fit: Fitted, tests: pd.DataFrame) -> pd.DataFrame:
    statistics = ["< 0.001" if x < 0.001 else number(x) for x in tests["statistic"]]
    name = "χ²" if fit.has_one_likelihood else "F"
    return pd.DataFrame({"df": tests["df"], name: statistics, "p": [p_value_text(p) for p in tests["p_value"]]})


def estimate_section(found: Findings) -> Section:
    fit, estimate = found.fit, found.fit.estimate
    table = (
        coefficients(fit, affordable_interval(fit))
        if estimate.n_parameters <= 2500 and (fit.family.coefficient_a_column or len(fit.spec.columns) <= 7)
        else None
    )
    work = fit.facts.n_rows * estimate.n_parameters**2 * len(fit.spec.terms) * (1 if estimate.exists else 8)
    work *= max(int(estimate.effort) // 10, 1)
    testable = (fit.training("A report").surface or fit.facts.imputation) and estimate.parameters is not None
    tests = curves = None
    if testable and fit.spec.terms and work <= TEST_WORK:
        tests, curves = (
            _test_texts(fit, term_tests(fit)),
            _test_texts(fit, curve_tests(fit).rename(index=found.naming.column)),
        )
    drawn = list(islice((one for one in found.marginals if fit.posterior or np.isfinite(one.mle(fit)[0])), PANELS))
    return {
        "verdict": _agreement(found),
        "scale": fit.family.scale,
        "weights_only": bool(found.withheld),
        "table": None if table is None else text.coefficient_texts(table),
        "likelihood": text.likelihood_line(fit) if estimate.exists else "",
        "tests": tests,
        "curves": curves if curves is not None and len(curves) else None,
        "events": methods.events_per_parameter(fit) if not fit.family.generative else "",
        "pictures": [
            picture(densities.likelihood(fit, one), f"The likelihood and any posterior of {one.caption}.")
            for one in drawn
        ],
    }
