"""Outcomes, levels, missing values and counts."""

import dataclasses
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayeslogit as bl
from bayeslogit.data import prepare
from bayeslogit.errors import InputError
from bayeslogit.formula.training import weighted_quantiles


def said(table, code):
    return " ".join(notice.message for notice in table.notices if notice.code == code)


def design(table):
    return table.spec.design(table.sample.values, table.n_rows)


@pytest.mark.parametrize(
    ("labels", "options", "classes"),
    [
        ([1, 0], {}, (0, 1)),
        ([1.0, -1.0], {}, (-1, 1)),
        ([2.0, 1.0], {"event": 2}, (1, 2)),
        ([True, False], {}, (False, True)),
        (["Case", "Control"], {}, ("Control", "Case")),
        (pd.Categorical(["Yes", "No"], ["Yes", "No"]), {}, ("No", "Yes")),
        ([1, 0], {"event": "0"}, (1, 0)),
        ([True, False], {"event": "false"}, (True, False)),
        (["Yes", "No"], {"event": "no"}, ("Yes", "No")),
        (["dead", "alive"], {"reference": {"y": "dead"}}, ("dead", "alive")),
        ([20, 5, 10], {}, (5, 10, 20)),
        ([20, 5, 10], {"reference": {"y": "10"}}, (10, 5, 20)),
        (["keep", "scrap", "mend"], {"event": "scrap"}, ("not scrap", "scrap")),
    ],
)
def test_classes(labels, options, classes):
    table = prepare("y ~ 1", {"y": labels}, **options)
    assert repr(table.spec.outcome.classes) == repr(classes)
    assert table.spec.outcome.event == (classes[1] if len(classes) == 2 else None)
    assert table.sample.counts.argmax(axis=1).tolist() == [classes.index(x) if x in classes else 0 for x in labels]
    assert not table.notices


def test_a_guessed_event_is_announced():
    assert "event=1" in prepare("y ~ 1", {"y": [2, 1]}).notices[0].message
    table = prepare("y ~ 1", {"y": ["dead", "alive"]})
    assert table.spec.outcome.event == "dead"
    assert "event=" in said(table, "event")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"y": [1, 1, 1]}, {}, "at least two classes"),
        ({"y": [0, 0.5, 1]}, {}, "proportions"),
        ({"y": [1.5, 2.5, 7]}, {}, "continuous"),
        ({"y": np.arange(510) % 51}, {}, "limit is 50"),
        ({"y": ["0", "1", "?"]}, {}, "na_values"),
        ({"y": [0, 1]}, {"event": 2}, "no class"),
        ({"y": [0, 1]}, {"event": 1, "reference": {"y": 1}}, "conflict"),
        ({"y": [3, 1], "n": [2, 2]}, {"trials": "n"}, "'y' is 3.*'n'"),
        ({"y": [0.3, 1], "n": [2, 2]}, {"trials": "n"}, "no whole number of successes"),
        ({"y": [0.5, 2], "n": [2, 2]}, {"trials": "n"}, "proportion in every row"),
        ({"y": [0, 0], "n": [2, 2]}, {"trials": "n"}, "no successes"),
        ({"y": [0, 1], "w": [-1, 2]}, {"weights": "w"}, "negative"),
        ({"y": [0, 1], "w": [0, 0]}, {"weights": "w"}, "is 0 in all"),
        ({"y": [0, 1]}, {"weights": np.ones(2)}, "name of a column"),
        ({"y": [0, 1], "x": [1, np.inf]}, {}, "'x' is infinite"),
        ({"y": [0, 1], "x": [None, None]}, {}, "missing for 'x'"),
        ({"y": [0, 1], "x": ["a", "a"]}, {}, "- x"),
        ({"y": [0, 1], "x": [[1], [2]]}, {}, "one number or label"),
        ({"y": [0, 1], "x": [1, 2]}, {"reference": {"x": 1}}, r"C\(x\)"),
        ({"y": [0, 1], "x": ["a", "b"]}, {"reference": {"z": "a"}}, "reference="),
        ({"y": [0, 1], "x": [1]}, {}, "equal length"),
        ({"y": [], "x": []}, {}, "no rows"),
        ({"y": [0, 1], "on": ["1/2/2020", "3/2/2020"]}, {}, "day or the month"),
        ({"y": [0, 1], "on": ["1/22/2020", "13/2/2020"]}, {}, "all one way"),
        ({"y": [0, 1], "at": ["10:30:00", "11:00:00"]}, {}, "times of day.*- at"),
        ({"y": [0, 1] * 10, "id": [f"P{i}" for i in range(20)]}, {}, "identifier.*- id"),
        ({"y": [0, 1] * 5000, "id": [f"P{i}" for i in range(10_000)]}, {}, "identifier.*- id"),
        ({"y": [0, 1] * 10, "x": [*map(str, range(19)), "<5"]}, {}, "'x'.*'<5'.*na_values"),
        ({"y": [0, 1] * 50, "x": [f"{i % 20} kg" for i in range(100)]}, {}, "unit"),
        ({"y": [0, 1], "x": ["$5", "€5"]}, {}, "mixes the units"),
    ],
)
def test_refusals(columns, options, message):
    with pytest.raises(InputError, match=message):
        prepare("y ~ .", columns, **options)


def test_duplicate_names_matter_only_when_used():
    data = pd.DataFrame([[0, 1, 2, 3], [1, 4, 5, 6]], columns=["y", "x", "x", "z"])
    assert design(prepare("y ~ z", data))[:, 1].tolist() == [3, 6]
    with pytest.raises(InputError, match="2 columns called 'x'"):
        prepare("y ~ x", data)


@pytest.mark.parametrize(
    ("labels", "levels", "code"),
    [
        (["Yes", "yes ", "YES", "Yes", "no"], ("no", "Yes"), "merged_levels"),
        (["Paris", "PARIS", "Paris", "berlin"], ("berlin", "Paris"), "merged_levels"),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa"), "similar_levels"),
        (["AABB", "AaBb"], ("AABB", "AaBb"), "similar_levels"),
        (["1", "2", "3+"], ("1", "2", "3+"), "mixed_levels"),
        (["NA", "EU", "None"], ("EU", "NA", "None"), "placeholder"),
        (pd.Categorical(["low", "high"], ["none", "low", "high"]), ("low", "high"), None),
        (pd.Categorical([10, 2]), (2, 10), None),
    ],
)
def test_levels(labels, levels, code):
    data = pd.concat([pd.DataFrame({"y": y, "x": labels}) for y in (0, 1)])
    table = prepare("y ~ x", data)
    assert table.spec.predictors["x"].levels == levels
    assert [notice.code for notice in table.notices] == ([code] if code else [])


def test_codes_stay_exact_as_levels():
    data = {"y": [0, 1], "code": [2**60, 2**60 + 1], "dose": np.array([0.1, 0.2], np.float32)}
    assert prepare("y ~ C(code) + C(dose)", data).spec.columns[1:] == (f"C(code)[{2**60 + 1}]", "C(dose)[0.2]")


def test_dropped_and_empty_rows_teach_nothing():
    data = {
        "y": [0, 1, 1, None, 0, 1],
        "x": [1, 3, 900, 800, None, -999],
        "g": ["a", "b", "c", "d", None, "e"],
        "w": [1, 1, 0, 1, 1, 1],
    }
    table = prepare("y ~ center(x) + g", data, weights="w", na_values=[-999])
    np.testing.assert_array_equal(design(table), [[1, -1, 0], [1, 1, 1]])
    assert (table.n_read, table.n_rows, table.dropped) == (6, 2, {"y": 1, "x": 2, "g": 1})
    assert table.spec.predictors["x"].high == 3
    assert "3 of 6" in said(table, "dropped_rows")


def test_trials_and_weights_multiply():
    table = prepare("y ~ .", {"y": [1, 0], "n": [4, 2], "w": [2, 0.5]}, trials="n", weights=bl.Frequencies("w"))
    np.testing.assert_array_equal(table.sample.counts, [[6, 2], [1, 0]])
    assert table.spec.columns == ("Intercept",)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_counted_rows_agree_with_the_same_trials_in_any_order(seed):
    rng = np.random.default_rng(seed)
    counted = pd.DataFrame({"x": rng.normal(size=30), "g": list("abc") * 10, "n": rng.integers(0, 9, 30)})
    counted["y"] = rng.binomial(counted.n, 0.5)
    expanded = counted.loc[counted.index.repeat(counted.n)]
    expanded = expanded.assign(y=(expanded.groupby(level=0).cumcount() < expanded.y) * 1).sample(
        frac=1, random_state=rng
    )
    formula = "y ~ g * scale(x) + poly(x, 3) + bs(x, df=6) + cr(x, df=3) + I((x - mean(x)) / sd(x))"
    one, other = prepare(formula, counted, trials="n"), prepare(formula, expanded)
    np.testing.assert_allclose(one.spec.design(other.sample.values, other.n_rows), design(other), atol=1e-9)
    np.testing.assert_array_equal(one.totals, other.totals)
    summary = one.summaries["x"]
    expected = [expanded.x.mean(), expanded.x.std(ddof=0), *expanded.x.quantile([0.25, 0.5, 0.75])]
    np.testing.assert_allclose([summary.mean, summary.sd, *summary.quartiles], expected, atol=1e-12)
    np.testing.assert_allclose(one.summaries["g"].shares, expanded.g.value_counts(normalize=True).sort_index())


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 4)), max_size=12), st.floats(0, 1))
def test_weighted_quantiles_are_those_of_the_expanded_rows(pairs, probability):
    x, weights = np.array([(0, 1), *pairs], float).T
    expected = np.quantile(np.repeat(x, weights.astype(int)), [0, probability, 1])
    np.testing.assert_allclose(weighted_quantiles(x, weights, [0, probability, 1]), expected, atol=1e-12)


def test_other_frames_give_the_same_table(births):
    expected = prepare("low ~ .", births)
    polars = pl.from_pandas(births).with_columns(pl.col("race").cast(pl.Categorical))
    forms = [polars, polars.lazy(), births.to_dict("list"), births.astype(object), births.convert_dtypes()]
    for data in [*forms, births.convert_dtypes(dtype_backend="pyarrow")]:
        table = prepare("low ~ .", data)
        assert table.spec == expected.spec
        np.testing.assert_array_equal(design(table), design(expected))


def test_floats_are_not_copied_and_tall_tables_are_split():
    data = pd.DataFrame({"y": np.arange(4001) % 2, "x": np.arange(4001.0), "flag": np.arange(4001) % 2 * 5})
    table = prepare("y ~ x + flag", data)
    assert np.shares_memory(table.blocks.parts[1].values["x"], data["x"].to_numpy())
    assert table.blocks.gather(len) == [2000, 2001]
    assert design(table).flags.f_contiguous and all(block.counts.flags.f_contiguous for block in table.blocks.parts)
    assert [summary.two_valued for summary in table.summaries.values()] == [False, True]
    json.dumps(dataclasses.asdict(table.summaries["flag"]))


def test_only_keeps_the_rows_and_the_learnt_values(births):
    births.loc[0, "weight"] = np.nan
    table = prepare("low ~ scale(age) + I(age^2) + age:race + weight - 1", births)
    np.testing.assert_array_equal(design(table.only("age"))[:, 1:], design(table)[:, :2])
    assert table.only("race").spec.columns == ("Intercept", "race[other]", "race[white]")
    assert table.only("race").n_rows == 59


def test_with_counts_leaves_out_empty_rows(births):
    table = prepare("low ~ scale(age)", births)
    fold = pickle.loads(pickle.dumps(table.with_counts(table.sample.counts * (np.arange(60) < 10)[:, None])))
    np.testing.assert_array_equal(design(fold), design(table)[:10])
    assert fold.totals.tolist() == [10 - births.low[:10].sum(), births.low[:10].sum()]


def test_checksums(births):
    births.loc[3, "weight"] = np.nan
    table = prepare("low ~ weight", births)
    assert table.same_rows(prepare("low ~ race", births.dropna().reset_index(drop=True), event=0))
    for other in (births, births.dropna().iloc[::-1], births.dropna().assign(low=1 - births.low)):
        assert not table.same_rows(prepare("low ~ race", other))
    assert table.checksum == prepare("low ~ weight", births.assign(age=0)).checksum
    assert table.checksum != prepare("low ~ weight", births.assign(weight=births.weight + 1)).checksum


def test_a_frame_needs_no_heavy_imports():
    script = (
        "import sys; from bayeslogit.data import prepare; from bayeslogit.reading import partitions;"
        "data = {'y': [0, 1], 'x': [1, 2]};"
        "prepare('y ~ x', data); assert partitions(data) is None;"
        "assert not {'dask', 'scipy.interpolate', 'clevercsv', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_dot_refuses_names_and_notes_unless_they_are_asked_for():
    data = pd.DataFrame({"y": [0, 1] * 100, "nurse": ["agency"] * 188 + [f"N. {i // 2}" for i in range(12)]})
    with pytest.raises(InputError, match="once or twice") as error:
        prepare("y ~ .", data)
    assert "N. " not in str(error.value)
    assert len(prepare("y ~ . + nurse", data).spec.columns) == 7
    assert len(prepare("y ~ .", data.assign(w=50), weights="w").spec.columns) == 7


def test_a_coefficient_for_each_pair_gets_a_notice():
    data = pd.DataFrame({"y": [0, 1] * 30, "id": np.arange(60) // 2})
    assert [notice.code for notice in prepare("y ~ C(id)", data).notices] == ["thin_levels"]
    assert not prepare("y ~ (1 | id)", data).notices
