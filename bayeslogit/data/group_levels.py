"""The groups that a model knows by name, and finding them in new rows."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.labels import Label, loose_identity, plain
from bayeslogit.limits import NAMED_GROUP

type Codes = NDArray[np.intp]

_WHOLE = re.compile(r"(?<=\d)\.0$|(?<=\d{4}-\d\d-\d\d)[ T]00:00:00(\.0+)?$")  # 7.0 is 7, and midnight is its day


def name_key(label: Label) -> str:
    """What the spellings of one group's or one set's name share."""
    return str(label) if type(label) is int else _WHOLE.sub("", loose_identity(plain(label)))


def _positions(ours: pd.Index, theirs: pd.Index) -> Codes:
    """Of their keys among ours, or -1. A program that reads 007 as a number has made it 7."""
    found = ours.get_indexer(theirs)
    if (lost := found < 0).any():
        digits = np.asarray(ours.str.fullmatch(r"\d+"), bool)
        if (bare := ours[digits].str.lstrip("0")).is_unique:
            found[lost] = np.append(np.flatnonzero(digits), -1)[bare.get_indexer(theirs[lost].str.lstrip("0"))]
    return found


@dataclass(frozen=True, eq=False)
class GroupLevels:
    labels: pd.DataFrame  # a row for each group, by its number; a column for each that makes the groups
    sizes: Array  # in observations
    is_whole: bool = True  # a saved model may lack its small groups

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def may_be_named(self) -> NDArray[np.bool_]:
        """In what is handed on, a smaller group could give away its members' outcomes."""
        return self.sizes >= NAMED_GROUP

    @property
    def unknown(self) -> str:
        """What a group is that isn't among these."""
        return "new to the model" + ", or was too small to be saved" * (not self.is_whole)

    def only(self, kept: NDArray[np.bool_]) -> "GroupLevels":
        return GroupLevels(
            self.labels[kept].reset_index(drop=True), self.sizes[kept], self.is_whole and bool(kept.all())
        )

    @cached_property
    def names(self) -> pd.Index:
        """Such as 7, or north:7."""
        if self.labels.shape[1] == 1:
            return pd.Index(self.labels.iloc[:, 0])
        first, *others = (self.labels[column].astype(str) for column in self.labels)
        return pd.Index(first.str.cat(others, sep=":"), name=":".join(self.labels))

    @cached_property
    def order(self) -> Codes:
        """The groups' numbers, by their names."""
        by_name = self.labels.sort_values(list(self.labels), key=lambda x: x.astype(str) if x.dtype == object else x)
        return by_name.index.to_numpy()

    @cached_property
    def _lookup(self) -> tuple[list[pd.Index], pd.MultiIndex]:
        """Each column's distinct keys, and each group's place among those."""
        keys, places = [], []
        for column in self.labels:
            codes, distinct = pd.factorize(self.labels[column])
            merged, own = pd.factorize(pd.Index([name_key(label) for label in distinct.tolist()], dtype="str"))
            keys.append(own)
            places.append(merged[codes])
        return keys, pd.MultiIndex.from_arrays(places)

    def find(self, columns: list[tuple[Codes, list[str]]]) -> Codes:
        """Each row's group, from each column's codes and the keys that those stand for.

        New groups are numbered after the known ones. A row with a gap gets -1.
        """
        keys, known = self._lookup
        places = [
            np.append(_positions(ours, pd.Index(theirs, dtype="str")), -1)[codes]
            for ours, (codes, theirs) in zip(keys, columns, strict=True)
        ]
        numbers = known.get_indexer(pd.MultiIndex.from_arrays(places)) if len(self) else np.full(len(places[0]), -1)
        own = np.array([codes for codes, _ in columns])
        new = (numbers < 0) & (own >= 0).all(axis=0)
        numbers[new] = len(self) + np.unique(own[:, new], axis=1, return_inverse=True)[1].ravel()
        return numbers
