"""Imputation. About 30% of a predictor is missing at random given the outcome, so complete rows are biased."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

import bayeslogit as bl
from verification.claims import MLE, POSTERIOR, Outcomes, holds

type Errors = dict[str, list[list[float]]]


class Gapped(NamedTuple):
    """`x` has the gaps. The model has it in an interaction with `arm`, unless it's curved."""

    name: str
    size: int = 1000
    kind: str = "Normal"  # of x: or "skewed", "count", "binary" or "levels"
    curved: bool = False
    uneven: bool = False  # x's spread, and its link to z, differ by arm
    ordinal: bool = False
    design: str = ""  # or "groups", "of groups" or "survey"
    auxiliary: bool = False  # the gaps then depend on a proxy of x, which has its own link to the outcome
    imputations: int | None = 60  # far fewer than the default, which only adds noise, so that there can be many runs

    def _predictor(self, latent: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        """The column, and what the model's term makes of it."""
        if self.kind == "levels":
            level = np.argmax(np.outer(latent, [0, 1, -1]) + rng.gumbel(size=(len(latent), 3)), axis=1)
            return np.array(list("abc"), object)[level], 1.0 * (level == 1)
        x = {
            "Normal": latent,
            "skewed": np.exp(latent),
            "count": rng.poisson(np.exp(latent / 2) / 1.5).astype(float),
            "binary": 1.0 * (latent > 0.5),
        }[self.kind]
        return x, latent if self.kind == "skewed" else x

    def rows(self, rng: Generator) -> pd.DataFrame:
        n, n_sites = self.size, 200 if self.design == "of groups" else 50
        z, arm, site = rng.normal(size=n), rng.integers(2, size=n), rng.integers(n_sites, size=n)
        latent = 0.5 * z + 0.6 * (arm - 0.5) + 0.8 * rng.normal(size=n)
        if self.uneven:
            latent = (0.2 + 0.8 * arm) * z + (0.5 + arm) * rng.normal(size=n)
        if self.design == "groups":
            latent = 0.8 * latent + 0.6 * rng.normal(size=n_sites)[site]
        if self.design == "of groups":
            latent = rng.normal(size=n_sites)[site]
        x, term = self._predictor(latent, rng)
        eta = -0.6 + 0.5 * z + 0.4 * arm + (0.3 * term + 0.5 * term**2 if self.curved else (0.3 + 0.9 * arm) * term)
        eta += 0.7 * rng.normal(size=n_sites)[site] * ("groups" in self.design)
        y = np.digitize(eta + rng.logistic(size=n), [0, 1.2] if self.ordinal else [0])
        proxy = latent + 0.5 * y + 0.7 * rng.normal(size=n)
        lost = rng.random(n) < expit(
            -1.7
            - 0.7 * (self.design == "survey")
            + (y > 0) * (1 + arm / 2 + 1.5 * (proxy - 0.8 if self.auxiliary else z))
        )
        if self.design == "of groups":
            sizes = np.maximum(np.bincount(site, minlength=n_sites), 1)
            rate, mean = (np.bincount(site, values, n_sites) / sizes for values in (y, z))
            lost = (rng.random(n_sites) < expit(-2.6 + 3.5 * rate + mean))[site]
        chance = expit(-1 + y * (1 + z)) if self.design == "survey" else np.ones(n)
        columns = {"y": y, "x": pd.Series(x).mask(lost), "z": z, "arm": arm, "proxy": proxy, "w": 1 / chance}
        columns |= {"site": site, "noise": pd.Series(rng.choice(list("abc"), n)).mask(rng.random(n) < 0.05)}
        return pd.DataFrame(columns)[rng.random(n) < chance]

    @property
    def formula(self) -> str:
        x = "bs(x, df=4) + arm" if self.curved else "log(x) * arm" if self.kind == "skewed" else "x * arm"
        return f"y ~ {x} + z + noise" + " + (1 | site)" * ("groups" in self.design)

    def ratios(self, fit: bl.Fit | bl.MLE) -> tuple[pd.DataFrame, np.ndarray]:
        """Log odds ratios of x and of z, with the true ones."""
        of_z = fit.odds_ratios(interval="wald").loc[["z"]]
        if self.curved:
            table, truth = fit.odds_ratio_curve("x", 0, [-1.2, 1.2]), [0.36, 1.08]
        elif self.kind == "skewed":
            each = [fit.odds_ratio_curve("x", 1, [np.e], at={"arm": arm}) for arm in (0, 1)]
            table, truth = pd.concat(each), [0.3, 1.2]
        else:
            table, truth = fit.odds_ratios(interval="wald").iloc[:2], [0.3, 1.2]
        return np.log(pd.concat([table, of_z]).filter(["mle", *MLE, "median", *POSTERIOR])), np.array([*truth, 0.5])


def right_imputations(study: Gapped, rng: Generator) -> tuple[Outcomes, Outcomes, Errors, Errors]:
    data, seed = study.rows(rng), int(rng.integers(2**31))
    options = {"model": "ordinal" if study.ordinal else "auto"}
    options |= {"survey": bl.Survey("w", clusters="site")} if study.design == "survey" else {}
    gaps = {"missing": "impute", "auxiliary": ["proxy"] * study.auxiliary, "imputations": study.imputations}
    lengths = {"draws": 500, "chains": 2} if study.imputations else {}
    fit = bl.fit(study.formula, data, **lengths, seed=seed, **options, **gaps)
    (table, truth), (complete, _) = map(study.ratios, (fit, bl.mle(study.formula, data, **options)))
    covered = {"odds ratios, MLE": holds(table, MLE, truth), "odds ratios": holds(table, POSTERIOR, truth)}
    alarms = {} if study.imputations else {"Diagnostics": [not fit.diagnostics.ok]}
    alarms["Term test at 1%"] = [fit.term_tests().loc["noise", "p_value"] < 0.01]
    errors = {"MLE": [list(table["mle"] - truth)], "posterior": [list(table["median"] - truth)]}
    return covered, alarms, errors, {"MLE": [list(complete["mle"] - truth)]}


GAPPED = [
    Gapped("gaps: an interaction"),
    Gapped("gaps: a spline", 3000, curved=True),
    Gapped("gaps: the log of a skewed column", 2000, kind="skewed"),
    Gapped("gaps: a count", kind="count"),
    Gapped("gaps: a binary column", kind="binary"),
    Gapped("gaps: three levels", 1500, kind="levels"),
    Gapped("gaps: unlike in two arms", 2000, uneven=True),
    Gapped("gaps: ordinal", ordinal=True),
    Gapped("gaps: an auxiliary column", auxiliary=True),
    Gapped("gaps: a survey", 4000, design="survey"),
]
SLOWLY_GAPPED = [
    Gapped("gaps: 200 rows, with the default imputations", 200, imputations=None),
    Gapped("gaps: 10,000 rows", 10_000),
    Gapped("gaps: 50 groups", design="groups"),
    Gapped("gaps: a column of whole groups", 1500, design="of groups"),
]
