"""Effective draws a second, beside Bambi or plain PyMC."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from harness import RUNS, in_fresh_process, store, stored
from problems import POSTERIORS

OURS = "bayeslogit"
TOLERANCE = 0.25  # posterior standard deviations: five Monte Carlo errors at an ESS of 400


def peers(name: str) -> list[str]:
    if "|" in POSTERIORS[name].formula:
        return ["bambi-nutpie"]
    return ["pymc"] if POSTERIORS[name].options.get("model") in ("lda", "qda") else ["bambi-nutpie", "bambi-pymc"]


def measure(name: str, fitter: str) -> None:
    once = POSTERIORS[name].slow and fitter != OURS
    # Peers run a chain on each core, and BLAS threads on top of that only slow them.
    environment = {} if fitter == OURS else {"OPENBLAS_NUM_THREADS": "1"}
    seeds = range(1, 2 if once else 1 + RUNS)
    runs = [in_fresh_process("posterior_worker.py", name, fitter, seed, **environment) for seed in seeds]
    store("posteriors", name, fitter, value=min(runs, key=lambda run: run["seconds"]))


def speed(run: dict[str, Any]) -> float:
    return run["ess"] / run["seconds"]


def outcome(name: str) -> dict[str, Any] | None:
    """Our run beside the faster peer's, once it's clear that every peer found the same posterior."""
    runs = stored().get("posteriors", {}).get(name, {})
    ours, others = runs.get(OURS), {peer: run for peer, run in runs.items() if peer != OURS}
    if not (ours and others):
        return None
    gaps = [
        np.abs((np.array(run[moment]) - ours[moment]) / ours["sd"]).max()
        for run in others.values()
        for moment in ("mean", "sd")
    ]
    if max(gaps) > TOLERANCE:
        raise SystemExit(f"{name}: our posterior is {max(gaps):.2f} standard deviations from a peer's.")
    peer = max(others, key=lambda peer: speed(others[peer]))
    return {
        "ours": ours,
        "peer": peer,
        "theirs": others[peer],
        "ratio": speed(ours) / speed(others[peer]),
        "gap": max(gaps),
    }


def run(names: Sequence[str], fitters: Sequence[str] | None) -> None:
    for name in names:
        for fitter in [*peers(name), OURS]:
            if fitters is None or fitter in fitters:
                measure(name, fitter)
        if found := outcome(name):
            print(f"{name}: {found['ratio']:.1f} times {found['peer']}; the target is {POSTERIORS[name].target}")
