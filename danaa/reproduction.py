"""The paper's experiment: every attack from every source, scored on every target."""

import gc
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np

from . import runtime
from .attacks.settings import checked
from .checkpoints.catalogue import MODELS
from .checkpoints.store import Preference, Store
from .defaults import ATTACK, PAPER_ATTACKS, PAPER_SOURCES, REPRODUCTION_DIR
from .evaluation.choosing import Models, choose_targets
from .evaluation.comparison import claims, compare, danaa_against_naa, load_references
from .evaluation.defenses import Defense
from .evaluation.examples import gallery
from .evaluation.folders import PREDICTIONS
from .evaluation.image_sets import ImageSet
from .evaluation.pairing import pair_folder
from .evaluation.predictor import Predictor
from .evaluation.scoring import check_classes, check_targets, evaluate
from .evaluation.targets import SlimTarget, Target
from .generation.arithmetic import stepping_flops, weighing_flops
from .generation.filling import fill_folders
from .generation.run_folder import Shard, inspect
from .generation.run_inputs import Inputs
from .generation.sources import SourceChoice, choose_sources, fitting_batch, listed, load_sources
from .grid import Variant, sharing_weights, variants
from .inputs import nips2017
from .inputs.images import DamagedImageError
from .inputs.label_search import NO_LABELS
from .inputs.sampling import spread
from .inputs.shrunk_photos import ShrunkPhotos
from .messages import InputError, log, whole_number
from .nets.architectures import ARCHITECTURES, IMAGE_SIZE
from .reports.files import Unsaved, reproduction_files

Sources = Sequence[SourceChoice]  # attacked together


def _folder(output_dir: Path, sources: Sources, variant: Variant) -> Path:
    return output_dir / "+".join(choice.model.name for choice in sources) / variant.folder_name


def _seed_list(seeds: int | Sequence[int] | None, seed: int) -> Sequence[int]:
    if isinstance(seeds, int):
        whole_number("seeds", seeds, 1, 1000)
        return range(seeds)
    return seeds or [seed]


def _state_downloads(models: Sequence[Target], store: Store, input_dir: str | Path) -> None:
    known = [MODELS[model.name] for model in models if model.name in MODELS]
    downloads = [
        f"{model.name} ({'hub' if store.uses_hub(model) else 'official archive'})"
        for model in known
        if not store.on_disk(model)
    ]
    if nips2017.is_named(input_dir) and not nips2017.folder().is_dir():
        downloads.append("the NIPS 2017 set")
    log.info("Downloads: %s", ", ".join(downloads) or "none")


def _state_work(
    images: int, groups: Sequence[Sources], grid: Sequence[Variant], targets: int
) -> None:
    from .nets.blueprint import trace

    flops = 0.0
    for choice in (choice for sources in groups for choice in sources):
        blueprint = trace(ARCHITECTURES[choice.model.architecture])
        passes = (
            blueprint.flops(blueprint.logits),
            blueprint.flops(blueprint.architecture.default_layer),
        )
        for alike in sharing_weights(grid):
            flops += images * weighing_flops(alike[0].recipe, *passes)
            flops += images * sum(stepping_flops(variant.recipe, *passes) for variant in alike)
    log.info(
        "Work: %d sources x %d attack settings x %d images, scored on %d targets. "
        "Attacking takes %s TFLOP in all; finished images are skipped.",
        len(groups),
        len(grid),
        images,
        targets,
        f"{flops / 1e12:,.1f}",
    )


def _try_out(
    models: Sequence[Target], defenses: Sequence[Defense], inputs: Inputs, device: runtime.Device
) -> None:
    """Scoring comes hours after the start, so find its faults now."""
    samples = []
    for name in spread(list(inputs.hashes), 4):
        with suppress(DamagedImageError):
            samples.append(inputs.read(name, (IMAGE_SIZE, IMAGE_SIZE)))
    samples = samples or [np.zeros((IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8)]
    for defense in defenses:
        defense(samples[0], "sample")
    check_targets(models)
    with runtime.exact_float32():
        for model in models:
            Predictor(model, device, len(samples)).try_out(samples)
    check_classes(models, are_imagenets=False)


def _require_labels(inputs: Inputs) -> None:
    if not inputs.labels:
        raise InputError(
            f"the paper's success rate needs labels, and none were found for {inputs.folder}; "
            "give --labels"
        )


def _attack_all(
    sources: Sources,
    grid: Sequence[Variant],
    inputs: Inputs,
    output_dir: Path,
    store: Store,
    precision: str,
    label_base: int | None,
    batch_size: int | None,
) -> None:
    from .generation.attacker import Attacker

    began, device = time.perf_counter(), runtime.start()
    loaded = load_sources(sources, store, device, precision)
    attacker = Attacker(
        loaded, device, fitting_batch(loaded, device, batch_size, len(inputs.hashes))
    )
    if not (inputs.labels and inputs.labels.counts_from_one):
        inputs.settle_labels(attacker, label_base)
        _require_labels(inputs)
    numbers = count(1)
    for alike in sharing_weights(grid):
        recipes = {_folder(output_dir, sources, variant): variant.recipe for variant in alike}
        for folder in recipes:
            log.info("Run %d of %d: %s", next(numbers), len(grid), folder)
        fill_folders(recipes, attacker, precision, inputs, store, Shard(), began)
        began = time.perf_counter()


def _suits_gallery(images: ImageSet) -> tuple[bool, bool]:
    return images.run.attack_name == ATTACK, "ens" in images.run.options  # These have attributions.


def run_experiment(
    input_dir: str | Path = nips2017.NAME,
    output_dir: str | Path = REPRODUCTION_DIR,
    *,
    sources: str | Sequence[str] = PAPER_SOURCES,
    attacks: str | Sequence[str] | None = None,
    models: Models = "paper",
    sweep: str | Sequence[str] = (),
    seeds: int | Sequence[int] | None = None,
    reference: str | Path | None = None,
    defense: str | Sequence[str] = (),
    labels: str | Path | None = None,
    label_base: int | None = None,
    limit: int | None = None,
    batch_size: int | None = None,
    precision: str = "auto",
    checkpoint_dir: str | Path | None = None,
    weights: Preference = "auto",
    **options: float,
) -> Unsaved:
    """What `danaa reproduce` does; each argument is the flag of the same name."""
    whole_number("batch_size", batch_size, 1, runtime.MAX_BATCH)
    whole_number("label_base", label_base, 0, 1)
    if seeds is not None and "seed" in options:
        raise InputError("give --seed or --seeds, not both")
    seed = int(checked("seed", options.pop("seed", 0)))
    sweeps = [sweep] if isinstance(sweep, str) else sweep
    names = listed(attacks) or ([ATTACK] if sweeps else PAPER_ATTACKS)
    grid = variants(names, options, sweeps, _seed_list(seeds, seed))
    groups = list(
        dict.fromkeys(tuple(choose_sources(group.split("+"))) for group in listed(sources))
    )
    if not groups:
        raise InputError("--sources is empty")
    store, output = Store.of(checkpoint_dir, weights), Path(output_dir)
    defenses = [Defense.parse(text, seed) for text in listed(defense)]
    references = load_references(reference)
    targets, absent = choose_targets(models, store, {})
    needed = {
        choice.model.name: SlimTarget(choice.model, store) for group in groups for choice in group
    }
    every_model = [*(needed | {target.name: target for target in targets}).values()]

    _state_downloads(every_model, store, input_dir)
    inputs = Inputs.gather(nips2017.input_folder(input_dir), labels, limit)
    inputs.read_image = ShrunkPhotos().read
    _require_labels(inputs)
    folders = {_folder(output, group, variant): variant for group in groups for variant in grid}
    for folder in folders:
        inspect(folder, inputs.folder)
    device = runtime.start(len(inputs.hashes), batch_size)
    precision = device.precision(precision)
    _state_work(len(inputs.hashes), groups, grid, len(targets))
    _try_out(every_model, defenses, inputs, device)

    for group in groups:
        _attack_all(group, grid, inputs, output, store, precision, label_base, batch_size)
        gc.collect()
    sets = [
        pair_folder(folder, inputs.folder, NO_LABELS, None, inputs.read_image, list(inputs.hashes))
        for folder in folders
    ]
    for images, variant in zip(sets, folders.values(), strict=True):
        images.labels = inputs.labels
        images.run.in_table, images.run.sweeps = variant.in_table, list(variant.sweeps)
    results = evaluate(
        sets, targets, defenses, store, batch_size=batch_size, kept_in=output / PREDICTIONS
    )
    shown = [images for images in sets if images.run.in_table]
    results.not_fetched, results.comparisons = absent, compare(shown, references)
    results.paired_tests = danaa_against_naa([images.run for images in shown])
    results.claims = list(claims(shown, results.paired_tests))
    return Unsaved(
        results, reproduction_files(output), lambda: gallery(max(shown, key=_suits_gallery), store)
    )
