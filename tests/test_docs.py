"""The manual's examples run, and what it shows and lists is true."""

import re
from pathlib import Path

import pytest

import bayeslogit as bl
from bayeslogit.cli.arguments import parser

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))] if "```python" in page.read_text()
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def numbers(text):
    return [float(number) for number in re.findall(r"\d+\.\d+", text)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    printed = capsys.readouterr().out
    assert printed
    if shown := blocks(page, "text"):
        assert numbers(printed) == pytest.approx(numbers(" ".join(shown)), abs=0.021)


def test_every_option_and_plot_is_documented():
    commands = parser()._subparsers._group_actions[0].choices.values()
    options = {action.option_strings[0] for command in commands for action in command._actions if action.option_strings}
    page = (ROOT / "docs" / "command-line.md").read_text()
    assert set(re.findall(r'(?<![\w"-])--?[a-z][a-z-]*', page)) == options - {"-h"}
    assert all(f"`{kind}`" in (ROOT / "docs" / "report.md").read_text() for kind in bl.plots.PLOTS)
