"""The report's sections on whether to believe it: data, checks, performance, computation and the prior."""

import platform
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pandas as pd

from bayeslogit.errors import Check
from bayeslogit.evaluate import checks, prior_checks
from bayeslogit.evaluate.metrics import TRAINING, Evaluation
from bayeslogit.fitting import Record
from bayeslogit.interpret.wording import Naming, number, percent, plain, series, with_limits
from bayeslogit.plots import chains, densities, performance, residuals
from bayeslogit.posterior.diagnostics import FIGURES
from bayeslogit.report.findings import Findings, Section
from bayeslogit.report.render import picture

LIBRARIES = ("bayeslogit", "pymc", "nutpie", "arviz", "numpy", "scipy", "pandas")
METRICS = {"auc": "AUC", "brier": "Brier score"}
NOT_WITH_CASE_CONTROL = ("positive_predictive_value", "negative_predictive_value", "accuracy")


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
            lower, median, upper = (plain(float(f"{x:.5g}")) for x in summary.quartiles or ())
            described = f"median {median}, quartiles {lower} and {upper}"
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
    found = checks.residuals(record)
    worst = sorted(checks.numeric_tables(found), key=lambda one: checks.tail(one[2]))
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
        for check in checks.checks(record)
    ]
    return {"checks": done, "note": found.sampling_note}


def metric_table(evaluation: Evaluation, case_control: bool) -> pd.DataFrame:
    table = evaluation.table
    table = table[[not (case_control and name.startswith(NOT_WITH_CASE_CONTROL)) for name in table.index]]
    labels = [METRICS.get(name) or _metric_name(name) for name in table.index]
    return pd.DataFrame(
        {"Value (95% interval)": [with_limits(list(map(number, row))) for row in table.round(4).to_numpy()]}, labels
    )


def _metric_name(name: str) -> str:
    metric, bracket, label = name.partition("[")
    return metric.replace("_", " ").capitalize() + (f" ({label[:-1]})" if bracket else "")


def _hints(evaluation: Evaluation) -> Iterator[str]:
    if len(evaluation.classes) > 2:
        return
    slope, counts = evaluation.table.loc["calibration_slope"], evaluation.counted.confusion
    if slope["upper"] < 1 and evaluation.table.loc["auc", "lower"] > 0.5:
        yield (
            f"The calibration slope is {number(slope['value'], 2)}, so probabilities are too extreme on these rows. "
            "That is a sign of too many terms for the events: fewer, or a ridge prior, may predict better."
        )
    if counts[:, 1].sum() < counts[1].sum() / 4:
        yield (
            f"At a threshold of {evaluation.threshold:g} the event is seldom called; it occurs in "
            f"{percent(counts[1].sum() / counts.sum())} of these rows. A lower threshold would catch more of it."
        )


def performance_section(evaluation: Evaluation, case_control: bool, note: str = "") -> Section:
    (gain, error), auc = evaluation.gain, evaluation.table.loc["auc"]
    verdict = {1: "better", -1: "worse", 0: "not clearly better"}[int(gain > 2 * error) - int(gain < -2 * error)]
    pictures = [picture(performance.roc(evaluation), f"ROC curve, with AUC {number(auc['value'])}.")]
    if not case_control:
        pictures += [
            picture(performance.precision_recall(evaluation), "Precision against recall."),
            picture(performance.decision_curve(evaluation), "Net benefit against the threshold probability."),
        ]
    return {
        "verdict": (
            f"On {evaluation.source}, the model's predictions are {verdict} than the class shares alone: "
            f"log loss {number(evaluation.log_loss)} against {number(evaluation.log_loss + gain)}, "
            f"and AUC {with_limits([number(x) for x in auc])}."
        ),
        "ok": verdict == "better",
        "auc": evaluation.auc,
        "hints": list(_hints(evaluation)),
        "optimistic": evaluation.source == TRAINING,
        "threshold": evaluation.threshold if len(evaluation.classes) == 2 else None,
        "table": metric_table(evaluation, case_control),
        "confusion": confusion_table(evaluation),
        "pictures": pictures,
        "note": note,
    }


def confusion_table(evaluation: Evaluation) -> pd.DataFrame:
    table = evaluation.confusion.map(lambda count: f"{count:,.0f}").rename_axis(index=None, columns=None)
    return table.rename(index="True: {}".format, columns="Called {}".format)


def own_performance(record: Record, threshold: float) -> Section | None:
    if not record.trusted or not record.can_score or not record.spec.terms:
        return None
    note = ""
    if record.posterior:
        found = checks.residuals(record)
        note = found.sampling_note
        if unreliable := found.left.unreliable.sum():
            note += f" Pareto k is over 0.7 for {unreliable:,} of the left-out predictions, which may be optimistic."
    return performance_section(performance.evaluation_of(record, None, threshold), record.case_control, note)


def computation_section(record: Record) -> Section | None:
    if not record.posterior:
        return None
    diagnostics = record.posterior.diagnostics
    digits = {
        "r_hat": "{:.3f}",
        "ess_bulk": "{:,.0f}",
        "ess_tail": "{:,.0f}",
        "moves": "{:.0f}",
        "divergences": "{:,.0f}",
    }
    values = {FIGURES[name]: digits.get(name, "{:.3g}").format(value) for name, value in diagnostics.figures.items()}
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
    table = prior_checks.prior_sensitivity(record).sort_values("prior", ascending=False)
    captions = {one.label: one for one in found.marginals}
    most = [captions[label] for label in table.index if label in captions][:4]
    shown = table.head(15)
    texts = {"Prior": shown["prior"].map("{:.3f}".format), "Likelihood": shown["likelihood"].map("{:.3f}".format)}
    return {
        "check": prior_checks.sensitivity_check(table),
        "leaning": len(prior_checks.leaning(table)),
        "table": pd.DataFrame(texts | {"Leans on the prior": np.where(shown["leans_on_prior"], "yes", "no")}),
        "total": len(table),
        "pictures": [
            picture(densities.prior_posterior(record, one), f"The prior and the posterior of {one.caption}.")
            for one in most
        ],
        "predictive": prior_checks.prior_predictive_check(record),
        "predictive_picture": picture(densities.prior_predictive(record), "Probabilities that the prior expects."),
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
        said = f"AUC {scored['auc']:.2f} out of sample" + (
            "" if scored["ok"] else ", not clearly better than the class shares"
        )
        lines.append(("performance", Check("Prediction", scored["ok"], said)))
    if prior := sections["prior"]:
        count = prior["leaning"]
        said = f"{count} of {prior['total']} results lean on it" if count else "no result leans on it"
        lines.append(("prior", replace(prior["check"], name="Prior", message=said)))
    return lines
