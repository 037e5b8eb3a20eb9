"""Finding the formula's columns in a source, and loading the rows of them that are data."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import pandas as pd
import pyarrow as pa

from bayeslogit.blocks import Array, Blocks
from bayeslogit.data import layout, numerals
from bayeslogit.data.missing import NaValues
from bayeslogit.data.numerals import Marks
from bayeslogit.errors import InputError, Notice, listing, unknown
from bayeslogit.labels import tidy
from bayeslogit.reading import Declared, RawRows, Source, dask_frame, open_source
from bayeslogit.reading.header import looks_like_data
from bayeslogit.reading.source import Data
from bayeslogit.reading.text import notes_notice


def _renamed(names: Sequence[str], frame: pd.DataFrame) -> RawRows:
    return RawRows(frame.set_axis(names, axis=1))


@dataclass(frozen=True)
class Columns:
    """`names` are the source's, without padding, or as the caller spells them."""

    source: Source
    names: tuple[str, ...]
    notices: tuple[Notice, ...]

    @property
    def from_file(self) -> bool:
        return self.source.file is not None

    @property
    def remote(self) -> bool:
        return dask_frame(self.source.frame) is not None

    @property
    def date_order(self) -> str | None:
        return self.source.file.dates if self.source.file else None

    @cached_property
    def marks(self) -> Marks:
        return Marks.of(self.source)

    @cached_property
    def declared(self) -> defaultdict[str, Declared]:
        return defaultdict(Declared, {self.names[at]: declared for at, declared in self.source.declared.items()})

    def may_have_text(self, names: Sequence[str]) -> bool:
        """False where a pass over Dask's partitions can be saved."""
        frame = self.source.frame
        return (
            frame is None
            or not self.remote
            or any(frame.dtypes.iloc[at].kind not in "biuf" for at in self._at(names).values())
        )

    def _at(self, names: Sequence[str]) -> dict[str, int]:
        counts, positions = Counter(self.names), {name: at for at, name in enumerate(self.names)}
        for name in names:
            if counts[name] > 1:
                raise InputError(f"The data has {counts[name]} columns called '{name}'. Rename all but one.")
        return {name: positions[name] for name in names}

    def _shortcut(self, na_values: NaValues, as_text: Collection[str], name: str, texts: pa.Array) -> Array | None:
        mark = self.marks.for_plain_digits
        return None if name in as_text else numerals.parse_plain(texts, mark, na_values.column(name, True).tokens)

    def first_rows(self, names: Sequence[str], na_values: NaValues, size: int) -> pd.DataFrame:
        """These columns, in about the first `size` bytes of a file."""
        skip = layout.descriptions(self.source.top)
        return self.source.first_rows(self._at(names), partial(self._shortcut, na_values, ()), skip, size)

    def load(
        self, names: Sequence[str], na_values: NaValues, as_text: Collection[str] = (), every_row: bool = False
    ) -> RawRows:
        """These columns, in memory. Those `as_text` keep their spelling even if they hold only numbers.

        Empty rows, descriptions and notes aren't data, unless `every_row` must be answered for.
        """
        if self.remote:
            raise InputError("This needs the rows in memory. Pass a file, or call .compute() on the Dask frame.")
        skip = 0 if every_row else layout.descriptions(self.source.top)
        rows = self.source.load(self._at(names), partial(self._shortcut, na_values, as_text), skip, every_row)
        if skip:
            which, example = "the row" if skip == 1 else f"the {skip} rows", max(self.source.top[0], key=len)[:60]
            message = f"Left out {which} under the header, with descriptions such as {example!r} and no data."
            rows = replace(rows, notices=(*rows.notices, Notice("descriptions", message)))
        if self.from_file and not every_row and (count := layout.notes(rows.bottom)):
            said = notes_notice(count, next(filter(None, rows.bottom[-count])))
            rows = RawRows(rows.frame.iloc[:-count], rows.source, rows.bottom[:-count], (*rows.notices, said))
        return rows

    def partitions(self, names: Sequence[str]) -> Blocks[RawRows]:
        frame = dask_frame(self.source.frame)
        assert frame is not None
        used = frame[[frame.columns[at] for at in self._at(names).values()]]
        return Blocks(used.to_delayed(), remote=True).map(partial(_renamed, names))


def find_columns(data: Data, wanted: Sequence[str], optional: Sequence[str] = (), formula: str = "") -> Columns:
    """Each wanted name is found as it is, or but for padding or, in a file, but for case. So are the optional ones."""
    source = open_source(data, wanted)

    def key(name: str) -> str:
        return tidy(name).casefold() if source.file else tidy(name)

    _check_dashes(formula, source.header, wanted)
    spellings = set(map(key, source.header))
    sought = dict.fromkeys([*wanted, *(name for name in optional if key(name) in spellings)])
    names = [name if name in sought else tidy(name) or f"Unnamed: {at}" for at, name in enumerate(source.header)]
    present, loose, recased = set(names), defaultdict(list), []
    for at, name in enumerate(names):
        if name not in sought:
            loose[key(name)].append(at)
    for name in (name for name in sought if name not in present):
        if len(found := loose.pop(key(name), [])) != 1:
            raise _not_found(name, names, source, lost=not present & set(sought))
        if names[found[0]] != tidy(name):
            recased.append((names[found[0]], name))
        names[found[0]] = name
    notices = source.notices
    if recased:
        theirs, ours = zip(*recased, strict=True)
        notices += (Notice("column_case", f"Ignoring case, read {listing(theirs)} as {listing(ours)}."),)
    return Columns(source, tuple(names), notices)


def _check_dashes(formula: str, header: Sequence[str], wanted: Collection[str]) -> None:
    """Typed bare, waist-hip is waist without hip."""
    bare = "".join(formula.split("`")[::2])
    for name in (name for name in map(tidy, header) if "-" in name.strip("-") and name in bare):
        if set(name.split("-")) & set(wanted):
            raise InputError(
                f"In a formula a dash removes a term, so write the column '{name}' in backticks: `{name}`. "
                "If you do mean a minus, put spaces around it."
            )


def _not_found(name: str, names: Sequence[str], source: Source, lost: bool) -> InputError:
    said = [str(unknown("column", name, names))]
    if lost and source.top:
        said += map(str, source.notices)
        if looks_like_data(names):
            said.append("The first row looks like data. If there is no header, call the columns V1, V2 and so on.")
        said.append("If the header or the separator was misjudged, pass header= or separator= to bl.read.")
    return InputError(" ".join(said))
