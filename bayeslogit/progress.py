"""A progress bar for long work, where someone is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY = 2.0  # seconds of work before a bar appears


def _watched() -> bool:
    if sys.stderr is None or getattr(sys.stderr, "closed", False):
        return False
    return sys.stderr.isatty() or "ipykernel" in sys.modules


@contextmanager
def progress(doing: str, total: int) -> Iterator[Callable[[int], object]]:
    """Yield a function that takes how much is done. Only named work, on a terminal or in a notebook, gets a bar."""
    if not doing or not _watched():
        yield lambda done: None
        return
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar:30}| {elapsed}<{remaining}"
    with tqdm(desc=doing, total=total, delay=DELAY, leave=False, bar_format=layout) as bar:
        yield lambda done: bar.update(done - bar.n)
