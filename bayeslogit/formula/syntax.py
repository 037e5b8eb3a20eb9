"""A formula's text as a tree, with R's operator precedence. Nothing here, or anywhere, runs the text."""

import math
import re
import unicodedata
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from bayeslogit.errors import InputError
from bayeslogit.labels import Label, plain
from bayeslogit.limits import MAX_FORMULA_LENGTH, MAX_NESTING

type Kind = Literal["name", "dot", "constant", "list", "call", "prefix", "chain"]

_LETTER = r"[^\s\x00-\x2d/:-@\[-^`{-\x7f]"  # anything but spaces and ASCII punctuation; `.` and `_` are letters
_TOKEN = re.compile(
    rf"""(?P<space>\s+)
    |(?P<number>(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?(?!{_LETTER}))
    |(?P<word>(?:[a-z]+::)?{_LETTER}+)
    |(?P<name>`[^`]+`)
    |(?P<text>"[^"]*"|'[^']*')
    |(?P<sign>%in%|\*\*|[<>=!]=|\|\||[-+*/:^~()\[\],<>=!&|])""",
    re.VERBOSE,
)
_TRUTHS = {"TRUE": True, "True": True, "FALSE": False, "False": False}
_IN_LISTS = {"Inf": math.inf, "np.inf": math.inf}  # elsewhere these may be columns
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_PRECEDENCE = (("|", "||"), ("&",), COMPARISONS, ("+", "-"), ("*", "/"), ("%in%",), (":",))


@dataclass(frozen=True)
class Node:
    """One part of a formula. Parts that differ only in spacing are equal."""

    kind: Kind = field(compare=False)
    value: Any = field(compare=False)  # a name, a constant, a function, a prefix, or a chain's operators
    parts: tuple["Node", ...] = field(compare=False)
    keywords: tuple[str, ...] = field(compare=False)  # of a call's arguments; "" where given by position
    text: str = field(compare=False)  # as typed
    key: str
    bracketed: bool = field(default=False, compare=False)

    @property
    def label(self) -> str:
        return self.text.replace("`", "") if self.kind != "name" else self.value

    def walk(self) -> list["Node"]:
        """Every node in the tree, each after those inside it."""
        return [*(node for part in self.parts for node in part.walk()), self]

    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))


def _node(kind: Kind, value: Any, text: str, parts: tuple[Node, ...] = (), keywords: tuple[str, ...] = ()) -> Node:
    if keywords:  # as a setting, R's T is true; elsewhere it may be a column
        parts = tuple(
            _node("constant", part.text == "T", part.text) if word and part.text in ("T", "F") else part
            for word, part in zip(keywords, parts, strict=True)
        )
    inside = ",".join(f"{word}={part.key}" for word, part in zip(keywords or [""] * len(parts), parts, strict=True))
    return Node(kind, value, parts, keywords, text, f"{kind} {value!r}({inside})")


def _infinity(node: Node) -> Node:
    if node.kind == "prefix":
        return _node("prefix", node.value, node.text, (_infinity(node.parts[0]),))
    return _node("constant", _IN_LISTS[node.text], node.text) if node.text in _IN_LISTS else node


def _list(text: str, parts: tuple[Node, ...]) -> Node:
    return _node("list", None, text, tuple(map(_infinity, parts)))


def number(node: Node, infinite: bool = False) -> float | None:
    """The value of a number as typed, with its sign."""
    if node.kind == "prefix" and node.value != "!" and (size := number(node.parts[0], infinite)) is not None:
        return -size if node.value == "-" else size
    return node.value if isinstance(node.value, float) and (infinite or math.isfinite(node.value)) else None


def literal(node: Node) -> Label | None:
    """The value of a constant as typed: text, a truth or a number."""
    if node.kind == "constant" and not isinstance(node.value, float):
        return node.value
    return None if (value := number(node)) is None else plain(value)


def is_test(node: Node) -> bool:
    """Whether it's a condition."""
    signs = (*COMPARISONS, "%in%", "&", "|")
    return (node.kind == "chain" and node.value[0] in signs) or (node.kind == "prefix" and node.value == "!")


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    match = _TOKEN.fullmatch(name)
    return (
        name if match and match.lastgroup == "word" and ":" not in name and name not in (".", *_TRUTHS) else f"`{name}`"
    )


def constant(value: float) -> Node:
    return _node("constant", value, f"{value:g}")


def column(name: str) -> Node:
    return _node("name", name, quoted(name))


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[_Token] = []
        self.at = self.depth = position = 0
        while position < len(text):
            match = _TOKEN.match(text, position)
            if not match:
                raise self.unexpected(_Token("sign", text[position], position))
            if match.lastgroup != "space":
                self.tokens.append(_Token(str(match.lastgroup), match[0], position))
            position = match.end()
        self.tokens.append(_Token("end", "", position))

    def unexpected(self, token: _Token) -> InputError:
        before = self.text[max(0, token.start - 40) : token.start].strip()
        if token.kind == "end":
            return InputError(f"The formula ends too early, after '{before}'. A term or a closing bracket is missing.")
        return InputError(
            f"The formula can't have '{token.text[:40]}' {f"after '{before}'" if before else 'at its start'}. "
            "Join terms with +, close every quote, and put a name that has spaces or signs in backticks: `wall depth`."
        )

    def take(self, *signs: str) -> str | None:
        token = self.tokens[self.at]
        if token.kind != "sign" or token.text not in signs:
            return None
        self.at += 1
        return token.text

    def expect(self, sign: str) -> None:
        if not self.take(sign):
            raise self.unexpected(self.tokens[self.at])

    def since(self, first: int) -> str:
        last = self.tokens[self.at - 1]
        return self.text[self.tokens[first].start : last.start + len(last.text)]

    def nested(self, level: int = 0) -> Node:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise InputError(f"The formula is nested more than {MAX_NESTING} deep. Work that part out as a column.")
        node = self.chain(level)
        self.depth -= 1
        return node

    def chain(self, level: int) -> Node:
        """Operands joined by operators of one precedence: flat, so that a long sum needs no deep recursion."""
        if level == len(_PRECEDENCE):
            return self.signed()
        first = self.at
        parts, operators = [self.chain(level + 1)], []
        while operator := self.take(*_PRECEDENCE[level]):
            operators.append(operator)
            parts.append(self.chain(level + 1))
        return _node("chain", tuple(operators), self.since(first), tuple(parts)) if operators else parts[0]

    def signed(self) -> Node:
        first = self.at
        if sign := self.take("-", "+", "!"):
            operand = self.nested(_PRECEDENCE.index(COMPARISONS) if sign == "!" else len(_PRECEDENCE))
            return _node("prefix", sign, self.since(first), (operand,))
        base = self.atom()
        if not self.take("^", "**"):
            return base
        exponent = self.nested(len(_PRECEDENCE))
        return _node("chain", ("^",), self.since(first), (base, exponent))

    def atom(self) -> Node:
        first, token = self.at, self.tokens[self.at]
        if self.take("("):
            inner = self.nested()
            self.expect(")")
            return inner if inner.kind == "call" else replace(inner, text=self.since(first), bracketed=True)
        if self.take("["):
            parts, _ = self.arguments("]")
            return _list(self.since(first), parts)
        if token.kind in ("sign", "end"):
            raise self.unexpected(token)
        self.at += 1
        if token.kind == "number":
            return _node("constant", float(token.text), token.text)
        if token.kind == "text":
            return _node("constant", token.text[1:-1], token.text)
        if token.kind == "word" and self.take("("):
            parts, keywords = self.arguments(")")
            if token.text == "c":
                return _list(self.since(first), parts)
            if token.text == "Q" and len(parts) == 1 and parts[0].kind == "constant":  # patsy's backticks
                return _node("name", str(parts[0].value), self.since(first))
            if token.text == "as.Date" and len(parts) == 1 and parts[0].kind == "constant":
                return parts[0]
            return _node("call", token.text, self.since(first), parts, keywords)
        if token.text in _TRUTHS:
            return _node("constant", _TRUTHS[token.text], token.text)
        return _node("dot", None, ".") if token.text == "." else _node("name", token.text.strip("`"), token.text)

    def arguments(self, closer: str) -> tuple[tuple[Node, ...], tuple[str, ...]]:
        parts: list[Node] = []
        keywords = []
        while not self.take(closer):
            if parts:
                self.expect(",")
            token = self.tokens[self.at]
            named = token.kind == "word" and self.tokens[self.at + 1].text == "="
            self.at += 2 * named
            keywords.append(token.text if named else "")
            parts.append(self.nested())
        return tuple(parts), tuple(keywords)


def parse(formula: str) -> tuple[Node, Node]:
    """The two sides of a formula."""
    if not isinstance(formula, str) or "~" not in formula or formula.lstrip().startswith("~"):
        raise InputError(f"A formula is text like 'outcome ~ age + smoke', not {str(formula)[:80]!r}.")
    if len(formula) > MAX_FORMULA_LENGTH:
        raise InputError(
            f"The formula has {len(formula):,} characters, and the limit is {MAX_FORMULA_LENGTH:,}. "
            "A dot stands for all other columns."
        )
    parser = _Parser(unicodedata.normalize("NFC", formula))
    left = parser.chain(0)
    parser.expect("~")
    right = parser.chain(0)
    if parser.tokens[parser.at].kind != "end":
        raise parser.unexpected(parser.tokens[parser.at])
    return left, right
