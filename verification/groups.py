"""Studies with groups: what their intervals cover, what their checks say, and whether the samplers are calibrated."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from scipy.special import expit, logit, roots_hermitenorm
from sklearn.metrics import log_loss, roc_auc_score

import bayeslogit as bl
from bayeslogit.blocks import Array
from bayeslogit.data import encode
from bayeslogit.interpret.predictions import log_mean_proba
from verification.claims import MLE, POSTERIOR, Outcomes, holds

SLOPES, BASE, CUTS = np.array([0.7, 0.5]), -0.6, (-1.0, 0.0, 1.2)
NODES, WEIGHTS = roots_hermitenorm(60)
NEW_ROWS = 20_000  # that stand for the truth


class Grouped(NamedTuple):
    """`x` varies within a site, and `drug` doesn't. Each site has two rooms, and raters cross the sites."""

    name: str
    groups: str
    sites: int
    size: int
    spread: float
    slope: float = 0.0
    room: float = 0.0
    rater: float = 0.0
    ordinal: bool = False

    def effects(self, rng: Generator, sites: int) -> list[Array]:
        spreads, counts = (self.spread, self.slope, self.room, self.rater), (sites, sites, 2 * sites, 30)
        return [rng.normal(0, spread, count) for spread, count in zip(spreads, counts, strict=True)]

    def rows(self, rng: Generator, effects: list[Array], size: int) -> pd.DataFrame:
        """`eta` is the truth. `ward` and `visit` are unused columns that make no difference."""
        site = np.repeat(np.arange(len(effects[0])), size)
        x, room, rater = rng.normal(size=len(site)), np.arange(len(site)) % 2, rng.integers(30, size=len(site))
        eta = BASE + SLOPES[0] * x + SLOPES[1] * (site % 2) + effects[0][site] + effects[1][site] * x
        eta += effects[2][2 * site + room] + effects[3][rater]
        y = np.digitize(eta + rng.logistic(size=len(site)), CUTS if self.ordinal else [0])
        columns = {"site": site, "room": room, "rater": rater, "ward": site // 3, "visit": rng.integers(8, size=len(x))}
        return pd.DataFrame({"y": y, "x": x, "drug": site % 2, "eta": eta, **columns})

    def fit(self, data: pd.DataFrame, rng: Generator) -> bl.Fit:
        model = "ordinal" if self.ordinal else "auto"
        return bl.fit(f"y ~ x + drug + {self.groups}", data, model=model, seed=int(rng.integers(2**31)))

    def risk(self, x: Array, drug: float) -> Array:
        """Of the highest class, averaged over the groups."""
        spread = np.sqrt(self.spread**2 + (self.slope * x) ** 2 + self.room**2 + self.rater**2)
        eta = BASE + SLOPES[0] * x + SLOPES[1] * drug - CUTS[-1] * self.ordinal
        return WEIGHTS @ expit(eta + np.outer(NODES, spread)) / WEIGHTS.sum()


def _metrics(fit: bl.Fit, new: pd.DataFrame, table: pd.DataFrame) -> list[bool]:
    whole = fit._fitted
    said = np.exp(log_mean_proba(whole.model, whole.draws_with_effects(400), encode(whole.spec, new).block))[:, 1]
    return holds(table.loc[["log_loss", "auc"]], POSTERIOR, [log_loss(new["y"], said), roc_auc_score(new["y"], said)])


def right_groups(study: Grouped, rng: Generator) -> tuple[Outcomes, Outcomes]:
    data = study.rows(rng, effects := study.effects(rng, study.sites), study.size)
    fit = study.fit(data, rng)
    if not fit.diagnostics.ok:
        return {}, {"Diagnostics": [True]}
    top, x, some = fit.classes[-1], data["x"].to_numpy(), data.sample(10, random_state=0)
    ratios, spread = (
        fit.odds_ratios(interval="wald", population=True),
        fit.group_variation("wald").loc[["sd(Intercept | site)"]],
    )
    risks = fit.risks("drug") if not study.ordinal else fit.risks("drug").xs(top)
    means = [study.risk(x, drug).mean() for drug in (0, 1)]
    limits, own = (f"lower[{top}]", f"upper[{top}]"), expit(some["eta"] - CUTS[-1] * study.ordinal)
    covered = {
        "odds ratios": holds(ratios, POSTERIOR, np.exp(SLOPES)),
        "spread": holds(spread, ("posterior_lower", "posterior_upper"), study.spread) if study.spread else [],
        "risks": holds(risks.iloc[:3], POSTERIOR, np.array([*means, means[1] - means[0]])),
        "known groups": holds(fit.predict(some), limits, own),
        "new groups": holds(
            fit.predict(some[["x", "drug"]]), limits, study.risk(some["x"].to_numpy(), some["drug"].to_numpy())
        ),
    }
    if study.sites >= 30:  # with fewer, a notice says that the MLE's are too narrow
        covered["odds ratios, MLE"] = holds(ratios, MLE, np.exp(SLOPES))
        covered["known groups, MLE"] = holds(fit.mle.predict(some), limits, own) if study.spread else []
    if not study.ordinal:
        averaged = np.exp(np.diff(logit([study.risk(np.median(x, keepdims=True), drug)[0] for drug in (0, 1)])))
        covered["averaged odds ratio"] = holds(ratios.loc[["drug"]], ("population_lower", "population_upper"), averaged)
        known = study.rows(rng, effects, NEW_ROWS // study.sites)
        unknown = study.rows(rng, [*study.effects(rng, NEW_ROWS)[:3], effects[3]], 1).assign(site=-1)
        covered["metrics, left out"] = _metrics(fit, known, fit.evaluate_loo().table)
        covered["metrics, new groups"] = _metrics(fit, unknown, fit.evaluate_new_groups().table)
    return covered, {"Diagnostics": [False]} | {x.name: [not x.ok] for x in fit.checks() if x.ok is not None}


GROUPED = [
    Grouped("40 groups of 20", "(1 | site)", 40, 20, 1),
    Grouped("6 groups of 150", "(1 | site)", 6, 150, 0.7),
    Grouped("300 groups of 3, spread 2.5", "(1 | site)", 300, 3, 2.5),
    Grouped("40 groups of 20, no spread", "(1 | site)", 40, 20, 0),
    Grouped("40 groups of 25, slopes", "(1 + x | site)", 40, 25, 1, slope=0.6),
    Grouped("40 groups of 2 rooms of 10", "(1 | site/room)", 40, 20, 0.8, room=0.8),
    Grouped("40 groups crossed with 30", "(1 | site) + (1 | rater)", 40, 25, 1, rater=0.7),
    Grouped("ordinal: 60 groups of 8", "(1 | site)", 60, 8, 1.5, ordinal=True),
]


class Calibrated(NamedTuple):
    """Simulation-based calibration. With parameters from the prior as the manual states it, and outcomes from those,
    each one's rank among its draws is uniform. Keeping only some data sets, by what they contain, leaves that so."""

    study: Grouped
    options: dict[str, str]

    @property
    def name(self) -> str:
        return self.study.name

    def ranks(self, rng: Generator) -> tuple[dict[str, list[list[float]]]]:
        study, design = self.study, self.study.rows(rng, self.study.effects(rng, self.study.sites), self.study.size)
        design["x"] = x = rng.uniform(0, 10, len(design))  # no value is wild, so its unit is its standard deviation
        site, drug, unit = design["site"].to_numpy(), design["drug"].to_numpy(), (x - x.mean()) / x.std()
        while True:
            slopes, (spread, other), correlation = rng.normal(size=2), rng.exponential(2, 2), rng.uniform(-1, 1)
            z, truth = rng.normal(size=(3, 2 * study.sites + 30)), {"x": slopes[0] / x.std(), "drug": slopes[1]}
            effect, rest = spread * z[0, site], slopes[0] * unit + slopes[1] * (drug - drug.mean())
            if study.slope:
                slope = other * (correlation * z[0] + np.sqrt(1 - correlation**2) * z[1]) / x.std()
                rest, effect = rest + slope[site] * x, effect - slope[site] * x.mean()
                # The tables give the intercept's spread where x is 0.
                root = np.array([[1, -x.mean()], [0, 1]]) @ (
                    np.array([[1, 0], [correlation, np.sqrt(1 - correlation**2)]]) * [[spread], [other / x.std()]]
                )
                spread, truth["sd(x | site)"] = np.linalg.norm(root, axis=1)
                truth["cor(Intercept, x | site)"] = root[0] @ root[1] / spread / truth["sd(x | site)"]
            if study.room or study.rater:
                rest += other * z[2, 2 * site + design["room"] if study.room else design["rater"]]
                truth["sd(Intercept | site:room)" if study.room else "sd(Intercept | rater)"] = other
            cuts = logit(np.cumsum(rng.dirichlet(np.ones(3)))[:-1]) if study.ordinal else rng.normal(size=1)
            noise = rng.gumbel(size=len(x)) if "link" in self.options else rng.logistic(size=len(x))
            if len(np.unique(y := np.digitize(rest + effect + noise, cuts))) > len(cuts):
                break
        at_zero = cuts[0] + truth["x"] * x.mean() + slopes[1] * drug.mean()
        truth |= {
            "sd(Intercept | site)": spread,
            **({"cut[0|1]": at_zero} if study.ordinal else {"Intercept": -at_zero}),
        }
        options = {"model": "ordinal" if study.ordinal else "auto", "seed": int(rng.integers(2**31)), **self.options}
        fit = bl.fit(f"y ~ x + drug + {study.groups}", design.assign(y=y), prior=bl.priors.Normal(1, 1), **options)
        draws = pd.concat(
            [fit.idata.posterior[name].to_series().unstack() for name in ("coefficient", "variation")], axis=1
        )
        found = {name: float((draws[name] < value).mean()) for name, value in truth.items()}
        first = fit._fitted.draws_with_effects()[
            :, fit._fitted.model.layout.size + fit._fitted.spec.effect_places[0][0, 0]
        ]
        found["effect"] = float((first < effect[0] + (slope[0] * x.mean() if study.slope else 0)).mean())
        kinds = {
            "slopes": ("x", "drug"),
            "intercept": ("Intercept", "cut"),
            "spreads": ("sd(", "cor("),
            "a group's effect": "effect",
        }
        return (
            {
                kind: [[rank for name, rank in found.items() if name.startswith(starts)]]
                for kind, starts in kinds.items()
            },
        )


def uniformity(ranks: list[list[float]]) -> float:
    """The smallest p-value of tests of each quantity's location and spread, adjusted for their number."""
    columns = np.transpose(ranks)
    tests = [stats.kstest(x, "uniform").pvalue for x in (*columns, *np.abs(2 * columns - 1))]
    return min(1.0, len(tests) * min(tests))


CALIBRATED = [
    Calibrated(Grouped("sweeps: 6 groups of 30", "(1 | site)", 6, 30, 1), {}),
    Calibrated(Grouped("sweeps: 150 groups of 3", "(1 | site)", 150, 3, 1), {}),
    Calibrated(Grouped("sweeps: slopes", "(1 + x | site)", 12, 15, 1, slope=1), {}),
    Calibrated(Grouped("sweeps: nested", "(1 | site/room)", 10, 16, 1, room=1), {}),
    Calibrated(Grouped("sweeps: crossed", "(1 | site) + (1 | rater)", 10, 20, 1, rater=1), {}),
    Calibrated(Grouped("sweeps: ordinal", "(1 | site)", 8, 12, 1, ordinal=True), {}),
    Calibrated(Grouped("sweeps: cloglog", "(1 | site)", 12, 12, 1), {"link": "cloglog"}),
    Calibrated(Grouped("NUTS: 6 groups of 30", "(1 | site)", 6, 30, 1), {"sampler": "nuts"}),
]
