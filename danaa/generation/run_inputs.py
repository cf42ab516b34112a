"""The images and labels of a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..inputs import nips2017
from ..inputs.images import BUNDLED_PHOTOS, ImageReader, list_images, read_image, survey
from ..inputs.labels import Labels, find_labels
from ..messages import InputError, some, whole_number

if TYPE_CHECKING:
    from .attacker import Attacker


@dataclass
class Inputs:
    """The images of a run, checked as far as they can be without a model."""

    folder: Path
    files: dict[str, Path]  # the whole folder
    hashes: dict[str, str | None]  # those within --limit
    labels: Labels | None
    read_image: ImageReader = read_image

    @classmethod
    def gather(
        cls, input_dir: str | Path | None, labels: str | Path | None, limit: int | None
    ) -> "Inputs":
        whole_number("limit", limit, 1, 10**9)
        folder = BUNDLED_PHOTOS if input_dir is None else nips2017.input_folder(input_dir)
        files = list_images(folder, "--input_dir")
        chosen = dict(list(files.items())[:limit])
        hashes = survey(chosen)
        readable = [name for name, digest in hashes.items() if digest]
        if not readable:
            raise InputError(
                f"no image in {folder} can be read: {some(chosen.values())} are damaged or of "
                "another format"
            )
        return cls(folder, files, hashes, find_labels(labels, folder, files, readable))

    def read(self, name: str, size: tuple[int, int]) -> np.ndarray:
        return self.read_image(self.files[name], size)

    def settle_labels(self, attacker: "Attacker", base: int | None) -> None:
        # A handful of images is weak evidence, so images past the limit may be asked too.
        among = list(self.files)[: max(len(self.hashes), 16)]
        self.labels = attacker.settle(
            self.labels, base, among, lambda name: self.read(name, attacker.size)
        )
