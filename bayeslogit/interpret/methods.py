"""A paragraph for a paper. Each sentence is made from what this fit did."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

from bayeslogit.formula.functions import function, walk
from bayeslogit.interpret.coefficients import affordable_interval
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.variation import how_integrated
from bayeslogit.interpret.withholding import why_no_risks
from bayeslogit.interpret.wording import count, number, series
from bayeslogit.model import Fitted
from bayeslogit.posterior.diagnostics import figure_text

SAMPLED_BY = {
    "laplace": "an independence Metropolis sampler",
    "nuts": "the No-U-Turn sampler",
    "hamiltonian": "Hamiltonian Monte Carlo",
    "scales": "Metropolis-within-Gibbs sampling",
    "conjugate": "direct sampling of the conjugate posterior",
    "sweeps": "Metropolis-within-Gibbs sampling",
    "imputing": "Metropolis-within-Gibbs sampling of the parameters and the missing values",
    "mixture": "sampling each completed data set and mixing the draws",
}


def _rows(fit: Fitted, naming: Naming) -> Iterator[str]:
    facts, spec = fit.facts, fit.spec
    observed = sum(facts.survey.observed if facts.survey else facts.totals)
    within = f" in {facts.n_sets:,} matched sets" * bool(facts.n_sets)
    outcome = (
        naming.event() if len(fit.classes) == 2 else f"{naming.column(spec.outcome.name)} ({len(fit.classes)} classes)"
    )
    yield f"We modelled {outcome} by {fit.family.title}, in {count(observed)} observations{within}."
    if fit.family.cumulative and len(fit.classes) > 2:
        yield "The model assumed proportional odds."
    if facts.dropped:
        why = "a missing value" if not facts.n_sets else "a missing value, or being in a set with only one outcome"
        lost, columns = facts.n_read - facts.n_rows, series(map(naming.column, facts.dropped), 12)
        yield f"Of {facts.n_read:,} rows, {lost:,} were left out for {why} (missing: {columns})."
    if fit.model.case_control:
        yield "The sample was case-control, so no absolute risks were estimated."


def _terms(fit: Fitted, naming: Naming, exposure: str | None) -> Iterator[str]:
    spec = fit.spec
    if others := series((naming.column(name) for name in spec.predictors if name != exposure), 30, "other predictors"):
        lead = f"The exposure was {naming.column(exposure)}, adjusted for" if exposure else "The predictors were"
        yield f"{'The predictor was' if len(spec.predictors) == 1 else lead} {others}."
    elif exposure:
        yield f"The exposure was {naming.column(exposure)}, with no adjustment."
    if made := [factor.label for factor in spec.factors if not factor.is_column]:
        yield f"The model had the term{'s' * (len(made) > 1)} {series(made, 30)}."
    if crossed := [
        " by ".join(map(naming.column, t.predictors)) for t in spec.terms if len(t.factors) > 1 < len(t.predictors)
    ]:
        yield f"It included the interaction{'s' * (len(set(crossed)) > 1)} of {series(dict.fromkeys(crossed), 12)}."
    if spec.offsets:
        yield f"The offset was {spec.offset_text}."
    for name, groups in fit.facts.n_groups.items():
        own = [column for group in spec.groups if group.term.name == name for column in group.columns]
        effects = series("an intercept" if x == "Intercept" else f"a slope for {naming.column(x)}" for x in own)
        yield f"Each of the {groups:,} groups of {naming.grouping(name)} had {effects}, from a Normal distribution."


def learnt_values(fit: Fitted) -> dict[str, str]:
    """What each of the formula's functions took from the data, such as a spline's knots."""
    calls = (node for factor in fit.spec.factors for node in walk(factor.node) if node.key in fit.spec.learnt)
    return {
        node.label: function(node).learnt_in_words.format(", ".join(f"{x:.8g}" for x in fit.spec.learnt[node.key]))
        for node in calls
        if fit.spec.learnt[node.key]
    }


def _design(fit: Fitted, naming: Naming) -> Iterator[str]:
    if (survey := fit.spec.survey) and (facts := fit.facts.survey):
        parts = ["sampling weights"] * bool(survey.weights) + [f"{facts.n_strata:,} strata"] * bool(survey.strata)
        parts += [f"{facts.n_clusters:,} clusters"] * bool(survey.clusters)
        domain = f", for the subpopulation where {survey.subset}" * bool(survey.subset)
        yield f"We allowed for {series(parts)} by linearisation, with {facts.degrees:,} degrees of freedom{domain}."
    if (gaps := fit.facts.imputation) and gaps.filled:
        helped = f", with {series(gaps.auxiliary, 12)} as auxiliary variables" * bool(gaps.auxiliary)
        yield (
            f"Missing values of {series(map(naming.column, gaps.filled), 12)}, in {gaps.n_incomplete:,} rows, were "
            f"taken to be missing at random, and imputed {gaps.count:,} times by substantive-model-compatible chained "
            f"equations{helped}."
        )
    elif gaps:
        yield f"Results were pooled over {gaps.count:,} imputed data sets."


def _by_likelihood(fit: Fitted) -> str:
    if not fit.estimate.exists:
        return "The maximum-likelihood estimate doesn't exist for these data."
    how = f", with the group effects integrated out by {how_integrated(fit)}," if fit.spec.groups else ""
    limits = "profile-likelihood" if affordable_interval(fit) == "profile" and fit.model.constant_ratios else "Wald"
    limits = "design-based" if fit.spec.survey else limits
    pooling = ", pooled by Rubin's rules" * bool(fit.facts.imputation)
    return f"Maximum-likelihood odds ratios{how} have 95% {limits} confidence intervals{pooling}."


def _by_sampling(fit: Fitted) -> Iterator[str]:
    if not (posterior := fit.posterior):
        return
    found = posterior.diagnostics
    yield f"For the Bayesian fit, the prior was as follows. {posterior.prior}"
    ess = figure_text("ess", min(found.figures["ess_bulk"], found.figures["ess_tail"]))
    yield (
        f"We drew {found.chains} chain{'s' * (found.chains > 1)} of {found.draws:,} by {SAMPLED_BY[found.sampler]} "
        f"(R-hat at most {figure_text('r_hat', found.figures['r_hat'])}; effective sample size at least {ess}), and "
        "report posterior medians with 95% equal-tailed credible intervals."
    )
    if fit.spec.survey:
        yield "This is a weighted pseudo-posterior, adjusted to the design-based covariance."
    if not found.ok:
        yield "THE DRAWS FAILED THEIR DIAGNOSTICS, so the posterior mustn't be reported."


def _of_exposure(fit: Fitted, naming: Naming, subgroups: Sequence[str]) -> Iterator[str]:
    if fit.can_score and not why_no_risks(fit, naming):
        delta = "; the maximum-likelihood limits of these are by the delta method" * fit.estimate.exists
        yield f"Risks, with their ratios and differences, were standardised over the observed covariates{delta}."
    if not fit.family.generative:
        yield "E-values give the strength of unmeasured confounding that would explain the result."
    if subgroups:
        allowing = ", with Bonferroni's allowance for their number" * (len(subgroups) > 1)
        yield (
            f"For subgroups by {series(map(naming.column, subgroups), 12)}, we added one interaction with the exposure "
            f"at a time, and tested it{allowing}."
        )


def methods(fit: Fitted, naming: Naming, exposure: str | None = None, subgroups: Sequence[str] = ()) -> str:
    said = [*_rows(fit, naming), *_terms(fit, naming, exposure), *_design(fit, naming), _by_likelihood(fit)]
    said += ["Odds ratios compare risks averaged over the rows."] * fit.model.averaged_ratios
    said += _by_sampling(fit)
    said += _of_exposure(fit, naming, subgroups) if exposure else ()
    said += (notice.message for notice in fit.notices if notice.code == "recalibrated")
    return " ".join([*said, f"The analysis used bayeslogit {version('bayeslogit')}."])


def events_per_parameter(fit: Fitted) -> str:
    """Of the rarest class, for each coefficient besides the intercepts."""
    least = min(fit.facts.survey.observed if fit.facts.survey else fit.facts.totals)
    slopes = (
        int(fit.model.standardisation.kept.sum()) - fit.spec.intercept * fit.family.scores_rows
    ) * fit.model.n_equations
    said = f"The rarest outcome occurs {count(least)} times, and the predictors have {slopes:,} coefficient"
    return f"{said}{'s' * (slopes != 1)}" + (f": {number(least / slopes, 2)} events a parameter." if slopes else ".")
