"""Data and a formula become a table. The same passes over blocks serve memory and Dask."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np

from bayeslogit.blocks import Array, Blocks
from bayeslogit.data import cleaning, function_states, groups, sampling, sets, value_labels
from bayeslogit.data.columns import find_columns
from bayeslogit.data.conditions import with_condition
from bayeslogit.data.counting import Counting
from bayeslogit.data.findings import Findings, row_notices
from bayeslogit.data.incomplete import incomplete_rows, lost_levels
from bayeslogit.data.missing import GivenTokens, NaValues
from bayeslogit.data.predictors import identifier_notices
from bayeslogit.data.records import records
from bayeslogit.data.roles import Roles, read_columns, types_of, with_proportions
from bayeslogit.data.row_block import RowBlock
from bayeslogit.data.spec import Conventions, Spec, build
from bayeslogit.data.survey import Frequencies, Survey
from bayeslogit.data.table import Table, cut
from bayeslogit.data.unused import repeating_columns
from bayeslogit.errors import InputError, Notice, unknown
from bayeslogit.formula.functions import function, walk
from bayeslogit.formula.functions.factors import Factor
from bayeslogit.formula.terms import Formula, expand, named_columns
from bayeslogit.labels import Label
from bayeslogit.reading import RawRows
from bayeslogit.reading.source import Data

WIDE_OFFSET = 25  # on any link's scale, so much takes a probability from 0 to 1 whatever the predictors are


def prepare(
    formula: str,
    data: Data,
    *,
    event: Label | None = None,
    reference: Mapping[str, Label] | None = None,
    order: Sequence[Label] | None = None,
    trials: str | None = None,
    weights: str | None = None,
    matched: str | None = None,
    survey: Survey | None = None,
    na_values: GivenTokens = None,
) -> Table:
    """The rows that the formula can use, as arrays, with the spec that codes new rows in the same way."""
    # Which columns, and what is asked of each.
    response, named = named_columns(formula)
    counting = Counting.of(response, trials, weights)
    left = (*response.columns, *counting.sizes)
    if matched is not None and (not isinstance(matched, str) or matched in left):
        raise InputError("matched= takes the name of the column that the members of a set share, and no other.")
    design = (*filter(None, [matched]), *(survey.columns if survey else ()))
    of_survey = sampling.columns_for(survey)
    found = find_columns(data, [*left, *design, *of_survey, *named], formula=formula)
    if matched and found.remote:
        raise InputError("Matched sets need the rows in memory, as a set may span Dask's partitions. Use .compute().")
    free = (name for name in found.names if name not in (*left, *design) and not found.declared[name].is_index)
    parsed = expand(formula, list(free))
    if parsed.groups and (found.remote or matched):
        raise InputError(
            "Matched sets already allow for whatever their members share, so they take no group effects."
            if matched
            else "Group effects need the rows in memory, as a group may span Dask's partitions. Use .compute()."
        )
    if survey:
        sampling.refuse_with_survey(survey, counting, found.remote, bool(matched), bool(parsed.groups))
    structure = {"set": matched} if matched else {groups.role(name): name for name in parsed.grouping_columns}
    identifiers = tuple(structure.values())  # read as spelt, since 1.1 and 1.10 are two
    references = _references(reference, parsed)
    names = tuple(dict.fromkeys([*left, *parsed.inputs]))
    missing = NaValues.of(na_values, found.names)
    numeric = _in_as_numeric(parsed)
    roles = Roles(
        counting, names, parsed.requests, numeric, missing, found.from_file, found.declared, not found.remote, structure
    )

    # Which rows, and what each column holds.
    rows, domain = found.partitions(names) if found.remote else Blocks[RawRows]([]), None
    if not found.remote:
        as_text = (*identifiers, *(name for name in (survey.identifiers if survey else ()) if name not in names))
        loaded = records(found, tuple(dict.fromkeys([*names, *identifiers, *of_survey])), missing, counting, as_text)
        domain = survey and sampling.domain(survey, found, loaded, missing)
        rows = Blocks([domain.rows if domain else loaded])
    read = rows.map(partial(read_columns, roles)).keep()
    column_types, said = types_of(read, roles, found)
    notices = [*found.notices, *(() if found.remote else (*rows.parts[0].notices, *read.parts[0].notices)), *said]
    roles = with_proportions(roles, column_types, read)
    cleaned = read.map(partial(cleaning.clean, roles, column_types)).keep()
    summaries = cleaned.gather(attrgetter("summary"))
    if weights and not isinstance(weights, Frequencies) and any(summary.fractional for summary in summaries):
        survey, notice = sampling.as_sampling_weights(weights, survey)
        table = prepare(
            formula, found.source,
            event=event, reference=reference, order=order, trials=trials, matched=matched, survey=survey,
            na_values=na_values,
        )  # fmt: skip
        return replace(table, notices=(*table.notices, notice))
    n_read, n_rows = sum(summary.n_read for summary in summaries), sum(summary.n_rows for summary in summaries)
    gaps = sum((Counter(summary.dropped) for summary in summaries), Counter[str]())
    dropped = {name: gaps[name] for name in names if name in gaps}
    notices += row_notices(summaries, roles, dropped)

    # Classes, levels and ranges.
    findings = Findings([summary for summary in summaries if summary.n_rows], roles, column_types, notices)
    outcome = findings.outcome(
        event, references.get(response.name, response.reference), response.order if order is None else order
    )
    if response.kind == "condition":
        outcome = with_condition(outcome, findings, cleaned, n_rows)
    swept = set(parsed.predictors) - set(named)
    predictors = {name: findings.predictor(name, references.get(name), name in swept) for name in parsed.inputs}
    notices += identifier_notices([name for name, x in predictors.items() if name in swept and not x.levels])

    # Arrays, and what the formula's functions learn from them.
    blocks = cleaned.map(partial(cleaning.to_block, outcome, predictors)).keep()
    if matched:
        block, said = sets.informative(matched, blocks.parts[0], counting.weights)
        blocks, n_rows, notices = Blocks([block]), len(block), notices + said
    sample = function_states.sample_of(blocks, n_rows)
    learnt = function_states.learn(parsed.factors, predictors, blocks, sample, references)
    decimal = found.marks.given or next(
        (kind.decimal for kind in column_types.values() if kind.decimal), found.marks.shown
    )
    day_first = next((kind.order for kind in column_types.values() if kind.order), None)
    spec = build(parsed, outcome, predictors, learnt, Conventions(_with_codes(roles), decimal, day_first))
    spec = replace(spec, matched=matched, survey=survey)
    totals = blocks.total(_class_totals)
    if not totals.all():
        raise InputError(
            f"The outcome '{outcome.name}' is {outcome.classes[totals.argmax()]} in every row used. "
            "A model needs at least two classes."
        )
    function_states.check_defined(spec, blocks if blocks.remote else cut(sample, len(spec.columns)))
    sample = spec.worked_out(sample)
    if domain:
        sample = domain.design.applied(sample, domain.positions[cleaned.parts[0].kept])
        totals = _class_totals(sample)
    if spec.groups:
        cells, codes = rows.parts[0].frame, read.parts[0].structure
        named_groups = {name: groups.labels_of(cells[name], codes[role]) for role, name in structure.items()}
        spec, sample = groups.numbered(spec, sample, named_groups)
        groups.check(spec, sample)
    blocks = blocks.map(spec.worked_out) if blocks.remote else cut(sample, len(spec.columns))
    notices += [*_offset_notices(spec, sample), *groups.notices(spec, sample)]
    notices += sampling.weight_notices(outcome.counting, sample)
    titles = {
        name: title
        for name in (outcome.name, *predictors, *parsed.grouping_columns)
        if (title := found.declared[name].title)
    }
    facts = (n_rows, n_read, dropped, totals, tuple(notices), found.source.name)
    table = Table(spec, blocks, sample, *facts, titles)
    if found.remote:
        return table
    part, sampling_weights = cleaned.parts[0], domain.design.weights[domain.positions] if domain else None
    table = replace(table, incomplete=incomplete_rows(part, outcome, predictors, sampling_weights))
    table = replace(table, notices=(*table.notices, *lost_levels(part, predictors)))
    if matched or domain:
        return replace(table, strata=domain.design.strata if domain else None)
    index = rows.parts[0].frame.index
    return replace(table, unused=repeating_columns(found, {*names, *identifiers}, missing, index, part.kept))


def _with_codes(roles: Roles) -> NaValues:
    """New rows may come without the labels by which `na_values` named some codes."""
    named = {name: value_labels.missing_codes(roles.declared[name], roles.missing(name)) for name in roles.names}
    return roles.na_values.adding(named)


def _offset_notices(spec: Spec, sample: RowBlock) -> list[Notice]:
    if sample.offset is None or (width := np.ptp(sample.offset)) <= WIDE_OFFSET:
        return []
    message = (
        f"The offset, {spec.offset_text}, spans {width:,.0f}. It's added to the linear predictor as it is, so if it's "
        "a time or a size, take its logarithm, as in offset(log(t))."
    )
    return [Notice("wide_offset", message)]


def _class_totals(block: RowBlock) -> Array:
    return np.sum(block.counts, axis=0)


def _in_as_numeric(formula: Formula) -> frozenset[str]:
    calls = (function(node) for factor in formula.factors for node in walk(factor) if node.kind == "call")
    return frozenset(call.arguments[0].label for call in calls if call.name == "as.numeric")


def _references(reference: Mapping[str, Label] | None, formula: Formula) -> dict[str, Label]:
    """By column, whether it's named bare or as in C(race)."""
    if reference is None:
        return {}
    if not isinstance(reference, Mapping):
        raise InputError(f"reference= maps columns to levels, as in {{'race': 'white'}}, so it can't be {reference!r}.")
    known = {name: name for name in (formula.response.name, *formula.predictors)}
    calls = {factor.label: function(factor) for factor in formula.factors if factor.kind == "call"}
    wrapped = {label: call.arguments[0].label for label, call in calls.items() if isinstance(call, Factor)}
    for name in reference:
        if name not in known and name not in wrapped:
            raise unknown("column in the formula, for reference=, called", name, known)
    return {known.get(name) or wrapped[name]: level for name, level in reference.items() if level is not None}
