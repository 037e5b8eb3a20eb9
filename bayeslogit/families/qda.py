"""Quadratic discriminant analysis."""

import numpy as np

from bayeslogit.blocks import Array, spans
from bayeslogit.data import Spec
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.families.generative import Generative
from bayeslogit.likelihood import gaussian, linear


class QDA(Generative):
    name = "qda"
    title = "quadratic discriminant analysis"
    linear = False
    pooled = False

    def discriminants(self, share: Array, mean: Array, precision: Array) -> Array:
        return gaussian.quadratic_weights(share, mean, precision)

    def log_odds(self, parameters: Array, working: Array) -> Array:
        runs = spans(len(working), parameters.shape[-1])
        parts = [linear.linear_predictor(parameters, gaussian.products(working[run])) for run in runs]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def coefficient_map(self, spec: Spec, standardisation: Standardisation) -> tuple[list[str], Array]:
        """The log-odds as a quadratic in the user's columns."""
        (a, b), (i, j) = (np.triu_indices(size) for size in standardisation.to_user.shape)
        first, second = standardisation.to_user[a], standardisation.to_user[b]
        mapping = (first[:, i] * second[:, j] + second[:, i] * first[:, j]) / np.where(a == b, 2, 1)[:, None]
        columns = spec.columns
        names = [
            columns[y] if x == 0 else f"{columns[x]}^2" if x == y else f"{columns[x]} * {columns[y]}"
            for x, y in zip(a, b, strict=True)
        ]
        return names, mapping

    def equations(self, spec: Spec) -> list[str]:
        return self._equations(spec, "Σₖ", "−½ (x − μₖ)ᵀΣₖ⁻¹(x − μₖ) − ½ log |Σₖ|")
