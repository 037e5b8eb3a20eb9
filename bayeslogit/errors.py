"""What the user is told: an error for input that can't be used, a notice for what they should know."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches


class InputError(ValueError):
    """Input that can't be used. The message names the column, the value and the remedy."""


@dataclass(frozen=True)
class Notice:
    """Something the user should know about a result that is otherwise usable."""

    code: str
    message: str

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Check:
    """A test of the model against the data. `ok` is None where the data can't support the test."""

    name: str
    ok: bool | None
    message: str

    def __str__(self) -> str:
        return self.message


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, quoted, and cut short where there are many."""
    quoted = [f"'{name}'" for name in names]
    if len(quoted) > most:
        return f"{', '.join(quoted[:most])} and {len(quoted) - most:,} more"
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that isn't among those known, with the nearest ones."""
    spellings = [str(option) for option in known]
    close = get_close_matches(str(name).casefold(), [spelling.casefold() for spelling in spellings])
    nearest = [spelling for spelling in spellings if spelling.casefold() in close]
    hint = f"Nearest: {listing(nearest)}." if nearest else f"Choose from {listing(spellings, 12) or 'none'}."
    return InputError(f"There is no {kind} '{name}'. {hint}")


def refuse_first(causes: Mapping[str, bool]) -> None:
    """Raise the first of these messages whose condition holds."""
    for cause, holds in causes.items():
        if holds:
            raise InputError(cause)
