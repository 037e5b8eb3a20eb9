"""How well a model predicts: metrics, LOO, cross-validation and the KNN baseline."""
