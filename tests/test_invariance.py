"""What mustn't matter: units, origins, row order, reference levels, and whether rows are counted or expanded."""

import numpy as np
import pandas as pd
import pymc  # noqa: F401 - it raises the recursion limit, which Hypothesis forbids within a test
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_posterior, trial

import bayeslogit as bl
from bayeslogit.interpret.coefficients import coefficient_draws
from bayeslogit.posterior.priors import Default, Normal

quick = settings(max_examples=12, deadline=None, derandomize=True)
seeds, models = st.integers(0, 10**6), st.sampled_from(["logistic", "softmax", "lda", "qda"])
FORMULAS = ["x * g", "x + I(x^2) + z", "x * z", "poly(x, 2) * g", "cr(x, df=3) + g", "g + x:g", "x * g + z + I(z^2)"]


def space_of(fit):
    return fit.family.prior_space(fit.training_data.problem)


def prior_covariance(formula, data, **options):
    """Of the first rows' log-odds between the classes, in a fixed order. It determines a Normal prior's predictions."""
    fit = bl.mle(formula, data, **options)._fitted
    root = Default().affine(space_of(fit)).root
    effects = fit.model.log_odds(root.T, fit.model.rows(fit.training_data.table.sample.take(slice(15))))
    scores = np.insert(effects, 0, 0, axis=1)[:, np.argsort(fit.classes)]
    contrasts = (scores[:, 1:] - scores[:, :1]).reshape(len(root), -1)
    return contrasts.T @ contrasts


@quick
@given(
    seeds,
    st.sampled_from(FORMULAS),
    st.sampled_from("yk"),
    st.floats(-6, 6),
    st.floats(-200, 200),
    st.sampled_from("bc"),
)
def test_the_prior_ignores_units_origins_and_references(seed, terms, outcome, power, shift, level):
    data, formula = trial(120, seed), f"{outcome} ~ {terms}"
    reference = {"g": level} if "g" in terms else {}
    reference |= {"k": "mid"} if outcome == "k" else {}
    moved = prior_covariance(formula, data.assign(x=(data["x"] + shift) * 10**power), reference=reference)
    np.testing.assert_allclose(moved, prior_covariance(formula, data), rtol=1e-6, atol=1e-6)


def test_the_prior_is_as_documented():
    data = trial().assign(t=lambda frame: 10 * (frame["z"] > 1))
    data.loc[:1, "x"] = [1e6, -1e7]
    space = space_of(bl.mle("y ~ x + g + t", data)._fitted)
    root = space.to_user @ Normal().affine(space).root
    lower, upper = np.quantile(data["x"], [0.25, 0.75])
    fenced = data["x"].clip(lower - 3 * (upper - lower), upper + 3 * (upper - lower))
    expected = np.diag([25, (2.5 / fenced.std(ddof=0)) ** 2, 6.25, 6.25, 0.25**2])
    expected[2, 3] = expected[3, 2] = 6.25 / 2
    root[0] = [1, fenced.mean(), (data["g"] == "b").mean(), (data["g"] == "c").mean(), data["t"].mean()] @ root
    np.testing.assert_allclose(root @ root.T, expected, atol=1e-7)


@pytest.mark.parametrize("terms", ["year * g", "year + I(year^2)"])
def test_posterior_predictions_do_not_move(terms):
    data = trial(60).assign(year=lambda frame: np.round(frame["z"]))
    moved = data.assign(year=2000 + data["year"] / 12)
    other = bl.fit(f"y ~ {terms}", moved, reference={"g": "c"} if "g" in terms else None, seed=2).predict(moved)
    np.testing.assert_allclose(other["p[1]"], bl.fit(f"y ~ {terms}", data, seed=1).predict(data)["p[1]"], atol=0.02)


def test_two_classes_give_softmax_the_logistic_posterior():
    fits = [bl.fit("y ~ x + g", trial(40), model=model, seed=1) for model in ("logistic", "softmax")]
    assert_same_posterior(*(fit.idata.posterior["coefficient"] for fit in fits))


@quick
@given(seeds, models, st.floats(-9, 9))
def test_the_mle_ignores_row_order_and_units(seed, model, power):
    data = trial(150, seed)
    other = data.assign(x=data["x"] * 10**power).sample(frac=1, random_state=0)
    first, second = (bl.mle("y ~ x + z", frame, model=model).predict(frame) for frame in (data, other))
    pd.testing.assert_frame_equal(first, second.sort_index(), rtol=1e-5)


@quick
@given(seeds, models, st.sampled_from([400, 3000]))
def test_counted_and_expanded_rows_agree(seed, model, rows):
    expanded = trial(rows, seed).assign(x=lambda frame: frame["x"] // 2 * 2, z=lambda frame: frame["z"] // 0.5)
    counted = expanded.groupby(["x", "z"], as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    weighted = expanded.groupby(["x", "z", "y"], as_index=False).size()
    first, *others = (
        bl.fit("y ~ x + scale(z)", data, model=model, seed=1, **options)
        for data, options in ((expanded, {}), (counted, {"trials": "n"}), (weighted, {"weights": "size"}))
    )
    for other in others:
        pd.testing.assert_frame_equal(other.mle.coefficients(), first.mle.coefficients(), rtol=1e-5)
        pd.testing.assert_frame_equal(other.mle.evaluate().table, first.mle.evaluate().table, rtol=1e-5, atol=1e-7)
        pd.testing.assert_frame_equal(other.mle.risks("x"), first.mle.risks("x"), rtol=1e-4)
        assert other.mle.bic == pytest.approx(first.mle.bic)
        assert_same_posterior(
            *(
                coefficient_draws(fit.model, fit.draws()).to_numpy().reshape(4, len(fit.draws()) // 4, -1)
                for fit in (other._fitted, first._fitted)
            )
        )


def test_counted_and_expanded_rows_have_one_prior_and_one_loo():
    expanded = trial(200).assign(x=lambda frame: frame["x"].round(-1)).sort_values(["x", "g"])
    counted = expanded.groupby(["x", "g"], as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    fits = bl.fit("y ~ x * g", expanded, seed=1), bl.fit("y ~ x * g", counted, trials="n", seed=1)
    roots = [space.to_user @ Default().affine(space).root for space in (space_of(fit._fitted) for fit in fits)]
    np.testing.assert_allclose(roots[0] @ roots[0].T, roots[1] @ roots[1].T, atol=1e-8)
    first, second = (fit.loo() for fit in fits)
    assert [second.elpd, second.se, len(second.elpd_i)] == pytest.approx([first.elpd, first.se, 200], abs=0.5)
