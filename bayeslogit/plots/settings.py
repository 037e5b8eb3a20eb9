"""Matplotlib's settings, changed for one thread only.

`rc_context` changes them for the whole process: another thread's figure would take our style, ours would take that
thread's, and whatever it set meanwhile would be undone.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import matplotlib as mpl

if TYPE_CHECKING:
    from matplotlib.typing import RcKeyType

type Setting = str | float | list[str] | None  # and a few more, which only pass through

# One thread at a time, as neither matplotlib's text layout nor Python's warning filters are safe in several.
_turn = threading.RLock()


class _Own(threading.local):
    settings: dict["RcKeyType", Setting] | None = None


_own = _Own()


class _PerThread(mpl.RcParams):
    """The class of `rcParams` while a thread has settings of its own. Every read and write ends in these methods."""

    def _private(self, key: "RcKeyType") -> dict["RcKeyType", Setting] | None:
        return _own.settings if self is mpl.rcParams and key != "backend" else None

    def _get(self, key: "RcKeyType") -> Setting:
        own = self._private(key)
        return own[key] if own is not None and key in own else super()._get(key)

    def _set(self, key: "RcKeyType", val: Setting) -> None:
        if (own := self._private(key)) is None:
            super()._set(key, val)
        else:
            own[key] = val

    def _update_raw(self, other_params: dict["RcKeyType", Setting]) -> None:
        for key, value in dict.items(other_params):  # RcParams's own would choose a backend
            self._set(key, value)


@contextmanager
def own_settings() -> Iterator[None]:
    """What this thread sets meanwhile is seen by no other, and is dropped at the end. It may be nested."""
    with _turn:
        before = _own.settings, mpl.rcParams.__class__
        try:
            _own.settings, mpl.rcParams.__class__ = dict(_own.settings or {}), _PerThread
            yield
        finally:
            _own.settings, mpl.rcParams.__class__ = before
