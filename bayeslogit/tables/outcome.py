"""The outcome: its classes, which of them is the event, and each row's counts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.tables.labels import PAIRS, Label, find, identity, led_by
from bayeslogit.tables.limits import MAX_CLASSES, MAX_COLUMNS


@dataclass(frozen=True)
class Outcome:
    """The classes, the reference first. With two, the event is the second."""

    name: str
    classes: tuple[Label, ...]
    event: Label | None
    trials: str | None = None
    weights: str | None = None
    rest: tuple[Label, ...] = ()  # for one class against the rest, the labels that the reference class pools

    @property
    def labels(self) -> tuple[Label, ...]:
        """The labels that the column may hold."""
        return (self.event, *self.rest) if self.rest else self.classes

    def counts(self, columns: Mapping[str, NDArray[Any]]) -> Array:
        """Trials of each class in each row. The outcome's column has successes, or else codes into `labels`."""
        y = columns[self.name]
        counts = np.empty((len(self.classes), len(y)))
        if self.trials is not None:
            counts[self.classes.index(1)], counts[self.classes.index(0)] = y, columns[self.trials] - y
        else:
            codes = y == 0 if self.rest else y
            np.equal(np.arange(len(self.classes))[:, None], codes, out=counts)
        if self.weights is not None:
            counts *= columns[self.weights]
        return counts.T


def check_counts(
    columns: Mapping[str, Any], name: str, trials: str | None, weights: str | None, where: Callable[[int], str]
) -> None:
    """Refuse successes, trials and weights that can't be counts. Missing values pass."""

    def refuse(wrong: NDArray[np.bool_], column: str, problem: str) -> None:
        if wrong.any():
            at = int(wrong.argmax())
            raise InputError(f"'{column}' is {columns[column][at]:.10g} in {where(at)}, {problem}")

    for column in filter(None, (trials and name, trials, weights)):
        refuse(
            (columns[column] < 0) | np.isinf(columns[column]), column, "but a count must be finite and not negative."
        )
    if trials is not None:
        refuse(columns[trials] % 1 > 0, trials, "but trials must be whole numbers.")
        remedy = f"If it's a proportion, multiply it by '{trials}' and round."
        refuse(columns[name] % 1 > 0, name, f"but with trials= it must be a whole number of successes. {remedy}")
        refuse(columns[name] > columns[trials], name, f"which is more than the trials in '{trials}'. Correct that row.")


def too_many_classes(name: str, examples: Sequence[Label], count: str) -> InputError:
    return InputError(
        f"The outcome '{name}' has {count} different values, such as {listing(examples[:3])}, so it looks like a "
        f"measurement or an identifier, not classes (of which the limit is {MAX_CLASSES}). Group it into classes or, "
        "if it counts successes, pass trials=."
    )


def _check_classes(name: str, labels: Sequence[Label], n_trials: float, pooled: bool) -> None:
    if len(labels) < 2:
        raise InputError(
            f"The outcome '{name}' is '{labels[0]}' in every row used. A model needs at least two classes."
        )
    fractions = [label for label in labels if isinstance(label, float)]
    if fractions and all(not isinstance(label, str) and 0 <= label <= 1 for label in labels):
        raise InputError(
            f"The outcome '{name}' holds proportions, such as {fractions[0]:.4g}. "
            "Give the number of successes as the outcome, and name the column of totals with trials=."
        )
    if fractions and len(labels) > 2:
        raise InputError(
            f"The outcome '{name}' is continuous, with values such as {fractions[0]:.6g}, but these models predict "
            "classes. Group it into classes or, if these values are classes, store them as text or as a categorical."
        )
    if len(labels) > (MAX_COLUMNS if pooled else MAX_CLASSES) or len(labels) > max(10, n_trials / 2):
        raise too_many_classes(name, labels, f"{len(labels):,}")


def choose_classes(
    name: str,
    labels: Sequence[Label],
    n_trials: float,
    *,
    declared: bool,
    event: object,
    reference: object,
    trials: str | None,
    weights: str | None,
) -> tuple[Outcome, list[Notice]]:
    """Order the labels found into classes. Those of a `declared` categorical are classes, whatever they look like."""
    _check_classes(name, [str(label) for label in labels] if declared else labels, n_trials, pooled=event is not None)
    chosen, first = (None if x is None else find(x, labels, f"class of '{name}' called") for x in (event, reference))
    if chosen is not None and first is not None and (chosen == first or len(labels) > 2):
        raise InputError(
            f"event='{event}' and the reference '{reference}' for '{name}' conflict: the event is compared with all "
            "other classes. Give only one of them."
        )
    if len(labels) > 2 and chosen is None:
        return Outcome(name, led_by(first or 0, labels), None, trials, weights), []
    if len(labels) > 2 and chosen is not None:
        label, *rest = led_by(chosen, labels)
        return Outcome(name, (f"not {label}", label), label, trials, weights, tuple(rest)), []
    notices = []
    if chosen is None:
        chosen = _evident_event(labels) if first is None else 1 - first
    if chosen is None:
        chosen = 1 if any(isinstance(label, str) for label in labels) else int(labels[1] > labels[0])
        event, other = labels[chosen], labels[1 - chosen]
        message = f"The event is '{event}', the last level of '{name}'. For the other, pass event={other!r}."
        notices.append(Notice("event", message))
    return Outcome(name, (labels[1 - chosen], labels[chosen]), labels[chosen], trials, weights), notices


def _evident_event(pair: Sequence[Label]) -> int | None:
    if not any(isinstance(label, str) for label in pair):
        # Of 1 and 2, surveys often make 1 the "yes".
        return pair.index(1) if 1 in pair and min(pair) <= 0 else None
    words = [identity(label) for label in pair]
    return next((at for at in (0, 1) if PAIRS.get(words[1 - at]) == words[at]), None)
