"""Ordinal regression by proportional odds."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.special import logit

from bayeslogit.blocks import Array, Blocks
from bayeslogit.data import Spec, Table
from bayeslogit.errors import Check, InputError, Notice, listing
from bayeslogit.estimation.cut_gaps import CutGaps
from bayeslogit.estimation.estimate import Estimate
from bayeslogit.estimation.objective import LogLikelihood, Part
from bayeslogit.estimation.separation import Separation
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.families.family import Coefficients, Options
from bayeslogit.families.logistic import Logistic
from bayeslogit.families.proportional_odds import NAME, proportional_odds
from bayeslogit.families.regression import Regressed, linear_text, span_of
from bayeslogit.families.rowwise import Counts, Rowwise
from bayeslogit.families.softmax import Softmax
from bayeslogit.likelihood import binomial, linear, ordinal
from bayeslogit.likelihood.parameters import Layout, Parameters
from bayeslogit.likelihood.rows import Rows
from bayeslogit.posterior.cuts import WithCuts, with_cuts
from bayeslogit.posterior.prior_scales import PriorSpace, prior_space
from bayeslogit.posterior.priors import Tensor, Wording
from bayeslogit.posterior.transport import Affine, Transport


class Ordinal(Rowwise):
    """The block "cuts" has the log-odds of being above each cut where the working columns are zero, so it falls."""

    name = "ordinal"
    title = "ordinal regression"
    cumulative = True
    response = binomial.RESPONSE
    wording = Wording(
        centre="The class shares at the centre of the data are Dirichlet(1): any are as likely as any others."
    )

    def refuse(self, spec: Spec, options: Options) -> None:
        super().refuse(spec, options)
        outcome = spec.outcome
        if outcome.trials:
            raise InputError(
                f"With trials, '{outcome.name}' counts successes, so it has no ordered classes. If '{outcome.trials}' "
                "says how many observations each row stands for, pass it as weights=."
            )
        if not outcome.rest and outcome.order is None:
            raise InputError(
                f"Nothing shows the order of '{outcome.name}', whose classes are {listing(outcome.classes)}. List them "
                "from lowest to highest, with order=[...] or --order. Put any that isn't on the scale in na_values."
            )
        if outcome.order != outcome.classes:
            raise InputError(
                f"An ordinal model takes all the classes of '{outcome.name}' in order, so it has no event or reference "
                "class. Leave that out; order= can reverse them."
            )
        if not spec.intercept:
            raise InputError(f"The cuts are an ordinal model's intercepts, so '{spec.formula}' can't remove them.")

    def n_equations(self, classes: int) -> int:
        return 1

    def layout(self, classes: int, columns: int) -> Layout:
        return Layout({"cuts": (classes - 1,), "slopes": (1, columns - 1)})

    def linear_predictor(self, parameters: Parameters, rows: Rows) -> Array:
        shift = linear.linear_predictor(np.insert(parameters["slopes"], 0, 0, axis=-1), rows.coded)
        return parameters["cuts"][..., None] + (shift if rows.offset is None else shift + rows.offset)

    def gaps(self, parameters: Parameters, eta: Array) -> Array:
        return -np.diff(parameters["cuts"])[..., None]

    def log_proba(self, parameters: Parameters, rows: Rows) -> Array:
        eta = self.linear_predictor(parameters, rows)
        return ordinal.log_probabilities(eta, self.gaps(parameters, eta))

    def proba(self, parameters: Parameters, rows: Rows) -> Array:
        eta = self.linear_predictor(parameters, rows)
        return ordinal.probabilities(eta, self.gaps(parameters, eta))

    def log_odds(self, parameters: Parameters, rows: Rows) -> Array:
        logs = self.log_proba(parameters, rows)
        return logs[..., 1:, :] - logs[..., :1, :]

    def _in_parameters(self, by_column: Array, n_cuts: int) -> Array:
        """From rows for the working columns to rows for the parameters: the intercept's goes to every cut."""
        return np.repeat(by_column, [n_cuts, *[1] * (len(by_column) - 1)], axis=0)

    def coefficients(self, spec: Spec, standardisation: Standardisation) -> Coefficients:
        """Signed as in R's polr: logit P(class k or lower) = cut - x'b."""
        cuts = [f"cut[{lower}|{upper}]" for lower, upper in pairwise(spec.outcome.classes)]
        slopes = self._in_parameters(standardisation.to_user, len(cuts))[:, 1:]
        slopes[: len(cuts)] *= -1
        return Coefficients([*cuts, *spec.columns[1:]], np.hstack([-np.eye(len(slopes), len(cuts)), slopes]))

    def independent_rows(self, rows: Rows) -> tuple[Rows, NDArray[np.intp]]:
        design, counts, row = ordinal.as_binary(rows.coded, rows.counts)
        return Rows(design, counts, None if rows.offset is None else rows.offset[row]), row

    def likelihood(self, table: Table, standardisation: Standardisation, parts: Blocks[Part]) -> LogLikelihood:
        cuts = -logit(np.cumsum(table.totals)[:-1] / table.totals.sum()) - table.mean_offset
        origin = np.concatenate([cuts, np.zeros(standardisation.matrix.shape[1] - 1)])
        return LogLikelihood(parts, origin, CutGaps.of(table.totals, len(origin)))

    def smaller(self, problem: Regressed, columns: Array) -> Array:
        return linalg.block_diag(np.eye(len(problem.table.totals) - 1), span_of(columns[1:, 1:]))

    def ruled_out(self, problem: Regressed, separation: Separation) -> str:
        return "rule out the classes above or below some observations' own"

    def fitted_cuts(self, estimate: Estimate, rows: Rows) -> Array:
        """The log-odds of being above each cut, at the MLE."""
        assert estimate.parameters is not None
        return self.linear_predictor(
            self.layout(rows.counts.shape[1], rows.design.shape[1]).split(estimate.parameters), rows
        )

    def checked(self, problem: Regressed, estimate: Estimate) -> Estimate:
        if len(problem.table.totals) == 2:
            return estimate
        if problem.table.spec.survey:
            message = (
                "This test takes the rows to be independent, so it's withheld. Compare each cut's own odds ratios."
            )
            return replace(estimate, checks=(Check(NAME, None, message),))
        check = proportional_odds(problem, estimate, partial(self.fitted_cuts, estimate))
        said = (Notice("proportional_odds", check.message),) if check.ok is False else ()
        return replace(estimate, checks=(check,), notices=estimate.notices + said)

    def prior_space(self, problem: Regressed) -> PriorSpace:
        table, standardisation, n_cuts = problem.table, problem.standardisation, len(problem.table.totals) - 1
        space = prior_space(table, standardisation, np.zeros(0), 2)
        to_user = self.coefficients(table.spec, standardisation).weights[n_cuts - 1 :]
        to_user[0] = 0
        return replace(
            space,
            origin=-table.mean_offset * (np.arange(problem.data.size) < n_cuts),
            intercepts=np.zeros((problem.data.size, 0)),
            slopes=self._in_parameters(space.slopes, n_cuts),
            to_user=to_user,
            n_own=n_cuts,
        )

    def with_own_prior(self, space: PriorSpace, parameters: Tensor) -> Tensor:
        return with_cuts(parameters, space.n_own)

    def transport(self, space: PriorSpace, affine: Affine) -> Transport:
        return WithCuts(affine, space.n_own)

    def predictor_tensor(self, parameters: Tensor, rows: Rows) -> Tensor:
        n_cuts = rows.counts.shape[1] - 1
        shift = rows.design[:, 1:] @ parameters[n_cuts:] + (0 if rows.offset is None else rows.offset)
        return shift[:, None] + parameters[None, :n_cuts]

    def log_likelihood(self, eta: Tensor, counts: Array) -> Tensor:
        return Logistic().log_likelihood(eta, counts)  # of the parts, which are binary

    def log_density(self, problem: Regressed, parameters: Tensor) -> Tensor:
        import pytensor.tensor as pt

        totals = problem.table.totals
        gaps = pt.log1mexp(pt.diff(parameters[: len(totals) - 1]))
        return super().log_density(problem, parameters) + (totals[1:-1] * gaps).sum()

    def distribution(self, eta: Tensor, trials: Counts | None) -> Tensor:
        """By each class's log-odds against the first. PyMC's own OrderedLogistic subtracts, and so loses the tails."""
        import pytensor.tensor as pt

        within = pt.log1mexp(eta[:, 1:] - eta[:, :-1]) - pt.softplus(eta[:, 1:])
        logs = pt.concatenate([within, pt.zeros_like(eta[:, :1])], axis=1) - pt.softplus(-eta)
        return Softmax().distribution(logs + pt.softplus(eta[:, :1]), trials)

    def equations(self, spec: Spec) -> list[str]:
        outcome = spec.outcome
        return [
            f"{outcome.name} is one of {' < '.join(map(str, outcome.classes))}",
            f"log(P(above class k) / P(class k or lower)) = {linear_text(spec, intercept=False)} − cutₖ",
            "log-likelihood = Σ log P of each row's class",
        ]
