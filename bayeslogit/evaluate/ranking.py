"""Models in order of their predictions for rows that they didn't see, with a verdict that allows for chance."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError, Notice
from bayeslogit.evaluate.loo import refit_unreliable, whole_loo
from bayeslogit.evaluate.metrics import Evaluation, cell_counts, mean_and_error, tally
from bayeslogit.families.family import refuse_remote
from bayeslogit.fitting import Record
from bayeslogit.interpret.wording import number
from bayeslogit.tables import Table

LEAD = 2  # standard errors


@dataclass(frozen=True)
class Entry:
    """A contender's log probabilities, shape (cells, classes), for the cells that all the contenders share."""

    name: str
    model: str  # entries of one model, such as its MLE and its posterior, don't compete for the verdict
    log_proba: Array | None  # None if it can't be ranked
    details: dict[str, Any]
    scores: Array | None = None  # each cell's own log probability, where that has a correction


@dataclass(frozen=True)
class Ranking:
    table: pd.DataFrame
    winner: str | None
    verdict: str
    method: str
    evaluations: dict[str, Evaluation]
    notices: tuple[Notice, ...]
    rows: Table
    trusted: bool  # no posterior failed its diagnostics
    fits: Callable[[], Mapping[str, Any]] = field(repr=False)  # each model on all the rows, for the report


def rank(entries: Sequence[Entry], counts: Array, classes: tuple[Any, ...], source: str) -> tuple[Any, ...]:
    """The table in terms of log loss, the winner if there is one, the verdict, and each entry's evaluation."""
    trials, own = counts.sum(axis=1), counts > 0
    losses = {e.name: -(e.log_proba[own] if e.scores is None else e.scores) for e in entries if e.log_proba is not None}
    ranked = sorted((e for e in entries if e.name in losses), key=lambda e: trials @ losses[e.name])
    evaluations = {e.name: Evaluation(classes, tally(np.asarray(e.log_proba), counts), 0.5, source) for e in ranked}
    rows = {}
    for entry in ranked:
        loss, scored = losses[entry.name], evaluations[entry.name]
        figures = (*mean_and_error(loss, trials), *mean_and_error(loss - losses[ranked[0].name], trials))
        rows[entry.name] = [*figures, scored.brier, scored.auc, scored.accuracy]
    columns = ["log_loss", "log_loss_se", "difference", "difference_se", "brier", "auc", "accuracy"]
    order = [*ranked, *(entry for entry in entries if entry.name not in losses)]
    table = pd.DataFrame.from_dict(rows, "index", float, columns).reindex([entry.name for entry in order])
    table = table.join(pd.DataFrame([entry.details for entry in order], table.index)).rename_axis("name")
    rivals = table.loc[[entry.name for entry in ranked if entry.model != ranked[0].model]]
    if rivals.empty:
        return table, None, "No clear winner: fewer than two models could be ranked.", evaluations
    close = rivals[~(rivals["difference"] > LEAD * rivals["difference_se"])]
    nearest = (rivals if close.empty else close).iloc[0]
    gap = f"{number(nearest['difference'], 2)} in log loss (standard error {number(nearest['difference_se'], 2)})"
    if close.empty:
        lead = f"It leads every other model by over two standard errors, and {nearest.name} by {gap}."
        verdict = f"{ranked[0].model} predicts best. {lead}"
        return table, ranked[0].model, verdict, evaluations
    verdict = (
        f"No clear winner: {ranked[0].name} leads {nearest.name} by only {gap}, which is within two standard errors."
    )
    return table, None, verdict, evaluations


def _same_rows(records: Mapping[str, Record]) -> Table:
    (first, table), *others = ((name, record.training("bl.compare").table) for name, record in records.items())
    for name, other in others:
        outcomes = [(one.spec.outcome.name, set(one.spec.outcome.classes)) for one in (table, other)]
        if outcomes[0] != outcomes[1]:
            raise InputError(
                f"'{first}' and '{name}' model different outcomes, so their predictions can't be compared."
            )
        refuse_remote(table if table.pieces.remote else other, "bl.compare")
        if not table.same_rows(other):
            raise InputError(
                f"'{first}' and '{name}' weren't fitted to the same rows ({table.n_rows:,} and {other.n_rows:,}). "
                "Drop incomplete rows from the data first, then fit both to it."
            )
    return table


def _loo_entry(name: str, record: Record, classes: tuple[Any, ...]) -> Entry:
    if not record.sampled("bl.compare").diagnostics.ok:
        return Entry(name, name, None, {"diagnostics_ok": False})
    left = record.remember("refitted loo", lambda: refit_unreliable(record, whole_loo(record)))
    # Fits may order the classes differently, and with them the cells of a row.
    columns = [record.classes.index(label) for label in classes]
    order = np.lexsort((np.argsort(columns)[left.k], left.row))
    details = {
        "p_loo": left.trials @ (left.own(left.fitted) - left.elpd),
        "pareto_k": np.nanmax(left.pareto_k),
        "redone": left.redone.sum(),
        "unreliable": left.unreliable.sum(),
        "diagnostics_ok": True,
    }
    return Entry(name, name, left.log_proba[order][:, columns], details, left.elpd[order])


def by_loo(records: Mapping[str, Record]) -> Ranking:
    if len(records) < 2:
        raise InputError('bl.compare takes two or more fits by name, as in {"small": fit, "large": other}.')
    rows = _same_rows(records)
    classes, counts = rows.spec.outcome.classes, cell_counts(rows.sample.counts)
    entries = [_loo_entry(name, record, classes) for name, record in records.items()]
    table, winner, verdict, evaluations = rank(entries, counts, classes, "rows left out one at a time")
    totals = counts.sum() * table[["log_loss", "log_loss_se", "difference", "difference_se"]] * [-1, 1, -1, 1] + 0.0
    table = totals.set_axis(["elpd_loo", "se", "elpd_diff", "dse"], axis=1).join(table)
    failed = [name for name, record in records.items() if not record.trusted]
    notices = [Notice("diagnostics", f"DIAGNOSTICS FAILED for {name}, so it isn't ranked.") for name in failed]
    notices += [
        Notice("pareto_k", f"{entry.details['unreliable']} of the LOO scores for {entry.name} remain unreliable.")
        for entry in entries
        if entry.details.get("unreliable")
    ]
    method = "PSIS leave-one-out on the log probability of the outcome given the predictors"
    return Ranking(table, winner, verdict, method, evaluations, tuple(notices), rows, not failed, dict(records).copy)
