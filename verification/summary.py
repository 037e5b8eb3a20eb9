"""Many seeded runs, as rates beside their bars."""

import zlib
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from verification.claims import Outcomes, crowded_model, right_model
from verification.faults import FAULTS, TRAPS, Trial
from verification.gaps import GAPPED, SLOWLY_GAPPED, right_imputations
from verification.groups import CALIBRATED, GROUPED, right_groups, uniformity
from verification.matched import MATCHED, right_sets
from verification.studies import CROWDED, HUGE, STUDIES
from verification.surveys import FEW_CLUSTERS, SURVEYS, bias, right_survey

RUNS = 100


class Kind(NamedTuple):
    title: str
    least: float
    most: float
    summary: Callable[[list], float] = np.mean  # of a claim's outcomes


COVERED = Kind("Coverage of 95% intervals, in percent: at least 90", 0.9, 1)
CROWDED_COVERED = Kind("The default prior with many predictors for the events: at least 85", 0.85, 1)
ALARMS = Kind("False alarms, in percent of right fits: at most 5", 0, 0.05)
FOUND = Kind("Faults that are found, in percent: at least 80", 0.8, 1)
GROUPS_COVERED = Kind("Coverage with groups, in percent: at least 90", 0.9, 1)
GROUPS_ALARMS = Kind("False alarms with groups, in percent of right fits: at most 5", 0, 0.05)
UNIFORM = Kind("Simulation-based calibration with groups, as p-values in percent: at least 0.1", 0.001, 1, uniformity)
SURVEYS_COVERED = Kind("Coverage in surveys, in percent: at least 92", 0.92, 1)
FEW_COVERED = Kind("Coverage with few clusters, in percent: at least 90", 0.9, 1)
SURVEYS_ALARMS = Kind("False alarms in surveys, in percent of right fits: at most 5", 0, 0.05)
BIAS = Kind("Bias under informative sampling, in percent of a standard error: at most 25", 0, 0.25, bias)
IMPUTED = (
    Kind("Coverage with imputations, in percent: at least 92", 0.92, 1),
    Kind("False alarms with imputations, in percent of right fits: at most 5", 0, 0.05),
    Kind("Bias with imputations, in percent of a standard error: at most 25", 0, 0.25, bias),
    Kind("Bias of the complete rows alone, in percent of a standard error: at least 25", 0.25, np.inf, bias),
)
TRAPPED = Kind("Wrong verdicts, in percent: at most 5", 0, 0.05)


class Job(NamedTuple):
    once: Callable[[Generator], tuple[Outcomes, ...]]
    kinds: tuple[Kind, ...]  # of each set of outcomes
    share: float = 1  # of the runs, for what is slow or has many claims a run


class Rate(NamedTuple):
    kind: Kind
    study: str
    claim: str
    share: float
    runs: int


def _spoke(trial: Trial, rng: Generator) -> tuple[Outcomes]:
    return ({"": [trial(rng)]},)


def _in_words(trial: Trial) -> str:
    words = trial.__name__.split("_")
    return " ".join(word.upper() if word in ("lda", "qda", "knn") else word for word in words)


JOBS = {
    **{study.name: Job(partial(right_model, study), (COVERED, ALARMS), 0.4) for study in HUGE},
    **{study.name: Job(partial(right_model, study), (COVERED, ALARMS)) for study in STUDIES},
    **{study.name: Job(partial(right_sets, study), (COVERED, ALARMS)) for study in MATCHED},
    **{
        study.name: Job(partial(right_groups, study), (GROUPS_COVERED, GROUPS_ALARMS), 2 if study.room else 1)
        for study in GROUPED
    },
    **{one.name: Job(one.ranks, (UNIFORM,), 0.3 if "sampler" in one.options else 1) for one in CALIBRATED},
    **{x.name: Job(partial(right_survey, x), (SURVEYS_COVERED, SURVEYS_ALARMS, BIAS), 5) for x in SURVEYS},
    **{x.name: Job(partial(right_survey, x), (FEW_COVERED, SURVEYS_ALARMS), 3) for x in FEW_CLUSTERS},
    **{x.name: Job(partial(right_imputations, x), IMPUTED, 3) for x in GAPPED},
    **{x.name: Job(partial(right_imputations, x), IMPUTED, 2) for x in SLOWLY_GAPPED},
    **{study.name: Job(partial(crowded_model, study), (CROWDED_COVERED,)) for study in CROWDED},
    **{_in_words(trial): Job(partial(_spoke, trial), (FOUND,), 0.3) for trial in FAULTS},
    **{_in_words(trial): Job(partial(_spoke, trial), (TRAPPED,), 0.4) for trial in TRAPS},
}


def run(name: str, runs: int) -> list[Rate]:
    job, outcomes = JOBS[name], defaultdict(list)
    runs = int(np.ceil(runs * job.share))
    for number in range(runs):
        found = job.once(np.random.default_rng([zlib.crc32(name.encode()), number]))
        for kind, claims in zip(job.kinds, found, strict=False):
            for claim, values in claims.items():
                outcomes[kind, claim] += values
    return [Rate(kind, name, claim, float(kind.summary(x)), runs) for (kind, claim), x in outcomes.items() if x]


def misses(rates: list[Rate]) -> list[Rate]:
    return [rate for rate in rates if not rate.kind.least <= rate.share <= rate.kind.most]


def markdown(rates: list[Rate]) -> str:
    lines = []
    for kind in dict.fromkeys(rate.kind for rate in rates):
        cells = {(rate.study, rate.claim): f"{100 * rate.share:.0f}" for rate in rates if rate.kind == kind}
        studies, claims = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
        rows = [["", *(claim or "%" for claim in claims)], ["---"] * (1 + len(claims))]
        rows += [[study, *(cells.get((study, claim), "") for claim in claims)] for study in studies]
        lines += [f"**{kind.title}**", "", *(f"| {' | '.join(row)} |" for row in rows), ""]
    return "\n".join([*lines, ""])
