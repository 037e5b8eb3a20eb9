"""Filling gaps in the predictors so as to agree with the model (Bartlett, Seaman, White and Carpenter, 2015).

A gap is drawn in proportion to

    p(its value | the other predictors) × p(the outcome | all the predictors) × p(auxiliary columns | all of those)

The middle factor is the model itself, so its interactions, curves and groups shape the imputations.

    codings -> regressions -> filler, with kernels -> chains -> estimates        covariates: the gaps of new rows
"""
