"""The first screen's account of whether to trust the results."""

from collections.abc import Iterator

from bayeslogit.checks.fit_checks import Misfit
from bayeslogit.errors import Check
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.wording import capitalised, series
from bayeslogit.model import Fitted
from bayeslogit.report.findings import Findings, Section

NARROW = "The intervals may be too narrow. "
# By a check's name or a notice's code: what is wrong in plain words, what that affects, and what to do.
CAUTIONS = {
    "LOO calibration": "The predicted risks are too high or too low in some ranges. Don't quote them for single cases.",
    "Binned residuals": "The effect of {places} has another shape than the model gives it, so its odds ratio and the "
    "risks may mislead. The model needs a curve there.",
    "Rates by group": "The model misses the rates in groups of {places}, so one odds ratio may not hold for "
    "everyone. It may need an interaction.",
    "Overdispersion": "The counts don't vary as chance alone would make them, so the intervals have the wrong width. "
    "The model needs to allow for the batches.",
    "Repeated rows": f"Some rows look like copies of others. {NARROW}Check the data for duplicates.",
    "Unmodelled groups": f"Rows seem to come in groups that the model ignores. {NARROW}It needs group effects.",
    "Normal effects": (
        "A few groups stand apart from the rest, so the range given for groups may mislead. Look at those."
    ),
    "Influential rows": "A few rows move the results a lot. Check them for errors before relying on any figure.",
    "Influential sets": (
        "A few matched sets move the results a lot. Check them for errors before relying on any figure."
    ),
    "Proportional odds": "An odds ratio differs from one end of the outcome's scale to the other, so the single figure "
    "is only an average. Quote each cut's own.",
    "Imputation": "The missing values couldn't be filled in reliably, so every figure is in doubt. Try without the "
    "column that has most gaps.",
    "few_clusters": "The design has few clusters, so the intervals are rough. Treat borderline results as unclear.",
    "few_groups": "There are few groups, so how much they differ is poorly known. Treat borderline results as unclear.",
    "few_imputations": (
        "The gaps were filled in too few times, so the last digits are unreliable. Use more imputations."
    ),
    "survey_weights": f"The weights look like a survey's, but were counted as people. {NARROW}Fit it as a survey.",
    "thin_levels": "A predictor has many levels with few rows each, which inflates the other odds ratios. It should be "
    "matched sets or groups.",
    "aliased": "Some predictors repeat what others say, so their own effects can't be told. They show as dashes.",
    "event": ("The event was taken to be '{event}', which was a guess. If that is wrong, every ratio is upside down."),
}
ASSUMPTION = (
    "One of the model's assumptions fails ({}), so its risks and odds ratios may be off. A regression needs fewer."
)


def _in_plain_words(check: Check, naming: Naming) -> str:
    if check.name not in CAUTIONS:
        return ASSUMPTION.format(check.name.lower())
    places = check.places if isinstance(check, Misfit) else ()
    return CAUTIONS[check.name].format(places=series((" by ".join(map(naming.column, x)) for x in places), 3))


def cautions(found: Findings, sections: dict[str, Section | None], exposure: str | None) -> Iterator[tuple[str, str]]:
    """Each with the section that has the detail."""
    fit, naming = found.fit, found.naming
    for check, _ in (sections["checks"] or {})["checks"]:
        if check.ok is False:
            yield "checks", _in_plain_words(check, naming)
    if (gaps := sections["gaps"]) and gaps["check"].ok is False:
        yield "data", f"{gaps['brief']}. The results may not hold for everyone; {gaps['remedy']}."
    if (imputed := sections["imputation"]) and imputed["own"] and not imputed["check"].ok:
        yield "data", _in_plain_words(imputed["check"], naming)
    codes = {notice.code for notice in fit.notices} - ({"few_groups"} if fit.posterior else set())
    yield from (("data", said.format(event=fit.spec.outcome.event)) for code, said in CAUTIONS.items() if code in codes)
    if (prior := sections["prior"]) and (names := [x for x in prior["leaning"] if exposure in (None, x[0])]):
        yield (
            "prior",
            (
                f"The data says too little about {series(dict.fromkeys(x[1] for x in names), 4)}, so the Bayesian "
                "figures "
                "there depend on the starting assumptions. Quote the counts and the interval, and not the "
                "estimate alone."
            ),
        )
    if not exposure and (scored := sections["performance"]) and scored["ok"] is False:
        yield (
            "performance",
            "The model doesn't clearly predict better than the overall rates do. Don't use it to judge single cases.",
        )


def assurance(fit: Fitted, sections: dict[str, Section | None]) -> str:
    """What was checked, and what no check can say."""
    done = [check for check, _ in (sections["checks"] or {})["checks"] if check.ok is not None]
    passed = sum(bool(check.ok) for check in done)
    said = ["The calculations were stable." if fit.posterior and fit.trusted else ""]
    if 0 < passed == len(done) < 3:
        said.append(f"Only {series(check.name.lower() for check in done)} could be checked, and no problem was found.")
    elif passed:
        found = f"{passed} of {len(done)}" if passed < len(done) else f"All {passed}"
        said.append(f"{found} checks of how the model fits found no problem.")
    if not fit.posterior:
        said.append("Most checks of fit need a Bayesian fit, so they weren't run.")
    if (imputed := sections["imputation"]) and imputed["own"]:
        said.append(capitalised(imputed["brief"]) + ".")
    said.append("No check here can show that one thing causes another, or that the model is fit for use on people.")
    return " ".join(filter(None, said))
