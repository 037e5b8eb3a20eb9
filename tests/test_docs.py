"""The manual's examples run, and what it shows and lists is true."""

import re
import shlex
from pathlib import Path

import pytest

import bayeslogit as bl
from bayeslogit.cli import main
from bayeslogit.cli.arguments import parser
from scripts import manual

NUMBER = re.compile(r"(?<![\w.])-?\d[\d,]*(?:\.\d+)?")
STUDIES = sorted((manual.DOCS / "studies").glob("*.md"))


def assert_shown(printed, shown, noise):
    """Words and counts are the same. Another processor's draws may move the last digit of any other figure."""
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
    for ours, theirs in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True):
        decimals = len(theirs.partition(".")[2])
        leeway = noise * {0: 0, 1: 0.11}.get(decimals, 2.1 / 10**decimals)
        assert float(ours.replace(",", "")) == pytest.approx(float(theirs.replace(",", "")), abs=leeway), shown


def commands(page):
    lines = "".join(re.findall(r"(?s)```sh\n(.*?)```", page.read_text())).replace("\\\n", "").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("bayeslogit ")]


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.stem)
def test_examples_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = [example["output"] or "" for example in manual.EXAMPLE.finditer(page.read_text())]
    assert any(shown)
    for pair in zip(manual.outputs(page), shown, strict=True):
        assert_shown(*pair, noise=3 if page.stem == "cohort" else 1)  # imputing moves the MLE too
    assert all(Path(name).exists() for name in manual.pictures(page))


@pytest.mark.parametrize("page", STUDIES, ids=lambda page: page.stem)
def test_a_studys_commands_run_on_its_file(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(manual.EXAMPLE.search(page.read_text())["code"], {})
    assert {main(command) for command in commands(page)} == {0}


@pytest.mark.parametrize("page", STUDIES, ids=lambda page: page.stem)
def test_a_study_has_a_figure_and_quotes_only_what_its_examples_show(page):
    parts = page.read_text().split("```")
    quoted = re.findall(r"\d+\.\d+", " ".join(parts[::2]))
    assert set(quoted) <= set(re.findall(r"\d+\.\d+", " ".join(parts[1::2])))
    assert quoted
    assert manual.pictures(page)


def test_the_api_page_is_that_of_the_docstrings():
    assert (manual.DOCS / "api.md").read_text() == manual.api()


def test_every_public_parameter_is_described():
    public = [*map(manual.functions, manual.FUNCTIONS.values()), *(manual.members(*x) for x in manual.CLASSES.values())]
    for name, member in (pair for found in public for pair in found.items()):
        prose, entries = manual.described(member)
        assert prose, name
        assert {x.name for x in manual.parameters(member)} == set(re.findall(r"\w+", " ".join(entries))), name


def test_every_option_and_plot_is_documented():
    commands = parser()._subparsers._group_actions[0].choices.values()
    options = {action.option_strings[0] for command in commands for action in command._actions if action.option_strings}
    page = (manual.DOCS / "command-line.md").read_text()
    assert set(re.findall(r'(?<![\w"-])--?[a-z][a-z-]*', page)) == options - {"-h"}
    assert all(f"`{kind}`" in (manual.DOCS / "report.md").read_text() for kind in bl.plots.PLOTS)
