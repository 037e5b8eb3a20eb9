"""What users hold after setting a model against new rows, or against other models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayeslogit.checks import validation
from bayeslogit.errors import Check, Notice
from bayeslogit.evaluate import metrics
from bayeslogit.evaluate.ranking import Ranking
from bayeslogit.model import Fitted
from bayeslogit.model.request import origin_of
from bayeslogit.outputs import Destination, writable
from bayeslogit.printing import printable
from bayeslogit.reading.source import Data
from bayeslogit.report import text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Validation:
    """How a model does on new data.

    Attributes
    ----------
    verdict
        Whether the model holds there, with `.ok` and `.message`.
    evaluation
        The metrics and curves. None if the data has no outcome.
    shift
        How far each predictor is from the training rows.
    checks
        Of calibration, and of the shift in predictors.
    discrimination
        Whether it still tells the outcomes apart. The verdict rests on this and on `checks`.
    notices
        What you should know, such as rows that couldn't be scored.
    """

    def __init__(self, fit: Fitted, data: Data, threshold: float) -> None:
        self._fitted, self._origin, self._found = fit, origin_of(data), validation.validate(fit, data, threshold)
        self.verdict: Check = self._found.verdict
        self.evaluation: metrics.Evaluation | None = self._found.evaluation
        self.shift: pd.DataFrame = self._found.shift
        self.checks: list[Check] = self._found.checks
        self.discrimination: Check | None = self._found.discrimination
        self.notices: list[Notice] = list(self._found.notices)

    def __repr__(self) -> str:
        return printable(text.validation_summary(self._found))

    def report(self, path: Destination = "validation.html") -> Path:
        """Write the validation as one file, and return its path.

        Parameters
        ----------
        path
            Where to write it. Word if it ends in .docx, and otherwise HTML.
        """
        from bayeslogit.report.pages import validation_report, write

        writable(path, self._fitted.origin, self._origin)
        return write(validation_report(self._fitted, self._found), path)


class Comparison:
    """Models in order of how well they predict rows that they didn't see.

    Attributes
    ----------
    table
        The ranking, best first. What couldn't be ranked comes last, with NaN.
    winner
        The model that leads all others by two standard errors, if there is one.
    trusted
        False if any posterior failed its diagnostics.
    verdict
        The finding in words.
    advice
        Which model to use, which are level with it, and which to avoid.
    tests
        From `bl.compare`: likelihood-ratio tests of nested regressions.
    evaluations
        Each ranked entry's metrics and curves.
    notices
        What you should know.
    """

    def __init__(self, ranking: Ranking, origins: Sequence[Path | None]) -> None:
        self._ranking, self._origins = ranking, origins
        self.table: pd.DataFrame = ranking.table
        self.winner: str | None = ranking.winner
        self.trusted: bool = ranking.trusted
        self.verdict: str = ranking.verdict
        self.advice: str = ranking.advice
        self.tests: pd.DataFrame = ranking.tests
        self.evaluations: dict[str, metrics.Evaluation] = ranking.evaluations
        self.notices: list[Notice] = list(ranking.notices)

    def __repr__(self) -> str:
        return self.summary()

    def summary(self, notices: bool = True) -> str:
        """What printing shows.

        Parameters
        ----------
        notices
            Whether to end with them.
        """
        return printable(text.ranking_summary(self._ranking, notices))

    def plot(self, kind: str = "ranking", **options: Any) -> "Figure":
        """A matplotlib figure.

        Parameters
        ----------
        kind
            "ranking", "roc", "precision_recall", "calibration", "decision_curve", "gains" or "boundaries".
        options
            `ax=`, except for "boundaries"; and for a curve with over two classes, `k=`, the position of its class.
        """
        from bayeslogit.plots import plot_comparison

        return plot_comparison(self._ranking, kind, **options)

    def report(
        self,
        path: Destination = "comparison.html",
        *,
        title: str | None = None,
        labels: Mapping[str, str] | None = None,
        units: Mapping[str, str] | None = None,
    ) -> Path:
        """Write the comparison as one file, and return its path.

        Parameters
        ----------
        path, title, labels, units
            As in a fit's `report`.
        """
        from bayeslogit.report.pages import comparison_report, write

        writable(path, *self._origins)
        return write(comparison_report(self._ranking, title, labels or {}, units or {}), path)
