"""How well a model predicts and fits: metrics, LOO, cross-validation, checks and the KNN baseline."""
