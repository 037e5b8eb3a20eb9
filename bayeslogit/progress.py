"""A progress bar for long work, where someone is watching."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import Protocol

DELAY = 2.0  # seconds of work before a bar appears


def _watched() -> bool:
    if sys.stderr is None or getattr(sys.stderr, "closed", False):
        return False
    return sys.stderr.isatty() or "ipykernel" in sys.modules


class Reach(Protocol):
    def __call__(self, done: float, total: float | None = None) -> None:
        """How much is done; and the total, where the estimate of that has changed."""


@contextmanager
def progress(doing: str, total: int) -> Iterator[Reach]:
    """Only named work, on a terminal or in a notebook, gets a bar."""
    if not doing or not _watched():
        yield lambda done, total=None: None
        return
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar:30}| {elapsed}<{remaining}"
    with tqdm(desc=doing, total=total, delay=DELAY, leave=False, bar_format=layout) as bar:

        def reach(done: float, total: float | None = None) -> None:
            bar.total = total or bar.total
            bar.update(done - bar.n)

        yield reach


def tracked[T](doing: str, items: Iterable[T], about: int = 0) -> Iterator[T]:
    """The items, with a bar for how many have been dealt with. Where they have no length, say about how many."""
    with progress(doing, total := length_hint(items, about)) as reach:
        for done, item in enumerate(items, 1):
            yield item
            reach(done, max(total, done))
