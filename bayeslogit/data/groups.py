"""Which group each row is in, and whether the groups can say how much they differ."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.data.row_block import RowBlock
from bayeslogit.data.sets import any_member, varies_within
from bayeslogit.data.spec import Spec, Varying
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.limits import MAX_EFFECTS, MAX_GROUPS

type Codes = NDArray[np.intp]

ALIASED = 1e-9  # a column's part that the earlier ones lack, as a share of its size


def role(column: str) -> str:
    """The key of a grouping column's codes in a block's structure."""
    return f"group {column}"


def labels_of(cells: pd.Series, numbers: Codes) -> pd.Index:
    """What each code stands for, as it was first spelt."""
    distinct, firsts = np.unique(numbers, return_index=True)
    rows = np.zeros(distinct.max() + 1, np.intp)
    rows[distinct[distinct >= 0]] = firsts[distinct >= 0]
    labels = cells.iloc[rows].convert_dtypes()
    if isinstance(labels.dtype, pd.StringDtype) and labels.str.fullmatch(r"0|-?[1-9]\d{0,17}").all():
        labels = labels.astype("Int64")
    return pd.Index(labels.to_numpy(), name=cells.name)


def codes(block: RowBlock, by: Sequence[str]) -> Codes:
    """Each row's group, numbered from 0."""
    numbers = np.zeros(len(block), np.intp)
    for name in by:
        own = np.asarray(block.structure[role(name)], np.intp)
        numbers = pd.factorize(numbers * (own.max() + 1) + own)[0]
    return numbers


def are_nested(factors: Sequence[Codes]) -> bool:
    """Whether each factor's groups lie within those of the one before."""
    return not any(varies_within(inner, outer) for outer, inner in pairwise(factors))


def members(block: RowBlock, numbers: Codes, by: Sequence[str]) -> dict[str, Codes]:
    """Each group's code in each of the columns that make it."""
    any_row = any_member(numbers)
    return {name: np.asarray(block.structure[role(name)][any_row], np.intp) for name in by}


def fewest_first(spec: Spec, block: RowBlock) -> list[tuple[Codes, list[Varying]]]:
    """Each factor's codes, with its terms."""
    terms: dict[frozenset[str], list[Varying]] = {}
    for group in spec.groups:
        terms.setdefault(frozenset(group.term.by), []).append(group)
    return sorted(((codes(block, own[0].term.by), own) for own in terms.values()), key=lambda pair: pair[0].max())


def _check_factor(block: RowBlock, numbers: Codes, terms: Sequence[Varying]) -> None:
    name, count = terms[0].term.name, numbers.max() + 1
    if count > MAX_GROUPS:
        raise InputError(
            f"'{name}' has {count:,} groups, over the limit of {MAX_GROUPS:,}. Fit a sample of the groups."
        )
    if count == 1:
        raise InputError(
            f"Every row used is in one group of '{name}', so there is no spread to estimate. Leave it out."
        )
    if count == len(block) and (np.count_nonzero(block.counts, axis=1) == 1).all():
        raise InputError(
            f"Each group of '{name}' has only one row, so differences between groups can't be told from chance. After "
            "a bar, put a column whose values repeat. If it's a measurement, make it an ordinary term."
        )
    if twice := [column for column, n in Counter(c for group in terms for c in group.columns).items() if n > 1]:
        raise InputError(
            f"'{name}' has an effect for {listing(twice)} in two terms. (x | {name}) has an intercept too; "
            f"(0 + x | {name}) has none."
        )
    columns = {c: block.structure[x] for group in terms for c, x in zip(group.columns, group.labels, strict=True)}
    if fixed := [c for c, x in columns.items() if c != "Intercept" and not varies_within(numbers, x)]:
        raise InputError(
            f"'{fixed[0]}' never varies within a group of '{name}', so a group can't have a slope of its own for it. "
            "Keep it as an ordinary term, outside the brackets."
        )
    if len(columns) > 1:
        root = np.linalg.qr(np.column_stack(list(columns.values())), "r")
        if len(root) < len(columns) or (np.abs(np.diagonal(root)) <= ALIASED * np.linalg.norm(root, axis=0)).any():
            raise InputError(
                f"Of the effects of '{name}', for {listing(columns)}, some determine another. Leave one out."
            )


def _check_not_absorbed(spec: Spec, block: RowBlock, numbers: Codes, name: str) -> None:
    """Predictors of whole groups can have as many columns as there are groups, which leaves nothing to vary."""
    if (count := numbers.max() + 1) > len(spec.columns):
        return
    design = spec.design(block.values, len(block))
    of_groups = design[any_member(numbers)][:, [not varies_within(numbers, x) for x in design.T]]
    sizes = np.linalg.norm(of_groups, axis=0)
    if of_groups.size and np.linalg.matrix_rank(of_groups / np.where(sizes > 0, sizes, 1)) == count:
        raise InputError(
            f"The formula's ordinary terms already give each group of '{name}' its own coefficient, so there is no "
            "spread left to estimate. Keep those terms, or the group effects."
        )


def notices(spec: Spec) -> list[Notice]:
    fixed = {term.label for term in spec.terms}
    alone = dict.fromkeys(slope.label for group in spec.groups for slope in group.slopes if slope.label not in fixed)
    message = f"The slopes by group for {listing(alone)} are taken to average zero. Add each as an ordinary term too."
    return [Notice("slope_alone", message)] if alone else []


def check(spec: Spec, block: RowBlock) -> None:
    if (count := sum(len(group.columns) for group in spec.groups)) > MAX_EFFECTS:
        raise InputError(
            f"Each row would have {count} group effects, over the limit of {MAX_EFFECTS}. Use fewer slopes."
        )
    factors = fewest_first(spec, block)
    for numbers, terms in factors:
        _check_factor(block, numbers, terms)
        _check_not_absorbed(spec, block, numbers, terms[0].term.name)
    for (outer, (first, *_)), (inner, (second, *_)) in combinations(factors, 2):
        if outer.max() == inner.max() and are_nested([outer, inner]):
            a, b = first.term.name, second.term.name
            raise InputError(f"'{a}' and '{b}' make the same groups, so their spreads can't be told apart. Keep one.")
