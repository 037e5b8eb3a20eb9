"""Showing each of a formula's functions the training rows, and checking that every term has a value in them."""

import zlib
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from bayeslogit.blocks import Blocks
from bayeslogit.data.outcome import scope_of
from bayeslogit.data.predictors import Predictor
from bayeslogit.data.row_block import RowBlock
from bayeslogit.data.spec import Spec
from bayeslogit.errors import InputError
from bayeslogit.formula.functions import State
from bayeslogit.formula.scope import Scope
from bayeslogit.formula.syntax import Node
from bayeslogit.formula.training import Training, Weighted
from bayeslogit.labels import Label
from bayeslogit.limits import SAMPLE_ROWS


def sample_of(blocks: Blocks[RowBlock], n_rows: int) -> RowBlock:
    """In memory, every row. On Dask, the same share of every block at random: at most SAMPLE_ROWS rows in all."""
    if not blocks.remote:
        return blocks.parts[0]
    return RowBlock.joined(blocks.gather(partial(_draw, min(1.0, SAMPLE_ROWS / n_rows))))


def _draw(share: float, block: RowBlock) -> RowBlock:
    rng = np.random.default_rng(zlib.crc32(block.counts.tobytes()))  # the same draw whichever worker makes it
    return block.take(np.sort(rng.choice(len(block), int(share * len(block)), replace=False)))


def learn(
    factors: Sequence[Node],
    columns: Mapping[str, Predictor],
    blocks: Blocks[RowBlock],
    sample: RowBlock,
    reference: Mapping[str, Label],
) -> dict[str, State]:
    """The training values of every call that has some, inner calls first."""
    learnt: dict[str, State] = {}
    scope = scope_of(columns, learnt)
    for factor in factors:
        scope.check(factor)
        for call in (call for call in scope.learners(factor) if call.key not in learnt):
            function = scope.function(call)
            argument = partial(_argument, scope, function.arguments[0])
            rows = Training(blocks.map(argument).keep(), argument(sample), reference.get(function.arguments[0].label))
            learnt[call.key] = function.learn(rows)
    return learnt


def _argument(scope: Scope, node: Node, block: RowBlock) -> Weighted:
    block = block.having(*node.names())
    x = scope.numbers(node, block.values)
    if not (finite := np.isfinite(x)).all():
        raise undefined(scope, node, block, int(finite.argmin()))
    return x, block.trials


def check_defined(spec: Spec, blocks: Blocks[RowBlock]) -> None:
    if not all(factor.is_column for factor in (*spec.factors, *spec.offsets)):
        blocks.gather(partial(_check_defined, spec))


def _check_defined(spec: Spec, block: RowBlock) -> None:
    for factor in (factor for factor in (*spec.factors, *spec.offsets) if not factor.is_column):
        if (wrong := factor.undefined((known := block.having(*factor.predictors)).values)).any():
            raise undefined(factor.scope, factor.node, known, int(wrong.argmax()))


def undefined(scope: Scope, node: Node, block: RowBlock, at: int) -> InputError:
    numeric = [name for name in node.names() if scope.columns[name] is None]
    where = " and ".join(f"'{name}' is {block.values[name][at]:.6g}" for name in numeric[:5])
    has_bands = any(inner.kind == "call" and inner.value == "cut" for inner in node.walk())
    remedy = "Widen the breaks, as with -Inf and Inf" if has_bands else "Change the term, as in log(x + 1)"
    return InputError(
        f"'{node.label}' is undefined or infinite{f' where {where}' if where else ''}. {remedy}, or remove such rows."
    )
