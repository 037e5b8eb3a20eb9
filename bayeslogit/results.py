"""What users hold: a thin face on a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from bayeslogit import pointwise, scoring, storage, trees
from bayeslogit.blocks import Array
from bayeslogit.checks import fit_checks, prior_checks
from bayeslogit.comparisons import Validation
from bayeslogit.errors import Check, InputError, Notice
from bayeslogit.evaluate import given_rows, loo, matched, metrics, refits
from bayeslogit.evaluate.recalibration import recalibrated
from bayeslogit.interpret import (
    across_groups,
    coefficients,
    criteria,
    cuts,
    describing,
    group_effects,
    imputed,
    methods,
    predictions,
    ratios,
    risks,
    sentences,
    subgroups,
    term_tests,
    variation,
)
from bayeslogit.interpret import exposure as exposure_effects
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import At, Per, make_plan
from bayeslogit.interpret.predictor_values import known_predictor
from bayeslogit.model import Fitted
from bayeslogit.model.fitted import Preferences
from bayeslogit.model.request import origin_of
from bayeslogit.outputs import Destination, writable
from bayeslogit.posterior.diagnostics import Diagnostics
from bayeslogit.printing import printable
from bayeslogit.reading.source import Data
from bayeslogit.report import text
from bayeslogit.report.export import JournalTable, journal_table
from bayeslogit.report.json_form import Json, as_json

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData
    from matplotlib.figure import Figure
    from pymc import Model
    from xarray import Dataset, DataTree

type Words = Mapping[str, str] | None


def _listed(names: Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


class Result:
    """What an MLE and a posterior both offer."""

    def __init__(self, fit: Fitted) -> None:
        self._fitted = fit

    def __getstate__(self) -> dict[str, Any]:
        return {"_fitted": self._fitted}  # the rest is cached, and a PyMC model doesn't pickle

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return text.notebook_view(self._fitted)

    def _naming(self, labels: Words = None, units: Words = None) -> Naming:
        if isinstance(labels, Mapping) and self._fitted.training_data:  # they add to the data file's own
            labels = {**self._fitted.training_data.table.titles, **labels}
        labels, units = self.labels if labels is None else labels, self.units if units is None else units
        return replace(Naming.of(self._fitted), labels=labels, units=units)

    def _threshold(self, threshold: float | None) -> float:
        return self.threshold if threshold is None else predictions.check_threshold(threshold)

    def with_defaults(self, threshold: float | None = None, labels: Words = None, units: Words = None) -> Self:
        """The same result, which uses these wherever a call gives no others.

        Parameters
        ----------
        threshold
            The probability from which the event is called.
        labels, units
            As in `report`.
        """
        naming = self._naming(labels, units)
        labels = {str(name): str(label) for name, label in naming.labels.items()}
        units = {str(name): str(unit) for name, unit in naming.units.items()}
        return type(self)(replace(self._fitted, preferences=Preferences(self._threshold(threshold), labels, units)))

    @property
    def model(self) -> str:
        """The model's name, as `model=` takes it."""
        return self._fitted.family.name

    @property
    def formula(self) -> str:
        """The formula, as typed."""
        return self._fitted.spec.formula

    @property
    def event(self) -> Any:
        """The class whose odds are modelled. None with over two classes."""
        return self._fitted.spec.outcome.event

    @property
    def classes(self) -> tuple[Any, ...]:
        """The outcome's labels, the reference first."""
        return self._fitted.classes

    @property
    def n_rows(self) -> int:
        """The table rows used."""
        return self._fitted.facts.n_rows

    @property
    def threshold(self) -> float:
        """The probability from which the event is called: 0.5, or the one that the model was saved with."""
        return self._fitted.preferences.threshold

    @property
    def labels(self) -> dict[str, str]:
        """What the model calls its columns and levels: the data file's own labels, or those that it was saved with."""
        return dict(self._fitted.preferences.labels)

    @property
    def units(self) -> dict[str, str]:
        """The columns' units, if it was saved with `units`."""
        return dict(self._fitted.preferences.units)

    @property
    def notices(self) -> list[Notice]:
        """What the user should know, each with `.code` and `.message`."""
        return list(self._fitted.notices)

    @property
    def trusted(self) -> bool:
        """False if it has a posterior that failed its diagnostics."""
        return self._fitted.trusted

    def summary(self, per: Per = None, at: At = None, notices: bool = True) -> str:
        """What printing shows.

        Parameters
        ----------
        per, at
            As in `odds_ratios`, but a step is by default a round number near the standard deviation.
        notices
            Whether to end with them.
        """
        return printable(text.summary(self._fitted, make_plan(self._fitted, per, at, round_steps=True), notices))

    def to_dict(self, per: Per = None, at: At = None) -> dict[str, Json]:
        """The main results, as `fit --json` prints them.

        Parameters
        ----------
        per, at
            As in `odds_ratios`.
        """
        return as_json(self._fitted, make_plan(self._fitted, per, at))

    def coefficients(self, interval: str = "profile") -> pd.DataFrame:
        """Coefficients in the data's units, on the link's scale.

        Parameters
        ----------
        interval
            As in `odds_ratios`.
        """
        return coefficients.coefficients(self._fitted, interval)

    def group_variation(self, interval: str = "profile") -> pd.DataFrame:
        """The spreads and correlations of group effects, in the data's units, each spread with a test against zero.

        Without slopes, each factor also has its intraclass correlation and its median odds ratio.

        Parameters
        ----------
        interval
            "profile"; or "wald", which is quicker and has no test.
        """
        return variation.group_variation(self._fitted, interval)

    def group_effects(self, name: str) -> pd.DataFrame:
        """Each group's departure from the coefficients, shrunk towards zero: by level, and by term if it has slopes.

        Parameters
        ----------
        name
            The groups, as they are named after the bar in the formula.
        """
        return group_effects.group_effects(self._fitted, name)

    def odds_ratios(
        self, per: Per = None, at: At = None, crude: bool = False, interval: str = "profile", population: bool = False
    ) -> pd.DataFrame:
        """Adjusted odds ratios with 95% limits: the MLE's, and any posterior's.

        A ratio that LDA or QDA can't vouch for is NaN, and `.attrs["withheld"]` says why.

        Parameters
        ----------
        per
            A step for each numeric predictor, such as `{"age": 10}`; by default 1. It may be "doubling".
        at
            Values by predictor, such as `{"age": [40, 60]}`. For one in an interaction, they are the strata in which
            its partners' ratios are stated. For one that enters along a curve, each is compared with the first. In a
            probit, cloglog or QDA model, whose ratios depend on every predictor, they are where it's held.
        crude
            Add each ratio from a fit on that predictor and its partners in any interaction alone.
        interval
            The MLE's limits: "profile", or "wald", which is quicker and symmetric on the log scale.
        population
            With groups, the ratios are within one. This adds those of the risks averaged over the groups.
        """
        table = ratios.odds_ratios(self._fitted, plan := make_plan(self._fitted, per, at), crude, interval)
        if population:
            averaged = across_groups.population_ratios(self._fitted, plan)
            table[list(averaged)] = averaged.to_numpy()
        return table

    def interaction_ratios(self, per: Per = None, at: At = None, interval: str = "profile") -> pd.DataFrame:
        """The odds ratio in each stratum, divided by that in the first.

        Parameters
        ----------
        per, at, interval
            As in `odds_ratios`.
        """
        return ratios.interaction_ratios(self._fitted, make_plan(self._fitted, per, at), interval)

    def odds_ratio_curve(
        self, predictor: str, reference: float | None = None, values: Sequence[float] | None = None, at: At = None
    ) -> pd.DataFrame:
        """Odds ratios along a numeric predictor.

        Parameters
        ----------
        predictor
            Its name.
        reference
            The value that the others are compared with; by default its median.
        values
            Where to work them out; by default 41 points over the bulk of its range.
        at
            Where to hold its partners in any interaction; by default at their median or commonest level.
        """
        return ratios.odds_ratio_curve(self._fitted, predictor, make_plan(self._fitted, at=at), reference, values)

    def cut_odds_ratios(self, per: Per = None, at: At = None, interval: str = "profile") -> pd.DataFrame:
        """For an ordinal model: odds ratios of each class or higher, each from a logistic MLE at that cut alone.

        Parameters
        ----------
        per, at, interval
            As in `odds_ratios`.
        """
        return cuts.cut_odds_ratios(self._fitted, make_plan(self._fitted, per, at), interval)

    def risks(self, predictor: str, values: Sequence[Any] | None = None, data: Data = None) -> pd.DataFrame:
        """Risks with the predictor set to each value in every row, with differences and ratios against the first.

        An ordinal model adds the same for each class or higher, as `cumulative_risk` and so on.

        Parameters
        ----------
        predictor
            Its name.
        values
            Those to set it to; by default its levels, or its quartiles.
        data
            The rows to average over; by default the training rows.
        """
        return risks.risks(self._fitted, predictor, values, data)

    def risk_curve(
        self, predictor: str, values: Sequence[float] | None = None, data: Data = None, cumulative: bool = False
    ) -> pd.DataFrame:
        """The same risks along a numeric predictor.

        Parameters
        ----------
        predictor, data
            As in `risks`.
        values
            By default, 21 points over the bulk of its range.
        cumulative
            For an ordinal model, give the risk of each class or a higher one.
        """
        return risks.risk_curve(self._fitted, predictor, values, data, cumulative=cumulative)

    def sentences(
        self, per: Per = None, at: At = None, crude: bool = False, labels: Words = None, units: Words = None
    ) -> list[str]:
        """Each odds ratio in words. There are none if the diagnostics failed.

        Parameters
        ----------
        per, at
            As in `odds_ratios`, but a step is by default a round number near the standard deviation.
        crude
            Also say where adjusting reverses a ratio.
        labels, units
            As in `report`.
        """
        fit, plan = self._fitted, make_plan(self._fitted, per, at, round_steps=True)
        table = ratios.odds_ratios(fit, plan, crude, "wald" if fit.posterior else "profile")
        return sentences.ratio_sentences(fit, plan, table, self._naming(labels, units))

    def table(
        self,
        per: Per = None,
        at: At = None,
        labels: Words = None,
        units: Words = None,
        interval: str | None = None,
        columns: Sequence[str] | None = None,
        level: float = 0.95,
    ) -> JournalTable:
        """The report's table: counts by level, and crude beside adjusted odds ratios, for CSV, LaTeX or Word.

        Parameters
        ----------
        per, at
            As in `odds_ratios`, but a step is by default a round number near the standard deviation.
        labels, units
            As in `report`.
        interval
            The MLE's limits. By default "profile", or "wald" where that would be slow.
        columns
            Which to keep, of "counts", "crude", "adjusted", "mle", "posterior" and "p".
        level
            The probability of the intervals.
        """
        self._fitted.training("The journal table")
        fit, plan = self._fitted.at_level(level), make_plan(self._fitted, per, at, round_steps=True)
        found = ratios.with_crude(fit, plan, interval or coefficients.affordable_interval(fit))
        return journal_table(fit, plan, found, self._naming(labels, units), columns)

    def describe(self, by: str | None = None, labels: Words = None, units: Words = None) -> pd.DataFrame:
        """A paper's Table 1: counts or summaries, missing values and standardised differences.

        Parameters
        ----------
        by
            A predictor or the outcome, whose values make the columns. A measurement is cut at its quartiles.
        labels, units
            As in `report`.
        """
        return describing.describe(self._fitted, by, self._naming(labels, units))

    def effects(self, exposure: str, per: Per = None, at: At = None, interval: str = "profile") -> pd.DataFrame:
        """One predictor's odds ratio, risks, risk ratio and difference, number needed to treat and E-value.

        Each is given both adjusted and crude.

        Parameters
        ----------
        exposure
            The predictor. A measurement is compared over one step, from its median.
        per, at
            As in `odds_ratios`, but a step is by default a round number near the standard deviation.
        interval
            As in `odds_ratios`.
        """
        plan = make_plan(self._fitted, per, at, round_steps=True)
        return exposure_effects.effects(self._fitted, plan, exposure, interval, self._naming())

    def subgroups(
        self, exposure: str, by: Sequence[str], per: Per = None, at: At = None, interval: str = "profile"
    ) -> pd.DataFrame:
        """The exposure's odds ratio in each subgroup, with the counts in each arm and a test of interaction.

        Parameters
        ----------
        exposure
            The predictor whose odds ratio is split.
        by
            Other predictors. Each adds its one interaction to the model. A measurement is split at its median.
        per, at, interval
            As in `odds_ratios`.
        """
        plan = make_plan(self._fitted, per, at)
        return subgroups.subgroups(self._fitted, plan, exposure, _listed(by), interval, self._naming()).table

    def methods(self, exposure: str | None = None, labels: Words = None, subgroups: Sequence[str] = ()) -> str:
        """A paragraph for a paper, which is true of this fit and of its report.

        Parameters
        ----------
        exposure, labels, subgroups
            As in `report`.
        """
        named = exposure and known_predictor(self._fitted.spec, exposure)
        return methods.methods(
            self._fitted,
            self._naming(labels),
            named,
            [known_predictor(self._fitted.spec, x) for x in _listed(subgroups)],
        )

    def curve_tests(self) -> pd.DataFrame:
        """For each predictor with a spline or a polynomial: a test of that against a straight line."""
        return term_tests.curve_tests(self._fitted)

    def term_tests(self) -> pd.DataFrame:
        """Likelihood-ratio tests by term; with a survey or imputations, F tests. Each leaves out its interactions."""
        return term_tests.term_tests(self._fitted)

    def imputed_values(self) -> pd.DataFrame:
        """For each predictor with gaps: their number, and the mean or shares of the known values and the imputed."""
        return imputed.imputed_values(self._fitted)

    def predict(self, data: Data, threshold: float | None = None) -> pd.DataFrame:
        """For each row: class probabilities with 95% limits, the predicted class, and a note.

        Parameters
        ----------
        data
            New rows, in any form that `bl.fit` takes; or one case as a dict.
        threshold
            With two classes, the probability from which the event is called. By default, the model's own `.threshold`.
        """
        return predictions.predict(self._fitted, data, self._threshold(threshold))

    def log_probabilities(self, columns: Mapping[str, Array]) -> Array:
        """Each class's log probability alone, shape (rows, classes).

        Parameters
        ----------
        columns
            An array of finite numbers for each predictor. They must all be numeric.
        """
        return predictions.of_arrays(self._fitted, columns)

    def score_file(
        self, data: Data, output: Destination | None = None, threshold: float | None = None
    ) -> scoring.RowCounts:
        """Write the data with its predictions, a chunk at a time, as `bayeslogit predict` does.

        It returns the number of rows, of those with no score, and of those scored with a note.

        Parameters
        ----------
        data, threshold
            As in `predict`.
        output
            A .csv or .tsv file; by default, standard output.
        """
        if output is not None:
            writable(output, self._fitted.origin, origin_of(data))
        return scoring.score_file(self._fitted, data, output, self._threshold(threshold))

    def evaluate(self, data: Data = None, threshold: float | None = None) -> metrics.Evaluation:
        """Discrimination, calibration and errors, each with its limits.

        Parameters
        ----------
        data
            Rows with the outcome. By default the training rows, which flatter the model.
        threshold
            As in `predict`.
        """
        return given_rows.evaluate(self._fitted, data, self._threshold(threshold))

    def evaluate_new_groups(self, name: str | None = None, threshold: float | None = None) -> metrics.Evaluation:
        """Metrics for groups that the model hasn't seen, from five refits that each leave some out.

        Parameters
        ----------
        name
            The groups to hold out; by default the formula's first that lie within no others.
        threshold
            As in `predict`.
        """
        return refits.evaluate_new_groups(self._fitted, name, self._threshold(threshold))

    def loo(self) -> "ELPDData":
        """ArviZ's PSIS-LOO result for log p(y | x), or with matched sets for each whole set. It needs a posterior."""
        if not self._fitted.family.scores_rows:
            return matched.as_arviz(matched.leave_sets_out(self._fitted))
        return loo.as_arviz(self._fitted, loo.whole_loo(self._fitted))

    def validate(self, data: Data, threshold: float | None = None) -> Validation:
        """Whether the model holds on new rows: its discrimination, its calibration and the shift in predictors.

        Parameters
        ----------
        data
            The new rows. If they have no outcome, only the shift is checked.
        threshold
            As in `predict`.
        """
        return Validation(self._fitted, data, self._threshold(threshold))

    def recalibrate(self, data: Data, slope: bool = True) -> Self:
        """The model with its log-odds shifted and scaled to fit new rows.

        Parameters
        ----------
        data
            New rows with the outcome, in any form that `bl.fit` takes.
        slope
            If false, they are only shifted.
        """
        return type(self)(recalibrated(self._fitted, data, slope))

    def plot(self, kind: str = "forest", *args: Any, **options: Any) -> "Figure":
        """A matplotlib figure.

        Parameters
        ----------
        kind
            Its name, such as "forest", "risk" or "calibration". An unknown name lists the others.
        args, options
            What that plot takes, such as a predictor. Most take `ax=`.
        """
        from bayeslogit.plots import plot

        return plot(self._fitted, kind, *args, **options)

    def report(
        self,
        path: Destination = "report.html",
        *,
        title: str | None = None,
        per: Per = None,
        at: At = None,
        labels: Words = None,
        units: Words = None,
        threshold: float | None = None,
        exposure: str | None = None,
        subgroups: Sequence[str] = (),
        notes: str = "",
    ) -> Path:
        """Write the report as one file that needs no network, and return its path.

        Parameters
        ----------
        path
            Where to write it. Word if it ends in .docx, and otherwise HTML.
        title
            By default, a question about the outcome.
        per, at
            As in `odds_ratios`, but a step is by default a round number near the standard deviation.
        labels
            What to call a column, as in `{"lwt": "weight"}`, or one of its levels, as in `{"smoke[1]": "smokers"}`.
        units
            Each column's unit, as in `{"lwt": "lb"}`.
        threshold
            As in `predict`.
        exposure
            The predictor that the report is about. The others are then adjustments.
        subgroups
            Other predictors, to split the exposure's odds ratio by.
        notes
            Your own text, for the top of the page. An empty line starts a paragraph.
        """
        from bayeslogit.report import pages

        fit = self._fitted
        writable(path, fit.origin)
        naming, plan = self._naming(labels, units), make_plan(fit, per, at, round_steps=True)
        asked = pages.Question(
            title, self._threshold(threshold), exposure, _listed(subgroups), notes, per, Path(path).name
        )
        return pages.write(pages.fit_report(fit, plan, naming, asked), path)

    def check_saveable(self) -> None:
        """Raise what `save` would if the model can't be saved."""
        storage.refuse_unsaveable(self._fitted)

    def save(
        self,
        path: Destination,
        *,
        threshold: float | None = None,
        labels: Words = None,
        units: Words = None,
        small_groups: bool = False,
    ) -> Path:
        """Write one netCDF file that `bl.load` opens. It holds no training rows.

        Parameters
        ----------
        path
            Where to write it.
        threshold, labels, units
            As in `report`. The loaded model uses them wherever a call gives no others.
        small_groups
            Keep the names and effects of groups with under 10 observations, which are otherwise scored as new.
        """
        return storage.save(self.with_defaults(threshold, labels, units)._fitted, path, small_groups)


class MLE(Result):
    """A maximum-likelihood fit. For LDA and QDA the likelihood is joint, so its figures don't compare with others'."""

    @property
    def exists(self) -> bool:
        """False under separation, with a singular covariance, or with more columns than distinct rows."""
        return self._fitted.estimate.exists

    @property
    def likelihood(self) -> str:
        """Which it is: "conditional", of the outcome given the predictors, or "joint"."""
        return criteria.kind(self._fitted)

    @property
    def log_likelihood(self) -> float:
        """With `trials` it includes the binomial coefficients. Under separation it's the limit."""
        return criteria.criteria(self._fitted)["log_likelihood"]

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood's shortfall from a model that fits every row exactly."""
        return criteria.criteria(self._fitted)["deviance"]

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return criteria.criteria(self._fitted)["aic"]

    @property
    def bic(self) -> float:
        """Schwarz's criterion, counting trials."""
        return criteria.criteria(self._fitted)["bic"]

    @property
    def parameters(self) -> "Dataset":
        """For LDA and QDA: an xarray Dataset of `share`, `mean` and `covariance`."""
        if not self._fitted.family.generative:
            raise InputError(f"The parameters of {self._fitted.family.title} are its coefficients(): use those.")
        self._fitted.draws()
        return trees.dataset(self._fitted, self._fitted.estimate.variables)


class Fit(Result):
    """A posterior, with the MLE beside it."""

    @cached_property
    def mle(self) -> MLE:
        """The maximum-likelihood fit of the same model."""
        return MLE(self._fitted.without_posterior())

    @property
    def diagnostics(self) -> Diagnostics:
        """`.ok`, `.sampler`, `.problems` with their remedies, and the `.figures` behind them."""
        return self._fitted.sampled(".diagnostics").diagnostics

    @cached_property
    def idata(self) -> "DataTree":
        """The draws as an ArviZ DataTree, in the data's units."""
        return trees.datatree(self._fitted)

    def to_arviz(self) -> "DataTree":
        """`idata` with the groups that `az.loo`, `az.psense` and ArviZ's predictive plots need.

        `outcome` is the position of an observation's class in `classes`; with `trials`, the events in its row. A row
        with a weight is that many observations. For LDA and QDA the log-likelihood is joint, of predictors and class.
        """
        return pointwise.to_arviz(self._fitted)

    @cached_property
    def pymc_model(self) -> "Model":
        """The `pm.Model` whose posterior this is. A regression's has one observation for each row used."""
        self._fitted.require_no_imputations(".pymc_model")
        problem, sampling = self._fitted.training(".pymc_model").problem, self._fitted.sampling
        return self._fitted.family.pymc_model(problem, sampling and sampling.prior)

    def evaluate_loo(self, threshold: float | None = None) -> metrics.Evaluation:
        """Metrics on the training rows, each predicted by the posterior without it; a survey's, without its cluster.

        With imputations, it's by five folds, each imputed without the outcomes that it predicts.

        Parameters
        ----------
        threshold
            As in `predict`.
        """
        if not self._fitted.has_one_likelihood:
            return refits.evaluate_held_out(self._fitted, self._threshold(threshold))
        return loo.evaluation(self._fitted, loo.whole_loo(self._fitted), self._threshold(threshold))

    def checks(self) -> list[Check]:
        """Predictive checks of the model and its assumptions, each with `.name`, `.ok` and `.message`."""
        return fit_checks.checks(self._fitted)

    def binned_residuals(self, predictor: str) -> pd.DataFrame:
        """Observed and expected rates by level of a predictor, or in bins of it.

        Parameters
        ----------
        predictor
            Its name.
        """
        return fit_checks.residuals(self._fitted).binned(predictor)

    def influential_rows(self) -> pd.DataFrame:
        """The rows that move the posterior most, by their integer index, or else their position from 0."""
        return fit_checks.influential_rows(self._fitted)

    def prior_predictive(self) -> pd.DataFrame:
        """The share of each class that each of 1,000 draws from the prior expects."""
        return prior_checks.prior_predictive(self._fitted)

    def prior_sensitivity(self) -> pd.DataFrame:
        """For each odds ratio: power-scaling sensitivities, its shift and width against the MLE's, and a verdict."""
        return prior_checks.prior_sensitivity(self._fitted)
