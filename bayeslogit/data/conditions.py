"""Conditions on a table's columns: an outcome such as I(visits > 0), or a survey's subset."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Blocks
from bayeslogit.data import cleaning, function_states
from bayeslogit.data.columns import Columns
from bayeslogit.data.counting import Counting
from bayeslogit.data.findings import Findings
from bayeslogit.data.missing import NaValues
from bayeslogit.data.outcome import Outcome
from bayeslogit.data.roles import Roles, read_columns, types_of
from bayeslogit.errors import InputError
from bayeslogit.formula.response import Response
from bayeslogit.formula.terms import named_columns
from bayeslogit.reading import RawRows

type Mask = NDArray[np.bool_]


def with_condition(outcome: Outcome, findings: Findings, cleaned: Blocks[cleaning.Clean], n_rows: int) -> Outcome:
    response = outcome.counting.response
    outcome = replace(outcome, inputs={name: findings.predictor(name) for name in response.columns})
    blocks = cleaned.map(partial(cleaning.left_side, outcome)).keep()
    sample = function_states.sample_of(blocks, n_rows)
    return replace(outcome, learnt=function_states.learn(response.parts, outcome.inputs, blocks, sample, {}))


def as_condition(text: str) -> Response:
    advice = "Give a condition such as \"age >= 18 & region == 'north'\", with & for and, and | for or."
    try:
        response = named_columns(f"I({text}) ~ 1")[0]
    except InputError as error:
        raise InputError(f"subset= can't be {text!r}. {advice}") from error
    if response.kind != "condition":
        raise InputError(f"subset= can't be {text!r}. {advice}")
    return response


def holds_in(condition: Response, found: Columns, rows: RawRows, na_values: NaValues) -> tuple[Mask, Mask]:
    """The rows where it holds, and those that have all its columns."""
    counting, holds = Counting(condition), np.zeros(len(rows.frame.index), bool)
    roles = Roles(counting, condition.columns, {}, frozenset(), na_values, found.from_file, found.declared, True, {})
    read = read_columns(roles, rows)
    column_types = types_of(Blocks([read]), roles, found)[0]
    clean = cleaning.clean(roles, column_types, read)
    if clean.summary.n_rows:
        findings = Findings([clean.summary], roles, column_types, [])
        outcome = with_condition(Outcome(counting, (False, True)), findings, Blocks([clean]), clean.summary.n_rows)
        holds[clean.kept] = outcome.counts(cleaning.left_side(outcome, clean).values)[:, 1] > 0
    return holds, clean.kept
