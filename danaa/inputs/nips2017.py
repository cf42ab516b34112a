"""The NIPS 2017 development set: fetching it, and recognising it."""

import hashlib
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from ..checkpoints import downloads
from ..checkpoints.archives import DamagedArchiveError, cache_dir, check_size
from ..messages import InputError

NAME = "nips2017"
IMAGES = 1000
_COMMIT = "7bd89fa1c6c1c646f342d5a5a3f01e58ec264a49"
_ADDRESS = "https://github.com/Davidjinzb/DANAA/archive"
_LABELS_SHA256 = "59cbc26acc879074d9ea76553a484a7f877f626a341cde027d5f47934b08d6b1"
# Of the first N images' bytes, joined in numeric order. The archive's own hash is not stable.
_JOINED_SHA256 = {
    1: "82ecd7ef21b52903d926a0c9667dbcbe8385717d162877bce3907a6d8809ecfc",
    100: "25b3497a5e77584dafc550eca7e138eee7574132bc9976d999008cfa56fc9bb9",
    200: "a5304f0334c8cb3c6109176f2ca2bbdae8d9e8feb2267ae50cfd78305ff3cdd1",
    1000: "252042a131de56ae9cad97a539c1029d6500960146b4c96cbadba2bde469aa8b",
}


def begins(images: Mapping[str, Path]) -> bool:
    """Whether these are the set's first images, as far as the known hashes can tell."""
    if list(images) != [str(number + 1) for number in range(len(images))] or len(images) > IMAGES:
        return False
    count = max(known for known in _JOINED_SHA256 if known <= len(images))
    digest = hashlib.sha256()
    for number in range(1, count + 1):
        digest.update(images[str(number)].read_bytes())
    return digest.hexdigest() == _JOINED_SHA256[count]


def folder() -> Path:
    return cache_dir() / NAME / "images"


def _unpack(archive: Path, destination: Path) -> None:
    images = {str(n): destination / "images" / f"{n}.png" for n in range(1, IMAGES + 1)}
    labels = destination / "labels.txt"
    wanted = {f"dataset/images/{path.name}": path for path in images.values()} | {
        "labels.txt": labels
    }
    (destination / "images").mkdir()
    try:
        with zipfile.ZipFile(archive) as members:
            sizes = [member.file_size for member in members.infolist()]
            check_size(archive.name, sum(sizes), len(sizes))
            for member in members.namelist():
                if path := wanted.pop(member.partition("/")[2], None):
                    path.write_bytes(members.read(member))
    except (zipfile.BadZipFile, zlib.error) as error:
        raise DamagedArchiveError(f"{archive.name} is cut off or damaged ({error})") from error
    if (
        wanted
        or not begins(images)
        or hashlib.sha256(labels.read_bytes()).hexdigest() != _LABELS_SHA256
    ):
        raise InputError(
            f"{archive.name} does not hold the NIPS 2017 set (wrong SHA-256), and was discarded"
        )


def fetch() -> Path:
    """Return the folder of images, downloading them if need be. labels.txt lies beside it."""
    if not folder().is_dir():
        address = downloads.address_of(f"{_COMMIT}.zip", _ADDRESS)
        downloads.fetch(address, None, folder().parent, _unpack)
    return folder()


def is_named(given: str | Path) -> bool:
    """`nips2017` names the set, unless a folder here is called that."""
    return str(given) == NAME and not Path(NAME).exists()


def input_folder(given: str | Path) -> Path:
    return fetch() if is_named(given) else Path(given)
