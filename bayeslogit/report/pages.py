"""Whole pages: a fit's report, a comparison and a validation."""

import pandas as pd

from bayeslogit.blocks import one_blas_thread
from bayeslogit.checks.validation import validation_checks
from bayeslogit.evaluate.metrics import TRAINING, Evaluation
from bayeslogit.evaluate.ranking import Ranking
from bayeslogit.interpret import ratios
from bayeslogit.interpret.plan import Plan
from bayeslogit.interpret.predictions import check_threshold
from bayeslogit.interpret.wording import Naming, count, series
from bayeslogit.model import Fitted
from bayeslogit.plots import comparison, performance
from bayeslogit.progress import progress
from bayeslogit.report import evidence, findings, gaps, groups, text
from bayeslogit.report.findings import Findings, Section
from bayeslogit.report.render import picture, render

SUMMARY_ROWS, MAX_OVERLAID_CLASSES = 12, 6


def _top(fit: Fitted, naming: Naming) -> Section:
    return {
        "formula": fit.spec.formula,
        "kind": fit.family.title,
        "data_line": text.data_line(fit, naming),
        "failure": fit.posterior.diagnostics if fit.posterior and not fit.trusted else None,
        "notices": [notice for notice in fit.notices if notice.code != "diagnostics"],
    }


@one_blas_thread
def fit_report(fit: Fitted, plan: Plan, naming: Naming, title: str | None, threshold: float) -> str:
    fit.training("A report")
    check_threshold(threshold)
    found = Findings(fit, naming, plan)
    work = {
        "data": lambda: evidence.data_section(fit, naming),
        "gaps": lambda: gaps.gap_section(fit, naming),
        "imputation": lambda: gaps.imputation_section(found),
        "ratios": lambda: findings.odds_ratio_section(found),
        "groups": lambda: groups.group_section(found),
        "risks": lambda: findings.risk_section(found),
        "estimates": lambda: findings.estimate_section(found),
        "checks": lambda: evidence.check_section(found),
        "performance": lambda: evidence.own_performance(fit, threshold),
        "computation": lambda: evidence.computation_section(fit),
        "prior": lambda: evidence.prior_section(found),
        "reproduction": lambda: evidence.reproduction_section(fit),
    }
    sections: dict[str, Section | None] = {}
    with progress("Writing the report", len(work)) as reach:
        for name, build in work.items():
            sections[name] = build()
            reach(len(sections))
    outcome = naming.event() if len(fit.classes) == 2 else naming.column(fit.spec.outcome.name)
    summary = {
        "headlines": [
            *findings.headlines(found),
            *(line for name in ("risks", "groups") for line in (sections[name] or {}).get("sentences", [])[:1]),
        ],
        "forest": found.forest(SUMMARY_ROWS),
        "hidden": max(0, len(found.order) - SUMMARY_ROWS),
        "verdicts": evidence.verdicts(fit, sections),
        "profile": ratios.stated_profile(fit, plan, naming),
    }
    model = {"equations": fit.family.equations(fit.spec), "prior": fit.posterior and fit.posterior.prior}
    return render(
        "fit.html",
        title=title or f"What goes with {outcome}",
        sampled=bool(fit.posterior),
        interval=fit.headline.interval_name,
        summary=summary,
        model=model,
        **_top(fit, naming),
        **sections,
    )


@one_blas_thread
def comparison_report(ranking: Ranking, title: str | None) -> str:
    spec, evaluations, fits = ranking.rows.spec, ranking.evaluations, ranking.fits()
    # One curve a model is enough: an MLE's all but hides behind its posterior's.
    hidden = ranking.table.query("method == 'mle'").index if "method" in ranking.table else []
    overlaid = {name: one for name, one in evaluations.items() if name not in hidden} or evaluations
    classes = range(min(len(spec.outcome.classes), MAX_OVERLAID_CLASSES) if len(spec.outcome.classes) > 2 else 1)
    curves = [
        picture(draw(overlaid, k=k), f"{name} of {series(overlaid)}.")
        for k in (classes if overlaid else ())
        for name, draw in (("ROC curves", performance.roc), ("Calibration", performance.calibration))
    ]
    boundaries = [
        picture(comparison.boundaries(fit, ranking.rows, name), f"The decision boundaries of {name}.")
        for name, fit in fits.items()
        if not isinstance(fit, Fitted) or fit.trusted
        if comparison.has_plane(fit.training("A report").table if isinstance(fit, Fitted) else ranking.rows)
    ]
    forest = comparison.odds_ratios(fits)
    records = {name: fit for name, fit in fits.items() if isinstance(fit, Fitted)}
    said = {notice.message for notice in ranking.notices}
    return render(
        "comparison.html",
        title=title or f"Which model predicts {spec.outcome.name} best?",
        ranking=ranking,
        formulas=list(dict.fromkeys(fit.spec.formula for fit in records.values())) or [spec.formula],
        event=Naming(spec).event() if len(spec.outcome.classes) == 2 else "",
        table=text.ranking_texts(ranking),
        chart=picture(comparison.ranking(ranking), f"Log loss above the best. {ranking.verdict}")
        if ranking.table["log_loss"].notna().any()
        else None,
        curves=curves,
        confusions={name: evidence.confusion_table(one) for name, one in evaluations.items()},
        boundaries=boundaries,
        generative=any(fit.family.generative and fit.model.constant_ratios for fit in records.values())
        and not any(fit.spec.groups for fit in records.values()),
        forest=forest and picture(forest, "The same odds ratios by each linear model, with 95% intervals."),
        notices=[
            f"{name}: {notice}" for name, fit in records.items() for notice in fit.notices if notice.message not in said
        ],
        checksum=ranking.rows.checksum,
        versions=evidence.versions(),
    )


def _scored_line(evaluation: Evaluation) -> str:
    if evaluation.source == TRAINING:
        return "Scored on those same observations."
    events = f", with {count(evaluation.totals[1])} events" if len(evaluation.classes) == 2 else ""
    events = ", with the survey's weights" if evaluation.weighted else events
    return f"Validated on {count(round(evaluation.n_trials, 6))} observations{events}, taken to be new to the model."


@one_blas_thread
def validation_report(fit: Fitted, evaluation: Evaluation, shift: pd.DataFrame) -> str:
    naming, (calibration, moved) = Naming.of(fit), validation_checks(evaluation, shift)
    where = "its training rows" if evaluation.source == TRAINING else "new data"
    return render(
        "validation.html",
        title=f"How the model of {fit.spec.outcome.name} does on {where}",
        scored_line=_scored_line(evaluation),
        skipped=[notice for notice in evaluation.notices if notice.code != "diagnostics"],
        performance=evidence.performance_section(fit, evaluation),
        calibration=calibration,
        calibration_picture=picture(
            performance.calibration(evaluation), "Observed shares against predicted probabilities."
        ),
        moved=moved,
        shift=text.shift_texts(shift),
        versions=evidence.versions(),
        **_top(fit, naming),
    )
