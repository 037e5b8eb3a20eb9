"""The models. A new family is one file, and its place in `FAMILIES`."""

from typing import Any

from bayeslogit.errors import unknown
from bayeslogit.families.family import Family, Options, Problem
from bayeslogit.families.lda import LDA
from bayeslogit.families.logistic import Logistic
from bayeslogit.families.qda import QDA
from bayeslogit.families.softmax import Softmax

__all__ = ["FAMILIES", "Family", "Options", "Problem", "choose_family"]

FAMILIES: dict[str, Family[Any]] = {family.name: family for family in (Logistic(), Softmax(), LDA(), QDA())}


def choose_family(model: object, classes: int = 2) -> Family[Any]:
    """The family with this name, in any letter case. "auto" is the regression for so many classes."""
    name = str(model).lower()
    if name == "auto":
        name = Logistic.name if classes == 2 else Softmax.name
    if name not in FAMILIES:
        raise unknown("model", model, ["auto", *FAMILIES])
    return FAMILIES[name]
