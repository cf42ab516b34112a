"""Unpacking into the user's cache. A result appears whole or not at all."""

import gzip
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import platformdirs

from .catalogue import CheckpointError

MAX_ARCHIVE_BYTES = 4 * 2**30  # packed or unpacked
MAX_ARCHIVE_MEMBERS = 100_000


class DamagedArchiveError(CheckpointError):
    """An archive that is cut off or not the one wanted. Fetching it again may help."""


def cache_dir() -> Path:
    return Path(os.environ.get("DANAA_CACHE") or platformdirs.user_cache_dir("danaa")).expanduser()


@contextmanager
def staging(destination: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `destination` if the block ends well."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=destination.parent) as scratch:
        staged = Path(scratch, "staged")
        staged.mkdir()
        yield staged
        try:
            staged.rename(destination)
        except OSError:
            if not destination.is_dir():  # else another process got there first
                raise


def check_size(name: str, size: int, members: int = 0) -> None:
    if size > MAX_ARCHIVE_BYTES or members > MAX_ARCHIVE_MEMBERS:
        raise CheckpointError(
            f"{name} is over the limit for an archive "
            f"({MAX_ARCHIVE_BYTES // 2**30} GiB, {MAX_ARCHIVE_MEMBERS} members)"
        )


def unpack_checkpoint(archive: Path, folder: Path) -> None:
    """Copy the archive's checkpoint files into `folder`, without their own folders."""
    check_size(str(archive), archive.stat().st_size)
    try:
        with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as members:
            size = 0
            for count, member in enumerate(members, 1):
                size += member.size
                check_size(str(archive), size, count)
                path = PurePosixPath(member.name)
                if (
                    path.is_absolute()
                    or ".." in path.parts
                    or not (member.isfile() or member.isdir())
                ):
                    raise CheckpointError(f"{archive}: member {member.name!r} points outside it")
                wanted = ".ckpt" in path.name and not path.name.startswith(".")
                if wanted and (content := members.extractfile(member)):
                    if (folder / path.name).exists():
                        raise CheckpointError(f"{archive} holds two files named {path.name}")
                    with open(folder / path.name, "wb") as copy:
                        shutil.copyfileobj(content, copy, 2**20)
            stream.read(2**20)  # gzip checks its CRC only on reaching the end
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise DamagedArchiveError(
            f"{archive} is cut off or damaged ({error}); fetch it again"
        ) from error
