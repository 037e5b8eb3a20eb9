"""Logistic, softmax, LDA and QDA models by maximum likelihood and in PyMC, with an odds-ratio report."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayeslogit.errors import Check, InputError, Notice

if TYPE_CHECKING:
    from bayeslogit import datasets, likelihood, plots, priors
    from bayeslogit.api import compare, cross_validate, fit, load, mle
    from bayeslogit.comparisons import Comparison, Validation
    from bayeslogit.data.survey import Frequencies, Survey
    from bayeslogit.evaluate.metrics import Evaluation, cost_threshold
    from bayeslogit.reading import read
    from bayeslogit.results import MLE, Fit

__version__ = "0.1.0"
__all__ = [
    "MLE",
    "Check",
    "Comparison",
    "Evaluation",
    "Fit",
    "Frequencies",
    "InputError",
    "Notice",
    "Survey",
    "Validation",
    "compare",
    "cost_threshold",
    "cross_validate",
    "datasets",
    "fit",
    "likelihood",
    "load",
    "mle",
    "plots",
    "priors",
    "read",
]

# Heavy libraries load on first use, so that `bayeslogit --help` is instant.
_MODULES = ("datasets", "likelihood", "plots", "priors", "sklearn")
_HOMES = {
    **dict.fromkeys(("compare", "cross_validate", "fit", "load", "mle"), "api"),
    **dict.fromkeys(("MLE", "Fit"), "results"),
    **dict.fromkeys(("Comparison", "Validation"), "comparisons"),
    **dict.fromkeys(("Evaluation", "cost_threshold"), "evaluate.metrics"),
    **dict.fromkeys(("Frequencies", "Survey"), "data.survey"),
    "read": "reading",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"bayeslogit.{name}")
    if name in _HOMES:
        return getattr(import_module(f"bayeslogit.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bayeslogit' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
