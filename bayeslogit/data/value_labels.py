"""Columns from Stata, SPSS and SAS, in which a label annotates a code."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from bayeslogit.blocks import Array
from bayeslogit.data.cells import Coded, Column, coded_numbers
from bayeslogit.data.missing import CODES, Missing
from bayeslogit.errors import Notice
from bayeslogit.labels import Annotated, Label, in_order, loose_identity, plain, tidy
from bayeslogit.reading import Declared

_NO_ANSWER = re.compile(
    r"refus|(don.?t|not) know|unknown|missing|applicable|no answer|declined|skip"
    r"|not (answered|asked|stated|ascertained)|^(dk|n/?a|i?nap|iap)\b",
    re.IGNORECASE,
)


def _labels(declared: Declared) -> dict[Label, Annotated]:
    """By code. Where codes share a label, each has its code in brackets."""
    texts = {code: tidy(text) for code, text in declared.value_labels.items() if tidy(text)}
    uses = Counter(map(loose_identity, texts.values()))
    return {
        code: Annotated.of(f"{text} ({code})" if uses[loose_identity(text)] > 1 else text, code)
        for code, text in texts.items()
    }


def missing_codes(declared: Declared, missing: Missing) -> list[Label]:
    """The codes that `na_values` names, by themselves or by their labels."""
    every = list(_labels(declared).values())
    return [label.code for label, gap in zip(every, missing.among_labels(every), strict=True) if gap]


def as_levels(column: Column, declared: Declared) -> Coded:
    """In the order of the codes."""
    coded, labels = column if isinstance(column, Coded) else coded_numbers(column), _labels(declared)
    codes = in_order(coded.labels())
    places = {code: at for at, code in enumerate(codes)}
    found = coded.spread(np.array([places[code] for code in coded.labels()], np.intp), -1)
    return Coded(found, [labels.get(code, code) for code in codes], declared=True, ordered=True)


def _present(x: Array, declared: Declared, missing: Missing) -> tuple[list[Annotated], Array]:
    """The labels that occur and aren't missing; and the values with no label."""
    values, labels = pd.unique(missing.blank_out(x)), _labels(declared)
    found = [label for code, label in labels.items() if not isinstance(code, str) and code in values]
    bare = values[~np.isnan(values) & ~np.isin(values, [label.code for label in found])]
    return [label for label, gap in zip(found, missing.among_labels(found), strict=True) if not gap], bare


def is_no_answer(label: Label) -> bool:
    return isinstance(label, Annotated) and bool(_NO_ANSWER.search(label))


def _is_no_number(label: Annotated, bare: Array) -> bool:
    """Whether it's a reason for not answering, and not a top code or the end of a scale."""
    if _NO_ANSWER.search(label) or not len(bare):
        return bool(_NO_ANSWER.search(label))
    gap = max(label.code - bare.max(), bare.min() - label.code)
    stands_apart = (label.code < 0 <= bare.min() and gap > 1) or (
        label.code in CODES and gap > max(2, np.ptp(bare) / 10)
    )
    return bool(stands_apart) and str(label.code) not in label


def are_levels(column: Column, declared: Declared, missing: Missing) -> bool:
    """Whether most of its answers have a label."""
    if isinstance(column, Coded):
        return True
    labels, bare = _present(column, declared, missing)
    answers = sum(not _is_no_number(label, bare) for label in labels)
    return not len(bare) or answers > len(bare) * (1 if declared.measure == "nominal" else 2)


def as_numbers(x: Array, declared: Declared, missing: Missing) -> tuple[Column, list[Notice]]:
    """The codes. One that stands for no answer appears as its label, so that it can't pass for a number."""
    labels, bare = _present(x, declared, missing)
    x = np.where(np.isin(x, missing_codes(declared, missing)), np.nan, x)
    reasons = {label.code: str(label) for label in labels if missing.own != () and _is_no_number(label, bare)}
    if reasons:
        coded = coded_numbers(x)
        return Coded(coded.codes, [reasons.get(code, code) for code in coded.labels()]), []
    shown = ", ".join(f"{plain(label.code)} is '{label}'" for label in labels[:5])
    message = f"'{missing.name}' is read as a number, though some values have labels: {shown}. For levels, use C()."
    return x, [Notice("labelled_number", message)] * bool(labels)
