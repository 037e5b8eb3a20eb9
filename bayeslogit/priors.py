"""The priors that `prior=` takes, for logistic and softmax regression."""

from bayeslogit.posterior.priors import Horseshoe, Normal, OddsRatio, Ridge

__all__ = ["Horseshoe", "Normal", "OddsRatio", "Ridge"]
