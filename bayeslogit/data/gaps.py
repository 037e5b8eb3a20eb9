"""Which gaps are to be imputed, and rows that have been completed in several ways."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bayeslogit.data.row_block import RowBlock, is_gap
from bayeslogit.data.spec import Spec
from bayeslogit.errors import InputError, listing, unknown
from bayeslogit.formula.terms import Formula

type Snap = Callable[[str, NDArray[np.number]], NDArray[np.number]]

CHOICES = ("drop", "impute")
TRIES = 500  # at random values for which every term is defined


def auxiliary_columns(missing: str, auxiliary: Sequence[str] | str | None, taken: Collection[str]) -> tuple[str, ...]:
    """With both options checked. `taken` are the columns that have another use."""
    if not isinstance(missing, str) or missing not in CHOICES:
        raise unknown("choice for missing= called", missing, CHOICES)
    names = [] if auxiliary is None else [auxiliary] if isinstance(auxiliary, str) else auxiliary
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise InputError('auxiliary= lists the names of columns, as in ["waist", "income"].')
    if len(names) and missing != "impute":
        raise InputError('Auxiliary columns only help to impute. Pass missing="impute", or leave them out.')
    if twice := [name for name in names if name in taken]:
        raise InputError(f"{listing(twice)} is in the model already, so imputing uses it. Leave it out of auxiliary=.")
    return tuple(dict.fromkeys(names))


def fillable(formula: Formula) -> frozenset[str]:
    """An offset is no predictor: its effect is assumed, and not estimated."""
    return frozenset(formula.predictors) - {name for node in formula.offsets for name in node.names()}


def filled_at_random(spec: Spec, block: RowBlock, snap: Snap | None = None) -> RowBlock:
    """With each gap taken from a known value of its column. It's only a start, or a stand-in for checks of shape.

    `snap` takes a column's name and those values to the ones that may be used.
    """
    gaps = {name: found for name, x in block.values.items() if (found := is_gap(x)).any()}
    values, rng = {name: block.values[name].copy() for name in gaps}, np.random.default_rng(0)
    wrong = np.ones(len(block), bool)
    filled, factors = block.with_values(values), [x for x in spec.factors if gaps.keys() & x.predictors]
    for _ in range(TRIES):
        for name, x in values.items():
            taken = rng.choice(x[~gaps[name]], np.count_nonzero(gaps[name] & wrong))
            x[gaps[name] & wrong] = snap(name, taken) if snap else taken
        undefined = {factor.label: factor.undefined(filled.values) for factor in factors}
        if not (wrong := np.any([*undefined.values(), np.zeros(len(block), bool)], axis=0)).any():
            return filled
    label = next(label for label, rows in undefined.items() if rows.any())
    raise InputError(f"In some rows with gaps, no plausible value makes '{label}' defined. Change the term.")


def stacked(completions: Sequence[RowBlock], most_rows: int, most_copies: int = 20) -> RowBlock:
    """Rows to average over. One that differs between completions is there several times, each with a share of it."""
    first, *others = (completions[at] for at in evenly(len(completions), most_copies))
    differs = np.zeros(len(first), bool)
    for other in others:
        pairs = zip(*((*x.values.values(), *x.counts.T, *x.carried) for x in (first, other)), strict=True)
        differs |= np.any([ours != theirs for ours, theirs in pairs], axis=0)
    some = [first, *others][: 1 + max(most_rows - len(first), 0) // max(int(differs.sum()), 1)]
    copies = RowBlock.joined([block.take(differs) for block in some])
    return RowBlock.joined([first.take(~differs), replace(copies, counts=copies.counts / len(some))])


def evenly(count: int, most: int) -> list[int]:
    """At most so many of the positions up to `count`, at even steps."""
    return [count * i // min(most, count) for i in range(min(most, count))]
