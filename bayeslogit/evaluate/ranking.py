"""Models in order of their predictions for rows that they didn't see, with a verdict that allows for chance."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslogit.blocks import Array
from bayeslogit.data import Table
from bayeslogit.data.groups import effect_on_mean
from bayeslogit.errors import InputError, Notice
from bayeslogit.evaluate import loo, pooling
from bayeslogit.evaluate.dependence import Dependence, batches, copies, dependence
from bayeslogit.evaluate.intervals import mean_and_error
from bayeslogit.evaluate.metrics import Evaluation, in_groups
from bayeslogit.evaluate.splits import Units
from bayeslogit.evaluate.tallies import cell_counts, tally
from bayeslogit.families.working import refuse_remote
from bayeslogit.interpret.population import in_the_sample, known_shares, sample_weights
from bayeslogit.interpret.predictions import log_mean_proba
from bayeslogit.interpret.wording import number
from bayeslogit.model import Fitted

LEAD = 2  # standard errors
ALIKE = Notice(
    "shares",
    "The sample's class shares were set by design. So that the models are scored alike, each one's probabilities are "
    "moved to those shares, and what depends on the population's is withheld.",
)
KNOWN_GROUPS = Notice(
    "known_groups",
    "Each row is predicted from the others of its group, so this ranks the models for new rows of the same groups. "
    "For new groups, use cross-validation, which keeps them whole.",
)


@dataclass(frozen=True)
class Scored:
    """What a contender said of the cells that they all share, as probabilities for a row of this sample."""

    log_proba: Array  # (cells, classes)
    own: Array  # (cells,): the log probability of the cell's class, with any correction
    folds: list[pooling.Fold]
    common: Array  # the reference rows' log probabilities


@dataclass(frozen=True)
class Entry:
    name: str
    model: str  # entries of one model, such as its MLE and its posterior, don't compete for the verdict
    scored: Scored | None  # None if it can't be ranked
    details: dict[str, Any]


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
    advice: str = ""
    tests: pd.DataFrame = field(default_factory=pd.DataFrame)  # of nested models, by likelihood ratio


def evaluation_of(
    scored: Scored,
    counts: Array,
    rows: Table,
    source: str,
    factor: float,
    by_design: bool,
    groups: Units | None = None,
    threshold: float = 0.5,
) -> Evaluation:
    """`groups` has each cell's, where whole groups were held out."""
    counted, reference = tally(scored.log_proba, counts, threshold, rows.totals), pooling.reference_rows(rows.sample)
    counted = pooling.with_pooled_ranks(counted, scored.folds, reference, scored.common, threshold, None)
    found = Evaluation(rows.spec.outcome.classes, counted, threshold, source, by_design=by_design, dependence=factor)
    found = replace(found, weighted=rows.spec.is_weighted)
    return found if groups is None else in_groups(found, [groups], counts, scored.log_proba)


def standings(
    entries: Sequence[Entry], losses: Mapping[str, Array], trials: Array, factor: float, groups: Units | None = None
) -> tuple[pd.DataFrame, str | None, str]:
    """The table in terms of log loss, the winner if there is one, and the verdict.

    `losses` has each unit's, for the entries that can be ranked. `factor` trials say as much as one independent one.
    If the units are in `groups`, it's those that are independent.
    """
    ranked = sorted((e for e in entries if e.name in losses), key=lambda e: trials @ losses[e.name])
    rows = {}
    for entry in ranked:
        rows[entry.name] = np.ravel(
            [
                np.multiply(
                    mean_and_error(x, trials),
                    [1, (factor if groups is None else effect_on_mean(groups, x, trials)) ** 0.5],
                )
                for x in (losses[entry.name], losses[entry.name] - losses[ranked[0].name])
            ]
        )
    columns = ["log_loss", "log_loss_se", "difference", "difference_se"]
    order = [*ranked, *(entry for entry in entries if entry.name not in losses)]
    table = pd.DataFrame.from_dict(rows, "index", float, columns).reindex([entry.name for entry in order])
    table = table.join(pd.DataFrame([entry.details for entry in order], table.index)).rename_axis("name")
    rivals = table.loc[[entry.name for entry in ranked if entry.model != ranked[0].model]]
    if rivals.empty:
        return table, None, "No clear winner: fewer than two different models could be ranked."
    close = rivals[~(rivals["difference"] > LEAD * rivals["difference_se"])]
    nearest = (rivals if close.empty else close).iloc[0]
    gap = f"{number(nearest['difference'])} in log loss (standard error {number(nearest['difference_se'])})"
    if close.empty:
        lead = f"It leads every other model by over two standard errors, and {nearest.name} by {gap}."
        verdict = f"{ranked[0].model} predicts best. {lead}"
        return table, ranked[0].model, verdict
    verdict = (
        f"No clear winner: {ranked[0].name} leads {nearest.name} by only {gap}, which is within two standard errors."
    )
    return table, None, verdict


def rank(
    entries: Sequence[Entry],
    counts: Array,
    rows_used: Table,
    source: str,
    factor: float,
    by_design: bool,
    groups: Units | None = None,
) -> tuple[pd.DataFrame, str | None, str, dict[str, Evaluation]]:
    """The standings, with each entry's evaluation."""
    scores = {entry.name: entry.scored for entry in entries if entry.scored}
    table, winner, verdict = standings(
        entries, {name: -x.own for name, x in scores.items()}, counts.sum(axis=1), factor, groups
    )
    ranked = [name for name in table.index if name in scores]
    evaluations = {
        name: evaluation_of(scores[name], counts, rows_used, source, factor, by_design, groups) for name in ranked
    }
    for at, metric in enumerate(("brier", "auc", "accuracy"), 4):
        table.insert(at, metric, pd.Series({name: getattr(x, metric) for name, x in evaluations.items()}, dtype=float))
    return table, winner, verdict, evaluations


def with_elpd(table: pd.DataFrame, count: float) -> pd.DataFrame:
    """The same standings as sums over so many units, as ArviZ gives them."""
    totals = count * table[["log_loss", "log_loss_se", "difference", "difference_se"]] * [-1, 1, -1, 1] + 0.0
    return totals.set_axis(["elpd_loo", "se", "elpd_diff", "dse"], axis=1).join(table)


def failure_notices(fits: Mapping[str, Fitted]) -> list[Notice]:
    failed = (name for name, fit in fits.items() if not fit.trusted)
    return [Notice("diagnostics", f"DIAGNOSTICS FAILED for {name}, so it isn't ranked.") for name in failed]


def same_rows(fits: Mapping[str, Fitted]) -> Table:
    if len(fits) < 2:
        raise InputError('bl.compare takes two or more fits by name, as in {"small": fit, "large": other}.')
    (first, table), *others = ((name, fit.training("bl.compare").observed) for name, fit in fits.items())
    for name, other in others:
        outcomes = [(one.spec.outcome.name, set(one.spec.outcome.classes)) for one in (table, other)]
        if outcomes[0] != outcomes[1]:
            raise InputError(
                f"'{first}' and '{name}' model different outcomes, so their predictions can't be compared."
            )
        refuse_remote(table if table.blocks.remote else other, "bl.compare")
        if not table.same_rows(other):
            raise InputError(
                f"'{first}' and '{name}' weren't fitted to the same rows ({table.n_rows:,} and {other.n_rows:,}). "
                "Fit both to one table, with its incomplete rows dropped first, and give any changed column a new name."
            )
    return table


def _shared_dependence(fits: Sequence[Fitted]) -> Dependence:
    """The least that any of the models leaves unexplained, so that a missing term isn't taken for dependence."""
    blocks = [fit.training("bl.compare").table.sample for fit in fits]
    every_column = replace(blocks[0], values={name: x for block in blocks for name, x in block.values.items()})
    grouped = any(fit.spec.groups for fit in fits)
    copied = None if grouped else copies(every_column, max(len(fit.spec.columns) for fit in fits))
    batched, found = batches(every_column, fits[0].spec.outcome), []
    for fit, block in zip(fits, blocks, strict=True):
        proba = np.exp(in_the_sample(loo.central_log_proba(fit, block), sample_weights(fit, block)))
        found.append(dependence(block, proba, len(fit.spec.columns), batched, copied))
    return min(found, key=lambda one: one.factor)


def _loo_entry(name: str, fit: Fitted, classes: tuple[Any, ...], factor: float) -> Entry:
    if not fit.trusted:
        return Entry(name, name, None, {"diagnostics_ok": False})
    left = loo.refit_unreliable(fit)
    # Fits may order the classes differently, and with them the cells of a row.
    columns, weights = [fit.classes.index(label) for label in classes], sample_weights(fit, left.block)
    order = np.lexsort((np.argsort(columns)[left.k], left.row))

    def alike(log_proba: Array) -> Array:
        return in_the_sample(log_proba, weights)[:, columns]

    folds = [pooling.Fold(alike(fold.held), fold.counts[:, columns], alike(fold.reference)) for fold in left.folds]
    common = log_mean_proba(fit.model, fit.draws_with_effects(pooling.COMMON_DRAWS), pooling.reference_rows(left.block))
    scored = Scored(alike(left.without_fellows(factor))[order], left.elpd(factor, weights)[order], folds, alike(common))
    details = {
        "p_loo": left.n_parameters(factor, weights),
        "pareto_k": np.nanmax(left.pareto_k),
        "redone": left.redone.sum(),
        "unreliable": left.unreliable.sum(),
        "diagnostics_ok": True,
    }
    return Entry(name, name, scored, details)


def by_loo(fits: Mapping[str, Fitted]) -> Ranking:
    rows = same_rows(fits)
    trusted = [fit for fit in fits.values() if fit.sampled("bl.compare").diagnostics.ok]
    tied = _shared_dependence(trusted) if trusted else Dependence()
    by_design = any(fit.model.case_control or known_shares(fit) is not None for fit in fits.values())
    counts = cell_counts(rows.sample.counts)
    entries = [_loo_entry(name, fit, rows.spec.outcome.classes, tied.factor) for name, fit in fits.items()]
    table, winner, verdict, evaluations = rank(entries, counts, rows, loo.SOURCE, tied.factor, by_design)
    table, failed = with_elpd(table, float(counts.sum())), failure_notices(fits)
    notices = list(failed)
    notices += [*tied.notices, *[ALIKE] * by_design, *[KNOWN_GROUPS] * any(fit.spec.groups for fit in fits.values())]
    notices += [
        Notice("pareto_k", f"{entry.details['unreliable']} of the LOO scores for {entry.name} remain unreliable.")
        for entry in entries
        if entry.details.get("unreliable")
    ]
    method = "PSIS leave-one-out on the log probability of the outcome given the predictors"
    return Ranking(table, winner, verdict, method, evaluations, tuple(notices), rows, not failed, dict(fits).copy)
