"""The classes that a targeted attack aims at. Like labels, they count from 1."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from ..attacks.draws import image_keys
from ..messages import InputError, log, some
from .class_names import class_numbers
from .classes import class_name, highest_label, is_imagenet, wordnet_labels
from .label_files import label_value
from .labels import Labels


@dataclass(frozen=True)
class TargetClasses:
    origin: str
    classes: Mapping[str, int]  # the targets, or else the classes that a draw avoids
    draw_among: int = 0

    def for_seed(self, seed: int) -> Labels:
        if not self.draw_among:
            return Labels(self.classes, self.origin)
        keys = image_keys(seed, (f"target/{name.rpartition('/')[2]}" for name in self.classes))
        drawn = {
            name: (own + int(key) % (self.draw_among - 1)) % self.draw_among + 1
            for (name, own), key in zip(self.classes.items(), keys[:, 0], strict=True)
        }
        return Labels(drawn, self.origin)


def _by_name(text: str, where: str, classes: int) -> int:
    labels = range(1, highest_label(classes) + 1) if is_imagenet(classes) else ()
    names = {label: class_name(label).casefold() for label in labels}
    if len(found := [label for label in names if names[label] == text.casefold()]) == 1:
        return found[0]
    if found:
        ids = [key for key, label in wordnet_labels().items() if label in found]
        raise InputError(f"{where}: two classes are called {text}; write {' or '.join(ids)}")
    nearest = get_close_matches(text.casefold(), names.values())
    raise InputError(
        f"{where}: the target class {text!r} is no number, WordNet id or name of a class"
        + f"; nearest: {', '.join(nearest)}" * bool(nearest)
    )


def _class(text: str, where: str, base: int | None, classes: int, own: Sequence[str]) -> int:
    if found := class_numbers([text], own):
        return found[text]
    if own and label_value(text) is None:
        raise InputError(f"{where}: the target class {text!r} is none of {some(own, 10)}")
    if (value := label_value(text)) is None:
        return _by_name(text, where, classes)
    if text.lower() in wordnet_labels():
        return value if is_imagenet(classes) else _by_name(text, where, classes)
    if base is None:
        raise InputError(
            f"{where}: no numbered labels show whether the target class {text} counts from 0 or "
            "1; state --label_base, or give the class's name or WordNet id"
        )
    highest = highest_label(classes)
    if not 1 <= value + 1 - base <= highest:
        raise InputError(
            f"{where}: the target class {text} is not from {base} to {highest - 1 + base}"
        )
    return value + 1 - base


def stated_targets(
    given: Any, labels: Labels | None, label_base: int | None, names: Sequence[str], classes: int
) -> TargetClasses | None:
    """From one class, a list with one for each image, or the settled labels' file."""
    is_numbered = labels and (labels.column or labels.is_tentative) and not labels.by_wordnet_id
    base = labels.base if labels and is_numbered else label_base
    own = labels.class_names if labels else ()
    if np.ndim(given):
        if np.shape(given) != (len(names),):
            raise InputError(f"target_class must be one class, or {len(names)}: one for each image")
        found = (_class(str(each), "target_class", base, classes, own) for each in given)
        return TargetClasses("the list of target classes", dict(zip(names, found, strict=True)))
    if given is not None:
        one = _class(str(given).strip(), "--target_class", base, classes, own)
        origin = f"--target_class {given}" + f" ({class_name(one, classes, own)})" * bool(
            own or is_imagenet(classes)
        )
        return TargetClasses(origin, dict.fromkeys(names, one))
    if not (labels and labels.targets):
        return None
    if lacking := [name for name in names if not labels.targets.get(name)]:
        raise InputError(f"{labels.origin}: no target class for {some(lacking)}")
    listed = {
        name: _class(labels.targets[name], f"{labels.origin}, {name}", base, classes, own)
        for name in names
    }
    return TargetClasses(labels.origin, listed)


def choose_target_classes(
    given: Any,
    labels: Labels | None,
    label_base: int | None,
    names: Sequence[str],
    classes: int,
    predict: Callable[[Sequence[str]], Mapping[str, int]],
) -> TargetClasses:
    """Those that are stated, or else a draw among the classes other than each image's own."""
    found = stated_targets(given, labels, label_base, names, classes)
    if not found:
        own = {name: labels.values[name] for name in names} if labels else predict(names)
        found = TargetClasses("a seeded draw", own, highest_label(classes))
    log.info("Target classes: %s", found.origin)
    return found
