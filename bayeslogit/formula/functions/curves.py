"""Polynomials and splines: functions that give several columns. Splines go on as straight lines past their ends."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError
from bayeslogit.formula.functions.arithmetic import mean_and_sd
from bayeslogit.formula.functions.base import Column, Form, Function, State
from bayeslogit.formula.functions.settings import NUMBERS, flag, whole
from bayeslogit.formula.training import Training, Weighted
from bayeslogit.limits import MAX_COLUMNS, MAX_DEGREE

if TYPE_CHECKING:
    from scipy.interpolate import BSpline, CubicSpline


class Basis(Function):
    is_basis = True

    def form(self, forms: list[Form]) -> Form:
        return forms[0] if self.width == 1 else forms[0].bent()


def _monic_polynomials(z: Array, shifts: Sequence[float], norms: Sequence[float]) -> list[Array]:
    """Orthogonal polynomials of degree 0 to len(shifts), by the three-term recurrence that R's poly() uses."""
    columns = [np.ones_like(z)]
    for k, shift in enumerate(shifts):
        columns.append((z - shift) * columns[k] - (norms[k] / norms[k - 1] * columns[k - 1] if k else 0))
    return columns


def _next_degree(
    mean: float, sd: float, shifts: Sequence[float], norms: Sequence[float], block: Weighted
) -> tuple[float, float]:
    z = (block[0] - mean) / sd
    squares = block[1] * _monic_polynomials(z, shifts, norms)[-1] ** 2
    return float(squares.sum()), float(squares @ z)


class Polynomial(Basis):
    """The state is the mean and sd, then one shift for each degree, then the squared norms from degree 0."""

    names = ("poly",)
    learnt_in_words = "orthogonal, from the mean, SD, shifts and squared norms {}"
    takes: ClassVar = {"degree": whole(MAX_DEGREE, 1), "raw": flag(False)}

    @property
    def width(self) -> int:
        return self.settings["degree"]

    @property
    def learns(self) -> bool:
        return not self.settings["raw"]

    def learn(self, rows: Training) -> State:
        mean, sd = mean_and_sd(self, rows)
        if sd == 0:
            raise self.too_few_values()
        shifts: list[float] = []
        norms: list[float] = []
        for _ in range(self.width + 1):
            norm, moment = rows.blocks.total(partial(_next_degree, mean, sd, shifts, norms))
            if norms and not norm > 1e-16 * norms[-1]:  # only rounding error is left
                raise self.too_few_values()
            shifts, norms = [*shifts, moment / norm], [*norms, norm]
        return (mean, sd, *shifts[:-1], *norms)

    def is_sound(self) -> bool:
        return self.state_is(2 * self.width + 3) and min(self.state[1], *self.state[self.width + 2 :]) > 0

    def apply(self, *arguments: Column) -> Column:
        if self.settings["raw"]:
            return arguments[0][:, None] ** np.arange(1, self.width + 1)
        mean, sd, *rest = map(float, self.state)
        shifts, norms = rest[: self.width], rest[self.width :]
        return (
            np.array(_monic_polynomials((arguments[0] - mean) / sd, shifts, norms)[1:]) / np.sqrt(norms[1:])[:, None]
        ).T


def _are_knots(knots: Sequence[float]) -> bool:
    """Whether they rise, by steps that aren't lost to rounding."""
    with np.errstate(all="ignore"):
        steps = np.diff(np.array(knots, float))
        return bool((steps > 0).all() and (steps / steps.sum() > 1e-12).all())


class Spline(Basis):
    """The state is the knots, with the boundary at each end."""

    learnt_in_words = "knots at {}, of which the first and last are the boundary"
    takes: ClassVar = {"df": whole(MAX_COLUMNS), "knots": NUMBERS, "Boundary.knots": NUMBERS}

    def on(self, knots: Array) -> "BSpline | CubicSpline":
        """The columns, as a spline from 0 to 1."""
        raise NotImplementedError

    @property
    def plain_width(self) -> int:
        """With no inner knot."""
        return self.settings.get("degree", 1)

    @property
    def width(self) -> int:
        return self.settings["df"] or self.plain_width + len(self.settings["knots"] or ())

    def check(self) -> None:
        df, knots, boundary = (self.settings[name] for name in ("df", "knots", "Boundary.knots"))
        if (df is not None and knots is not None) or (
            self.plain_width == 1 and df is None and knots is None and self.name != "bs"
        ):
            raise InputError(f"'{self.node.label}' needs either df or knots, as in {self.name}(x, df=4).")
        if self.width < self.plain_width:
            raise InputError(f"In '{self.node.label}', df must be at least the degree, {self.plain_width}.")
        if boundary is not None and len(boundary) != 2:
            raise InputError(f"In '{self.node.label}', Boundary.knots must be two numbers.")

    def learn(self, rows: Training) -> State:
        low, high = self.settings["Boundary.knots"] or rows.span()
        if self.settings["knots"] is not None:
            if not _are_knots(knots := (low, *self.settings["knots"], high)):
                raise InputError(
                    f"The knots of '{self.node.label}' must lie within its values, {low:.6g} to {high:.6g}."
                )
            return knots
        probabilities, (x, trials) = np.linspace(0, 1, self.width - self.plain_width + 2)[1:-1], rows.sample
        if not (inside := (x >= low) & (x <= high)).any():
            raise self.too_few_values()
        knots = (low, *replace(rows, sample=(x[inside], trials[inside])).quantiles(probabilities), high)
        if not _are_knots(knots):  # a common value has claimed several knots
            knots = (low, *np.quantile(np.unique(x[inside]), probabilities).tolist(), high)
        if not _are_knots(knots):
            raise self.too_few_values()
        return knots

    def is_sound(self) -> bool:
        return self.state_is(self.width - self.plain_width + 2) and _are_knots(self.state)

    def apply(self, *arguments: Column) -> Column:
        knots = np.array(self.state, float)
        z, spline = (arguments[0] - knots[0]) / np.ptp(knots), self.on((knots - knots[0]) / np.ptp(knots))
        inside = np.clip(z, 0, 1)
        basis, beyond = spline(inside), z != inside
        basis[beyond] += (z - inside)[beyond, None] * spline(inside[beyond], 1)
        return basis


def _b_splines(knots: Array, degree: int, combination: Array | None = None) -> "BSpline":
    """All but the first, which is left to the intercept; or combinations of those."""
    from scipy.interpolate import BSpline

    columns = np.eye(len(knots) + degree - 1)[:, 1:]
    return BSpline(
        np.pad(knots, degree, mode="edge"), columns if combination is None else columns @ combination, degree
    )


class BSplines(Spline):
    """R's bs()."""

    names = ("bs",)
    takes: ClassVar = {
        "df": whole(MAX_COLUMNS),
        "knots": NUMBERS,
        "degree": whole(MAX_DEGREE, 3),
        "Boundary.knots": NUMBERS,
    }

    def on(self, knots: Array) -> "BSpline":
        return _b_splines(knots, self.settings["degree"])


class NaturalSplines(Spline):
    """R's ns(): the combinations of cubic B-splines that have no curvature at the boundary."""

    names = ("ns",)

    def on(self, knots: Array) -> "BSpline":
        curvature = _b_splines(knots, 3)([0, 1], 2)
        return _b_splines(knots, 3, np.linalg.qr(curvature.T, mode="complete")[0][:, 2:])


class CardinalSplines(Spline):
    """The same curves, as columns that are each 1 at one knot and 0 at the others."""

    names = ("cr",)

    def on(self, knots: Array) -> "CubicSpline":
        from scipy.interpolate import CubicSpline

        return CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")


class RestrictedCubicSplines(Basis):
    """Harrell's rcs(x, number of knots) or rcs(x, knots): x, then truncated cubics that are straight at both ends."""

    names = ("rcs",)
    learnt_in_words = "knots at {}"
    takes: ClassVar = {"parms": NUMBERS._replace(default=(5.0,))}

    @property
    def width(self) -> int:
        given = self.settings["parms"]
        return (int(given[0]) if len(given) == 1 else len(given)) - 1

    def check(self) -> None:
        given = self.settings["parms"]
        if not (np.isfinite(given).all() and (len(given) > 1 or given[0] % 1 == 0) and 2 <= self.width <= MAX_DEGREE):
            raise InputError(f"'{self.node.label}' needs from 3 to {MAX_DEGREE + 1} knots: their number, or c(...).")

    def learn(self, rows: Training) -> State:
        if len(given := self.settings["parms"]) > 1:
            return given
        outer = 0.1 if self.width == 2 else 0.05 if self.width < 6 else 0.025
        probabilities = np.linspace(outer, 1 - outer, self.width + 1)
        knots, x = rows.quantiles(probabilities), np.sort(rows.sample[0])
        if 10 < rows.sample[1].sum() == len(x) < 100 and _are_knots(ends := [x[4], *knots[1:-1], x[-5]]):
            knots = [float(knot) for knot in ends]  # as rms does with few rows
        if not _are_knots(knots):
            knots = np.quantile(np.unique(x), probabilities).tolist()
        if not _are_knots(knots):
            raise self.too_few_values()
        return tuple(knots)

    def is_sound(self) -> bool:
        return self.state_is(self.width + 1) and _are_knots(self.state)

    def apply(self, *arguments: Column) -> Column:
        knots = np.array(self.state, float)
        cubes = np.maximum(arguments[0][:, None] - knots, 0) ** 3 / np.ptp(knots) ** 2
        inner, (before, last) = knots[:-2], knots[-2:]
        ends = (cubes[:, -1:] * (before - inner) - cubes[:, -2:-1] * (last - inner)) / (last - before)
        return np.column_stack([arguments[0], cubes[:, :-2] + ends])
