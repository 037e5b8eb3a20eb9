"""What users hold: a thin face on a record."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from bayeslogit import pointwise, storage, trees
from bayeslogit.checks import fit_checks, prior_checks, validation
from bayeslogit.errors import Check, InputError, Notice
from bayeslogit.evaluate import loo, metrics
from bayeslogit.evaluate.ranking import Ranking
from bayeslogit.fitting import Record, origin_of
from bayeslogit.interpret import coefficients, criteria, predictions, profiles, ratios, risks, sentences
from bayeslogit.interpret.wording import Naming
from bayeslogit.outputs import Destination, writable, write_text
from bayeslogit.posterior.diagnostics import Diagnostics
from bayeslogit.printing import printable
from bayeslogit.report import text
from bayeslogit.report.export import JournalTable, journal_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import DataTree

type Steps = Mapping[str, float] | None
type Settings = Mapping[str, Any] | None
type Words = Mapping[str, str] | None


class Result:
    """What an MLE and a posterior both offer."""

    def __init__(self, record: Record) -> None:
        self._record = record

    def __getstate__(self) -> dict[str, Any]:
        return {"_record": self._record}  # the rest is cached, and a PyMC model doesn't pickle

    def __repr__(self) -> str:
        return printable(text.summary(self._record))

    def _repr_html_(self) -> str:
        return text.notebook_view(self._record)

    def _naming(self, labels: Words = None, units: Words = None) -> Naming:
        if isinstance(labels, Mapping) and self._record.problem:  # they add to the data file's own
            labels = {**self._record.problem.table.titles, **labels}
        return Naming(
            self._record.spec, self.labels if labels is None else labels, self.units if units is None else units
        )

    def _threshold(self, threshold: float | None) -> float:
        return self.threshold if threshold is None else predictions.check_threshold(threshold)

    def _keeping(self, threshold: float | None, labels: Words, units: Words) -> Self:
        """The same result, with these as its own."""
        naming = self._naming(labels, units)
        labels = {str(name): str(label) for name, label in naming.labels.items()}
        units = {str(name): str(unit) for name, unit in naming.units.items()}
        return type(self)(replace(self._record, threshold=self._threshold(threshold), labels=labels, units=units))

    @property
    def model(self) -> str:
        """The model's name, as `model=` takes it."""
        return self._record.family.name

    @property
    def formula(self) -> str:
        """The formula, as typed."""
        return self._record.spec.formula

    @property
    def event(self) -> Any:
        """The class whose odds are modelled. None with over two classes."""
        return self._record.spec.outcome.event

    @property
    def classes(self) -> tuple[Any, ...]:
        """The outcome's labels, the reference first."""
        return self._record.classes

    @property
    def n_rows(self) -> int:
        """The table rows used."""
        return self._record.facts.n_rows

    @property
    def threshold(self) -> float:
        """The probability from which the event is called: 0.5, or the one that the model was saved with."""
        return self._record.threshold

    @property
    def labels(self) -> dict[str, str]:
        """What the model calls its columns and levels: the data file's own labels, or those that it was saved with."""
        return dict(self._record.labels)

    @property
    def units(self) -> dict[str, str]:
        """The columns' units, if it was saved with `units`."""
        return dict(self._record.units)

    @property
    def notices(self) -> list[Notice]:
        """What the user should know, each with `.code` and `.message`."""
        return list(self._record.notices)

    def coefficients(self, interval: str = "profile") -> pd.DataFrame:
        """Log-odds coefficients in the data's units. `interval="wald"` skips the profile-likelihood limits."""
        return coefficients.coefficients(self._record, interval)

    def odds_ratios(
        self, per: Steps = None, at: Settings = None, crude: bool = False, interval: str = "profile"
    ) -> pd.DataFrame:
        """Odds ratios for a step of `per` (default 1), within each stratum of any moderator (`at` sets those).

        `crude=True` adds each ratio from a fit on that predictor and its moderators alone. A ratio that LDA or QDA
        can't vouch for is NaN, and `.attrs["withheld"]` says why.
        """
        return ratios.odds_ratios(self._record, per, at, crude, interval)

    def interaction_ratios(self, per: Steps = None, at: Settings = None, interval: str = "profile") -> pd.DataFrame:
        """The odds ratio in each stratum, divided by that in the first."""
        return ratios.interaction_ratios(self._record, per, at, interval)

    def odds_ratio_curve(
        self, predictor: str, reference: float | None = None, values: Sequence[float] | None = None, at: Settings = None
    ) -> pd.DataFrame:
        """Odds ratios along a numeric predictor, against a reference value: by default its median."""
        return ratios.odds_ratio_curve(self._record, predictor, reference, values, at)

    def risks(self, predictor: str, values: Sequence[Any] | None = None, data: Any = None) -> pd.DataFrame:
        """Risks with the predictor set to each value in every row, with differences and ratios against the first."""
        return risks.risks(self._record, predictor, values, data)

    def risk_curve(self, predictor: str, values: Sequence[float] | None = None, data: Any = None) -> pd.DataFrame:
        """The same risks along a numeric predictor."""
        return risks.risk_curve(self._record, predictor, values, data)

    def sentences(
        self, per: Steps = None, at: Settings = None, crude: bool = False, labels: Words = None, units: Words = None
    ) -> list[str]:
        """Each odds ratio in words. With `crude=True` they say where adjusting reverses one."""
        record = self._record
        table = ratios.odds_ratios(record, per, at, crude, "wald" if record.posterior else "profile")
        naming = self._naming(labels, units)
        return sentences.ratio_sentences(record, profiles.comparisons(record, per, at), table, naming, at)

    def table(
        self,
        per: Steps = None,
        at: Settings = None,
        labels: Words = None,
        units: Words = None,
        interval: str = "profile",
    ) -> JournalTable:
        """Counts by level, and crude beside adjusted odds ratios, for CSV, LaTeX or Word."""
        return journal_table(self._record, per, at, self._naming(labels, units), interval)

    def term_tests(self) -> pd.DataFrame:
        """Likelihood-ratio tests by term. A main effect is tested without the interactions that contain it."""
        return coefficients.term_tests(self._record)

    def predict(self, data: Any, threshold: float | None = None) -> pd.DataFrame:
        """For each row: class probabilities with 95% limits, the predicted class, and a note."""
        return predictions.predict(self._record, data, self._threshold(threshold))

    def evaluate(self, data: Any = None, threshold: float | None = None) -> metrics.Evaluation:
        """Metrics on labelled data; by default on the training rows, which flatter the model."""
        return metrics.evaluate(self._record, data, self._threshold(threshold))

    def loo(self) -> Any:
        """ArviZ's PSIS-LOO result for log p(y | x). It needs a posterior."""
        return loo.as_arviz(self._record, loo.whole_loo(self._record))

    def validate(self, data: Any, threshold: float | None = None) -> "Validation":
        """Discrimination, calibration and the shift in predictors on new labelled data."""
        return Validation(self._record, data, self._threshold(threshold))

    def plot(self, kind: str = "forest", *args: Any, **options: Any) -> "Figure":
        """A figure by name. Most take `ax=`. An unknown name lists the others."""
        from bayeslogit.plots import plot

        return plot(self._record, kind, *args, **options)

    def report(
        self,
        path: Destination = "report.html",
        *,
        title: str | None = None,
        per: Steps = None,
        at: Settings = None,
        labels: Words = None,
        units: Words = None,
        threshold: float | None = None,
    ) -> Path:
        """Write one offline HTML file. A numeric predictor's step is a round number near its standard deviation."""
        from bayeslogit.report.pages import fit_report

        record = self._record
        writable(path, record.origin)
        naming, threshold = self._naming(labels, units), self._threshold(threshold)
        return write_text(path, fit_report(record, naming, title, per, at, threshold))

    def save(
        self, path: Destination, *, threshold: float | None = None, labels: Words = None, units: Words = None
    ) -> Path:
        """Write one netCDF file that `bl.load` opens. It holds no training rows.

        The loaded model uses this `threshold`, `labels` and `units` wherever no others are given.
        """
        return storage.save(self._keeping(threshold, labels, units)._record, path)


class MLE(Result):
    """A maximum-likelihood fit. For LDA and QDA the likelihood is joint, so its figures don't compare with others'."""

    @property
    def exists(self) -> bool:
        """False under separation, with a singular covariance, or with more columns than distinct rows."""
        return self._record.estimate.exists

    @property
    def likelihood(self) -> str:
        """ "conditional", of the outcome given the predictors, or "joint"."""
        return criteria.kind(self._record)

    @property
    def log_likelihood(self) -> float:
        """With `trials` it includes the binomial coefficients. Under separation it's the limit."""
        return criteria.criteria(self._record)["log_likelihood"]

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood's shortfall from a model that fits every row exactly."""
        return criteria.criteria(self._record)["deviance"]

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return criteria.criteria(self._record)["aic"]

    @property
    def bic(self) -> float:
        """Schwarz's criterion, counting trials."""
        return criteria.criteria(self._record)["bic"]

    @property
    def parameters(self) -> Any:
        """For LDA and QDA: an xarray Dataset of `share`, `mean` and `covariance`."""
        if not self._record.family.generative:
            raise InputError(f"The parameters of {self._record.family.title} are its coefficients(): use those.")
        self._record.draws()
        return trees.dataset(self._record, self._record.estimate.variables)


class Fit(Result):
    """A posterior, with the MLE beside it."""

    @cached_property
    def mle(self) -> MLE:
        """The maximum-likelihood fit of the same model."""
        return MLE(replace(self._record, posterior=None, sampling=None))

    @property
    def diagnostics(self) -> Diagnostics:
        """`.ok`, `.sampler`, `.problems` with their remedies, and the `.figures` behind them."""
        return self._record.sampled(".diagnostics").diagnostics

    @cached_property
    def idata(self) -> Any:
        """The draws as an ArviZ DataTree, in the data's units."""
        return trees.datatree(self._record)

    def to_arviz(self) -> "DataTree":
        """`idata` with the groups that `az.loo`, `az.psense` and ArviZ's predictive plots need.

        `outcome` is the position of an observation's class in `classes`; with `trials`, the events in its row. A row
        with a weight is that many observations. For LDA and QDA the log-likelihood is joint, of predictors and class.
        """
        return pointwise.to_arviz(self._record)

    @cached_property
    def pymc_model(self) -> Any:
        """The `pm.Model` whose posterior this is. A regression's has one observation for each row used."""
        problem, sampling = self._record.training(".pymc_model"), self._record.sampling
        return self._record.family.pymc_model(problem, sampling and sampling.prior)

    def evaluate_loo(self, threshold: float | None = None) -> metrics.Evaluation:
        """Metrics on the training rows, each predicted by the posterior without it."""
        return loo.evaluation(self._record, loo.whole_loo(self._record), self._threshold(threshold))

    def checks(self) -> list[Check]:
        """Predictive checks of the model and its assumptions, each with `.name`, `.ok` and `.message`."""
        return fit_checks.checks(self._record)

    def binned_residuals(self, predictor: str) -> pd.DataFrame:
        """Observed and expected rates by level of a predictor, or in bins of it."""
        return fit_checks.residuals(self._record).binned(predictor)

    def influential_rows(self) -> pd.DataFrame:
        """The rows that move the posterior most, by their integer index, or else their position from 0."""
        return fit_checks.influential_rows(self._record)

    def prior_predictive(self) -> pd.DataFrame:
        """The share of each class that each of 1,000 draws from the prior expects."""
        return prior_checks.prior_predictive(self._record)

    def prior_sensitivity(self) -> pd.DataFrame:
        """For each odds ratio: power-scaling sensitivities, its shift and width against the MLE's, and a verdict."""
        return prior_checks.prior_sensitivity(self._record)


class Validation:
    """How a model does on new labelled data."""

    def __init__(self, record: Record, data: Any, threshold: float) -> None:
        self._record, self._origin = record, origin_of(data)
        self.evaluation: metrics.Evaluation = metrics.evaluate(record, data, threshold)
        """The metrics and curves."""
        self.shift: pd.DataFrame = validation.predictor_shift(record, data)
        """How far each predictor is from the training rows."""
        self.checks: list[Check] = validation.validation_checks(self.evaluation, self.shift)
        """The verdicts on calibration and shift."""
        self.notices: list[Notice] = list(self.evaluation.notices)
        """What the user should know, such as rows that couldn't be scored."""

    def __repr__(self) -> str:
        return printable(text.validation_summary(self.evaluation, self.shift, self.checks))

    def report(self, path: Destination = "validation.html") -> Path:
        """Write one offline HTML file."""
        from bayeslogit.report.pages import validation_report

        writable(path, self._record.origin, self._origin)
        return write_text(path, validation_report(self._record, self.evaluation, self.shift))


class Comparison:
    """Models in order of how well they predict rows that they didn't see."""

    def __init__(self, ranking: Ranking, origins: Sequence[Path | None]) -> None:
        self._ranking, self._origins = ranking, origins
        self.table: pd.DataFrame = ranking.table
        """The ranking, best first. What couldn't be ranked comes last, with NaN."""
        self.winner: str | None = ranking.winner
        """The model that leads all others by two standard errors, if there is one."""
        self.verdict: str = ranking.verdict
        """That finding in words."""
        self.evaluations: dict[str, metrics.Evaluation] = ranking.evaluations
        """Each ranked entry's metrics and curves."""
        self.notices: list[Notice] = list(ranking.notices)
        """What the user should know."""

    def __repr__(self) -> str:
        return printable(text.ranking_summary(self._ranking))

    def plot(self, kind: str = "ranking", **options: Any) -> "Figure":
        """A figure by name: "ranking", "roc", "calibration" or "boundaries"."""
        from bayeslogit.plots import plot_comparison

        return plot_comparison(self._ranking, kind, **options)

    def report(self, path: Destination = "comparison.html", *, title: str | None = None) -> Path:
        """Write one offline HTML file."""
        from bayeslogit.report.pages import comparison_report

        writable(path, *self._origins)
        return write_text(path, comparison_report(self._ranking, title))
