"""Binary regression with a probit or a complementary log-log link."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.data import Spec
from bayeslogit.families.family import Ratios
from bayeslogit.families.logistic import Logistic
from bayeslogit.families.regression import Regressed, linear_text
from bayeslogit.families.rowwise import Counts
from bayeslogit.likelihood import links
from bayeslogit.likelihood.parameters import Parameters
from bayeslogit.likelihood.rows import Rows
from bayeslogit.posterior.priors import Tensor, Wording


class Linked(Logistic):
    ratios = Ratios.AVERAGED
    has_firth = False
    wording = Wording(
        "coefficient", "linear predictor", "The linear predictor at the centre of the data is Normal(0, {:g})."
    )
    link: ClassVar[links.Link]
    inverse: ClassVar[str]  # the link in symbols

    @abstractmethod
    def log_sides(self, eta: Tensor) -> tuple[Tensor, Tensor]:
        """The log probabilities of a failure and of a success, in PyTensor."""

    def work_a_row(self, problem: Regressed) -> float:
        return 4

    def log_odds(self, parameters: Parameters, rows: Rows) -> Array:
        return self.link.log_odds(self.linear_predictor(parameters, rows))

    def proba(self, parameters: Parameters, rows: Rows) -> Array:
        return np.concatenate(self.link.probabilities(self.linear_predictor(parameters, rows)), axis=-2)

    def log_likelihood(self, eta: Tensor, counts: Array) -> Tensor:
        failure, success = self.log_sides(eta[:, 0])
        return counts[:, 0] * failure + counts[:, 1] * success

    def distribution(self, eta: Tensor, trials: Counts | None) -> Tensor:
        """By its log-odds, since a probability would round to 0 or 1 in the tails."""
        failure, success = self.log_sides(eta)
        return super().distribution(success - failure, trials)

    def equations(self, spec: Spec) -> list[str]:
        law, _, likelihood = super().equations(spec)
        return [law, f"{self.inverse} = {linear_text(spec)}", likelihood]


class Probit(Linked):
    name = scale = "probit"
    title = "probit regression"
    link, response = links.PROBIT, links.PROBIT.response
    inverse = "Φ⁻¹(p)"

    def log_sides(self, eta: Tensor) -> tuple[Tensor, Tensor]:
        from pymc.distributions.dist_math import normal_lcdf

        return normal_lcdf(0, 1, -eta), normal_lcdf(0, 1, eta)


class Cloglog(Linked):
    name = "cloglog"
    scale = "complementary log-log"
    title = "complementary log-log regression"
    link, response = links.CLOGLOG, links.CLOGLOG.response
    inverse = "log(−log(1 − p))"

    def log_sides(self, eta: Tensor) -> tuple[Tensor, Tensor]:
        import pytensor.tensor as pt

        u = pt.exp(pt.minimum(eta, links.LARGEST))
        return -u, pt.switch(u < links.SMALL, eta - u / 2 + u * u / 24, pt.log1mexp(-pt.maximum(u, links.SMALL)))
