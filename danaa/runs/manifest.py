"""The record of a run folder: what it holds, and whether another command may add to it."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import numpy as np

from ..checkpoints.files import sha256_of
from ..inputs.images import BUNDLED_PHOTOS, RUN_MARKER, pixel_digest
from ..messages import InputError, some
from ..probes import agree
from ..records import versions
from ..records.manifest import InputFolder, Manifest, size_of
from ..storage import Journal, write_whole


def journal(folder: Path, shard: int) -> Journal[str]:
    """Outputs' hashes, until the manifest takes them in. Rewriting it for each would be slow."""
    return Journal(folder / f".made-{shard}.jsonl")


def journals(folder: Path) -> list[Journal[str]]:
    return [Journal(path) for path in folder.glob(".made-*.jsonl")]


def read(folder: Path) -> Manifest | None:
    made = {name: digest for each in journals(folder) for name, digest in each.read().items()}
    if manifest := versions.read(folder / RUN_MARKER, Manifest):
        for name in made.keys() & manifest.images.keys():
            manifest.images[name].output_sha256 = made[name]
    return manifest


def write(folder: Path, manifest: Manifest) -> None:
    write_whole(folder / RUN_MARKER, versions.to_json(manifest).encode())


def is_own_output(
    manifest: Manifest, name: str, pixels: np.ndarray, clean: Callable[[], np.ndarray]
) -> bool:
    """Whether the run made these pixels. Without a hash, whether it could have."""
    if (digest := manifest.images[name].output_sha256) or manifest.outputs_hashed:
        return digest == pixel_digest(pixels)
    return pixels.shape[:2] == size_of(manifest.image_size) and bool(
        manifest.attack.threat.budget_type().distance(pixels, clean())
        <= manifest.attack.options["max_epsilon"]
    )


def input_record(input_dir: Path, output_dir: Path) -> InputFolder:
    path = input_dir.resolve()
    same_drive = path.anchor == output_dir.resolve().anchor
    return InputFolder(
        str(path),
        os.path.relpath(path, output_dir.resolve()) if same_drive else None,
        bundled=path == BUNDLED_PHOTOS.resolve(),
    )


def input_folder(manifest: Manifest, run_folder: Path) -> Path:
    """Where the originals are now. They may have moved along with the run."""
    recorded = manifest.input
    if recorded.bundled:
        return BUNDLED_PHOTOS
    places = [recorded.relative_path or recorded.path, recorded.path]
    image = next(iter(manifest.images.values()))

    def fitness(folder: Path) -> tuple[bool, bool]:
        file = folder / image.file
        return file.is_file(), file.is_file() and sha256_of(file) == image.sha256

    # In a copy of a whole project both fit, and the copy's own come first.
    folders: list[Path] = [(run_folder.resolve() / place).resolve() for place in places]
    for folder in sorted(folders, key=fitness, reverse=True):
        if folder.is_dir():
            return folder
    raise InputError(f"the originals are no longer in {recorded.path}; give --ori_path")


def label_file(manifest: Manifest, originals: Path) -> Path | None:
    """Where the run's label file is now. It may have moved along with the originals."""
    labels = manifest.labels or manifest.unused_labels
    if not labels or not (recorded := Path(labels.origin)).is_absolute():
        return None
    places = [recorded]
    if recorded.anchor == Path(manifest.input.path).anchor:
        places.insert(0, originals.resolve() / os.path.relpath(recorded, manifest.input.path))
    return next((Path(os.path.normpath(path)) for path in places if path.is_file()), None)


def _identity(manifest: Manifest, wanted: Manifest) -> dict[str, object]:
    """What must be equal for two commands to make one run."""
    weights = [source.weights for source in manifest.sources]
    # Version 1 recorded a layer even for an attack that reads none.
    layers = [source.layer for source in manifest.sources if wanted.sources[0].layer]
    return {
        "attack": manifest.attack.method,
        "the goal": "targeted" if manifest.attack.targeted else "untargeted",
        "norm": manifest.attack.norm,
        "the resizing": manifest.resampling,
        "the attack's code": str(manifest.attack.sha256)[:16],
        # An option that a manifest lacks had its default, which is what releases did without it.
        **wanted.attack.defaults,
        **manifest.attack.options,
        "precision": manifest.precision,
        "image_size": manifest.image_size,
        "model_name": ",".join(source.model for source in manifest.sources),
        "layer_name": ",".join(layers),
        "weights": ",".join(str(each.fingerprint)[:16] for each in weights),
        "the model's code": ",".join(str(each.code)[:16] for each in weights),
        "labels": "given" if manifest.labels else "predicted",
    }


def differences(
    stored: Manifest, wanted: Manifest, done: Collection[str], inputs: Collection[str]
) -> Iterator[str]:
    """`done` are the folder's images; `inputs` all the names now in the input folder."""
    there, here = _identity(stored, wanted), _identity(wanted, wanted)
    keys = [key for key, value in there.items() if here.get(key, value) != value]
    yield from (f"{key} is {there[key]} there, {here[key]} here" for key in keys)
    for old, new in [] if keys else zip(stored.sources, wanted.sources, strict=True):
        is_code = old.weights.origin == "user"
        if (
            is_code
            and old.probe
            and new.probe
            and not agree(old.probe, new.probe, wanted.precision)
        ):
            yield f"{old.model} gives other scores than it did"
    # Another release may build another graph from the same code.
    is_comparable = stored.invocations[-1].versions == wanted.invocations[-1].versions
    if not keys and is_comparable and stored.attack.trace != wanted.attack.trace:
        yield "the attack's code, or something that it reads, has changed"
    if not keys and stored.attack.pool != wanted.attack.pool:
        yield "the input has changed, and with it the pool of images that Admix mixes in"
    if gone := [name for name in done if name not in inputs]:
        yield f"its inputs include {some(gone)}"
    pairs = {name: (stored.images[name], wanted.images.get(name)) for name in done}
    if changed := [name for name, (old, new) in pairs.items() if new and old.sha256 != new.sha256]:
        yield f"the input differs for {some(changed)}"
    if changed := [name for name, (old, new) in pairs.items() if new and old.label != new.label]:
        yield f"the label differs for {some(changed)}"
    if changed := [name for name, (old, new) in pairs.items() if new and old.target != new.target]:
        yield f"the target class differs for {some(changed)}"
