"""Choosing layers on any model, and finding their values' places in the image."""

import math
import re
from collections.abc import Sequence

from .lazy import Array
from .options import SettingError
from .source import Layer, Model


def _kind(name: str) -> str:
    """Equal for names that differ only in their numbering, as `Mixed_5e` and `Mixed_6a` do."""
    return re.sub(r"\d+[a-z]?", "#", name)


def pick_layers(model: Model, count: int) -> list[str]:
    """The default layer, and others of its kind: spread over the deeper ones, else just before."""
    default, names = model.default_layer, list(model.layers)
    if default is None or len(names) < count:
        wanted = "a layer" if count == 1 else f"{count} layers"
        raise SettingError(f"the attack needs {wanted}, but the source has {len(names) or 'none'}")
    alike = [name for name in names if _kind(name) == _kind(default)]
    placed = [name for name in names if name == default or model.layers[name].grid]
    pool = next(pool for pool in (alike, placed, names) if len(pool) >= count)
    place = pool.index(default)
    onward = pool[place:]
    if len(onward) < count:
        return [*onward, *pool[:place][::-1]][:count]
    return [onward[len(onward) * index // count] for index in range(count)]


def with_a_deeper_layer(model: Model) -> list[str]:
    """The default layer and, if there are others, a block halfway to the second pick."""
    if len(names := list(model.layers)) < 2:
        return pick_layers(model, 1)
    first, second = pick_layers(model, 2)
    between = names[names.index(first) + 1 : names.index(second)]
    alike = [name for name in between if model.layers[name].shape == model.layers[second].shape]
    nesting = {name: len(re.findall("[./]", name)) for name in alike}
    blocks = [name for name in alike if nesting[name] == min(nesting.values())] or [second]
    return [first, blocks[(len(blocks) - 1) // 2]]


def resolve_layers(model: Model, names: Sequence[str]) -> list[str]:
    try:
        found = [model.resolve(name.strip()) for name in names]
    except ValueError as error:
        raise SettingError(str(error)) from error
    if len(set(found)) < len(found):
        raise SettingError(f"{'+'.join(names)} names one layer twice")
    return found


def attribution_maps(neurons: Array, layer: Layer) -> Array | None:
    """Sum [images, *layer.shape] into [images, rows, columns]; None if the layer has no grid.

    Class tokens have no place in the image, so they are left out.
    """
    if layer.grid is None:
        return None
    places: Array = neurons.sum(axis=-1).reshape(len(neurons), -1)
    return places[:, -math.prod(layer.grid) :].reshape(-1, *layer.grid)
