"""Scoring arrays: the API's `verify`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import runtime
from ..attacks.settings import checked
from ..budgets import checked_budget
from ..checkpoints.store import Preference
from ..generation.arrays import Adversarial, Range
from ..generation.sources import (
    keras_weights_record,
    listed,
)
from ..inputs.arrays import Images, checked_images, checked_labels, checked_names
from ..inputs.classes import is_imagenet
from ..inputs.images import resize
from ..inputs.labels import Labels
from ..messages import InputError, whole_number
from ..records.manifest import Making
from ..records.versions import plain, typed
from .choosing import choose_targets, choose_weights
from .defenses import Defense
from .image_sets import ImageSet, new_run
from .own_targets import FunctionTarget, TensorFlowTarget
from .scoring import evaluate, warn_of_caveats
from .targets import Target


def _target(model: Any, input_range: Range | None) -> str | Target:
    if isinstance(model, str):
        return model
    if "keras" in sys.modules and isinstance(model, sys.modules["keras"].Model):
        if not input_range:
            raise InputError(
                "declare the Keras model's input_range: (0, 255), (0, 1) or (-1, 1), say"
            )
        target = TensorFlowTarget(model.name, model, input_range)
        target.weights.fingerprint = keras_weights_record(model).fingerprint
        return target
    if not callable(model):
        raise InputError(
            f"a target is a name, a Keras model or a function, not {type(model).__name__}"
        )
    return FunctionTarget(getattr(model, "__name__", type(model).__name__), model)


def verify(
    adversarial: Adversarial | Images,
    clean: Images | None = None,
    labels: Any = None,
    *,
    models: Any = None,
    input_range: Range | None = None,
    label_base: int | None = None,
    defense: str | Sequence[str] = (),
    seed: int = 0,
    max_epsilon: float | None = None,
    batch_size: int | None = None,
    checkpoint_dir: str | Path | None = None,
    weights: Preference = "auto",
) -> Any:
    """Score `attack`'s result, or adversarial images beside their clean ones.

    `models` holds names as in `--models`, Keras models with their `input_range`, and functions of
    uint8 batches. Returns the scores by model, with ` + DEFENSE` added for a defended one.
    """
    whole_number("batch_size", batch_size, 1, runtime.MAX_BATCH)
    whole_number("label_base", label_base, 0, 1)
    making, names, known = None, None, None
    if isinstance(adversarial, Adversarial):
        making, names = typed(adversarial.record, Making), adversarial.names
        if adversarial.labels is not None:
            known = Labels(
                dict(zip(names, adversarial.labels.tolist(), strict=True)),
                "the attack's labels",
                1,
                counts_from_one=True,
                is_imagenet=is_imagenet(making.sources[0].classes or 0),
            )
        clean = adversarial.clean if clean is None else clean
        adversarial = adversarial.images
    after, before = checked_images(adversarial, "adversarial"), checked_images(clean, "clean")
    if len(after) != len(before):
        raise InputError(f"there are {len(after)} adversarial images and {len(before)} clean ones")
    keys = names or checked_names(None, len(after))
    position = {name: index for index, name in enumerate(keys)}
    budget = None if max_epsilon is None else checked_budget(max_epsilon)
    run = new_run("the images", keys, budget, making)
    images = ImageSet(
        run,
        lambda name: after[position[name]],
        lambda name, size: resize(before[position[name]], size),
        checked_labels(labels, keys) or known,
        dict(known.values) if known else {},
    )
    chosen = models if isinstance(models, list | tuple) else [models]
    given = None if models is None else [_target(model, input_range) for model in chosen]
    if input_range and not any(isinstance(target, TensorFlowTarget) for target in given or []):
        raise InputError(
            "input_range is for Keras 3 models only; a function gets uint8 and scales it itself"
        )
    store, files = choose_weights(run.sources, checkpoint_dir, weights)
    targets, _ = choose_targets(given, store, files, [source.model for source in run.sources])
    defenses = [Defense.parse(text, int(checked("seed", seed))) for text in listed(defense)]
    results = evaluate(
        [images], targets, defenses, store, label_base=label_base, batch_size=batch_size
    )
    warn_of_caveats(results)
    return {
        " + ".join(filter(None, [score.model, score.defense])): plain(score)
        | {"weights": plain(results.weights[score.model]), "perturbation": plain(run.perturbation)}
        for score in run.scores
    }
