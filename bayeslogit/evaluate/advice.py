"""What a ranking comes to: which model to use, and for nested ones, likelihood-ratio tests."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayeslogit.evaluate.ranking import LEAD, Ranking
from bayeslogit.interpret.wording import series
from bayeslogit.model import Fitted

ROWS = 20_000  # that show whether one model lies within another
SLIGHT = 4  # in log loss summed over the rows: a smaller gap has no standard error to rely on (Sivula and others, 2025)
SIMPLEST_FIRST = ("ordinal", "logistic", "probit", "cloglog", "softmax", "lda", "qda", "knn")


def advice(ranking: Ranking, sizes: Mapping[str, int]) -> str:
    """Of those that are level with the best, the simplest: by its parameters if they are known, or else by its kind."""
    ranked = ranking.table[ranking.table["log_loss"].notna()]
    models = ranked["model"] if "model" in ranked else ranked.index.to_series()
    if models.nunique() < 2:
        return ""
    behind = (ranked["difference"] > LEAD * ranked["difference_se"]).groupby(models, sort=False).all()
    level, avoid = list(behind.index[~behind]), list(behind.index[behind])
    best = min(level, key=lambda name: sizes.get(name) or (*SIMPLEST_FIRST, name).index(name))
    gaps = ranked["difference"].groupby(models).min() * ranking.rows.totals.sum()
    level += [name for name in avoid if gaps[name] < SLIGHT and sizes.get(name, 0) > sizes.get(best, 0)]
    said, avoid = f"Use {best}.", [name for name in avoid if name not in level]
    if others := [name for name in level if name != best]:
        said += (
            f" {series(others, 12)} predict{'s' * (len(others) == 1)} about as well, and "
            f"{'is' if len(others) == 1 else 'are'} no simpler."
        )
    if avoid:
        said += f" Avoid {series(avoid, 12)}, which clearly predict{'s' * (len(avoid) == 1)} worse."
    return said


def _lies_within(small: Fitted, large: Fitted) -> bool:
    blocks = [fit.training("bl.compare").some_rows(ROWS)[0] for fit in (small, large)]
    alike = [(x.family.name, x.spec.parsed.groups, x.spec.offset_text, x.spec.matched) for x in (small, large)]
    if alike[0] != alike[1] or large.estimate.n_parameters <= small.estimate.n_parameters:
        return False
    inner, outer = (fit.model.rows(block).design for fit, block in zip((small, large), blocks, strict=True))
    return bool(np.abs(outer @ np.linalg.lstsq(outer, inner)[0] - inner).max() < 1e-6)


def nested_tests(fits: Mapping[str, Fitted]) -> pd.DataFrame:
    """Each regression against the next smaller one, where that lies within it. A survey or imputations have none."""
    usable = {
        name: fit
        for name, fit in fits.items()
        if fit.estimate.exists and not fit.family.generative and np.isfinite(fit.estimate.log_likelihood)
    }
    rows = {}
    for (first, small), (second, large) in pairwise(sorted(usable.items(), key=lambda x: x[1].estimate.n_parameters)):
        if _lies_within(small, large):
            count = large.estimate.n_parameters - small.estimate.n_parameters
            statistic = max(2 * (large.estimate.log_likelihood - small.estimate.log_likelihood), 0)
            rows[second] = (first, count, statistic, float(chdtrc(count, statistic)))
    return pd.DataFrame.from_dict(rows, "index", columns=["against", "df", "statistic", "p_value"]).rename_axis("name")
