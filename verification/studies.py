"""Simulated studies in which the model is right."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, softmax
from scipy.stats import gumbel_l, multivariate_normal, norm

from bayeslogit.blocks import Array

type Predictors = Callable[[Generator, int], pd.DataFrame]
type Truth = Callable[[pd.DataFrame], Array]  # each class's log-odds against the first, shape (rows, classes - 1)


@dataclass(frozen=True)
class Study:
    """The outcome is `y`, with classes 0, 1, ..."""

    name: str
    terms: str
    rows: int
    population: Callable[[Generator, int], pd.DataFrame]
    log_odds: Truth
    options: dict[str, str | dict[int, float]] = field(default_factory=dict)
    sample: Callable[[Generator, int], pd.DataFrame] | None = None  # where it isn't drawn at random
    few_events: bool = False  # for its predictors: then the prior really matters, and the MLE is known to be too large
    cumulative: Truth | None = None  # for ordered classes, the shift in the log-odds of a higher one

    def draw(self, rng: Generator) -> pd.DataFrame:
        return (self.sample or self.population)(rng, self.rows)

    def proba(self, frame: pd.DataFrame) -> Array:
        return softmax(np.insert(self.log_odds(frame), 0, 0, axis=1), axis=1)


def normals(size: int) -> Predictors:
    return lambda rng, n: pd.DataFrame(rng.normal(size=(n, size))).add_prefix("x")


def mixed(rng: Generator, n: int) -> pd.DataFrame:
    return normals(2)(rng, n).assign(g=rng.choice(list("abc"), n))


def exposed(rng: Generator, n: int) -> pd.DataFrame:
    return mixed(rng, n).assign(t=rng.choice([0.25, 1, 3], n))


def skewed(rng: Generator, n: int) -> pd.DataFrame:
    return normals(2)(rng, n).assign(x1=lambda d: np.exp(1.3 * d.x1))


def factors(size: int, levels: str = "abcd") -> Predictors:
    return lambda rng, n: pd.DataFrame(rng.choice(list(levels), (n, size))).add_prefix("x")


def slopes(intercept: float, *values: float) -> Truth:
    """On x0, x1, ..."""
    return lambda d: intercept + d[[f"x{j}" for j in range(len(values))]].to_numpy() @ np.array(values)[:, None]


def columns(*truths: Callable[[pd.DataFrame], pd.Series]) -> Truth:
    return lambda d: np.column_stack([truth(d) for truth in truths])


def regression(
    name: str, terms: str, rows: int, predictors: Predictors, truth: Truth, few_events: bool = False
) -> Study:
    def population(rng: Generator, n: int) -> pd.DataFrame:
        frame = predictors(rng, n)
        scores = np.insert(truth(frame), 0, 0, axis=1)
        return frame.assign(y=(scores + rng.gumbel(size=scores.shape)).argmax(axis=1))

    return Study(name, terms, rows, population, truth, few_events=few_events)


def counts(name: str, terms: str, rows: int, trials: int, predictors: Predictors, truth: Truth) -> Study:
    def population(rng: Generator, n: int) -> pd.DataFrame:
        frame = predictors(np.random.default_rng(0), rows)  # the rows are fixed by design, as doses are
        return frame.assign(n=trials, y=rng.binomial(trials, 1 / (1 + np.exp(-truth(frame)[:, 0]))))

    return Study(name, terms, rows, population, truth, {"trials": "n"})


def _drawn(name: str, terms: str, rows: int, predictors: Predictors, truth: Truth, **options: str) -> Study:
    return replace(regression(name, terms, rows, predictors, truth), options=dict(options))


def ordinal(name: str, terms: str, rows: int, cuts: tuple[float, ...], shift: Truth, few_events: bool = False) -> Study:
    def log_odds(frame: pd.DataFrame) -> Array:
        logs = np.log(np.diff(expit(np.array([-np.inf, *cuts, np.inf]) - shift(frame)), axis=1))
        return logs[:, 1:] - logs[:, :1]

    return replace(_drawn(name, terms, rows, mixed, log_odds, model="ordinal"), cumulative=shift, few_events=few_events)


def linked(name: str, link: str, terms: str, rows: int, eta: Truth) -> Study:
    law = {"probit": norm, "cloglog": gumbel_l}[link]
    return _drawn(name, terms, rows, exposed, lambda d: law.logcdf(eta(d)) - law.logsf(eta(d)), link=link)


def frequencies(study: Study, name: str) -> Study:
    def population(rng: Generator, n: int) -> pd.DataFrame:
        return study.population(rng, n).value_counts().reset_index(name="w")

    return Study(name, study.terms, study.rows, population, study.log_odds, {"weights": "w"})


def gaussian(
    name: str,
    model: str,
    rows: int,
    size: int,
    shares: tuple[float, ...] = (0.5, 0.5),
    stretch: float = 1.0,
    balanced: bool = False,
    few_events: bool = False,
) -> Study:
    """Correlated Normal classes, each 1.2 standard deviations from the last and `stretch` times as wide."""
    root = np.linalg.cholesky(0.6 ** np.abs(np.subtract.outer(range(size), range(size))))
    step, names = root.sum(axis=1) * 1.2 / size**0.5, [f"x{j}" for j in range(size)]

    def of_classes(rng: Generator, y: Array) -> pd.DataFrame:
        x = rng.normal(size=(len(y), size)) @ root.T * stretch ** y[:, None] + y[:, None] * step
        return pd.DataFrame(x, columns=names).assign(y=y)

    def truth(frame: pd.DataFrame) -> Array:
        laws = [multivariate_normal(k * step, root @ root.T * stretch ** (2 * k)) for k in range(len(shares))]
        scores = np.column_stack([law.logpdf(frame[names].to_numpy(float)) for law in laws]) + np.log(shares)
        return scores[:, 1:] - scores[:, :1]

    return Study(
        name,
        " + ".join(names),
        rows,
        lambda rng, n: of_classes(rng, rng.choice(len(shares), n, p=shares)),
        truth,
        {"model": model, **({"shares": dict(enumerate(shares))} if balanced else {})},
        (lambda rng, n: of_classes(rng, np.arange(n) % len(shares))) if balanced else None,
        few_events,
    )


def each(form: str, size: int) -> str:
    return " + ".join(form.format(f"x{j}") for j in range(size))


ORDINARY = columns(lambda d: 0.8 * d.x0 - 0.4 * d.x1 + 0.6 * (d.g == "b") - 0.7)
WITH_OFFSET, TIMED = "x0 + x1 + offset(log(t))", columns(lambda d: 0.6 * d.x0 - 1 + np.log(d.t))
THREE_CLASSES = columns(lambda d: 0.8 * d.x0 + 0.5 * (d.g == "b"), lambda d: 0.6 * d.x1 - 0.4 * d.x0 - 0.3)
TIES = regression("ties: two factors", "x0 + x1", 600, factors(2, "ab"), columns(lambda d: 0.5 * (d.x0 == "b") - 1))

STUDIES = [
    regression("ordinary: 400 × 3", "x0 + x1 + g", 400, mixed, ORDINARY),
    regression("few rows: 40 × 2", "x0 + x1", 40, normals(2), slopes(0, 0.8, 0), few_events=True),
    regression("about 8 events in 600", "x0", 600, normals(1), slopes(-4.8, 1), few_events=True),
    regression("20 events, a skewed predictor", "x0 + x1", 3000, skewed, slopes(-5.5, 1, 0), few_events=True),
    regression("nothing to find: 200 × 5", each("{}", 5), 200, normals(5), slopes(-0.5, 0), few_events=True),
    regression("a curve and an interaction", "poly(x0, 2) + x1 * g", 800, mixed, columns(
        lambda d: 0.5 * d.x0 - 0.3 * d.x0**2 + 0.6 * d.x1 * (d.g == "b")
    )),
    TIES,
    frequencies(TIES, "frequencies"),
    counts("counts: 30 rows of 50", "x0 + x1 + g", 30, 50, mixed, ORDINARY),
    counts("rare events in 40 million", "x0 + x1", 40, 10**6, normals(2), slopes(-11, 0.5, 0)),
    regression("softmax: 500 × 3", "x0 + x1 + g", 500, mixed, THREE_CLASSES),
    ordinal("ordinal: 400 × 3, 4 classes", "x0 + x1 + g", 400, (-1.5, -0.3, 1), ORDINARY),
    ordinal("ordinal: 60 × 2, a rare class", "x0 + x1", 60, (-0.5, 0.8, 3), slopes(0, 0.8, 0), few_events=True),
    linked("probit: 400 × 3", "probit", "x0 + x1 + g", 400, ORDINARY),
    linked("cloglog, with an offset", "cloglog", WITH_OFFSET, 500, lambda d: TIMED(d) - 0.5),
    regression("logistic, with an offset", WITH_OFFSET, 500, exposed, TIMED),
    gaussian("LDA: 200 × 5", "lda", 200, 5),
    gaussian("LDA: 3 classes", "lda", 300, 2, (0.5, 0.3, 0.2)),
    gaussian("LDA: balanced, 2% known", "lda", 400, 2, (0.98, 0.02), balanced=True),
    gaussian("LDA: 40 × 10", "lda", 40, 10, few_events=True),
    gaussian("QDA: 300 × 3", "qda", 300, 3, stretch=1.4),
    gaussian("QDA: 90 × 15", "qda", 90, 15, stretch=1.2, few_events=True),
]  # fmt: skip

HUGE = [
    regression(
        "tall: 150,000 × 2, 0.3% events",
        "x0 + x1",
        150_000,
        lambda rng, n: normals(2)(rng, n).round(1),
        slopes(-6, 0.6, 0),
    )
]

# The default prior with many predictors for the events. Coverage is of the odds ratios that aren't 1.
CROWDED = [
    regression("300 × 30; five of 0.8", each("{}", 30), 300, normals(30), slopes(-2.5, *[0.8] * 5)),
    regression("300 × 30; one of 2.5", each("{}", 30), 300, normals(30), slopes(-2.5, 2.5)),
    regression("300 × 30; all small", each("{}", 30), 300, normals(30), slopes(-2, *[0.15, -0.15] * 15)),
    regression("500 × 10; five of 2.5", each("{}", 10), 500, normals(10), slopes(0, *[2.5] * 5)),
    regression("400 × 3; 3, 2 and 1", each("{}", 3), 400, normals(3), slopes(0, 3, 2, 1)),
    regression("300 × 12 factors of 4 levels", each("{}", 12), 300, factors(12), columns(
        lambda d: 1.2 * sum(d[f"x{j}"] == "b" for j in range(4)) - 3
    )),
    regression("300 × 8 splines of 4 df", each("cr({}, df=4)", 8), 300, normals(8), slopes(-2.3, 1, 1, 1)),
    regression("softmax: 250 × 20, 3 classes", each("{}", 20), 250, normals(20), columns(
        lambda d: 0.9 * (d.x0 + d.x1 + d.x2) - 1.3, lambda d: 0.9 * (d.x0 - d.x3 + d.x4) - 1.3
    )),
]  # fmt: skip
