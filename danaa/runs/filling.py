"""Making the images that run folders lack, and recording how."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from msgspec.structs import astuple

from ..attacks.attack import Attack
from ..checkpoints.store import Store
from ..inputs.images import DamagedImageError, encode_png, pixel_digest, read_image
from ..inputs.labels import Labels
from ..messages import log, moving_progress, some, warn
from ..parallel import stream
from ..records.manifest import Image, Invocation, LabelOrigin, Making, Manifest, size_of
from ..storage import Journal, now, numbered, versions, write_whole
from . import manifest as manifests
from .attacker import Attacker, warn_of_stalled
from .run_folder import Shard, claim
from .run_inputs import Inputs

_SET_ASIDE = ".replaced"


@dataclass
class RunSummary:
    folder: Path
    sources: list[str]
    made: int = 0
    already_done: int = 0
    damaged: dict[str, str] = field(default_factory=dict)  # name: why
    stalled: list[str] = field(default_factory=list)  # had no gradient


def _origin(labels: Labels | None) -> LabelOrigin | None:
    if not labels:
        return None
    # Folders that were only guessed to be classes are read afresh by each command.
    names = (
        None if labels.is_tentative and labels.by_class_name else list(labels.class_names) or None
    )
    return LabelOrigin(labels.origin, labels.base or 0, labels.given, names)


def _manifest(making: Making, inputs: Inputs, targets: Labels | None, output_dir: Path) -> Manifest:
    labels, making.target_origin = inputs.labels, targets.origin if targets else None
    return Manifest(
        *astuple(making),
        input=manifests.input_record(inputs.folder, output_dir),
        labels=_origin(labels),
        unused_labels=_origin(inputs.unused_labels),
        images={
            name: Image(
                inputs.files[name].relative_to(inputs.folder).as_posix(),
                digest,
                labels.values.get(name) if labels else None,
                target=targets.values.get(name) if targets else None,
            )
            for name, digest in inputs.hashes.items()
        },
        invocations=[],
        resampling=inputs.resampling,
    )


@dataclass
class _Run:
    attack: Attack
    manifest: Manifest
    journal: Journal[str]
    summary: RunSummary
    pending: dict[str, int] = field(default_factory=dict)  # name: position

    def path(self, name: str) -> Path:
        return self.summary.folder / f"{name}.png"

    def _is_done(self, inputs: Inputs, name: str) -> bool:
        if not self.path(name).exists():
            return False
        clean = partial(inputs.read, name, size_of(self.manifest.image_size))
        try:
            pixels = read_image(self.path(name))
            is_own = manifests.is_own_output(self.manifest, name, pixels, clean)
        except DamagedImageError:
            return False
        if is_own and not self.manifest.images[name].output_sha256:
            self.journal.add({name: pixel_digest(pixels)})
        return is_own

    def find_pending(self, inputs: Inputs, positions: Mapping[str, int]) -> None:
        """An output that is cut off or replaced is made again, and the file is set aside."""
        done = stream(partial(self._is_done, inputs), positions)
        self.pending = {
            name: positions[name]
            for name, is_done in zip(positions, done, strict=True)
            if not is_done
        }
        self.summary.already_done = len(positions) - len(self.pending)
        aside = self.summary.folder / _SET_ASIDE
        if spoilt := [name for name in self.pending if self.path(name).exists()]:
            warn(f"made again, as cut off or replaced: {some(spoilt)}; the files are in {aside}")
        for name in spoilt:
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            places = (numbered(aside / f"{name}.png", number) for number in count(1))
            self.path(name).rename(next(place for place in places if not place.exists()))

    def save(self, name: str, encoded: tuple[bytes, str], stalled: bool) -> None:
        if name in self.pending:
            png, digest = encoded
            self.journal.add({name: digest})
            write_whole(self.path(name), png)
            self.summary.made += 1
            self.summary.stalled += [name] * stalled

    def try_on_source(
        self, attacker: Attacker, inputs: Inputs, names: Sequence[str], targets: Labels | None
    ) -> None:
        made = [name for name in names if self.path(name).exists()]
        if made and (self.summary.made or not self.manifest.source_flips):
            self.manifest.source_flips = attacker.flips(
                made,
                lambda name: inputs.read(name, attacker.size),
                lambda name: read_image(self.path(name)),
                targets,
            )

    def record(self, damaged: Mapping[str, str], **seconds: float) -> None:
        self.summary.damaged = {name: damaged[name] for name in self.pending if name in damaged}
        invocation = self.manifest.invocations[-1]
        invocation.images_made = self.summary.made
        invocation.damaged, invocation.stalled = self.summary.damaged, self.summary.stalled
        invocation.seconds = {stage: round(value, 2) for stage, value in seconds.items()}


def _encode(pixels: np.ndarray) -> tuple[bytes, str]:
    return encode_png(pixels), pixel_digest(pixels)


def _make(runs: Sequence[_Run], attacker: Attacker, inputs: Inputs, labels: Labels | None) -> None:
    attacks = [run.attack for run in runs]
    for run, cost in zip(runs, attacker.costs(attacks), strict=True):
        run.manifest.cost = cost
        layers = ", ".join(filter(None, (source.layer for source in run.manifest.sources)))
        counted = f"; {cost}" if cost else ""
        log.info("%s at %s%s", run.attack.name, layers or "the logits", counted)
    pending = {name: position for run in runs for name, position in run.pending.items()}
    batches = attacker.attack(
        attacks, pending, lambda name: inputs.read(name, attacker.size), labels, _encode
    )
    title = ", ".join(dict.fromkeys(each.name for each in attacks))
    with moving_progress(title, len(pending), attacker.follower(attacks, pending)) as finished:
        for batch in batches:
            for name, results in batch.items():
                for run, result in zip(runs, results, strict=True):
                    run.save(name, *result)
            finished(len(batch))


def fill_folders(
    attacks: Mapping[Path, Attack],
    attacker: Attacker,
    inputs: Inputs,
    store: Store,
    shard: Shard,
    began: float,
) -> list[RunSummary]:
    """Make whichever of the shard's images each folder lacks.

    The attacks must weigh the layer alike, since that is done once for all of them.
    """
    names, loaded, runs = list(inputs.hashes), time.perf_counter(), []
    mine = {names[index]: index for index in shard.positions(len(names))}
    seed = next(iter(attacks.values())).schedule.seed
    targets = inputs.target_classes.for_seed(seed) if inputs.target_classes else None
    with ExitStack() as claims:
        for folder, attack in attacks.items():
            wanted = _manifest(attacker.making(attack), inputs, targets, folder)
            wanted.invocations.append(
                Invocation(
                    now(),
                    "unfinished",
                    str(shard),
                    len(names),
                    attacker.batch_size,
                    attacker.device.name,
                    str(store.checkpoint_dir.resolve()) if store.checkpoint_dir else None,
                    versions(),
                )
            )
            manifest = claims.enter_context(
                claim(folder, inputs.folder, inputs.files, wanted, shard)
            )
            journal = manifests.journal(folder, shard.number)
            summary = RunSummary(folder, [source.model for source in manifest.sources])
            runs.append(_Run(attack, manifest, journal, summary))
            runs[-1].find_pending(inputs, mine)
        try:
            if unfinished := [run for run in runs if run.pending]:
                _make(unfinished, attacker, inputs, targets or inputs.labels)
            for run in runs:
                run.try_on_source(attacker, inputs, list(mine), targets)
                run.manifest.invocations[-1].status = "finished"
        finally:
            attacking = time.perf_counter() - loaded
            for run in runs:
                run.record(attacker.damaged, start_up=loaded - began, attack=attacking)
    for run in runs:
        for reason in run.summary.damaged.values():
            warn(f"left out: {reason}")
        warn_of_stalled(run.summary.stalled)
    return [run.summary for run in runs]
