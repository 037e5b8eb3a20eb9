"""The groups in a saved model: which are left out, and the others' names as JSON."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd

from bayeslogit.data import Spec
from bayeslogit.data.group_levels import GroupLevels
from bayeslogit.estimation.estimate import KeptEffects
from bayeslogit.labels import Label, plain
from bayeslogit.limits import NAMED_GROUP
from bayeslogit.model import Fitted
from bayeslogit.posterior.groups.priors import STANDARDISED

type Names = dict[str, dict[str, list[Label]]]  # by factor, and then by column


def to_hand_on(fit: Fitted, small_groups: bool) -> Fitted:
    """Without any trace of the small groups, unless those are asked for. The effects' draws are kept only once."""
    if not fit.spec.groups:
        return fit
    named = {name: levels.may_be_named | small_groups for name, levels in fit.spec.levels.items()}
    terms = zip(fit.spec.groups, fit.spec.effect_places, strict=True)
    kept = np.concatenate([places[named[group.term.name]].ravel() for group, places in terms])
    spec = replace(fit.spec, levels={name: levels.only(named[name]) for name, levels in fit.spec.levels.items()})
    mle, bayesian, size = fit.mle, fit.bayesian, fit.model.layout.size
    if effects := mle.estimate.effects:
        effects = KeptEffects(effects.mean[kept], effects.root[:, kept], effects.shifts[:, kept])
        mle = replace(mle, estimate=replace(mle.estimate, effects=effects))
    if bayesian:
        variables = {name: x for name, x in bayesian.posterior.variables.items() if not name.startswith(STANDARDISED)}
        draws = bayesian.draws_with_effects()[:, np.concatenate([np.arange(size), size + kept])]
        bayesian = replace(bayesian, posterior=replace(bayesian.posterior, variables=variables, with_effects=draws))
    return replace(fit, model=replace(fit.model, spec=spec), mle=mle, bayesian=bayesian)


def names_of(spec: Spec) -> Names:
    return {
        name: {column: list(map(plain, x.tolist())) for column, x in levels.labels.items()}
        for name, levels in spec.levels.items()
    }


def with_names(spec: Spec, stored: Names, n_groups: Mapping[str, int]) -> Spec:
    names = msgspec.convert(stored, dict[str, dict[str, list[str | bool | int | float]]])
    if {name: tuple(columns) for name, columns in names.items()} != {x.term.name: x.term.by for x in spec.groups}:
        raise ValueError("its groups aren't those of its formula")
    labels = {name: pd.DataFrame(columns) for name, columns in names.items()}
    levels = {
        name: GroupLevels(x, np.full(len(x), NAMED_GROUP), len(x) == n_groups[name]) for name, x in labels.items()
    }
    return replace(spec, levels=levels)
