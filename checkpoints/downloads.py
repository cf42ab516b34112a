"""Fetching an archive from its address or a mirror, and trying again if it breaks off."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from .archives import DamagedArchiveError, check_size, staging
from .catalogue import CheckpointError
from .files import sha256_of

PAUSES = (1, 4)  # Seconds before each further try.
_log = logging.getLogger(__name__)


def address_of(name: str, usual_place: str) -> str:
    return f"{(os.environ.get('DANAA_MIRROR') or usual_place).rstrip('/')}/{name}"


def _download(url: str, file: Path) -> None:
    import pooch
    from tqdm import tqdm

    class LimitedBar(tqdm):  # type: ignore[misc]
        def __bool__(self) -> bool:
            # pooch tests the bar's truth, and tqdm's is false when no length was announced.
            return True

        def update(self, n: Any = 1) -> None:
            check_size(url, max(self.total or 0, self.n + n))
            super().update(n)

    try:
        with LimitedBar(desc=file.name, total=1, unit="B", unit_scale=True, leave=False) as bar:
            pooch.HTTPDownloader(progressbar=bar, chunk_size=2**16)(url, file, None)
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        may_pass = status >= 500 or status in (408, 429) if status else error.errno is None
        raise (DamagedArchiveError if may_pass else CheckpointError)(
            f"could not download {url} ({status or error.strerror or type(error).__name__})"
        ) from error


def fetch(
    address: str, sha256: str | None, destination: Path, unpack: Callable[[Path, Path], None]
) -> None:
    """Have `unpack(archive, folder)` fill `destination`. The address is a URL or a file's path."""
    parts = urlsplit(address)
    is_remote = parts.scheme in ("http", "https")
    local = Path(url2pathname(parts.path) if parts.scheme == "file" else address).expanduser()
    if not is_remote and not local.is_file():
        raise CheckpointError(f"DANAA_MIRROR is no http(s) address, and there is no file {local}")
    _log.info("Fetching %s", address)
    for pause in (*(PAUSES if is_remote else ()), None):
        try:
            with staging(destination) as staged:
                archive = staged.parent / local.name if is_remote else local
                if is_remote:
                    _download(address, archive)
                if sha256 and sha256_of(archive) != sha256:
                    raise DamagedArchiveError(f"{address} has the wrong SHA-256, and was not used")
                unpack(archive, staged)
            return
        except DamagedArchiveError as error:
            if pause is None:
                raise
            _log.info("Trying again: %s", error)
            time.sleep(pause)
