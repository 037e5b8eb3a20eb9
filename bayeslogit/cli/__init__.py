"""The `bayeslogit` command."""

import gc
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from bayeslogit.cli import streams
from bayeslogit.cli.arguments import parser
from bayeslogit.errors import InputError

BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 2, 130, 141
YOUNG_OBJECTS = 500_000  # between searches for garbage. Imports make a million, and almost none of it is garbage
STOPPING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")  # by name, as Windows lacks the last two


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Unwind, so that temporary files are removed. A closing terminal signals twice, which mustn't cut that short."""
    if not isinstance(sys.exception(), KeyboardInterrupt):
        raise KeyboardInterrupt


def _fail(message: str, status: int) -> int:
    streams.say(f"bayeslogit: {message}")
    return status


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    if sys.stdout is None and not any(getattr(arguments, name, None) for name in ("output", "save", "table")):
        return _fail("standard output is closed, so the results would be lost. Name a file with -o.", BAD_INPUT)
    try:
        from bayeslogit.cli import commands

        status = commands.run(arguments)
        streams.flush_output()
    except InputError as error:
        return _fail(str(error), BAD_INPUT)
    except KeyboardInterrupt:
        return _fail("interrupted; no file was left half written.", INTERRUPTED)
    except BrokenPipeError:  # as from `| head`
        return BROKEN_PIPE
    except OSError as error:
        reason = error.strerror or error
        return _fail(f"{reason}. Standard output may be cut short; any other file is whole or untouched.", BAD_INPUT)
    except MemoryError:
        return _fail("out of memory. Use fewer columns or draws, or a folder of Parquet files.", BAD_INPUT)
    return status


def script() -> NoReturn:
    """The entry point, which also owns the process's signals and streams."""
    for number in (getattr(signal, name) for name in STOPPING_SIGNALS if hasattr(signal, name)):
        if signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves SIGHUP
            signal.signal(number, _interrupt)
    streams.take_over()
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        sys.exit(main())
    finally:
        gc.freeze()  # so that Python doesn't search them all again as it ends
        with suppress(OSError):  # main has reported it
            streams.flush_output()
