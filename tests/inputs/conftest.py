import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def births() -> pd.DataFrame:
    rng, n = np.random.default_rng(1), 60
    return pd.DataFrame(
        {
            "low": rng.integers(0, 2, n),
            "age": rng.integers(15, 45, n),
            "weight": rng.uniform(900, 4800, n).round(2),
            "change": rng.normal(0, 2, n).round(2),
            "race": rng.choice(["white", "black", "other"], n),
            "town": rng.choice(["Zürich", "São Paulo"], n),
            "smoke": rng.choice([True, False], n),
            "visits": rng.integers(1, 4, n),
        }
    )
