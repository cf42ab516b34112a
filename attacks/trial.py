"""A short run of a user's attack on a stand-in source, for mistakes that only a run shows."""

import hashlib
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

from .attack import Attack
from .draws import image_keys
from .estimators import Filter
from .graphs import Program, Tensors
from .lazy import Array, Tensor, np, tf
from .loop import climb, make_tasks
from .options import SettingError
from .source import Source
from .threat import Threat

_SHORT: dict[str, float] = {"max_epsilon": 16, "alpha": 4, "num_iter": 2, "ens": 2}
_UNSEEDED = re.compile("Random|TruncatedNormal|Multinomial|Parameterized|Rng|Stateful(?!Part)")
_NOT_FINITE = "a gradient or a step that is not finite"
_ROUNDING = 0.01  # the share of values that may differ between two runs for no other reason


def _mixed(values: Tensor, shape: Sequence[int]) -> Tensor:
    """A cheap smooth map to any shape, in which every value has a part. Positive, as after ReLU."""
    flat, size = tf.reshape(values, [values.shape[0], -1]), math.prod(shape)
    folds = math.ceil(flat.shape[1] / size)
    flat = tf.tile(flat, [1, math.ceil(folds * size / flat.shape[1])])[:, : folds * size]
    gains = tf.sin(tf.range(folds * size, dtype=tf.float32)) / math.sqrt(folds)
    sums = tf.reduce_sum(tf.reshape(flat * gains, [flat.shape[0], folds, *shape]), axis=1)
    return tf.sigmoid(2 * sums)


class _StandIn:
    """A model with a source's shapes and names, and almost none of its arithmetic."""

    def __init__(self, source: Source) -> None:
        model, self._attacked = source.model, source.layers
        self.classes, self.input_shape, self.logits = model.classes, model.input_shape, model.logits
        self.layers, self.default_layer = model.layers, model.default_layer
        self.resolve = model.resolve

    def shapes_at(self, share: float, names: Sequence[str]) -> Sequence[tuple[int, ...]]:
        return ()

    def outputs(self, images: Tensor, names: Sequence[str]) -> list[Tensor]:
        found, wanted = {}, {*names, *self._attacked}
        for name in (name for name in self.layers if name in wanted):
            found[name] = images = _mixed(images, self.layers[name].shape)
        found.setdefault(self.logits, _mixed(images, [self.classes]))
        return [found[name] for name in names]


def _nodes(traced: Any) -> list[Any]:
    graph = traced.graph.as_graph_def()
    return [*graph.node, *(node for each in graph.library.function for node in each.node_def)]


def _digest(traced: Any) -> str:
    """Of a graph's ops and constants, less the last digits that another CPU may round otherwise."""
    parts = []
    for node in _nodes(traced):
        value = tf.make_ndarray(node.attr["value"].tensor) if node.op == "Const" else np.zeros(0)
        numbers = np.frexp(value.astype(float)) if value.dtype.kind != "O" else ()
        parts.append(node.op.encode() + b"".join(np.round(each, 4).tobytes() for each in numbers))
    return hashlib.sha256(b"".join(sorted(parts))).hexdigest()


class _Finite(Filter):
    """The loop takes undefined values as 0, which would hide that an attack makes them."""

    def filtered(self, slope: Tensor) -> Tensor:
        return tf.debugging.check_numerics(slope, _NOT_FINITE)


class _Watched(Attack):
    @property
    def filters(self) -> tuple[Filter, ...]:
        return _Finite(), *super().filters


def _differ(first: Array, second: Array) -> bool:
    return bool(np.mean(~np.isclose(first, second, rtol=1e-4, atol=1e-5)) > _ROUNDING)


def _check_runs(attack: Attack, short_run: Callable[..., Tensors], source: Source) -> str:
    name = attack.name
    random, ranges = np.random.default_rng(0), ((0, 256), (0, 64), (192, 256))
    pixels = np.stack(
        [random.integers(*each, source.model.input_shape, np.uint8) for each in ranges]
    )
    labels = np.arange(3, dtype=np.int32)[:, None] % source.classes
    inputs = pixels, labels, image_keys(0, "abc")
    with_dark, with_bright, swapped = (
        [each[slots] for each in inputs] for slots in ([0, 1], [0, 2], [1, 0])
    )

    program, advice = (
        Program(short_run),
        "take random numbers from task.noise, task.draws or view.draws",
    )
    traced = program.traced(*with_dark)
    if unseeded := sorted(node.op for node in _nodes(traced) if _UNSEEDED.match(node.op)):
        raise SettingError(f"{name} uses {unseeded[0]}, which ignores the seed; {advice}")
    images, momentum = (each[0] for each in program(*with_dark))
    again, digest = Program(short_run), _digest(traced)
    if digest != _digest(again.traced(*with_dark)) or _differ(momentum, again(*with_dark)[1][0]):
        raise SettingError(f"{name} gives other pixels each time, with one seed; {advice}")
    # The momentum shows a slight mixing that its signs hide. Another slot may round otherwise, so
    # there only the images are compared.
    if _differ(momentum, program(*with_bright)[1][0]) or _differ(images, program(*swapped)[0][1]):
        raise SettingError(
            f"{name} gives an image other pixels in another batch; reduce within an image, "
            f"never across the batch, and {advice}"
        )
    if attack.threat.targeted:
        untargeted = Program(partial(short_run, threat=replace(attack.threat, targeted=False)))
        if np.allclose(momentum, untargeted(*with_dark)[1][0], atol=1e-5):
            raise SettingError(f"{name} cannot be targeted: it must lower task.true_class(scores)")
    relabelled = pixels[:2], labels[1:], inputs[2][:2]
    if not attack.reads_labels and _differ(momentum, program(*relabelled)[1][0]):
        raise SettingError(f"{name} reads the labels, so it must set uses_labels = True")
    return digest


def try_out(attack: Attack, source: Source) -> str:
    """Raise `SettingError` unless each result is finite, and follows from its image and seed.

    Return a digest of the attack's graph, which shows an edit in anything that its code reads.
    """
    short = {key: value for key, value in _SHORT.items() if key in attack.declared}
    brief: Attack = _Watched(**{each.name: getattr(attack, each.name) for each in fields(attack)})
    if attack.threat.norm != "linf":
        short |= {"max_epsilon": attack.budget.max_epsilon, "alpha": attack.budget.max_epsilon / 4}
    brief = brief.with_options({**attack.given, **short})
    stand_in = Source(_StandIn(source), source.layers)

    def short_run(*inputs: Tensor, threat: Threat = attack.threat) -> Tensors:
        tasks = make_tasks(brief, [stand_in], *inputs)
        end = climb(brief, [replace(task, threat=threat) for task in tasks])
        return tf.debugging.check_numerics(end.images, _NOT_FINITE), end.momentum

    try:
        return _check_runs(attack, short_run, source)
    except tf.errors.InvalidArgumentError as error:
        if _NOT_FINITE not in error.message:
            raise
        raise SettingError(
            f"{attack.name} gives {_NOT_FINITE}; look for a division by 0, or a norm, root or "
            "logarithm of 0, as when the first step compares the clean image with itself"
        ) from None
