"""The report's sections on whether to believe it: data, checks, performance, computation and the prior."""

import platform
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pandas as pd

from bayeslogit.checks import fit_checks, normality, prior_checks
from bayeslogit.errors import Check, InputError
from bayeslogit.evaluate.matched import leave_sets_out
from bayeslogit.evaluate.metrics import TRAINING, Evaluation
from bayeslogit.evaluate.refits import evaluate_held_out, evaluate_new_groups
from bayeslogit.families import proportional_odds
from bayeslogit.interpret.coefficients import coefficients
from bayeslogit.interpret.group_effects import each_effect
from bayeslogit.interpret.wording import Naming, count, number, percent, row_name, series, with_limits
from bayeslogit.model import Fitted
from bayeslogit.plots import chains, densities, effects, groups, performance, residuals
from bayeslogit.posterior.diagnostics import FIGURES, figure_text
from bayeslogit.report.findings import Findings, Section
from bayeslogit.report.render import Picture, picture
from bayeslogit.report.text import design_line

LIBRARIES = ("bayeslogit", "pymc", "nutpie", "arviz", "numpy", "scipy", "pandas")
METRICS = {"auc": "AUC", "brier": "Brier score"}
WITHHELD_BY_DESIGN = ("positive_predictive_value", "negative_predictive_value", "accuracy", "calibration_shift")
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
        "LOO calibration": lambda: [
            picture(performance.calibration(fit), "Observed shares against left-out probabilities.")
        ],
        "Binned residuals": lambda: [
            picture(
                residuals.binned_residuals(fit, name, naming),
                f"Observed less expected rates along {naming.column(name)}.",
            )
            for name in list(dict.fromkeys(name for name, _, _ in worst))[:4]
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


def metric_table(evaluation: Evaluation) -> pd.DataFrame:
    texts = evaluation.texts
    texts = texts[~(texts.index.str.startswith(WITHHELD_BY_DESIGN) & evaluation.by_design)]
    labels = [METRICS.get(name) or _metric_name(name) for name in texts.index]
    return pd.DataFrame({"Value (95% interval)": [with_limits(list(row)) for row in texts.to_numpy()]}, labels)


def _metric_name(name: str) -> str:
    metric, bracket, label = name.partition("[")
    return metric.replace("_", " ").capitalize() + (f" ({label[:-1]})" if bracket else "")


def _hints(fit: Fitted, evaluation: Evaluation) -> Iterator[str]:
    yield from (str(notice) for notice in evaluation.notices if notice.code == "dependent_rows")
    if len(evaluation.classes) > 2:
        return
    slope, counts = evaluation.table.loc["calibration_slope"], evaluation.counted.confusion
    if slope["upper"] < 1 and evaluation.table.loc["auc", "lower"] > 0.5:
        simpler = "fewer predictors" if fit.family.generative else "fewer terms, or a posterior with a ridge prior,"
        yield (
            f"The calibration slope is {evaluation.texts.loc['calibration_slope', 'value']}, so probabilities are too "
            f"extreme on these rows. If that comes from overfitting, {simpler} may predict better."
        )
    if counts[1, 1] < counts[1].sum() / 4 and evaluation.table.loc["auc", "lower"] > 0.5:
        caught, events = counts[1, 1], counts[1].sum()
        share = (
            f"{percent(caught / events)} of the" if evaluation.weighted else f"{count(caught)} of the {count(events)}"
        )
        yield (
            f"A threshold of {evaluation.threshold:g} catches {share} events. A lower one would catch more, with more "
            "false alarms."
        )


def _against_chance(gain: float, error: float) -> str:
    return "better" if gain > 2 * error else "worse" if gain < -2 * error else "not clearly better or worse"


def _verdict(evaluation: Evaluation) -> Section:
    (gain, error), texts, source = evaluation.gain, evaluation.texts, evaluation.source
    verdict, auc = _against_chance(gain, error), with_limits(list(texts.loc["auc"]))
    loss = f"{texts.loc['log_loss', 'value']}, which is {number(abs(gain), 2)} {'lower' if gain > 0 else 'higher'}"
    said = f"On {source}, the model's predictions are {verdict} than the class shares alone: "
    said += f"log loss {loss}, and AUC {auc}."
    ok = None if source == TRAINING else verdict == "better"
    if np.count_nonzero(evaluation.totals) < 2:
        said, ok = f"These {source} are all of one class, so they can't show how well it tells the classes apart.", None
    brief = f"{verdict} than the class shares alone, out of sample; AUC {texts.loc['auc', 'value']}"
    return {"verdict": said, "ok": ok, "brief": brief}


def performance_section(fit: Fitted, evaluation: Evaluation, note: str = "") -> Section:
    both, pictures = evaluation.totals.all(), []
    if np.count_nonzero(evaluation.totals) > 1:
        auc = with_limits(list(evaluation.texts.loc["auc"]))
        pictures = [picture(performance.roc(evaluation), f"ROC curve, with AUC {auc}.")]
    if both and not evaluation.by_design:
        pictures += [
            picture(performance.precision_recall(evaluation), "Precision against recall."),
            picture(performance.decision_curve(evaluation), "Net benefit against the threshold probability."),
        ]
    return {
        **_verdict(evaluation),
        "new_groups": None,
        "hints": list(_hints(fit, evaluation)),
        "optimistic": evaluation.source == TRAINING,
        "threshold": evaluation.threshold if len(evaluation.classes) == 2 else None,
        "table": metric_table(evaluation),
        "confusion": confusion_table(evaluation),
        "pictures": pictures,
        "note": f"{evaluation.design_note} {note}",
    }


def confusion_table(evaluation: Evaluation) -> pd.DataFrame:
    table = evaluation.confusion.map(count).rename_axis(index=None, columns=None)
    return table.rename(index="True: {}".format, columns="Called {}".format)


def _within_sets(fit: Fitted) -> Section:
    said, ok, brief = "How well the model picks out a set's cases is scored from a posterior.", None, ""
    baseline = "the offset alone" if fit.spec.offsets else "chance"
    if fit.facts.n_sets < 2:
        said = "With one set, none can be left out."
    elif fit.posterior:
        left = leave_sets_out(fit)
        verdict, (gain, _) = _against_chance(*left.gain), left.gain
        brief, ok = f"picks out a set's cases {verdict} than {baseline}, out of sample", verdict == "better"
        said = (
            f"In sets left out of the fit, the model picks out the cases {verdict} than {baseline}: its log loss is "
            f"{number(-float(left.elpd.mean()))} a set, which is {number(abs(gain), 2)} "
            f"{'lower' if gain > 0 else 'higher'}."
        )
        said += f" Pareto k is too high for {left.unreliable:,} of them." * bool(left.unreliable)
    hints = [fit.family.why_no_probabilities]
    return {
        "verdict": said,
        "ok": ok,
        "brief": brief,
        "hints": hints,
        "optimistic": False,
        "table": None,
        "new_groups": None,
    }


def _with_new_groups(fit: Fitted, known: Section, threshold: float) -> Section:
    try:
        evaluation = evaluate_new_groups(fit, None, threshold)
    except InputError as error:
        return known | {"new_groups": {"ok": None, "verdict": f"New groups weren't scored. {error}", "brief": ""}}
    title = "Training rows" if known["optimistic"] else "New rows of known groups"
    table = pd.concat([known["table"], metric_table(evaluation)], axis=1).set_axis([title, "New groups"], axis=1)
    return known | {
        "new_groups": _verdict(evaluation),
        "table": table,
        "note": f"Brackets hold 95% intervals. {known['note']}",
    }


def own_performance(fit: Fitted, threshold: float) -> Section | None:
    if not fit.trusted or not fit.can_score or not fit.spec.terms:
        return None
    if not fit.family.scores_rows:
        return _within_sets(fit)
    note = ""
    if fit.spec.survey or fit.facts.imputation:
        note = "Gaps are imputed within five folds, and a held-out row is averaged over its own." * bool(
            fit.facts.imputation
        )
        try:
            section = performance_section(fit, evaluate_held_out(fit, threshold), note)
            return _with_new_groups(fit, section, threshold) if fit.spec.groups else section
        except InputError as error:
            nothing: Section = {"ok": None, "brief": "", "hints": [], "table": None, "new_groups": None}
            return nothing | {"verdict": str(error), "optimistic": False}
    if fit.posterior:
        found = fit_checks.residuals(fit)
        note = found.sampling_note
        if unreliable := found.left.unreliable.sum():
            note += f" Pareto k is too high for {unreliable:,} of the left-out predictions, which may be optimistic."
    section = performance_section(fit, performance.evaluation_of(fit, None, threshold), note)
    return _with_new_groups(fit, section, threshold) if fit.spec.groups else section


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
    shown = table.head(15)
    marks = (prior_checks.MOVED, -prior_checks.MOVED, prior_checks.NARROWED, prior_checks.THRESHOLD)
    texts = {title: [number(x, 2, marks) for x in shown[column]] for column, title in SENSITIVITIES.items()}
    expected = (
        [picture(densities.prior_predictive(fit), "Probabilities that the prior expects.")]
        if drawable and fit.family.scores_rows
        else []
    )
    return {
        "check": prior_checks.sensitivity_check(table),
        "leaning": int(table["leans_on_prior"].sum()),
        "table": pd.DataFrame(
            texts | {"Leans on the prior": np.where(shown["leans_on_prior"], "yes", "no")}, shown.index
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


def reproduction_section(fit: Fitted) -> Section:
    sampling, call = fit.sampling, dict(fit.study.call)
    if sampling:
        call |= {name: repr(value) for name, value in vars(sampling).items() if value is not None}
        if sampling.prior is not None:
            known = type(sampling.prior).__module__.startswith("bayeslogit")
            call["prior"] = f"bl.priors.{sampling.prior!r}" if known else "..."
    data = call.pop("data", repr(fit.facts.source) if fit.facts.source else "data")
    arguments = "".join(f"    {line},\n" for line in [repr(fit.spec.formula), data, *map("=".join, call.items())])
    return {
        "call": f"import bayeslogit as bl\n\nfit = bl.{'fit' if sampling else 'mle'}(\n{arguments})",
        "seed": sampling.seed if sampling else None,
        "checksum": fit.training("A report").observed.checksum,
        "versions": versions(),
    }


def verdicts(fit: Fitted, sections: dict[str, Section | None]) -> list[tuple[str, Check]]:
    """A line on each kind of check, for the first screen, with the section that has the detail."""
    lines = []
    if fit.posterior:
        lines.append(
            (
                "computation",
                Check("Sampling", fit.trusted, "diagnostics ok" if fit.trusted else "diagnostics failed"),
            )
        )
    if (gaps := sections["gaps"]) and gaps["check"].ok is not None:
        lines.append(("data", replace(gaps["check"], message=gaps["brief"])))
    if (imputed := sections["imputation"]) and imputed["own"]:
        lines.append(("data", replace(imputed["check"], message=imputed["brief"])))
    done = [check for check, _ in (sections["checks"] or {})["checks"] if check.ok is not None]
    if done:
        failed = [check.name for check in done if not check.ok]
        lines.append(
            (
                "checks",
                Check(
                    "Fit",
                    not failed,
                    f"see {series(failed)}" if failed else f"{len(done)} of {len(done)} checks passed",
                ),
            )
        )
    if (scored := sections["performance"]) and scored["brief"] and not scored["optimistic"]:
        lines.append(
            (
                "performance",
                Check("Prediction" + " in known groups" * bool(fit.spec.groups), scored["ok"], scored["brief"]),
            )
        )
    if scored and (new := scored["new_groups"]) and new["brief"]:
        lines.append(("performance", Check("Prediction in new groups", new["ok"], new["brief"])))
    if (prior := sections["prior"]) and prior["total"]:
        leaning = prior["leaning"]
        said = (
            f"{leaning} of {prior['total']} results lean{'s' * (leaning == 1)} on it"
            if leaning
            else "no result leans on it"
        )
        lines.append(("prior", replace(prior["check"], name="Prior", message=said)))
    return lines
