"""Text that any stream can print."""

import sys

# Windows writes files and pipes in a code page that lacks these, whatever its console can show.
PLAIN_SIGNS = str.maketrans(
    {"−": "-", "–": "-", "—": "-", "∞": "inf", "≤": "<=", "≥": ">=", "±": "+/-", "×": "x", "…": "...", "’": "'"}
    | {"χ": "chi", "τ": "tau"}
)


def printable(text: str) -> str:
    """With our signs in ASCII, and an escape for any other character that standard output can't encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    plain = text.replace("χ²", "chi-squared").translate(PLAIN_SIGNS)
    return plain.encode(encoding, "backslashreplace").decode(encoding)
