"""Making the images that run folders lack, and recording how."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..attacks.recipes import Recipe
from ..checkpoints.store import Store
from ..inputs.images import encode_png
from ..messages import progress, warn
from ..storage import Record, now, versions, write_whole
from . import manifest as manifests
from .run_folder import Shard, claim
from .run_inputs import Inputs

if TYPE_CHECKING:
    from .attacker import Attacker


@dataclass
class RunSummary:
    folder: Path
    made: int = 0
    already_done: int = 0
    damaged: dict[str, str] = field(default_factory=dict)  # name: why
    stalled: list[str] = field(default_factory=list)  # had no gradient


def _manifest(
    attacker: "Attacker", recipe: Recipe, precision: str, inputs: Inputs, output_dir: Path
) -> Record:
    labels = inputs.labels
    return {
        "attack": manifests.attack_record(recipe),
        "precision": precision,
        "image_size": attacker.size[0],
        "sources": [source.record for source in attacker.sources],
        "input": manifests.input_record(inputs.folder, output_dir),
        "labels": labels and {"origin": labels.origin, "base": labels.base},
        "images": {
            name: {
                "file": inputs.files[name].relative_to(inputs.folder).as_posix(),
                "sha256": digest,
                "label": labels.values.get(name) if labels else None,
            }
            for name, digest in inputs.hashes.items()
        },
    }


@dataclass
class _Run:
    recipe: Recipe
    pending: dict[str, int]  # name: position
    summary: RunSummary
    invocation: Record

    def save(self, name: str, png: bytes, stalled: bool) -> None:
        if name in self.pending:
            write_whole(self.summary.folder / f"{name}.png", png)
            self.summary.made += 1
            self.summary.stalled += [name] * stalled

    def record(self, damaged: Mapping[str, str], **seconds: float) -> None:
        self.summary.damaged = {name: damaged[name] for name in self.pending if name in damaged}
        self.invocation |= {
            "images_made": self.summary.made,
            "damaged": self.summary.damaged,
            "stalled": self.summary.stalled,
            "seconds": {stage: round(value, 2) for stage, value in seconds.items()},
        }


def _make(runs: Sequence[_Run], attacker: "Attacker", inputs: Inputs) -> None:
    recipes = [run.recipe for run in runs]
    pending = {name: position for run in runs for name, position in run.pending.items()}
    batches = attacker.attack(
        recipes, pending, lambda name: inputs.read(name, attacker.size), inputs.labels, encode_png
    )
    with progress(", ".join(dict.fromkeys(each.name for each in recipes)), len(pending)) as bar:
        for batch in batches:
            for name, results in batch.items():
                for run, result in zip(runs, results, strict=True):
                    run.save(name, *result)
            bar.update(len(batch))


def fill_folders(
    recipes: Mapping[Path, Recipe],
    attacker: "Attacker",
    precision: str,
    inputs: Inputs,
    store: Store,
    shard: Shard,
    began: float,
) -> list[RunSummary]:
    """Make whichever of the shard's images each folder lacks. The recipes share their `W`."""
    from .attacker import warn_of_stalled

    attacker.program([*recipes.values()])  # refuses an unfit recipe before a folder is touched
    names, loaded, runs = list(inputs.hashes), time.perf_counter(), []
    mine = shard.positions(len(names))
    with ExitStack() as claims:
        for folder, recipe in recipes.items():
            invocation: Record = {
                "started": now(),
                "status": "unfinished",
                "shard": str(shard),
                "images_asked": len(names),
                "batch_size": attacker.batch_size,
                "device": attacker.device.name,
                "checkpoint_dir": store.checkpoint_dir and str(store.checkpoint_dir.resolve()),
                "versions": versions(),
            }
            wanted = _manifest(attacker, recipe, precision, inputs, folder)
            done = claims.enter_context(
                claim(folder, inputs.folder, inputs.files, wanted, shard, invocation)
            )
            pending = {names[index]: index for index in mine if names[index] not in done}
            summary = RunSummary(folder, already_done=len(mine) - len(pending))
            runs.append(_Run(recipe, pending, summary, invocation))
        try:
            if unfinished := [run for run in runs if run.pending]:
                _make(unfinished, attacker, inputs)
            for run in runs:
                run.invocation["status"] = "finished"
        finally:
            attacking = time.perf_counter() - loaded
            for run in runs:
                run.record(attacker.damaged, start_up=loaded - began, attack=attacking)
    for run in runs:
        for reason in run.summary.damaged.values():
            warn(f"left out: {reason}")
        warn_of_stalled(run.summary.stalled)
    return [run.summary for run in runs]
