"""Whole pages: a fit's report, a comparison and a validation."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bayeslogit.blocks import one_blas_thread
from bayeslogit.checks.validation import Validated
from bayeslogit.errors import InputError
from bayeslogit.evaluate.metrics import TRAINING, Evaluation
from bayeslogit.evaluate.ranking import Ranking
from bayeslogit.interpret import methods, ratios
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import Per, Plan
from bayeslogit.interpret.predictions import check_threshold
from bayeslogit.interpret.predictor_values import known_predictor
from bayeslogit.interpret.wording import count, series
from bayeslogit.model import Fitted
from bayeslogit.outputs import Destination, replacing, write_text
from bayeslogit.plots import comparison, performance
from bayeslogit.progress import progress
from bayeslogit.report import evidence, exposure, findings, gaps, groups, summary, text
from bayeslogit.report.calculator import calculator_section
from bayeslogit.report.cautions import assurance, cautions
from bayeslogit.report.findings import Findings, Section
from bayeslogit.report.performance import beside_the_original, confusion_table, own_performance, performance_section
from bayeslogit.report.render import Page, picture, render

SUMMARY_ROWS, MAX_OVERLAID_CLASSES = 12, 6


class Question(NamedTuple):
    """What a fit's report is asked for."""

    title: str | None
    threshold: float
    exposure: str | None
    subgroups: Sequence[str]
    notes: str
    per: Per
    file_name: str

    def as_typed(self, plan: Plan, naming: Naming) -> dict[str, str]:
        """The arguments that ask for it, apart from those left at their defaults."""
        given = {"title": self.title, "exposure": self.exposure, "subgroups": self.subgroups, "notes": self.notes}
        steps = {name: step if isinstance(step, str) else float(step) for name, step in (self.per or {}).items()}
        words = {"at": plan.at, "labels": dict(naming.labels), "units": dict(naming.units), "per": steps}
        typed = {name: repr(x) for name, x in (*given.items(), *words.items()) if x}
        return typed | ({"threshold": repr(self.threshold)} if self.threshold != 0.5 else {})


def write(page: Page, path: Destination, *inputs: Destination | None) -> Path:
    """As a Word file if it's named .docx, and otherwise as HTML."""
    for_word = Path(path).suffix.lower() == ".docx"
    with one_blas_thread:
        content = render(page.template, for_word, **page.context)
    if not for_word:
        return write_text(path, content, *inputs)
    from bayeslogit.report.word import as_word

    with replacing(path, *inputs) as partial:
        partial.write_bytes(as_word(content))
    return Path(path)


def _top(fit: Fitted, naming: Naming) -> Section:
    return {
        "formula": fit.spec.formula,
        "kind": fit.family.title,
        "data_line": text.data_line(fit, naming),
        "failure": fit.posterior.diagnostics if fit.posterior and not fit.trusted else None,
        "notices": [notice for notice in fit.notices if notice.code != "diagnostics"],
    }


def _checked(fit: Fitted, asked: Question) -> None:
    fit.training("A report")
    check_threshold(asked.threshold)
    if asked.exposure is not None:
        known_predictor(fit.spec, asked.exposure)
    elif asked.subgroups:
        raise InputError("Subgroups are of one predictor's odds ratio, so they need exposure=.")
    if not isinstance(asked.notes, str):
        raise InputError("notes= takes text. An empty line starts a new paragraph.")


def _first_screen(found: Findings, sections: dict[str, Section | None], asked: Question) -> Section:
    fit, of_risks = found.fit, (sections["risks"] or {}).get("sentences", {})
    if own := sections["exposure"]:
        said, size, confounding = own["found"], own["size"], own["confounding"]
    else:
        said, named = summary.headlines(found)
        named = [name for name in named if not summary.has_many_levels(fit, name)]  # its extremes are partly luck
        size, confounding = [of_risks[name] for name in named if name in of_risks][:1], ""
        size += (sections["groups"] or {}).get("sentences", [])[:1]
    return {
        "found": said,
        "size": size,
        "cautions": list(cautions(found, sections, asked.exposure)),
        "assurance": f"{confounding} {assurance(fit, sections)}",
        "forest": None if own else found.forest(SUMMARY_ROWS),
        "hidden": max(0, len(found.order) - SUMMARY_ROWS),
        "profile": ratios.stated_profile(fit, found.plan, found.naming),
    }


@one_blas_thread
def fit_report(fit: Fitted, plan: Plan, naming: Naming, asked: Question) -> Page:
    _checked(fit, asked)
    found = Findings(fit, naming, plan)
    work = {
        "exposure": lambda: exposure.exposure_section(found, asked.exposure, asked.subgroups),
        "data": lambda: evidence.data_section(fit, naming),
        "gaps": lambda: gaps.gap_section(fit, naming),
        "imputation": lambda: gaps.imputation_section(found),
        "ratios": lambda: findings.odds_ratio_section(found),
        "groups": lambda: groups.group_section(found),
        "risks": lambda: findings.risk_section(found),
        "calculator": lambda: calculator_section(fit, plan.held, naming),
        "estimates": lambda: findings.estimate_section(found),
        "checks": lambda: evidence.check_section(found),
        "performance": lambda: own_performance(fit, asked.threshold, naming),
        "computation": lambda: evidence.computation_section(fit),
        "prior": lambda: evidence.prior_section(found),
        "reproduction": lambda: evidence.reproduction_section(fit, asked.file_name, asked.as_typed(plan, naming)),
    }
    sections: dict[str, Section | None] = {}
    with progress("Writing the report", len(work)) as reach:
        for name, build in work.items():
            sections[name] = build()
            reach(len(sections))
    outcome = naming.event() if len(fit.classes) == 2 else naming.column(fit.spec.outcome.name)
    question = (
        f"Does {naming.column(asked.exposure)} go with {outcome}?" if asked.exposure else f"What goes with {outcome}"
    )
    model = {
        "equations": fit.family.equations(fit.spec),
        "prior": fit.posterior and fit.posterior.prior,
        "learnt": methods.learnt_values(fit),
        "coefficients": text.equation_texts(fit),
    }
    context = {
        "title": asked.title or question,
        "notes": [paragraph for paragraph in re.split(r"\n\s*\n", asked.notes) if paragraph.strip()],
        "sampled": bool(fit.posterior),
        "interval": fit.headline.interval_name,
        "summary": _first_screen(found, sections, asked),
        "model": model,
        "several": len(fit.classes) > 2 and not asked.exposure,
        "described": None if asked.exposure else exposure.description(found, fit.spec.outcome.name),
        "methods": methods.methods(fit, naming, asked.exposure, asked.subgroups),
        "unfolded": False,
    }
    return Page("fit.html", context | _top(fit, naming) | sections)


@one_blas_thread
def comparison_report(ranking: Ranking, title: str | None, labels: Mapping[str, str], units: Mapping[str, str]) -> Page:
    spec, evaluations, fits = ranking.rows.spec, ranking.evaluations, ranking.fits()
    specs = [fit.spec for fit in fits.values() if isinstance(fit, Fitted)]
    naming = Naming(spec, labels, units, others=specs)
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
        picture(comparison.boundaries(fit, ranking.rows, name, naming=naming), f"The decision boundaries of {name}.")
        for name, fit in fits.items()
        if not isinstance(fit, Fitted) or fit.trusted
        if comparison.has_plane(fit.training("A report").table if isinstance(fit, Fitted) else ranking.rows)
    ]
    forest = comparison.odds_ratios(fits, naming)
    records = {name: fit for name, fit in fits.items() if isinstance(fit, Fitted)}
    said = {notice.message for notice in ranking.notices}
    context = {
        "title": title or f"Which model predicts {naming.column(spec.outcome.name)} best?",
        "ranking": ranking,
        "formulas": list(dict.fromkeys(fit.spec.formula for fit in records.values())) or [spec.formula],
        "event": naming.event() if len(spec.outcome.classes) == 2 else "",
        "table": text.ranking_texts(ranking),
        "chart": picture(comparison.ranking(ranking), f"Log loss above the best. {ranking.verdict}")
        if ranking.table["log_loss"].notna().any()
        else None,
        "curves": curves,
        "tests": text.nested_texts(ranking.tests) if len(ranking.tests) else None,
        "confusions": {name: confusion_table(one, naming) for name, one in evaluations.items()},
        "boundaries": boundaries,
        "generative": any(fit.family.generative and fit.model.constant_ratios for fit in records.values())
        and not any(fit.spec.groups for fit in records.values()),
        "forest": forest and picture(forest, "The same odds ratios by each linear model, with 95% intervals."),
        "notices": [
            f"{name}: {notice}" for name, fit in records.items() for notice in fit.notices if notice.message not in said
        ],
        "checksum": ranking.rows.checksum,
        "versions": evidence.versions(),
    }
    return Page("comparison.html", context)


def _scored_line(evaluation: Evaluation) -> str:
    if evaluation.source == TRAINING:
        return "Scored on observations that it was fitted to."
    events = f", with {count(evaluation.totals[1])} events" if len(evaluation.classes) == 2 else ""
    events = ", with the survey's weights" if evaluation.weighted else events
    return f"Validated on {count(round(evaluation.n_trials, 6))} observations{events}, taken to be new to the model."


@one_blas_thread
def validation_report(fit: Fitted, found: Validated) -> Page:
    naming, evaluation, scored = Naming.of(fit), found.evaluation, None
    where = "its training rows" if evaluation and evaluation.source == TRAINING else found.source or "new data"
    if evaluation:
        scored = performance_section(fit, evaluation, naming)
        if found.original and evaluation.source != TRAINING:
            scored["table"] = beside_the_original(scored["table"], evaluation, found.original)
    context = {
        "title": f"How the model of {naming.column(fit.spec.outcome.name)} does on {where}",
        "scored_line": _scored_line(evaluation) if evaluation else "",
        "skipped": [notice for notice in found.notices if notice.code != "diagnostics"],
        "performance": scored,
        "found": found,
        "shift": text.shift_texts(found.shift),
        "versions": evidence.versions(),
        "unfolded": True,
    }
    return Page("validation.html", context | _top(fit, naming))
