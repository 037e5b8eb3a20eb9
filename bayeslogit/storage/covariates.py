"""The model of the predictors, by which rows with gaps are scored, as arrays."""

from collections.abc import Mapping

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.data import Spec
from bayeslogit.imputation.codings import Coding
from bayeslogit.imputation.covariates import Conditional, CovariateModel

PARTS = ("values", "cuts", "coefficients")


def as_arrays(model: CovariateModel | None) -> dict[str, Array]:
    arrays = dict[str, Array]()
    for at, (coding, coefficients) in enumerate(model.columns.values() if model else ()):
        parts = (coding.values, np.zeros(0) if coding.cuts is None else coding.cuts, coefficients)
        arrays |= {f"predictor_{at}_{name}": np.asarray(x, float) for name, x in zip(PARTS, parts, strict=True)}
    return arrays


def from_arrays(spec: Spec, arrays: Mapping[str, Array]) -> CovariateModel | None:
    if "model/predictor_0_values" not in arrays:
        return None
    columns = {}
    for at, (name, predictor) in enumerate(spec.predictors.items()):
        values, cuts, coefficients = (arrays[f"model/predictor_{at}_{part}"] for part in PARTS)
        coding = (
            Coding.of_levels(len(predictor.levels)) if predictor.levels else Coding(values, cuts if len(cuts) else None)
        )
        columns[name] = Conditional(coding, coefficients)
    size = 1 + sum(len(x.coding.features) for x in columns.values())
    for coding, coefficients in columns.values():
        if coefficients.shape != (len(coding) if coding.cuts is None else 2, size):
            raise ValueError("its model of the predictors doesn't fit its formula")
    return CovariateModel(columns)
