"""scikit-learn classifiers that predict from the posterior."""

import warnings
from collections.abc import Sequence, Set
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from bayeslogit import api
from bayeslogit.blocks import Array
from bayeslogit.data.survey import Frequencies
from bayeslogit.errors import InputError, listing
from bayeslogit.labels import Label, tidy
from bayeslogit.limits import MAX_COLUMNS
from bayeslogit.posterior.priors import GivenPrior

__all__ = ["LDAClassifier", "LogisticClassifier", "OrdinalClassifier", "QDAClassifier"]


def _dense(x: Array | sparse.csr_array) -> Array:
    """The design is dense in any case. Its width is checked first, as a sparse matrix may be very wide."""
    if not sparse.issparse(x):
        return x
    if x.shape[1] > MAX_COLUMNS:
        raise InputError(f"X has {x.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}. Pool rare levels.")
    return sparse.csr_array(x).toarray(order="F")


class _Classifier(ClassifierMixin, BaseEstimator):
    """After fitting, `result_` is the whole `bl.Fit`, with its odds ratios, diagnostics and report."""

    def _options(self, present: list[Any]) -> dict[str, Any]:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """`sample_weight` holds frequencies."""
        x, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, ensure_min_samples=2)
        x = _dense(x)
        check_classification_targets(y)
        weights = _check_sample_weight(sample_weight, x, ensure_non_negative=True)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._present = np.unique(codes[weights > 0])
        if len(self._present) < 2:
            raise InputError(f"y has {len(self._present)} class with a weight that isn't zero. A classifier needs two.")
        names = [str(name) for name in getattr(self, "feature_names_in_", ())]
        # Names that a formula can't hold as they are give way to x0, x1, ...
        if {"y", "weight", "Intercept", ""} & set(names) or any(name != tidy(name) for name in names):
            names = []
        self._names = names or [f"x{j}" for j in range(x.shape[1])]
        # The classes go in by position, so that labels such as "a" and "A " are never merged.
        data = {"y": pd.Categorical(codes), **dict(zip(self._names, x.T, strict=True)), "weight": weights}
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        sampling = {"sampler": self.sampler, "draws": self.draws, "chains": self.chains, "seed": seed}
        as_given: dict[str, list[str]] = {name: [] for name in data}  # in a pipeline, 999 is a number
        options = self._options(self._present.tolist()) | sampling
        self.result_ = api.fit("y ~ .", data, weights=Frequencies("weight"), na_values=as_given, **options)
        if not self.result_.diagnostics.ok:
            warnings.warn(str(self.result_.diagnostics), ConvergenceWarning, stacklevel=2)
        return self

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """The log of each class's posterior mean probability."""
        check_is_fitted(self)
        x = _dense(validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False))
        log_proba = np.full((len(x), len(self.classes_)), -np.inf)
        log_proba[:, list(self.result_.classes)] = self.result_.log_probabilities(
            dict(zip(self._names, x.T, strict=True))
        )
        return log_proba

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each class's posterior mean probability."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> Any:
        """The likeliest class."""
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class LogisticClassifier(_Classifier):
    """Logistic regression; softmax for over two classes. After fitting, `result_` is the whole `bl.Fit`.

    Parameters
    ----------
    prior, sampler, draws, chains
        As in `bl.fit`.
    random_state
        A seed, as in scikit-learn.
    """

    def __init__(
        self, prior: Any = None, sampler: str = "auto", draws: int = 1000, chains: int = 4, random_state: Any = None
    ) -> None:
        self.prior, self.sampler, self.draws, self.chains, self.random_state = (
            prior,
            sampler,
            draws,
            chains,
            random_state,
        )

    def _options(self, present: list[Any]) -> dict[str, Any]:
        return {"prior": self.prior}


class OrdinalClassifier(_Classifier):
    """Proportional odds. As ever in scikit-learn, `classes_` is sorted.

    Parameters
    ----------
    order
        The classes from lowest to highest, unless they are numbers or an ordered categorical.
    prior, sampler, draws, chains
        As in `bl.fit`.
    random_state
        A seed, as in scikit-learn.
    """

    def __init__(
        self,
        order: Sequence[Label] | None = None,
        prior: GivenPrior = None,
        sampler: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.order, self.prior, self.sampler = order, prior, sampler
        self.draws, self.chains, self.random_state = draws, chains, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """`sample_weight` holds frequencies."""
        kind = getattr(y, "dtype", None)
        self._order = list(kind.categories) if isinstance(kind, pd.CategoricalDtype) and kind.ordered else None
        return super().fit(X, y, sample_weight)

    def _options(self, present: list[int]) -> dict[str, Any]:
        if isinstance(self.order, str | Set):
            raise InputError(
                f"order= lists the classes from lowest to highest in a list, so it can't be {self.order!r}."
            )
        order, classes = self._order if self.order is None else list(self.order), self.classes_.tolist()
        if order is None and len(present) > 2 and any(isinstance(label, str) for label in classes):
            raise InputError(f"y has the classes {listing(classes)}. List them from lowest to highest with order=.")
        if order is not None and (unlisted := [classes[k] for k in present if classes[k] not in order]):
            raise InputError(f"y also has {listing(unlisted)}. Add that to order=.")
        ranked = present if order is None else sorted(present, key=lambda k: order.index(classes[k]))
        return {"model": "ordinal", "order": ranked, "prior": self.prior}


class _Discriminant(_Classifier):
    _model: str

    def __init__(
        self, shares: Any = None, sampler: str = "auto", draws: int = 1000, chains: int = 4, random_state: Any = None
    ) -> None:
        self.shares, self.sampler, self.draws, self.chains, self.random_state = (
            shares,
            sampler,
            draws,
            chains,
            random_state,
        )

    def _options(self, present: list[Any]) -> dict[str, Any]:
        if self.shares is None:
            return {"model": self._model}
        if not isinstance(self.shares, dict) or not set(self.classes_[present]) <= set(self.shares):
            raise InputError(f"shares= is {self.shares!r}. Give a dict with a share for each class.")
        return {"model": self._model, "shares": {k: self.shares[self.classes_[k]] for k in present}}


class LDAClassifier(_Discriminant):
    """Linear discriminant analysis.

    Parameters
    ----------
    shares, sampler, draws, chains
        As in `bl.fit`.
    random_state
        A seed, as in scikit-learn.
    """

    _model = "lda"


class QDAClassifier(_Discriminant):
    """Quadratic discriminant analysis.

    Parameters
    ----------
    shares, sampler, draws, chains
        As in `bl.fit`.
    random_state
        A seed, as in scikit-learn.
    """

    _model = "qda"
