"""Where the studies write, and the look of their figures."""

import os
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from bayeslogit.plots import style

REPORTS = Path(os.environ.get("BAYESLOGIT_REPORTS", Path(__file__).parent.parent / "reports"))
REPORTS.mkdir(exist_ok=True)
mpl.rcParams.update(style.RC)


def page(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")
