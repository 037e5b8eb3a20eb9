"""The functions that a formula may call. To add one, write a subclass of `Function` in any of these modules."""

from bayeslogit.formula.functions import arithmetic, curves, factors
from bayeslogit.formula.functions.base import Form, Function, Request, State, function, walk

__all__ = ["Form", "Function", "Request", "State", "arithmetic", "curves", "factors", "function", "walk"]
