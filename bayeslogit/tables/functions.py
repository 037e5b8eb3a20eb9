"""The functions that a formula may call, and their settings."""

import math
from typing import Any

from bayeslogit.errors import InputError, listing
from bayeslogit.tables.limits import MAX_COLUMNS, MAX_DEGREE
from bayeslogit.tables.syntax import Node

# Each takes one expression, then these settings, which must be constants.
FUNCTIONS: dict[str, dict[str, Any]] = {
    "C": {},
    "I": {},
    "log": {"base": math.e},
    "exp": {},
    "sqrt": {},
    "abs": {},
    "mean": {},
    "sd": {},
    "scale": {},
    "center": {},
    "poly": {"degree": 1, "raw": False},
    "bs": {"df": None, "knots": None, "degree": 3},
    "cr": {"df": None, "knots": None},
}
BASES = ("poly", "bs", "cr")
_INSTEAD = {
    "factor": "C(x)",
    "as.factor": "C(x)",
    "relevel": "reference=",
    "Treatment": "reference=",
    "ns": "cr(x, df=4)",
    "s": "cr(x, df=4)",
    "log2": "log(x, 2)",
    "log10": "log(x, 10)",
    "log1p": "log(1 + x)",
    "np.log": "log(x)",
    "Q": "backticks",
}


def number(node: Node) -> float | None:
    """The value of a number as typed, with its sign."""
    if node.kind == "prefix" and node.value != "!" and (size := number(node.parts[0])) is not None:
        return -size if node.value == "-" else size
    return node.value if isinstance(node.value, float) and math.isfinite(node.value) else None


def settings(call: Node) -> dict[str, Any]:
    """A call's settings, checked, with defaults filled in. Those of a basis include its `width`."""
    if call.value not in FUNCTIONS:
        instead = f" Use {_INSTEAD[call.value]}." if call.value in _INSTEAD else ""
        raise InputError(f"A formula can't call '{call.value}'.{instead} The functions are {listing(FUNCTIONS, 20)}.")
    defaults = FUNCTIONS[call.value]
    given = {word: part for word, part in zip(call.keywords[1:], call.parts[1:], strict=True) if word}
    unnamed = [part for word, part in zip(call.keywords[1:], call.parts[1:], strict=True) if not word]
    given |= zip((name for name in defaults if name not in given), unnamed, strict=False)
    if not call.parts or call.keywords[0] or len(given) != len(call.parts) - 1 or set(given) - set(defaults):
        usage = ", ".join(["x", *(f"{name}=" for name in defaults)])
        hint = " Choose the reference level with reference=." if call.value == "C" else ""
        raise InputError(f"'{call.label}' should have the form {call.value}({usage}).{hint}")
    chosen = defaults | {name: _setting(call, name, part) for name, part in given.items()}
    return chosen | {"width": _width(call, chosen)} if call.value in BASES else chosen


def _setting(call: Node, name: str, node: Node) -> Any:
    value = number(node)
    if name == "raw":
        if isinstance(node.value, bool):
            return node.value
        wanted = "TRUE or FALSE"
    elif name == "base":
        if value is not None and value > 0 and value != 1:
            return value
        wanted = "a positive number other than 1"
    elif name == "knots":
        parts = node.parts if node.kind == "list" else (node,)
        knots = {knot for part in parts if (knot := number(part)) is not None}
        if len(knots) == len(parts):
            return tuple(sorted(knots))
        wanted = "different numbers, as in knots=c(20, 40)"
    else:
        most = MAX_DEGREE if name == "degree" else MAX_COLUMNS
        if value is not None and value.is_integer() and 1 <= value <= most:
            return int(value)
        wanted = f"a whole number from 1 to {most:,}"
    raise InputError(f"In '{call.label}', {name} must be {wanted}.")


def _width(call: Node, chosen: dict[str, Any]) -> int:
    least = chosen.get("degree", 1)  # the columns that there are without any inner knot
    df, knots = chosen.get("df"), chosen.get("knots")
    if (df is not None and knots is not None) or (call.value == "cr" and df is None and knots is None):
        raise InputError(f"'{call.label}' needs either df or knots, as in {call.value}(x, df=4).")
    if df is not None and df < least:
        raise InputError(f"In '{call.label}', df must be at least the degree, {least}.")
    return df or least + len(knots or ())
