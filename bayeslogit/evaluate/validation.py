"""Whether a model still holds on new data: its calibration there, and how far the predictors have moved."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeslogit.blocks import Array
from bayeslogit.errors import Check
from bayeslogit.estimation.profile import Z95
from bayeslogit.evaluate.metrics import Evaluation
from bayeslogit.fitting import Record
from bayeslogit.interpret.predictions import usable_rows
from bayeslogit.interpret.wording import series
from bayeslogit.tables import Piece, Predictor

SHIFTED = 0.25  # in training standard deviations, or of a level's share
CHANCE = 3  # standard errors
LEVEL = 0.01  # of the calibration check, shared among its figures


def _sums(predictors: list[tuple[Predictor, float]], piece: Piece) -> tuple[Array, ...]:
    trials = piece.trials
    sums = [np.array(trials.sum())]
    for predictor, mean in predictors:
        x = piece.values[predictor.name]
        if predictor.levels:
            sums.append(np.bincount(x, trials, len(predictor.levels)).astype(float))
        else:
            sums.append(np.array([x - mean, (x - mean) ** 2, (x < predictor.low) | (x > predictor.high)]) @ trials)
    return tuple(sums)


def predictor_shift(record: Record, data: object) -> pd.DataFrame:
    """Means, or the share of the level that moved most, with the change in training standard deviations."""
    summaries = record.summaries
    predictors = [(x, summaries[name].mean or 0.0) for name, x in record.spec.predictors.items()]
    trials, *sums = usable_rows(record, data, labelled=False)[0].total(partial(_sums, predictors))
    rows = {}
    with np.errstate(invalid="ignore", divide="ignore"):
        for (predictor, mean), total in zip(predictors, sums, strict=True):
            summary, new = summaries[predictor.name], total / trials
            if predictor.levels:
                old = np.array(summary.shares)
                level = int(np.abs(new - old).argmax())
                shift = (new - old)[level] / np.sqrt(old[level] * (1 - old[level]))
                rows[f"{predictor.name}[{predictor.levels[level]}]"] = [old[level], new[level], shift, np.nan, np.nan]
            else:
                sd, spread = np.float64(summary.sd or 0), np.sqrt(max(new[1] - new[0] ** 2, 0))
                rows[predictor.name] = [mean, mean + new[0], new[0] / sd, spread / sd, new[2]]
        bar = max(SHIFTED, float(CHANCE * np.sqrt(1 / trials + 1 / sum(record.facts.totals))))
    table = pd.DataFrame.from_dict(rows, "index", float, ["training", "new", "shift", "sd_ratio", "outside_range"])
    spread_moved = (table["sd_ratio"] > 1 + 2 * bar) | (table["sd_ratio"] < 1 / (1 + 2 * bar))
    return table.assign(shifted=(table["shift"].abs() > bar) | spread_moved).rename_axis("predictor")


def _calibration_check(evaluation: Evaluation) -> Check:
    table = evaluation.table[evaluation.table.index.str.startswith("calibration_")].dropna()
    if table.empty:
        return Check("Calibration", None, "The new rows don't have enough of each class to judge it.")
    slope = table.index.str.startswith("calibration_slope")
    errors = (table["upper"] - table["value"]) / Z95
    off = (table["value"] - slope).abs() > -ndtri(LEVEL / 2 / len(table)) * errors
    faults = {"too high or too low on average": off[~slope].any(), "too extreme or too timid": off[slope].any()}
    problems = [fault for fault, found in faults.items() if found]
    if problems:
        return Check("Calibration", False, f"On the new rows, probabilities are {', and '.join(problems)}.")
    return Check("Calibration", True, "On the new rows, probabilities agree with the observed rates, within chance.")


def _shift_check(shift: pd.DataFrame) -> Check:
    if shifted := list(shift.index[shift["shifted"]]):
        return Check(
            "Shift in predictors", False, f"The new rows differ from the training rows in {series(shifted, 10)}."
        )
    return Check("Shift in predictors", True, "No predictor has moved far from its training distribution.")


def validation_checks(evaluation: Evaluation, shift: pd.DataFrame) -> list[Check]:
    return [_calibration_check(evaluation), _shift_check(shift)]
