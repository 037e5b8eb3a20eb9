"""Priors, samplers and their diagnostics. PyMC is imported only when a model is built or sampled."""
