"""The models. A new family is one file, and its place in `FAMILIES`."""

from typing import Any

from bayeslogit.errors import unknown
from bayeslogit.families.family import Family, Options, Problem, Ratios
from bayeslogit.families.lda import LDA
from bayeslogit.families.logistic import Logistic
from bayeslogit.families.qda import QDA
from bayeslogit.families.softmax import Softmax

__all__ = ["FAMILIES", "AnyFamily", "AnyProblem", "Family", "Options", "Problem", "Ratios", "choose_family"]

# Each family is given only the problems that it prepared, which a type can't say.
type AnyFamily = Family[Any]
type AnyProblem = Problem[Any]

FAMILIES: dict[str, AnyFamily] = {family.name: family for family in (Logistic(), Softmax(), LDA(), QDA())}


def choose_family(model: str, classes: int = 2) -> AnyFamily:
    """The family with this name, in any letter case. "auto" is the regression for so many classes."""
    name = str(model).lower()
    if name == "auto":
        name = Logistic.name if classes == 2 else Softmax.name
    if name not in FAMILIES:
        raise unknown("model", model, ["auto", *FAMILIES])
    return FAMILIES[name]
