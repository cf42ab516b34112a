"""MBFA: OBFA at several sizes and two layers, the base of the presets `best` and `quick`.

The layers are weighed under the aligned warp, by the true class's lead over its nearest rivals,
with more say for short paths through the network. The steps take three sizes of image in turn.

    danaa attack --attack_method MBFA
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from ..importance import Importance, Probe, follow_path, lowering
from ..layers import with_a_deeper_layer
from ..lazy import Tensor, tf
from ..ops import unit
from ..options import option
from ..sizes import converted
from ..source import Model
from ..task import Objective, Task
from ..transforms import Warp
from ..views import View
from .obfa import OBFA

_RIVALS = 3


class _PathWarp(Warp):
    path_stream = "warp on path"


class MBFA(OBFA):
    eta = 28.0
    layer_count = option(2, "layers to attack", 1, 2)
    rivalry = option(0.5, "weight on the mean logit of the three likeliest other classes", 0, 10)
    relu_share = option(0.7, "share of the gradient that each ReLU passes on the path", 0.5, 1)
    smallest = option(0.7, "side of the smallest image, as a share of the source's", 0.25, 2)
    largest = option(1.4, "the same for the largest", 0.25, 2)
    defaults: ClassVar = {"num_iter": 60, "clip_steps": 1}
    phases, step_share = 3, 1 / 6

    @property
    def layers(self) -> int:  # type: ignore[override]
        return self.layer_count

    def default_layers(self, model: Model) -> Sequence[str]:
        return with_a_deeper_layer(model)[: self.layer_count]

    def importance(self, task: Task) -> Importance:
        classes, rivals = task.source.classes, 0.0
        if self.rivalry:
            others = task.source.logits(task.clean) - tf.one_hot(task.labels, classes, 1e30)
            nearest = tf.math.top_k(others, min(_RIVALS, classes - 1)).indices
            rivals = self.rivalry * tf.reduce_mean(tf.one_hot(nearest, classes), 1)

        def lead(logits: Tensor) -> Tensor:
            return logits - tf.reduce_sum(rivals * logits, 1, keepdims=True)

        def advance(_: Tensor, probe: Probe) -> Tensor:
            return task.clean + self.eta * unit(self.uphill(task, probe))

        source = replace(task.source, relu_share=self.relu_share)
        on_path = replace(task, source=source, transforms=(*task.transforms, _PathWarp()))
        return follow_path(on_path, lead, lambda k, x: x, advance, lead_in=1)

    def objective(self, task: Task) -> Objective:
        weights, at_each_size = self.weights(task), []
        for share in self.smallest, (self.smallest + self.largest) / 2, self.largest:
            source = task.source.resized(share)
            resized = [
                converted(each, shape) if len(shape) == 3 else each
                for each, shape in zip(weights, source.feature_shapes, strict=True)
            ]
            at_each_size.append(
                (source.input_shape, lowering(replace(task, source=source), resized))
            )

        def value(images: Tensor, view: View) -> Tensor:
            (shape, lowered), draws = at_each_size[view.phase], view.draws.at("warp")
            moves = *view.moves, Warp().move(draws, shape[:2])
            aligning = *view.aligning, Warp().move(draws)
            return lowered(images, replace(view, moves=moves, aligning=aligning))

        return value
