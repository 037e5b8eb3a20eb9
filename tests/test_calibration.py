import numpy as np
import pytest
from calibration import LEVEL, matches_quadrature, ranks, smallest_p, trials
from scipy import stats


@pytest.fixture(scope="module", params=[("auto", 50), ("nuts", 12)], ids=["auto", "nuts"])
def cases(request):
    return [trials(case, *request.param) for case in ("ordinary", "few rows", "rare events")]


def test_ranks_are_uniform(cases):
    found = [ranks(fitted) for fitted in cases]
    assert min(map(smallest_p, [*found, np.vstack(found)])) > LEVEL


def test_draws_match_quadrature(cases):
    assert [matches_quadrature(fitted) for fitted in cases] == [True] * 3


def test_a_posterior_a_fifth_too_narrow_would_be_caught_in_any_one_fit(cases):
    for trial in (trial for fitted in cases for trial in fitted[:6]):
        mean = trial.draws.mean(axis=0)
        assert not matches_quadrature([trial._replace(draws=mean + 0.8 * (trial.draws - mean))])


def test_ranks_would_catch_a_posterior_half_as_wide():
    assert smallest_p(stats.norm.cdf(2 * np.random.default_rng(0).standard_normal((150, 4)))) < LEVEL
