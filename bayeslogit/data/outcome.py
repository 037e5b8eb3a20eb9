"""The outcome: its classes, which of them is the event, and each row's counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.data.counting import Counting
from bayeslogit.data.predictors import Predictor
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.formula.functions import State
from bayeslogit.formula.scope import Scope, Values
from bayeslogit.labels import PAIRS, Label, Levels, find, identity, led_by
from bayeslogit.limits import MAX_CLASSES, MAX_COLUMNS


def scope_of(columns: Mapping[str, Predictor], learnt: Mapping[str, State]) -> Scope:
    dates = frozenset(name for name, x in columns.items() if x.is_date)
    return Scope({name: x.levels for name, x in columns.items()}, learnt, dates)


@dataclass(frozen=True)
class Outcome:
    """The classes, the reference first. With two, the event is the second."""

    counting: Counting
    classes: Levels
    rest: Levels = ()  # for one class against the rest, the labels that the reference class pools
    inputs: dict[str, Predictor] = field(default_factory=dict)  # the columns in a condition
    learnt: Mapping[str, State] = field(default_factory=dict)  # as for y > median(y)
    order: Levels | None = field(default=None, repr=False)  # the classes from lowest to highest, where that is known

    @property
    def name(self) -> str:
        return self.counting.name

    @property
    def event(self) -> Label | None:
        return self.classes[1] if len(self.classes) == 2 else None

    @property
    def trials(self) -> str | None:
        return self.counting.trials

    @property
    def weights(self) -> str | None:
        return self.counting.weights

    @property
    def column(self) -> Predictor:
        """Where the outcome is a column of labels, those that it may hold."""
        return Predictor(self.name, (self.event, *self.rest) if self.rest else self.classes)

    def counts(self, columns: Values) -> Array:
        """Trials of each class in each row, from counted columns or codes; none where a condition is undefined."""
        if self.inputs:
            truths = scope_of(self.inputs, self.learnt).evaluate(self.counting.response.parts[0], columns)
            y = np.array([self.classes.index(False), self.classes.index(True), -1])[truths]
        else:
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
            "Name the column with the number of trials behind each, with trials=."
        )
    if fractions and len(labels) > 2:
        raise InputError(
            f"The outcome '{name}' is continuous, with values such as {fractions[0]:.6g}, but these models predict "
            "classes. Group it into classes or, if these values are classes, store them as text or as a categorical."
        )
    if len(labels) > (MAX_COLUMNS if pooled else MAX_CLASSES) or len(labels) > max(10, n_trials / 2):
        raise too_many_classes(name, labels, f"{len(labels):,}")


def choose_classes(
    counting: Counting,
    labels: Sequence[Label],
    n_trials: float,
    *,
    declared: bool,
    event: Label | None,
    reference: Label | None,
) -> tuple[Outcome, list[Notice]]:
    """Order the labels found into classes. Those of a `declared` categorical are classes, whatever they look like."""
    name = counting.name
    _check_classes(name, [str(label) for label in labels] if declared else labels, n_trials, pooled=event is not None)
    chosen, first = (None if x is None else find(x, labels, f"class of '{name}' called") for x in (event, reference))
    if chosen is not None and first is not None and (chosen == first or len(labels) > 2):
        raise InputError(
            f"event='{event}' and the reference '{reference}' for '{name}' conflict: the event is compared with all "
            "other classes. Give only one of them."
        )
    if len(labels) > 2 and chosen is None:
        return Outcome(counting, led_by(first or 0, labels)), []
    if len(labels) > 2 and chosen is not None:
        label, *rest = led_by(chosen, labels)
        return Outcome(counting, (f"not {label}", label), tuple(rest)), []
    notices = []
    if chosen is None:
        chosen = _evident_event(labels) if first is None else 1 - first
    if chosen is None:
        chosen = 1 if any(isinstance(label, str) for label in labels) else int(labels[1] > labels[0])
        event, other = labels[chosen], labels[1 - chosen]
        message = f"The event is '{event}', the last level of '{name}'. For the other, pass event={other!r}."
        notices.append(Notice("event", message))
    return Outcome(counting, (labels[1 - chosen], labels[chosen])), notices


def _evident_event(pair: Sequence[Label]) -> int | None:
    if not any(isinstance(label, str) for label in pair):
        # Of 1 and 2, surveys often make 1 the "yes".
        return pair.index(1) if 1 in pair and min(pair) <= 0 else None
    words = [identity(label) for label in pair]
    return next((at for at in (0, 1) if (PAIRS | {"n": "y"}).get(words[1 - at]) == words[at]), None)
