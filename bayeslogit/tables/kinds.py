"""Telling numbers from levels, and levels from identifiers, dates and free text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.tables import numerals
from bayeslogit.tables.cells import Missing, dates_error
from bayeslogit.tables.labels import Label
from bayeslogit.tables.limits import MAX_COLUMNS
from bayeslogit.tables.syntax import quoted

FEW_CODES = 7  # as many numbers as a rating scale has: beside words, they are levels
RARE, MANY_RARE, SENTENCE = 2, 5, 4  # observations of a rare level; such levels; words that make one a note
THIN = 5  # observations a level, on average, below which its own coefficient biases the others
MANY_LEVELS = 100  # more than a dot should sweep in unasked
_PLACEHOLDER = r"^\s*(?:[?.*_–—-]+|#.*[!?]|#N/A|(?i:n\.?/?a\.?|nan|null))\s*$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){{1,2}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})(?:[ T].*)?|\d\d?:\d\d:\d\d.*",
    re.IGNORECASE,
)
_MEASUREMENT = re.compile(r"[<>~≤≥]?=? ?(?:[A-Z]{3} )?[-+]?\d[\d.,]*(?: ?[^\d\s-]{1,12}\d?)?")
_IDENTIFIER = re.compile(r"(?i:(?:.*[ _.])?id|index|row_?(?:names?|number)|unnamed: \d+)|.*[a-z]I[Dd]")


@dataclass(frozen=True)
class Marks:
    """What a source says about its decimal mark."""

    decimal: str | None = None  # given by the user, or plain from the top of the file
    separator: str | None = None

    @staticmethod
    def shown_by(cells: pa.Array, given: str | None, separator: str | None = None) -> "Marks":
        """The marks of a file with these cells at its top. Those that show a decimal mark must agree on it."""
        votes = numerals.evidence(numerals.bare(cells))
        shown = next(iter(votes)) if len(votes) == 1 else "." if separator == "," and not votes else None
        return Marks(given or shown, separator)

    @property
    def for_plain_digits(self) -> str | None:
        """The mark to use without a closer look. None in a semicolon file, where 1.234 may be thousands."""
        return self.decimal or (None if self.separator == ";" else ".")

    def settle(self, name: str, texts: pa.Array, trained: str | None = None) -> str:
        """The decimal mark for a column of these bare cells."""
        if self.decimal:
            return self.decimal
        if votes := numerals.evidence(texts):
            return max(votes, key=votes.__getitem__)
        example = numerals.ambiguous(texts, ",")
        if example and trained:
            return trained
        if not example and self.separator == ";" and trained != ".":
            example = numerals.ambiguous(texts, ".")
        if example:
            raise InputError(
                f"'{name}' has numbers like '{example}', and nothing shows whether that mark sets off decimals or "
                "thousands. For a file, name the decimal mark: bl.read(path, decimal=',') or decimal='.', or "
                "--decimal on the command line. In a frame, convert the column to numbers."
            )
        return "."


def decimal_if_numeric(
    name: str, texts: pa.Array, marks: Marks, missing: Missing, *, as_levels: bool, counts: bool
) -> tuple[str | None, list[Notice]]:
    """The decimal mark if these distinct texts are a column of numbers, perhaps with stray tokens; None for levels."""
    if not counts and not numerals.matches(texts, r"\p{Nd}").any():
        return None, []
    texts = texts.filter(~missing.among_numerals(texts))
    bare = numerals.bare(texts)
    values = np.fmax(numerals.parse(bare, "."), numerals.parse(bare, ","))
    numbers, words = values[~np.isnan(values)], texts.filter(np.isnan(values))
    if as_levels and (len(words) or (np.abs(numbers) >= 2**53).any()):
        return None, []
    measured = len(numbers) > FEW_CODES or (len(numbers) > 2 and (numbers != np.floor(numbers)).any())
    if not (counts or (measured and len(numbers) > len(words)) or numerals.matches(words, _PLACEHOLDER).all()):
        if len(numbers) <= len(words):
            return None, []
        message = (
            f"'{name}' has {listing(words.to_pylist(), 3)} among its numbers, so each value is a level. "
            "If that means missing, add it to na_values."
        )
        return None, [Notice("mixed_levels", message)]
    return marks.settle(name, bare), _unit_notices(name, texts.filter(~np.isnan(values)))


def _unit_notices(name: str, texts: pa.Array) -> list[Notice]:
    marked = texts.filter(numerals.matches(texts, r"[\p{Sc}%]")).to_pylist()
    signs = sorted(set(re.sub(r"[\w\s.,'’()+−–\"-]", "", "".join(marked))))
    if len(signs) > 1:
        raise InputError(f"'{name}' mixes the units {listing(signs)}. Convert its values to one unit.")
    if signs == ["%"]:
        return [Notice("percent", f"'{name}' is read in percentage points: 5% is 5, not 0.05.")]
    return []


def stray_error(name: str, tokens: Sequence[str], where: str, *, could_be_levels: bool) -> InputError:
    levels = f", or write C({quoted(name)}) to make each value a level" if could_be_levels else ""
    return InputError(
        f"'{name}' should hold numbers, but has {listing(tokens, 5)} (first in {where}). If that means missing, "
        f"list it in na_values, as in na_values={[*tokens[:5], 'NA']}. Otherwise correct it{levels}."
    )


def identifier_error(name: str, examples: Sequence[Label], count: str) -> InputError:
    return InputError(
        f"'{name}' has {count} different values, such as {listing(str(x)[:40] for x in examples[:3])}, so it looks "
        f"like an identifier or free text. Leave it out with '- {quoted(name)}'. If these are levels with plenty of "
        f"rows each, write C({quoted(name)}), which may have up to {MAX_COLUMNS:,}."
    )


def check_levels(name: str, levels: Sequence[Label], n_trials: float, *, swept: bool) -> None:
    """Refuse text that nobody would mean as levels. C() and declared categoricals don't come here."""
    texts = [level for level in levels if isinstance(level, str)]
    dates = [text for text in texts if _DATE.fullmatch(text)]
    if 2 * len(dates) > len(levels):
        raise dates_error(name, dates[0])
    measurements = [text for text in texts if _MEASUREMENT.fullmatch(text)]
    if len(measurements) > max(2 * FEW_CODES, 0.8 * len(levels)):
        example = next((text for text in measurements if not re.fullmatch(r"[-+\d.,]+", text)), measurements[0])
        raise InputError(
            f"'{name}' has {len(levels):,} different values that look like numbers with a unit or a sign, such as "
            f"'{example}'. Keep only the numbers, leave it out with '- {quoted(name)}', or write C({quoted(name)}) "
            "to make each value a level."
        )
    all_different = len(levels) == n_trials > 4
    if (
        all_different
        or len(levels) > max(10, n_trials / 2)
        or (swept and len(levels) > max(MANY_LEVELS, n_trials / 10))
    ):
        raise identifier_error(name, levels, f"{len(levels):,}")


def check_swept(name: str, levels: Sequence[Label], sizes: Sequence[float]) -> None:
    """Refuse what a dot shouldn't take in unasked: names and notes would be listed in reports and saved models."""
    rare = [str(level) for level, size in zip(levels, sizes, strict=True) if size <= RARE]
    notes = sum(len(level.split()) >= SENTENCE for level in rare)
    if len(rare) >= MANY_RARE or (notes > 1 and 2 * notes >= len(levels)):
        raise InputError(
            f"'{name}' has {len(rare):,} values that occur only once or twice, as names and notes do, and a report or "
            f"a saved model would list them. Leave it out with '- {quoted(name)}', or add '+ {quoted(name)}'."
        )


def thin_level_notices(name: str, sizes: Sequence[float]) -> list[Notice]:
    if len(sizes) <= 2 * THIN or sum(sizes) > THIN * len(sizes):
        return []
    message = (
        f"'{name}' has {len(sizes):,} levels with about {sum(sizes) / len(sizes):.0f} observations each. A coefficient "
        "for each inflates the other odds ratios, as far as their square for matched pairs. Pairs and small groups "
        "need a conditional or mixed model."
    )
    return [Notice("thin_levels", message)]


def identifier_notices(swept: Sequence[str]) -> list[Notice]:
    """For numeric columns that a dot took in."""
    return [
        Notice("identifier", f"'{name}' is used as a predictor. If it's an identifier, add '- {quoted(name)}'.")
        for name in swept
        if _IDENTIFIER.fullmatch(name)
    ]
