"""`make manual` runs the manual's examples, and rewrites their outputs, their figures and docs/api.md."""

import inspect
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stdout
from functools import cached_property
from io import StringIO
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import bayeslogit as bl
from bayeslogit.posterior.diagnostics import Diagnostics
from bayeslogit.report.export import JournalTable
from bayeslogit.results import Result

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [page for page in [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))] if "```python" in page.read_text()]
EXAMPLE = re.compile(r"(?s)```python\n(?P<code>.*?)```\n(?:\n```text\n(?P<output>.*?)```\n)?")
SECTION = re.compile(r"\n\n(?:Parameters|Attributes)\n-+\n")

API = """# API

Everything here is reached from `import bayeslogit as bl`. Input that can't be used raises `bl.InputError`, a
`ValueError` that names the column, the value and the remedy. [Tables and notices](results.md) describes what is
returned. `make manual` writes this page from the docstrings."""
FUNCTIONS = {
    "Fitting": ["mle", "fit", "Survey", "Frequencies", "read", "load", "datasets.load", "datasets.path"],
    "Comparing": ["cross_validate", "compare", "cost_threshold"],
    "Priors": [f"priors.{name}" for name in bl.priors.__all__],
    "scikit-learn": [f"sklearn.{name}" for name in bl.sklearn.__all__],
}
CLASSES = {
    "Any result": (Result, "result"),
    "A `Fit` also has": (bl.Fit, "fit"),
    "An `MLE` also has": (bl.MLE, "mle"),
    "`Evaluation`": (bl.Evaluation, "evaluation"),
    "`Validation`": (bl.Validation, "validation"),
    "`Comparison`": (bl.Comparison, "comparison"),
    "`JournalTable`": (JournalTable, "table"),
    "`Diagnostics`": (Diagnostics, "diagnostics"),
}
# What the report and the checks use of these classes, and users needn't.
INTERNAL = {
    *("scores", "totals", "require_shares", "surprise", "gain", "texts", "design_note"),
    *("sparse", "ok", "message", "with_imputations", "with_remedy"),
}


def outputs(page: Path) -> list[str]:
    """What each example prints. They run in turn, in the current folder."""
    names, printed = {}, []
    for example in EXAMPLE.finditer(page.read_text()):
        with redirect_stdout(StringIO()) as output, pd.option_context("display.width", 120, "display.max_columns", 20):
            exec(example["code"], names)
        printed.append(re.sub(r"(?m) +$", "", output.getvalue()))
    return printed


def pictures(page: Path) -> list[str]:
    """Those that it shows, and that its examples make."""
    return re.findall(r"\]\((?:\.\./)?pictures/(\w+\.png)\)", page.read_text())


def rewrite(page: Path) -> None:
    with TemporaryDirectory() as folder, chdir(folder):
        printed = iter(outputs(page))
        for name in pictures(page):
            shutil.copy(name, DOCS / "pictures")

    def with_output(example: re.Match[str]) -> str:
        output = next(printed)
        return f"```python\n{example['code']}```\n" + (f"\n```text\n{output}```\n" if output else "")

    page.write_text(EXAMPLE.sub(with_output, page.read_text()))


type Member = type | property | cached_property | Callable[..., None]


def described(member: Member) -> tuple[str, dict[str, str]]:
    """A docstring's prose, and what it says of each parameter or attribute."""
    prose, *sections = SECTION.split(inspect.getdoc(member) or "")
    entries = re.findall(r"(?m)^(\S.*)\n((?:    .*\n?)+)", "\n".join(sections))
    return " ".join(prose.split()), {names: " ".join(text.split()) for names, text in entries}


def parameters(member: Member) -> list[inspect.Parameter]:
    if not callable(member) or (isinstance(member, type) and issubclass(member, str)):
        return []
    found = inspect.signature(member).parameters.values()
    return [one.replace(annotation=one.empty) for one in found if one.name != "self"]


def functions(names: list[str]) -> dict[str, Member]:
    return {f"bl.{name}": attrgetter(name)(bl) for name in names}


def members(owner: type, called: str) -> dict[str, Member]:
    public = (name for name in vars(owner) if not name.startswith("_") and name not in INTERNAL)
    found = {f"{called}.{name}": vars(owner)[name] for name in public}
    return {name: x for name, x in found.items() if isinstance(x, property | cached_property) or inspect.isfunction(x)}


def _bullets(entries: dict[str, str]) -> Iterator[str]:
    for names, text in entries.items():
        yield f"- {', '.join(f'`{name}`' for name in names.split(', '))}: {text}"


def _entries(found: dict[str, Member]) -> Iterator[str]:
    for name, member in found.items():
        prose, entries = described(member)
        call = str(inspect.Signature(parameters(member))).replace("'", '"').replace("<factory>", "{}")
        yield f"### `{name}{'()' * callable(member)}`"
        yield f"`{name}{call}`" if parameters(member) else ""
        yield prose
        yield "\n".join(_bullets(entries))


def api() -> str:
    blocks = [API]
    for title, names in FUNCTIONS.items():
        blocks += [f"## {title}", *_entries(functions(names))]
    for title, (owner, called) in CLASSES.items():
        prose, attributes = described(owner)
        blocks += [f"## {title}", prose, "\n".join(_bullets(attributes)), *_entries(members(owner, called))]
    plain = [name for name in bl.likelihood.__all__ if callable(getattr(bl.likelihood, name))]
    blocks += ["## Likelihoods", *_entries(functions([f"likelihood.{name}" for name in plain]))]
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    (DOCS / "api.md").write_text(api())
    for page in PAGES:
        if not sys.argv[1:] or page.stem in sys.argv[1:]:
            rewrite(page)
