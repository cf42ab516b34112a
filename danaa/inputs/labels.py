"""Labels, and settling them against a model's clean predictions."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..messages import InputError, log, some, warn, whole_number
from .class_names import class_numbers, order_doubt
from .classes import highest_label, is_imagenet
from .sampling import spread
from .shifts import find_shift

DEVKIT_ORDER = (
    "ImageNet's devkit numbers the classes in another order than models do; "
    "use Kaggle's LOC_val_solution.csv, or a list of WordNet ids"
)
_SAMPLE, _TAIL = 16, 4  # A line too few or too many always shifts the last labels.
_LEAST_LEAD = 2  # One prediction can be off by one class through the model's own error.
_MIXED, _MANY_CLASSES = 3, 100  # Among so many classes, so many errors by one are no accident.
_OF_EACH_CLASS, _MOST_FOR_ORDER = 6, 120
_FEW_FOR_IMAGENET = 500  # Numbers that all lie below this may be of another set's classes.

Predictions = Mapping[str, int]


@dataclass(frozen=True)
class Labels:
    values: Mapping[str, int]
    origin: str
    base: int | None = None  # of the origin, once known
    counts_from_one: bool = False  # of `values`; `settle` makes it so
    given: bool = False  # named by the user, not found
    column: Sequence[int | None] = ()  # every label of the file, in its order and base
    rows: Mapping[str, int] = field(default_factory=dict)  # each image's place in `column`
    earlier_base: int | None = None  # what the attack settled on
    is_imagenet: bool = False
    is_tentative: bool = False  # may be no labels at all
    may_be_devkit: bool = False
    doubt: str | None = None
    by_wordnet_id: bool = False
    targets: Mapping[str, str] = field(default_factory=dict)  # the file's, as written
    class_names: Sequence[str] = ()  # of the user's own classes, in the model's order
    by_class_name: bool = False
    by_sorting: Labels | None = None  # the same folders, as Keras and torchvision number them

    @classmethod
    def named(
        cls, texts: Mapping[str, str], origin: str, stated: Sequence[str], known: Collection[str]
    ) -> Labels:
        """From each image's class name. The `known` names are sorted, unless others are stated."""
        names = stated or sorted({unicodedata.normalize("NFC", name) for name in known})
        numbers = class_numbers(set(texts.values()), names)
        if strange := dict.fromkeys(text for text in texts.values() if text not in numbers):
            raise InputError(
                f"{origin}: {some(map(repr, strange))} must each be one of the class names "
                f"({some(names, 10)})"
            )
        values = {image: numbers[text] for image, text in texts.items()}
        return cls(values, origin, 1, True, class_names=tuple(names), by_class_name=True)

    def fit_classes(self, classes: int) -> bool:
        return not self.class_names or len(self.class_names) == highest_label(classes)

    def require_classes(self, model: str, classes: int) -> None:
        if not self.fit_classes(classes):
            raise InputError(
                f"{model} has {highest_label(classes):,} classes, but there are "
                f"{len(self.class_names):,} for {self.origin} ({some(self.class_names, 10)}); "
                "list all of the model's classes, in its order, in a file for --class_names"
            )

    def for_classes(self, classes: int) -> Labels:
        """Folders named by WordNet id, as in Imagenette, may be a small model's own classes."""
        other = self.by_sorting
        is_own = self.is_imagenet and not is_imagenet(classes)
        return other if other and is_own and other.fit_classes(classes) else self

    def agreement(self, predicted: Predictions, base: int = 1) -> int:
        return sum(self.values[name] + 1 - base == top for name, top in predicted.items())

    def covering(self, names: Collection[str]) -> Labels | None:
        """These labels, if each of the images has one."""
        unlabelled = [name for name in names if name not in self.values]
        if unlabelled and self.is_tentative:
            say = log.info if self.by_class_name else warn
            say(f"{self.origin} are not taken for labels: {some(unlabelled)} lie outside them")
            return None
        if unlabelled:
            raise InputError(
                f"{self.origin}: no label for {some(unlabelled)}; add it (a line missing from "
                "a bare list shifts every later label), or pass another file or `none` as --labels"
            )
        return self

    def order_doubt(self, predicted: Predictions) -> str | None:
        if not (self.class_names and predicted):
            return None
        return order_doubt(self.origin, self.class_names, self.values, predicted)

    def refuse_shift(self, predicted: Predictions, bases: Sequence[int]) -> None:
        names = sorted(self.rows.keys() & predicted.keys(), key=self.rows.__getitem__)
        rows, tops = (np.array([each[name] for name in names]) for each in (self.rows, predicted))
        for base in bases:
            if found := find_shift(self.column, rows, tops - 1 + base):
                first, shift = names[found[0]], found[1]
                side, fault = ("above", "missing") if shift < 0 else ("below", "extra")
                raise InputError(
                    f"{self.origin} is shifted: from {first} on, or earlier, the clean predictions "
                    f"fit the label {abs(shift)} {side} each image's own; look for a line that is "
                    f"{fault} before there"
                )


def _counting_from_one(labels: Labels, base: int, classes: int) -> Labels:
    shift, highest = 0 if labels.counts_from_one else 1 - base, highest_label(classes)
    values = {name: value + shift for name, value in labels.values.items()}
    if wrong := [
        f"{name} ({value - 1 + base})"
        for name, value in values.items()
        if not 1 <= value <= highest
    ]:
        raise InputError(
            f"{labels.origin}: label out of range {base} to {highest - 1 + base} for {some(wrong)}"
        )
    return replace(labels, values=values, base=base, counts_from_one=True)


def _evidence_names(labels: Labels, used: Sequence[str], others: Sequence[str]) -> list[str]:
    """Images spread over those in use and the last of them, then others if those are few."""
    names = spread(used, _SAMPLE)
    names += sorted(used, key=labels.rows.__getitem__)[-_TAIL:] if labels.rows else []
    spare = [name for name in others if name in labels.values and name not in names]
    return list(dict.fromkeys(names + spread(spare, max(0, _SAMPLE - len(used)))))


def are_of_other_classes(
    labels: Labels, predict: Callable[[Sequence[str]], Predictions], used: Sequence[str]
) -> bool:
    """For an ImageNet model: whether the labels are a few low numbers that it never predicts."""
    if labels.class_names or labels.is_imagenet:
        return bool(labels.class_names)
    if len(used) < _TAIL or max(labels.values.values()) >= _FEW_FOR_IMAGENET:
        return False
    predicted = predict(spread(used, _SAMPLE))
    return max(labels.agreement(predicted, base) for base in (0, 1)) <= len(predicted) / 10


def _of_each_class(labels: Labels, used: Sequence[str], others: Sequence[str]) -> list[str]:
    taken, names = Counter[int](), []
    for name in dict.fromkeys([*used, *others]):
        if name in labels.values and taken[label := labels.values[name]] < _OF_EACH_CLASS:
            taken[label] += 1
            names.append(name)
    return names[:_MOST_FOR_ORDER]


def _settle_named(labels: Labels, predicted: Predictions, classes: int) -> Labels | None:
    agreeing, total = labels.agreement(predicted), len(predicted)
    evidence = f"of {total} clean predictions, {agreeing} agree"
    fits = agreeing >= total * max(0.25, 1.3 / classes)
    # An ImageNet model has its own order, so other folders than its classes are no fault.
    may_pass = labels.is_tentative and not fits
    doubt = None if may_pass and is_imagenet(classes) else labels.order_doubt(predicted)
    if may_pass:
        warn(f"{labels.origin} are not taken for labels: {evidence}; --class_names insists on them")
        return None
    if doubt := doubt or (labels.doubt if fits else evidence):
        warn(f"{labels.origin} may not belong to these images: {doubt}")
    log.info("Labels: %s, of %d classes (%s)", labels.origin, len(labels.class_names), evidence)
    return replace(labels, doubt=doubt, is_tentative=False)


def _sorted_fit_better(labels: Labels, predicted: Predictions, classes: int) -> bool:
    """Keras and torchvision put the folder 10 before the folder 2."""
    assert labels.by_sorting
    if not predicted.keys() <= labels.by_sorting.values.keys():
        return False
    as_numbers = max(labels.agreement(predicted, base) for base in (0, 1))
    return labels.by_sorting.agreement(predicted) >= as_numbers + is_imagenet(classes)


def settle(
    labels: Labels,
    stated_base: int | None,
    predict: Callable[[Sequence[str]], Predictions],
    classes: int,
    used: Sequence[str],
    others: Sequence[str] = (),
) -> Labels | None:
    """Return the labels counting from 1. A label off by one makes any attack look perfect.

    `others` are further originals that may be asked. None means that these were no labels.
    """
    whole_number("label_base", stated_base, 0, 1)
    if labels.is_tentative and not labels.fit_classes(classes):
        (log.info if is_imagenet(classes) else warn)(
            f"{labels.origin}: not taken for the model's labels, with {len(labels.class_names)} "
            f"classes to its {highest_label(classes)}; --class_names can list all of a model's"
        )
        return None
    labels.require_classes("the model", classes)
    if labels.by_class_name:
        return _settle_named(labels, predict(_of_each_class(labels, used, others)), classes)
    if (other := labels.by_sorting) and labels.is_tentative and other.fit_classes(classes):
        predicted = predict(_of_each_class(labels, used, others))
        if _sorted_fit_better(labels, predicted, classes):
            return _settle_named(other, predicted, classes)
    predicted = predict(_evidence_names(labels, used, others))
    is_known = labels.counts_from_one
    agreeing = [labels.agreement(predicted, base) for base in (0, 1)]
    best = 1 if is_known else int(agreeing[1] >= agreeing[0])
    likeliest = [base for base in (0, 1) if agreeing[base] == max(agreeing)]
    labels.refuse_shift(predicted, [labels.base or 0] if is_known else likeliest)
    evidence = f"of {len(predicted)} clean predictions, {agreeing[1]} agree" + (
        "" if is_known else f" with base 1 and {agreeing[0]} with base 0"
    )
    fits = agreeing[best] >= max(1, len(predicted) / 4, 3 * agreeing[1 - best])
    is_clear = fits and agreeing[best] - agreeing[1 - best] >= _LEAST_LEAD
    if is_known:
        if stated_base not in (None, labels.base):
            warn(f"--label_base is ignored for {labels.origin}, whose base is known")
        base = labels.base
    elif is_clear and stated_base not in (None, best):
        raise InputError(f"--label_base {stated_base} does not fit {labels.origin}: {evidence}")
    elif labels.may_be_devkit and not fits:
        raise InputError(f"{labels.origin} does not fit the images: {evidence}. {DEVKIT_ORDER}")
    else:
        base = best if is_clear else labels.earlier_base if stated_base is None else stated_base
    if base is None and labels.is_tentative:
        warn(f"{labels.origin} are not taken for labels: {evidence}; --label_base insists on them")
        return None
    if base is None:
        raise InputError(
            f"cannot tell the base of {labels.origin}, 0 or 1: {evidence}; "
            "check the labels and their class order, or state --label_base"
        )
    doubt = labels.doubt if fits and (is_known or base == best) else evidence
    if not is_known and classes >= _MANY_CLASSES and min(agreeing) >= _MIXED:
        doubt = f"they may mix both bases: {evidence}"
    if doubt:
        warn(f"{labels.origin} may not belong to these images: {doubt}")
    log.info("Labels: %s, base %d (%s)", labels.origin, base, evidence)
    return replace(_counting_from_one(labels, base, classes), doubt=doubt)
