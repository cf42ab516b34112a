"""A short run of a user's attack on a stand-in for each source, for mistakes that only a run shows."""

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from .attack import Attack
from .draws import image_keys
from .graphs import Program
from .lazy import Array, Tensor, np, tf
from .loop import perturb
from .options import SettingError
from .source import Source

_SHORT = {"max_epsilon": 16, "alpha": 4, "num_iter": 2, "ens": 2}
_UNSEEDED = re.compile("Random|TruncatedNormal|Multinomial|Parameterized|Rng|Stateful(?!Part)")
_ROUNDING = 0.01  # the share of values that may differ between two runs for no other reason


def _mixed(values: Tensor, shape: Sequence[int]) -> Tensor:
    """A cheap smooth map to any shape, in which every value has a part."""
    flat, size = tf.reshape(values, [values.shape[0], -1]), math.prod(shape)
    folds = math.ceil(flat.shape[1] / size)
    flat = tf.tile(flat, [1, math.ceil(folds * size / flat.shape[1])])[:, : folds * size]
    gains = tf.sin(tf.range(folds * size, dtype=tf.float32)) / math.sqrt(folds)
    return tf.tanh(tf.reduce_sum(tf.reshape(flat * gains, [flat.shape[0], folds, *shape]), axis=1))


class _StandIn:
    """A model with a source's shapes and names, and almost none of its arithmetic."""

    def __init__(self, source: Source) -> None:
        model, self._attacked = source.model, source.layers
        self.classes, self.input_shape, self.logits = model.classes, model.input_shape, model.logits
        self.layers, self.default_layer = model.layers, model.default_layer
        self.resolve = model.resolve

    def outputs(self, images: Tensor, names: Sequence[str]) -> list[Tensor]:
        found, wanted = {}, {*names, *self._attacked}
        for name in (name for name in self.layers if name in wanted):
            found[name] = images = _mixed(images, self.layers[name].shape)
        found.setdefault(self.logits, _mixed(images, [self.classes]))
        return [found[name] for name in names]


def _unseeded_ops(traced: Any) -> list[str]:
    graph = traced.graph.as_graph_def()
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    return sorted({node.op for node in nodes if _UNSEEDED.match(node.op)})


def _differ(first: Array, second: Array) -> bool:
    return bool(np.mean(first != second) > _ROUNDING)


def try_out(attack: Attack, sources: Sequence[Source]) -> None:
    """Raise `SettingError` unless each image's result follows from it and the seed alone."""
    short = {key: value for key, value in _SHORT.items() if key in attack.declared}
    attack = attack.with_options({**attack.given, **short})
    stand_ins = [Source(_StandIn(source), source.layers) for source in sources]
    program, retraced = (Program(partial(perturb, attack, stand_ins)) for _ in range(2))

    random, shape = np.random.default_rng(0), sources[0].model.input_shape
    ranges = (0, 256), (0, 64), (192, 256)
    pixels = np.stack([random.integers(*each, shape, np.uint8) for each in ranges])
    labels = np.array([[label % each.classes for each in sources] for label in range(3)], np.int32)
    inputs = pixels, labels, image_keys(0, "abc")
    with_dark, after_bright = ([each[slots] for each in inputs] for slots in ([0, 1], [2, 0]))

    advice = "take random numbers from task.noise, task.draws or view.draws"
    if unseeded := _unseeded_ops(program.traced(*with_dark)):
        raise SettingError(f"{attack.name} uses {unseeded[0]}, which ignores the seed; {advice}")
    result = program(*with_dark)[0][0]
    if _differ(result, retraced(*with_dark)[0][0]):
        raise SettingError(f"{attack.name} gives other pixels each time, with one seed; {advice}")
    if _differ(result, program(*after_bright)[0][1]):
        raise SettingError(
            f"{attack.name} gives an image other pixels in another batch; reduce within an image, "
            f"never across the batch, and {advice}"
        )
