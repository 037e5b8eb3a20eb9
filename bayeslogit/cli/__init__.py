"""The `bayeslogit` command."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from bayeslogit.cli.arguments import parser
from bayeslogit.errors import InputError

BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 2, 130, 141


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def _fail(message: object, status: int) -> int:
    print(f"bayeslogit: {message}", file=sys.stderr)
    return status


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    try:
        from bayeslogit.cli import commands

        status = commands.run(arguments)
        sys.stdout.flush()
    except InputError as error:
        return _fail(error, BAD_INPUT)
    except KeyboardInterrupt:
        return _fail("interrupted; no output was left half written.", INTERRUPTED)
    except BrokenPipeError:  # as from `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except OSError as error:
        return _fail(f"{error.strerror or error}. No output was left half written.", BAD_INPUT)
    except MemoryError:
        return _fail("out of memory. Use fewer columns or draws, or a folder of Parquet files.", BAD_INPUT)
    return status


def script() -> NoReturn:
    """The entry point, which also owns the process's signals and streams."""
    signal.signal(signal.SIGTERM, _interrupt)  # so that temporary files are removed
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    sys.exit(main())
