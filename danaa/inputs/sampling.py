"""Choosing some of a set's images so that they stand for all of it."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise

_GOLDEN = (5**0.5 - 1) / 2  # Its multiples fall evenly over [0, 1), however few are taken.


def spread(names: Sequence[str], count: int) -> list[str]:
    count = min(count, len(names))
    return [names[index * len(names) // count] for index in range(count)]


def _is_grouped(groups: Sequence[Hashable]) -> bool:
    """Whether neighbours share a group clearly more often than after a shuffle."""
    changes = sum(first != second for first, second in pairwise(groups))
    counts = Counter(groups).values()
    after_shuffle = len(groups) - sum(count**2 for count in counts) / len(groups)
    is_in_blocks = changes == len(counts) - 1 and max(counts) > 1
    return is_in_blocks or changes < 0.7 * after_shuffle


def _ascends(labels: Sequence[int]) -> bool:
    """A set with one image of each class can be in class order too."""
    return len(labels) >= 8 and sum(a > b for a, b in pairwise(labels)) <= len(labels) / 20


def _groups(names: Sequence[str], labels: Mapping[str, int]) -> Mapping[str, Hashable] | None:
    """Each image's class, or what stands for it, if the images are in its order."""
    values = [labels[name] for name in names if name in labels]
    if values and (_is_grouped(values) or _ascends(values)):
        return {name: labels[name] for name in names if name in labels}
    folders = {name: name.rpartition("/")[0] for name in names}
    if len(set(folders.values())) > 1:
        return folders
    prefixes = {name: re.sub("[0-9]+$", "", name) for name in names}
    return prefixes if not values and _is_grouped(list(prefixes.values())) else None


def fair_order(names: Sequence[str], labels: Mapping[str, int]) -> list[str]:
    """An order whose first N are a fair sample for any N. A shuffled set keeps its own."""
    if not (groups := _groups(names, labels)):
        return list(names)
    members = defaultdict(list)
    for name, group in groups.items():
        members[group].append(name)
    turns = {
        name: (rank / len(group), index * _GOLDEN % 1)
        for index, group in enumerate(members.values())
        for rank, name in enumerate(group)
    }
    return sorted(names, key=lambda name: turns.get(name, (1, 0)))
