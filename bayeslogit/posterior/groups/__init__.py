"""Sampling a regression with group effects, by sweeps of Metropolis moves. Each move leaves the posterior as it is.

In the terms of `likelihood.grouped_rows`, the state is θ = (b, L) and every group's z. Arrays lead with the chain.
"""
