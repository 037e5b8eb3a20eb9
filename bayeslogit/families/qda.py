"""Quadratic discriminant analysis."""

import numpy as np

from bayeslogit.blocks import Array, spans
from bayeslogit.data import Spec
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.families.family import Coefficients, Ratios
from bayeslogit.families.generative import Generative
from bayeslogit.likelihood import gaussian, linear
from bayeslogit.likelihood.parameters import Layout, Parameters
from bayeslogit.likelihood.rows import Rows


class QDA(Generative):
    name = "qda"
    title = "quadratic discriminant analysis"
    ratios = Ratios.AT_A_PROFILE
    coefficient_a_column = False
    pooled = False

    def discriminants(self, share: Array, mean: Array, precision: Array) -> Array:
        return gaussian.quadratic_weights(share, mean, precision)

    def layout(self, classes: int, columns: int) -> Layout:
        return Layout({"slopes": (classes - 1, columns * (columns + 1) // 2)})

    def linear_predictor(self, parameters: Parameters, rows: Rows) -> Array:
        """It's linear in the products of the columns."""
        slopes = parameters["slopes"]
        runs = spans(len(rows), slopes.shape[-1])
        parts = [linear.linear_predictor(slopes, gaussian.products(rows.design[run])) for run in runs]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def coefficients(self, spec: Spec, standardisation: Standardisation) -> Coefficients:
        """The log-odds as a quadratic in the user's columns."""
        (a, b), (i, j) = (np.triu_indices(size) for size in standardisation.to_user.shape)
        first, second = standardisation.to_user[a], standardisation.to_user[b]
        mapping = (first[:, i] * second[:, j] + second[:, i] * first[:, j]) / np.where(a == b, 2, 1)[:, None]
        columns = spec.columns
        names = [
            columns[y] if x == 0 else f"{columns[x]}^2" if x == y else f"{columns[x]} * {columns[y]}"
            for x, y in zip(a, b, strict=True)
        ]
        return Coefficients(names, mapping)

    def equations(self, spec: Spec) -> list[str]:
        return self._equations(spec, "Σₖ", "−½ (x − μₖ)ᵀΣₖ⁻¹(x − μₖ) − ½ log |Σₖ|")
