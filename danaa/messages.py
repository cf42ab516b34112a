"""How the library speaks: errors, warnings, narration and progress."""

import logging
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from .attacks.options import SettingError
from .nets.interface import NetworkError

log = logging.getLogger("danaa")
_GLANCE_SECONDS = 0.25
_LAST_BIT = 0.1  # of an image, so that a bar is full only when all are saved
_LIBRARIES = (
    sys.prefix + os.sep + "lib",
    sys.base_prefix + os.sep + "lib",
    os.path.dirname(__file__),
)


class InputError(ValueError):
    """Something that the user can put right. The message says how."""


PASSED_ON = InputError, SettingError, NetworkError, MemoryError  # These explain themselves.


class DanaaWarning(UserWarning):
    """A result that is suspect, or an input that was left out."""


def warn(message: str) -> None:
    warnings.warn(message, DanaaWarning, stacklevel=3)


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """Turn a failure in the user's model into one line that says where it arose."""
    try:
        yield
    except PASSED_ON:
        raise
    except (Exception, SystemExit) as error:
        if "out of memory" in str(error) or type(error).__name__ == "ResourceExhaustedError":
            raise MemoryError from error
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
        frame = (own or frames)[-1]
        reason = " ".join(str(error).split())[:300]
        raise InputError(
            f"{name} failed at {frame.filename}:{frame.lineno}: {type(error).__name__}: {reason}"
        ) from error


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few of a list that may be long."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def whole_number(name: str, value: int | None, low: int, high: int) -> None:
    if value is not None and (type(value) is not int or not low <= value <= high):
        raise InputError(f"{name} must be a whole number from {low} to {high}, not {value!r}")


def progress(description: str, total: int, keep: bool = True) -> Any:
    """A bar with the time left, shown whenever narration is."""
    from tqdm import tqdm

    terminal = sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        unit="image",
        bar_format="{l_bar}{bar}| {n:.1f}/{total} [{elapsed}<{remaining}, {rate_fmt}{postfix}]",
        miniters=0,
        leave=keep,
        smoothing=0,
        mininterval=0.1 if terminal else 10,  # A log file keeps every update.
        delay=0 if terminal or keep else 30,
        disable=not log.isEnabledFor(logging.INFO),
    )


@contextmanager
def moving_progress(
    description: str, total: int, under_way: Callable[[], float]
) -> Iterator[Callable[[int], None]]:
    """A bar that also follows `under_way`, between the calls that report finished images."""
    ended, lock, finished = threading.Event(), threading.Lock(), 0

    def advance(images: int = 0) -> None:
        nonlocal finished
        with lock:
            finished += images
            bar.update(max(finished, min(under_way(), total - _LAST_BIT), bar.n) - bar.n)

    def follow() -> None:
        while not ended.wait(_GLANCE_SECONDS):
            advance()

    with progress(description, total) as bar:
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield advance
        finally:
            ended.set()
            follower.join()


def printable(text: str) -> str:
    return "".join(mark if mark.isprintable() else ascii(mark)[1:-1] for mark in text)
