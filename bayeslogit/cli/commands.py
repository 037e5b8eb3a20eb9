"""What each command does. Each returns its exit status."""

import json
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from bayeslogit import api, datasets, priors
from bayeslogit.cli.arguments import parser
from bayeslogit.cli.streams import flush_output, say, showing
from bayeslogit.data.survey import Survey
from bayeslogit.errors import InputError, Notice
from bayeslogit.interpret.predictions import check_threshold
from bayeslogit.outputs import writable
from bayeslogit.reading import read
from bayeslogit.report import export, text
from bayeslogit.report.json_form import strict

FAILED = 3
QUESTION = ("title", "exposure", "subgroups", "notes")
DEMO = [
    "survived ~ sex + class + age", "--weights=people", "--reference=sex=Male", "--exposure=sex", "--subgroups=class",
    "--label=survived[Yes]=survival", "--label=sex[Female]=women", "--label=sex[Male]=men", "--seed=1",
    "--title=Did women fare better on the Titanic?",
]  # fmt: skip
PRIORS = {"normal": priors.Normal, "ridge": priors.Ridge, "horseshoe": priors.Horseshoe}


def _notify(notices: Iterable[Notice]) -> None:
    notices = list(notices)
    say(*(notice.message for notice in notices if notice.code == "diagnostics"), *text.notice_lines(notices))


def _check_outputs(outputs: Iterable[str | None], *inputs: str) -> None:
    """Before any work, so that none is wasted."""
    taken = list(inputs)
    for output in (path for path in outputs if path is not None):
        writable(output, *taken)
        taken.append(output)


def _data(given: Namespace) -> Any:
    options = {name: getattr(given, name) for name in ("decimal", "encoding", "sheet", "separator", "header", "dates")}
    copies = [read(path, **options) for path in (given.data, *getattr(given, "copies", ()))]
    return copies if copies[1:] else copies[0]


def _model_options(given: Namespace) -> dict[str, Any]:
    same = {
        name: getattr(given, name)
        for name in (
            "link",
            "event",
            "order",
            "trials",
            "weights",
            "matched",
            "na_values",
            "covariance",
            "missing",
            "auxiliary",
        )
    }
    if any(design := (given.survey_weights, given.strata, given.clusters, given.subset)):
        same["survey"] = Survey(*design)
    if given.na_in:
        by_column = {name: list(filter(None, tokens)) for name, tokens in _by_name(given.na_in).items()}
        same["na_values"] = by_column | ({".": given.na_values} if given.na_values else {})
    return same | {"reference": dict(given.reference) or None, "shares": dict(given.share) or None}


def _sampling_options(given: Namespace) -> dict[str, Any]:
    prior = PRIORS[given.prior]() if given.prior else None
    return {"prior": prior, "draws": given.draws, "chains": given.chains, "seed": given.seed}


def _by_name(pairs: Iterable[tuple[str, str]]) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return values


def demo(given: Namespace) -> int:
    return fit(parser().parse_args(["fit", str(datasets.path("titanic")), *DEMO, f"--output={given.output}"]))


def fit(given: Namespace) -> int:
    _check_outputs([given.output, given.save, given.table], given.data, *given.copies)
    if given.small_groups and not given.save:
        raise InputError("--small-groups keeps them in a saved model, so it needs --save.")
    if (given.exposure or given.subgroups or given.notes) and not given.output:
        raise InputError("--exposure, --subgroups and --notes shape the report, so they need -o.")
    write_table = given.table and export.writer(given.table)
    if given.threshold is not None:
        check_threshold(given.threshold)
    options = _model_options(given) | {name: getattr(given, name) for name in ("model", "case_control", "imputations")}
    if given.mle:
        result: Any = api.mle(given.formula, _data(given), **options, seed=given.seed or 0)
    else:
        result = api.fit(given.formula, _data(given), **options, **_sampling_options(given), sampler=given.sampler)
    result = result.with_defaults(given.threshold, dict(given.label), dict(given.unit))
    per, at = dict(given.per), _by_name(given.at)
    if given.save:
        result.check_saveable()  # before any output, so that a refusal leaves none
    shown = json.dumps(result.to_dict(per, at), indent=2) if given.json else result.summary(per, at, notices=False)
    with showing(shown):
        _notify(result.notices)
        if given.save:
            result.save(given.save, small_groups=given.small_groups)
        if write_table:
            write_table(result.table(per, at, columns=given.columns, level=given.level), given.table)
        if given.output:
            result.report(given.output, per=per, at=at, **{name: getattr(given, name) for name in QUESTION})
        say(*(f"Wrote {path}" for path in (given.save, given.table, given.output) if path))
    return 0 if result.trusted else FAILED


def compare(given: Namespace) -> int:
    _check_outputs([given.output], given.data)
    options = _model_options(given) | ({} if given.mle else _sampling_options(given))
    if (given.mle and not given.formulas) or (given.formulas and given.models):
        raise InputError("Compare either --models or --formulas; --mle goes with --formulas.")
    if given.formulas:
        fitter, model = api.mle if given.mle else api.fit, "ordinal" if given.order else "auto"
        formulas = [given.formula, *given.formulas]
        compared = api.compare({formula: fitter(formula, _data(given), model=model, **options) for formula in formulas})
    else:
        compared = api.cross_validate(given.formula, _data(given), given.models, given.folds, **options)
    whole = {
        "winner": compared.winner,
        "verdict": compared.verdict,
        "advice": compared.advice,
        "table": compared.table,
        "tests": compared.tests,
        "notices": compared.notices,
    }
    shown = json.dumps(strict(whole), indent=2) if given.json else compared.summary(notices=False)
    with showing(shown):
        _notify(compared.notices)
        if given.output:
            page = compared.report(given.output, title=given.title, labels=dict(given.label), units=dict(given.unit))
            say(f"Wrote {page}")
    return 0 if compared.trusted else FAILED


def predict(given: Namespace) -> int:
    _check_outputs([given.output], given.data, given.model)
    model = api.load(given.model)
    if given.threshold is not None:
        check_threshold(given.threshold)
    _notify(notice for notice in model.notices if notice.code in ("diagnostics", "case_control"))
    rows, unscored, noted = model.score_file(_data(given), given.output, given.threshold)
    flush_output()  # the count is true only once the rows are out
    said, doubtful = f"Scored {rows - unscored:,} of {rows:,} rows", unscored + noted
    say(f"{said}; {doubtful:,} with a note." if doubtful else f"{said}.")
    if given.output:
        say(f"Wrote {given.output}")
    return 0 if model.trusted else FAILED


def validate(given: Namespace) -> int:
    _check_outputs([given.output, given.recalibrate], given.data, given.model)
    validation = (model := api.load(given.model)).validate(_data(given), given.threshold)
    mended = model.recalibrate(_data(given)) if given.recalibrate else None
    with showing(str(validation)):
        _notify(validation.notices)
        if given.output:
            say(f"Wrote {validation.report(given.output)}")
        if mended:
            say(str(mended.notices[-1]), f"Wrote {mended.save(given.recalibrate)}")
    return 0 if model.trusted else FAILED


@contextmanager
def _scheduler(name: str | None) -> Iterator[None]:
    if name is None:
        yield
        return
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install bayeslogit[dask].") from error
    try:
        active = (
            dask.config.set(scheduler=name)
            if name in ("threads", "processes", "synchronous")
            else Client(name, timeout=10)
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"There is no Dask scheduler at '{name}'. Give its address, or threads, processes or synchronous."
        ) from error
    with active:
        yield


def run(given: Namespace) -> int:
    commands = {command.__name__: command for command in (demo, fit, compare, predict, validate)}
    with _scheduler(getattr(given, "scheduler", None)):
        return commands[given.command](given)
