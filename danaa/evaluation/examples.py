"""A few images of a run, with their perturbation and the layer's attribution."""

from pathlib import Path

import numpy as np

from .. import runtime
from ..checkpoints.catalogue import MODELS, CheckpointError
from ..checkpoints.store import Store
from ..generation.manifest import recipe_of
from ..generation.sources import SourceChoice, fitting_batch, load_source
from ..inputs.classes import class_name
from ..inputs.images import resize
from ..inputs.labels import Labels
from ..messages import warn
from ..reports.layout import Example, Gallery
from ..reports.tables import run_title
from .image_sets import ImageSet

_IMAGES = 4


def _attribution_maps(images: ImageSet, names: list[str], store: Store) -> dict[str, np.ndarray]:
    from ..attacks.loop import weighs_features
    from ..generation.attacker import Attacker

    run = images.run
    if not run.attack or not weighs_features(recipe := recipe_of(run.attack)):
        return {}
    made_on, device = run.sources[0], runtime.start()
    file = Path(made_on.weights.path) if made_on.weights.origin == "file" else None
    choice = SourceChoice(MODELS[made_on.model], made_on.layer, file)
    try:
        source = load_source(choice, store, device, device.precision("auto"), run.image_size or 0)
    except CheckpointError as error:
        warn(f"the report has no attribution maps: {error}")
        return {}
    attacker = Attacker([source], device, fitting_batch([source], device, None, len(names)))
    labels = Labels(images.attacked_labels, "the attack's") if images.attacked_labels else None
    found = attacker.explain(
        recipe, names, lambda name: images.read_clean(name, attacker.size), labels
    )
    return {name: neurons.sum(axis=-1) for name, (neurons, _) in found.items() if neurons.ndim == 3}


def _overlay(clean: np.ndarray, attribution: np.ndarray) -> np.ndarray:
    """Red supports the true class and blue opposes it, over the image in grey."""
    from matplotlib import colormaps

    scaled = attribution / (np.quantile(np.abs(attribution), 0.995) or 1)
    colours = resize(
        colormaps["bwr"]((scaled + 1) / 2, bytes=True)[..., :3].copy(),
        (clean.shape[0], clean.shape[1]),
    )
    grey = clean.mean(axis=-1, keepdims=True) / 255
    return np.asarray(colours * (0.55 + 0.45 * grey), np.uint8)


def gallery(images: ImageSet, store: Store) -> Gallery:
    """The run's first images, not a choice of its best, as the first black-box target sees them."""
    run, names = images.run, images.run.images[:_IMAGES]
    score = min(run.scores, key=lambda score: (score.void, bool(score.defense), score.white_box))
    maps = _attribution_maps(images, names, store)
    magnification = 127 / max(run.perturbation.largest, 1)
    examples = []
    for index, name in enumerate(names):
        clean, adversarial = images.clean[name].read(), images.adversarial[name].read()
        before, after = (
            class_name(predictions[index], score.classes)
            for predictions in (score.clean_predictions, score.adversarial_predictions)
        )
        perturbation = (128 + magnification * (adversarial.astype(float) - clean)).astype(np.uint8)
        attribution = _overlay(clean, maps[name]) if name in maps else None
        examples.append(Example(name, before, after, clean, adversarial, perturbation, attribution))
    return Gallery(run_title(run), score.title, magnification, examples)
