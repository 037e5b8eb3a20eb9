"""A quick sample of `make verify`."""

from pathlib import Path

import pytest
from scipy import stats

from verification.summary import FOUND, JOBS, TRAPPED, Kind, Rate, misses, run

SAMPLE = ["ordinary: 400 × 3", "rare events in 40 million", "LDA: balanced, 2% known", "300 × 30; five of 0.8"]


@pytest.mark.parametrize("name", SAMPLE)
def test_no_claim_is_clearly_past_its_bar(name):
    rates = run(name, 10)
    for rate in misses(rates):
        allowed, wrong = (1 - rate.kind.least, 1 - rate.share) if rate.kind.least else (rate.kind.most, rate.share)
        assert stats.binom.sf(round(wrong * rate.runs) - 1, rate.runs, allowed) > 0.05, rate
    assert rates


@pytest.mark.parametrize("name", [name for name, job in JOBS.items() if job.kinds in ((FOUND,), (TRAPPED,))])
def test_each_fault_is_found_and_each_trap_avoided(name):
    assert misses(run(name, 1)) == []


def test_a_missed_bar_is_reported():
    kind = Kind("coverage", 0.9, 1)
    assert [rate.share for rate in misses([Rate(kind, "", "", share, 100) for share in (0.89, 0.9)])] == [0.89]


def test_the_manual_has_a_row_for_every_study():
    page = (Path(__file__).parent.parent / "docs" / "methods.md").read_text()
    assert [name for name in JOBS if f"| {name} |" not in page] == []
