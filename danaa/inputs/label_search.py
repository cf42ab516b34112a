"""Which labels belong to a folder of images."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..messages import InputError, log, some
from .class_names import class_numbers, refuse_lookalikes
from .classes import wordnet_labels
from .images import BUNDLED_PHOTOS
from .label_files import LabelFile, label_value, parse_label, read_label_file
from .labels import DEVKIT_ORDER, Labels
from .tables import MAX_TABLE_BYTES, NotTableError

NO_LABELS = "none"
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl")
_DEVKIT_FILE = re.compile("ILSVRC.*validation_ground_truth", re.IGNORECASE)
_NOT_THE_TRUTH = re.compile(
    "pred|target|guess|pseudo|submission|result|output|infer|top.?[15]", re.IGNORECASE
)
_THE_TRUTH = re.compile("label|truth|class|annot|meta|^(gt|val|test|train|dev)", re.IGNORECASE)


def _are_all_named(texts: Collection[str], class_names: Sequence[str]) -> bool:
    return bool(class_names) and len(class_numbers(texts, class_names)) == len(set(texts))


def _from_file(path: Path, file: LabelFile, class_names: Sequence[str]) -> Labels:
    texts = {name: entry.label for name, entry in file.entries.items() if entry.label}
    if file.names_classes or _are_all_named(texts.values(), class_names):
        known = [entry.label for entry in file.column if entry.label]
        if not class_names:
            refuse_lookalikes(str(path), known)
        named = Labels.named(texts, str(path.absolute()), class_names, known)
        return replace(named, targets=file.targets)
    values = {name: parse_label(path, entry, name) for name, entry in file.entries.items()}
    by_wordnet_id = {entry.label.lower() in wordnet_labels() for entry in file.entries.values()}
    if len(by_wordnet_id) > 1:
        raise InputError(f"{path} mixes WordNet ids and numbers; use one kind")
    if negative := [name for name, value in values.items() if value < 0]:
        raise InputError(f"{path}: the label of {some(negative)} is negative")
    is_known = by_wordnet_id == {True} or path.resolve().parent == BUNDLED_PHOTOS.resolve()
    row_of_line = {entry.line: row for row, entry in enumerate(file.column)}
    return Labels(
        values,
        str(path.absolute()),
        base=1 if is_known else None,
        counts_from_one=is_known,
        column=[label_value(entry.label) for entry in file.column],
        rows={name: row_of_line[entry.line] for name, entry in file.entries.items()},
        is_imagenet=is_known,
        by_wordnet_id=by_wordnet_id == {True},
        targets=file.targets,
        may_be_devkit=file.is_positional and any("ILSVRC" in name.upper() for name in values),
        class_names=class_names,
    )


def _from_wordnet_folders(images: Mapping[str, Path]) -> Labels | None:
    known = wordnet_labels()
    values = {}
    for name, path in images.items():
        if ids := [
            part for part in path.absolute().parts[-name.count("/") - 2 : -1] if part in known
        ]:
            values[name] = known[ids[-1]]
    return Labels(values, "WordNet folder names", 1, True, is_imagenet=True) if values else None


def _from_numbered_folders(names: Collection[str]) -> Labels | None:
    """As in ImageNet-V2. The folders could also be batches or years, so predictions decide."""
    found = {name: re.fullmatch("(?:.*/)?([0-9]+)/[^/]+", name) for name in names}
    values = {name: int(match[1]) for name, match in found.items() if match}
    return Labels(values, "numbered folders", is_tentative=True) if values else None


def _class_folders(names: Collection[str]) -> dict[str, str]:
    return {name: name.partition("/")[0] for name in names if "/" in name}


def _from_named_folders(
    folder: Path, names: Collection[str], class_names: Sequence[str]
) -> Labels | None:
    """Keras and torchvision number the folders in sorted order. Keras counts an empty one too."""
    texts = _class_folders(names)
    empty = [
        path.name for path in folder.glob("[!.]*") if path.is_dir() and not any(path.glob("[!.]*"))
    ]
    if not texts or not (class_names or len({*texts.values(), *empty}) > 1):
        return None
    named = Labels.named(texts, "the class folders", class_names, [*texts.values(), *empty])
    return replace(named, is_tentative=not class_names)


def _nearby_tables(folder: Path) -> list[Path]:
    folder = folder.resolve()
    places = [folder] if folder == BUNDLED_PHOTOS.resolve() else [folder, *folder.parents[:2]]
    return [
        path
        for place in places
        for path in sorted(place.glob("[!.]*"))
        if path.suffix.lower() in _TABLE_SUFFIXES
    ]


def _candidates(
    tables: Collection[Path], names: Collection[str], recorded: Path | None, classes: Sequence[str]
) -> Iterator[Labels]:
    for path in tables:
        is_called_labels = path.stem.lower() in ("label", "labels") or path == recorded
        is_synset_list = bool(re.search("synset.*label", path.stem.lower()))
        is_suspect = _NOT_THE_TRUTH.search(path.stem)
        try:
            if not is_called_labels and path.stat().st_size > MAX_TABLE_BYTES:
                continue
            file = read_label_file(path, names, positions=is_called_labels or is_synset_list)
        except (NotTableError, OSError) as error:
            if is_called_labels:
                log.warning("not used: %s", error)
            continue
        except InputError:
            if is_suspect:
                continue
            raise
        if file.entries and is_suspect and not file.says_true:
            log.info("Not taken for the true labels, by its name: %s; --labels would use it", path)
        elif file.entries:
            is_declared = file.has_heading or _THE_TRUTH.search(path.stem)
            doubt = f"nothing but its nearness says that {path.name} holds them; give --labels"
            yield replace(_from_file(path, file, classes), doubt=None if is_declared else doubt)


def _agree(first: Labels, second: Labels) -> bool:
    """Files that differ only in their base say the same."""
    gaps = {
        value - second.values[name] for name, value in first.values.items() if name in second.values
    }
    return gaps <= {0} or (
        gaps in ({1}, {-1}) and len(first.values.keys() & second.values.keys()) > 1
    )


def _nearby(
    folder: Path, names: Collection[str], recorded: Path | None, classes: Sequence[str]
) -> Labels | None:
    """Files in the images' folder and the two above it. Nearness is no evidence of truth."""
    tables = dict.fromkeys([*([recorded] if recorded else []), *_nearby_tables(folder)])
    found = list(_candidates(tables, names, recorded, classes))
    fullest = max(
        found, key=lambda each: (len(each.values), not each.doubt, bool(each.targets)), default=None
    )
    if not fullest:
        for path in filter(lambda path: _DEVKIT_FILE.match(path.name), tables):
            with suppress(NotTableError):
                if read_label_file(path, names).entries:
                    raise InputError(f"{path} cannot be used: {DEVKIT_ORDER}, or --labels none")
        return None
    if rivals := [other.origin for other in found if not _agree(fullest, other)]:
        raise InputError(
            f"{fullest.origin} and {some(rivals)} give different labels; choose one with --labels"
        )
    return fullest


def find_labels(
    given: str | Path | None,
    folder: Path,
    images: Mapping[str, Path],
    recorded: Path | None = None,
    class_names: Sequence[str] = (),
) -> Labels | None:
    """Return the labels of as many images as have one. `recorded` is a file that a run found."""
    if given == NO_LABELS:
        return None
    if given and _DEVKIT_FILE.match(Path(given).name):
        raise InputError(f"{given} cannot be used: {DEVKIT_ORDER}")
    if given:
        file = read_label_file(Path(given), images)
        return replace(_from_file(Path(given), file, class_names), given=True)
    by_id = None if class_names else _from_wordnet_folders(images)
    if not by_id and (found := _nearby(folder, images, recorded, class_names)):
        return found
    found = by_id or _from_numbered_folders(images)
    if not found or _are_all_named(_class_folders(images).values(), class_names):
        return _from_named_folders(folder, images, class_names)
    by_sorting = None if class_names else _from_named_folders(folder, images, ())
    return replace(found, by_sorting=by_sorting, class_names=class_names)
