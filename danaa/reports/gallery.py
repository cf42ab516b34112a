"""A few images of a run, with their perturbation and the layer's attribution."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import runtime
from ..checkpoints.catalogue import MODELS, CheckpointError
from ..checkpoints.store import Store
from ..evaluation.image_sets import ImageSet
from ..generation.manifest import recipe_of
from ..generation.sources import SourceChoice, fitting_batch, load_source
from ..inputs.classes import class_name
from ..inputs.images import resize
from ..messages import warn
from ..storage import Record
from .tables import run_title

_IMAGES = 4


@dataclass(frozen=True)
class Example:
    name: str
    before: str
    after: str
    clean: np.ndarray
    adversarial: np.ndarray
    perturbation: np.ndarray
    attribution: np.ndarray | None


@dataclass(frozen=True)
class Gallery:
    run: str
    model: str  # whose predictions are named
    magnification: float
    examples: list[Example]


def _attribution_maps(
    images: ImageSet, run: Record, names: list[str], store: Store
) -> dict[str, np.ndarray]:
    from ..attacks.loop import weighs_features
    from ..generation.attacker import Attacker

    if not run["attack"] or not weighs_features(recipe := recipe_of(run["attack"])):
        return {}
    made_on, device = run["sources"][0], runtime.start()
    file = Path(made_on["weights"]["path"]) if made_on["weights"]["origin"] == "file" else None
    choice = SourceChoice(MODELS[made_on["model"]], made_on["layer"], file)
    try:
        source = load_source(choice, store, device, device.precision("auto"), run["image_size"])
    except CheckpointError as error:
        warn(f"the report has no attribution maps: {error}")
        return {}
    attacker = Attacker([source], device, fitting_batch([source], device, None, len(names)))
    found = attacker.explain(
        recipe, names, lambda name: images.clean(name, attacker.size), images.labels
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


def gallery(images: ImageSet, run: Record, store: Store) -> Gallery:
    """The run's first images, not a choice of its best, as the first black-box target sees them."""
    names = images.names[:_IMAGES]
    score = min(run["scores"], key=lambda score: (bool(score["defense"]), score["white_box"]))
    maps = _attribution_maps(images, run, names, store)
    magnification = 127 / max(run["perturbation"]["largest"], 1)
    examples = []
    for index, name in enumerate(names):
        clean, adversarial = images.clean(name, images.sizes[name]), images.adversarial(name)
        before, after = (
            class_name(score[key][index], score["classes"])
            for key in ("clean_predictions", "adversarial_predictions")
        )
        perturbation = (128 + magnification * (adversarial.astype(float) - clean)).astype(np.uint8)
        attribution = _overlay(clean, maps[name]) if name in maps else None
        examples.append(Example(name, before, after, clean, adversarial, perturbation, attribution))
    return Gallery(run_title(run), score["title"], magnification, examples)
