"""The journal table in the forms that it's handed on in. Users' text stays text in each."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bayeslogit.errors import InputError
from bayeslogit.interpret import journal
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import Plan
from bayeslogit.model import Fitted
from bayeslogit.outputs import Destination, write_text
from bayeslogit.printing import printable

FORMULA_START = r"^(?=\s*[=+\-@]|[\t\r])"
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": " "}
    | {"–": "--", "−": "$-$", "∞": r"$\infty$", "≤": r"$\leq$", "≥": r"$\geq$"}
)


def inert(cell: str) -> str:
    """Text that a spreadsheet would run gets a leading apostrophe. A negative number is no formula."""
    return cell if re.fullmatch(r"[+-]?[\d.,]+", cell) else re.sub(FORMULA_START, "'", cell, count=1)


@dataclass(frozen=True, repr=False)
class JournalTable:
    """A table of odds ratios. Each `to_` method returns its text.

    Attributes
    ----------
    frame
        Its cells, as text.
    note
        What goes below it.
    """

    frame: pd.DataFrame
    note: str
    origin: Path | None = None
    trusted: bool = True

    @property
    def sparse(self) -> pd.DataFrame:
        """With a predictor's name on its first row only."""
        frame, leading = self.frame.copy(), [column for column in ("Outcome", "Predictor") if column in self.frame]
        for count, column in enumerate(leading, 1):
            frame.loc[self.frame[leading[:count]].eq(self.frame[leading[:count]].shift()).all(axis=1), column] = ""
        return frame

    def _out(self, text: str, path: Destination | None, encoding: str = "utf-8") -> str:
        if path is not None:
            write_text(path, text, self.origin, encoding=encoding)
        return text

    def to_csv(self, path: Destination | None = None) -> str:
        """The file has a byte-order mark, which Excel needs to read UTF-8.

        Parameters
        ----------
        path
            A file to write it to as well.
        """
        frame = self.frame
        if not self.trusted:
            frame = frame.rename(columns=lambda title: title.replace("posterior", "posterior (DIAGNOSTICS FAILED)"))
        return self._out(frame.map(inert).to_csv(index=False), path, "utf-8-sig")

    def to_latex(self, path: Destination | None = None) -> str:
        """A tabular that needs the booktabs package, with the note below it.

        Parameters
        ----------
        path
            A file to write it to as well.
        """
        frame = self.sparse
        head, *body = (
            " & ".join(cell.translate(LATEX) for cell in row) + r" \\" for row in [frame.columns, *frame.to_numpy()]
        )
        align = "".join("l" if column in ("Outcome", "Predictor", "Level") else "r" for column in frame)
        lines = [
            rf"\begin{{tabular}}{{{align}}}",
            r"\toprule",
            head,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
        ]
        return self._out("\n".join([*lines, "", rf"{{\footnotesize {self.note.translate(LATEX)}}}", ""]), path)

    def to_html(self, path: Destination | None = None) -> str:
        """A page with inline styles. Word opens it, and the table pastes from a browser with its rules.

        Parameters
        ----------
        path
            A file to write it to as well.
        """
        from bayeslogit.report.render import render

        return self._out(render("word.html", frame=self.sparse, note=self.note), path)

    def __repr__(self) -> str:
        return printable(f"{self.sparse.to_string(index=False)}\n\n{self.note}")

    def _repr_html_(self) -> str:
        return self.to_html()


def writer(path: Destination) -> Callable[[JournalTable, Destination], str]:
    """The method that a file's name asks for."""
    forms = {".csv": JournalTable.to_csv, ".tex": JournalTable.to_latex, ".html": JournalTable.to_html}
    if (suffix := Path(path).suffix.lower()) not in forms:
        raise InputError(f"A table can't be saved as '{path}'. End the name in .csv, .tex or, for Word, .html.")
    return forms[suffix]


def journal_table(
    fit: Fitted, plan: Plan, ratios: pd.DataFrame, naming: Naming, columns: Sequence[str] | None = None
) -> JournalTable:
    """From the plan's odds ratios, with the crude ones."""
    frame = journal.chosen(journal.journal_frame(fit, plan, ratios, naming), columns)
    return JournalTable(frame, journal.footnote(fit, plan, ratios, naming, list(frame)), fit.origin, fit.trusted)
