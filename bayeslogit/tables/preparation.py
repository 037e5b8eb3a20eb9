"""Data and a formula become a table. The same passes over blocks serve memory and Dask."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from bayeslogit.blocks import Blocks
from bayeslogit.errors import InputError, Notice, listing, unknown
from bayeslogit.tables import cleaning, kinds, labels, learning
from bayeslogit.tables.cells import Missing
from bayeslogit.tables.cleaning import Roles, Tally
from bayeslogit.tables.expressions import is_call
from bayeslogit.tables.formula import Formula, expand, named_columns
from bayeslogit.tables.labels import Label
from bayeslogit.tables.limits import MAX_COLUMNS
from bayeslogit.tables.outcome import Outcome, choose_classes
from bayeslogit.tables.sources import Source, open_source
from bayeslogit.tables.spec import Predictor, build
from bayeslogit.tables.syntax import quoted
from bayeslogit.tables.table import Piece, Table, cut


def prepare(
    formula: str,
    data: object,
    *,
    event: object = None,
    reference: Mapping[str, object] | None = None,
    trials: str | None = None,
    weights: str | None = None,
    na_values: Iterable[object] | str | None = None,
) -> Table:
    """The rows that the formula can use, as arrays, with the spec that codes new rows in the same way."""
    named = named_columns(formula)
    counting = _counting_columns(named[0], trials, weights)
    source = open_source(data, [*named, *counting])
    parsed = expand(formula, [name for name in source.names if name not in (named[0], *counting)])
    references = _references(reference, parsed)
    names = tuple(dict.fromkeys([parsed.outcome, *counting, *parsed.predictors]))
    missing = Missing(_tokens(na_values), source.from_file)
    roles = Roles(parsed.outcome, trials, weights, names, *_wrapped_in_c(parsed), missing)

    rows, notices = source.blocks(names, missing)
    blocks = rows.map(partial(cleaning.read_columns, roles)).keep()
    decimals = _numeric_texts(blocks, roles, source, notices)
    cleaned = blocks.map(partial(cleaning.clean, roles, decimals)).keep()
    tallies = cleaned.gather(attrgetter("tally"))
    n_read, n_rows = sum(tally.n_read for tally in tallies), sum(tally.n_rows for tally in tallies)
    dropped = {name: n for name in names if (n := sum(tally.dropped.get(name, 0) for tally in tallies))}
    notices += _row_notices(tallies, roles, dropped)
    tallies = [tally for tally in tallies if tally.n_rows]

    outcome = _outcome(tallies, roles, event, references.get(parsed.outcome), notices)
    swept = set(parsed.predictors) - set(named)
    predictors = {
        name: _predictor(name, tallies, roles, references, name in swept, notices) for name in parsed.predictors
    }
    notices += kinds.identifier_notices([name for name, x in predictors.items() if name in swept and not x.levels])
    decimal = source.marks.decimal or next(iter(decimals.values()), None)
    spec = build(parsed, outcome, predictors, {}, missing.given, decimal)

    pieces = cleaned.map(partial(cleaning.to_piece, outcome, predictors)).keep()
    sample = learning.subsample(pieces, n_rows) if pieces.remote else pieces.parts[0]
    if learnt := learning.learn(spec, pieces, sample, references):
        spec = build(parsed, outcome, predictors, learnt, missing.given, decimal)
    if not pieces.remote:
        pieces = cut(sample, len(spec.columns))
    learning.check_defined(spec, pieces)
    totals = pieces.total(_class_totals) if pieces.remote else _class_totals(sample)
    return Table(spec, pieces, sample, n_rows, n_read, dropped, totals, tuple(notices), source.name)


def _class_totals(piece: Piece) -> Any:
    return piece.counts.sum(axis=0)


def _counting_columns(outcome: str, trials: object, weights: object) -> list[str]:
    names = [outcome]
    for option, name in (("trials", trials), ("weights", weights)):
        if name is None:
            continue
        if not isinstance(name, str) or not name:
            raise InputError(f"{option}= takes the name of a column, not {type(name).__name__}. Add one to the data.")
        if name in names:
            raise InputError(f"{option}= names '{name}', which is already the outcome or the trials. Name another.")
        names.append(name)
    return names[1:]


def _tokens(na_values: object) -> tuple[str, ...] | None:
    if na_values is None:
        return None
    if isinstance(na_values, Mapping):
        raise InputError("na_values takes one list of tokens for all columns, as in na_values=['?', 'NA'].")
    listed = na_values if isinstance(na_values, Iterable) and not isinstance(na_values, str) else [na_values]
    return tuple(labels.tidy(str(labels.plain(token))) for token in listed)


def _references(reference: object, formula: Formula) -> dict[str, object]:
    if reference is None:
        return {}
    if not isinstance(reference, Mapping):
        raise InputError(f"reference= maps columns to levels, as in {{'race': 'white'}}, so it can't be {reference!r}.")
    known = {name: name for name in (formula.outcome, *formula.predictors)}
    in_c = {f.label: f.parts[0].label for f in formula.factors if is_call(f, "C")}
    for name in reference:
        if name not in known and name not in in_c:
            raise unknown("column in the formula, for reference=, called", name, known)
    chosen = {known.get(name) or in_c[name]: level for name, level in reference.items()}
    return {name: level for name, level in chosen.items() if level is not None}


def _wrapped_in_c(formula: Formula) -> tuple[frozenset[str], frozenset[str]]:
    """The predictors that appear as C(name), and those that appear in no other way."""
    wrapped = {factor for factor in formula.factors if is_call(factor, "C") and factor.parts[0].kind == "name"}
    in_c = frozenset(factor.parts[0].value for factor in wrapped)
    return in_c, in_c - {name for factor in formula.factors if factor not in wrapped for name in factor.names()}


def _numeric_texts(blocks: Blocks[Any], roles: Roles, source: Source, notices: list[Notice]) -> dict[str, str]:
    """The text columns that hold numbers, with their decimal marks."""
    surveys = blocks.gather(cleaning.survey) if source.may_have_text(roles.names) else []
    decimals = {}
    for name in roles.names:
        if parts := [survey[name].cast(pa.large_string()) for survey in surveys if name in survey]:
            texts = pa.concat_arrays(parts).unique() if len(parts) > 1 else parts[0]
            decimal, said = kinds.decimal_if_numeric(
                name, texts, source.marks, roles.missing, as_levels=name in roles.only_in_c,
                counts=roles.holds_counts(name),
            )  # fmt: skip
            notices += said
            if decimal:
                decimals[name] = decimal
    return decimals


def _row_notices(tallies: Sequence[Tally], roles: Roles, dropped: Mapping[str, int]) -> list[Notice]:
    n_read, n_rows, n_incomplete = np.sum([(x.n_read, x.n_rows, x.n_incomplete) for x in tallies], axis=0).tolist()
    worst = sorted(dropped, key=lambda name: -dropped[name])
    by_column = ", ".join(f"'{name}' in {dropped[name]:,}" for name in worst[:12]) + (", ..." * (len(worst) > 12))
    if not n_read:
        raise InputError("The data has no rows.")
    if n_incomplete == n_read:
        raise InputError(
            f"None of the {n_read:,} rows is complete: values are missing for {by_column}. Fill the gaps, or leave a "
            f"predictor out, as in '- {quoted(worst[0])}'."
        )
    counting = " or ".join(f"'{name}'" for name in filter(None, (roles.trials, roles.weights)))
    if not n_rows:
        raise InputError(f"No row counts for anything: {counting} is 0 in all of them.")
    notices = []
    if n_incomplete:
        message = f"Dropped {n_incomplete:,} of {n_read:,} rows for missing values: {by_column}."
        notices.append(Notice("dropped_rows", message))
    if n_empty := n_read - n_incomplete - n_rows:
        notices.append(Notice("empty_rows", f"Left out {n_empty:,} of {n_read:,} rows, in which {counting} is 0."))
    for name in dropped if roles.missing.given is None else ():
        if tokens := sorted(set().union(*(tally.na_tokens.get(name, ()) for tally in tallies))):
            message = f"In '{name}', {listing(tokens)} was read as missing. If it's a level, pass na_values=['']."
            notices.append(Notice("na_values", message))
    if any(tally.fractional for tally in tallies):
        message = (
            f"The weights in '{roles.weights}' aren't whole numbers. They are treated as frequencies, "
            "so if they are survey weights, the intervals aren't valid."
        )
        notices.append(Notice("fractional_weights", message))
    return notices


def _levels(name: str, tallies: Sequence[Tally], roles: Roles, notices: list[Notice]) -> tuple[list[Label], bool]:
    """A column's levels in their default order, and whether it's a declared categorical."""
    trials: Counter[Label] = Counter()
    for tally in tallies:
        if name not in tally.labels:
            raise InputError(f"'{name}' holds numbers in some partitions and labels in others. Give it one type.")
        trials.update(tally.labels[name])
    orders = [tally.orders.get(name) for tally in tallies]
    # Partitions that each found their own categories have no order in common.
    levels, said = labels.merge(name, trials, orders[0] if all(order == orders[0] for order in orders) else None)
    notices += said
    if roles.missing.from_file and {labels.identity(level) for level in levels} == {"false", "true"}:
        levels = [labels.identity(level) == "true" for level in levels]  # a text file has no other way to write them
    return levels, orders[0] is not None


def _outcome(
    tallies: Sequence[Tally], roles: Roles, event: object, reference: object, notices: list[Notice]
) -> Outcome:
    name, n_trials = roles.outcome, sum(tally.n_trials for tally in tallies)
    if roles.trials is None:
        found, declared = _levels(name, tallies, roles, notices)
    else:
        found, declared = [0, 1], False
        if (successes := sum(tally.n_successes for tally in tallies)) in (0, n_trials):
            raise InputError(
                f"The outcome '{name}' counts {'no failures' if successes else 'no successes'} out of "
                f"'{roles.trials}'. A model needs at least two classes."
            )
    outcome, said = choose_classes(
        name, found, n_trials, declared=declared, event=event, reference=reference, trials=roles.trials,
        weights=roles.weights,
    )  # fmt: skip
    notices += said
    return outcome


def _predictor(
    name: str,
    tallies: Sequence[Tally],
    roles: Roles,
    reference: Mapping[str, object],
    swept: bool,
    notices: list[Notice],
) -> Predictor:
    if not any(name in tally.labels for tally in tallies):
        lows, highs = zip(*(tally.ranges[name] for tally in tallies), strict=True)
        if name in reference and name not in roles.in_c:
            raise InputError(f"'{name}' is numeric, so it has no reference level. For levels, write C({quoted(name)}).")
        return Predictor(name, None, min(lows), max(highs))
    levels, declared = _levels(name, tallies, roles, notices)
    if len(levels) < 2:
        raise InputError(
            f"'{name}' is '{levels[0]}' in every row used, so it can't explain anything. "
            f"Leave it out with '- {quoted(name)}'."
        )
    if len(levels) > MAX_COLUMNS:
        raise kinds.identifier_error(name, levels, f"{len(levels):,}")
    if name not in roles.in_c and (swept or not declared):
        kinds.check_levels(name, levels, sum(max(tally.n_trials, tally.n_rows) for tally in tallies), swept=swept)
    sizes = np.zeros(len(levels))
    for tally in tallies:
        np.add.at(sizes, labels.positions(list(tally.labels[name]), levels), list(tally.labels[name].values()))
    sizes *= max(
        1, sum(tally.n_rows for tally in tallies) / sizes.sum()
    )  # weights under 1 don't make a row any less one
    if swept:
        kinds.check_swept(name, levels, sizes.tolist())
    notices += kinds.thin_level_notices(name, sizes.tolist())
    first = labels.find(reference[name], levels, f"level of '{name}' called") if name in reference else 0
    return Predictor(name, labels.led_by(first, levels))
