"""The other images that Admix mixes in. They depend on no batch, shard, seed or --limit."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from ..attacks.draws import image_keys
from ..inputs.images import BUNDLED_PHOTOS, DamagedImageError, Size, list_images, read_image

Pool = Callable[[Size], dict[str, np.ndarray]]
_MOST, _FEWEST = 16, 4


def pool_of(names: Iterable[str], read: Callable[[str, Size], np.ndarray]) -> Pool:
    """A sample of the input, by the hashes of its names. The bundled photos join a small one."""

    def pool(size: Size) -> dict[str, np.ndarray]:
        listed, found = list(names), {}
        for place in np.argsort(image_keys(0, listed)[:, 0]):
            with suppress(DamagedImageError):
                found[listed[place]] = read(listed[place], size)
            if len(found) == _MOST:
                break
        photos = list_images(BUNDLED_PHOTOS, "photos") if len(found) < _FEWEST else {}
        return found | {f"bundled/{name}": read_image(path, size) for name, path in photos.items()}

    return pool
