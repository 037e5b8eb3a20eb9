"""One run of a study: whether each interval held the truth, and whether each check raised an alarm."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score

import bayeslogit as bl
from bayeslogit.blocks import Array
from bayeslogit.data import encode
from bayeslogit.interpret.plan import make_plan
from bayeslogit.interpret.predictions import log_mean_proba
from bayeslogit.interpret.predictor_values import Profile
from verification.studies import Study

type Outcomes = dict[str, list[bool]]

POPULATION, SAMPLES = 8_000, 3  # rows that stand for the truth; new samples that each fit is scored on
MLE, POSTERIOR = ("mle_lower", "mle_upper"), ("lower", "upper")


def fitted(study: Study, data: pd.DataFrame, rng: Generator) -> bl.Fit:
    return bl.fit(f"y ~ {study.terms}", data, draws=500, chains=2, seed=int(rng.integers(2**31)), **study.options)


def holds(table: pd.DataFrame, limits: tuple[str, str], truth: ArrayLike) -> list[bool]:
    """What is withheld, or has no estimate, makes no claim."""
    lower, upper = table[list(limits)].to_numpy().T
    return ((lower <= truth) & (truth <= upper))[~np.isnan(lower + upper + truth)].tolist()


def odds_ratios(study: Study, fit: bl.Fit, data: pd.DataFrame, interval: str = "profile") -> tuple[pd.DataFrame, Array]:
    """The table, and the truth for each of its rows."""
    plan = make_plan(fit._fitted)
    compared, held = plan.contrasts, plan.held

    def log_odds(profile: Profile) -> Array:
        if "link" in study.options:
            return np.diff(np.log(study.proba(data.assign(**profile)).mean(axis=0)))
        return (study.cumulative or study.log_odds)(data[:1].assign(**held | profile))[0]

    ends = np.array([[log_odds(one.profiles()[side]) for one in compared] for side in (0, 1)])
    return fit.odds_ratios(interval=interval), np.exp(ends[0] - ends[1]).T.ravel()


def _trials(study: Study, frame: pd.DataFrame) -> Array:
    name = study.options.get("trials") or study.options.get("weights")
    return frame[name].to_numpy(float) if name else np.ones(len(frame))


def _estimates(study: Study, fit: bl.Fit, data: pd.DataFrame, population: pd.DataFrame) -> Outcomes:
    ratios, true_ratios = odds_ratios(study, fit, data)
    values = ["a", "b"] if data["x0"].dtype.kind != "f" else [-1.0, 1.0]
    rows, shown = population if study.sample else data, slice(len(fit.classes) == 2, None)
    by_value = [np.average(study.proba(rows.assign(x0=x)), axis=0, weights=_trials(study, rows)) for x in values]
    true_risks = np.column_stack([*by_value, by_value[1] - by_value[0], by_value[1] / by_value[0]])[shown].ravel()
    risks = fit.risks("x0", values)
    risks = risks[~risks.index.get_level_values(-1).str.startswith(("odds_ratio", "cumulative"))]
    new = population.head(5)
    found = {
        "odds ratios": holds(ratios, POSTERIOR, true_ratios),
        "risks": holds(risks, POSTERIOR, true_risks),
        "predictions": holds(fit.predict(new), ("lower[1]", "upper[1]"), study.proba(new)[:, 1]),
    }
    if fit.mle.exists and not (study.few_events and fit.mle.likelihood == "joint"):
        found["odds ratios, MLE"] = holds(ratios, MLE, true_ratios)
        found["risks and predictions, MLE"] = [
            *holds(risks, MLE, true_risks),
            *holds(fit.mle.predict(new), ("lower[1]", "upper[1]"), study.proba(new)[:, 1]),
        ]
    return found


def _true_metrics(study: Study, fit: bl.Fit, population: pd.DataFrame, threshold: float) -> pd.Series:
    """From the true probabilities of many rows, with none of the package's own metrics."""
    whole, names = fit._fitted, list(fit._fitted.spec.inputs)
    rows = population[names].assign(trials=_trials(study, population)).groupby(names, as_index=False).sum()
    block = encode(whole.spec, rows).block
    said = np.exp(log_mean_proba(whole.model, whole.draws(), block))
    mass = study.proba(rows) * rows[["trials"]].to_numpy()
    mass, classes = mass / mass.sum(), range(len(fit.classes) == 2, len(fit.classes))
    labels = np.repeat([1, 0], len(said))
    areas = [
        roc_auc_score(
            labels, np.tile(said[:, k].round(13), 2), sample_weight=np.append(mass[:, k], mass.sum(1) - mass[:, k])
        )
        for k in classes
    ]
    squares = ((said[:, None] - np.eye(said.shape[1])) ** 2).sum(axis=-1) / (2 if len(classes) == 1 else 1)
    found = {"log_loss": -(mass * np.log(said)).sum(), "brier": (mass * squares).sum(), "auc": np.mean(areas)}
    if len(classes) == 1:
        (passed, missed), (false, true) = mass[said[:, 1] < threshold].sum(0), mass[said[:, 1] >= threshold].sum(0)
        found |= {
            "sensitivity": true / (true + missed),
            "specificity": passed / (passed + false),
            "accuracy": true + passed,
        }
        found["positive_predictive_value"] = true / (true + false) if true else np.nan
        found["net_benefit"] = true - false * threshold / (1 - threshold)
    return pd.Series(found)


def _metrics(study: Study, fit: bl.Fit, population: pd.DataFrame, rng: Generator) -> Outcomes:
    threshold = float(study.proba(population)[:, 1].mean()) * 1.01
    truth, found = _true_metrics(study, fit, population, threshold), dict[str, list[bool]]()
    kinds = {"AUC": ["auc"], "log loss, Brier": ["log_loss", "brier"], "rates, net benefit": list(truth.index[3:])}
    for _ in range(SAMPLES):
        scored = fit.evaluate(study.draw(rng), threshold)
        table = scored.table
        if "net_benefit" in truth:
            table.loc["net_benefit"] = [
                np.nan,
                *(
                    scored.decision_curve([threshold])[list(POSTERIOR)].iloc[0]
                    if not scored.by_design
                    else [np.nan] * 2
                ),
            ]
        for kind, names in kinds.items():
            found.setdefault(kind, []).extend(holds(table.loc[names], POSTERIOR, truth[names].to_numpy()))
    left_out = fit.evaluate_loo().table
    for kind, name in (("AUC, left out", "auc"), ("log loss, left out", "log_loss")):
        found[kind] = holds(left_out.loc[[name]], POSTERIOR, truth[name])
    return found


def _alarms(study: Study, fit: bl.Fit, rng: Generator) -> Outcomes:
    found = {check.name: [not check.ok] for check in fit.checks() if check.ok is not None}
    calibration, shift = fit.validate(study.draw(rng)).checks
    found["Validation: shift"] = [shift.ok is False]
    if not study.few_events:  # with few, the prior does matter, and the fitted probabilities are off
        found["Prior sensitivity"] = [bool(fit.prior_sensitivity()["leans_on_prior"].any())]
        found["Validation: calibration"] = [calibration.ok is False]
    return found


def right_model(study: Study, rng: Generator) -> tuple[Outcomes, Outcomes]:
    """What the intervals covered, and the false alarms."""
    data, population = study.draw(rng), study.population(rng, max(POPULATION, 8 * study.rows))
    if (
        data["y"].nunique() < (2 if "trials" in study.options else study.proba(data).shape[1])
        or not (fit := fitted(study, data, rng)).diagnostics.ok
    ):
        return {}, {}
    return _estimates(study, fit, data, population) | _metrics(study, fit, population, rng), _alarms(study, fit, rng)


def crowded_model(study: Study, rng: Generator) -> tuple[Outcomes, Outcomes]:
    ratios, truth = odds_ratios(study, fitted(study, data := study.draw(rng), rng), data, "wald")
    real = np.abs(np.log(truth)) > 1e-9
    return {"odds ratios that aren't 1": holds(ratios[real], POSTERIOR, truth[real])}, {}
