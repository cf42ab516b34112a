"""`Exported` as a network. This half imports TensorFlow, and never PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import tensorflow as tf

from ..blueprint import Blueprint, BlueprintNetwork
from ..interface import NetworkError
from .builder import Builder, Operand
from .exported import Exported
from .layouts import Order, Value
from .ops import ACTIVATIONS, OPS

LOGITS = "<logits>"  # no module has this path

# How many values of a step's size a backward pass keeps. An op made of several keeps more.
_KEPT = dict.fromkeys([*ACTIVATIONS, "concat", "softmax"], 1)
_KEPT |= {"silu": 2, "hardswish": 2, "standardise": 2, "gelu": 3, "mish": 3}
_LOGITS_TOLERANCE = 1e-4
_GRADIENT_TOLERANCE = 0.05  # rounding alone puts some values on the other side of a ReLU's kink


def _as_layer(value: Value, order: Order, inputs: Sequence[Operand]) -> Value:
    """The value as the first output of an op of its own, so that its gradient is its own too."""
    tensor = value.arranged(order)
    if tensor.op.type == "SplitV" or any(tensor is getattr(x, "tensor", None) for x in inputs):
        tensor = tf.identity(tensor)
    return Value(tensor, value.shape, order)


def _fill(blueprint: Blueprint, exported: Exported) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    """Add the steps. Return the op of each named step, and the values of the parameters."""
    graph = exported.graph
    orders = {endpoint.step: endpoint.order for endpoint in exported.endpoints.values()}
    orders[graph.output] = (0, 1)
    values: dict[str, Operand] = dict(graph.constants)
    ops = {}
    with blueprint.graph.as_default():
        build = Builder(blueprint)
        for name, step in graph.steps.items():
            inputs = [values[each] for each in step.inputs]
            with tf.name_scope(name):
                value = OPS[step.op](build, step, *inputs)
                if name in orders:
                    value = _as_layer(value, orders[name], inputs)
                    ops[name] = value.tensor.op.name
            values[name] = value
    return ops, build.weights


def _values_kept(exported: Exported) -> int:
    """Attention's products keep their operands, where a linear layer needs only its weights."""
    steps = exported.graph.steps
    operands = (name for step in steps.values() if step.op == "matmul" for name in step.inputs)
    kept = sum(_KEPT.get(step.op, 0) * step.size for step in steps.values())
    return kept + sum(steps[name].size for name in operands if name in steps)


class ImportedNetwork(BlueprintNetwork):
    """Its layers are the module's paths, such as `layer2.1` or `blocks.5`."""

    def __init__(self, exported: Exported, dtype: str = "float32", for_xla: bool = False) -> None:
        blueprint = Blueprint(exported.input_shape, "float32", dtype)
        ops, weights = _fill(blueprint, exported)
        super().__init__(blueprint, weights.items(), for_xla)
        self._op_of = {path: ops[endpoint.step] for path, endpoint in exported.endpoints.items()}
        self._op_of[LOGITS] = ops[exported.graph.output]
        self.classes, self.logits = exported.classes, LOGITS
        self.layers, self.default_layer = exported.layers, exported.default_layer
        self.activation_bytes = blueprint.bytes_of([[_values_kept(exported)]])

    def resolve(self, name: str) -> str:
        if (path := name.strip()) in self.layers:
            return path
        nearest = get_close_matches(path, self.layers, cutoff=0.3)
        raise NetworkError(
            f"no layer {path!r}" + (f"; nearest: {', '.join(nearest)}" if nearest else "")
        )

    def _ops(self, names: Sequence[str]) -> Sequence[str]:
        return [self._op_of[name] for name in names]


@dataclass(frozen=True)
class Agreement:
    """How near TensorFlow came to PyTorch, in float32."""

    logits_error: float  # relative, in the L2 norm
    gradient_error: float
    same_signs: float  # the share of the gradient's values, and so of a sign step's


def _error(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.linalg.norm(ours.astype(float) - theirs) / np.linalg.norm(theirs.astype(float)))


def agreement(exported: Exported) -> Agreement:
    probe = exported.probe

    def logits_and_gradient(images: tf.Tensor) -> list[tf.Tensor]:
        (logits,) = network.outputs(images, [LOGITS])
        loss = tf.nn.sparse_softmax_cross_entropy_with_logits(probe.labels, logits)
        return [logits, *tf.gradients(loss, images, unconnected_gradients="zero")]

    with tf.device("CPU"):  # recent GPUs round float32 products
        network = ImportedNetwork(exported)
        run = tf.function(logits_and_gradient, autograph=False)
        logits, gradient = (tensor.numpy() for tensor in run(probe.images))
    same_signs = float(np.mean(np.sign(gradient) == np.sign(probe.gradient)))
    return Agreement(_error(logits, probe.logits), _error(gradient, probe.gradient), same_signs)


def check(exported: Exported) -> Agreement:
    """Raise `NetworkError` unless TensorFlow gives the logits and gradient that PyTorch gave."""
    try:
        found = agreement(exported)
    except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError, ValueError) as error:
        raise NetworkError(f"TensorFlow cannot run the imported model: {error}") from error
    for what, difference, tolerance in (
        ("logits differ", found.logits_error, _LOGITS_TOLERANCE),
        ("gradient differs", found.gradient_error, _GRADIENT_TOLERANCE),
    ):
        if not difference <= tolerance:  # so that NaN fails too
            raise NetworkError(
                f"the imported model's {what} from PyTorch's by a relative {difference:.2g}, "
                f"over the limit of {tolerance}"
            )
    return found
