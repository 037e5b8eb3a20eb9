"""A fit is a `Model`, an `Inference` for its MLE and perhaps another for its posterior, and any `TrainingData`."""

from bayeslogit.model.fitted import Covariates, Fitted, TrainingData, remembered
from bayeslogit.model.inference import Inference
from bayeslogit.model.model import Model

__all__ = ["Covariates", "Fitted", "Inference", "Model", "TrainingData", "remembered"]
