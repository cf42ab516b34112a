"""From a folder of images to a run folder of adversarial PNGs."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from .. import runtime
from ..attacks.recipes import Recipe
from ..budgets import moving_recipe
from ..checkpoints.store import Preference, Store
from ..defaults import ATTACK, SOURCE, default_output_dir
from ..inputs.label_search import NO_LABELS
from ..messages import log, warn, whole_number
from ..nets.architectures import IMAGE_SIZE
from .filling import RunSummary, fill_folders
from .run_folder import Shard, inspect
from .run_inputs import Inputs, input_folder
from .sources import MAX_IMAGE_SIZE, MIN_IMAGE_SIZE, choose_sources, fitting_batch, load_sources


def recipe_with_notices(
    name: str, options: Mapping[str, float], layer_given: bool = False
) -> Recipe:
    recipe = moving_recipe(name, options)
    ignored = [option for option in options if option not in recipe.options]
    ignored += ["layer_name"] if layer_given and not recipe.method.uses_layer else []
    if ignored:
        warn(f"{recipe.name} ignores --{', --'.join(ignored)}")
    return recipe


def attack_folder(
    input_dir: str | Path | None = None,
    output_dir: str | Path | None = None,
    *,
    model_name: str | Sequence[str] = SOURCE,
    attack_method: str = ATTACK,
    layer_name: str | Sequence[str] | None = None,
    labels: str | Path | None = None,
    label_base: int | None = None,
    limit: int | None = None,
    shard: str = "1/1",
    batch_size: int | None = None,
    image_size: int = IMAGE_SIZE,
    precision: str = "auto",
    checkpoint: str | Path | Sequence[str | Path] | None = None,
    checkpoint_dir: str | Path | None = None,
    weights: Preference = "auto",
    **options: float,
) -> RunSummary:
    """What `danaa attack` does; each argument is the flag of the same name."""
    began = time.perf_counter()
    recipe = recipe_with_notices(attack_method, options, layer_name is not None)
    choices = choose_sources(model_name, layer_name, checkpoint)
    store, part = Store.of(checkpoint_dir, weights), Shard.parse(shard)
    whole_number("image_size", image_size, MIN_IMAGE_SIZE, MAX_IMAGE_SIZE)
    whole_number("batch_size", batch_size, 1, runtime.MAX_BATCH)
    whole_number("label_base", label_base, 0, 1)
    originals = input_folder(input_dir)
    folder = Path(
        output_dir or default_output_dir(recipe.name, [choice.model.name for choice in choices])
    )
    stored, present = inspect(folder, originals) if originals.is_dir() else (None, set())
    if stored and present and not stored.labels and not labels:
        labels = NO_LABELS  # Labels that turn up later must not end a run that began with none.
    inputs = Inputs.gather(originals, labels, limit)
    if stored and stored.labels and inputs.labels and inputs.labels.origin == stored.labels.origin:
        inputs.labels = replace(inputs.labels, earlier_base=stored.labels.base)

    device = runtime.start(len(inputs.hashes), batch_size)
    from .attacker import Attacker

    precision = device.precision(precision)
    sources = load_sources(choices, store, device, precision, image_size)
    attacker = Attacker(
        sources, device, fitting_batch(sources, device, batch_size, len(inputs.hashes))
    )
    inputs.settle_labels(attacker, label_base)
    log.info(
        "%s on %d images from %s; %s, batch %d, %s",
        recipe.name,
        len(inputs.hashes),
        inputs.folder,
        precision,
        attacker.batch_size,
        device.name,
    )
    return fill_folders({folder: recipe}, attacker, precision, inputs, store, part, began)[0]
