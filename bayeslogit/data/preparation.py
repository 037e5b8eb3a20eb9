"""Data and a formula become a table. The same passes over blocks serve memory and Dask."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np

from bayeslogit.blocks import Array, Blocks
from bayeslogit.data import cleaning, function_states, gaps, groups, sampling, sets, value_labels
from bayeslogit.data.column_types import ColumnType
from bayeslogit.data.columns import Columns, find_columns
from bayeslogit.data.conditions import with_condition
from bayeslogit.data.counting import Counting
from bayeslogit.data.findings import Findings, row_notices
from bayeslogit.data.incomplete import incomplete_rows, lost_levels
from bayeslogit.data.missing import GivenTokens, NaValues
from bayeslogit.data.predictors import Predictor, identifier_notices
from bayeslogit.data.records import records
from bayeslogit.data.roles import ReadBlock, Roles, read_columns, types_of, with_proportions
from bayeslogit.data.row_block import RowBlock
from bayeslogit.data.spec import Conventions, Spec, build
from bayeslogit.data.survey import Frequencies, Survey
from bayeslogit.data.table import Table, cut
from bayeslogit.data.unused import repeating_columns
from bayeslogit.errors import InputError, Notice, refuse_first, unknown
from bayeslogit.formula.functions import function, walk
from bayeslogit.formula.functions.factors import Factor
from bayeslogit.formula.terms import Formula, expand, named_columns
from bayeslogit.labels import Label
from bayeslogit.reading import RawRows
from bayeslogit.reading.source import Data

WIDE_OFFSET = 25  # on any link's scale, so much takes a probability from 0 to 1 whatever the predictors are


@dataclass(frozen=True)
class _Asked:
    """What the formula and the options ask of the data."""

    found: Columns
    formula: Formula
    roles: Roles
    swept: frozenset[str]  # the predictors that only a dot names
    survey: Survey | None
    matched: str | None
    auxiliary: tuple[str, ...]


def _asked(
    formula: str,
    data: Data,
    counting: Counting,
    matched: str | None,
    survey: Survey | None,
    na_values: GivenTokens,
    missing: str,
    auxiliary: Sequence[str] | None,
) -> _Asked:
    named, left = named_columns(formula)[1], (*counting.response.columns, *counting.sizes)
    if matched is not None and (not isinstance(matched, str) or matched in left):
        raise InputError("matched= takes the name of the column that the members of a set share, and no other.")
    design = (*filter(None, [matched]), *(survey.columns if survey else ()))
    helping = gaps.auxiliary_columns(missing, auxiliary, {*left, *design, *named})
    found = find_columns(data, [*left, *design, *sampling.columns_for(survey), *named, *helping], formula=formula)
    free = (name for name in found.names if name not in (*left, *design, *helping))
    parsed = expand(formula, [name for name in free if not found.declared[name].is_index])
    _refuse_together(found.remote, bool(matched), bool(parsed.groups), missing == "impute")
    if survey:
        sampling.refuse_with_survey(survey, counting, found.remote, bool(matched), bool(parsed.groups))
    roles = Roles(
        counting, tuple(dict.fromkeys([*left, *parsed.inputs, *helping])), parsed.requests, _in_as_numeric(parsed),
        NaValues.of(na_values, found.names), found.from_file, found.declared, not found.remote,
        {"set": matched} if matched else {groups.role(name): name for name in parsed.grouping_columns},
        gaps.fillable(parsed).union(helping) if missing == "impute" else frozenset(),
    )  # fmt: skip
    return _Asked(found, parsed, roles, frozenset(parsed.predictors) - set(named), survey, matched, helping)


def _refuse_together(remote: bool, matched: bool, grouped: bool, imputing: bool) -> None:
    causes = {
        "Matched sets need the rows in memory, as a set may span Dask's partitions. Use .compute().": matched
        and remote,
        "Matched sets already allow for whatever their members share, so they take no group effects.": matched
        and grouped,
        "Group effects need the rows in memory, as a group may span Dask's partitions. Use .compute().": grouped
        and remote,
        "Imputing needs the rows in memory, and this data is on Dask. Use .compute().": imputing and remote,
        "Gaps aren't imputed in matched sets. Leave out missing=, which drops the rows that have them.": imputing
        and matched,
    }
    refuse_first(causes)


def _rows(asked: _Asked) -> tuple[Blocks[RawRows], sampling.Domain | None]:
    """Those to analyse; and for a survey, where they are in its design."""
    found, roles, survey = asked.found, asked.roles, asked.survey
    if found.remote:
        return found.partitions(roles.names), None
    identifiers = tuple(roles.structure.values())  # read as spelt, since 1.1 and 1.10 are two
    as_text = (*identifiers, *(name for name in (survey.identifiers if survey else ()) if name not in roles.names))
    names = tuple(dict.fromkeys([*roles.names, *identifiers, *sampling.columns_for(survey)]))
    loaded = records(found, names, roles.na_values, roles.counting, as_text)
    domain = sampling.domain(survey, found, loaded, roles.na_values) if survey else None
    return Blocks([domain.rows if domain else loaded]), domain


def _auxiliary(findings: Findings, name: str) -> Predictor:
    try:
        return findings.predictor(name)
    except InputError as error:  # its advice is for a formula
        raise InputError(f"{str(error).split('. ')[0]}. Leave it out of auxiliary=.") from error


def _conventions(found: Columns, roles: Roles, column_types: Mapping[str, ColumnType]) -> Conventions:
    shown = next((kind.decimal for kind in column_types.values() if kind.decimal), found.marks.shown)
    day_first = next((kind.order for kind in column_types.values() if kind.order), None)
    return Conventions(_with_codes(roles), found.marks.given or shown, day_first)


def _with_groups(spec: Spec, sample: RowBlock, roles: Roles, rows: RawRows, read: ReadBlock) -> tuple[Spec, RowBlock]:
    names = {name: groups.labels_of(rows.frame[name], read.structure[role]) for role, name in roles.structure.items()}
    spec, sample = groups.numbered(spec, sample, names)
    groups.check(spec, gaps.filled_at_random(spec, sample))
    return spec, sample


def _with_the_rest(
    table: Table, asked: _Asked, rows: RawRows, part: cleaning.Clean, domain: sampling.Domain | None
) -> Table:
    """A table in memory also knows of the rows that it lacks, and of the columns that the formula leaves out."""
    spec, weights = table.spec, domain.design.weights[domain.positions] if domain else None
    table = replace(
        table,
        incomplete=incomplete_rows(part, spec.outcome, spec.inputs, weights),
        notices=(*table.notices, *lost_levels(part, spec.inputs)),
        strata=domain.design.strata if domain else None,
    )
    if asked.matched or domain:
        return table
    used = {*asked.roles.names, *asked.roles.structure.values()}
    unused = repeating_columns(asked.found, used, asked.roles.na_values, rows.frame.index, part.kept)
    return replace(table, unused=unused)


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
    missing: str = "drop",
    auxiliary: Sequence[str] | None = None,
) -> Table:
    """The rows that the formula can use, as arrays, with the spec that codes new rows in the same way."""
    # Which columns, and what is asked of each.
    counting = Counting.of(response := named_columns(formula)[0], trials, weights)
    asked = _asked(formula, data, counting, matched, survey, na_values, missing, auxiliary)
    found, parsed, references = asked.found, asked.formula, _references(reference, asked.formula)

    # Which rows, and what each column holds.
    rows, domain = _rows(asked)
    read = rows.map(partial(read_columns, asked.roles)).keep()
    column_types, said = types_of(read, asked.roles, found)
    notices = [*found.notices, *(() if found.remote else (*rows.parts[0].notices, *read.parts[0].notices)), *said]
    roles = with_proportions(asked.roles, column_types, read)
    cleaned = read.map(partial(cleaning.clean, roles, column_types)).keep()
    summaries = cleaned.gather(attrgetter("summary"))
    if weights and not isinstance(weights, Frequencies) and any(summary.fractional for summary in summaries):
        survey, notice = sampling.as_sampling_weights(weights, survey)
        table = prepare(
            formula, found.source,
            event=event, reference=reference, order=order, trials=trials, matched=matched, survey=survey,
            na_values=na_values, missing=missing, auxiliary=auxiliary,
        )  # fmt: skip
        return replace(table, notices=(*table.notices, notice))
    n_read, n_rows = sum(summary.n_read for summary in summaries), sum(summary.n_rows for summary in summaries)
    lacking = sum((Counter(summary.dropped) for summary in summaries), Counter[str]())
    dropped = {name: lacking[name] for name in roles.names if name in lacking}
    notices += row_notices(summaries, roles, dropped)

    # Classes, levels and ranges.
    findings = Findings([summary for summary in summaries if summary.n_rows], roles, column_types, notices)
    outcome = findings.outcome(
        event, references.get(response.name, response.reference), response.order if order is None else order
    )
    if response.kind == "condition":
        outcome = with_condition(outcome, findings, cleaned, n_rows)
    predictors = {name: findings.predictor(name, references.get(name), name in asked.swept) for name in parsed.inputs}
    helping = {name: _auxiliary(findings, name) for name in asked.auxiliary}
    notices += identifier_notices([name for name, x in predictors.items() if name in asked.swept and not x.levels])

    # Arrays, and what the formula's functions learn from them.
    blocks = cleaned.map(partial(cleaning.to_block, outcome, predictors | helping)).keep()
    if matched:
        block, said = sets.informative(matched, blocks.parts[0], counting.weights)
        blocks, n_rows, notices = Blocks([block]), len(block), notices + said
    sample = function_states.sample_of(blocks, n_rows)
    learnt = function_states.learn(parsed.factors, predictors, blocks, sample, references)
    spec = build(parsed, outcome, predictors, learnt, _conventions(found, roles, column_types))
    spec, totals = replace(spec, matched=matched, survey=survey), blocks.total(_class_totals)
    if not totals.all():
        raise InputError(
            f"The outcome '{outcome.name}' is {outcome.classes[totals.argmax()]} in every row used. "
            "A model needs at least two classes."
        )
    function_states.check_defined(spec, blocks if blocks.remote else cut(sample, len(spec.columns)))
    sample = spec.worked_out(sample).with_values({name: sample.values[name] for name in helping})

    # Each row's place in the study.
    if domain:
        sample = domain.design.applied(sample, domain.positions[cleaned.parts[0].kept])
        totals = _class_totals(sample)
    if spec.groups:
        spec, sample = _with_groups(spec, sample, roles, rows.parts[0], read.parts[0])
        notices += groups.notices(spec, gaps.filled_at_random(spec, sample))
    blocks = blocks.map(spec.worked_out) if blocks.remote else cut(sample, len(spec.columns))
    notices += [*_offset_notices(spec, sample), *sampling.weight_notices(outcome.counting, sample)]
    named = (outcome.name, *predictors, *parsed.grouping_columns)
    titles = {name: title for name in named if (title := found.declared[name].title)}
    facts = (n_rows, n_read, dropped, totals, tuple(notices), found.source.name, titles)
    table = Table(spec, blocks, sample, *facts, imputes=missing == "impute", auxiliary=helping)
    return table if found.remote else _with_the_rest(table, asked, rows.parts[0], cleaned.parts[0], domain)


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
