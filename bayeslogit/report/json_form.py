"""Results as JSON."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from bayeslogit.errors import Notice
from bayeslogit.interpret import criteria, ratios, variation
from bayeslogit.interpret.across_groups import population_ratios
from bayeslogit.interpret.coefficients import affordable_interval, coefficients
from bayeslogit.interpret.plan import Plan
from bayeslogit.interpret.wording import (
    row_name,
)
from bayeslogit.model import Fitted

type Json = str | float | bool | list[Json] | dict[str, Json] | None


def strict(value: Any) -> Any:
    """JSON has no NaN or infinity: they become null, "inf" and "-inf"."""
    if isinstance(value, pd.DataFrame):
        return strict(value.reset_index().to_dict("records"))
    if isinstance(value, dict):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, Notice):
        return asdict(value)
    value = value.item() if isinstance(value, np.generic) else value
    return value if not isinstance(value, float) or np.isfinite(value) else None if np.isnan(value) else str(value)


def _of_groups(fit: Fitted, plan: Plan, interval: str) -> dict[str, pd.DataFrame]:
    return {
        "group_variation": variation.group_variation(fit, interval),
        "population_odds_ratios": population_ratios(fit, plan),
    }


def as_json(fit: Fitted, plan: Plan) -> dict[str, Json]:
    interval, diagnostics = affordable_interval(fit), fit.posterior and fit.posterior.diagnostics
    odds_ratios = ratios.odds_ratios(fit, plan, interval=interval)
    found = {
        "diagnostics": diagnostics
        and {
            "ok": diagnostics.ok,
            "sampler": diagnostics.sampler,
            "problems": diagnostics.problems,
            **diagnostics.figures,
        },
        "model": fit.family.name,
        "formula": fit.spec.formula,
        "event": fit.spec.outcome.event,
        "classes": fit.classes,
        "n_rows": fit.facts.n_rows,
        **(
            {"survey": asdict(fit.spec.survey) | asdict(fit.facts.survey) | {"degrees": fit.facts.survey.degrees}}
            if fit.spec.survey and fit.facts.survey
            else {}
        ),
        **({"imputation": asdict(fit.facts.imputation)} if fit.facts.imputation else {}),
        "seed": fit.sampling and fit.sampling.seed,
        "notices": fit.notices,
        "mle": {
            "exists": fit.estimate.exists,
            "likelihood": criteria.kind(fit),
            "interval": interval if fit.has_one_likelihood else odds_ratios.attrs["interval"],
            **criteria.criteria(fit),
        },
        "coefficients": coefficients(fit, interval),
        **(_of_groups(fit, plan, interval) if fit.spec.groups else {}),
        "odds_ratios": odds_ratios,
        "withheld": {row_name(label): reason for label, reason in odds_ratios.attrs["withheld"].items()},
        "profile": plan.held if fit.model.ratios_at_a_profile else None,
    }
    return strict(found)
