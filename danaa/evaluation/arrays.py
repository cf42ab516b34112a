"""Scoring arrays: the API's `verify`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..checkpoints.store import Preference
from ..inputs.arrays import Images, checked_images, checked_labels, checked_names
from ..inputs.class_names import ClassNames, stated_names
from ..inputs.classes import is_imagenet
from ..inputs.images import resize
from ..inputs.labels import Labels
from ..messages import InputError
from ..models.model import Range
from ..records.manifest import Making
from ..records.versions import plain, typed
from ..runs.arrays import Adversarial
from ..session import ImageSize, Session
from .choosing import choose_targets, follow_attacks
from .defenses import parse_defenses
from .image_sets import ImageSet, Stated, new_run
from .scoring import evaluate, warn_of_caveats


def verify(
    adversarial: Adversarial | Images,
    clean: Images | None = None,
    labels: Any = None,
    *,
    models: Any = None,
    input_range: Range | None = None,
    label_base: int | None = None,
    class_names: ClassNames = None,
    defense: str | Sequence[str] = (),
    seed: int = 0,
    max_epsilon: float | None = None,
    norm: str | None = None,
    target_class: Any = None,
    batch_size: int | None = None,
    image_size: ImageSize = None,
    checkpoint_dir: str | Path | None = None,
    weights: Preference = "auto",
) -> Any:
    """Score `attack`'s result, or adversarial images beside their clean ones.

    `models` holds names as in `--models`, Keras or PyTorch models with their `input_range`, and
    functions of uint8 batches. Returns the scores by model, plus ` + DEFENSE` if it is defended.
    """
    session = Session(checkpoint_dir, weights, batch_size, image_size, input_range=input_range)
    making, names, known, aimed_at = None, None, None, {}
    if isinstance(adversarial, Adversarial):
        making, names = typed(adversarial.record, Making), adversarial.names
        if adversarial.labels is not None:
            known = Labels(
                dict(zip(names, adversarial.labels.tolist(), strict=True)),
                "the attack's labels",
                1,
                counts_from_one=True,
                is_imagenet=is_imagenet(making.sources[0].classes or 0),
                class_names=stated_names(class_names),
            )
        if adversarial.targets is not None:
            aimed_at = dict(zip(names, adversarial.targets.tolist(), strict=True))
        clean = adversarial.clean if clean is None else clean
        adversarial = adversarial.images
    after, before = checked_images(adversarial, "adversarial"), checked_images(clean, "clean")
    if len(after) != len(before):
        raise InputError(f"there are {len(after)} adversarial images and {len(before)} clean ones")
    keys = names or checked_names(None, len(after))
    position = {name: index for index, name in enumerate(keys)}
    run = new_run("the images", keys, Stated(max_epsilon, norm, False, target_class), making)
    images = ImageSet(
        run,
        lambda name: after[position[name]],
        lambda name, size: resize(before[position[name]], size),
        checked_labels(labels, keys, class_names) or known,
        dict(known.values) if known else {},
        aimed_at,
        target_class,
    )
    session.check_range_is_used(models)
    targets, _ = choose_targets(models, session, follow_attacks(session, [run]), [run])
    results = evaluate([images], targets, parse_defenses(defense, seed), session, label_base)
    warn_of_caveats(results)
    return {
        " + ".join(filter(None, [score.model, score.defense])): plain(score)
        | {"weights": plain(results.weights[score.model]), "perturbation": plain(run.perturbation)}
        for score in run.scores
    }
