"""Faults that a check must find, and traps in which a verdict mustn't be drawn. Each returns whether it spoke up."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

import bayeslogit as bl
from verification.groups import Grouped
from verification.matched import Matched
from verification.studies import Truth, columns, each, factors, gaussian, normals, regression, slopes

type Trial = Callable[[Generator], bool]


def _fit(terms: str, data: pd.DataFrame, rng: Generator, **options: str | bl.priors.Normal) -> bl.Fit:
    return bl.fit(f"y ~ {terms}", data, draws=500, chains=2, seed=int(rng.integers(2**31)), **options)


def _fails(checks: list[bl.Check], name: str) -> bool:
    return any(check.name == name and check.ok is False for check in checks)


def _rows(rng: Generator, n: int, size: int, truth: Truth) -> pd.DataFrame:
    return regression("", "", n, normals(size), truth).draw(rng)


def _counts(rng: Generator, size: int = 1, noise: float = 0.0) -> pd.DataFrame:
    frame = normals(size)(rng, 30)
    return frame.assign(n=200, y=rng.binomial(200, expit(0.5 * frame["x0"] - 0.5 + rng.normal(0, noise, 30))))


def missing_curve(rng: Generator) -> bool:
    data = _rows(rng, 800, 2, columns(lambda d: d.x0 + 0.6 * d.x0**2 - 1))
    return _fails(_fit("x0 + x1", data, rng).checks(), "Binned residuals")


def bent_probabilities(rng: Generator) -> bool:
    data = _rows(rng, 1500, 1, columns(lambda d: d.x0 + 0.6 * d.x0**2 - 1))
    return _fails(_fit("x0", data, rng).checks(), "LOO calibration")


def one_interaction_among_435_pairs(rng: Generator) -> bool:
    data = _rows(rng, 2000, 30, columns(lambda d: d.x0 + d.x21 * d.x29))
    return _fails(_fit(each("{}", 30), data, rng).checks(), "Rates by group")


def interaction_with_rare_events(rng: Generator) -> bool:
    data = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": 10**7})
    data["y"] = rng.binomial(10**7, np.array([2, 2, 2, 4]) * 1e-5)
    return _fails(_fit("a + b", data, rng, trials="n").checks(), "Rates by group")


def overdispersion(rng: Generator) -> bool:
    return _fails(_fit("x0", _counts(rng, noise=0.25), rng, trials="n").checks(), "Overdispersion")


def smoothed_counts(rng: Generator) -> bool:
    data = _counts(rng)
    data["y"] = np.round(200 * expit(0.5 * data["x0"]) + rng.normal(0, 2.5, 30))
    return _fails(_fit("x0", data, rng, trials="n").checks(), "Overdispersion")


def mistyped_count(rng: Generator) -> bool:
    data = _counts(rng)
    data.loc[0, "y"] //= 10
    return 0 in _fit("x0", data, rng, trials="n").influential_rows().index


def mistyped_predictor(rng: Generator) -> bool:
    data = _rows(rng, 200, 2, slopes(0, 1, 0))
    data.loc[0, ["x0", "y"]] = rng.choice([25, 999, 999_999]), 0
    return 0 in _fit("x0 + x1", data, rng).influential_rows().index


def outlier_in_qda(rng: Generator) -> bool:
    data = gaussian("", "qda", 200, 3).draw(rng)
    data.loc[0, "x0"] += 8
    return 0 in _fit("x0 + x1 + x2", data, rng, model="qda").influential_rows().index


def rows_entered_three_times(rng: Generator) -> bool:
    return _fails(_fit("x0 + x1", pd.concat([_rows(rng, 100, 2, slopes(0, 1))] * 3), rng).checks(), "Repeated rows")


def skewed_predictor_in_lda(rng: Generator) -> bool:
    data = gaussian("", "lda", 300, 2).draw(rng).assign(x0=lambda d: np.exp(d.x0))
    return _fails(_fit("x0 + x1", data, rng, model="lda").checks(), "Normality within classes")


def unequal_covariances_in_lda(rng: Generator) -> bool:
    data = gaussian("", "lda", 300, 2, stretch=1.5).draw(rng)
    return _fails(_fit("x0 + x1", data, rng, model="lda").checks(), "Equal covariances")


def odds_that_are_not_proportional(rng: Generator) -> bool:
    data = normals(2)(rng, 800)
    data["y"] = np.searchsorted([-1, 0.3, 1.5], data["x1"] + np.exp(0.3 * data["x0"]) * rng.logistic(size=800))
    return _fails(_fit("x0 + x1", data, rng, model="ordinal").checks(), "Proportional odds")


def missing_curve_in_matched_sets(rng: Generator) -> bool:
    return _fails(Matched("", 250, 5).fit(rng, curve=0.3).checks(), "Binned residuals")


def prior_that_erases_a_result(rng: Generator) -> bool:
    fit = _fit("x0", _rows(rng, 300, 1, slopes(0, 1)), rng, prior=bl.priors.Normal(0.1))
    return bool(fit.prior_sensitivity()["leans_on_prior"].all())


def _validation(rng: Generator, truth: Truth, name: str, change: Callable[[pd.DataFrame], pd.DataFrame]) -> bool:
    mle = bl.mle("y ~ x0", _rows(rng, 2000, 1, slopes(-1, 1)))
    return _fails(mle.validate(change(_rows(rng, 1000, 1, truth))).checks, name)


def new_rows_with_more_events(rng: Generator) -> bool:
    return _validation(rng, slopes(-0.5, 1), "Calibration", lambda d: d)


def new_rows_with_no_events(rng: Generator) -> bool:
    return _validation(rng, slopes(-50, 1), "Calibration", lambda d: d.head(60))


def new_rows_with_a_weaker_slope(rng: Generator) -> bool:
    return _validation(rng, slopes(-0.9, 0.5), "Calibration", lambda d: d)


def new_rows_that_follow_a_curve(rng: Generator) -> bool:
    return _validation(rng, columns(lambda d: d.x0 - 1 + 0.9 * np.cos(4 * d.x0)), "Calibration", lambda d: d)


def new_rows_with_twice_the_spread(rng: Generator) -> bool:
    return _validation(rng, slopes(-1, 1), "Shift in predictors", lambda d: d.assign(x0=2 * d.x0))


def new_rows_with_a_new_level(rng: Generator) -> bool:
    old, new = (factors(1, levels)(rng, 500).assign(y=rng.integers(2, size=500)) for levels in ("abcdefg", "abcdefgh"))
    return _fails(bl.mle("y ~ x0", old).validate(new).checks, "Shift in predictors")


def noise_wins_on_overdispersed_counts(rng: Generator) -> bool:
    data = _counts(rng, 6, 0.6)
    fits = {terms: _fit(terms, data, rng, trials="n") for terms in ("x0", each("{}", 6))}
    return bl.compare(fits).winner == each("{}", 6)


def knn_finds_signal_in_copies_of_noise(rng: Generator) -> bool:
    data = pd.concat([_rows(rng, 80, 3, slopes(0, 0))] * 3)
    found = bl.cross_validate("y ~ .", data, ["knn"], seed=1).evaluations["knn"]
    return bool(found.table.loc["auc", "lower"] > 0.5)


def interaction_called_confounding(rng: Generator) -> bool:
    data = pd.DataFrame(
        {"a": list("abab"), "b": list("ccdd"), "n": 1000, "y": rng.binomial(1000, [0.1, 0.2, 0.1, 0.07])}
    )
    return "opposite" in " ".join(bl.mle("y ~ a * b", data, trials="n").sentences(crude=True))


def shift_in_an_unchanged_skewed_column(rng: Generator) -> bool:
    data = _rows(rng, 700, 3, slopes(0, 0)).transform(lambda x: x if x.name == "y" else np.exp(1.5 * x))
    return _fails(bl.mle("y ~ .", data[:500]).validate(data[500:]).checks, "Shift in predictors")


def _sites(rng: Generator, count: int, size: int, spread: float) -> pd.DataFrame:
    study = Grouped("", "", count, size, spread)
    return study.rows(rng, study.effects(rng, count), size)[["y", "x", "drug", "site"]]


def _names_site(data: pd.DataFrame) -> bool:
    return any("(1 | site)" in notice.message for notice in bl.mle("y ~ x", data).notices)


def unmodelled_sites(rng: Generator) -> bool:
    return _names_site(_sites(rng, 20, 40, 0.6))


def unmodelled_pairs_of_visits(rng: Generator) -> bool:
    return _names_site(_sites(rng, 500, 2, 1.5).sample(frac=1, random_state=0))


def groups_of_two_kinds(rng: Generator) -> bool:
    study = Grouped("", "(1 | site)", 60, 40, 0.3)
    first, *others = study.effects(rng, 60)
    data = study.rows(rng, [first + 3 * (rng.random(60) < 0.25), *others], 40)
    return _fails(study.fit(data, rng).checks(), "Normal effects")


def odds_that_are_not_proportional_in_groups(rng: Generator) -> bool:
    data, effects = _sites(rng, 60, 12, 0), rng.normal(0, 1, 60)
    latent = effects[data["site"]] + rng.logistic(size=len(data))
    data["y"] = np.where(latent + data["x"] > 0, 1 + (latent > 1.2), 0)
    return any(
        notice.code == "proportional_odds" for notice in bl.mle("y ~ x + (1 | site)", data, model="ordinal").notices
    )


def groups_among_300_unused_columns(rng: Generator) -> bool:
    """With rare events, and from 5 to 1,000 values a column."""
    data = _rows(rng, 2000, 1, slopes(-4, 1))
    unused = pd.DataFrame(rng.integers(np.geomspace(5, 1000, 300), size=(2000, 300))).add_prefix("u")
    return any(notice.code == "unmodelled_groups" for notice in bl.mle("y ~ x0", data.join(unused)).notices)


def age_in_years_taken_for_groups(rng: Generator) -> bool:
    data = _rows(rng, 3000, 2, slopes(-1, 1, 1))
    return any(
        x.code == "unmodelled_groups" for x in bl.mle("y ~ x0", data.assign(age=(10 * data["x1"]).round())).notices
    )


FAULTS: list[Trial] = [
    missing_curve,
    bent_probabilities,
    one_interaction_among_435_pairs,
    interaction_with_rare_events,
    overdispersion,
    smoothed_counts,
    mistyped_count,
    mistyped_predictor,
    outlier_in_qda,
    rows_entered_three_times,
    skewed_predictor_in_lda,
    unequal_covariances_in_lda,
    odds_that_are_not_proportional,
    missing_curve_in_matched_sets,
    unmodelled_sites,
    unmodelled_pairs_of_visits,
    groups_of_two_kinds,
    odds_that_are_not_proportional_in_groups,
    prior_that_erases_a_result,
    new_rows_with_more_events,
    new_rows_with_no_events,
    new_rows_with_a_weaker_slope,
    new_rows_that_follow_a_curve,
    new_rows_with_twice_the_spread,
    new_rows_with_a_new_level,
]
TRAPS: list[Trial] = [
    noise_wins_on_overdispersed_counts,
    knn_finds_signal_in_copies_of_noise,
    interaction_called_confounding,
    shift_in_an_unchanged_skewed_column,
    groups_among_300_unused_columns,
    age_in_years_taken_for_groups,
]
