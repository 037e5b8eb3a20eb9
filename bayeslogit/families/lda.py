"""Linear discriminant analysis."""

from bayeslogit.blocks import Array
from bayeslogit.data import Spec
from bayeslogit.families.generative import Generative
from bayeslogit.likelihood import gaussian


class LDA(Generative):
    name = "lda"
    title = "linear discriminant analysis"
    pooled = True

    def discriminants(self, share: Array, mean: Array, precision: Array) -> Array:
        return gaussian.linear_weights(share, mean, precision)

    def equations(self, spec: Spec) -> list[str]:
        return self._equations(spec, "Σ", "xᵀΣ⁻¹μₖ − ½ μₖᵀΣ⁻¹μₖ")
