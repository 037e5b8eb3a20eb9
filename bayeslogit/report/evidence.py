"""The report's sections on whether to believe it: data, checks, computation and the prior."""

import platform
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pandas as pd

from bayeslogit.checks import fit_checks, normality, prior_checks
from bayeslogit.errors import Check
from bayeslogit.families import proportional_odds
from bayeslogit.interpret.coefficients import coefficients
from bayeslogit.interpret.group_effects import each_effect
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.wording import count, number, percent, row_name, series
from bayeslogit.model import Fitted
from bayeslogit.plots import chains, densities, effects, groups, residuals
from bayeslogit.posterior.diagnostics import FIGURES, figure_text
from bayeslogit.report.findings import Findings, Section
from bayeslogit.report.render import Picture, picture
from bayeslogit.report.text import design_line

LIBRARIES = ("bayeslogit", "pymc", "nutpie", "arviz", "numpy", "scipy", "pandas")
CUT_ROWS = 10
SENSITIVITIES = {"shift": "Shift", "width": "Width", "prior": "Sensitivity to its power"}


def _design(fit: Fitted) -> Iterator[str]:
    if not (facts := fit.facts.survey):
        return
    yield design_line(fit)
    size = sum(facts.observed)
    if fit.spec.is_weighted:
        yield f"The unequal weights alone make the {count(size)} observations worth about {facts.effective_size:,.0f}."
    if fit.estimate.exists:
        found = coefficients(fit.without_posterior())["design_effect"].dropna()
        slopes = found[~found.index.get_level_values(-1).str.match(r"Intercept$|cut\[")]
        found = slopes if len(slopes) else found
        yield (
            "A design effect is a coefficient's variance, over what a simple random sample of this size would give. "
            f"The largest is {number(found.max(), 2)}, for {row_name(found.idxmax())}. For that, the effective sample "
            f"size is about {size / found.max():,.0f}."
        )


def data_section(fit: Fitted, naming: Naming) -> Section:
    rows, lacking = [], fit.facts.dropped | (fit.facts.imputation.filled if fit.facts.imputation else {})
    for name, predictor in fit.spec.predictors.items():
        summary = fit.covariates.summaries[name]
        if predictor.levels:
            shares = zip(predictor.levels, summary.shares or (), strict=True)
            described = series(
                (f"{naming.level(name, level)} ({percent(share)})" for level, share in shares), 8, "other levels"
            )
        elif summary.two_valued:
            share = ((summary.mean or 0) - predictor.low) / (predictor.high - predictor.low)
            low, high = (naming.level(name, value) for value in (predictor.low, predictor.high))
            described = f"{low} ({percent(1 - share)}) and {high} ({percent(share)})"
        else:
            lower, median, upper = (naming.figure(name, x) for x in summary.quartiles or ())
            described = f"median {median}, quartiles {lower} and {upper}"
            described += f", range {naming.figure(name, predictor.low)} to {naming.figure(name, predictor.high)}"
        rows.append([naming.axis(name), described, f"{lacking.get(name, 0):,}"])
    others = {name: count for name, count in fit.facts.dropped.items() if name not in fit.spec.predictors}
    rows += [[naming.column(name), "", f"{count:,}"] for name, count in others.items()]
    return {
        "facts": fit.facts,
        "subset": fit.spec.survey and fit.spec.survey.subset,
        "weighted": fit.spec.is_weighted,
        "design": list(_design(fit)),
        "table": pd.DataFrame(
            rows,
            columns=[
                "Column",
                ("Where it's known" if fit.training("A report").with_gaps else "In the rows used")
                + ", weighted" * fit.spec.is_weighted,
                "Rows missing it",
            ],
        ),
    }


def _own_checks(found: Findings) -> list[tuple[Check, list[Picture]]]:
    """Of the family's assumptions, which need no posterior."""
    fit, pictures = found.fit, []
    if any(check.name == proportional_odds.NAME for check in fit.estimate.checks) and found.order:
        plan = replace(found.plan, contrasts=[found.compared[i] for i in found.leading(CUT_ROWS)])
        pictures = [picture(effects.cuts_of(fit, plan, found.naming), "Each cut's own odds ratios, and the model's.")]
    return [(check, pictures * (check.name == proportional_odds.NAME)) for check in fit.estimate.checks]


def check_section(findings: Findings) -> Section:
    fit, naming = findings.fit, findings.naming
    if not (fit.posterior and fit.trusted):
        return {"checks": _own_checks(findings), "note": ""}
    found = fit_checks.residuals(fit)
    worst = sorted(found.along_predictors, key=lambda one: one.chance)
    drawn = {
        "Binned residuals": lambda: [
            picture(
                residuals.binned_residuals(fit, name, naming),
                f"Observed less expected rates along {naming.column(name)}.",
            )
            for name in list(dict.fromkeys(one.name for one in worst))[:4]
        ],
        "Rates by group": lambda: [
            picture(residuals.groups(fit, naming=naming), "Observed and expected rates in the groups that fit worst.")
        ],
        normality.NAME: lambda: [
            picture(
                groups.effect_quantiles(fit, name, effect.column, naming), "The effects against a Normal's quantiles."
            )
            for name, levels in fit.spec.levels.items()
            if len(levels) >= normality.LEAST_GROUPS
            for effect in each_effect(fit, name)
        ],
        "Influential rows": lambda: [picture(residuals.influence(fit), "A histogram of each observation's influence.")],
    }
    done = [
        (check, drawn[check.name]() if check.ok is not None and check.name in drawn else [])
        for check in fit_checks.checks(fit)
        if check not in fit.estimate.checks
    ]
    return {"checks": done + _own_checks(findings), "note": found.sampling_note}


def computation_section(fit: Fitted) -> Section | None:
    if not fit.posterior:
        return None
    diagnostics = fit.posterior.diagnostics
    values = {FIGURES[name]: figure_text(name, value) for name, value in diagnostics.figures.items()}
    pictures = [picture(chains.trace(fit), "Trace plots: each chain's draws in order.")]
    if diagnostics.chains > 1:
        pictures.append(picture(chains.rank(fit), "Rank plots: each chain's departure from uniform ranks."))
    if diagnostics.sampler == "nuts":
        pictures.append(picture(chains.energy(fit), "The energy distribution of NUTS, and its E-BFMI."))
    return {"diagnostics": diagnostics, "table": pd.DataFrame({"Value": values}), "pictures": pictures}


def prior_section(found: Findings) -> Section | None:
    fit = found.fit
    if not (fit.posterior and fit.trusted):
        return None
    table = found.sensitivity.sort_values(["leans_on_prior", "prior"], ascending=False)
    captions, drawable = {one.label: one for one in found.marginals}, prior_checks.has_prior_draws(fit)
    most = [captions[label] for label in table.index if label in captions and drawable][:4]
    names, shown = dict(zip(found.table.index, found.captions, strict=True)), table.head(15)
    owners = {label: found.owner(i) for i, label in enumerate(found.table.index)}
    marks = (prior_checks.MOVED, -prior_checks.MOVED, prior_checks.NARROWED, prior_checks.THRESHOLD)
    texts = {title: [number(x, 2, marks) for x in shown[column]] for column, title in SENSITIVITIES.items()}
    expected = (
        [picture(densities.prior_predictive(fit), "Probabilities that the prior expects.")]
        if drawable and fit.family.scores_rows
        else []
    )
    return {
        "check": prior_checks.sensitivity_check(table),
        "leaning": [
            (owners.get(x), found.naming.column(owners.get(x, row_name(x))))
            for x in table.index[table["leans_on_prior"]]
        ],
        "table": pd.DataFrame(
            texts | {"Leans on the prior": np.where(shown["leans_on_prior"], "yes", "no")},
            [names.get(x, row_name(x)) for x in shown.index],
        ),
        "total": len(table),
        "pictures": [
            picture(densities.prior_posterior(fit, one), f"The prior and the posterior of {one.caption}.")
            for one in most
        ],
        "predictive": prior_checks.prior_predictive_check(fit),
        "predictive_pictures": expected,
    }


def versions() -> str:
    return ", ".join([f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in LIBRARIES)])


def reproduction_section(fit: Fitted, file_name: str, asked: dict[str, str]) -> Section:
    """`asked` has the report's own arguments, as source."""
    sampling, call = fit.sampling, dict(fit.study.call)
    if sampling:
        call |= {name: repr(value) for name, value in vars(sampling).items() if value is not None}
        if sampling.prior is not None:
            known = type(sampling.prior).__module__.startswith("bayeslogit")
            call["prior"] = f"bl.priors.{sampling.prior!r}" if known else "..."
    data = call.pop("data", repr(fit.facts.source) if fit.facts.source else "data")
    of_fit, of_report = (
        "".join(f"    {line},\n" for line in [*leading, *map("=".join, options.items())])
        for leading, options in (([repr(fit.spec.formula), data], call), ([repr(file_name)], asked))
    )
    return {
        "call": (
            f"import bayeslogit as bl\n\nfit = bl.{'fit' if sampling else 'mle'}(\n{of_fit})\nfit.report(\n{of_report})"
        ),
        "seed": sampling.seed if sampling else None,
        "checksum": fit.training("A report").observed.checksum,
        "versions": versions(),
    }
