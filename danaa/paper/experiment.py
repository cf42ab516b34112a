"""An experiment: every attack from every source, scored on every target."""

import gc
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from .. import runtime
from ..attack_choice import built_in, check_equal_cost, named_attack, threat_of
from ..attacks.attack import Attack
from ..attacks.registry import checked
from ..checkpoints.catalogue import MODELS
from ..checkpoints.store import Preference, Store
from ..defaults import ATTACK, folder_name
from ..evaluation.choosing import choose_targets
from ..evaluation.comparison import compare, load_references
from ..evaluation.defenses import Defense, parse_defenses
from ..evaluation.examples import gallery
from ..evaluation.folders import PREDICTIONS
from ..evaluation.image_sets import ImageSet, Stated
from ..evaluation.paired import against_baseline
from ..evaluation.pairing import pair_folder
from ..evaluation.predictor import Predictor
from ..evaluation.scoring import check_targets, evaluate
from ..inputs import nips2017
from ..inputs.class_names import ClassNames
from ..inputs.images import DamagedImageError
from ..inputs.label_search import NO_LABELS
from ..inputs.sampling import spread
from ..inputs.shrunk_photos import ShrunkPhotos
from ..messages import InputError, log, whole_number
from ..models.model import Model, check_classes
from ..models.names import listed
from ..reports.files import Unsaved, reproduction_files
from ..reports.names import ShortNames, checked_short_names
from ..runs.attacker import Attacker
from ..runs.filling import fill_folders
from ..runs.run_folder import Shard, inspect
from ..runs.run_inputs import Inputs
from ..runs.sources import Sources, check_shared
from ..session import ImageSize, Session, SourceChoice
from .claims import claims, danaa_against_naa
from .grid import Variant, sharing_weights, variants
from .protocols import Protocol, protocol_called

Group = Sequence[SourceChoice]  # attacked together


def _folder(output_dir: Path, group: Group, variant: Variant) -> Path:
    return output_dir / folder_name([choice.model.name for choice in group]) / variant.folder_name


def _seed_list(seeds: int | Sequence[int] | None, seed: int) -> Sequence[int]:
    if isinstance(seeds, int):
        whole_number("seeds", seeds, 1, 1000)
        return range(seeds)
    return seeds or [seed]


def _state_downloads(models: Sequence[Model], store: Store, input_dir: str | Path) -> None:
    known = dict.fromkeys(MODELS[model.name] for model in models if model.name in MODELS)
    downloads = [
        f"{model.name} ({'hub' if store.uses_hub(model) else 'official archive'})"
        for model in known
        if not store.on_disk(model)
    ]
    if nips2017.is_named(input_dir) and not nips2017.folder().is_dir():
        downloads.append("the NIPS 2017 set")
    log.info("Downloads: %s", ", ".join(downloads) or "none")


def _load(
    session: Session, group: Group, grid: Sequence[Variant], inputs: Inputs, protocol: Protocol
) -> tuple[Sources, list[Attack]]:
    sources, models = Sources(session, group), [choice.model for choice in group]
    return sources, [
        sources.fitted(protocol.on_source(each.attack, models), inputs.pool, each.equal_cost)
        for each in grid
    ]


def _try_out(
    targets: Sequence[Model], defenses: Sequence[Defense], inputs: Inputs, sources: Sources
) -> None:
    """Scoring comes hours after the start, so find its faults now."""
    samples = []
    for name in spread(list(inputs.hashes), 4):
        with suppress(DamagedImageError):
            samples.append(inputs.read(name, sources.size))
    samples = samples or [np.zeros((*sources.size, 3), np.uint8)]
    for defense in defenses:
        defense(samples[0], "sample")
    with runtime.exact_float32():
        for target in targets:
            Predictor(target, sources.device, len(samples)).try_out(samples)
    classes = {target.name: target.classes for target in targets}
    check_classes(sources.classes | classes, are_imagenets=False)


def _require_labels(inputs: Inputs) -> None:
    if not inputs.labels:
        raise InputError(
            f"the paper's success rate needs labels, and none were found for {inputs.folder}; "
            "give --labels"
        )


def _attack_all(
    attacker: Attacker, attacks: Mapping[Path, Attack], inputs: Inputs, store: Store, began: float
) -> None:
    numbers = count(1)
    for alike in sharing_weights(attacks):
        for folder in alike:
            log.info("Run %d of %d: %s", next(numbers), len(attacks), folder)
        fill_folders(alike, attacker, inputs, store, Shard(), began)
        began = time.perf_counter()


def _check_baseline(baseline: str | None, attacks: Sequence[Attack]) -> None:
    names, known = dict.fromkeys(attack.name for attack in attacks), built_in(baseline)
    if baseline and (len(names) < 2 or (known.name if known else baseline) not in names):
        raise InputError(f"--baseline must be one of two or more attacks, here {', '.join(names)}")


def _suits_gallery(images: ImageSet) -> tuple[bool, bool]:
    return images.run.attack_name == ATTACK, "ens" in images.run.options  # These have attributions.


def run_experiment(
    input_dir: str | Path = nips2017.NAME,
    output_dir: str | Path | None = None,
    *,
    protocol: str = "paper",
    sources: Any = None,
    attacks: Any = None,
    models: Any = None,
    targeted: bool = False,
    target_class: Any = None,
    norm: str = "linf",
    equal_cost: float | None = None,
    baseline: str | None = None,
    short_names: ShortNames = None,
    sweep: str | Sequence[str] = (),
    seeds: int | Sequence[int] | None = None,
    reference: str | Path | None = None,
    defense: str | Sequence[str] = (),
    labels: str | Path | None = None,
    label_base: int | None = None,
    class_names: ClassNames = None,
    limit: int | None = None,
    batch_size: int | None = None,
    image_size: ImageSize = None,
    input_range: tuple[float, float] | None = None,
    precision: str = "auto",
    checkpoint_dir: str | Path | None = None,
    weights: Preference = "auto",
    **options: float,
) -> Unsaved:
    """What `danaa reproduce` does; each argument is the flag of the same name."""
    rules, threat = protocol_called(protocol), threat_of(targeted, target_class, norm)
    image_size = image_size or rules.image_size
    check_equal_cost(equal_cost, options)
    session = Session(checkpoint_dir, weights, batch_size, image_size, precision, input_range)
    if seeds is not None and "seed" in options:
        raise InputError("give --seed or --seeds, not both")
    seed = int(checked("seed", options.pop("seed", 0)))
    sweeps = [sweep] if isinstance(sweep, str) else sweep
    names = listed(attacks) or ([ATTACK] if sweeps else rules.attacks(threat.targeted))
    chosen = [rules.tuned(named_attack(name, threat)) for name in names]
    grid = variants(chosen, options, sweeps, _seed_list(seeds, seed), equal_cost)
    _check_baseline(baseline, chosen)
    sources = rules.at_hand(rules.sources)[0] if sources is None else sources
    models, absent = rules.at_hand(rules.models) if models is None else (models, [])
    session.check_range_is_used(listed(sources) + listed(models))
    named = (session.sources(listed(group, "+")) for group in listed(sources))
    groups = [*{tuple(choice.model.name for choice in group): group for group in named}.values()]
    if not groups:
        raise InputError("--sources is empty")
    output, store = Path(output_dir or rules.output_dir), session.store
    defenses, references = (
        parse_defenses(defense, seed),
        rules.references() + load_references(reference),
    )
    targets, _ = choose_targets(models, session, {})
    every_model = [*(choice.model for group in groups for choice in group), *targets]
    short = checked_short_names(
        short_names, [model.name for model in every_model] + [each.name for each in defenses]
    )

    _state_downloads(every_model, store, input_dir)
    inputs = Inputs.gather(nips2017.input_folder(input_dir), labels, limit, class_names)
    inputs.read_image, inputs.resampling = ShrunkPhotos().read, rules.resampling
    _require_labels(inputs)
    folders = {_folder(output, group, variant): variant for group in groups for variant in grid}
    if len(folders) < len(groups) * len(grid):
        raise InputError("two of the sources would share a folder; rename one's file")
    for folder in folders:
        inspect(folder, inputs.folder)
    session.start(total := len(inputs.hashes))
    log.info(
        "Work: %d sources x %d attack settings x %d images, scored on %d targets; "
        "finished images are skipped.",
        *(len(groups), len(grid), total, len(targets)),
    )
    check_targets(every_model)
    classes: dict[str, int] = {}
    for group in groups[1:]:  # A fault in a later source must not wait for the earlier ones' work.
        classes |= _load(session, group, grid, inputs, rules)[0].classes
    for group in groups:
        gc.collect()
        began, (loaded, fitted) = time.perf_counter(), _load(session, group, grid, inputs, rules)
        attacker = Attacker(loaded, session, total)
        if group is groups[0]:
            check_shared(loaded.classes | classes)
            _try_out(targets, defenses, inputs, loaded)
            inputs.settle_labels(attacker, label_base, threat.targeted, target_class)
            _require_labels(inputs)
        places = (_folder(output, group, variant) for variant in grid)
        _attack_all(attacker, dict(zip(places, fitted, strict=True)), inputs, store, began)
        del attacker, loaded
    gc.collect()
    sets = [
        pair_folder(
            folder, inputs.folder, NO_LABELS, Stated(), inputs.read_image, list(inputs.hashes)
        )
        for folder in folders
    ]
    for images, variant in zip(sets, folders.values(), strict=True):
        images.labels = inputs.labels
        images.run.in_table, images.run.sweeps = variant.in_table, list(variant.sweeps)
    results = evaluate(sets, targets, defenses, session, kept_in=output / PREDICTIONS)
    shown = [images for images in sets if images.run.in_table]
    results.not_fetched, results.comparisons = absent, compare(shown, references)
    results.short_names = short
    results.protocol, runs = rules.name, [images.run for images in shown]
    if not rules.name:
        results.paired_tests = danaa_against_naa(runs)
        results.claims = list(claims(shown, results.paired_tests))
    results.paired_tests += against_baseline(runs, baseline) if baseline else []
    return Unsaved(
        results, reproduction_files(output), lambda: gallery(max(shown, key=_suits_gallery), store)
    )
