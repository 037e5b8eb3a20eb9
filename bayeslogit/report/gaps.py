"""The report's account of the gaps: the rows that were left out for them, and those that were imputed."""

import numpy as np
import pandas as pd

from bayeslogit.checks import dropped
from bayeslogit.checks.dropped import Difference
from bayeslogit.data import Table
from bayeslogit.errors import Check, InputError
from bayeslogit.estimation.profile_likelihood import Z95
from bayeslogit.interpret import imputed, ratios
from bayeslogit.interpret.coefficients import MISSING, affordable_interval
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.wording import count, number, percent, ratio_text, series
from bayeslogit.limits import NAMED_GROUP
from bayeslogit.model import Fitted
from bayeslogit.plots.imputed import imputed as imputed_plot
from bayeslogit.posterior.diagnostics import figure_text
from bayeslogit.report import text
from bayeslogit.report.findings import FOREST_ROWS, PANELS, Findings, Section
from bayeslogit.report.render import picture

PATTERNS, COMPARED = 6, 20
HEADS = ["", "Rows used", "Rows left out", "Known for", "Standardised difference", "Clearly differs"]


def _row(table: Table, one: Difference, differs: bool, naming: Naming) -> list[str]:
    name, means = one.column, (one.used.mean, one.dropped.mean)
    if one.level is None:
        title, figures = f"{naming.axis(name)}, mean", [naming.figure(name, x) for x in means]
    else:
        predictor, figures = table.spec.predictors.get(name), list(map(percent, means))
        if predictor is None:
            title = naming.event(one.level)
        elif one.level < 0:
            title = f"{naming.column(name)}: a level that no row used has"
        else:
            title = naming.setting(name, predictor.levels[one.level] if predictor.levels else predictor.high)
    size = f"{round(one.standardised, 2) + 0:.2f}".replace("-", "−")
    return [title, *figures, count(one.dropped.size), size, "yes" if differs else "no"]


def _patterns(gaps: pd.DataFrame, n_rows: int, naming: Naming) -> pd.DataFrame:
    patterns = gaps.value_counts()
    lacking = patterns.index[:PATTERNS].to_frame().to_numpy(bool)
    names = [series(map(naming.column, gaps.columns[columns])) for columns in lacking]
    sizes = patterns.tolist()[:PATTERNS]
    if len(patterns) > PATTERNS:
        names.append(f"any other pattern ({len(patterns) - PATTERNS:,} in all)")
        sizes.append(len(gaps) - sum(sizes))
    rows = [[name, f"{size:,}", percent(size / n_rows)] for name, size in zip(names, sizes, strict=True)]
    return pd.DataFrame(rows, columns=["What is missing", "Rows", "Of all rows"])


def gap_section(fit: Fitted, naming: Naming) -> Section | None:
    training = fit.training("A report")
    if (left := (table := training.table).incomplete) is None:
        return None
    found, imputing = dropped.differences(table, left), training.observed.imputes
    leading = sorted(found, key=lambda x: (x[0].column in table.spec.predictors, not x[1]))[:COMPARED]
    check = dropped.verdict(table, left, found, naming, imputing)
    return {
        "check": check,
        "brief": f"{len(left.gaps):,} of {table.n_read:,} rows were left out for missing values",
        "remedy": "see how they differ" if imputing or not left.counts.any() else "try filling in the gaps",
        "compared": pd.DataFrame([_row(table, *pair, naming) for pair in leading], columns=HEADS),
        "hidden": len(found) - len(leading),
        "least": NAMED_GROUP,
        "patterns": _patterns(left.gaps, table.n_read, naming),
    }


def _beside_complete_rows(found: Findings) -> tuple[pd.DataFrame | None, str]:
    """The MLE's odds ratios both ways, and how far apart they are."""
    fit, table = found.fit, found.table
    try:
        alone = imputed.complete_rows(fit)
        theirs = ratios.odds_ratios(alone, found.plan, interval=affordable_interval(alone))
    except InputError as error:
        return None, f"The complete rows can't be compared. {error}"
    shown = {
        f"The {alone.facts.n_rows:,} complete rows": [ratio_text(*row) for row in theirs[ratios.MLE].to_numpy()],
        f"All {fit.facts.n_rows:,}, imputed": [ratio_text(*row) for row in table[ratios.MLE].to_numpy()],
    }
    if MISSING in table:
        shown["Information missing"] = [text.share_text(share) for share in table[MISSING]]
    with np.errstate(divide="ignore", invalid="ignore"):
        value, lower, upper = np.log(table[ratios.MLE].to_numpy().T)
        moves = pd.Series(np.abs(value - np.log(theirs["mle"].to_numpy())) / (upper - lower) * 2 * Z95)
    said, moves = "", moves[np.isfinite(moves)]
    if len(moves):
        said = (
            f"The odds ratio that imputing moves most is that of {found.captions[moves.idxmax()]}: it's "
            f"{number(moves.max(), 2)} standard errors from the complete rows' own."
        )
    return pd.DataFrame(shown, found.captions).iloc[found.leading(FOREST_ROWS)], said


def imputation_section(found: Findings) -> Section | None:
    fit, naming = found.fit, found.naming
    if not (facts := fit.facts.imputation):
        return None
    section: Section = {"line": text.imputation_line(fit, naming), "own": bool(facts.filled)}
    if not facts.filled:
        return section
    block = imputed.with_gaps(fit).sample
    gaps = pd.DataFrame({name: block.lacking([name]) for name in facts.filled})
    unsettled = [str(notice) for notice in fit.notices if notice.code == "unsettled_imputations"]
    settled = (
        f"Independent chains of imputations agree (R-hat {figure_text('r_hat', facts.r_hat)}). Other imputations would "
        f"move an estimate by about {number(facts.error, 1)} standard errors."
    )
    most = sorted(facts.filled, key=lambda name: -facts.filled[name])[:PANELS]
    compared, moved = _beside_complete_rows(found)
    return section | {
        "check": Check("Imputation", not unsettled, " ".join(unsettled) or settled),
        "brief": (
            f"gaps in {facts.n_incomplete:,} of {fit.facts.n_rows:,} rows were filled in, on the assumption that "
            "they are missing at random"
        ),
        "compared": compared,
        "moved": moved,
        "patterns": _patterns(gaps[gaps.any(axis=1)], len(gaps), naming),
        "pictures": [
            picture(imputed_plot(fit, name, naming), f"Known and imputed values of {naming.column(name)}.")
            for name in most
        ],
    }
