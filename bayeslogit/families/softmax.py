"""Softmax (multinomial logistic) regression."""

from bayeslogit.blocks import Array
from bayeslogit.data import Spec
from bayeslogit.families.regression import linear_text
from bayeslogit.families.rowwise import Counts, Rowwise
from bayeslogit.likelihood import categorical
from bayeslogit.posterior.priors import Tensor


def _with_reference(eta: Tensor) -> Tensor:
    """Every class's log-odds, shape (rows, K)."""
    import pytensor.tensor as pt

    return pt.concatenate([pt.zeros_like(eta[:, :1]), eta], axis=1)


class Softmax(Rowwise):
    name = "softmax"
    title = "softmax regression"
    response = categorical.RESPONSE

    def log_likelihood(self, eta: Tensor, counts: Array) -> Tensor:
        from pytensor.tensor.special import log_softmax

        return (counts * log_softmax(_with_reference(eta), axis=1)).sum(axis=1)

    def distribution(self, eta: Tensor, trials: Counts | None) -> Tensor:
        import pymc as pm

        if trials is None:
            return pm.Categorical.dist(logit_p=_with_reference(eta))
        return pm.Multinomial.dist(trials, pm.math.softmax(_with_reference(eta), axis=1))

    def equations(self, spec: Spec) -> list[str]:
        outcome = spec.outcome
        return [
            f"{outcome.name} ~ Categorical(p), with a probability pₖ for each class k",
            f"log(pₖ / P({outcome.classes[0]})) = {linear_text(spec, 'ₖ')}",
            "log-likelihood = Σ log p of each row's class",
        ]
