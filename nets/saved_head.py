"""The way back from a model's output to its logits."""

import numpy as np
import tensorflow as tf

from .interface import NetworkError
from .saved_graph import FlatGraph, Output

ONE_VALUE = (
    "gives one value for each image; it must give a score for each class, or end in a sigmoid"
)
_SOFTMAXES = {"Softmax": tf.nn.softmax, "LogSoftmax": tf.nn.log_softmax}
_SQUASHES = {**_SOFTMAXES, "Sigmoid": tf.sigmoid}
_STEPS = {**_SQUASHES, "Log": tf.math.log}
_KEEPS_VALUES = {"Identity", "Cast", "EnsureShape", "Reshape", "Squeeze", "ExpandDims", "Transpose"}


class Head:
    """The softmax or sigmoid that ends a graph, if there is one."""

    def __init__(self, graph: FlatGraph) -> None:
        self.scores: Output = graph.output  # what goes into the head
        self.is_exact = True  # False if the scores are probabilities that cannot be undone
        self._graph, self._are_probabilities = graph, False
        self._steps: list[str] = []
        node = graph.nodes[graph.output[0]]
        passed: list[str] = []
        while node.type in _STEPS or node.type in _KEEPS_VALUES:
            if node.type == "Sigmoid" and any(step in _SQUASHES for step in passed):
                break  # It bounds the logits, and the softmax's result depends on that.
            passed.insert(0, node.type)
            if node.type in _SQUASHES:
                self.scores = node.inputs[0]
                self._steps = [step for step in passed if step in _STEPS]
            node = graph.nodes[node.inputs[0][0]]

    @property
    def is_sigmoid(self) -> bool:
        return self._steps == ["Sigmoid"]

    def check(self, scores: np.ndarray, output: np.ndarray, tolerance: float) -> None:
        """Compare with the model's output for some images. Both are [images, values]."""
        rebuilt = scores
        for step in self._steps:
            rebuilt = _STEPS[step](rebuilt)
        if self._steps[-1:] == ["Log"]:  # Either side may have underflowed to minus infinity.
            rebuilt, output = np.exp(rebuilt), np.exp(output)
        if not agree(np.asarray(rebuilt), output, tolerance):
            raise NetworkError("the model ends in a softmax that is not over all of its classes")
        if scores.shape[1] == 1 and self._steps[:1] != ["Sigmoid"]:
            raise NetworkError(f"the model {ONE_VALUE}")

        def sum_to_one(values: np.ndarray) -> bool:
            return bool(values.min() >= 0 and np.allclose(values.sum(1), 1, atol=tolerance / 5))

        self._are_probabilities = scores.shape[1] > 1 and sum_to_one(scores)
        self.is_exact = not (
            self._are_probabilities
            or (not self._steps and sum_to_one(np.exp(np.minimum(scores, 1))))
            or not self._graph.between(self.scores, avoiding=_SOFTMAXES)
        )

    def logits(self, scores: tf.Tensor) -> tf.Tensor:
        """Turn [images, values] scores into logits."""
        if self._are_probabilities:
            return tf.math.log(tf.maximum(tf.cast(scores, tf.float32), np.finfo("float32").tiny))
        # The softmax of these two is the sigmoid, and each class's logit has a gradient.
        return tf.concat([-scores / 2, scores / 2], 1) if scores.shape[1] == 1 else scores


def agree(found: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return found.shape == expected.shape and np.allclose(found, expected, 0, tolerance * scale)
