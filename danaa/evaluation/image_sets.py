"""Clean and adversarial images, paired by name, and how far apart they are."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ..attack_choice import checked_budget, threat_of
from ..attacks.threat import L2, LInfinity, Threat
from ..defaults import MAX_EPSILON
from ..inputs.images import DamagedImageError, Size, pixel_digest
from ..inputs.labels import Labels
from ..inputs.preparations import Preparation, best_fit
from ..inputs.sampling import spread
from ..messages import InputError, log, progress, some
from ..parallel import stream
from ..records.caveats import TRUNCATION
from ..records.manifest import Making
from ..records.results import Perturbation, Run
from ..records.settings import other_settings

_SSIM_WINDOW = 11
_PAIRS_FOR_RESIZING = 12


class Picture(NamedTuple):
    """An image that can be told from others without reading it again."""

    name: str
    size: Size
    digest: str
    read: Callable[[], np.ndarray]


@dataclass(frozen=True)
class Stated:
    """What the user says of the images. A run's own record fills in the rest."""

    max_epsilon: Any = None
    norm: str | None = None
    targeted: bool = False
    target_class: Any = None
    class_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.max_epsilon is not None:  # No norm takes a wider range than this one.
            checked_budget(self.max_epsilon, Threat(norm="l2"))


def new_run(title: str, names: list[str], stated: Stated, making: Making | None) -> Run:
    threat = threat_of(stated.targeted, stated.target_class, stated.norm or "linf")
    budget = MAX_EPSILON if threat.norm == "linf" else None
    if making:
        own = making.attack.threat
        if threat.targeted and not own.targeted:
            raise InputError(f"{title} was not targeted; leave out --targeted and --target_class")
        if stated.norm not in (None, own.norm):
            raise InputError(f"{title} was made under --norm {own.norm}, not {stated.norm}")
        threat, budget = own, making.attack.options["max_epsilon"]
    if stated.max_epsilon is not None:
        budget = checked_budget(stated.max_epsilon, threat)
    if budget is None:
        raise InputError(f"--norm {threat.norm} needs --max_epsilon for {title}")
    run = Run(title, names, Perturbation(budget=budget, norm=threat.norm), targeted=threat.targeted)
    if making:
        run.attack, run.precision, run.image_size = (
            making.attack,
            making.precision,
            making.image_size,
        )
        run.sources, run.source_flips, run.cost = making.sources, making.source_flips, making.cost
        run.other_settings, run.target_origin = other_settings(run), making.target_origin
    return run


@dataclass
class ImageSet:
    """One attack's images, from a folder or from arrays. Scoring fills in its `run`."""

    run: Run
    read_adversarial: Callable[[str], np.ndarray]
    read_original: Callable[[str, Size | None], np.ndarray]  # None keeps its own size.
    labels: Labels | None
    attacked_labels: dict[str, int] = field(default_factory=dict)
    attacked_targets: dict[str, int] = field(default_factory=dict)
    target_class: Any = None  # as the user states it
    original_files: dict[str, Path] = field(default_factory=dict)  # paired or not
    original_hashes: dict[str, str | None] = field(default_factory=dict)
    is_own_output: Callable[[str, np.ndarray, np.ndarray], bool] = lambda *_: True
    # Set by `measure`:
    preparation: Preparation | None = None
    clean: dict[str, Picture] = field(default_factory=dict)
    adversarial: dict[str, Picture] = field(default_factory=dict)

    def read_clean(self, name: str, size: Size) -> np.ndarray:
        if not self.preparation:
            return self.read_original(name, size)
        original = self.read_original(name, None)
        twin = self.read_adversarial(name) if name in self.adversarial else None
        return original if original.shape[:2] == size else self.preparation(original, size, twin)

    def clean_picture(self, name: str) -> Picture:
        """Also of an original that has no adversarial version."""
        if name in self.clean:
            return self.clean[name]
        size = next(iter(self.clean.values())).size
        pixels = self.read_clean(name, size)
        return Picture(name, size, pixel_digest(pixels), lambda: pixels)


@cache
def _ssim_program() -> Any:
    import tensorflow as tf

    image = tf.TensorSpec([None, None, 3], tf.uint8)

    def ssim(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        return tf.image.ssim(tf.cast(first, tf.float32), tf.cast(second, tf.float32), 255)

    return tf.function(ssim, autograph=False).get_concrete_function(image, image)


def _settle_resizing(images: ImageSet) -> None:
    """Another tool's budget holds against its own resized originals, so find out how it resized."""
    run, resized = images.run, []

    def read(name: str) -> tuple[np.ndarray, np.ndarray]:
        return images.read_original(name, None), images.read_adversarial(name)

    for name in spread(run.images, _PAIRS_FOR_RESIZING):
        with suppress(DamagedImageError):
            original, adversarial = read(name)
            resized += [name] * (original.shape != adversarial.shape)
    if not resized:
        return
    images.preparation, largest = best_fit(resized, read)
    if largest > (run.perturbation.budget or 0) + TRUNCATION:
        raise InputError(
            f"the images of {run.title} have another size than their originals, and no usual "
            f"resizing brings them within the budget (the nearest leaves {largest:g}: "
            f"{images.preparation}); give the tool's own resized inputs as --ori_path, or its "
            "--max_epsilon"
        )
    run.preparation = str(images.preparation)
    log.info("%s: the originals are resized as fits best: %s", run.title, run.preparation)


def measure(images: ImageSet) -> None:
    """Read every pair once. Drop the damaged and replaced ones, and record the perturbation."""
    run, ssim, damaged = images.run, _ssim_program(), {}
    if not run.attack:
        _settle_resizing(images)

    def compare(name: str) -> tuple[float, ...] | None:
        try:
            adversarial = images.read_adversarial(name)
            size = adversarial.shape[0], adversarial.shape[1]
            images.adversarial[name] = Picture(
                name, size, pixel_digest(adversarial), lambda: images.read_adversarial(name)
            )
            clean = images.read_clean(name, size)
        except DamagedImageError as error:
            damaged[name] = str(error)
            return None
        if not images.is_own_output(name, adversarial, clean):
            return None
        images.clean[name] = Picture(
            name, size, pixel_digest(clean), lambda: images.read_clean(name, size)
        )
        change = adversarial.astype(np.float32) - clean
        similarity = float(ssim(clean, adversarial)) if min(size) >= _SSIM_WINDOW else np.nan
        distances = (float(budget.distance(adversarial, clean)) for budget in (LInfinity(), L2()))
        return *distances, float(np.mean(change**2)), similarity

    measured = []
    with progress("Perturbation", len(run.images), keep=False) as bar:
        for figures in stream(compare, run.images):
            measured += [figures] if figures else []
            bar.update()
    run.damaged = {name: damaged[name] for name in run.images if name in damaged}
    run.replaced = [name for name in run.images if name not in images.clean and name not in damaged]
    run.images = [name for name in run.images if name in images.clean]
    if not run.images and run.replaced:
        raise InputError(
            f"{run.title} no longer holds the images that its run made ({some(run.replaced)} were "
            "replaced); attack again, or score a copy without manifest.json, with --ori_path"
        )
    if not run.images:
        raise InputError(
            f"{run.title} holds no readable pair of images: {some(damaged.values(), 2)}"
        )

    largest, lengths, square_errors, similarities = np.array(measured).T
    changed = square_errors[square_errors > 0]  # an unchanged image has no finite PSNR
    by_name = dict(zip(run.images, largest if run.threat.norm == "linf" else lengths, strict=True))
    limit = np.inf if run.perturbation.budget is None else run.perturbation.budget
    run.perturbation = replace(
        run.perturbation,
        largest=int(largest.max()),
        largest_l2=float(lengths.max()),
        over_budget=[name for name, change in by_name.items() if change > limit],
        unchanged=[name for name, change in by_name.items() if change == 0],
        psnr=float(np.mean(10 * np.log10(255**2 / changed))) if len(changed) else None,
        ssim=None if np.isnan(similarities).any() else float(similarities.mean()),
    )
