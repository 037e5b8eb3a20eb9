"""Results as plain text."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayeslogit.checks.validation import Validated
from bayeslogit.errors import Notice
from bayeslogit.evaluate.ranking import Ranking
from bayeslogit.interpret import criteria, ratios, variation
from bayeslogit.interpret.across_groups import population_ratios
from bayeslogit.interpret.coefficients import MISSING, affordable_interval, coefficient_draws, coefficients
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import Plan, make_plan
from bayeslogit.interpret.sentences import caption, why_withheld
from bayeslogit.interpret.wording import (
    capitalised,
    chance,
    count,
    number,
    number_parts,
    p_value_text,
    percent,
    plain,
    ratio_text,
    series,
    with_limits,
)
from bayeslogit.model import Fitted
from bayeslogit.model.inference import UnsavedLimits

WIDTH, MAX_LINES = 100, 120
INTERVALS = {"profile": "profile", "wald": "Wald", "design": "design-based", "pooled": "pooled"}


def heading(fit: Fitted) -> str:
    return f"{capitalised(fit.family.title)}: {fit.spec.formula}"


def data_line(fit: Fitted, naming: Naming) -> str:
    facts, classes = fit.facts, fit.classes
    total, observed = sum(facts.totals), facts.survey.observed if facts.survey else facts.totals
    weighted = " weighted" * fit.spec.is_weighted
    rows = f"{facts.n_rows:,} rows" + (
        "" if sum(observed) == facts.n_rows else f" standing for {count(sum(observed))} observations"
    )
    rows += f" where {fit.spec.survey.subset}" if fit.spec.survey and fit.spec.survey.subset else ""
    rows += f" in {facts.n_sets:,} matched sets" * bool(facts.n_sets)
    if counted := facts.n_groups:
        rows += " in " + " and ".join(f"{n:,} groups of {naming.grouping(name)}" for name, n in counted.items())
    if len(classes) == 2:
        return (
            f"{rows}. Event: {naming.event()}, in {count(observed[1])} ({percent(facts.totals[1] / total)}{weighted})."
        )
    shares = [f"; {percent(n / total)}{weighted}" * bool(weighted) for n in facts.totals]
    names = [naming.level(fit.spec.outcome.name, label) for label in classes]
    counts = ", ".join(f"{k} ({count(n)}{share})" for k, n, share in zip(names, observed, shares, strict=True))
    said = f"{rows}. Classes of {naming.column(fit.spec.outcome.name)}"
    return f"{said}, lowest first: {counts}." if naming.cumulative else f"{said}: {counts}. Reference: {names[0]}."


def design_line(fit: Fitted) -> str:
    survey, facts = fit.spec.survey, fit.facts.survey
    assert survey and facts
    parts = [f"weights from {survey.weights}"] * bool(survey.weights)
    parts += [f"{facts.n_strata:,} strata of {survey.strata}"] * bool(survey.strata)
    parts += [f"{facts.n_clusters:,} clusters of {survey.clusters}"] * bool(survey.clusters)
    said = f"Design-based, with {series(parts)}: {facts.degrees:,} degrees of freedom."
    return said + " The posterior is a pseudo-posterior, moved to the design's covariance." * bool(fit.posterior)


def imputation_line(fit: Fitted, naming: Naming) -> str:
    facts = fit.facts.imputation
    assert facts
    if not facts.filled:
        return f"Pooled over {facts.count:,} tables that were imputed elsewhere."
    gaps = series((f"{naming.column(name)} in {count:,}" for name, count in facts.filled.items()), 8, "other columns")
    helped = f", with the help of {series(facts.auxiliary)}" * bool(facts.auxiliary)
    return f"Gaps in {facts.n_incomplete:,} rows ({gaps}) are imputed {facts.count:,} times{helped}."


def likelihood_line(fit: Fitted) -> str:
    if fit.facts.imputation:
        lines = [imputation_line(fit, Naming.of(fit)), *([design_line(fit)] if fit.spec.survey else [])]
        return " ".join(lines) + " The MLE doesn't exist." * (not fit.estimate.exists)
    if fit.spec.survey:
        return design_line(fit) + " The MLE doesn't exist." * (not fit.estimate.exists)
    if not fit.estimate.exists:
        limits = fit.estimate.parameters is not None
        return "The MLE doesn't exist: its finite figures are limits." if limits else "The MLE doesn't exist."
    if np.isnan(fit.estimate.log_likelihood):
        return "The coefficients are recalibrated, so they maximise no likelihood."
    found = criteria.criteria(fit)
    figures = f"log-likelihood {found['log_likelihood']:,.2f}, AIC {found['aic']:,.2f}, BIC {found['bic']:,.2f}"
    if fit.family.generative:
        return f"Joint {figures} (of predictors and outcome: don't compare with a regression's)."
    if fit.spec.matched:
        return f"Conditional {figures} (given each set's number of cases: don't compare with an unmatched model's)."
    if fit.spec.groups:
        return f"Maximum {figures}, integrated over groups by {variation.how_integrated(fit)}."
    return f"Maximum {figures}, deviance {found['deviance']:,.2f}."


def _mle_title(table: pd.DataFrame) -> str:
    kind = table.attrs["interval"]
    return f"MLE (95% {INTERVALS[kind]})" if table["mle"].count() or table.empty else "MLE"


def share_text(share: float) -> str:
    return "–" if np.isnan(share) else f"{share:.0%}"


def coefficient_texts(table: pd.DataFrame) -> pd.DataFrame:
    def spans(columns: list[str]) -> list[str]:
        return [with_limits(number_parts(*row)) for row in table[columns].to_numpy()]

    shown = {_mle_title(table): spans(ratios.MLE), "SE": [number(x) for x in table["mle_se"]]}
    if "design_effect" in table:
        shown["Design effect"] = [number(x, 2) for x in table["design_effect"]]
    if MISSING in table:
        shown["Information missing"] = [share_text(x) for x in table[MISSING]]
    if "firth" in table:
        shown["Firth"] = [number(x) for x in table["firth"]]
    if "posterior_median" in table:
        shown["Posterior median (95%)"] = spans([f"posterior_{column}" for column in ratios.POSTERIOR])
        shown["SD"] = [number(x) for x in table["posterior_sd"]]
    return pd.DataFrame(shown, table.index)


def equation_texts(fit: Fitted) -> pd.DataFrame | None:
    """Every coefficient with enough digits to work out a risk by hand: the posterior mean, or else the MLE."""
    if (
        not (fit.can_score and fit.trusted)
        or fit.estimate.n_parameters > MAX_LINES
        or not fit.family.coefficient_a_column
    ):
        return None
    means = coefficient_draws(fit.model, fit.draws()).mean()
    return (
        means.map("{:.7g}".format)
        .to_frame("Posterior mean" if fit.posterior else "MLE")
        .rename_axis([None] * means.index.nlevels)
    )


def variation_texts(table: pd.DataFrame) -> pd.DataFrame:
    shown = coefficient_texts(table).drop(columns=["SE", "SD"], errors="ignore")
    shown.insert(1, "p", [p_value_text(p) for p in table["p_value"]])
    return shown


def ratio_texts(table: pd.DataFrame) -> pd.DataFrame:
    shown = {_mle_title(table): [ratio_text(*row) for row in table[ratios.MLE].to_numpy()]}
    if "median" in table:
        shown["Posterior median (95%)"] = [ratio_text(*row) for row in table[ratios.POSTERIOR].to_numpy()]
    if "p_above_1" in table:
        shown["P(OR > 1)"] = ["–" if np.isnan(p) else chance(p) for p in table["p_above_1"]]
    return pd.DataFrame(shown, table.index)


def relabelled(table: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """With other labels for the terms, which repeat for each class."""
    if table.index.nlevels == 1:
        return table.set_axis(pd.Index(labels))
    return table.set_axis(
        pd.MultiIndex.from_arrays([table.index.get_level_values(0), labels * (len(table) // max(len(labels), 1))])
    )


def overview(fit: Fitted, plan: Plan, naming: Naming) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """The tables of a summary, as text, by title; and why any of their rows are withheld."""
    interval, tables = affordable_interval(fit), {}
    if fit.family.coefficient_a_column:
        tables[f"Coefficients ({fit.family.scale})"] = coefficient_texts(coefficients(fit, interval))
    if fit.spec.groups:
        tables["Variation between groups"] = variation_texts(variation.group_variation(fit, interval))
    if not plan.contrasts:
        return tables, []
    try:
        found = ratios.odds_ratios(fit, plan, interval=interval)
    except UnsavedLimits:
        found = ratios.odds_ratios(fit, plan, interval="wald")
    profile = ratios.stated_profile(fit, plan, naming)
    title = f"Odds ratios of {naming.outcome()}" + (f", at {profile}" if profile else "")
    captions = [caption(one, naming) for one in plan.contrasts]
    tables[title] = relabelled(ratio_texts(found), captions)
    if fit.spec.groups:
        population = population_ratios(fit, plan).rename(columns=lambda name: name.removeprefix("population_"))
        tables["The same averaged over the groups, as in a whole population"] = relabelled(
            ratio_texts(population), captions
        )
    return tables, why_withheld(plan, found, naming)


def notice_lines(notices: Iterable[Notice]) -> list[str]:
    """A failure of the diagnostics has a place of its own, at the top."""
    return [textwrap.fill(f"Note: {n}", WIDTH, subsequent_indent="  ") for n in notices if n.code != "diagnostics"]


def _block(title: str, table: pd.DataFrame) -> str:
    table = table.rename_axis([None] * table.index.nlevels)
    with pd.option_context("display.max_colwidth", None):
        text = f"{textwrap.fill(title, WIDTH)}\n{table.head(MAX_LINES).to_string()}"
    return text if len(table) <= MAX_LINES else f"{text}\n... and {len(table) - MAX_LINES:,} more rows"


def _document(notices: Sequence[Notice], blocks: list[str], with_notes: bool) -> str:
    failures = [notice.message for notice in notices if notice.code == "diagnostics"]
    notes = "\n".join(notice_lines(notices)) if with_notes else ""
    return "\n\n".join(filter(None, [*failures, *blocks, notes]))


def _facts(fit: Fitted, naming: Naming) -> list[str]:
    lines = [data_line(fit, naming), likelihood_line(fit)]
    return [*lines, str(fit.posterior.diagnostics)] if fit.posterior and fit.trusted else lines


def summary(fit: Fitted, plan: Plan, notices: bool) -> str:
    naming = Naming.of(fit)
    blocks = ["\n".join([heading(fit), *_facts(fit, naming)])]
    tables, withheld = overview(fit, plan, naming)
    blocks += [*(_block(title, table) for title, table in tables.items()), *(textwrap.fill(x, WIDTH) for x in withheld)]
    return _document(fit.notices, blocks, notices)


def notebook_view(fit: Fitted) -> str:
    from bayeslogit.report.render import render

    naming, diagnostics = Naming.of(fit), fit.posterior and fit.posterior.diagnostics
    tables, withheld = overview(fit, make_plan(fit, round_steps=True), naming)
    return render(
        "notebook.html",
        failure=None if fit.trusted else diagnostics,
        heading=heading(fit),
        lines=_facts(fit, naming),
        tables=tables,
        notices=[*withheld, *(notice for notice in fit.notices if notice.code != "diagnostics")],
    )


def shift_texts(shift: pd.DataFrame) -> pd.DataFrame:
    pairs = np.reshape([number_parts(*row) for row in shift[["training", "new"]].to_numpy()], (-1, 2))
    shown = {
        "Training": pairs[:, 0],
        "New": pairs[:, 1],
        "Shift, in training SDs": ["0" if abs(x) < 1e-9 else number(x, 2) for x in shift["shift"]],
        "Ratio of SDs": [number(x) for x in shift["sd_ratio"]],
        "Outside what training had": [percent(x) for x in shift["outside_range"]],
        "Shifted": np.where(shift["shifted"], "yes", "no"),
    }
    return pd.DataFrame(shown, list(shift.index))


def validation_summary(found: Validated) -> str:
    blocks = [textwrap.fill(found.verdict.message, WIDTH)]
    if evaluation := found.evaluation:
        failed = tuple(notice for notice in evaluation.notices if notice.code == "diagnostics")
        blocks.append(repr(replace(evaluation, notices=failed)))
    verdicts = "\n".join(f"{check.name}: {check}" for check in found.grounds)
    return "\n\n".join([*blocks, _block("Shift in predictors", shift_texts(found.shift)), verdicts])


def ranking_texts(ranking: Ranking) -> pd.DataFrame:
    table, shown = ranking.table, {}
    pairs = {"Log loss (SE)": ("log_loss", "log_loss_se"), "Behind by (SE)": ("difference", "difference_se")}
    if "dse" in table:
        pairs = {
            "ELPD (SE)": ("elpd_loo", "se"),
            "Behind by (SE)": ("elpd_diff", "dse"),
            "Log loss (SE)": pairs["Log loss (SE)"],
        }
    for title, (value, error) in pairs.items():
        values, digits = (table[value].abs(), 3) if title.startswith("Behind") else (table[value], 4)
        shown[title] = [
            "–" if np.isnan(x) else f"{number(x, digits)} ({number(e)})"
            for x, e in zip(values, table[error], strict=True)
        ]
    singles = {"auc": "AUC", "brier": "Brier", "accuracy": "Accuracy", "pareto_k": "Largest Pareto k"}
    shown |= {title: [number(x, marks=[1]) for x in table[c]] for c, title in singles.items() if c in table}
    counts = {"redone": "Rows redone", "folds_without_mle": "Folds with no MLE"}
    shown |= {
        title: ["–" if pd.isna(x) else plain(float(x)) for x in table[c]] for c, title in counts.items() if c in table
    }
    return pd.DataFrame(shown, table.index)


def nested_texts(tests: pd.DataFrame) -> pd.DataFrame:
    figures = {"χ²": tests["statistic"].map(number), "p": tests["p_value"].map(p_value_text)}
    return tests[["against", "df"]].rename(columns={"against": "Against"}).assign(**figures)


def ranking_summary(ranking: Ranking, notices: bool = True) -> str:
    blocks = [textwrap.fill(ranking.verdict, WIDTH), _block(f"By {ranking.method}", ranking_texts(ranking))]
    blocks += [_block("Likelihood-ratio tests", nested_texts(ranking.tests))] if len(ranking.tests) else []
    blocks.append(textwrap.fill(ranking.advice, WIDTH))
    return _document(ranking.notices, blocks, notices)
