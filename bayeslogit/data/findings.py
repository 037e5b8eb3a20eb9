"""The blocks' tallies become the outcome, the predictors, and notices about the rows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from bayeslogit import labels
from bayeslogit.data import predictors
from bayeslogit.data.cleaning import BlockSummary
from bayeslogit.data.column_types import ColumnType
from bayeslogit.data.missing import code_notices, placeholder_notices
from bayeslogit.data.outcome import Outcome, choose_classes
from bayeslogit.data.predictors import Predictor
from bayeslogit.data.roles import Roles
from bayeslogit.data.value_labels import is_no_answer
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.formula.syntax import quoted
from bayeslogit.labels import Label, Levels
from bayeslogit.limits import MAX_COLUMNS


def row_notices(summaries: Sequence[BlockSummary], roles: Roles, dropped: Mapping[str, int]) -> list[Notice]:
    n_read, n_rows, n_incomplete = np.sum([(x.n_read, x.n_rows, x.n_incomplete) for x in summaries], axis=0).tolist()
    worst = sorted(dropped, key=lambda name: -dropped[name])
    by_column = ", ".join(f"'{name}' in {dropped[name]:,}" for name in worst[:12]) + (", ..." * (len(worst) > 12))
    if not n_read:
        raise InputError("The data has no rows.")
    if n_incomplete == n_read:
        raise InputError(
            f"None of the {n_read:,} rows is complete: values are missing for {by_column}. Fill the gaps, or leave a "
            f"predictor out, as in '- {quoted(worst[0])}'."
        )
    counting = " or ".join(f"'{name}'" for name in filter(None, (roles.counting.trials, roles.counting.weights)))
    if not n_rows:
        raise InputError(f"No row counts for anything: {counting} is 0 in all of them.")
    notices = []
    if n_incomplete:
        message = f"Dropped {n_incomplete:,} of {n_read:,} rows for missing values: {by_column}."
        notices.append(Notice("dropped_rows", message))
    if n_empty := n_read - n_incomplete - n_rows:
        notices.append(Notice("empty_rows", f"Left out {n_empty:,} of {n_read:,} rows, in which {counting} is 0."))
    for name in (name for name in roles.names if name in dropped or name in roles.fillable):
        if tokens := sorted(
            set().union(*(summary.na_tokens.get(name, ()) for summary in summaries)) - {*roles.missing(name).given}
        ):
            message = f"In '{name}', {listing(tokens)} was read as missing. If it's a level, pass na_values=['']."
            notices.append(Notice("na_values", message))
    return notices


@dataclass(frozen=True)
class Findings:
    """Over the blocks that have rows. Whatever is decided for the user is added to `notices`."""

    summaries: Sequence[BlockSummary]
    roles: Roles
    column_types: Mapping[str, ColumnType]
    notices: list[Notice]

    def _levels(self, name: str) -> tuple[list[Label], Counter[Label], bool]:
        """A column's levels in their default order, each label's trials, and whether it's a categorical."""
        trials: Counter[Label] = Counter()
        for summary in self.summaries:
            if name not in summary.labels:
                raise InputError(f"'{name}' holds numbers in some partitions and labels in others. Give it one type.")
            trials.update(summary.labels[name])
        orders = [summary.orders.get(name) for summary in self.summaries]
        # Partitions that each found their own categories have no order in common.
        levels, said = labels.merge(name, trials, orders[0] if all(order == orders[0] for order in orders) else None)
        self.notices.extend(
            said + placeholder_notices(self.roles.missing(name), levels, is_outcome=name == self.roles.outcome)
        )
        if self.roles.from_file and orders[0] is None and set(map(labels.identity, levels)) == {"false", "true"}:
            levels = [
                labels.identity(level) == "true" for level in levels
            ]  # a text file has no other way to write them
        return levels, trials, orders[0] is not None

    def _check_codes(self, name: str) -> None:
        if extents := [summary.extents[name] for summary in self.summaries if name in summary.extents]:
            self.notices.extend(
                code_notices(self.roles.missing(name), extents, self.column_types[name].holds == "dates")
            )

    def _ranked(self, classes: list[Label], order: Sequence[Label] | None) -> Levels | None:
        """From lowest to highest: as the user, a categorical, codes or numbers have it. Never by the alphabet."""
        name = self.roles.counting.name
        if order is not None:
            if isinstance(order, str | Set | Mapping) or not isinstance(order, Iterable):
                raise InputError(
                    f"order= lists the classes from lowest to highest in a list, so it can't be {order!r}."
                )
            places = labels.positions(given := [labels.plain(label) for label in order], classes)
            by_case = {str(label).casefold(): at for at, label in enumerate(classes) if at not in places}
            places = [by_case.get(str(x).casefold(), -1) if at < 0 else at for x, at in zip(given, places, strict=True)]
            if unlisted := [label for at, label in enumerate(classes) if at not in places]:
                raise InputError(f"'{name}' also has {listing(unlisted)}. Add that to order=, or to na_values.")
            if len(present := [at for at in places if at >= 0]) > len(classes):
                raise InputError(f"order= lists a class of '{name}' twice. List each once.")
            if absent := [label for label, at in zip(given, places, strict=True) if at < 0]:
                self.notices.append(
                    Notice("order", f"No row used has {listing(absent)}, so the model has no such class.")
                )
            return tuple(classes[at] for at in present)
        if all(
            name in summary.ranked and summary.orders[name] == self.summaries[0].orders[name]
            for summary in self.summaries
        ):
            return None if any(map(is_no_answer, classes)) else tuple(classes)
        return None if any(isinstance(label, str) for label in classes) else tuple(sorted(classes))

    def outcome(self, event: Label | None, reference: Label | None, order: Sequence[Label] | None) -> Outcome:
        counting, n_trials = self.roles.counting, sum(summary.n_trials for summary in self.summaries)
        found, declared = [False, True] if counting.trials is None else [0, 1], False
        if self.roles.outcome:
            found, _, declared = self._levels(counting.name)
        elif counting.trials and (successes := sum(summary.n_successes for summary in self.summaries)) in (0, n_trials):
            raise InputError(
                f"The outcome '{counting.name}' counts {'no failures' if successes else 'no successes'} out of "
                f"'{counting.trials}'. A model needs at least two classes."
            )
        ranked = self._ranked(found, order)
        if order is not None and ranked:
            found, reference = list(ranked), ranked[0] if event is None and reference is None else reference
        outcome, said = choose_classes(counting, found, n_trials, declared=declared, event=event, reference=reference)
        is_plain_pair = len(found) == 2 and not said  # such as no and yes
        outcome = replace(outcome, order=ranked or (outcome.classes if is_plain_pair else None))
        self.notices.extend(said)
        if self.roles.outcome:
            self._check_codes(counting.name)
        if counting.whole:
            message = f"'{counting.name}' is read as a proportion of '{counting.trials}', to the nearest whole success."
            self.notices.append(Notice("proportion", message))
        return outcome

    def predictor(self, name: str, reference: Label | None = None, swept: bool = False) -> Predictor:
        request, kind = self.roles.request(name), self.column_types[name]
        if not any(name in summary.labels for summary in self.summaries):
            if reference is not None and name not in self.roles.requests:
                raise InputError(
                    f"'{name}' is numeric, so it has no reference level. For levels, write C({quoted(name)})."
                )
            self._check_codes(name)
            lows, highs = zip(*(summary.ranges[name] for summary in self.summaries), strict=True)
            return Predictor(name, None, min(lows), max(highs), kind.holds == "dates", kind.percent)
        levels, trials, declared = self._levels(name)
        if len(levels) < 2:
            gaps = dict.fromkeys(column for summary in self.summaries for column in summary.dropped)
            cause = f" Rows with gaps in {listing(gaps)} were dropped: if a blank means no, or as above, fill it in."
            raise InputError(
                f"'{name}' is '{levels[0]}' in every row used, so it can't explain anything.{cause * bool(gaps)} "
                f"{'Otherwise leave' if gaps else 'Leave'} it out with '- {quoted(name)}'."
            )
        sizes, other = np.bincount(labels.positions(list(trials), levels), list(trials.values()), len(levels)), None
        # Weights under 1 don't make a row any less one.
        sizes *= max(1, sum(summary.n_rows for summary in self.summaries) / sizes.sum())
        if request.pool_under:
            levels, other, said = predictors.pooled(name, levels, sizes, request.pool_under)
            self.notices.append(said)
        if len(levels) > MAX_COLUMNS:
            raise predictors.identifier_error(name, levels, f"{len(levels):,}")
        if name not in self.roles.requests and (swept or not declared):
            predictors.check_levels(name, levels, sum(max(x.n_trials, x.n_rows) for x in self.summaries), swept=swept)
        if swept:
            predictors.check_swept(name, levels, sizes.tolist())
        if not request.pool_under:
            self.notices.extend(predictors.thin_level_notices(name, sizes.tolist()))
        first = request.reference if reference is None else reference
        return Predictor(name, labels.arranged(levels, request.order, first, name), other=other)
