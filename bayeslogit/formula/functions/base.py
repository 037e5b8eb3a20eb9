"""What a formula function must supply: how it's applied and, if need be, what it learns and the shape that it gives."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslogit.errors import InputError, listing
from bayeslogit.formula.functions.settings import Setting
from bayeslogit.formula.syntax import Node
from bayeslogit.formula.training import Training
from bayeslogit.labels import Label, Levels

type State = tuple[Label, ...]  # what a call learnt from the training rows; it's saved as a JSON list
type Column = NDArray[Any]  # floats, NaN where undefined; or codes into levels, -1 where undefined

PACKAGES = ("np.", "numpy.", "math.", "splines::", "rms::", "stats::", "base::", "dplyr::")
INSTEAD = {"s": "cr(x, df=4)", "pspline": "cr(x, df=4)", "interaction": "a:b", "strata": "matched="}
FUNCTIONS: dict[str, type["Function"]] = {}


class Form(Enum):
    """How an expression changes with one predictor, while the others stay fixed."""

    CONSTANT, LINE, STEPS, CURVE = range(4)

    @staticmethod
    def added(forms: Iterable["Form"]) -> "Form":
        varying = set(forms) - {Form.CONSTANT}
        return Form.CURVE if len(varying) > 1 else next(iter(varying), Form.CONSTANT)

    @staticmethod
    def multiplied(forms: Sequence["Form"]) -> "Form":
        return Form.CURVE if forms.count(Form.LINE) > 1 else Form.added(forms)

    def bent(self) -> "Form":
        """After a function that isn't linear."""
        return Form.CURVE if self is Form.LINE else self

    def stepped(self) -> "Form":
        """After a function with a few values."""
        return self if self is Form.CONSTANT else Form.STEPS


class Request(NamedTuple):
    """That a column be taken as levels."""

    column: str
    reference: Label | None = None
    order: Levels | None = None
    pool_under: int = 0  # levels with fewer observations become one
    only: bool = True  # the formula has no other use for it


class Function:
    """One call. Only `names` and `apply` are needed; the rest have the defaults of a smooth function of one number."""

    names: ClassVar[tuple[str, ...]]
    n_arguments: ClassVar[tuple[int, int]] = (1, 1)  # the fewest and the most expressions, which come first
    takes: ClassVar[dict[str, Setting]] = {}  # the constants after those
    takes_levels: ClassVar[bool] = False  # categorical arguments arrive as codes; otherwise they are refused
    is_basis: ClassVar[bool] = False  # it gives `width` numbered columns, so nothing can enclose it
    learnt_in_words: ClassVar[str] = "from the data, {}"  # with a place for its state

    def __init_subclass__(cls) -> None:
        FUNCTIONS.update(dict.fromkeys(cls.__dict__.get("names", ()), cls))

    def __init__(self, node: Node, name: str) -> None:
        self.node, self.name = node, name
        unnamed = [part for word, part in zip(node.keywords, node.parts, strict=True) if not word]
        given = {word: part for word, part in zip(node.keywords, node.parts, strict=True) if word}
        self.arguments, spare = unnamed[: self.n_arguments[1]], unnamed[self.n_arguments[1] :]
        given |= zip((name for name in self.takes if name not in given), spare, strict=False)
        all_placed = len(given) + len(self.arguments) == len(node.parts) and set(given) <= set(self.takes)
        if len(self.arguments) < self.n_arguments[0] or not all_placed:
            usage = ", ".join([*"xyz"[: self.n_arguments[0]], *(f"{name}=" for name in self.takes)])
            raise InputError(f"'{node.label}' should have the form {name}({usage}).")
        self.settings: dict[str, Any] = {name: setting.default for name, setting in self.takes.items()}
        for word, part in given.items():
            if (value := self.takes[word].read(part)) is None:
                raise InputError(f"In '{node.label}', {word} must be {self.takes[word].wanted}.")
            self.settings[word] = value
        # A scope fills these in: each argument's levels, if it has any, and what the call learnt.
        self.inputs: list[Levels | None] = []
        self.state: State = ()
        self.check()

    def check(self) -> None:
        """Refuse settings that don't go together."""

    def apply(self, *arguments: Column) -> Column:
        """Shape (rows,); for a basis, (rows, width)."""
        raise NotImplementedError

    @property
    def learns(self) -> bool:
        return type(self).learn is not Function.learn

    def learn(self, rows: Training) -> State:
        """What to keep of the first argument's training values, so that new rows are treated alike."""
        return ()

    def is_sound(self) -> bool:
        """Whether `state`, which came from a file, could have been learnt."""
        return True

    @property
    def levels(self) -> Levels | None:
        """Of the result, if it's categorical."""
        return None

    @property
    def width(self) -> int:
        return 1

    def form(self, forms: list[Form]) -> Form:
        """Of the result, from those of the arguments."""
        return Form.added(forms).bent() if self.levels is None else Form.added(forms).stepped()

    def regions(self, *arguments: Column) -> Column | None:
        """Where it's made of pieces, a code for the piece that each row is in. Odds ratios visit each piece."""
        return None if self.levels is None else self.apply(*arguments)

    @property
    def request(self) -> Request | None:
        """Set where the call only says how to read a column, and passes its levels on."""
        return None

    def too_few_values(self) -> InputError:
        return InputError(
            f"'{self.arguments[0].label}' has too few different values for '{self.node.label}'. "
            "Use a simpler term, or remove it."
        )

    def state_is(self, count: int) -> bool:
        """Whether `state` is so many finite numbers."""
        return len(self.state) == count and all(type(x) in (int, float) and np.isfinite(float(x)) for x in self.state)


def function(call: Node) -> Function:
    """The function that a node calls, with its settings checked."""
    name = next((call.value.removeprefix(prefix) for prefix in PACKAGES if call.value.startswith(prefix)), call.value)
    if name not in FUNCTIONS:
        instead = f" Use {INSTEAD[name]}." if name in INSTEAD else ""
        raise InputError(f"A formula can't call '{call.value}'.{instead} The functions are {listing(FUNCTIONS, 50)}.")
    return FUNCTIONS[name](call, name)


def walk(node: Node) -> Iterator[Node]:
    """Every expression in the tree, each after those inside it. Settings aren't expressions."""
    for part in function(node).arguments if node.kind == "call" else node.parts:
        yield from walk(part)
    yield node
