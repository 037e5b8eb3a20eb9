"""The priors that `prior=` takes, for every regression."""

from bayeslogit.posterior.priors import Default, Horseshoe, Normal, OddsRatio, Ridge

__all__ = ["Default", "Horseshoe", "Normal", "OddsRatio", "Ridge"]
