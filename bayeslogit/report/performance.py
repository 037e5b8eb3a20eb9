"""The report's section on how well a model predicts."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayeslogit.checks import fit_checks
from bayeslogit.errors import InputError
from bayeslogit.evaluate.matched import leave_sets_out
from bayeslogit.evaluate.metrics import TRAINING, Evaluation, metric_parts
from bayeslogit.evaluate.refits import evaluate_held_out, evaluate_new_groups
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.wording import count, number, percent, series, with_limits
from bayeslogit.model import Fitted
from bayeslogit.model.fitted import Performance
from bayeslogit.plots import performance
from bayeslogit.report.findings import Section
from bayeslogit.report.render import picture

METRICS = {"auc": "AUC", "brier": "Brier score"}
WITHHELD_BY_DESIGN = (
    "positive_predictive_value",
    "negative_predictive_value",
    "accuracy",
    "calibration_shift",
    "observed_over",
)
AT_A_THRESHOLD = ("accuracy", "sensitivity", "specificity", "positive", "negative")
REFITTED_ROWS = 200_000
UNSCORED: Section = {"ok": None, "hints": [], "table": None, "new_groups": None, "optimistic": False, "missed": ""}


def metric_table(evaluation: Evaluation) -> pd.DataFrame:
    texts = evaluation.texts
    texts = texts[~(texts.index.str.startswith(WITHHELD_BY_DESIGN) & evaluation.by_design)]
    labels = [_metric_name(name) for name in texts.index]
    return pd.DataFrame({"Value (95% interval)": [with_limits(list(row)) for row in texts.to_numpy()]}, labels)


def beside_the_original(table: pd.DataFrame, evaluation: Evaluation, original: Performance) -> pd.DataFrame:
    """What depends on the threshold is left blank, if that has changed."""
    cells = {
        _metric_name(name): with_limits(metric_parts(name, figures))
        for name, figures in original.figures.items()
        if original.threshold == evaluation.threshold or not name.startswith(AT_A_THRESHOLD)
    }
    before = [cells.get(label, "") for label in table.index]
    return table.set_axis(["On the new rows"], axis=1).assign(**{f"Originally, on {original.source}": before})


def _metric_name(name: str) -> str:
    metric, bracket, label = name.partition("[")
    return METRICS.get(metric, metric.replace("_", " ").capitalize()) + (f" ({label[:-1]})" if bracket else "")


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
    said = f"On {source}, the model's predictions are {verdict} than the overall rates alone: "
    said += f"log loss {loss}, and AUC {auc}."
    ok = None if source == TRAINING else verdict == "better"
    if np.count_nonzero(evaluation.totals) < 2:
        said, ok = f"These {source} are all of one class, so they can't show how well it tells the classes apart.", None
    return {"verdict": said, "ok": ok}


def _slider(evaluation: Evaluation) -> Section:
    """What each of about a hundred thresholds catches and misses, as text."""
    scores = evaluation.scores[0]
    thresholds = np.union1d(
        np.arange(1, 100) / 100 * min(10 ** np.ceil(np.log10(10 * scores.share)), 1), evaluation.threshold
    )
    events, others, rows = scores.events.sum(), scores.others.sum(), []
    for threshold, caught, alarms in zip(thresholds, *scores.above(thresholds), strict=True):
        counts = ((caught, events), (events - caught, events), (alarms, others), (others - alarms, others))
        rows.append(
            [f"{100 * threshold:.6g}%", *(f"{max(n, 0):,.0f} ({max(n, 0) / total:.0%})" for n, total in counts)]
        )
    return {"rows": rows, "start": int(np.searchsorted(thresholds, evaluation.threshold))}


def _gains(evaluation: Evaluation) -> pd.DataFrame:
    table = evaluation.gains.iloc[[0, 1, 2, 4]]
    cells = {"Share of the events": list(map(percent, table["events"])), "Lift": [number(x, 2) for x in table["lift"]]}
    return pd.DataFrame(cells, [f"The {share:.0%} at highest risk" for share in table["share"]])


def _class_names(evaluation: Evaluation, naming: Naming) -> list[str]:
    return [naming.level(naming.spec.outcome.name, label) for label in evaluation.classes]


def _missed(evaluation: Evaluation, naming: Naming) -> str:
    """Which of several classes the model doesn't recognise."""
    if len(evaluation.classes) == 2:
        return ""
    names = _class_names(evaluation, naming)
    counts = evaluation.counted.confusion
    poor = [
        f"{names[k]} (right {percent(row[k] / row.sum())} of the time, and mostly taken for "
        f"{names[int(np.argmax(np.where(np.arange(len(row)) == k, -1, row)))]})"
        for k, row in enumerate(counts)
        if row[k] < row.sum() / 2
    ]
    if poor:
        return f"On {evaluation.source}, the model seldom recognises {series(poor)}."
    least = np.min(counts.diagonal()[evaluation.totals > 0] / evaluation.totals[evaluation.totals > 0])
    return f"On {evaluation.source}, the model recognises every class at least {percent(least)} of the time."


def performance_section(fit: Fitted, evaluation: Evaluation, naming: Naming, note: str = "") -> Section:
    both, pictures = evaluation.totals.all(), []
    if np.count_nonzero(evaluation.totals) > 1:
        auc = with_limits(list(evaluation.texts.loc["auc"]))
        pictures = [picture(performance.roc(evaluation), f"ROC curve, with AUC {auc}.")]
        pictures.append(
            picture(performance.calibration(evaluation), "Observed shares against predicted probabilities.")
        )
    if both and not evaluation.by_design:
        pictures += [
            picture(performance.precision_recall(evaluation), "Precision against recall."),
            picture(performance.decision_curve(evaluation), "Net benefit against the threshold probability."),
            picture(performance.gains(evaluation), "The share of events among those at highest risk."),
        ]
    return {
        **_verdict(evaluation),
        "new_groups": None,
        "hints": list(_hints(fit, evaluation)),
        "optimistic": evaluation.source == TRAINING,
        "threshold": evaluation.threshold if len(evaluation.classes) == 2 else None,
        "table": metric_table(evaluation),
        "confusion": confusion_table(evaluation, naming),
        "pictures": pictures,
        "note": f"{evaluation.design_note} {note}",
        "slider": _slider(evaluation) if both and len(evaluation.classes) == 2 else None,
        "gains": _gains(evaluation) if both and len(evaluation.classes) == 2 and not evaluation.by_design else None,
        "missed": _missed(evaluation, naming),
    }


def confusion_table(evaluation: Evaluation, naming: Naming) -> pd.DataFrame:
    names = _class_names(evaluation, naming)
    table = evaluation.confusion.map(count)
    return table.set_axis([f"True: {x}" for x in names]).set_axis([f"Called {x}" for x in names], axis=1)


def _within_sets(fit: Fitted) -> Section:
    said, ok = "How well the model picks out a set's cases is scored from a posterior.", None
    baseline = "the offset alone" if fit.spec.offsets else "chance"
    if fit.facts.n_sets < 2:
        said = "With one set, none can be left out."
    elif fit.posterior:
        left = leave_sets_out(fit)
        verdict, (gain, _) = _against_chance(*left.gain), left.gain
        ok = verdict == "better"
        said = (
            f"In sets left out of the fit, the model picks out the cases {verdict} than {baseline}: its log loss is "
            f"{number(-float(left.elpd.mean()))} a set, which is {number(abs(gain), 2)} "
            f"{'lower' if gain > 0 else 'higher'}."
        )
        said += f" Pareto k is too high for {left.unreliable:,} of them." * bool(left.unreliable)
    return UNSCORED | {"verdict": said, "ok": ok, "hints": [fit.family.why_no_probabilities]}


def _with_new_groups(fit: Fitted, known: Section, threshold: float) -> Section:
    try:
        evaluation = evaluate_new_groups(fit, None, threshold)
    except InputError as error:
        return known | {"new_groups": {"ok": None, "verdict": f"New groups weren't scored. {error}"}}
    title = "Training rows" if known["optimistic"] else "New rows of known groups"
    table = pd.concat([known["table"], metric_table(evaluation)], axis=1).set_axis([title, "New groups"], axis=1)
    return known | {
        "new_groups": _verdict(evaluation),
        "table": table,
        "note": f"Brackets hold 95% intervals. {known['note']}",
    }


def own_performance(fit: Fitted, threshold: float, naming: Naming) -> Section | None:
    """Out of sample: by leaving out rows in turn, or else by folds. An MLE that is slow to refit has its own rows'."""
    if not fit.trusted or not fit.can_score or not fit.spec.terms:
        return None
    if not fit.family.scores_rows:
        return _within_sets(fit)
    note, needs_folds = "", not fit.has_one_likelihood
    table = fit.training("A report").table
    if needs_folds or not (fit.posterior or fit.spec.groups or table.blocks.remote or table.n_rows > REFITTED_ROWS):
        note = "These are corrected for overfitting by five-fold cross-validation."
        note += " Gaps are imputed within folds, and a held-out row is averaged over its own." * bool(
            fit.facts.imputation
        )
        try:
            section = performance_section(fit, evaluate_held_out(fit, threshold), naming, note)
            return _with_new_groups(fit, section, threshold) if fit.spec.groups else section
        except InputError as error:
            if needs_folds:
                return UNSCORED | {"verdict": str(error)}
            note = ""
    if fit.posterior:
        found = fit_checks.residuals(fit)
        note = found.sampling_note
        if unreliable := found.left.unreliable.sum():
            note += f" Pareto k is too high for {unreliable:,} of the left-out predictions, which may be optimistic."
    section = performance_section(fit, performance.evaluation_of(fit, None, threshold), naming, note)
    return _with_new_groups(fit, section, threshold) if fit.spec.groups else section
