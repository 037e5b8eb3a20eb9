"""Verdicts on new data."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import message, trial

import bayeslogit as bl

MLE = bl.mle("y ~ x + z + g", trial(3000))
NEW = trial(1500, seed=1)


@pytest.mark.parametrize(
    ("changed", "fault"),
    [
        (NEW.assign(x=NEW["x"] + 10), "too high on average"),
        (NEW.assign(x=NEW["x"] - 10), "too low on average"),
        (NEW.assign(y=0), r"too high on average \(0 seen where 6\d\d"),
        (NEW.assign(z=3 * NEW["z"]), "too extreme"),
        (NEW.assign(z=NEW["z"] / 3, x=50 + (NEW["x"] - 50) / 3), "too timid"),
        (NEW.assign(y=1 - NEW["y"]), "the wrong way round"),
    ],
)
def test_the_verdict_says_which_way_probabilities_are_off(changed, fault, tmp_path):
    found = MLE.validate(changed)
    assert found.checks[0].ok is False
    assert pd.Series([found.checks[0].message]).str.contains(fault).item()
    assert found.report(tmp_path / "page.html").exists()


def test_the_training_rows_are_recognised_in_any_order(tmp_path):
    found = bl.load(MLE.save(tmp_path / "model.nc")).validate(trial(3000)[::-1])
    assert (found.evaluation.source, found.checks[0].ok) == ("training rows", None)
    assert "new observations" not in (page := found.report(tmp_path / "page.html").read_text())
    assert "flatter" in page
    assert MLE.evaluate(trial(3000)[1:]).source == "new rows"


def test_new_levels_are_a_shift_and_their_rows_are_counted_on_dask_too():
    changed = NEW.assign(g=NEW["g"].mask(NEW.index % 5 == 0, "d"))
    local, remote = (MLE.validate(data) for data in (changed, dd.from_pandas(changed, npartitions=3)))
    assert local.shift.query("shifted")["new"].to_dict() == {"g[new levels]": pytest.approx(0.2)}
    pd.testing.assert_frame_equal(remote.shift, local.shift)
    assert "300 of 1,500 rows" in message(remote, "dropped_rows")


def test_a_few_values_in_other_units_are_a_shift():
    changed = NEW.assign(x=NEW["x"].mask(NEW.index % 12 == 0, NEW["x"] * 10))
    assert list(MLE.validate(changed).shift.query("shifted").index) == ["x"]


def test_counts_and_frequencies_score_plain_rows():
    data = trial().assign(w=np.arange(300) % 3 + 1)
    for mle in (bl.mle("y ~ x", data, weights="w"), bl.mle("y ~ x", data, trials="w")):
        assert mle.evaluate(NEW).log_loss == pytest.approx(mle.evaluate(NEW.assign(w=1)).log_loss)
    with pytest.raises(bl.InputError, match="trials"):
        mle.evaluate(NEW.assign(y=3))
