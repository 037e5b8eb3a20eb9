"""Standard output and error, either of which may be closed, full or no longer read."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

STANDARD_OUTPUT, STANDARD_ERROR = 1, 2


def take_over() -> None:
    """Set the process's streams up, so that results are written in full or fail."""
    # A closed stream's number would go to the next file that is opened, along with what libraries write to it.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= STANDARD_ERROR:
        pass
    os.close(spare)
    if sys.stdout is not None:
        # Under PYTHONUNBUFFERED, Python's own stream ignores a write that the disk cuts short.
        sys.stdout = os.fdopen(STANDARD_OUTPUT, "w", encoding="utf-8", errors="replace", closefd=False)
    if sys.stderr is None:
        sys.stderr = os.fdopen(STANDARD_ERROR, "w", encoding="utf-8", errors="replace", closefd=False)


def _discard(stream: TextIO) -> None:
    """Python would try again at exit to write what the stream holds, and change the exit status."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


def flush_output() -> None:
    """Write what standard output holds. If that fails, it takes nothing more."""
    if sys.stdout is not None:
        try:
            sys.stdout.flush()
        except OSError:
            _discard(sys.stdout)
            raise


def say(*lines: str) -> None:
    """Notices and progress, whose loss mustn't stop the work."""
    try:
        for line in lines:
            print(line, file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


@contextmanager
def showing(result: str) -> Iterator[None]:
    """Print a result. A failure waits for the end of the block, so that it doesn't cost the files written there."""
    failure = None
    try:
        print(result, flush=True)
    except OSError as error:
        failure = error
    yield
    if failure:
        raise failure
