"""PyTensor's flags, changed for one thread only.

`config.change_flags` changes them for the whole process. Other threads' work would run under ours, and overlapping
changes restore each other's values, which leaves them changed for good. PyMC calls it too, while it works for us.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from pytensor import config
from pytensor.configparser import PyTensorConfigParser

type Flag = str | float

# One thread at a time, as PyMC also saves and restores its logger's level.
_turn = threading.RLock()


class _Own(threading.local):
    flags: dict[str, Flag] | None = None


_own = _Own()


class _PerThread(PyTensorConfigParser):
    """The class of PyTensor's `config` while a thread has flags of its own."""

    def __getattribute__(self, name: str) -> Flag:
        if _own.flags is not None and name in _own.flags:
            return _own.flags[name]
        return super().__getattribute__(name)

    def change_flags(self, **flags: Flag) -> AbstractContextManager[None]:  # type: ignore[override]
        return super().change_flags(**flags) if _own.flags is None else own_flags(**flags)


@contextmanager
def own_flags(**flags: Flag) -> Iterator[None]:
    """These flags, and any that PyMC changes meanwhile, hold in this thread alone. It may be nested."""
    with _turn:
        before = _own.flags, config.__class__
        try:
            _own.flags, config.__class__ = (_own.flags or {}) | flags, _PerThread
            yield
        finally:
            _own.flags, config.__class__ = before
