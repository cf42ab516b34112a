"""Scoring saved folders of adversarial images."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..attacks.settings import Settings, checked
from ..checkpoints.catalogue import find_model
from ..checkpoints.store import Preference
from ..defaults import default_output_dir
from ..generation import manifest as manifests
from ..generation.sources import listed
from ..inputs import nips2017
from ..inputs.images import (
    RUN_MARKER,
    SUFFIXES,
    ImageReader,
    image_name,
    list_images,
    read_image,
    survey,
)
from ..inputs.labels import Labels, find_labels
from ..inputs.shrunk_photos import ShrunkPhotos
from ..messages import InputError, log, some, warn, whole_number
from ..reports.files import result_paths, write_results
from ..runtime import MAX_BATCH
from ..storage import Record
from .choosing import Models, choose_targets, choose_weights
from .comparison import compare, load_references
from .defenses import Defense
from .image_sets import ImageSet
from .scoring import evaluate


def _labels(
    manifest: Record | None,
    given: str | Path | None,
    folder: Path,
    files: dict[str, Path],
    names: list[str],
) -> Labels | None:
    if manifest and not given:
        if not manifest["labels"]:
            return None
        values = {name: manifest["images"].get(name, {}).get("label") for name in names}
        if None not in values.values():
            return Labels(
                values,
                manifest["labels"]["origin"],
                manifest["labels"]["base"],
                counts_from_one=True,
            )
    return find_labels(given, folder, files, names)


def pair_folder(
    folder: Path,
    ori_path: str | Path | None,
    labels: str | Path | None,
    max_epsilon: float | None,
    read_original: ImageReader,
    only: Sequence[str] | None = None,
) -> ImageSet:
    """Pair a folder's images with their originals, by name."""
    adversarial = list_images(folder, "--adv_path")
    manifest = manifests.read(folder)
    if ori_path:
        originals = nips2017.input_folder(ori_path)
    elif manifest:
        originals = manifests.input_folder(manifest, folder)
    else:
        raise InputError(
            f"{folder} has no manifest to say where its originals are; give --ori_path"
        )
    clean = list_images(originals, "--ori_path")
    if originals.samefile(folder):
        raise InputError(f"--ori_path and --adv_path are both {folder}")
    if not manifest:
        # Some tools keep the original's extension in the name, as in 1.JPEG.png.
        adversarial = {
            name if name in clean else image_name(name): path for name, path in adversarial.items()
        }
        place = folder.resolve()
        clean = {name: path for name, path in clean.items() if place not in path.resolve().parents}
    expected = dict.fromkeys(only or (manifest["images"] if manifest else clean))
    names = [
        name for name in only or clean if name in adversarial and name in clean and name in expected
    ]
    if not names:
        raise InputError(
            f"no image of {folder} ({some(adversarial, 2)}) has its name in {originals} "
            f"({some(clean, 2)})"
        )
    paired = set(names)
    missing = [name for name in expected if name not in adversarial]
    extra = [] if only else [name for name in adversarial if name not in paired]
    if missing:
        warn(f"left out, since {folder} lacks them: {some(missing)}")
    if extra:
        warn(
            f"left out of {folder}, since they have no original or are not of its run: "
            f"{some(extra)}"
        )
    survey({name: adversarial[name] for name in names})
    hashes = survey({name: clean[name] for name in names})
    if manifest and (
        changed := [
            name for name in names if hashes[name] not in (None, manifest["images"][name]["sha256"])
        ]
    ):
        message = f"{originals} does not hold the files that were attacked: {some(changed)} changed"
        if not ori_path:
            raise InputError(f"{message}; give --ori_path")
        warn(message)
    if max_epsilon is None:
        max_epsilon = (
            manifest["attack"]["options"]["max_epsilon"] if manifest else Settings.max_epsilon
        )
    made = {key: manifest and manifest[key] for key in ("attack", "precision", "image_size")}
    return ImageSet(
        title=str(folder),
        names=names,
        adversarial=lambda name: read_image(adversarial[name]),
        clean=lambda name, size: read_original(clean[name], size),
        labels=_labels(manifest, labels, originals, clean, names),
        record={
            "title": str(folder),
            "adv_path": str(folder.resolve()),
            "ori_path": str(originals.resolve()),
            **made,
            "sources": manifest["sources"] if manifest else [],
            "checkpoint_dir": manifest and manifest["invocations"][-1]["checkpoint_dir"],
            "missing": missing,
            "extra": extra,
        },
        budget=max_epsilon,
        clean_files=clean,
    )


def _check_outputs(paths: Sequence[Path]) -> None:
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"--report {paths[-1]} is where the results go; choose another name")
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file")
        if path.name == RUN_MARKER or path.suffix.lower() in SUFFIXES:
            raise InputError(f"{path} would pass for a manifest or an image; choose another name")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise InputError(
                f"cannot write {path} ({error.strerror}); choose another place with --output_file"
            ) from error


def verify_folder(
    adv_path: str | Path | Sequence[str | Path] | None = None,
    ori_path: str | Path | None = None,
    *,
    models: Models = None,
    labels: str | Path | None = None,
    label_base: int | None = None,
    defense: str | Sequence[str] = (),
    seed: int = 0,
    max_epsilon: float | None = None,
    output_file: str | Path | None = None,
    report: str | Path | None = None,
    reference: str | Path | None = None,
    batch_size: int | None = None,
    checkpoint: str | Path | None = None,
    checkpoint_dir: str | Path | None = None,
    weights: Preference = "auto",
) -> Record:
    """What `danaa verify` does; each argument is the flag of the same name. Returns the results."""
    whole_number("batch_size", batch_size, 1, MAX_BATCH)
    whole_number("label_base", label_base, 0, 1)
    budget = None if max_epsilon is None else checked("max_epsilon", max_epsilon)
    defenses = [Defense.parse(text, int(checked("seed", seed))) for text in listed(defense)]
    references = load_references(reference)
    folders = [Path(path) for path in dict.fromkeys(listed(adv_path) or [default_output_dir()])]
    photos = ShrunkPhotos()
    sets = [pair_folder(folder, ori_path, labels, budget, photos.read) for folder in folders]
    paths = result_paths(Path(output_file or folders[0] / "results.csv"))
    _check_outputs([*paths, *([Path(report)] if report else [])])

    made_on = [source for images in sets for source in images.record["sources"]]
    attack_dirs = [images.record["checkpoint_dir"] for images in sets]
    store, checkpoints = choose_weights(made_on, checkpoint_dir, weights, attack_dirs)
    sources = [source["model"] for source in made_on]
    if checkpoint:
        named = listed(
            models
            if isinstance(models, str)
            else [str(each) for each in models or dict.fromkeys(sources)]
        )
        if len(named) != 1:
            raise InputError(
                "--checkpoint needs --models with the one model that it holds; "
                "or write --models ARCHITECTURE=PATH"
            )
        checkpoints[find_model(named[0]).name] = Path(checkpoint)
    targets, absent = choose_targets(models, store, checkpoints, sources)
    if not all(images.labels for images in sets):
        log.info(
            "Labels: none, so no accuracy is claimed and only the flip rate is given; see --labels"
        )

    results = evaluate(sets, targets, defenses, label_base=label_base, batch_size=batch_size)
    results |= {"not_fetched": absent, "comparisons": compare(results["runs"], sets, references)}
    write_results(results, *paths)
    if report:
        from ..reports.gallery import gallery
        from ..reports.page import write_page

        write_page(Path(report), results, gallery(sets[0], results["runs"][0], store))
    return results
