"""Arrays given to the Python API. A wrong one is refused, never guessed at."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..messages import InputError
from ..parallel import stream
from .class_names import ClassNames, stated_names
from .images import image_name, list_images, read_image
from .labels import Labels

Images = np.ndarray | Sequence[np.ndarray]
_LARGEST_IN_ARRAY = 512


class ImageFiles(Sequence[np.ndarray]):
    """Images that are decoded when asked for, since a folder of photos may not fit in memory."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._paths[index]
        return ImageFiles(chosen) if isinstance(chosen, Sequence) else read_image(chosen)


def read_images(folder: str | Path, size: int | None = None) -> tuple[Images, list[str]]:
    """Return a folder's images as the commands read them, and their names.

    They keep their own sizes, so that a model's is the only resizing. Small images of one size
    come as one array, and so do any images given a `size`.
    """
    files = list_images(Path(folder), "folder")
    paths = list(files.values())
    images: list[np.ndarray] = []
    for image in stream(lambda path: read_image(path, (size, size) if size else None), paths):
        images.append(image)
        if not size and (image.shape != images[0].shape or max(image.shape) > _LARGEST_IN_ARRAY):
            return ImageFiles(paths), list(files)
    return np.stack(images), list(files)


def checked_images(images: Any, argument: str) -> Sequence[np.ndarray]:
    if isinstance(images, ImageFiles) and images:
        return images
    wanted = f"{argument} must be uint8 RGB in 0..255, shaped [images, height, width, 3]"
    if not isinstance(images, np.ndarray | list | tuple | ImageFiles):
        raise InputError(f"{wanted}, not {type(images).__name__}; convert it with numpy.asarray")
    if isinstance(images, np.ndarray) and images.ndim != 4:
        raise InputError(f"{wanted}, not {images.shape}; for one image pass image[None]")
    if len(images) == 0:
        raise InputError(f"{argument} is empty")
    for image in images:
        if not isinstance(image, np.ndarray):
            raise InputError(f"{wanted}, not a list of {type(image).__name__}")
        if image.ndim != 3 or image.shape[2] != 3 or 0 in image.shape:
            hint = "; move the channels last" if image.shape[:1] == (3,) else ""
            raise InputError(f"{wanted}; one image is {image.shape}{hint}")
        if image.dtype != np.uint8:
            raise InputError(
                f"{wanted}, not {image.dtype} in {image.min():g}..{image.max():g}; "
                "scale, round and cast it"
            )
    if max(image.max() for image in images) == 1:
        raise InputError(f"{wanted}, but no value is above 1; multiply by 255 before casting")
    return list(images)


def checked_names(names: Sequence[str] | None, count: int) -> list[str]:
    if names is None:
        return [str(index) for index in range(count)]
    found = [image_name(str(name)) for name in names]
    if isinstance(names, str) or len(found) != count or len(set(found)) != count:
        raise InputError(f"names must be {count} different names, one for each image")
    return found


def checked_labels(labels: Any, names: Sequence[str], classes: ClassNames = None) -> Labels | None:
    if labels is None:
        return None
    values, class_names = np.asarray(labels), stated_names(classes)
    if values.shape == (len(names),) and all(isinstance(each, str) for each in values):
        texts = dict(zip(names, map(str, values), strict=True))
        if not all(text.isdecimal() for text in texts.values()) or class_names:
            return Labels.named(texts, "the list of labels", class_names, texts.values())
    if values.shape != (len(names),) or values.dtype.kind not in "iu":
        raise InputError(
            f"labels must be {len(names)} integers or class names, one for each image, not "
            f"{values.dtype} shaped {values.shape}"
        )
    return Labels(
        dict(zip(names, values.tolist(), strict=True)),
        "the list of labels",
        given=True,
        column=values.tolist(),
        rows={name: row for row, name in enumerate(names)},
        class_names=class_names,
    )
