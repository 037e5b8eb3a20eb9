"""Priors for a regression's coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError, unknown
from bayeslogit.estimation.profile_likelihood import Z95
from bayeslogit.posterior.prior_scales import PriorSpace
from bayeslogit.posterior.transport import Affine

type Tensor = Any  # PyTensor isn't imported until a model is built

SLOPE_SCALE, INTERCEPT_SCALE = 2.5, 5.0
# The most prior variance that the terms together give the log-odds across the rows. Thirty terms at 2.5 each would
# give 190, and so insist on probabilities near 0 and 1.
TOTAL_VARIANCE = 16.0
# Where PyMC's parameters would be misread in the order of its `.dist()`.
NAMED_PARAMETERS = {
    "Gamma": ("shape", "scale"),
    "Exponential": ("scale",),
    "HalfNormal": ("location", "scale"),
    "StudentT": ("nu", "location", "scale"),
}
UNIT = "per standard deviation of a numeric predictor, or between any two levels"


def _positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise InputError(f"The prior's {name} is {value!r}. Give a positive number.")


class Wording(NamedTuple):
    """How a family speaks of its coefficients. `centre` has a place for the scale of the intercept's prior."""

    slope: str = "log odds ratio"
    scale: str = "log-odds"
    centre: str = "The log-odds at the centre of the data is Normal(0, {:g})."


LOG_ODDS = Wording()


def _square(space: PriorSpace, root: Array) -> Array:
    """A root of the same covariance with no spare coordinates."""
    free = root[space.n_own :]  # the other parameters move only with these
    return root if root.shape[1] <= len(free) else root @ np.linalg.qr(free.T)[0]


def _scaled(space: PriorSpace, scale: Array | float, intercept: float = INTERCEPT_SCALE) -> Affine:
    return Affine(space.origin, _square(space, np.hstack([intercept * space.intercepts, scale * space.slopes])))


def _capped_scales(space: PriorSpace) -> Array:
    """Each term's standard deviation for one unit, such that none takes more than its share of TOTAL_VARIANCE."""
    shares = len(space.variances) * np.maximum(space.variances, 1e-300)
    return np.minimum(SLOPE_SCALE, np.sqrt(TOTAL_VARIANCE / shares))


def _named(space: PriorSpace, names: Iterable[str]) -> tuple[list[str], Array, Affine]:
    """Split the default prior into named coefficients, in the user's units, and the rest given those.

    Returns the name behind each such coefficient, their effect on the parameters, and the rest where they are zero.
    """
    spec, classes = space.spec, space.n_equations
    position = range(len(spec.columns))
    known = {term.label: position[term.columns] for term in spec.terms} | {c: [j] for j, c in enumerate(spec.columns)}
    owners: dict[int, str] = {}
    for name in names:
        if name not in known:
            raise unknown("coefficient or term", name, known)
        for j in known[name]:
            if not space.to_user[j].any():
                cause = "is aliased" if j >= spec.intercept else "isn't in this model"
                raise InputError(f"'{spec.columns[j]}' {cause}, so it can't have a prior. Leave it out of prior=.")
            if owners.setdefault(j, name) != name:
                raise InputError(f"'{spec.columns[j]}' has two priors, from '{owners[j]}' and '{name}'. Keep one.")
    root = Default().affine(space).root
    picks = np.kron(np.eye(classes), space.to_user[list(owners)])
    axes, triangle = linalg.qr((picks @ root).T)
    effect = root @ axes[:, : len(picks)] @ np.linalg.inv(triangle[: len(picks)]).T
    rest = Affine(space.origin - effect @ picks @ space.origin, root @ axes[:, len(picks) :])
    return list(owners.values()) * classes, effect, rest


def _standard(name: str, root: Array, scale: Tensor = 1.0) -> tuple[Tensor, Tensor]:
    """root @ (scale * z) for a new standard Normal z in the current model, and the log density of z."""
    import pymc as pm

    if not root.shape[1]:
        return np.zeros(len(root)), 0.0
    z = pm.Normal(name, shape=root.shape[1])
    return pm.math.dot(root, scale * z), -(z**2).sum() / 2


class Prior(ABC):
    """A prior on a regression's coefficients."""

    @abstractmethod
    def describe(self, words: Wording = LOG_ODDS) -> str:
        """The prior in a sentence or two."""

    @abstractmethod
    def build(self, space: PriorSpace) -> tuple[Tensor, Tensor]:
        """In the current PyMC model: the flat parameters, and the log density that power-scaling varies."""


class NormalPrior(Prior):
    """A multivariate Normal prior. The posterior then has one mode, and the fast routes apply."""

    @abstractmethod
    def affine(self, space: PriorSpace) -> Affine:
        """The prior's mean and a root of its covariance."""

    def build(self, space: PriorSpace) -> tuple[Tensor, Tensor]:
        affine = self.affine(space)
        deviation, density = _standard("standardised", affine.root)
        return affine.mean + deviation, density


@dataclass(frozen=True)
class Normal(NormalPrior):
    """One Normal prior for every slope, however many terms there are.

    Parameters
    ----------
    scale
        Its standard deviation, for a step of one standard deviation or between two levels.
    intercept
        That of the log-odds at the centre of the data.
    """

    scale: float = SLOPE_SCALE
    intercept: float = INTERCEPT_SCALE

    def __post_init__(self) -> None:
        _positive("scale", self.scale)
        _positive("intercept", self.intercept)

    def describe(self, words: Wording = LOG_ODDS) -> str:
        return f"Each {words.slope} is Normal(0, {self.scale:g}) {UNIT}. {words.centre.format(self.intercept)}"

    def affine(self, space: PriorSpace) -> Affine:
        return _scaled(space, self.scale, self.intercept)


@dataclass(frozen=True)
class Default(NormalPrior):
    """`Normal()`, narrowed so that none of T terms adds over 16 / T to the variance of the log-odds across the rows."""

    def describe(self, words: Wording = LOG_ODDS) -> str:
        return (
            f"Each {words.slope} is Normal(0, {SLOPE_SCALE:g}) {UNIT}, narrowed where need be so that none of the T "
            f"terms adds more than {TOTAL_VARIANCE:g} / T to the prior variance of the {words.scale} across the rows. "
            f"{words.centre.format(INTERCEPT_SCALE)}"
        )

    def affine(self, space: PriorSpace) -> Affine:
        return _scaled(space, _capped_scales(space)[space.term])


@dataclass(frozen=True)
class OddsRatio(NormalPrior):
    """What you know of some odds ratios. The others keep the default prior.

    Parameters
    ----------
    ranges
        By coefficient or term, the range that holds 95% of the prior, as in `{"smoke": (0.5, 4)}`.
    per
        The step that a range is for; by default, one unit.
    """

    ranges: Mapping[str, tuple[float, float]]
    per: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.ranges, Mapping) or not self.ranges:
            raise InputError('OddsRatio takes ranges by name, such as {"smoke": (0.5, 4)}.')
        for name, ends in self.ranges.items():
            pair = np.shape(ends) == (2,) and all(isinstance(end, Real) for end in ends)
            if not (pair and 0 < ends[0] < ends[1] < np.inf):
                raise InputError(f"The range for '{name}' is {ends!r}. Give two positive odds ratios, the lower first.")
        for name, step in self.per.items():
            if name not in self.ranges:
                raise unknown("range for", name, self.ranges)
            _positive(f"step for '{name}'", step)

    def describe(self, words: Wording = LOG_ODDS) -> str:
        stated = [
            f"{low:g} to {high:g} for {name}" + (f" per {self.per[name]:g}" if name in self.per else "")
            for name, (low, high) in self.ranges.items()
        ]
        return f"With 95% probability the odds ratio is {'; '.join(stated)}. Otherwise: {Default().describe(words)}"

    def affine(self, space: PriorSpace) -> Affine:
        names, effect, rest = _named(space, self.ranges)
        low, high = np.array([np.log(self.ranges[name]) / self.per.get(name, 1) for name in names]).T
        return Affine(rest.mean + effect @ (low + high) / 2, np.hstack([effect * (high - low) / (2 * Z95), rest.root]))


def _intercepts_root(space: PriorSpace) -> Array:
    return INTERCEPT_SCALE * _square(space, space.intercepts)


class Learnt(Prior):
    """Slopes whose scales are learnt."""

    @abstractmethod
    def scales(self, space: PriorSpace) -> tuple[Tensor, Tensor]:
        """Each slope's standard deviation, and the log density of the top level."""

    def unscaled(self, space: PriorSpace) -> Affine:
        """From the intercepts' standard Normal coordinates, and then the slopes themselves."""
        return Affine(space.origin, np.hstack([_intercepts_root(space), space.slopes]))

    def build(self, space: PriorSpace) -> tuple[Tensor, Tensor]:
        if not space.slopes.size:
            raise InputError(f"{type(self).__name__} shrinks slopes, and this model has none. Leave prior= out.")
        scales, top = self.scales(space)
        centre, of_centre = _standard("centre", _intercepts_root(space))
        slopes, of_slopes = _standard("standardised", space.slopes, scales)
        return space.origin + centre + slopes, top + of_centre + of_slopes


@dataclass(frozen=True)
class Ridge(Learnt):
    """Slopes share one Normal prior, whose standard deviation is learnt.

    Parameters
    ----------
    scale
        That of the half-Normal prior from which it's learnt.
    """

    scale: float = 1.0

    def __post_init__(self) -> None:
        _positive("scale", self.scale)

    def describe(self, words: Wording = LOG_ODDS) -> str:
        return f"Ridge: each {words.slope} is Normal(0, τ) {UNIT}, with τ learnt from a half-Normal({self.scale:g})."

    def scales(self, space: PriorSpace) -> tuple[Tensor, Tensor]:
        import pymc as pm

        scale = pm.HalfNormal("global_scale", self.scale)
        return scale, pm.logp(scale, scale)


@dataclass(frozen=True)
class Horseshoe(Learnt):
    """The regularised horseshoe, for a few large slopes among many.

    Parameters
    ----------
    expected
        A guess at how many are large; by default, a fifth.
    slab
        The standard deviation of the large ones.
    """

    expected: float | None = None
    slab: float = SLOPE_SCALE

    def __post_init__(self) -> None:
        _positive("slab", self.slab)
        if self.expected is not None:
            _positive("expected", self.expected)

    def describe(self, words: Wording = LOG_ODDS) -> str:
        count = "a fifth" if self.expected is None else f"{self.expected:g}"
        return (
            f"Regularised horseshoe: about {count} of the {words.slope}s are expected to be large, and those are "
            f"Normal(0, {self.slab:g}) {UNIT}. The rest are shrunk towards zero by scales learnt from the data."
        )

    def guess(self, space: PriorSpace) -> float:
        """The scale of the global scale's prior, by Piironen and Vehtari's rule."""
        count, trials = space.slopes.shape[1], space.totals.sum()
        expected = self.expected or count / 5
        if expected >= count:
            raise InputError(f"Horseshoe expects {expected:g} large slopes out of {count}. Expect fewer, or use Ridge.")
        rarest = space.totals.min() / trials
        return float(expected / (count - expected) / np.sqrt(trials * rarest * (1 - rarest)))

    def scales(self, space: PriorSpace) -> tuple[Tensor, Tensor]:
        import pymc as pm

        overall = pm.HalfCauchy("global_scale", self.guess(space))
        free = overall * pm.HalfCauchy("local_scale", 1, shape=space.slopes.shape[1])
        return (free**-2 + self.slab**-2) ** -0.5, pm.logp(overall, overall)


def _in_symbols(distribution: Tensor) -> str:
    """Such as Gamma(shape=2, scale=0.5). PyMC may hold other parameters than were typed, so they are named."""
    from bayeslogit.posterior.steps import uncompiled

    operation = distribution.owner.op
    name = getattr(operation, "_print_name", (str(operation),))[0]
    if not _is_random(distribution) or getattr(operation, "extended_signature", "") is None:  # as for Truncated
        return name
    given = operation.dist_params(distribution.owner)
    with uncompiled():
        texts = [_in_symbols(x) if _is_random(x) else ", ".join(map("{:.4g}".format, x.eval().flat)) for x in given]
    if name in NAMED_PARAMETERS:
        texts = [f"{word}={text}" for word, text in zip(NAMED_PARAMETERS[name], texts, strict=True)]
    return f"{name}({', '.join(texts)})" if texts else name


def _is_random(variable: Tensor) -> bool:
    return variable.owner is not None and hasattr(variable.owner.op, "dist_params")


@dataclass(frozen=True)
class Distributions(Prior):
    """PyMC distributions from `.dist()`: one for every slope per unit, or some by name in the user's units."""

    given: Any

    def __post_init__(self) -> None:
        for distribution in self.given.values() if isinstance(self.given, Mapping) else [self.given]:
            if getattr(distribution, "owner", None) is None or distribution.ndim or "float" not in distribution.dtype:
                raise InputError(
                    f"prior= can't use {distribution!r}. Give one of bl.priors, a continuous scalar PyMC distribution "
                    "such as pm.StudentT.dist(nu=4, sigma=1), or a dict of those by coefficient."
                )

    def describe(self, words: Wording = LOG_ODDS) -> str:
        if isinstance(self.given, Mapping):
            stated = "; ".join(f"{name} is {_in_symbols(one)}" for name, one in self.given.items())
            return f"In the data's units, the coefficient of {stated}. Otherwise: {Default().describe(words)}"
        return f"Each {words.slope} is {_in_symbols(self.given)} {UNIT}. {words.centre.format(INTERCEPT_SCALE)}"

    def build(self, space: PriorSpace) -> tuple[Tensor, Tensor]:
        import pymc as pm
        from pymc.distributions.shape_utils import change_dist_size

        if isinstance(self.given, Mapping):
            names, effect, rest = _named(space, self.given)
            parts = [(one, effect[:, np.array(names) == name]) for name, one in self.given.items()]
        else:
            parts = [(self.given, space.slopes)]
            rest = Affine(space.origin, _intercepts_root(space))
        coefficients, density = _standard("standardised", rest.root)
        for i, (distribution, root) in enumerate(parts):
            variable = pm.modelcontext(None).register_rv(change_dist_size(distribution, root.shape[1]), f"given_{i}")
            coefficients, density = (
                coefficients + pm.math.dot(root, variable),
                density + pm.logp(variable, variable).sum(),
            )
        return rest.mean + coefficients, density


type GivenPrior = Prior | Tensor | Mapping[str, Tensor] | None


def as_prior(prior: GivenPrior) -> Prior:
    """What `prior=` means for a regression."""
    if prior is None or (isinstance(prior, Mapping) and not prior):
        return Default()
    return prior if isinstance(prior, Prior) else Distributions(prior)
