"""The images of an audit with their labels, from a folder or from arrays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..attacks.sizes import LUMA
from ..inputs import nips2017
from ..inputs.arrays import checked_images, checked_labels, checked_names
from ..inputs.class_names import ClassNames
from ..inputs.images import DamagedImageError, Size, read_image, resize
from ..inputs.labels import Labels, settle
from ..inputs.sampling import fair_order, spread
from ..messages import InputError, some, whole_number
from ..models.model import Model, check_classes, needs_size
from ..parallel import chunks, stream
from ..probes import probe_images
from ..runs.run_inputs import Inputs
from ..runtime import MAX_IMAGE_SIZE
from .pipeline import Batch, Pipeline

_FOR_SIZE = 16


def in_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    return pixels if channels == 3 else np.round(pixels @ LUMA).astype(np.uint8)[..., None]


@dataclass
class Specimens:
    origin: str
    names: list[str]
    labels: Labels
    read: Callable[[str, Size | None], np.ndarray]
    others: Sequence[str] = ()  # They may be asked about the labels, though they are not audited.
    size: Size = (0, 0)
    channels: int = 3
    damaged: dict[str, str] = field(default_factory=dict)

    @classmethod
    def gather(
        cls, given: Any, labels: Any, class_names: ClassNames, limit: int | None
    ) -> Specimens:
        found: Labels | None
        if isinstance(given, str | Path):
            if not isinstance(labels, str | Path | None):
                raise InputError("the labels of a folder are a file; a list goes with arrays")
            inputs = Inputs.gather(nips2017.input_folder(given), labels, limit, class_names, True)
            origin, names, others = str(inputs.folder.resolve()), [*inputs.hashes], [*inputs.files]
            found, files = inputs.labels, inputs.files
            read = lambda name, size: read_image(files[name], size)  # noqa: E731
        else:
            whole_number("limit", limit, 1, 10**9)
            arrays = checked_images(given, "images")
            origin, others = "the arrays", checked_names(None, len(arrays))
            found = checked_labels(labels, others, class_names)
            names = fair_order(others, found.values)[:limit] if found and limit else others
            read = lambda name, size: resize(arrays[int(name)], size)  # noqa: E731
        if not found:
            raise InputError(
                f"an audit needs labels, and none were found for {origin}; put the images in a "
                "folder for each class, or give --labels"
            )
        return cls(origin, names, found, read, others)

    def _readable(
        self, names: Sequence[str], size: Size | None
    ) -> Iterator[tuple[str, np.ndarray]]:
        def read(name: str) -> np.ndarray | None:
            try:
                return self.read(name, size)
            except DamagedImageError as error:
                self.damaged[name] = str(error)
                return None

        found = zip(names, stream(read, names), strict=True)
        return ((name, pixels) for name, pixels in found if pixels is not None)

    def choose_size(self, model: Model, stated: Size | None) -> list[np.ndarray]:
        """A model with no size sees the images' own, if they share one. Returns some of them."""
        size = stated or model.size
        sample = [pixels for _, pixels in self._readable(spread(self.names, _FOR_SIZE), size)]
        if not sample:
            raise InputError(f"too few images can be read: {some(self.damaged.values(), 2)}")
        if len({each.shape for each in sample}) > 1 or max(sample[0].shape) > MAX_IMAGE_SIZE:
            raise needs_size(model.name)
        self.size = sample[0].shape[0], sample[0].shape[1]
        return sample

    def batch(self, names: Sequence[str]) -> Batch:
        """Without the damaged images."""
        found = dict(self._readable(names, self.size))
        pixels = np.array([*found.values()], np.uint8).reshape(len(found), *self.size, 3)
        labels = [self.labels.values[name] for name in found]
        return Batch(
            np.array([*found], object), in_channels(pixels, self.channels), np.array(labels, int)
        )

    def probes(self) -> Batch:
        """Images that stay the same whatever the user's are."""
        pixels = in_channels(np.stack(probe_images(self.size)[:2]), self.channels)
        return Batch(np.array(["first probe", "second probe"], object), pixels, np.array([1, 1]))

    def settle_labels(self, pipeline: Pipeline, base: int | None) -> None:
        model, at_once = pipeline.predictor.target, pipeline.predictor.batch_size

        def predict(names: Sequence[str]) -> dict[str, int]:
            return {
                name: label
                for batch in filter(len, map(self.batch, chunks(names, at_once)))
                for name, label in zip(batch.names, pipeline.answers(batch).tolist(), strict=True)
            }

        labels = self.labels.for_classes(model.classes)
        labels.require_classes(model.name, model.classes)
        check_classes({model.name: model.classes}, labels.is_imagenet)
        # Class folders that fit badly still give a figure, which its caveats then void.
        labels = replace(labels, is_tentative=False) if labels.by_class_name else labels
        if not (settled := settle(labels, base, predict, model.classes, self.names, self.others)):
            raise InputError(
                f"{model.name} does not predict the {labels.origin}; check its input range, and "
                "give --class_names or --label_base"
            )
        self.labels = settled
