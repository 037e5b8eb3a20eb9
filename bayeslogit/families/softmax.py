"""Softmax (multinomial logistic) regression."""

from bayeslogit.blocks import Array
from bayeslogit.families.regression import Regression, linear_text
from bayeslogit.likelihood import categorical
from bayeslogit.posterior.priors import Tensor
from bayeslogit.tables import Spec


class Softmax(Regression):
    name = "softmax"
    title = "softmax regression"
    response = categorical.RESPONSE

    def observe(self, eta: Tensor, counts: Array, spec: Spec) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        log_odds = pt.concatenate([pt.zeros((len(counts), 1)), eta], axis=1)
        if (counts % 1).any() or (counts.sum(axis=1) != 1).any():
            pm.Potential("outcome", (counts * pt.special.log_softmax(log_odds, axis=1)).sum(axis=1))
        else:
            pm.Categorical("outcome", logit_p=log_odds, observed=counts.argmax(axis=1))

    def equations(self, spec: Spec) -> list[str]:
        outcome = spec.outcome
        return [
            f"{outcome.name} ~ Categorical(p), with a probability pₖ for each class k",
            f"log(pₖ / P({outcome.classes[0]})) = {linear_text(spec, 'ₖ')}",
            "log-likelihood = Σ log p of each row's class",
        ]
