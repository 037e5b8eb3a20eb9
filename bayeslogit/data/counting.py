"""How many observations a row stands for: its successes, its trials and its weight, however they were given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError
from bayeslogit.formula.response import Response
from bayeslogit.formula.scope import Scope

PRINTED = 0.005 + 1e-9  # how far a proportion with two decimals may be from the true one


@dataclass(frozen=True)
class Counting:
    response: Response
    given_trials: str | None = None
    weights: str | None = None
    whole: int | None = None  # where the outcome is a proportion: 1, or 100 for percentages

    @staticmethod
    def of(response: Response, trials: str | None, weights: str | None) -> "Counting":
        """With the options checked."""
        if response.kind == "successes over trials" and weights == response.parts[1].label:
            weights = None  # R needs the trials named twice
        if response.kind == "successes over trials" and trials == response.parts[1].label:
            trials = None
        taken = list(response.columns)
        for option, name in (("trials", trials), ("weights", weights)):
            if name is not None and (not isinstance(name, str) or not name):
                raise InputError(
                    f"{option}= takes the name of a column, not {type(name).__name__}. Add one to the data."
                )
            if name in taken:
                raise InputError(f"{option}= names '{name}', which is already the outcome or the trials. Name another.")
            taken += [name] if name else []
        if trials and response.kind != "column":
            raise InputError("trials= goes with one column of successes or proportions on the left of the formula.")
        counting = Counting(response, trials, weights)
        for part in response.parts if response.is_counts else ():
            counting._scope.check(part)
            if counting._scope.learners(part):
                raise InputError(f"Counts on the left of a formula must come row by row, and '{part.label}' doesn't.")
        return counting

    def of_proportions(self, whole: int) -> "Counting":
        """As in R, the weights of proportions are their trials."""
        return replace(self, whole=whole) if self.given_trials else Counting(self.response, self.weights, None, whole)

    @property
    def _scope(self) -> Scope:
        return Scope(dict.fromkeys(self.response.columns), {})

    @property
    def name(self) -> str:
        return self.response.name

    @property
    def trials(self) -> str | None:
        """What to call the trials, where the outcome counts successes."""
        if not self.response.is_counts:
            return self.given_trials
        successes, other = self.response.parts
        if self.response.kind == "successes over trials":
            return other.label
        return (
            other.parts[0].label
            if other.value == ("-",) and other.parts[1] == successes
            else f"{successes.label} + {other.label}"
        )

    @property
    def sizes(self) -> tuple[str, ...]:
        """The columns that the options name."""
        return tuple(filter(None, (self.given_trials, self.weights)))

    @property
    def columns(self) -> tuple[str, ...]:
        """All that hold counts."""
        return (*(self.response.columns if self.trials else ()), *self.sizes)

    def counted(self, columns: Mapping[str, Array]) -> dict[str, Array]:
        """From `columns`, the successes, trials and weights under their names, as far as there are any."""
        found = {name: columns[name] for name in self.columns}
        if self.trials and self.response.is_counts:
            successes, other = (self._scope.numbers(part, found) for part in self.response.parts)
            found[self.name] = successes
            found[self.trials] = other if self.response.kind == "successes over trials" else successes + other
        elif self.trials and self.whole:
            found[self.name] = np.round(columns[self.name] / self.whole * columns[self.trials])
        return found

    def checked(self, columns: Mapping[str, Array], where: Callable[[int], str]) -> dict[str, Array]:
        """The same, refusing what can't be counts. Missing values pass."""
        found, name, trials = self.counted(columns), self.name, self.trials

        def refuse(wrong: NDArray[np.bool_], column: str, problem: str) -> None:
            if wrong.any():
                at = int(wrong.argmax())
                raise InputError(
                    f"'{column}' is {columns.get(column, found[column])[at]:.10g} in {where(at)}, {problem}"
                )

        for column, x in found.items():
            refuse((x < 0) | np.isinf(x), column, "but a count must be finite and not negative.")
        if trials is None:
            return found
        if self.whole:
            apart = np.abs(columns[name] / self.whole * found[trials] - found[name]) > PRINTED * found[trials]
            refuse(apart, name, f"which is no whole number of successes out of '{trials}'. Correct that row.")
        refuse(found[name] % 1 > 0, name, "but it must be a whole number of successes, or a proportion in every row.")
        refuse(found[trials] % 1 > 0, trials, "but trials must be whole numbers.")
        refuse(found[name] > found[trials], name, f"which is more than the trials in '{trials}'. Correct that row.")
        return found
