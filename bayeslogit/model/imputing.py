"""A table with gaps becomes a fit; and so do copies of one that were imputed elsewhere."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeslogit.blocks import one_blas_thread
from bayeslogit.data import RowBlock, Table
from bayeslogit.data.gaps import stacked
from bayeslogit.errors import Notice
from bayeslogit.families import AnyFamily, Options
from bayeslogit.families.grouped import Grouped
from bayeslogit.imputation import posteriors
from bayeslogit.imputation.chains import Chains, a_few, variance_of_mean, warmed_up
from bayeslogit.imputation.covariates import CovariateModel
from bayeslogit.model.fitted import STACKED_ROWS, Fitted, ImputationFacts
from bayeslogit.model.fitting import as_fit, facts_of, maximised
from bayeslogit.model.inference import Bayesian, Pooled, Wald
from bayeslogit.model.pooling import by_rubins_rules, mixed, pooled, rowwise, some_of
from bayeslogit.posterior.diagnostics import MIN_ESS, figure_text
from bayeslogit.posterior.draws import Posterior, Sampling
from bayeslogit.posterior.priors import Default, NormalPrior

CHAINS = 4
MOST_SWEEPS, MOST_WITH_GROUPS = 500, 150  # in a chain of 1,000 draws, before any doubling
FOR_EFFECTS, IN_A_FOLD = 10, 10  # completed tables


def _whole(
    one: Fitted,
    mle: Wald,
    posterior: Posterior | None,
    sampling: Sampling | None,
    table: Table,
    completions: Sequence[RowBlock],
    facts: ImputationFacts,
    *notices: Notice,
) -> Fitted:
    """`table` has the rows as they were given."""
    training, family = one.training("Pooling"), one.family
    if isinstance(family, Grouped) and isinstance(mle, Pooled) and training.surface and mle.estimate.covariance:
        problems = (family.with_rows(training.problem, block) for block in some_of(completions, FOR_EFFECTS))
        effects = family.pooled_effects(problems, training.surface, mle.draws()[0], mle.estimate.covariance.root)
        mle = replace(mle, estimate=replace(mle.estimate, effects=effects))
    study = replace(
        one.study,
        facts=replace(facts_of(table), imputation=facts),
        covariates=table,
        notices=(*notices, *one.study.notices),
    )
    training = replace(
        training, surface=None, sampling=sampling, completions=completions, with_gaps=table if table.gaps else None
    )
    model = replace(one.model, covariate_model=CovariateModel.of(table, completions))
    return Fitted(model, study, mle, Bayesian(posterior) if posterior else None, training)


@one_blas_thread
def over_copies(tables: Sequence[Table], family: AnyFamily, sampling: Sampling | None) -> Fitted:
    """The first table's formula, with its knots and scales, serves them all."""
    one, completions = maximised(replace(tables[0], mergeable=False), family, Options()), [x.sample for x in tables]
    posterior = mixed(one, completions, sampling, own=False) if sampling else None
    mle, facts, said = pooled(one, completions).mle, ImputationFacts(len(tables), {}), []
    if isinstance(mle, Pooled):
        share = mle.missing_information(one.model.each_coefficient()).max()
        facts = replace(facts, error=float(np.sqrt(share / len(tables))))
        if 100 * share > len(tables):  # White, Royston and Wood (2011)
            message = (
                f"Up to {share:.0%} of the information is missing, and there are only {len(tables)} imputed tables. "
                f"The intervals allow for that, but other imputations would move an estimate by about "
                f"{facts.error:.2f} standard errors. Use at least {np.ceil(100 * share):.0f} tables."
            )
            said.append(Notice("few_imputations", message))
    if repeated := len(tables) - len({table.checksum for table in tables}):
        message = (
            f"{repeated} of the {len(tables)} tables repeat another in the model's columns. If one was given twice, "
            "the intervals are too narrow."
        )
        said.append(Notice("same_imputations", message))
    return _whole(one, mle, posterior, sampling, tables[0], completions, facts, *said)


def _unsettled(chains: Chains) -> str:
    if chains.have_mixed:
        return ""
    remedy = (
        "Leave out imputations=, or raise it."
        if chains.fixed
        else ("Try another seed; if it recurs, leave out the column with most gaps, or fill in any that are certain.")
    )
    return f"The imputations haven't settled: their R-hat is {figure_text('r_hat', chains.r_hat)}. {remedy}"


def _posterior(one: Fitted, chains: Chains, drawn: Posterior | None, sampling: Sampling) -> Posterior:
    """What the chains drew; or a mixture over their tables, if they couldn't draw or their draws failed."""
    count, problem = len(chains.chains) * chains.sweeps, _unsettled(chains)
    could_pass = sampling.chains * sampling.draws >= 2 * MIN_ESS and not (problem or chains.fixed)
    if drawn is None or (could_pass and not drawn.diagnostics.ok):
        drawn = mixed(one, chains.completions, sampling, own=True)
        count = int(drawn.diagnostics.figures["imputations"])
    diagnostics = drawn.diagnostics
    if chains.fixed and diagnostics.sampler != "mixture" and not diagnostics.ok:
        diagnostics = diagnostics.with_remedy("Leave out imputations=, or raise it.")
    return replace(drawn, diagnostics=diagnostics.with_imputations(count, chains.r_hat, problem))


@one_blas_thread
def with_imputations(
    table: Table, family: AnyFamily, sampling: Sampling | None, seed: int, imputations: int | None = None
) -> Fitted:
    """The MLE's imputations are made under the default prior, which keeps them finite. A posterior under that prior
    comes from the same chains, and one under another Normal prior has chains of its own."""
    family, rng = rowwise(family), np.random.default_rng(seed)
    family.refuse(table.spec, Options())
    prior = family.usable_prior(sampling) if sampling and sampling.sampler == "auto" else None
    most = MOST_WITH_GROUPS if table.spec.groups else MOST_SWEEPS
    most *= max(sampling.draws // 1000, 1) if sampling else 1
    start = warmed_up(table, family, rng)
    one, shared = as_fit(family, *start[2:]), prior == Default()
    chains = drawing = Chains(
        start, Default(), sampling.chains if sampling and shared else CHAINS, True, rng, imputations
    )
    drawn = None
    if sampling and isinstance(prior, NormalPrior):
        own = chains if shared else Chains(start, prior, sampling.chains, False, rng, imputations)
        if own.chains[0].kernel.can_sample:
            drawing, drawn = own, posteriors.of_chains(own, own.settle(most, for_draws=True), sampling)
    if not chains.sweeps:
        for _ in chains.runs(chains.settle(most, for_draws=False)):
            if chains.have_mixed:
                break
    count, incomplete = len(chains.chains) * chains.sweeps, int(table.sample.lacking(table.gaps).sum())
    error = float(np.max(np.sqrt(variance_of_mean(chains.coefficients) / count) / chains.spreads))
    facts = ImputationFacts(count, table.gaps, incomplete, tuple(table.auxiliary), chains.r_hat, error)
    said = [Notice("unsettled_imputations", _unsettled(chains))] * (not chains.have_mixed)
    posterior = _posterior(one, drawing, drawn, sampling) if sampling else None
    return _whole(
        one, by_rubins_rules(one, chains.estimates), posterior, sampling, table, chains.completions, facts, *said
    )


def for_a_fold(table: Table, family: AnyFamily, rng: np.random.Generator) -> tuple[Table, Table, CovariateModel]:
    """From some of a table's rows: their completions as one weighted table, which predicts as their pooled fit would;
    one of those completions; and what scores the other rows without their outcomes."""
    if not table.gaps:
        whole = table.with_rows(
            replace(table.sample, values={x: table.sample.values[x] for x in table.spec.row_inputs})
        )
        return whole, whole, CovariateModel.of(table, [whole.sample])
    completions = a_few(table, rowwise(family), IN_A_FOLD, rng)
    together = table.with_rows(stacked(completions, max(STACKED_ROWS, 2 * table.n_rows)))
    return together, table.with_rows(completions[-1]), CovariateModel.of(table, completions)
