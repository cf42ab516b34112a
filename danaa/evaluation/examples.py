"""A few images of a run, with their perturbation and the layer's attribution."""

from pathlib import Path

import numpy as np

from ..attack_choice import IN_GREY_LEVELS
from ..attacks.layers import attribution_maps
from ..attacks.registry import make_attack
from ..checkpoints.catalogue import CheckpointError
from ..checkpoints.store import Store
from ..inputs.classes import class_name
from ..inputs.images import resize
from ..inputs.labels import Labels
from ..messages import InputError, warn
from ..models.names import is_public
from ..reports.layout import Example, Gallery
from ..runs.attacker import Attacker
from ..runs.sources import Sources
from ..session import Session
from .image_sets import ImageSet

_IMAGES = 4


def _attribution_maps(images: ImageSet, names: list[str], store: Store) -> dict[str, np.ndarray]:
    """Only where no user's file is needed to work them out."""
    run = images.run
    if not run.attack or run.attack.origin or not is_public((made_on := run.sources[0]).model):
        return {}
    options = {key: value for key, value in run.options.items() if key not in IN_GREY_LEVELS}
    if run.targeted or not (attack := make_attack(run.attack.method, options)).weighs_features:
        return {}
    session = Session(store.checkpoint_dir, store.weights, image_size=run.image_size)
    file = made_on.weights.path if made_on.weights.origin == "file" else None
    try:
        sources = Sources(session, session.sources([made_on.model], [made_on.layer], file))
    except (CheckpointError, InputError) as error:
        warn(f"the report has no attribution maps: {error}")
        return {}
    labels = Labels(images.attacked_labels, "the attack's") if images.attacked_labels else None
    found = Attacker(sources, session, len(names)).explain(
        attack, names, lambda name: images.read_clean(name, sources.size), labels
    )
    layer = sources.networks[0].layers[made_on.layer]
    maps = {name: attribution_maps(neurons[None], layer) for name, (neurons, _) in found.items()}
    return {name: each[0] for name, each in maps.items() if each is not None}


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
    examples = []
    for index, name in enumerate(names):
        clean, adversarial = images.clean[name].read(), images.adversarial[name].read()
        before, after = (
            class_name(predictions[index], score.classes, run.class_names, run.label_base or 0)
            for predictions in (score.clean_predictions, score.adversarial_predictions)
        )
        attribution = _overlay(clean, maps[name]) if name in maps else None
        examples.append(Example(name, before, after, clean, adversarial, attribution))
    return Gallery(
        f"The first images of {run.attack_name or Path(run.title).name}", examples, score.title
    )
