"""Scoring sets of images on targets, one model in memory at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from scipy import stats

from .. import runtime
from ..checkpoints.catalogue import MODELS
from ..inputs.classes import highest_label, is_imagenet
from ..inputs.images import DamagedImageError
from ..inputs.labels import Labels, settle
from ..inputs.sampling import spread
from ..inputs.target_classes import stated_targets
from ..messages import InputError, log, warn
from ..models.model import Model, check_classes, refuse_copies
from ..records.audit import Audit
from ..records.caveats import assess, merged
from ..records.manifest import Flips, Source
from ..records.results import Caveat, Results, Run, Score
from ..session import Session
from ..storage import now, versions
from .defenses import Defense
from .image_sets import ImageSet, measure
from .predictor import Predictor
from .rates import by_class, share
from .verdicts import add_verdicts
from .white_box import WhiteBoxes

_FEW_IMAGES = 200  # with more, the labels are checked on a sample before the long work
_CHANCE = 1e-3
_STATED_NOT_SUSPECT = ("no_labels", "originals_resized", "unknown_source")


def check_targets(targets: Sequence[Model], sources: Sequence[Source] = ()) -> None:
    """Fetch and validate every target's weights before any long work."""
    for target in targets:
        target.check()
    named = {target.name: target.weights.fingerprint for target in targets if target.name in MODELS}
    refuse_copies(named)
    for source in (source for source in sources if source.model in MODELS):
        refuse_copies(named | {source.model: source.weights.fingerprint})


def _clean_predictions(images: ImageSet, judge: Predictor, names: Sequence[str]) -> dict[str, int]:
    pictures = []
    for name in names:
        with suppress(DamagedImageError):
            pictures.append(images.clean_picture(name))
    labels = judge.predict(pictures, Defense())
    return {picture.name: label for picture, label in zip(pictures, labels, strict=True)}


def _record_labels(images: ImageSet, labels: Labels, predicted: Mapping[str, int]) -> None:
    labels.refuse_shift(predicted, [labels.base or 0])
    run, attacked = images.run, images.attacked_labels
    run.labels = [labels.values[name] for name in run.images]
    run.label_origin, run.label_base = labels.origin, labels.base
    run.label_doubt = labels.order_doubt(predicted) or labels.doubt
    run.class_names = list(labels.class_names) or None
    run.classes_in_input = len(set(labels.values.values()))
    run.changed_labels = [
        name
        for name in run.images
        if attacked.get(name, labels.values[name]) != labels.values[name]
    ]


def _record_targets(images: ImageSet, label_base: int | None, classes: int) -> None:
    """A run is scored on the classes that it aimed at, whatever its label file says now."""
    run, targets = images.run, images.attacked_targets
    if not targets or images.target_class is not None:
        stated = stated_targets(images.target_class, images.labels, label_base, run.images, classes)
        if not stated:
            raise InputError(
                f"{run.title} has no target classes; give --target_class, or --labels with the "
                "column targeted_label"
            )
        if any(targets.get(name, each) != each for name, each in stated.classes.items()):
            raise InputError(f"{run.title} aimed at other classes than --target_class")
        targets, run.target_origin = dict(stated.classes), stated.origin
    elif Path(run.target_origin or "").is_absolute():
        run.target_origin = f"the manifest's copy of {run.target_origin}"
    run.targets = [targets[name] for name in run.images]
    if len(run.on_target_already) == len(run.images):
        raise InputError(f"{run.title}: every image's target class is its true class")


def _suit_classes(images: ImageSet, classes: int) -> None:
    if images.labels and (own := images.labels.for_classes(classes)) is not images.labels:
        images.labels, images.attacked_labels = own, {}  # The attack had ImageNet's numbers.


def _settle_labels(sets: Sequence[ImageSet], judge: Predictor, label_base: int | None) -> None:
    settled: list[tuple[object, Labels | None]] = []  # equal sets share the outcome
    for images in sets:
        names, predict = images.run.images, partial(_clean_predictions, images, judge)
        if labels := images.labels:
            if len(names) <= _FEW_IMAGES:
                predict(names)  # needed anyway, and whole batches waste nothing
            key = labels, names, images.run.ori_path
            if all(key != earlier for earlier, _ in settled):
                classes, others = judge.target.classes, list(images.original_files)
                settled.append((key, settle(labels, label_base, predict, classes, names, others)))
            images.labels = next(outcome for earlier, outcome in settled if earlier == key)
        if images.labels:
            _record_labels(images, images.labels, predict(names))
        if images.run.targeted:
            _record_targets(images, label_base, judge.target.classes)


def _score(
    images: ImageSet, predictor: Predictor, defense: Defense, white_box: bool | None
) -> Score:
    run, target = images.run, predictor.target
    if images.labels:
        images.labels.require_classes(target.name, target.classes)
    if max([0, *(run.labels or []), *(run.targets or [])]) > highest_label(target.classes):
        raise InputError(
            f"{target.name} has {target.classes} classes, too few for these labels; "
            "pass its own with --labels"
        )
    before, after = (
        [each[name] for name in run.images] for each in (images.clean, images.adversarial)
    )
    clean, adversarial = (np.array(predictor.predict(each, defense)) for each in (before, after))
    flip_rate = share(clean != adversarial)
    assert flip_rate
    score = Score(
        target.name,
        target.title,
        defense.name,
        bool(white_box),
        target.classes,
        clean_accuracy=None,
        success_rate=None,
        flip_rate=flip_rate,
        success_on_correct=None,
        clean_predictions=clean.tolist(),
        adversarial_predictions=adversarial.tolist(),
    )
    succeeded, correct = np.array([*run.succeeded(score).values()]), clean == run.labels
    score.clean_accuracy = share(correct) if run.labels else None
    if run.targeted:
        score.targeted_success_rate = share(succeeded)
    elif run.labels:
        score.success_rate, score.success_on_correct = share(succeeded), share(succeeded[correct])
    if run.labels and (run.class_names or not is_imagenet(target.classes)):
        first = run.label_base or 0
        outcomes = correct, adversarial == run.labels
        score.by_class = by_class(run.labels, outcomes, target.classes, run.class_names, first)
    if not (target.is_repeatable and defense.is_repeatable(before[0].read())):
        order = [*range(0, len(before), 2), *range(1, len(before), 2)]
        again = predictor.predict([before[place] for place in order], defense, trial=1)
        score.self_disagreement = Flips(int(np.sum(again != clean[order])), len(order))
    if white_box is None:
        text = (
            f"{target.title} may be white-box unmarked: its scores are too coarse to compare with "
            "the source's, or the source's weights are gone"
        )
        score.caveats.append(Caveat("unknown_source", text))
    return score


def _is_off_by_one(gaps: Counter[int], classes: int) -> bool:
    """Whether most predictions lie one class to the same side, and not by chance."""
    off, total = max(gaps[-1], gaps[1]), gaps.total()
    is_chance = stats.binom.sf(off - 1, total, 1 / classes) > _CHANCE
    return off >= max(2, 3 * gaps[0], total / 2) and not is_chance


def _refuse_other_base(run: Run, judge: Model) -> None:
    """A model of unknown class order settled the base, so it may be the one that is off by one."""
    for score in run.scores if run.labels else []:
        gaps = Counter(np.subtract(score.clean_predictions, run.labels or []).tolist())
        if score.model != judge.name and not score.defense and _is_off_by_one(gaps, score.classes):
            raise InputError(
                f"{judge.name} and {score.model} disagree by one class on the base of "
                f"{run.label_origin}; check how each numbers its classes"
            )


def _refuse_targets_off_by_one(run: Run) -> None:
    """Stated target classes in the wrong base would pass for an attack that never succeeds."""
    gaps = Counter(
        after - target
        for score in run.scores
        for before, after, target in zip(
            score.clean_predictions, score.adversarial_predictions, run.targets or [], strict=True
        )
        if before != after
    )
    if _is_off_by_one(gaps, run.scores[0].classes):
        raise InputError(
            f"{run.title}: the changed predictions fit the classes next to the target classes "
            f"({run.target_origin}); count those from 0 or 1 as the labels do"
        )


def evaluate(
    sets: Sequence[ImageSet],
    targets: Sequence[Model],
    defenses: Sequence[Defense],
    session: Session,
    label_base: int | None = None,
    kept_in: Path | None = None,
) -> Results:
    runs = [images.run for images in sets]
    most = max(len(run.images) for run in runs)
    device = session.start(most)
    check_targets(targets, [source for run in runs for source in run.sources])
    for images in sets:
        measure(images)
    batch_size = min(session.batch_size(most), most)
    predictor_of = partial(Predictor, device=device, batch_size=batch_size, kept_in=kept_in)
    white_boxes = WhiteBoxes(session.store, predictor_of)
    # The labels are settled by the first, so a model whose class order is known goes first.
    predictors = [predictor_of(each) for each in sorted(targets, key=lambda t: not t.is_standard)]
    samples = [sets[0].clean[name].read() for name in spread(runs[0].images, 4)]
    with runtime.exact_float32():
        for predictor in predictors[::-1]:
            predictor.try_out(samples)
            if predictor is not predictors[0]:
                predictor.unload()
        for images in sets:
            _suit_classes(images, predictors[0].target.classes)
        if given := [each.labels for each in sets if each.labels and not each.labels.is_tentative]:
            classes = {target.name: target.classes for target in targets}
            for labels, target in product(given, targets):
                labels.require_classes(target.name, target.classes)
            check_classes(classes, any(labels.is_imagenet for labels in given))
        for predictor in predictors:
            target = predictor.target
            log.info(
                "Scoring on %s; weights: %s %s",
                target.name,
                target.weights.origin,
                target.weights.path,
            )
            if predictor is predictors[0]:
                _settle_labels(sets, predictor, label_base)
            for defense in dict.fromkeys([Defense(), *defenses]):
                for images in sets:
                    white_box = white_boxes.holds(predictor, images.run)
                    images.run.scores.append(_score(images, predictor, defense, white_box))
            predictor.unload()
    order = [target.name for target in targets]
    for images, run in zip(sets, runs, strict=True):
        if run.targeted and not images.attacked_targets:
            _refuse_targets_off_by_one(run)
        if not (judge := predictors[0].target).is_standard and len(targets) > 1:
            _refuse_other_base(run, judge)
        run.scores.sort(key=lambda score: order.index(score.model))
        run.sources = [replace(source, probe=None) for source in run.sources]
        assess(run)
    weights = {target.name: target.weights for target in targets}
    results = Results(
        now(), device.name, versions(), weights, [each.record for each in defenses], runs
    )
    add_verdicts(results, sets)
    return results


def warn_of_caveats(record: Results | Audit, only_void: bool = False) -> None:
    if isinstance(record, Audit):
        damaged = [record.damaged]
        caveats = {each.full_title: each.caveats for each in record.verdicts}.items()
    else:
        damaged = [run.damaged for run in record.runs]
        caveats = {run.title: merged(run.scores) for run in record.runs}.items()
    for reason in (reason for each in damaged for reason in each.values()):
        warn(f"left out: {reason}")
    for title, caveat in ((title, each) for title, found in caveats for each in found):
        if caveat.void or not (only_void or caveat.kind in _STATED_NOT_SUSPECT):
            warn(f"{title}: {caveat}")
