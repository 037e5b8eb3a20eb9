"""Sums and maps over row blocks: in threads, or on Dask."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ContextDecorator
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from bayeslogit.progress import progress

type Array = NDArray[np.floating]

TILE_CELLS = 2**17  # doubles in one step of element-wise work: near the cache, yet few turns at Python's lock
BLOCK_CELLS = 2**20  # doubles in one task: enough to dwarf the cost of handing it to a thread, and to get huge pages
DASK_BATCH = 50
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)

_worker = threading.local()

# Until it has freed one large array, glibc returns each tile to the system, and faulting it in again triples the work.
np.empty(3 * BLOCK_CELLS)


def spans(n_rows: int, width: int, cells: int = BLOCK_CELLS) -> list[slice]:
    """Even slices of the rows, each with at most about `cells` values at `width` values a row."""
    count = max(1, min(n_rows, -(-n_rows * width // cells)))
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


@cache
def _blas(with_scipy: bool) -> ThreadpoolController:
    """Finding the libraries is slow, so it's done again only once SciPy has loaded its own."""
    return ThreadpoolController().select(user_api="blas")


def _blas_threads() -> list[int]:
    return [library.num_threads for library in _blas("scipy.linalg" in sys.modules).lib_controllers]


def _cores(of_blas: list[int]) -> int:
    """Our threads stand in for BLAS's, so a limit on those, as by threadpoolctl, is on ours."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # OpenMP takes a list, with a count for each level of nesting.
    settings = (os.environ.get(name, "").partition(",")[0].strip() for name in THREAD_VARIABLES)
    return min([available, *filter(None, [int(setting) for setting in settings if setting.isdecimal()] + of_blas)])


class _OneBlasThread(ContextDecorator):
    """Keeps BLAS from competing with our own threads, which also cover the element-wise work. It may be nested."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.threads = _cores(_blas_threads())
                self.limit = _blas("scipy.linalg" in sys.modules).limit(limits=1)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


def cores() -> int:
    """The threads that we may use."""
    with one_blas_thread:
        return one_blas_thread.threads


def _as_worker[T, U](function: Callable[[T], U], stop: threading.Event | None, item: T) -> U:
    before = getattr(_worker, "busy", False), getattr(_worker, "stop", None)
    _worker.busy, _worker.stop = True, stop
    try:
        return function(item)
    finally:
        _worker.busy, _worker.stop = before


def alone[T, U](function: Callable[[T], U], item: T) -> U:
    """With no threads of its own."""
    return _as_worker(function, None, item)


def check_interrupted() -> None:
    """Ctrl-C reaches only the main thread, so a long task in another must look whether it's still wanted."""
    if (stop := getattr(_worker, "stop", None)) and stop.is_set():
        raise CancelledError


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Samplers make thousands of short passes, so the threads are kept. A forked process needs its own."""
    return ThreadPoolExecutor(threads)


def in_threads[T, U](function: Callable[[T], U], items: Sequence[T], doing: str = "") -> Iterator[U]:
    """Results in order, so that sums don't depend on timing. Nested calls run in the calling thread."""
    if len(items) < 2 or getattr(_worker, "busy", False):
        for item in items:
            check_interrupted()
            yield function(item)
        return
    task = partial(_as_worker, function, stop := threading.Event())
    with one_blas_thread, progress(doing, len(items)) as reach:
        threads = one_blas_thread.threads
        try:
            for done, result in enumerate((_pool(threads, os.getpid()).map if threads > 1 else map)(task, items), 1):
                reach(done)
                yield result
        finally:
            stop.set()


def _on_dask[U](function: Callable[[Any], U], parts: Sequence[Any], doing: str) -> Iterator[U]:
    """In batches, so that there is progress to show, and results waiting to be summed don't pile up."""
    import dask

    shared = dask.delayed(partial(_as_worker, function, None), traverse=False)
    with progress(doing, len(parts)) as reach:
        for batch in spans(len(parts), 1, max(DASK_BATCH, len(parts) // 10)):
            yield from dask.compute(*(shared(part) for part in parts[batch]))
            reach(batch.stop)


def _add(left: Any, right: Any) -> Any:
    return tuple(map(_add, left, right)) if isinstance(left, tuple) else left + right


def _through(steps: Sequence[Callable[[Any], Any]], part: Any) -> Any:
    return reduce(lambda block, step: step(block), steps, part)


@dataclass(frozen=True)
class Blocks[T]:
    """Blocks of rows, held in memory or, with `remote`, as Dask's delayed partitions."""

    parts: Sequence[Any]
    remote: bool = False
    steps: tuple[Callable[[Any], Any], ...] = ()

    def map[U](self, function: Callable[[T], U]) -> "Blocks[U]":
        """Blocks that pass through `function` each time that they are used."""
        return cast("Blocks[U]", replace(self, steps=(*self.steps, function)))

    def keep(self) -> "Blocks[T]":
        """Work the blocks out once, for repeated passes. Remote ones may not fit in memory, so they stay lazy."""
        return self if self.remote else Blocks(self.gather(lambda block: block))

    def gather[U](self, function: Callable[[T], U], doing: str = "") -> list[U]:
        """One result for each block, in order. `doing` names the work on a progress bar."""
        return list(self._results(function, doing))

    def total[U](self, function: Callable[[T], U], doing: str = "") -> U:
        """The sum over blocks of a number, an array or a tuple of them."""
        return reduce(_add, self._results(function, doing))

    def _results[U](self, function: Callable[[T], U], doing: str) -> Iterator[U]:
        task = partial(_through, (*self.steps, function))
        return _on_dask(task, self.parts, doing) if self.remote else in_threads(task, self.parts, doing)
