"""Partitions give the spec that the whole frame gives."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from bayeslogit.data import encode, function_states, prepare
from bayeslogit.errors import InputError
from bayeslogit.reading import partitions

FORMULA = "low ~ race * scale(age) + poly(weight, 2) + cr(change, df=3) + C(visits) + smoke + price"


@pytest.fixture
def uneven(births):
    births["price"] = [f"${x:,.2f}" for x in births.weight]
    births.loc[59, "race"] = "asian"  # in one partition only, and first in order
    births.loc[:14, "weight"] = np.nan  # empties the first partition
    return births


@pytest.mark.parametrize("folder", [False, True])
def test_partitions_agree_with_memory(uneven, tmp_path, folder):
    data = dd.from_pandas(uneven, npartitions=4)
    if folder:
        data.to_parquet(tmp_path)
        data = tmp_path
    table, expected = prepare(FORMULA, data), prepare(FORMULA, uneven)
    table = pickle.loads(pickle.dumps(table))
    assert table.blocks.remote
    assert folder or table.blocks.gather(len) == [0, 15, 15, 15]
    assert (table.spec.predictors, table.dropped, table.notices) == (
        expected.spec.predictors,
        {"weight": 15},
        expected.notices,
    )
    design = np.vstack(table.blocks.gather(lambda block: table.spec.design(block.values, len(block))))
    np.testing.assert_allclose(design, expected.spec.design(expected.sample.values, 45), atol=1e-12)
    assert table.checksum == expected.checksum
    assert table.summaries["age"].sd == pytest.approx(uneven.age[15:].std(ddof=0))
    assert table.only("race").blocks.total(len) == 45
    assert partitions(data).total(lambda frame: len(encode(table.spec, frame).block)) == 45
    with pytest.raises(InputError, match="in memory"):
        table.with_counts(table.sample.counts)


def test_the_sample_is_bounded_repeatable_and_spread(monkeypatch):
    monkeypatch.setattr(function_states, "SAMPLE_ROWS", 500)
    data = dd.from_pandas(pd.DataFrame({"y": np.arange(5000) % 2, "x": np.arange(5000.0)}), npartitions=3)
    one, other = (prepare("y ~ x", data).sample.values["x"] for _ in range(2))
    np.testing.assert_array_equal(one, other)
    assert 495 < len(one) <= 500
    np.testing.assert_allclose(np.quantile(one, [0.25, 0.75]), [1250, 3750], atol=200)


def test_a_fault_in_one_partition_is_an_input_error(uneven):
    uneven.loc[50, "price"] = "?"
    with pytest.raises(InputError, match=r"'price'.*'\?'"):
        prepare(FORMULA, dd.from_pandas(uneven, npartitions=4))
