"""Bundled examples. SOURCES.md, beside them, gives each one's credit and licence."""

from pathlib import Path

import pandas as pd

from bayeslogit.errors import unknown

NAMES = ("admissions", "breast_cancer", "iris", "titanic")


def path(name: str) -> Path:
    """Where an example's CSV file is.

    Parameters
    ----------
    name
        As in `load`.
    """
    if name not in NAMES:
        raise unknown("example", name, NAMES)
    return Path(__file__).with_name(f"{name}.csv")


def load(name: str) -> pd.DataFrame:
    """An example as a frame.

    Parameters
    ----------
    name
        "admissions", "breast_cancer", "iris" or "titanic".
    """
    return pd.read_csv(path(name))
