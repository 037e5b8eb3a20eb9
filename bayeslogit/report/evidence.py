"""The report's sections on whether to believe it: data, checks, performance, computation and the prior."""

import platform
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pandas as pd

from bayeslogit.checks import fit_checks, prior_checks
from bayeslogit.errors import Check
from bayeslogit.evaluate.metrics import TRAINING, Evaluation
from bayeslogit.fitting import Record
from bayeslogit.interpret.wording import Naming, count, number, percent, series, with_limits
from bayeslogit.plots import chains, densities, performance, residuals
from bayeslogit.posterior.diagnostics import FIGURES, figure_text
from bayeslogit.report.findings import Findings, Section
from bayeslogit.report.render import picture

LIBRARIES = ("bayeslogit", "pymc", "nutpie", "arviz", "numpy", "scipy", "pandas")
METRICS = {"auc": "AUC", "brier": "Brier score"}
WITHHELD_BY_DESIGN = ("positive_predictive_value", "negative_predictive_value", "accuracy", "calibration_shift")
SENSITIVITIES = {"shift": "Shift", "width": "Width", "prior": "Sensitivity to its power"}


def data_section(record: Record, naming: Naming) -> Section:
    rows = []
    for name, predictor in record.spec.predictors.items():
        summary = record.summaries[name]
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
        rows.append([naming.axis(name), described, f"{record.facts.dropped.get(name, 0):,}"])
    others = {name: count for name, count in record.facts.dropped.items() if name not in record.spec.predictors}
    rows += [[naming.column(name), "", f"{count:,}"] for name, count in others.items()]
    return {
        "facts": record.facts,
        "table": pd.DataFrame(rows, columns=["Column", "In the rows used", "Rows missing it"]),
    }


def check_section(record: Record, naming: Naming) -> Section:
    if not (record.posterior and record.trusted):
        return {"checks": [(check, []) for check in record.estimate.checks], "note": ""}
    found = fit_checks.residuals(record)
    worst = sorted(found.along_predictors, key=lambda one: one.chance)
    drawn = {
        "LOO calibration": lambda: [
            picture(performance.calibration(record), "Observed shares against left-out probabilities.")
        ],
        "Binned residuals": lambda: [
            picture(
                residuals.binned_residuals(record, name, naming),
                f"Observed less expected rates along {naming.column(name)}.",
            )
            for name in list(dict.fromkeys(name for name, _, _ in worst))[:4]
        ],
        "Rates by group": lambda: [
            picture(
                residuals.groups(record, naming=naming), "Observed and expected rates in the groups that fit worst."
            )
        ],
        "Influential rows": lambda: [
            picture(residuals.influence(record), "A histogram of each observation's influence.")
        ],
    }
    done = [
        (check, drawn[check.name]() if check.ok is not None and check.name in drawn else [])
        for check in fit_checks.checks(record)
    ]
    return {"checks": done, "note": found.sampling_note}


def metric_table(evaluation: Evaluation) -> pd.DataFrame:
    texts = evaluation.texts
    texts = texts[~(texts.index.str.startswith(WITHHELD_BY_DESIGN) & evaluation.by_design)]
    labels = [METRICS.get(name) or _metric_name(name) for name in texts.index]
    return pd.DataFrame({"Value (95% interval)": [with_limits(list(row)) for row in texts.to_numpy()]}, labels)


def _metric_name(name: str) -> str:
    metric, bracket, label = name.partition("[")
    return metric.replace("_", " ").capitalize() + (f" ({label[:-1]})" if bracket else "")


def _hints(record: Record, evaluation: Evaluation) -> Iterator[str]:
    yield from (str(notice) for notice in evaluation.notices if notice.code == "dependent_rows")
    if len(evaluation.classes) > 2:
        return
    slope, counts = evaluation.table.loc["calibration_slope"], evaluation.counted.confusion
    if slope["upper"] < 1 and evaluation.table.loc["auc", "lower"] > 0.5:
        simpler = "fewer predictors" if record.family.generative else "fewer terms, or a posterior with a ridge prior,"
        yield (
            f"The calibration slope is {evaluation.texts.loc['calibration_slope', 'value']}, so probabilities are too "
            f"extreme on these rows. If that comes from overfitting, {simpler} may predict better."
        )
    if counts[1, 1] < counts[1].sum() / 4 and evaluation.table.loc["auc", "lower"] > 0.5:
        yield (
            f"A threshold of {evaluation.threshold:g} catches {count(counts[1, 1])} of the {count(counts[1].sum())} "
            "events. A lower one would catch more, with more false alarms."
        )


def performance_section(record: Record, evaluation: Evaluation, note: str = "") -> Section:
    (gain, error), texts = evaluation.gain, evaluation.texts
    verdict = "better" if gain > 2 * error else "worse" if gain < -2 * error else "not clearly better or worse"
    auc, both = with_limits(list(texts.loc["auc"])), evaluation.totals.all()
    loss = f"{texts.loc['log_loss', 'value']}, which is {number(abs(gain), 2)} {'lower' if gain > 0 else 'higher'}"
    if np.count_nonzero(evaluation.totals) < 2:
        said = (
            f"These {evaluation.source} are all of one class, so they can't show how well it tells the classes apart."
        )
        ok, pictures = None, []
    else:
        said = (
            f"On {evaluation.source}, the model's predictions are {verdict} than the class shares alone: "
            f"log loss {loss}, and AUC {auc}."
        )
        ok = None if evaluation.source == TRAINING else verdict == "better"
        pictures = [picture(performance.roc(evaluation), f"ROC curve, with AUC {auc}.")]
    if both and not evaluation.by_design:
        pictures += [
            picture(performance.precision_recall(evaluation), "Precision against recall."),
            picture(performance.decision_curve(evaluation), "Net benefit against the threshold probability."),
        ]
    return {
        "verdict": said,
        "ok": ok,
        "brief": f"{verdict} than the class shares alone, out of sample; AUC {texts.loc['auc', 'value']}",
        "hints": list(_hints(record, evaluation)),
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


def own_performance(record: Record, threshold: float) -> Section | None:
    if not record.trusted or not record.can_score or not record.spec.terms:
        return None
    note = ""
    if record.posterior:
        found = fit_checks.residuals(record)
        note = found.sampling_note
        if unreliable := found.left.unreliable.sum():
            note += f" Pareto k is too high for {unreliable:,} of the left-out predictions, which may be optimistic."
    return performance_section(record, performance.evaluation_of(record, None, threshold), note)


def computation_section(record: Record) -> Section | None:
    if not record.posterior:
        return None
    diagnostics = record.posterior.diagnostics
    values = {FIGURES[name]: figure_text(name, value) for name, value in diagnostics.figures.items()}
    pictures = [picture(chains.trace(record), "Trace plots: each chain's draws in order.")]
    if diagnostics.chains > 1:
        pictures.append(picture(chains.rank(record), "Rank plots: each chain's departure from uniform ranks."))
    if diagnostics.sampler == "nuts":
        pictures.append(picture(chains.energy(record), "The energy distribution of NUTS, and its E-BFMI."))
    return {"diagnostics": diagnostics, "table": pd.DataFrame({"Value": values}), "pictures": pictures}


def prior_section(found: Findings) -> Section | None:
    record = found.record
    if not (record.posterior and record.trusted):
        return None
    table = found.sensitivity.sort_values(["leans_on_prior", "prior"], ascending=False)
    captions, drawable = {one.label: one for one in found.marginals}, prior_checks.has_prior_draws(record)
    most = [captions[label] for label in table.index if label in captions and drawable][:4]
    shown = table.head(15)
    marks = (prior_checks.MOVED, -prior_checks.MOVED, prior_checks.NARROWED, prior_checks.THRESHOLD)
    texts = {title: [number(x, 2, marks) for x in shown[column]] for column, title in SENSITIVITIES.items()}
    expected = (
        [picture(densities.prior_predictive(record), "Probabilities that the prior expects.")] if drawable else []
    )
    return {
        "check": prior_checks.sensitivity_check(table),
        "leaning": int(table["leans_on_prior"].sum()),
        "table": pd.DataFrame(
            texts | {"Leans on the prior": np.where(shown["leans_on_prior"], "yes", "no")}, shown.index
        ),
        "total": len(table),
        "pictures": [
            picture(densities.prior_posterior(record, one), f"The prior and the posterior of {one.caption}.")
            for one in most
        ],
        "predictive": prior_checks.prior_predictive_check(record),
        "predictive_pictures": expected,
    }


def versions() -> str:
    return ", ".join([f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in LIBRARIES)])


def reproduction_section(record: Record) -> Section:
    sampling, call = record.sampling, dict(record.call)
    if sampling:
        call |= {name: repr(value) for name, value in vars(sampling).items() if value is not None}
        if sampling.prior is not None:
            known = type(sampling.prior).__module__.startswith("bayeslogit")
            call["prior"] = f"bl.priors.{sampling.prior!r}" if known else "..."
    data = call.pop("data", repr(record.facts.source) if record.facts.source else "data")
    arguments = "".join(f"    {line},\n" for line in [repr(record.spec.formula), data, *map("=".join, call.items())])
    return {
        "call": f"import bayeslogit as bl\n\nfit = bl.{'fit' if sampling else 'mle'}(\n{arguments})",
        "seed": sampling.seed if sampling else None,
        "checksum": record.training("A report").table.checksum,
        "versions": versions(),
    }


def verdicts(record: Record, sections: dict[str, Section | None]) -> list[tuple[str, Check]]:
    """A line on each kind of check, for the first screen, with the section that has the detail."""
    lines = []
    if record.posterior:
        lines.append(
            (
                "computation",
                Check("Sampling", record.trusted, "diagnostics ok" if record.trusted else "diagnostics failed"),
            )
        )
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
    if (scored := sections["performance"]) and not scored["optimistic"]:
        lines.append(("performance", Check("Prediction", scored["ok"], scored["brief"])))
    if (prior := sections["prior"]) and prior["total"]:
        leaning = prior["leaning"]
        said = (
            f"{leaning} of {prior['total']} results lean{'s' * (leaning == 1)} on it"
            if leaning
            else "no result leans on it"
        )
        lines.append(("prior", replace(prior["check"], name="Prior", message=said)))
    return lines
