"""Whether a set of chains can be trusted, by ArviZ's statistics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from bayeslogit.blocks import TILE_CELLS, Array, spans
from bayeslogit.printing import printable

MAX_R_HAT, MIN_ESS, MAX_PARETO_K, MAX_REJECTION_RUN = 1.01, 400, 0.7, 0.05
MAX_IMPUTATION_R_HAT = 1.1  # imputations are far fewer than draws, so their R-hat is noisier
SAMPLERS = {
    "laplace": "the Laplace step",
    "nuts": "NUTS",
    "hamiltonian": "Hamiltonian Monte Carlo",
    "scales": "sweeps through the prior's scales",
    "conjugate": "the conjugate step (exact draws)",
    "sweeps": "sweeps through the groups",
    "imputing": "turns at the coefficients and the gaps",
    "mixture": "mixing each completed table's posterior",
}
EXACT_DRAWS = "Leave sampler= out, for exact draws."  # the remedy for divergences, in a conjugate model
FIGURES = {
    "r_hat": "Largest R-hat",
    "ess_bulk": "Smallest bulk ESS",
    "ess_tail": "Smallest tail ESS",
    "mcse": "Largest Monte Carlo error, in posterior standard deviations",
    "acceptance": "Acceptance rate",
    "rejection_run": "Longest run of rejections, as a share of a chain",
    "pareto_k": "Pareto k of the proposals' weights",
    "moves": "Metropolis moves for each kept draw",
    "sweeps": "Sweeps for each kept draw",
    "divergences": "Divergences",
    "e_bfmi": "Smallest E-BFMI",
    "leapfrog_steps": "Leapfrog steps a draw",
    "imputations": "Imputations",
    "imputation_r_hat": "Largest R-hat of the imputations",
}


def _rounded_up(value: float, decimals: int) -> str:
    """So that a figure above a limit never prints as the limit, and "at most" stays true."""
    return f"{np.ceil(value * 10**decimals) / 10**decimals:.{decimals}f}"


def figure_text(name: str, value: float) -> str:
    """One of FIGURES, rounded to the side on which it fails."""
    if name.startswith("ess") or name in ("moves", "sweeps", "divergences", "imputations"):
        return f"{np.floor(value):,.0f}"
    return _rounded_up(value, 3) if name.endswith("r_hat") else f"{value:.3g}"


def finding(problem: str) -> str:
    """A problem without its remedy, which is its last sentence."""
    return problem.rsplit(". ", 1)[0] + "."


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """The verdict on a posterior's draws.

    Attributes
    ----------
    ok
        Whether they can be trusted.
    problems
        What failed, each with its remedy.
    sampler, chains, draws
        Which sampler made them, and how many it made.
    figures
        The worst R-hat and effective sample sizes, and the sampler's own figures.
    history
        What was tried first, and why it was set aside.
    """

    sampler: str  # one of SAMPLERS
    chains: int
    draws: int  # in each chain
    problems: tuple[str, ...]
    figures: dict[str, float]  # keyed as in FIGURES
    names: tuple[str, ...]  # the quantities that were checked
    by_name: dict[str, list[float]]  # r_hat, ess_bulk, ess_tail and mcse of each
    history: tuple[str, ...] = ()  # what was tried first, and why it was set aside

    @property
    def ok(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        return printable(self.message)

    @property
    def message(self) -> str:
        run = f"{self.chains} x {self.draws:,} draws by {SAMPLERS[self.sampler]}"
        if self.problems:
            return "\n".join(
                [f"DIAGNOSTICS FAILED: don't use this posterior ({run}).", *map("  - {}".format, self.problems)]
            )
        ess = min(self.figures["ess_bulk"], self.figures["ess_tail"])
        r_hat = figure_text("r_hat", self.figures["r_hat"])
        return f"Diagnostics ok: {run}; R-hat at most {r_hat}, ESS at least {figure_text('ess', ess)}."

    def with_imputations(self, count: int, r_hat: float, problem: str) -> "Diagnostics":
        """R-hat is NaN for imputations that were made elsewhere."""
        figures = {"imputations": float(count)} | ({} if np.isnan(r_hat) else {"imputation_r_hat": r_hat})
        return replace(self, problems=(*self.problems, *filter(None, [problem])), figures=self.figures | figures)

    def with_remedy(self, remedy: str) -> "Diagnostics":
        """The same problems, with one remedy in place of their own."""
        first, *others = map(finding, self.problems)
        return replace(self, problems=(f"{first} {remedy}", *others))


def _normal_scores(chains: Array) -> Array:
    """Blom's, of each quantity's ranks over all its chains. ArviZ's own takes one quantity at a time, and is slow."""
    flat = chains.reshape(len(chains), -1)
    order, places = flat.argsort(axis=1), np.arange(size := flat.shape[1])
    rises = np.diff(np.take_along_axis(flat, order, axis=1), prepend=np.nan, append=np.nan) != 0
    first = np.maximum.accumulate(np.where(rises[:, :-1], places, 0), axis=1)  # of those that are tied
    last = np.minimum.accumulate(np.where(rises[:, 1:], places, size)[:, ::-1], axis=1)[:, ::-1]
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, ndtri((np.arange(2 * size) / 2 + 5 / 8) / (size + 1 / 4))[first + last], axis=1)
    return np.where(np.isnan(flat), np.nan, scores).reshape(chains.shape)


def _mixing(chains: Array) -> Array:
    """From (quantity, chain, draw), shape (4, quantity)."""
    from arviz_stats.base import array_stats

    spread, half = chains.std(axis=(1, 2)), chains.shape[2] // 2
    # ArviZ takes a quantity in tiny units for a constant.
    chains = (chains - chains[:, :1, :1]) / np.where(spread > 0, spread, 1)[:, None, None]
    split = np.concatenate([chains[..., :half], chains[..., -half:]], axis=1)
    low, middle, high = np.quantile(chains, [0.05, 0.5, 0.95], axis=(1, 2), keepdims=True)
    bulk, folded = _normal_scores(split), _normal_scores(np.abs(split - middle))
    with np.errstate(invalid="ignore", divide="ignore"):
        r_hat = array_stats.rhat(np.stack([bulk, folded]), method="identity").max(axis=0)
        ess = array_stats.ess(np.stack([bulk, split <= low, split <= high, split]), method="identity")
        return np.array(
            [r_hat, ess[0], ess[1:3].min(axis=0), spread * chains.std(axis=(1, 2), ddof=1) / np.sqrt(ess[3])]
        )


def mixing(draws: Array) -> dict[str, list[float]]:
    """Rank R-hat, bulk and tail ESS and the Monte Carlo error of the mean, from draws (chain, draw, quantity)."""
    runs = spans(draws.shape[2], draws.shape[0] * draws.shape[1], TILE_CELLS // 2)
    found = np.hstack([_mixing(np.ascontiguousarray(np.moveaxis(draws[..., run], -1, 0))) for run in runs])
    return dict(zip(("r_hat", "ess_bulk", "ess_tail", "mcse"), found.tolist(), strict=True))


def pareto_k(log_weights: Array) -> float:
    """The tail shape of importance weights: from 0.7, a few of them dominate."""
    from arviz_stats.base import array_stats

    try:
        with np.errstate(all="ignore"):
            return float(array_stats.psislw(-log_weights)[1])
    except ValueError:  # too few weights to have a tail
        return np.nan


def diagnose(
    sampler: str,
    draws: Array,
    names: Sequence[str],
    figures: Mapping[str, float],
    history: Sequence[str],
    if_diverged: str = EXACT_DRAWS,
) -> Diagnostics:
    """Judge draws, shape (chain, draw, quantity), with the sampler's own figures."""
    by_name, problems, found = mixing(draws), [], {}
    more = f"Fit again with more draws, such as draws={max(1000, 4 * draws.shape[1])}."
    worst = int(np.argmax(by_name["r_hat"]))  # a NaN comes first, and fails
    found["r_hat"] = by_name["r_hat"][worst]
    if sampler != "conjugate" and not found["r_hat"] <= MAX_R_HAT:
        r_hat = _rounded_up(found["r_hat"], 4)
        problems.append(f"The chains disagree: R-hat is {r_hat} for {names[worst]}, above {MAX_R_HAT}. {more}")
    for kind in ("bulk", "tail"):
        worst = int(np.argmin(by_name[f"ess_{kind}"]))
        ess = found[f"ess_{kind}"] = by_name[f"ess_{kind}"][worst]
        if not ess >= MIN_ESS:
            shortfall = f"{kind} ESS is {np.floor(ess):.0f} for {names[worst]}, below {MIN_ESS}"
            problems.append(f"Too few effective draws: {shortfall}. {more}")
    found["mcse"] = float(np.max(by_name["mcse"] / np.maximum(draws.std(axis=(0, 1)), 1e-300)))
    if figures.get("divergences", 0):
        problems.append(
            f"{SAMPLERS[sampler]} diverged {figures['divergences']:,.0f} times, so it may have missed part of the "
            f"posterior. {if_diverged}"
        )
    other = 'Fit again with sampler="nuts", on data in memory.'
    if not figures.get("pareto_k", 0) < MAX_PARETO_K:
        problems.append(f"The proposal may miss a tail: Pareto k is {figures['pareto_k']:.2f}, not under 0.7. {other}")
    if figures.get("rejection_run", 0) > MAX_REJECTION_RUN:
        stuck = _rounded_up(100 * figures["rejection_run"], 1)
        problems.append(f"A chain stuck for {stuck}% of its length, over {MAX_REJECTION_RUN:.0%}. {other}")
    chains, length = draws.shape[:2]
    found.update(figures)
    return Diagnostics(sampler, chains, length, tuple(problems), found, tuple(names), by_name, tuple(history))
