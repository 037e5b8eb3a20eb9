"""Logistic regression."""

from dataclasses import replace
from functools import partial

from bayeslogit.blocks import Array
from bayeslogit.estimation.estimate import Estimate
from bayeslogit.estimation.firth import firth
from bayeslogit.estimation.objective import LogLikelihood
from bayeslogit.families.family import Problem
from bayeslogit.families.regression import Regression, linear_text
from bayeslogit.likelihood import binomial
from bayeslogit.posterior.priors import Tensor
from bayeslogit.tables import Spec


class Logistic(Regression):
    name = "logistic"
    title = "logistic regression"
    binary = True
    response = binomial.RESPONSE

    def observe(self, eta: Tensor, counts: Array, spec: Spec) -> None:
        import pymc as pm

        trials, log_odds, whole = counts.sum(axis=1), eta[:, 0], not (counts % 1).any()
        if whole and (trials == 1).all():
            pm.Bernoulli("outcome", logit_p=log_odds, observed=counts[:, 1])
        elif whole and spec.outcome.trials:
            pm.Binomial("outcome", n=trials.astype(int), logit_p=log_odds, observed=counts[:, 1])
        else:  # Bernoulli rows with frequencies
            pm.Potential("outcome", counts[:, 1] * log_odds - trials * pm.math.log1pexp(log_odds))

    def estimate(self, problem: Problem[LogLikelihood]) -> Estimate:
        found = super().estimate(problem)
        return replace(found, find_firth=partial(firth, problem.data)) if found.summit and not found.exists else found

    def equations(self, spec: Spec) -> list[str]:
        outcome = spec.outcome
        if outcome.trials:
            law = f"{outcome.name} ~ Binomial({outcome.trials}, p)"
        else:
            law = f"y ~ Bernoulli(p), where y is 1 if {outcome.name} = {outcome.event}"
        return [law, f"log(p / (1 − p)) = {linear_text(spec)}", "log-likelihood = Σ y log p + (1 − y) log(1 − p)"]
