"""The report's account of the rows that were left out for their gaps."""

import pandas as pd

from bayeslogit.checks import dropped
from bayeslogit.checks.dropped import Difference
from bayeslogit.data import Table
from bayeslogit.interpret.wording import Naming, count, percent, series
from bayeslogit.limits import NAMED_GROUP
from bayeslogit.model import Fitted
from bayeslogit.report.findings import Section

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


def gap_section(fit: Fitted, naming: Naming) -> Section | None:
    table = fit.training("A report").table
    if (left := table.incomplete) is None:
        return None
    found, patterns = dropped.differences(table, left), left.gaps.value_counts()
    leading = sorted(found, key=lambda x: (x[0].column in table.spec.predictors, not x[1]))[:COMPARED]
    lacking = patterns.index[:PATTERNS].to_frame().to_numpy(bool)
    names = [series(map(naming.column, left.gaps.columns[columns])) for columns in lacking]
    sizes = patterns.tolist()[:PATTERNS]
    if len(patterns) > PATTERNS:
        names.append(f"any other pattern ({len(patterns) - PATTERNS:,} in all)")
        sizes.append(len(left.gaps) - sum(sizes))
    rows = [[name, f"{size:,}", percent(size / table.n_read)] for name, size in zip(names, sizes, strict=True)]
    check = dropped.verdict(table, left, found, naming)
    alike = "and aren't clearly unlike the rest" if check.ok else "and imputing them could matter"
    return {
        "check": check,
        "brief": f"{len(left.gaps):,} of {table.n_read:,} rows are left out, {alike}",
        "compared": pd.DataFrame([_row(table, *pair, naming) for pair in leading], columns=HEADS),
        "hidden": len(found) - len(leading),
        "least": NAMED_GROUP,
        "patterns": pd.DataFrame(rows, columns=["What is missing", "Rows", "Of all rows"]),
    }
