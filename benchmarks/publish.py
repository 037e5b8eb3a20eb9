"""From the results to the tables in docs/speed.md and the picture in the README."""

import re
from collections.abc import Iterable, Sequence

import posteriors
import shapes
from breadth import SHAPES, SIZES
from harness import HERE, stored
from matplotlib import rc_context
from problems import POSTERIORS

from bayeslogit.plots import style

PAGE, PICTURE = HERE.parent / "docs" / "speed.md", HERE.parent / "reports" / "pictures" / "speed.png"
PEERS = {"bambi-nutpie": "Bambi, nutpie", "bambi-pymc": "Bambi, PyMC", "pymc": "plain PyMC"}
COMMANDS = {
    "help": ("`bayeslogit --help`", "0.3 s"),
    "predict": ("`predict` on birthwt", "2 s"),
    "first fit": ("first `fit` of birthwt, with empty caches", "nothing compiled"),
    "small report": ("whole report, birthwt", "2 times the imports"),
    "large report": ("whole report, 1,000,000 x 20 CSV", "6 times the imports, 2 GB"),
}


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [heads, ["---"] * len(heads), *rows])


def tables() -> dict[str, str]:
    results, rows = stored(), []
    for name, problem in POSTERIORS.items():
        if found := posteriors.outcome(name):
            ours, theirs = (
                f"{found[side]['ess']:,.0f} in {found[side]['seconds']:.3g} s" for side in ("ours", "theirs")
            )
            rows.append(
                [
                    problem.title,
                    ours,
                    f"{theirs} ({PEERS[found['peer']]})",
                    f"**{found['ratio']:,.0f}**",
                    problem.target,
                ]
            )
    mle, cluster, commands = results["mle"], results["cluster"], []
    for case, (title, target) in COMMANDS.items():
        one = results["commands"][case]
        extra = f", {one['file_megabytes']:.1f} MB file" if "file_megabytes" in one else ""
        extra += f"; **{one['seconds'] / one['imports']:.1f}** times the imports" if "imports" in one else ""
        extra += f", {one['compiled']} files compiled" if "compiled" in one else ""
        memory = "" if case == "help" else f", {one['megabytes']:,.0f} MB of memory"
        commands.append([title, f"{one['seconds']:.2g} s{memory}{extra}", target])
    for model, seconds in results["discriminants"].items():
        commands.append([f'`bl.fit(model="{model}")`, 100,000 x 20', f"{seconds:.2g} s", "about 1 s"])
    sizes = f"{cluster['data_gigabytes']:.1f} GB on {cluster['workers']} workers of {cluster['worker_gigabytes']} GB"
    commands.append([f"`bl.fit` on Dask, {cluster['rows']:,} x 20: {sizes}", f"{cluster['seconds']:.0f} s", "finishes"])
    breadth = results["breadth"]
    heads = [f"{shape}: {usual:,} rows" for shape, (usual, _) in SHAPES.items()]
    labels = breadth["tall"]["1"]
    cells = [
        [label, *(" / ".join(f"{breadth[shape][str(n)][label]:.3g}" for n in SIZES) for shape in SHAPES)]
        for label in labels
    ]
    return {
        "posteriors": table(["problem", "bayeslogit: ESS", "the faster peer: ESS", "ratio", "target"], rows),
        "mle": table(
            ["library", "seconds", "times ours"],
            ([name.replace("_", "-"), f"{x:.2f}", f"{x / mle['bayeslogit']:.1f}"] for name, x in mle.items()),
        ),
        "shapes": table(
            ["work", "bayeslogit", "the yardstick", "ratio", "target"],
            (
                [
                    one.title,
                    f"{x['ours']:.2g} s",
                    f"{x['yardstick']:.3g} s ({one.named})",
                    f"**{x['yardstick'] / x['ours']:.2g}**",
                    f"{one.target:.2g}",
                ]
                for one, x in ((one, results["shapes"][name]) for name, one in shapes.SHAPES.items())
            ),
        ),
        "designs": table(
            ["100,000 rows x 10", "bayeslogit", "statsmodels", "ratio", "target"],
            (
                [case, f"{x['ours']:.2g} s", f"{x['theirs']:.3g} s", f"**{x['theirs'] / x['ours']:.0f}**", 10]
                for case, x in results["designs"].items()
            ),
        ),
        "groups": table(
            ["MLE with errors", "bayeslogit", "GPBoost", "ratio", "target"],
            (
                [case, f"{x['ours']:.2g} s", f"{x['theirs']:.2g} s", f"**{x['theirs'] / x['ours']:.1f}**", 2]
                for case, x in results["groups"].items()
            ),
        ),
        "group_sizes": table(
            ["with groups", "at that size", "at ten times the rows and groups"],
            (
                [case, *(f"{x['seconds']:.3g} s, {x['gb']:.1f} GB" for x in runs)]
                for case, runs in results["group_sizes"].items()
            ),
        ),
        "surveys": table(
            ["fit and coefficients", "with the design", "plain", "ratio", "target"],
            (
                [
                    case,
                    f"{x['survey']:.2g} s",
                    f"{x['plain']:.2g} s",
                    f"**{x['survey'] / x['plain']:.2f}**",
                    "1.5 or less",
                ]
                for case, x in results["surveys"].items()
            ),
        ),
        "gaps": table(
            ["a whole posterior", "bayeslogit", "IterativeImputer and Bambi", "ratio", "target"],
            (
                [case, f"{x['ours']:.2g} s", f"{x['theirs']:.0f} s", f"**{x['theirs'] / x['ours']:.0f}**", 20]
                for case, x in results["gaps"].items()
            ),
        ),
        "commands": table(["work", "measured", "target"], commands),
        "breadth": table(["seconds", *heads], cells),
    }


def draw() -> None:
    found = {problem.title: (posteriors.outcome(name), problem.target) for name, problem in POSTERIORS.items()}
    ratios = {title: outcome["ratio"] for title, (outcome, _) in found.items() if outcome}
    with rc_context(style.RC):
        figure, ax = style.canvas(None, (7, 3.1))
        ax.bar_label(
            ax.barh(list(ratios), [x - 1 for x in ratios.values()], left=1),
            [f"{x:,.0f}×" for x in ratios.values()],
            padding=3,
        )
        ax.set(xscale="log", xlim=(1, 2 * max(ratios.values())))
        ax.set_xlabel("Effective draws a second, as a multiple of Bambi's\n(for LDA and QDA, of plain PyMC's)")
        style.ratio_axis(ax.xaxis, 1, 200)
        ax.invert_yaxis()
        figure.savefig(PICTURE, dpi=110)


def run() -> None:
    text = PAGE.read_text()
    for name, body in tables().items():
        text = re.sub(rf"(?s)(<!-- {name} -->).*?(<!-- end -->)", rf"\1\n\n{body}\n\n\2", text)
    PAGE.write_text(text)
    draw()
