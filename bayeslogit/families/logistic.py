"""Logistic regression."""

from bayeslogit.blocks import Array
from bayeslogit.data import Spec
from bayeslogit.families.regression import linear_text
from bayeslogit.families.rowwise import Counts, Rowwise
from bayeslogit.likelihood import binomial
from bayeslogit.posterior.priors import Tensor


class Logistic(Rowwise):
    name = "logistic"
    title = "logistic regression"
    binary = True
    response = binomial.RESPONSE
    has_firth = True

    def log_likelihood(self, eta: Tensor, counts: Array) -> Tensor:
        import pymc as pm

        return counts[:, 1] * eta[:, 0] - counts.sum(axis=1) * pm.math.log1pexp(eta[:, 0])

    def distribution(self, eta: Tensor, trials: Counts | None) -> Tensor:
        import pymc as pm

        return pm.Bernoulli.dist(logit_p=eta[:, 0]) if trials is None else pm.Binomial.dist(trials, logit_p=eta[:, 0])

    def equations(self, spec: Spec) -> list[str]:
        outcome = spec.outcome
        if outcome.trials:
            law = f"{outcome.name} ~ Binomial({outcome.trials}, p)"
        else:
            law = f"y ~ Bernoulli(p), where y is 1 if {outcome.name} = {outcome.event}"
        return [law, f"log(p / (1 − p)) = {linear_text(spec)}", "log-likelihood = Σ y log p + (1 − y) log(1 − p)"]
