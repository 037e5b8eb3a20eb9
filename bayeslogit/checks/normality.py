"""Whether the groups' effects look Normal.

Estimates of the effects are shrunk, and by different amounts, so they wouldn't look Normal even if the effects were.
But if the model is right, each posterior draw of them is a sample from a Normal. So it's the draws that are tested.
"""

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.errors import Check
from bayeslogit.interpret.group_effects import Effect, each_effect, effect_draws
from bayeslogit.interpret.wording import series
from bayeslogit.model import Fitted

NAME = "Normal effects"
LEVEL = 0.01  # for the median draw's p-value, shared among the effects
MATTERS = 0.997  # Shapiro and Wilk's W, above which the shape is as good as Normal
DRAWS, LEAST_GROUPS, MOST_GROUPS = 60, 8, 5000


def tested_draws(fit: Fitted, name: str, effect: Effect) -> Array:
    """Shape (draws, groups). Of very many groups, the largest say the most."""
    largest = np.argsort(-fit.spec.levels[name].sizes, kind="stable")[:MOST_GROUPS]
    return effect_draws(fit, effect._replace(places=effect.places[largest]), DRAWS)


def normal_effects(fit: Fitted) -> Check:
    from scipy.stats import shapiro

    names = [name for name, levels in fit.spec.levels.items() if len(levels) >= LEAST_GROUPS]
    if not (effects := [(name, effect) for name in names for effect in each_effect(fit, name)]):
        return Check(NAME, None, f"With under {LEAST_GROUPS} groups, the shape of their effects can't be judged.")
    failed = []
    for name, effect in effects:
        statistic, chance = np.median(shapiro(tested_draws(fit, name, effect), axis=1), axis=1)
        if chance < LEVEL / len(effects) and statistic < MATTERS:
            failed.append(name if effect.column == "Intercept" else f"{effect.column} by {name}")
    if not failed:
        return Check(NAME, True, f"The effects of {series(names)} look Normal, as far as groups of this size can show.")
    return Check(
        NAME,
        False,
        f"The effects of {series(failed)} don't look Normal: a few groups stand apart, or they fall into kinds. That "
        "matters most for the spread, and for predictions in new groups. Look for a predictor of whole groups that "
        "explains it.",
    )
