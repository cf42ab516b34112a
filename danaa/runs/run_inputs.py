"""The images and labels of a run."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..defaults import AUTHORS_IMAGES
from ..inputs import nips2017
from ..inputs.class_names import ClassNames, stated_names
from ..inputs.images import BUNDLED_PHOTOS, ImageReader, Resampling, list_images, read_image, survey
from ..inputs.label_search import find_labels
from ..inputs.labels import Labels
from ..inputs.sampling import fair_order
from ..inputs.target_classes import TargetClasses
from ..messages import InputError, log, some, whole_number
from .attacker import Attacker
from .pool import Pool, pool_of


def input_folder(input_dir: str | Path | None) -> Path:
    if input_dir is not None:
        return nips2017.input_folder(input_dir)
    return Path(AUTHORS_IMAGES) if Path(AUTHORS_IMAGES).is_dir() else BUNDLED_PHOTOS


@dataclass
class Inputs:
    """The images of a run, checked as far as they can be without a model."""

    folder: Path
    files: dict[str, Path]  # the whole folder
    hashes: dict[str, str | None]  # those within --limit
    labels: Labels | None
    read_image: ImageReader = read_image
    resampling: Resampling = "bilinear"
    target_classes: TargetClasses | None = None
    unused_labels: Labels | None = None  # found, but not of the source's classes

    @classmethod
    def gather(
        cls,
        folder: Path,
        labels: str | Path | None,
        limit: int | None,
        class_names: ClassNames = None,
        needs_labels: bool = False,
    ) -> Inputs:
        whole_number("limit", limit, 1, 10**9)
        files = list_images(folder, "--input_dir")
        found, names = (
            find_labels(labels, folder, files, None, stated_names(class_names)),
            list(files),
        )
        if limit and limit < len(names):
            first, names = names[:limit], fair_order(names, found.values if found else {})[:limit]
            if names != first:
                log.info("The images are in class order, so --limit takes some of each class")
        chosen = {name: files[name] for name in names}
        hashes = survey(chosen)
        readable = [name for name, digest in hashes.items() if digest]
        if not readable:
            raise InputError(
                f"no image in {folder} can be read: {some(chosen.values())} are damaged or of "
                "another format"
            )
        if found and needs_labels:  # Then an image outside the class folders is a fault.
            replace(found, is_tentative=False).covering(readable)
        return cls(folder, files, hashes, found and found.covering(readable))

    def read(self, name: str, size: tuple[int, int]) -> np.ndarray:
        return self.read_image(self.files[name], size, self.resampling)

    @property
    def pool(self) -> Pool:
        return pool_of(self.files, self.read)

    def settle_labels(
        self, attacker: Attacker, base: int | None, targeted: bool, target_class: Any
    ) -> None:
        used = [name for name, digest in self.hashes.items() if digest]
        read = partial(self.read, size=attacker.size)
        found = self.labels
        self.labels = attacker.settle(found, base, used, read, list(self.files))
        self.unused_labels = None if self.labels else found
        if targeted:
            self.target_classes = attacker.target_classes(
                target_class, self.labels, base, used, read
            )
