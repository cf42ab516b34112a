"""Pairing a saved folder's images with their originals and labels, as those are now."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..defaults import AUTHORS_IMAGES
from ..inputs import nips2017
from ..inputs.classes import is_imagenet
from ..inputs.images import ImageReader, image_name, list_images, read_image, survey
from ..inputs.label_search import find_labels
from ..inputs.labels import Labels
from ..messages import InputError, log, some
from ..records.manifest import Manifest
from ..runs import manifest as manifests
from .image_sets import ImageSet, Stated, new_run


def _by_base_name(names: Sequence[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name in names:
        found[name.rpartition("/")[2]].append(name)
    return found


def _under_originals_names(
    adversarial: Mapping[str, Path], originals: Mapping[str, Path]
) -> dict[str, Path]:
    """Other tools keep the old extension, as in 1.JPEG.png, or do not keep the folders."""
    found: dict[str, Path] = {}
    for name, path in adversarial.items():
        if (
            twin := found.setdefault(name if name in originals else image_name(name), path)
        ) != path:
            raise InputError(f"{twin} and {path} share a name; rename or remove one")
    theirs = _by_base_name(list(originals))
    for base, (name, *twins) in _by_base_name(list(found)).items():
        if name in originals or twins or base not in theirs:
            continue
        if len(theirs[base]) > 1:
            raise InputError(
                f"{found[name]} could be made from {some(theirs[base])}; "
                "put it in a folder named as its original's is"
            )
        found[theirs[base][0]] = found.pop(name)
    return found


def _originals(folder: Path, ori_path: str | Path | None, manifest: Manifest | None) -> Path:
    if ori_path:
        return nips2017.input_folder(ori_path)
    if manifest:
        return manifests.input_folder(manifest, folder)
    if Path(AUTHORS_IMAGES).is_dir():
        log.info("Originals: %s, since there is no --ori_path", AUTHORS_IMAGES)
        return Path(AUTHORS_IMAGES)
    raise InputError(f"{folder} has no manifest to say where its originals are; give --ori_path")


def _attacked_labels(manifest: Manifest | None) -> dict[str, int]:
    images = manifest.images if manifest else {}
    return {name: image.label for name, image in images.items() if image.label is not None}


def _current_labels(
    manifest: Manifest, folder: Path, files: Mapping[str, Path], names: Sequence[str]
) -> Labels | None:
    """A run's labels are read again, since the file may have been corrected."""
    if not (recorded := manifest.labels or manifest.unused_labels):
        return find_labels(None, folder, files, None, names) if names else None
    path = manifests.label_file(manifest, folder)
    if recorded.given:
        found = find_labels(path, folder, files, None, names) if path else None
    else:
        found = find_labels(None, folder, files, path, names)
    if not manifest.labels:
        return found and replace(found, is_tentative=True)
    if found is None and path:
        raise InputError(f"{path} may not hold the true labels; name those with --labels")
    if found is None or (found.is_tentative and found.origin != recorded.origin):
        origin = f"the manifest's copy of {recorded.origin}"
        found = Labels(
            _attacked_labels(manifest),
            origin,
            recorded.base,
            counts_from_one=True,
            class_names=names,
        )
    same_file = found.origin in (recorded.origin, str(path))
    # Version 1 manifests have no count of classes, but all their sources were ImageNet's.
    from_imagenet = is_imagenet(manifest.sources[0].classes or 1000) and not names
    return replace(
        found, earlier_base=recorded.base if same_file else None, is_imagenet=from_imagenet
    )


def pair_folder(
    folder: Path,
    ori_path: str | Path | None,
    labels: str | Path | None,
    stated: Stated,
    read_original: ImageReader,
    only: Sequence[str] | None = None,
) -> ImageSet:
    """Pair a folder's images with their originals, by name."""
    adversarial = list_images(folder, "--adv_path")
    manifest = manifests.read(folder)
    originals = _originals(folder, ori_path, manifest)
    clean = list_images(originals, "--ori_path")
    if originals.samefile(folder):
        raise InputError(f"--ori_path and --adv_path are both {folder}")
    if not manifest:
        place = folder.resolve()
        clean = {name: path for name, path in clean.items() if place not in path.resolve().parents}
        adversarial = _under_originals_names(adversarial, clean)
    expected = dict.fromkeys(only or (manifest.images if manifest else clean))
    names = [name for name in clean if name in adversarial and name in expected]
    if not names:
        raise InputError(
            f"no image of {folder} ({some(adversarial, 2)}) has its name in {originals} "
            f"({some(clean, 2)}); name each output as its original, or check --ori_path"
        )
    survey({name: adversarial[name] for name in names})
    hashes = survey({name: clean[name] for name in names})
    run = new_run(str(folder), names, stated, manifest)
    run.adv_path, run.ori_path = str(folder.resolve()), str(originals.resolve())
    run.missing = [name for name in expected if name not in adversarial]
    run.extra = [] if only else [name for name in adversarial if name not in hashes]
    recorded = manifest and (manifest.labels or manifest.unused_labels)
    class_names = stated.class_names or tuple((recorded and recorded.class_names) or ())
    if manifest and not labels:
        found = _current_labels(manifest, originals, clean, class_names)
    else:
        found = find_labels(labels, originals, clean, None, class_names)
    images = ImageSet(
        run,
        lambda name: read_image(adversarial[name]),
        lambda name, size: read_original(
            clean[name], size, manifest.resampling if manifest else "bilinear"
        ),
        found and found.covering([name for name in names if hashes[name]]),
        _attacked_labels(manifest),
        target_class=stated.target_class,
        original_files=clean,
        original_hashes=hashes,
    )
    if manifest:
        images.attacked_targets = {
            name: image.target for name, image in manifest.images.items() if image.target
        }
        run.checkpoint_dir = manifest.invocations[-1].checkpoint_dir
        changed = {
            name for name in names if hashes[name] not in (None, manifest.images[name].sha256)
        }
        run.changed_originals = [name for name in names if name in changed]
        if changed and not ori_path:
            raise InputError(
                f"{originals} does not hold the files that were attacked: "
                f"{some(run.changed_originals)} changed; give --ori_path"
            )
        # A changed original says nothing of its output, so the output stands in for it.
        images.is_own_output = lambda name, pixels, before: manifests.is_own_output(
            manifest, name, pixels, lambda: pixels if name in changed else before
        )
    return images
