import numpy as np
import pytest
from calibration import LEVEL, ranks, smallest_p
from scipy import stats


@pytest.mark.parametrize(("sampler", "count"), [("auto", 50), ("nuts", 12)])
def test_ranks_are_uniform(sampler, count):
    found = [ranks(case, sampler, count) for case in ("ordinary", "few rows", "rare events")]
    assert min(map(smallest_p, [*found, np.vstack(found)])) > LEVEL


def test_a_posterior_half_as_wide_would_be_caught():
    assert smallest_p(stats.norm.cdf(2 * np.random.default_rng(0).standard_normal((150, 4)))) < LEVEL
