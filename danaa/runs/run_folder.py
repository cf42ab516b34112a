"""Claiming an output folder, so that runs resume, shards cooperate and nothing is overwritten."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec.structs import replace

from ..inputs.images import RUN_MARKER, find_images
from ..messages import InputError, some
from ..records.manifest import Manifest
from ..storage import folder_lock
from . import manifest as manifests

_ELSEWHERE = "choose another --output_dir"


@dataclass(frozen=True)
class Shard:
    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Shard:
        match = re.fullmatch(r"([0-9]+)/([0-9]+)", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--shard must be K/N with K from 1 to N, not {text!r}")
        return cls(int(match[1]), int(match[2]))

    def positions(self, images: int) -> range:
        return range(images * (self.number - 1) // self.count, images * self.number // self.count)

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"


def inspect(folder: Path, input_dir: Path) -> tuple[Manifest | None, set[str]]:
    """Return the folder's manifest and finished images, or refuse a folder that is not a run's."""
    if not folder.exists():
        return None, set()
    if not folder.is_dir():
        raise InputError(f"--output_dir {folder} is a file")
    if folder.samefile(input_dir):
        raise InputError(f"{folder} is the input folder; {_ELSEWHERE}")
    present = find_images(folder)  # before the manifest, which a shard writes before its images
    stored = manifests.read(folder)
    if not stored and (folder / RUN_MARKER).exists():
        raise InputError(f"{folder} holds another program's {RUN_MARKER}; {_ELSEWHERE}")
    known = stored.images if stored else {}
    if foreign := [
        path.name for name, path in present.items() if name not in known or path.suffix != ".png"
    ]:
        raise InputError(
            f"{folder} holds images that no run of danaa made there ({some(foreign)}); {_ELSEWHERE}"
        )
    return stored, set(present)


def _live_claims(folder: Path) -> list[str]:
    """Locks die with their process, so those of killed runs are free, and are cleared away."""
    live = []
    for path in folder.glob(".shard-*.lock"):
        try:
            with FileLock(path, timeout=0):
                pass
            path.unlink(missing_ok=True)
        except Timeout:
            live.append(path.name)
    return live


def _joined(stored: Manifest, wanted: Manifest) -> Manifest:
    for name in stored.images.keys() & wanted.images.keys():
        wanted.images[name].output_sha256 = stored.images[name].output_sha256
    return replace(
        wanted,
        images=stored.images | wanted.images,
        invocations=stored.invocations + wanted.invocations,
        source_flips=stored.source_flips,
        cost=stored.cost,
        unused_labels=wanted.unused_labels or stored.unused_labels,
        outputs_hashed=stored.outputs_hashed,
    )


@contextmanager
def claim(
    folder: Path, input_dir: Path, inputs: Collection[str], wanted: Manifest, shard: Shard
) -> Iterator[Manifest]:
    """Join or start the run, and yield its manifest.

    That manifest's last invocation, its `source_flips` and its `cost` are stored on leaving.
    """
    split = f"-of-{shard.count}-over-{len(wanted.images)}.lock"
    ours = folder / f".shard-{shard.number}{split}"
    with folder_lock(folder):
        live = _live_claims(folder)
        if any(name == ours.name or not name.endswith(split) for name in live):
            raise InputError(
                f"another process is writing to {folder}; only different shards of one split can "
                "share it"
            )
        stored, present = inspect(folder, input_dir)
        if stored and (present or live):
            if found := list(manifests.differences(stored, wanted, present, inputs)):
                raise InputError(
                    f"{folder} holds another run: {'; '.join(found)}. "
                    f"Repeat its settings, or {_ELSEWHERE}"
                )
            wanted = _joined(stored, wanted)
        manifests.write(folder, wanted)
        for journal in [] if live else manifests.journals(folder):
            journal.path.unlink()
        lock = FileLock(ours, timeout=0)
        lock.acquire()
    try:
        yield wanted
    finally:
        with folder_lock(folder):
            lock.release()
            ours.unlink(missing_ok=True)
            if latest := manifests.read(folder):
                latest.invocations[len(wanted.invocations) - 1] = wanted.invocations[-1]
                latest.source_flips = wanted.source_flips or latest.source_flips
                latest.cost = wanted.cost or latest.cost
                manifests.write(folder, latest)
                manifests.journal(folder, shard.number).path.unlink(missing_ok=True)
