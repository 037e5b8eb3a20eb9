"""What is kept of each column: its range, or its levels. Text that nobody would mean as levels is refused."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data.column_types import FEW_CODES
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.formula.syntax import quoted
from bayeslogit.labels import Label, Levels, positions
from bayeslogit.limits import MAX_COLUMNS

RARE, MANY_RARE, SENTENCE = 2, 5, 4  # observations of a rare level; such levels; words that make one a note
THIN = 5  # observations a level, on average, below which its own coefficient biases the others
MANY_LEVELS = 100  # more than a dot should sweep in unasked
OTHER = "other"
_TIME = re.compile(r"\d\d?:\d\d:\d\d.*")
_MEASUREMENT = re.compile(r"[<>~≤≥]?=? ?(?:[A-Z]{3} )?[-+]?\d[\d.,]*(?: ?[^\d\s-]{1,12}\d?)?")
_IDENTIFIER = re.compile(r"(?i:(?:.*[ _.])?id|index|row_?(?:names?|number)|unnamed: \d+)|.*[a-z]I[Dd]")


@dataclass(frozen=True)
class Predictor:
    """A column that the formula uses: its levels, the reference first, or else its range in training."""

    name: str
    levels: Levels | None
    low: float = -math.inf
    high: float = math.inf
    is_date: bool = False  # its numbers are days since 1970
    percent: bool = False  # they were typed as 5%, and are 5
    other: Label | None = None  # the level that lump() gives to all that aren't listed

    def codes(self, labels: Sequence[Label], numbers: Sequence[float] | None = None) -> NDArray[np.intp]:
        """Each label's level, or -1."""
        levels = self.levels or ()
        found = np.array(positions(labels, levels, numbers), np.intp)
        return found if self.other is None else np.where(found < 0, levels.index(self.other), found)


def pooled(name: str, levels: Sequence[Label], sizes: Array, least: int) -> tuple[list[Label], Label | None, Notice]:
    """The levels after lump(), and the one that holds the rare ones. A level already called "other" is that one."""
    common = [level for level, size in zip(levels, sizes, strict=True) if size >= least]
    other = next((level for level in common if str(level).casefold() == OTHER), OTHER)
    if len(common) == len(levels) and other not in common:
        message = f"Every level of '{name}' has {least:,} observations. None is pooled, so a new one can't be scored."
        return common, None, Notice("lumped", message)
    if not set(common) - {other}:
        raise InputError(
            f"No level of '{name}' has {least:,} observations, so lump() would leave only one. Lower min=."
        )
    message = (
        f"In '{name}', {len(levels) - len(common):,} of the {len(levels):,} levels have under {least:,} observations. "
        f"They are pooled as '{other}', which new levels join too."
    )
    return [*(level for level in common if level != other), other], other, Notice("lumped", message)


def identifier_error(name: str, examples: Sequence[Label], count: str) -> InputError:
    return InputError(
        f"'{name}' has {count} different values, such as {listing(str(x)[:40] for x in examples[:3])}, so it looks "
        f"like an identifier or free text. Leave it out with '- {quoted(name)}'. If these are levels with plenty of "
        f"rows each, write C({quoted(name)}), which may have up to {MAX_COLUMNS:,}. "
        f"To pool the rare ones, write lump({quoted(name)}). "
        f"If they are groups, such as sites, write (1 | {quoted(name)})."
    )


def check_levels(name: str, levels: Sequence[Label], n_trials: float, *, swept: bool) -> None:
    """Refuse text that nobody would mean as levels. C() and declared categoricals don't come here."""
    texts = [level for level in levels if isinstance(level, str)]
    times = [text for text in texts if _TIME.fullmatch(text)]
    if 2 * len(times) > len(levels):
        raise InputError(
            f"'{name}' holds times of day, such as '{times[0]}'. Leave it out with '- {quoted(name)}', turn it into a "
            f"number such as hours since midnight, or write C({quoted(name)}) for one level a value."
        )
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
        f"need matched=, or group effects: (1 | {quoted(name)})."
    )
    return [Notice("thin_levels", message)]


def identifier_notices(swept: Sequence[str]) -> list[Notice]:
    """For numeric columns that a dot took in."""
    return [
        Notice("identifier", f"'{name}' is used as a predictor. If it's an identifier, add '- {quoted(name)}'.")
        for name in swept
        if _IDENTIFIER.fullmatch(name)
    ]
