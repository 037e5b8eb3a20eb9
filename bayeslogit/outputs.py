"""Files are written whole or not at all, and never over an input."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayeslogit.errors import InputError

type Destination = str | os.PathLike[str]


def _beside(target: Path) -> Path:
    return target.with_name(f".{secrets.token_hex(6)}.part")


def writable(path: Destination, *inputs: Destination | None) -> Path:
    """The file that a path leads to, once it's known that it can be written."""
    if not isinstance(path, str | os.PathLike) or not str(path):
        raise InputError(f"The output is {path!r}. Give the path of a file.")
    try:
        target = Path(path).expanduser().resolve()
        if str(path).endswith(os.sep) or (target.exists() and not target.is_file()):
            raise InputError(f"'{path}' is a folder or a device. Give the path of a file.")
        if not target.parent.is_dir():
            raise InputError(f"The folder of '{path}' doesn't exist. Make it, or give another path.")
        for source in (Path(one).expanduser().resolve() for one in inputs if one):
            if target.is_relative_to(source) or (target.exists() and source.exists() and target.samefile(source)):
                raise InputError(f"Writing '{path}' would overwrite an input or another output. Give another path.")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"'{path}' is read-only. Give another path.")
        (trial := _beside(target)).touch(exist_ok=False)
        trial.unlink()
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"'{path}' can't be written: {getattr(error, 'strerror', error)}.") from error
    return target


@contextmanager
def replacing(path: Destination, *inputs: Destination | None) -> Iterator[Path]:
    """A temporary file, which takes the path's place once it's complete."""
    target = writable(path, *inputs)
    partial = _beside(target)
    try:
        partial.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, partial)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Destination, text: str, *inputs: Destination | None, encoding: str = "utf-8") -> Path:
    with replacing(path, *inputs) as partial:
        partial.write_text(text, encoding=encoding, errors="replace", newline="")
    return Path(path)
