"""Writing files whole or not at all, and journals that outlive a kill."""

import hashlib
import json
import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from importlib import metadata
from itertools import count
from pathlib import Path

from filelock import FileLock

from . import __version__
from .messages import log


@contextmanager
def _drafted(path: Path, content: bytes) -> Iterator[Path]:
    """Yield a hidden file beside `path` that holds the content, for the caller to rename."""
    # The scratch name is fixed, so that a retry takes the place of what a killed run left.
    scratch = path.with_name(f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        try:
            with open(scratch, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with _drafted(path, content) as draft:
        draft.replace(path)


def folder_lock(folder: Path) -> FileLock:
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".danaa.lock")


def numbered(path: Path, number: int) -> Path:
    return path.with_name(f"{path.stem}.{number}{path.suffix}")


def write_keeping_earlier(files: Mapping[Path, str]) -> None:
    """Write files of one folder. Once all are on disk, earlier ones become `NAME.1.csv` and on."""
    with folder_lock(next(iter(files)).parent), ExitStack() as stack:
        drafts = {
            path: stack.enter_context(_drafted(path, text.encode(errors="backslashreplace")))
            for path, text in files.items()
        }
        number = next(n for n in count(1) if not any(numbered(path, n).exists() for path in files))
        earlier = [path.rename(numbered(path, number)) for path in files if path.exists()]
        for path, draft in drafts.items():
            draft.replace(path)
    if earlier:
        log.info("Earlier results are kept as %s", ", ".join(path.name for path in earlier))
    log.info("Wrote %s", ", ".join(map(str, files)))


class Journal[Value: (str, int)]:
    """A mapping on disk that grows by lines, so that a kill loses the last line at most."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, Value]:
        found: dict[str, Value] = {}
        with suppress(FileNotFoundError), open(self.path, "rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError):
                    found.update(json.loads(line))
        return found

    def add(self, entries: Mapping[str, Value]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with open(self.path, "a") as file:
            # The break comes first, to part this line from one that was cut off.
            file.write(f"\n{json.dumps(entries)}")


def digest_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def versions() -> dict[str, str]:
    import tensorflow as tf

    libraries = {name: metadata.version(name) for name in ("tf-slim", "numpy", "pillow")}
    return {
        "danaa": __version__,
        "python": platform.python_version(),
        "tensorflow": tf.__version__,
        **libraries,
    }
