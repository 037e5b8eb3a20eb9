"""NUTS, by nutpie: on a NumPy density in whitened coordinates, or on a compiled PyMC model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from bayeslogit.blocks import Array, cores, one_blas_thread
from bayeslogit.posterior.draws import Run
from bayeslogit.progress import progress

STATS = ("diverging", "energy", "n_steps", "depth", "step_size", "logp")
# Tuning draws and target acceptance, for each attempt.
WHITENED, UNWHITENED = ((150, 0.83), (250, 0.92), (1000, 0.99)), ((500, 0.95), (1000, 0.99), (1500, 0.999))
# Shares of divergent draws: one that smaller steps never cure, and one that they won't if they failed to halve it.
INCURABLE, STUBBORN = 0.1, 0.01


def _run(compiled: Any, names: Sequence[str], rng: np.random.Generator, **settings: Any) -> Run:
    import nutpie
    from arviz_stats.base import array_stats

    total, done = settings["chains"] * (settings["tune"] + settings["draws"]), 0

    def note(chains: Sequence[Any]) -> None:
        nonlocal done
        done = sum(chain.finished_draws for chain in chains)

    seed = int(rng.integers(2**31))
    with one_blas_thread, progress("Sampling by NUTS", total) as reach:
        sampler = nutpie.sample(
            compiled,
            seed=seed,
            blocking=False,
            progress_bar=False,
            progress_callback=note,
            save_warmup=False,
            **settings,
        )
        trace = None
        try:  # left to block, nutpie answers Ctrl-C with half a trace
            while trace is None:
                try:
                    trace = sampler.wait(timeout=0.2)
                except TimeoutError:
                    reach(done)
        except KeyboardInterrupt:
            sampler.cancel()
            raise
    stats = {name: trace.sample_stats[name].to_numpy() for name in STATS}
    stats["lp"] = stats.pop("logp")
    figures = {
        "divergences": float(stats["diverging"].sum()),
        "e_bfmi": float(np.min(array_stats.bfmi(stats["energy"]))),
        "leapfrog_steps": float(stats["n_steps"].mean()),
    }
    return Run("nuts", {name: trace.posterior[name].to_numpy() for name in names}, stats, figures)


def _escalate(
    compiled: Any,
    names: Sequence[str],
    rng: np.random.Generator,
    lengths: Sequence[int],
    efforts: Sequence[tuple[int, float]],
    **settings: int,
) -> Iterator[Run]:
    """Each run is asked for only if the last one failed. Divergences call for smaller steps, and not more draws."""
    longer, before = 0, np.inf
    for tune, accept in efforts:
        run = _run(compiled, names, rng, draws=lengths[longer], tune=tune, target_accept=accept, **settings)
        yield run
        diverged = float(run.stats["diverging"].mean())
        if diverged > INCURABLE or diverged > max(STUBBORN, before / 2):
            return
        longer, before = longer + (not diverged), diverged or np.inf


def whitened_runs(
    density: Callable[[Array], tuple[float, Array]],
    size: int,
    threads: bool,
    chains: int,
    lengths: Sequence[int],
    rng: np.random.Generator,
) -> Iterator[Run]:
    """Ever more careful runs on a density that is close to standard Normal. The draws are called "whitened"."""
    from nutpie.compiled_pyfunc import from_pyfunc

    compiled = from_pyfunc(
        size,
        lambda: density,
        lambda *_: lambda u: {"whitened": u.copy()},
        [np.dtype(float)],
        [(size,)],
        ["whitened"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).standard_normal(size),
    )
    workers = min(chains, cores()) if threads else 1
    yield from _escalate(compiled, ["whitened"], rng, lengths, WHITENED, chains=chains, cores=workers)


def compiled_runs(
    model: Any, names: Sequence[str], chains: int, lengths: Sequence[int], rng: np.random.Generator
) -> Iterator[Run]:
    """Ever more careful runs on any PyMC model."""
    import nutpie

    from bayeslogit.posterior.flags import own_flags

    with own_flags(mode="NUMBA"):  # whatever mode the process is in: a density needs the stabilising rewrites
        compiled = nutpie.compile_pymc_model(model, var_names=list(names))
    yield from _escalate(compiled, names, rng, lengths, UNWHITENED, chains=chains, cores=min(chains, cores()))
