"""The models. A new family is one file, and its place in `FAMILIES`."""

from typing import Any

from bayeslogit.data import Spec
from bayeslogit.errors import InputError, unknown
from bayeslogit.families.conditional import Conditional
from bayeslogit.families.family import Family, Options, Problem, Ratios
from bayeslogit.families.grouped import GROUPED
from bayeslogit.families.lda import LDA
from bayeslogit.families.links import Cloglog, Probit
from bayeslogit.families.logistic import Logistic
from bayeslogit.families.ordinal import Ordinal
from bayeslogit.families.qda import QDA
from bayeslogit.families.softmax import Softmax

__all__ = [
    "FAMILIES",
    "AnyFamily",
    "AnyProblem",
    "Family",
    "Options",
    "Problem",
    "Ratios",
    "choose_family",
    "with_groups",
]

# Each family is given only the problems that it prepared, which a type can't say.
type AnyFamily = Family[Any]
type AnyProblem = Problem[Any]

FAMILIES: dict[str, AnyFamily] = {
    family.name: family
    for family in (Logistic(), Probit(), Cloglog(), Softmax(), Ordinal(), Conditional(), LDA(), QDA())
}
LINKS = {"logit": Logistic.name, "probit": Probit.name, "cloglog": Cloglog.name}


def choose_family(model: str, classes: int = 2, link: str = "logit", matched: bool = False) -> AnyFamily:
    """The family with this name, in any letter case. "auto" is the regression for so many classes."""
    name, link = str(model).lower(), str(link).lower()
    if name != "auto" and name not in FAMILIES:
        raise unknown("model", model, ["auto", *FAMILIES])
    if link not in LINKS:
        raise unknown("link", link, LINKS)
    if link == "logit" and matched and name in ("auto", Logistic.name):
        return FAMILIES[Conditional.name]
    if link == "logit":
        return FAMILIES[name if name != "auto" else Logistic.name if classes == 2 else Softmax.name]
    if name not in ("auto", Logistic.name, LINKS[link]):
        raise InputError(f"The {link} link is for a regression of two classes, and not for {FAMILIES[name].title}.")
    return FAMILIES[LINKS[link]]


def with_groups(family: AnyFamily, spec: Spec) -> AnyFamily:
    """The family with the formula's group effects, if it has any."""
    if not spec.groups:
        return family
    if family.name not in GROUPED:
        raise InputError(
            f"Group effects are for logistic and ordinal regression, and not for {family.title}. Name one class with "
            'event=, or use model="ordinal".'
        )
    return GROUPED[family.name](spec)
