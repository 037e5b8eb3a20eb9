"""Which group each row is in, and whether the groups can say how much they differ."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from bayeslogit.blocks import Array
from bayeslogit.data.group_levels import Codes, GroupLevels
from bayeslogit.data.row_block import CLUSTER, RowBlock
from bayeslogit.data.sets import any_member, varies_within
from bayeslogit.data.spec import Spec, Varying
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.limits import MAX_EFFECTS, MAX_GROUPS

ALIASED = 1e-9  # a column's part that the earlier ones lack, as a share of its size
FAR_FROM_ZERO = 8  # standard deviations


def role(name: str) -> str:
    """The key of the groups' numbers in a block's structure."""
    return f"group {name}"


def labels_of(cells: pd.Series, numbers: Codes) -> pd.Index:
    """What each code stands for, as it was first spelt."""
    distinct, firsts = np.unique(numbers, return_index=True)
    rows = np.zeros(distinct.max() + 1, np.intp)
    rows[distinct[distinct >= 0]] = firsts[distinct >= 0]
    labels = cells.iloc[rows]
    labels = labels.astype(str) if labels.dtype.kind == "M" else labels.convert_dtypes()
    if isinstance(labels.dtype, pd.StringDtype) and labels.str.fullmatch(r"0|-?[1-9]\d{0,17}").all():
        labels = labels.astype("Int64")
    return pd.Index(labels.to_numpy(), name=cells.name)


def numbered(spec: Spec, block: RowBlock, labels: Mapping[str, pd.Index]) -> tuple[Spec, RowBlock]:
    """From each column's codes, and the labels of those, to each factor's groups."""
    structure, levels = {}, {}
    # A weight that isn't whole counts no people.
    members = np.ones(len(block)) if (block.counts % 1).any() else block.trials
    for term in {group.term.name: group.term for group in spec.groups}.values():
        own, numbers = [np.asarray(block.structure[role(name)], np.intp) for name in term.by], np.zeros(1, np.intp)
        for column in own:
            numbers = pd.factorize(numbers * (column.max() + 1) + column)[0]
        member = any_member(numbers)
        names = pd.DataFrame({name: labels[name][column[member]] for name, column in zip(term.by, own, strict=True)})
        structure[role(term.name)], levels[term.name] = numbers, GroupLevels(names, np.bincount(numbers, members))
    return replace(spec, levels=levels), replace(block, structure=structure)


def codes(block: RowBlock, name: str) -> Codes:
    """Each row's group among those in the block, numbered from 0. A row with a gap is a group of its own."""
    numbers = np.asarray(block.structure[role(name)], np.intp)
    return pd.factorize(np.where(numbers < 0, -1 - np.arange(len(block)), numbers))[0]


def places(spec: Spec, block: RowBlock) -> Codes:
    """Of each row's effects among all the groups', shape (rows, effects); or -1 where its group isn't known."""
    found = []
    for group, own in zip(spec.groups, spec.effect_places, strict=True):
        numbers = np.asarray(block.structure.get(role(group.term.name), np.full(len(block), -1)), np.intp)
        found.append(np.full((len(block), own.shape[1]), -1))
        known = (numbers >= 0) & (numbers < len(own))
        found[-1][known] = own[numbers[known]]
    return np.hstack(found)


def as_new(block: RowBlock, names: Collection[str]) -> RowBlock:
    """The same rows, as if their groups of these factors had never been seen."""
    hidden = set(map(role, names))
    return replace(block, structure={key: x for key, x in block.structure.items() if key not in hidden})


def are_nested(factors: Sequence[Codes]) -> bool:
    """Whether each factor's groups lie within those of the one before."""
    return not any(varies_within(inner, outer) for outer, inner in pairwise(factors))


def outer_factors(spec: Spec, block: RowBlock) -> dict[str, list[str]]:
    """For each factor, those that its groups lie within: itself among them."""
    numbers = {name: codes(block, name) for name in spec.levels}
    return {
        name: [other for other, outer in numbers.items() if other == name or are_nested([outer, own])]
        for name, own in numbers.items()
    }


def fewest_first(spec: Spec, block: RowBlock) -> list[tuple[Codes, list[Varying]]]:
    """Each factor's codes, with its terms."""
    terms: dict[frozenset[str], list[Varying]] = {}
    for group in spec.groups:
        terms.setdefault(frozenset(group.term.by), []).append(group)
    return sorted(((codes(block, own[0].term.name), own) for own in terms.values()), key=lambda pair: pair[0].max())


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
    columns = {
        c: x for group in terms for c, x in zip(group.columns, group.design(block.values, len(block)).T, strict=True)
    }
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


def effect_on_mean(units: Codes, values: Array, trials: Array) -> float:
    """The variance of a mean, from its groups' totals, over that from independent observations."""
    away, count = values - np.average(values, weights=trials), np.count_nonzero(np.bincount(units))
    together, apart = (np.bincount(units, trials * away) ** 2).sum() * count / max(int(count) - 1, 1), trials @ away**2
    return max(1.0, float(together / apart)) if apart > 0 else 1.0


def design_effect(spec: Spec, block: RowBlock, x: Array) -> float:
    """That of a survey's clusters, or the largest of the factors'."""
    factors = [block.clusters] if CLUSTER in block.structure else [codes(block, factor) for factor in spec.levels]
    return max((effect_on_mean(units, x, block.trials) for units in factors), default=1.0)


def effect_on_predictor(spec: Spec, block: RowBlock, name: str) -> float:
    """A categorical one's is that of its commonest level's share."""
    x = block.values[name]
    return design_effect(
        spec, block, np.asarray(x == np.bincount(x).argmax() if spec.predictors[name].levels else x, float)
    )


def describes_groups(spec: Spec, block: RowBlock, name: str) -> bool:
    """Whether a predictor never varies within the groups of some factor."""
    return any(not varies_within(codes(block, factor), block.values[name]) for factor in spec.levels)


def notices(spec: Spec, block: RowBlock) -> Iterator[Notice]:
    fixed = {term.label for term in spec.terms}
    if alone := dict.fromkeys(x.label for group in spec.groups for x in group.slopes if x.label not in fixed):
        message = f"The slopes by group for {listing(alone)} are taken to average zero. Add each as an ordinary term."
        yield Notice("slope_alone", message)
    far = dict.fromkeys(
        column
        for group in spec.groups
        if group.slopes
        for column, x in zip(group.columns, group.design(block.values, len(block)).T, strict=True)
        if column != "Intercept" and abs(x.mean()) > FAR_FROM_ZERO * x.std()
    )
    if far:
        yield Notice(
            "uncentred_slope",
            f"Zero is far from any value of {listing(far)}, yet that is where the spread of the groups' intercepts is "
            "stated, and where || takes it to be unrelated to their slopes. Subtract a typical value from the column.",
        )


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
