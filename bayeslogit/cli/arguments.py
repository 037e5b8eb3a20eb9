"""What the command line accepts. Nothing heavy is imported here."""

import argparse
from typing import Any

from bayeslogit import __version__

EXITS = "Exit status: 0; 2 for bad input; 3 when diagnostics fail. Notices and progress go to standard error."


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"'{text}' needs the form NAME=VALUE")
    return name.strip(), value.strip()


def _number_pair(text: str) -> tuple[str, float]:
    name, value = _pair(text)
    try:
        return name, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{value}' isn't a number") from None


def _step(text: str) -> tuple[str, float | str]:
    return _pair(text) if _pair(text)[1] == "doubling" else _number_pair(text)


def _pairs(group: Any, flag: str, metavar: str, about: str, numbers: bool = False) -> None:
    kind = _number_pair if numbers else _pair
    group.add_argument(flag, metavar=metavar, type=kind, action="append", default=[], help=f"{about}; may be repeated")


def _rows(text: str) -> int | list[int]:
    try:
        return [int(row) for row in text.split(",")] if "," in text else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' isn't a row number, or several such as 1,2") from None


def _reading(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading the data, where it's ambiguous")
    group.add_argument("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    group.add_argument("--separator", metavar="MARK", help="what separates cells")
    group.add_argument("--encoding", help="such as cp1251, if letters look wrong")
    group.add_argument("--sheet", help="the workbook's sheet, by name")
    group.add_argument(
        "--header", metavar="ROW", type=_rows, help="the row of column names, from 1; two as 1,2; 0 for none"
    )
    group.add_argument("--dates", choices=("dmy", "mdy"), help="whether the day or the month comes first")


def _modelling(command: argparse.ArgumentParser) -> Any:
    command.add_argument("data", metavar="DATA", help="a CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file")
    command.add_argument("formula", metavar="FORMULA", help='such as "low ~ age + smoke * race + (1 | site)"')
    group = command.add_argument_group("the model")
    group.add_argument("--link", choices=("logit", "probit", "cloglog"), default="logit", help="for two classes")
    group.add_argument("--event", help="the outcome whose odds are modelled")
    _pairs(group, "--reference", "COLUMN=LEVEL", "a reference level")
    group.add_argument("--order", metavar="CLASS", nargs="+", help="the classes from lowest to highest")
    group.add_argument("--trials", metavar="COLUMN", help="the trials, when the outcome counts successes")
    group.add_argument("--matched", metavar="COLUMN", help="matched sets, for the conditional likelihood")
    group.add_argument("--weights", metavar="COLUMN", help="frequencies")
    survey = command.add_argument_group("a survey, or clustered rows")
    survey.add_argument("--survey-weights", metavar="COLUMN", help="sampling weights, on any scale")
    survey.add_argument("--strata", metavar="COLUMN", help="the design's strata")
    survey.add_argument("--clusters", metavar="COLUMN", help="its first-stage clusters; or patients, sites and so on")
    survey.add_argument("--subset", metavar="CONDITION", help='the rows to analyse, such as "age >= 18"')
    gaps = command.add_argument_group("gaps in the predictors")
    gaps.add_argument("--missing", choices=("drop", "impute"), default="drop", help="(default: drop those rows)")
    gaps.add_argument("--auxiliary", metavar="COLUMN", nargs="+", action="extend", help="columns that help to impute")
    group.add_argument(
        "--na-values", metavar="TOKEN", nargs="+", action="extend", help="what means missing, in place of the defaults"
    )
    _pairs(
        group, "--na-in", "COLUMN=TOKEN", "what also means missing in one column, or with no token that nothing does"
    )
    group.add_argument("--covariance", choices=("mle", "unbiased"), default="mle", help="for LDA and QDA")
    _pairs(group, "--share", "CLASS=SHARE", "a known class share, for LDA and QDA", numbers=True)
    group.add_argument("--prior", choices=("normal", "ridge", "horseshoe"), help="for regressions (default: normal)")
    group.add_argument("--draws", type=int, default=1000, help="in each chain (default: 1000)")
    group.add_argument("--chains", type=int, default=4, help="(default: 4)")
    group.add_argument("--seed", type=int, help="the same seed gives the same draws and imputations")
    return group


def _command(commands: Any, name: str, about: str, output: str, default: str | None = None) -> argparse.ArgumentParser:
    command = commands.add_parser(name, help=about, description=f"{about[0].upper()}{about[1:]}.", epilog=EXITS)
    command.add_argument("-o", "--output", metavar="FILE", default=default, help=output)
    return command


def _wording(group: argparse._ArgumentGroup) -> None:
    _pairs(group, "--label", "COLUMN=TEXT", "what to call a column")
    _pairs(group, "--unit", "COLUMN=UNIT", "a column's unit")
    group.add_argument("--title", help="the report's title")


def _fit(commands: Any) -> argparse.ArgumentParser:
    command = _command(
        commands, "fit", "fit a model, and print its odds ratios", "write the report here: HTML, or Word for .docx"
    )
    command.add_argument("--save", metavar="FILE", help="save the model, for predict and validate")
    command.add_argument(
        "--small-groups", action="store_true", help="in the saved model, keep groups with under 10 observations too"
    )
    command.add_argument("--table", metavar="FILE", help="write the odds-ratio table: .csv, .tex or, for Word, .html")
    command.add_argument(
        "--columns", metavar="KIND", nargs="+", help="of that table: counts, crude, adjusted, mle, posterior, p"
    )
    command.add_argument("--level", type=float, default=0.95, help="of that table's intervals (default: 0.95)")
    command.add_argument("--json", action="store_true", help="print JSON instead of text")
    model = _modelling(command)
    model.add_argument(
        "--model", default="auto", help="logistic, softmax, ordinal, lda or qda (default: by the number of classes)"
    )
    model.add_argument("--imputations", type=int, help="with --missing impute (default: as many as precision needs)")
    model.add_argument(
        "--copies", metavar="FILE", nargs="+", default=[], help="if DATA was imputed elsewhere, its other copies"
    )
    model.add_argument("--sampler", choices=("auto", "nuts"), default="auto", help="(default: auto)")
    model.add_argument("--case-control", action="store_true", help="withhold absolute risks")
    model.add_argument("--mle", action="store_true", help="maximum likelihood alone, with no posterior")
    question = command.add_argument_group("the report's question")
    question.add_argument("--exposure", metavar="COLUMN", help="the predictor that the report is about")
    question.add_argument("--subgroups", metavar="COLUMN", nargs="+", default=[], help="to split its odds ratio by")
    question.add_argument("--notes", metavar="TEXT", default="", help="your own text, for the top of the report")
    words = command.add_argument_group("the wording of results")
    words.add_argument(
        "--per", metavar="COLUMN=STEP", type=_step, action="append", default=[],
        help="the step of a numeric predictor's odds ratio, or doubling; may be repeated",
    )  # fmt: skip
    _pairs(words, "--at", "COLUMN=VALUE", "a moderator's value")
    _wording(words)
    return command


def _with_model(commands: Any, name: str, about: str, output: str) -> argparse.ArgumentParser:
    command = _command(commands, name, about, output)
    command.add_argument("model", metavar="MODEL", help="a file from fit --save")
    command.add_argument("data", metavar="DATA", help="the new rows")
    return command


def parser() -> argparse.ArgumentParser:
    about = "What goes with a yes/no or few-class outcome, how strongly, and how surely."
    top = argparse.ArgumentParser(prog="bayeslogit", description=about, epilog=EXITS)
    top.add_argument("--version", action="version", version=f"bayeslogit {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _command(commands, "demo", "fit a bundled example, and write its report", "(default: report.html)", "report.html")
    fit = _fit(commands)
    compare = _command(
        commands, "compare", "rank classifiers by cross-validation", "write the report here: HTML, or Word for .docx"
    )
    compare.add_argument(
        "--models",
        nargs="+",
        metavar="MODEL",
        help="(default: logistic lda qda knn, and with --order, ordinal)",
    )
    compare.add_argument("--formulas", metavar="FORMULA", nargs="+", help="rank these against FORMULA, and not models")
    compare.add_argument("--mle", action="store_true", help="with --formulas: by maximum likelihood alone")
    compare.add_argument("--folds", type=int, default=10, help="(default: 10)")
    compare.add_argument("--json", action="store_true", help="print JSON instead of text")
    _modelling(compare)
    _wording(compare.add_argument_group("the wording of the report"))
    predict = _with_model(
        commands, "predict", "score new rows with a saved model", "write a CSV here, not to standard output"
    )
    validate = _with_model(
        commands,
        "validate",
        "check a saved model on new rows",
        "write the report here: HTML, or Word for .docx",
    )
    validate.add_argument("--recalibrate", metavar="FILE", help="save the model here, recalibrated to the new rows")
    for command in (fit, predict, validate):
        command.add_argument(
            "--threshold",
            type=float,
            help="the probability from which the event is called (default: the saved model's, or 0.5)",
        )
        command.add_argument(
            "--scheduler",
            metavar="ADDRESS",
            help="for a folder of Parquet files: a Dask scheduler's address, or threads, processes or synchronous",
        )
    for command in (fit, compare, predict, validate):
        _reading(command)
    return top
