"""What a formula's calls learn from the training rows, as sums over blocks. The unit is one trial."""

import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslogit.blocks import Array, Blocks
from bayeslogit.errors import InputError
from bayeslogit.tables import bases, labels
from bayeslogit.tables.expressions import Scope
from bayeslogit.tables.functions import settings
from bayeslogit.tables.limits import MAX_COLUMNS, SAMPLE_ROWS
from bayeslogit.tables.spec import Spec
from bayeslogit.tables.syntax import Node
from bayeslogit.tables.table import Piece


def subsample(pieces: Blocks[Piece], n_rows: int) -> Piece:
    """The same share of every block, drawn at random: at most SAMPLE_ROWS rows in all."""
    drawn = pieces.gather(partial(_draw, min(1.0, SAMPLE_ROWS / n_rows)))
    values = {name: np.concatenate([piece.values[name] for piece in drawn]) for name in drawn[0].values}
    return Piece(values, np.asfortranarray(np.concatenate([piece.counts for piece in drawn])))


def _draw(share: float, piece: Piece) -> Piece:
    rng = np.random.default_rng(zlib.crc32(piece.counts.tobytes()))  # the same draw whichever worker makes it
    return piece.take(np.sort(rng.choice(len(piece), int(share * len(piece)), replace=False)))


def learn(spec: Spec, pieces: Blocks[Piece], sample: Piece, reference: Mapping[str, object]) -> dict[str, tuple]:
    """The training values of every call in the spec that has some, inner calls first."""
    learnt: dict[str, tuple[Any, ...]] = {}
    scope = Scope({name: predictor.levels for name, predictor in spec.predictors.items()}, learnt)
    for factor in spec.factors:
        for call in factor.node.walk():
            if call.key in learnt or not scope.learns(call):
                continue
            argument = partial(_argument, scope, call)
            if call.value == "C":
                learnt[call.key] = _levels(call, pieces.map(argument), reference)
            elif call.value in ("bs", "cr"):
                learnt[call.key] = _knots(call, pieces.map(argument), *argument(sample))
            else:
                learnt[call.key] = _moments(call, pieces.map(argument).keep())
    return learnt


def check_defined(spec: Spec, pieces: Blocks[Piece]) -> None:
    if not all(factor.is_column for factor in spec.factors):
        pieces.gather(partial(_check_defined, spec))


def _check_defined(spec: Spec, piece: Piece) -> None:
    for factor in spec.factors:
        if not factor.is_column and (wrong := factor.undefined(piece.values)).any():
            raise _undefined(factor.scope, factor.node, piece, int(wrong.argmax()))


def _undefined(scope: Scope, node: Node, piece: Piece, at: int) -> InputError:
    numeric = [name for name in node.names() if scope.levels[name] is None]
    where = " and ".join(f"'{name}' is {piece.values[name][at]:.6g}" for name in numeric[:5])
    return InputError(
        f"'{node.label}' is undefined or infinite{f' where {where}' if where else ''}. "
        "Change the term, as in log(x + 1), or remove such rows."
    )


def _argument(scope: Scope, call: Node, piece: Piece) -> tuple[Array, Array]:
    x = scope.column(call.parts[0], piece.values)
    if not (finite := np.isfinite(x)).all():
        raise _undefined(scope, call.parts[0], piece, int(finite.argmin()))
    return x, piece.trials


type _Weighted = tuple[Array, Array]


def _distinct(block: _Weighted) -> Array:
    return pd.unique(block[0])[: MAX_COLUMNS + 1]


def _levels(call: Node, blocks: Blocks[_Weighted], reference: Mapping[str, object]) -> tuple[Any, ...]:
    levels = [labels.plain(x) for x in np.unique(np.concatenate(blocks.gather(_distinct))).tolist()]
    if not 2 <= len(levels) <= MAX_COLUMNS:
        found = "only one level" if len(levels) < 2 else f"over {MAX_COLUMNS:,} levels"
        raise InputError(f"'{call.label}' has {found}. Remove it from the formula.")
    chosen = reference.get(call.parts[0].label)
    return labels.led_by(
        0 if chosen is None else labels.find(chosen, levels, f"level of '{call.label}' called"), levels
    )


def _range(block: _Weighted) -> tuple[float, float]:
    return float(block[0].min(initial=np.inf)), float(block[0].max(initial=-np.inf))


def _span(blocks: Blocks[_Weighted]) -> tuple[float, float]:
    lows, highs = zip(*blocks.gather(_range), strict=True)
    return min(lows), max(highs)


def _too_few_values(call: Node) -> InputError:
    return InputError(
        f"'{call.parts[0].label}' has too few different values for '{call.label}'. Use a simpler term, or remove it."
    )


def _knots(call: Node, blocks: Blocks[_Weighted], x: Array, trials: Array) -> tuple[float, ...]:
    chosen, (low, high) = settings(call), _span(blocks)
    if chosen["knots"] is not None:
        if not bases.are_knots(knots := (low, *chosen["knots"], high)):
            raise InputError(f"The knots of '{call.label}' must lie within its values, {low:.6g} to {high:.6g}.")
        return knots
    probabilities = np.linspace(0, 1, chosen["width"] - chosen.get("degree", 1) + 2)[1:-1]
    knots = (low, *bases.weighted_quantiles(x, trials, probabilities).tolist(), high)
    if not bases.are_knots(knots):  # a common value has claimed several knots
        knots = (low, *np.quantile(np.unique(x), probabilities).tolist(), high)
    if not bases.are_knots(knots):
        raise _too_few_values(call)
    return knots


def _power_sum(centre: float, power: int, block: _Weighted) -> tuple[float, float]:
    x, trials = block
    with np.errstate(all="ignore"):
        return float(trials.sum()), float(trials @ (x - centre) ** power)


def _moments(call: Node, blocks: Blocks[_Weighted]) -> tuple[float, ...]:
    n_trials, total = blocks.total(partial(_power_sum, 0.0, 1))
    mean = total / n_trials
    if call.value in ("mean", "center") and np.isfinite(mean):
        return (mean,)
    low, high = _span(blocks)
    squares = blocks.total(partial(_power_sum, mean, 2))[1] if low < high else 0.0
    if not np.isfinite([mean, squares]).all():
        raise InputError(f"The values in '{call.label}' are too large to sum. Use larger units.")
    if n_trials <= 1:
        raise InputError(f"'{call.label}' needs weights that count trials, but they sum to {n_trials:.6g}.")
    sd = (squares / (n_trials - 1)) ** 0.5
    if call.value == "sd":
        return (sd,)
    if sd == 0:
        raise _too_few_values(call)
    return (mean, sd) if call.value == "scale" else _recurrence(call, blocks, mean, sd)


def _next_degree(
    mean: float, sd: float, shifts: Sequence[float], norms: Sequence[float], block: _Weighted
) -> tuple[float, float]:
    z = (block[0] - mean) / sd
    squares = block[1] * bases.monic_polynomials(z, shifts, norms)[-1] ** 2
    return float(squares.sum()), float(squares @ z)


def _recurrence(call: Node, blocks: Blocks[_Weighted], mean: float, sd: float) -> tuple[float, ...]:
    shifts: list[float] = []
    norms: list[float] = []
    for _ in range(settings(call)["degree"] + 1):
        norm, moment = blocks.total(partial(_next_degree, mean, sd, shifts, norms))
        if norms and not norm > 1e-16 * norms[-1]:  # only rounding error is left
            raise _too_few_values(call)
        shifts, norms = [*shifts, moment / norm], [*norms, norm]
    return (mean, sd, *shifts[:-1], *norms)
