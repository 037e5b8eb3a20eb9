"""Logistic regression."""

from dataclasses import replace
from functools import partial

from bayeslogit.blocks import Array
from bayeslogit.data import Spec
from bayeslogit.estimation.estimate import Estimate
from bayeslogit.estimation.firth import firth
from bayeslogit.estimation.objective import LogLikelihood
from bayeslogit.families.family import Problem
from bayeslogit.families.regression import Counts, Regression, linear_text
from bayeslogit.likelihood import binomial
from bayeslogit.posterior.priors import Tensor


class Logistic(Regression):
    name = "logistic"
    title = "logistic regression"
    binary = True
    response = binomial.RESPONSE

    def log_likelihood(self, eta: Tensor, counts: Array) -> Tensor:
        import pymc as pm

        return counts[:, 1] * eta[:, 0] - counts.sum(axis=1) * pm.math.log1pexp(eta[:, 0])

    def distribution(self, eta: Tensor, trials: Tensor | None) -> Tensor:
        import pymc as pm

        return pm.Bernoulli.dist(logit_p=eta[:, 0]) if trials is None else pm.Binomial.dist(trials, logit_p=eta[:, 0])

    def observed(self, counts: Counts) -> Counts:
        return counts[:, 1]

    def estimate(self, problem: Problem[LogLikelihood]) -> Estimate:
        found = super().estimate(problem)
        return replace(found, find_firth=partial(firth, problem.data)) if found.surface and not found.exists else found

    def equations(self, spec: Spec) -> list[str]:
        outcome = spec.outcome
        if outcome.trials:
            law = f"{outcome.name} ~ Binomial({outcome.trials}, p)"
        else:
            law = f"y ~ Bernoulli(p), where y is 1 if {outcome.name} = {outcome.event}"
        return [law, f"log(p / (1 − p)) = {linear_text(spec)}", "log-likelihood = Σ y log p + (1 − y) log(1 − p)"]
