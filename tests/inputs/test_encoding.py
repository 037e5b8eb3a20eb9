"""New rows, and specs that have been saved."""

import contextlib
import json

import numpy as np
import pandas as pd
import pytest

from bayeslogit.data import encode, prepare
from bayeslogit.errors import InputError
from bayeslogit.storage.spec import from_json, to_json

FORMULA = "low ~ race * scale(age) + log(weight) + poly(change, 2) + cr(age, df=2) + visits + C(visits) + smoke"


def scored(spec, data):
    block = encode(spec, data).block
    return spec.design(block.values, len(block))


def test_a_row_is_coded_alike_in_any_batch(births):
    table = prepare(FORMULA, births, reference={"race": "white", "visits": 2})
    spec = from_json(json.loads(json.dumps(to_json(table.spec), allow_nan=False)))
    expected = table.spec.design(table.sample.values, table.n_rows)
    assert "C(visits)[1]" in spec.columns
    for rows in ([7], [], [9, 3, 3]):
        np.testing.assert_allclose(scored(spec, births.iloc[rows]), expected[rows], rtol=1e-13)
        np.testing.assert_allclose(scored(spec, births.iloc[rows].astype(str)), expected[rows], rtol=1e-13)


def test_every_row_comes_back_with_its_note(births):
    spec = prepare(FORMULA, births).spec
    new = births.iloc[[0] * 9].astype(object).set_axis(list("abcdefghi"))
    for row, (name, value) in zip("bcdefghi", [
        ("race", "teal"), ("age", None), ("age", "?"), ("weight", -1), ("age", 99), ("change", np.inf),
        ("visits", 1.5), ("race", " WHITE"),
    ], strict=True):  # fmt: skip
        new.loc[row, name] = value
    encoded = encode(spec, new)
    assert list(encoded.index[encoded.usable]) == ["a", "f", "i"]
    words = ["teal", "age is missing", "'?'", "log(weight)", "outside", "change is infinite", "C(visits)"]
    assert all(word in note for word, note in zip(words, encoded.notes[1:8], strict=True))
    assert encoded.notes[0] == encoded.notes[8] == ""
    assert "merged_levels" in [notice.code for notice in encoded.notices]
    assert encoded.block.counts.shape == (3, 0)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT, "", "NA"])
def test_columns_with_no_values(births, gap):
    encoded = encode(prepare(FORMULA, births).spec, births[:2].assign(race=gap, age=gap))
    assert list(encoded.notes) == ["race is missing; age is missing"] * 2
    assert len(encoded.block) == 0


@pytest.mark.parametrize(
    ("trained", "new", "codes"),
    [
        (["1", "2", "x"], [2, 1], [1, 0]),
        (["1", "2", "x"], [2.0, np.nan], [1]),
        (["01", "1", "x"], ["1", "01"], [1, 0]),
        ([1, 2, 3], ["3.0", "2"], [2, 1]),
        ([1.5, 2.5], ["2,5"], [1]),
        ([False, True], ["TRUE", "false"], [1, 0]),
        ([False, True], [1, 0], [1, 0]),
        (["No", "Yes"], ["YES "], [1]),
        (["AA", "Aa"], ["aa", "Aa"], [1]),
        (["EU", "NA"], ["NA"], [1]),
    ],
)
def test_labels_find_their_levels(tmp_path, trained, new, codes):
    spec = prepare("y ~ C(g)", {"y": np.arange(len(trained)) % 2, "g": trained}).spec
    pd.DataFrame({"g": new, "other": 1}).to_csv(tmp_path / "new.csv", index=False)
    for data in ({"g": new}, tmp_path / "new.csv"):
        assert encode(spec, data).block.values["g"].tolist() == codes


def test_labelled_rows(births):
    spec = prepare("race ~ age", births, event="other", weights="visits").spec
    new = {"race": ["white", "other", None], "age": [30, 30, 30], "visits": [2, 3, 1]}
    np.testing.assert_array_equal(encode(spec, new, labelled=True).block.counts, [[2, 0], [0, 3]])
    with pytest.raises(InputError, match="teal"):
        encode(spec, new | {"race": ["teal"] * 3}, labelled=True)
    with pytest.raises(InputError, match="no column 'age'"):
        encode(spec, {"Age": [3]})


def test_a_saved_formula_cannot_run_code(births, tmp_path):
    stored = to_json(prepare("low ~ age", births).spec) | {"formula": f"low ~ I(open('{tmp_path}/x', 'w')) + age"}
    with pytest.raises(InputError, match="can't call"):
        from_json(stored)
    assert not list(tmp_path.iterdir())


def damaged(value):
    """Every way to replace, remove or repeat one part of a JSON value."""
    yield from (None, True, 0, -1.5, 1e308, 10**400, np.nan, "", "age", [], {}, [[]], ["a", "a"])
    if isinstance(value, dict):
        for key in value:
            yield {other: item for other, item in value.items() if other != key}
            yield from (value | {key: item} for item in damaged(value[key]))
    elif isinstance(value, list):
        for at in range(len(value)):
            yield from (value[:at] + value[at + 1 :], value[: at + 1] + value[at:])
            yield from ([*value[:at], item, *value[at + 1 :]] for item in damaged(value[at]))


def test_a_damaged_spec_is_refused_or_usable(births):
    formula = "low ~ race + scale(age) + poly(age, 1) + bs(age, df=4) + cr(age, df=2) + C(visits + 1)"
    refused = 0
    for stored in damaged(to_json(prepare(formula, births).spec)):
        try:
            spec = from_json(stored)
        except InputError:
            refused += 1
            continue
        with contextlib.suppress(InputError):
            assert np.isfinite(scored(spec, births[:3])).all()
            encode(spec, births[:3], labelled=True)
    assert refused > 500
