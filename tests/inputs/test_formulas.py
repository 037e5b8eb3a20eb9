"""Terms, codings and bases, against R's known results and against patsy."""

import contextlib
import time

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bayeslogit.data import encode, prepare
from bayeslogit.errors import InputError
from bayeslogit.storage.spec import from_json, to_json


def design(formula, data, **options):
    table = prepare(formula, data, **options)
    return pd.DataFrame(table.spec.design(table.sample.values, table.n_rows), columns=table.spec.columns)


@pytest.mark.parametrize(
    ("right", "columns"),
    [
        ("1", "Intercept"),
        ("age * race", "Intercept age race[other] race[white] age:race[other] age:race[white]"),
        ("age:weight + change", "Intercept change age:weight"),
        ("(age + weight + change)^2 - age:change", "Intercept age weight change age:weight weight:change"),
        ("age:weight + weight:age + age:age", "Intercept age age:weight"),
        ("age + race - 1", "age race[black] race[other] race[white]"),
        ("0 + smoke + race", "smoke[False] smoke[True] race[other] race[white]"),
        ("-1 + age + 1", "Intercept age"),
        ("age:smoke", "Intercept age:smoke[False] age:smoke[True]"),
        ("age + age:smoke", "Intercept age age:smoke[True]"),
        ("smoke + smoke:C(visits)", "Intercept smoke[True] " + " ".join(
            f"smoke[{s}]:C(visits)[{v}]" for v in (2, 3) for s in (False, True)
        )),
        (". - town - race - weight - change", "Intercept age smoke[True] visits"),
        ("I(age^2) + I(age ^ 2) + I(age>20)", "Intercept I(age^2) I(age>20)[True]"),
        ("poly(age, 2) - poly(age,2) + poly(change,2)", "Intercept poly(change,2)[1] poly(change,2)[2]"),
    ],
)  # fmt: skip
def test_columns_follow_r(births, right, columns):
    assert prepare(f"low ~ {right}", births).spec.columns == tuple(columns.split())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("race * smoke * age", "race * smoke * age"),
        ("race + race:age - 1", "race + race:age - 1"),
        ("C(visits) * race", "C(visits) * race"),
        ("log(age) + sqrt(weight)", "np.log(age) + np.sqrt(weight)"),
        ("exp(change) + abs(change)", "np.exp(change) + np.abs(change)"),
        ("I(-age^2 / 2 - 1) + I(2^-visits) + log(age, 10)", "I(-age**2 / 2 - 1) + I(2.0**-visits) + np.log10(age)"),
        ("scale(age) + center(weight)", "scale(age, ddof=1) + center(weight)"),
        ("I(change / sd(change))", "I(change / change.std())"),
        ("I(race == 'white' & !(age > 30) | smoke)", "I((race == 'white') & ~(age > 30) | smoke)"),
        ("bs(weight, df=6)", "bs(weight, df=6)"),
        ("bs(age, knots=c(20, 30), degree=2)", "bs(age, knots=[20, 30], degree=2)"),
    ],
)  # fmt: skip
def test_values_match_patsy(births, ours, theirs):
    got, expected = design(f"low ~ {ours}", births).to_numpy(), np.asarray(patsy.dmatrix(theirs, births))
    # The two order their terms differently.
    order = np.cos(np.arange(len(births)))
    np.testing.assert_allclose(got[:, np.argsort(order @ got)], expected[:, np.argsort(order @ expected)], atol=1e-9)


def test_first_factor_varies_fastest(births):
    got = design("low ~ race:C(visits) - 1", births)
    assert list(got)[:2] == ["race[black]:C(visits)[1]", "race[other]:C(visits)[1]"]
    np.testing.assert_array_equal(got["race[other]:C(visits)[3]"], (births.race == "other") & (births.visits == 3))


@pytest.mark.parametrize("origin", [0, 1e9])
def test_poly_gives_the_tabulated_orthogonal_polynomials(origin):
    got = design("y ~ poly(x, 3) - 1", {"y": [0, 1, 0, 1, 1], "x": origin + np.arange(5)})
    expected = np.array([[-2, -1, 0, 1, 2], [2, -1, -2, -1, 2], [-1, 2, 0, -2, 1]]).T / np.sqrt([10, 14, 10])
    np.testing.assert_allclose(got, expected, atol=1e-9)


def test_cr_is_the_natural_spline_basis_less_one_column(births):
    expected = np.asarray(patsy.dmatrix("cr(weight, df=5) - 1", births))[:, 1:]
    np.testing.assert_allclose(design("low ~ cr(weight, df=4) - 1", births), expected, atol=1e-10)


@pytest.mark.parametrize("term", ["bs(weight, df=5)", "cr(weight, df=3)"])
def test_splines_continue_along_their_tangent(births, term):
    spec, top = prepare(f"low ~ {term}", births).spec, births.weight.max()
    inside, edge, far = spec.design({"weight": top + np.array([-1e-4, 0, 1e4])}, 3)
    np.testing.assert_allclose(far, edge + 1e8 * (edge - inside), atol=1e-3)


def test_a_common_value_does_not_collapse_the_knots(births):
    births.loc[:40, "weight"] = 0
    assert np.linalg.matrix_rank(design("low ~ cr(weight, df=3)", births)) == 4


def test_small_integers_do_not_overflow():
    data = {"y": [0, 1], "i": np.array([100, 90], np.int8)}
    assert design("y ~ I(i^2)", data)["I(i^2)"].tolist() == [10_000, 8_100]


def test_odd_names(births):
    births.columns = ["is low", "lambda", "bore.mm", "C", "âge", "Intercept", "2nd", "batch"]
    spec = prepare("`is low` ~ lambda + bore.mm + C + C(batch) + âge + 2nd + log(`lambda`)", births).spec
    assert spec.columns[1:5] == ("lambda", "bore.mm", "C", "C(batch)[2]")
    assert spec.columns[-3:] == ("âge[white]", "2nd[True]", "log(lambda)")
    assert prepare("y ~ .", {"y": [0, 1], "Intercept": [3, 4]}).spec.columns == ("Intercept", "Intercept'")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("low ~ age^2", r"I\(age\^2\)"),
        ("low ~ age + 1 | race", "in brackets"),
        ("low ~ age / 2", r"inside I\(\)"),
        ("low ~ agee", "Nearest: 'age'"),
        ("low ~ age + low", "also on the right"),
        ("low ~ age +", "ends too early"),
        ("low ~ age weight", "backticks"),
        ("~ age", "outcome ~"),
        ("low ~ 0", "no terms"),
        ("cbind(low, age, visits) ~ race", "cbind.successes"),
        ("low ~ s(age)", r"cr\(x"),
        ("low ~ log(race)", "categorical"),
        ("low ~ log(change)", "'change' is -"),
        ("low ~ I(log(change) > 0)", "undefined"),
        ("low ~ I(race == 'whyte')", "Nearest: 'white'"),
        ("low ~ poly(visits, 3)", "too few different values"),
        ("low ~ bs(age, knots=c(99))", "within its values"),
        ("low ~ log(poly(age, 2))", "nothing can enclose"),
        ("low ~ __import__('os')", "can't call"),
        ("low ~ I(age.__class__)", "no column"),
        ("low ~ {age}", "can't have"),
    ],
)
def test_refusals(births, formula, message):
    with pytest.raises(InputError, match=message):
        prepare(formula, births)


@pytest.mark.parametrize(
    "right",
    [".^9", "*".join(f"x{i}" for i in range(40)), "C(x1):C(x2):C(x3)", "(" * 5000 + "x1", "-" * 5000 + "x1",
     "x1+" * 20_000, "bs(x1, df=1e9)", "bs(x1, df=2500) + bs(x2, df=2500)", "+".join([".^2"] * 5000)],
    ids=range(9),
)  # fmt: skip
def test_oversized_formulas_are_refused_quickly(right):
    data = {f"x{i}": np.arange(100.0) for i in range(40)} | {"y": np.arange(100) % 2}
    start = time.process_time()
    with pytest.raises(InputError, match=r"limit|nested|4,000"):
        prepare(f"y ~ {right}", data)
    assert time.process_time() - start < 5


ATOMS = ["age", "change", "race", "smoke", "visits", "`town`", ".", "0", "1", "2", "1e400", "'white'", "TRUE", "c(20)"]
SIGNS = ["+", "+", "-", "*", ":", "^", "/", "==", ">", "&", "|", ",", ", df=", ", knots="]
CALLS = ["", "-", "!", "I", "I", "C", "log", "exp", "sqrt", "mean", "sd", "scale", "center", "poly", "bs", "cr"]
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS[:5]) | st.sampled_from(ATOMS),
    lambda inner: (
        st.builds("{}{}{}".format, inner, st.sampled_from(SIGNS), inner)
        | st.builds("{}({})".format, st.sampled_from(CALLS), inner)
    ),
    max_leaves=5,
)
SOUP = st.lists(st.sampled_from([*ATOMS, *SIGNS, *CALLS, *"()[]`'~= "]) | st.text(max_size=2), max_size=8).map("".join)


@settings(max_examples=500, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(EXPRESSIONS | EXPRESSIONS.map("I({})".format) | SOUP)
def test_any_formula_is_refused_or_gives_a_design_that_can_be_rebuilt(births, right):
    table = None
    with contextlib.suppress(InputError):
        table = prepare(f"low ~ {right}", births)
    if table is not None:
        spec = from_json(to_json(table.spec))
        rebuilt = spec.design(encode(spec, births).block.values, len(births))
        assert not np.isnan(rebuilt).any()
        np.testing.assert_array_equal(rebuilt, table.spec.design(table.sample.values, table.n_rows))
        for name in spec.predictors:
            assert list(table.only(name).spec.predictors) == [name]
